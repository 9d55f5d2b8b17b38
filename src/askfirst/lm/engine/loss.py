"""The loss of weighted sequences and its gradient, in one pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from askfirst.lm.engine.backbone import IDLE_TOKENS, Backbone
from askfirst.lm.engine.head import Head
from askfirst.lm.engine.packing import pack, pad, upload, within_budget
from askfirst.lm.engine.probabilities import AnswerProbabilities
from askfirst.lm.engine.replication import Averaging
from askfirst.lm.engine.sampled_softmax import Draw, columns_of
from askfirst.lm.engine.sequences import Teacher, Tokens, Weighted

_LOGITS_IN_CHUNK = {"cpu": 2**25, "mps": 2**26, "cuda": 2**27}
_LEAST_REST = 1e-4


@dataclass(frozen=True)
class _Targets:
    """The targets of some rows of logits. A row where sequences part ways has several."""

    rows: Tensor
    tokens: Tensor
    weights: Tensor
    row_weights: Tensor
    taught_weights: Tensor


@dataclass(frozen=True)
class _RowTargets:
    """A row's targets, each a token, its weight and whether it is taught, and the weights on all tokens but some."""

    targets: list[tuple[int, float, bool]] = field(default_factory=list)
    rests: list[tuple[Tokens, float]] = field(default_factory=list)


def backpropagate(
    backbone: Backbone,
    sequences: Sequence[Weighted],
    *,
    scale: Tensor | None = None,
    candidates: Draw | None = None,
    answers: AnswerProbabilities | None = None,
    averaging: Averaging | None = None,
) -> Tensor:
    """Add the gradient of the weighted loss, times `scale`, to the parameters' `.grad`, and return the loss.

    The gradient is the mean over the processes if the model is sharded, or with `averaging`.
    """
    teacher = next((sequence.teacher for sequence in sequences if sequence.teacher), None)
    # A teacher's targets are all the tokens.
    candidates = candidates if backbone.packs and not teacher else None
    loss, inputs = torch.zeros((), device=backbone.device), [sequence.tokens[:-1] for sequence in sequences]
    groups = list(within_budget(inputs, backbone.token_budget, padded=not backbone.packs))

    def idle() -> None:
        passes = _Passes(backbone, None, torch.zeros_like(loss), None, AnswerProbabilities(backbone.device))
        passes.run([Weighted(IDLE_TOKENS, (1.0,) * (len(IDLE_TOKENS) - 1))], averaging)

    with backbone.in_step(idle):
        passes = _Passes(backbone, teacher, scale, candidates, answers or AnswerProbabilities(backbone.device))
        for group in groups:
            loss += passes.run([sequences[index] for index in group], averaging if group is groups[-1] else None)
    if averaging and not groups:
        idle()
    return loss


class _Passes:
    """The forward and backward pass of a micro-batch, packed or padded."""

    def __init__(
        self,
        backbone: Backbone,
        teacher: Teacher | None,
        scale: Tensor | None,
        candidates: Draw | None,
        answers: AnswerProbabilities,
    ) -> None:
        self.backbone, self.teacher, self.scale, self.answers = backbone, teacher, scale, answers
        self.tokens = candidates.tokens.to(backbone.device) if candidates else None
        self.offsets = candidates.offsets.to(backbone.device) if candidates else None
        if backbone.packs:
            self.head: Head = backbone.head(self.tokens)
            self.teacher_head = teacher.backbone.head() if teacher else None

    def run(self, sequences: list[Weighted], averaging: Averaging | None) -> Tensor:
        def backward(outputs: Tensor, gradient: Tensor) -> None:
            (averaging(outputs) if averaging else outputs).backward(gradient)

        return (self._packed if self.backbone.packs else self._padded)(sequences, backward)

    def _packed(self, sequences: list[Weighted], backward: Callable[[Tensor, Tensor], None]) -> Tensor:
        packed = pack([sequence.tokens[:-1] for sequence in sequences])
        rows = _rows(sequences, packed.paths)
        nodes, targets = list(rows), list(rows.values())
        taught = None
        if self.teacher:
            with torch.no_grad(), self.teacher.backbone.reading(packed, nodes) as taught:
                pass
        with self.backbone.reading(packed, nodes) as hidden, self.answers.watching(sequences, packed.paths) as see:
            loss, gradients = torch.zeros((), device=hidden.device), []
            width = self.backbone.vocabulary_size if self.tokens is None else len(self.tokens)
            chunks = -(-len(nodes) * width // _LOGITS_IN_CHUNK[hidden.device.type])
            size = -(-len(nodes) // chunks)
            for chunk in (slice(start, start + size) for start in range(0, len(nodes), size)):
                logits = self.head.logits(hidden[chunk])
                soft = self.teacher_head.logits(taught[chunk]) if self.teacher_head and taught is not None else None
                part, gradient = self._loss_and_gradient(logits, targets[chunk], soft, partial(see, nodes[chunk]))
                loss += part
                gradients.append(self.head.backward(hidden[chunk], logits, gradient))
            backward(hidden, torch.cat(gradients))
        return loss

    def _padded(self, sequences: list[Weighted], backward: Callable[[Tensor, Tensor], None]) -> Tensor:
        inputs = pad([sequence.tokens[:-1] for sequence in sequences])
        width = len(inputs[0])
        paths = [range(index * width, (index + 1) * width) for index in range(len(inputs))]
        rows = _rows(sequences, paths)
        wanted = upload(list(rows), self.backbone.device)
        with torch.no_grad():
            soft = self.teacher.backbone.padded_logits(inputs).flatten(0, 1)[wanted] if self.teacher else None
        logits = self.backbone.padded_logits(inputs).flatten(0, 1)[wanted]
        with self.answers.watching(sequences, paths) as see:
            seeing = partial(see, list(rows))
            loss, gradient = self._loss_and_gradient(logits.detach(), list(rows.values()), soft, seeing)
        backward(logits, gradient)
        return loss

    def _loss_and_gradient(
        self, logits: Tensor, rows: list[_RowTargets], soft: Tensor | None, see: Callable[[Tensor, Tensor | None], None]
    ) -> tuple[Tensor, Tensor]:
        """The loss, and the gradient of the logits."""
        targets, columns = _upload_targets(rows, logits.device), partial(columns_of, listed=self.tokens)
        log_probs = (logits if self.offsets is None else logits + self.offsets).log_softmax(-1)
        see(log_probs, self.tokens)
        loss = -(log_probs[targets.rows, columns(targets.tokens)] * targets.weights).sum()
        if rests := [(index, *rest) for index, row in enumerate(rows) for rest in row.rests]:
            of_rests, targets = self._with_rests(targets, rests, log_probs)
            loss += of_rests
        gradient = log_probs.exp_().mul_(targets.row_weights[:, None])
        gradient.view(-1).index_add_(0, targets.rows * gradient.shape[1] + columns(targets.tokens), -targets.weights)
        if self.teacher and soft is not None:
            temperature, weights = self.teacher.temperature, targets.taught_weights[:, None]
            ours, theirs = (logits / temperature).log_softmax(-1), soft.div_(temperature).log_softmax(-1)
            loss += (theirs - ours).mul_(theirs.exp()).mul_(weights).sum() * temperature**2
            gradient.add_(ours.exp_().sub_(theirs.exp_()).mul_(weights * temperature))
        return loss, gradient if self.scale is None else gradient.mul_(self.scale)

    def _with_rests(
        self, targets: _Targets, rests: list[tuple[int, Tokens, float]], log_probs: Tensor
    ) -> tuple[Tensor, _Targets]:
        """The loss on the summed probability of all tokens but some, and targets that have its gradient too."""
        device, (rows, listed, weights) = log_probs.device, zip(*rests, strict=True)
        at, tokens, weight = upload(rows, device), upload(listed, device), upload(weights, device, torch.float32)
        probs = log_probs[at[:, None], columns_of(tokens, self.tokens)].exp()
        rest = (1 - probs.sum(-1)).clamp_(min=_LEAST_REST)
        # The gradient of -log(rest) is p for a listed token, and p - p / rest for any other.
        return -(weight * rest.log()).sum(), replace(
            targets,
            rows=torch.cat([targets.rows, at.repeat_interleave(tokens.shape[1])]),
            tokens=torch.cat([targets.tokens, tokens.flatten()]),
            weights=torch.cat([targets.weights, (probs * (-weight / rest)[:, None]).flatten()]),
            row_weights=targets.row_weights.index_add(0, at, weight - weight / rest),
        )


def _rows(sequences: list[Weighted], paths: Sequence[Sequence[int]]) -> dict[int, _RowTargets]:
    rows: dict[int, _RowTargets] = {}
    for sequence, path in zip(sequences, paths, strict=True):
        first_soft, taught = len(sequence.weights) - len(sequence.soft), sequence.teacher is not None
        for at, (node, token, weight) in enumerate(zip(path, sequence.tokens[1:], sequence.weights, strict=False)):
            if weight:
                probs = sequence.soft[at - first_soft] if at >= first_soft else ()
                row, rest = rows.setdefault(node, _RowTargets()), 1 - sum(p for _, p in probs)
                row.targets.extend((one, weight * p, taught) for one, p in probs)
                if probs and sequence.open_rest:
                    row.rests.append((tuple(one for one, _ in probs), weight * rest))
                else:
                    row.targets.append((token, weight * rest, taught))
    return rows


def _upload_targets(whole_rows: list[_RowTargets], device: torch.device) -> _Targets:
    rows = [row.targets for row in whole_rows]
    hard = [(index, token, weight) for index, row in enumerate(rows) for token, weight, taught in row if not taught]
    return _Targets(
        upload([index for index, _, _ in hard], device),
        upload([token for _, token, _ in hard], device),
        upload([weight for _, _, weight in hard], device, torch.float32),
        upload([sum(weight for _, weight, taught in row if not taught) for row in rows], device, torch.float32),
        upload([sum(weight for _, weight, taught in row if taught) for row in rows], device, torch.float32),
    )
