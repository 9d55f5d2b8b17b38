"""The loop over training steps."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from askfirst.basics.seeds import derive
from askfirst.errors import DivergedError, InputError
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.frozen import freezing
from askfirst.lm.engine.loss import backpropagate
from askfirst.lm.engine.optimizer import Optimisation, Optimizer
from askfirst.lm.engine.packing import upload
from askfirst.lm.engine.probabilities import AnswerProbabilities
from askfirst.lm.engine.replication import averaging
from askfirst.lm.engine.resuming import Checkpoint
from askfirst.lm.engine.sequences import Weighted
from askfirst.lm.engine.signals import HeldSignals

CHECKPOINT_SECONDS = 180.0
_STEPS_BETWEEN_CHECKS_ON_A_GPU = 25


class BatchSource(Protocol):
    """Each step's batch, for all processes together, as a function of the step alone."""

    def __len__(self) -> int: ...
    def __getitem__(self, step: int) -> Sequence[Weighted]: ...


class StepHook(Protocol):
    """Something that takes part in every step."""

    def loss(self, parameters: dict[str, Tensor]) -> Tensor | None: ...
    def after_step(self, done: int, steps: int) -> None: ...


@dataclass(frozen=True)
class Fit:
    """A finished training run: each step's loss, and its seconds, of which `resumed` were spent in earlier attempts."""

    losses: list[float]
    seconds: float
    resumed: float


def train(
    backbone: Backbone,
    batches: BatchSource,
    settings: Optimisation,
    seed: int,
    *,
    hooks: Sequence[StepHook] = (),
    checkpoint: Checkpoint | None = None,
    progress: Callable[[int, int, float | None], None] = lambda done, steps, loss: None,
) -> Fit:
    """Train, going on from `checkpoint` if it holds anything.

    `progress` gets the steps done, the steps now planned and, whenever it is read back from the device, the loss.
    With a `checkpoint`, Ctrl-C and SIGTERM take effect once the step under way is finished and saved.
    """
    processes, most = backbone.processes, len(batches)
    parameters: dict[str, Tensor] = dict(backbone.trainable())
    with _training(backbone, settings) as sparse_tables, HeldSignals(checkpoint is not None) as held:
        optimizer = Optimizer(backbone, settings)
        averaged = averaging(backbone.trainable().values(), processes) if backbone.is_replicated else None
        losses, totals = torch.zeros(most, device=backbone.device), torch.zeros(most, 2, device=backbone.device)
        done, resumed = 0, 0.0
        if checkpoint and (saved := checkpoint.load()):
            optimizer.restore(saved)
            done, resumed = len(saved["losses"]), float(saved["seconds"])
            losses[:done], totals[:done] = saved["losses"], saved["probabilities"]
            del saved
        steps = _steps(settings, totals[:done], most)
        started = saved_at = time.monotonic()
        while (step := done) < steps:
            torch.manual_seed(derive(seed, step, processes.rank))
            for table in sparse_tables:
                table.grad = torch.zeros_like(table) if table.grad is None else table.grad
            batch, answers, scale = batches[step], AnswerProbabilities(backbone.device), optimizer.scale
            # Every process adds the penalties, so the mean of the gradients has them once.
            penalty = _backpropagate_penalties(hooks, parameters, scale)
            if processes.size > 1:
                scale = processes.size * (torch.ones((), device=backbone.device) if scale is None else scale)
            # Forward and backward are one pass, so that only a chunk of the logits exists at a time.
            loss = backpropagate(
                backbone,
                processes.shard(batch),
                scale=scale,
                candidates=settings.candidates.draw(batch, derive(seed, "candidates", step))
                if settings.candidates
                else None,
                answers=answers if settings.stopping else None,
                averaging=averaged,
            )
            processes.all_reduce([loss, answers.totals])
            loss += penalty
            # Clipping is a divisor that the optimizer's kernel applies, which saves a pass over the gradients.
            norm = optimizer.gradient_norm()
            optimizer.step(settings.rate(step, steps), divisor=(norm / settings.clip).clamp(min=1))
            for hook in hooks:
                hook.after_step(step + 1, steps)

            # Under fp16 an overflow is routine. Elsewhere it would skip every later step in silence.
            losses[step] = loss if optimizer.scale is not None else loss + 0 * norm
            totals[step], done, now = answers.totals, step + 1, time.monotonic()
            if settings.stopping and done % settings.stopping.epoch == 0:
                steps = _steps(settings, totals[:done], most)
            check = backbone.device.type == "cpu" or done % _STEPS_BETWEEN_CHECKS_ON_A_GPU == 0 or done == steps
            # Several processes learn of each other's signals only at the steps that they all check.
            check = check or (processes.size == 1 and bool(held.signals))
            if check and not losses[:done].isfinite().all():
                raise DivergedError(
                    f"The loss stopped being a number by step {done} of {steps}, so this stage was abandoned. "
                    "Try a lower --lr, or --precision fp32."
                )
            progress(done, steps, float(loss) if check else None)
            if not (checkpoint and check):
                continue
            interrupted = processes.any(bool(held.signals), backbone.device)
            # The guard may refuse what the last step gives, and overriding it must repeat no training.
            if interrupted or done == steps or processes.any(now - saved_at >= CHECKPOINT_SECONDS, backbone.device):
                facts = {"seconds": torch.tensor(resumed + now - started), "interrupted": torch.tensor(interrupted)}
                so_far = {"losses": losses[:done].clone(), "probabilities": totals[:done].clone()}
                checkpoint.save(optimizer.state(moments=done < steps) | so_far | facts)
                saved_at = time.monotonic()
            if interrupted:
                held.deliver()
    return Fit(losses[:done].tolist(), resumed + time.monotonic() - started, resumed)


def _steps(settings: Optimisation, totals: Tensor, most: int) -> int:
    return settings.stopping.steps(totals.tolist(), most) if settings.stopping else most


def _backpropagate_penalties(
    hooks: Sequence[StepHook], parameters: dict[str, Tensor], scale: Tensor | None
) -> Tensor | int:
    # A sum over nothing, as in a first stage, is a plain number and has no gradient.
    terms = [term for hook in hooks if isinstance(term := hook.loss(parameters), Tensor)]
    for term in terms:
        (term if scale is None else term * scale).backward()
    return sum(term.detach() for term in terms)


@contextmanager
def _training(backbone: Backbone, settings: Optimisation) -> Iterator[list[Tensor]]:
    """Put the model in training mode. Yields the embedding tables whose gradient is added row by row."""
    model, embedding = backbone.model, backbone.model.get_input_embeddings()
    # A dense gradient of the table would be made, zeroed and added for every micro-batch.
    sparse = backbone.packs and backbone.device.type == "cpu" and isinstance(embedding, nn.Embedding)
    sparse = sparse and embedding.weight.requires_grad and not backbone.sharding
    backbone.set_dropout(settings.dropout)
    backbone.learning_rows = upload(settings.learning_tokens, backbone.device) if settings.words else None
    if settings.gradient_checkpointing:
        if not model.supports_gradient_checkpointing:
            raise InputError("This base model has no gradient checkpointing. Use a lower --token-budget instead.")
        model.activation_checkpointing_enable({"use_reentrant": False})
    if sparse:
        embedding.sparse = True
    model.train()
    try:
        devices = [backbone.device] if backbone.device.type == "cuda" else []
        with torch.random.fork_rng(devices=devices), freezing(backbone, settings.frozen_layers):
            yield [embedding.weight] if sparse else []
    finally:
        model.eval()
        model.zero_grad()
        backbone.set_dropout(None)
        backbone.learning_rows = None
        if sparse:
            embedding.sparse = False
        if settings.gradient_checkpointing:
            model.activation_checkpointing_disable()
