"""The loss of weighted sequences and its gradient, in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from askfirst.engine.backbone import Backbone
from askfirst.engine.head import Head
from askfirst.engine.packing import Tokens, pack, pad, upload, within_budget

_LOGITS_IN_CHUNK = {"cpu": 2**25, "mps": 2**26, "cuda": 2**27}


@dataclass(frozen=True, slots=True)
class Weighted:
    """`weights[i]` weighs the cross-entropy of `tokens[i + 1]`, or its divergence from the teacher if `taught`."""

    tokens: Tokens
    weights: tuple[float, ...]
    taught: bool = False


@dataclass(frozen=True)
class Teacher:
    backbone: Backbone
    temperature: float


@dataclass(frozen=True)
class _Targets:
    """The targets of some rows of logits. A row where sequences part ways has several."""

    rows: Tensor
    tokens: Tensor
    weights: Tensor
    row_weights: Tensor
    taught_weights: Tensor


_Row = list[tuple[int, float, bool]]


def backpropagate(
    backbone: Backbone,
    sequences: Sequence[Weighted],
    *,
    teacher: Teacher | None = None,
    scale: Tensor | None = None,
    vocabulary_sample: int = 0,
) -> Tensor:
    """Add the gradient of the weighted loss, times `scale`, to the parameters' `.grad`, and return the loss."""
    passes = _Passes(backbone, teacher, scale, vocabulary_sample)
    loss = torch.zeros((), device=backbone.device)
    inputs = [sequence.tokens[:-1] for sequence in sequences]
    for group in within_budget(inputs, backbone.token_budget, padded=not backbone.packs):
        run = passes.packed if backbone.packs else passes.padded
        loss += run([sequences[index] for index in group])
    return loss


class _Passes:
    def __init__(self, backbone: Backbone, teacher: Teacher | None, scale: Tensor | None, sample: int) -> None:
        self.backbone, self.teacher, self.scale, self.sample = backbone, teacher, scale, sample
        if backbone.packs:
            self.head: Head = backbone.head()
            self.teacher_head = teacher.backbone.head() if teacher else None

    def packed(self, sequences: list[Weighted]) -> Tensor:
        packed = pack([sequence.tokens[:-1] for sequence in sequences])
        rows = _rows(sequences, packed.paths)
        nodes, targets = list(rows), list(rows.values())
        taught = None
        if self.teacher:
            with torch.no_grad(), self.teacher.backbone.reading(packed, nodes) as taught:
                pass
        with self.backbone.reading(packed, nodes) as hidden:
            loss, gradients = torch.zeros((), device=hidden.device), []
            chunks = -(-len(nodes) * self.backbone.vocabulary_size // _LOGITS_IN_CHUNK[hidden.device.type])
            size = -(-len(nodes) // chunks)
            for chunk in (slice(start, start + size) for start in range(0, len(nodes), size)):
                logits = self.head.logits(hidden[chunk])
                soft = self.teacher_head.logits(taught[chunk]) if self.teacher_head and taught is not None else None
                part, gradient = self._loss_and_gradient(logits, targets[chunk], soft)
                loss += part
                gradients.append(self.head.backward(hidden[chunk], logits, gradient, self.sample))
            hidden.backward(torch.cat(gradients))
        return loss

    def padded(self, sequences: list[Weighted]) -> Tensor:
        inputs = pad([sequence.tokens[:-1] for sequence in sequences])
        width = len(inputs[0])
        rows = _rows(sequences, [range(index * width, (index + 1) * width) for index in range(len(inputs))])
        wanted = upload(list(rows), self.backbone.device)
        with torch.no_grad():
            soft = self.teacher.backbone.padded_logits(inputs).flatten(0, 1)[wanted] if self.teacher else None
        logits = self.backbone.padded_logits(inputs).flatten(0, 1)[wanted]
        loss, gradient = self._loss_and_gradient(logits.detach(), list(rows.values()), soft)
        logits.backward(gradient)
        return loss

    def _loss_and_gradient(self, logits: Tensor, rows: list[_Row], soft: Tensor | None) -> tuple[Tensor, Tensor]:
        targets = _upload_targets(rows, logits.device)
        log_shares = logits.log_softmax(-1)
        loss = -(log_shares[targets.rows, targets.tokens] * targets.weights).sum()
        gradient = log_shares.exp_().mul_(targets.row_weights[:, None])
        gradient.view(-1).index_add_(0, targets.rows * logits.shape[1] + targets.tokens, -targets.weights)
        if self.teacher and soft is not None:
            temperature, weights = self.teacher.temperature, targets.taught_weights[:, None]
            ours, theirs = (logits / temperature).log_softmax(-1), soft.div_(temperature).log_softmax(-1)
            wanted = theirs.exp()
            loss += theirs.sub_(ours).mul_(wanted).mul_(weights).sum() * temperature**2
            gradient.add_(ours.exp_().sub_(wanted).mul_(weights * temperature))
        return loss, gradient if self.scale is None else gradient.mul_(self.scale)


def _rows(sequences: list[Weighted], paths: Sequence[Sequence[int]]) -> dict[int, _Row]:
    rows: dict[int, _Row] = {}
    for sequence, path in zip(sequences, paths, strict=True):
        for node, token, weight in zip(path, sequence.tokens[1:], sequence.weights, strict=False):
            if weight:
                rows.setdefault(node, []).append((token, weight, sequence.taught))
    return rows


def _upload_targets(rows: list[_Row], device: torch.device) -> _Targets:
    hard = [(index, token, weight) for index, row in enumerate(rows) for token, weight, taught in row if not taught]
    return _Targets(
        upload([index for index, _, _ in hard], device),
        upload([token for _, token, _ in hard], device),
        upload([weight for _, _, weight in hard], device, torch.float32),
        upload([sum(weight for _, weight, taught in row if not taught) for row in rows], device, torch.float32),
        upload([sum(weight for _, weight, taught in row if taught) for row in rows], device, torch.float32),
    )
