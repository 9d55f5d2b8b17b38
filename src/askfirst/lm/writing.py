"""Samples that a model writes of the tasks it has learned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from askfirst.data import Example
from askfirst.lm.engine.resuming import Ticker, quiet
from askfirst.lm.engine.sequences import Prompt
from askfirst.lm.layout import LENGTH_SLACK, Encoded, with_cue
from askfirst.records import ANY_TASK

if TYPE_CHECKING:
    from askfirst.lm.language_model import LanguageModel


@dataclass(frozen=True)
class Sample:
    """An example to replay, and the old task that it stands for."""

    task: str
    example: Example


@dataclass(frozen=True)
class Draft:
    """A sample to be written. It goes on from the context of `cue`, after its question if the layout has that first.

    With `label_first`, it is written to fit the answer of `cue`. The model still gives the sample its own answer.
    The same holds for a `shape` of answer.
    """

    task: str
    seed: int
    cue: Encoded | None = None
    label_first: bool = False
    shape: str = ""


def write(
    model: LanguageModel, drafts: Sequence[Draft], progress: Ticker = quiet, top_k: int | None = None
) -> list[Example | None]:
    """One sample for each draft, or None where it is malformed. `top_k` is the model's own unless given."""
    layout, prompts, given = model.layout, [], []
    longest = {task.name: task.longest_example for task in model.tasks}
    longest[ANY_TASK] = max(longest.values())
    begins = {task: model.begin(task) for task in longest}
    shapes = {shape: layout.cue(shape) for shape in {draft.shape for draft in drafts}}
    for draft in drafts:
        begin = with_cue(begins[draft.task], shapes[draft.shape])
        start = layout.start(begin)
        tokens = layout.up_to_context(begin, draft.cue) + draft.cue.context if draft.cue else start
        room = min(longest[draft.task] + LENGTH_SLACK + len(shapes[draft.shape]), layout.max_length) - len(tokens)
        given.append(tokens[len(start) :])
        if draft.cue and draft.label_first:
            tokens = layout.up_to_context(model.asking, draft.cue.label_first())
        prompts.append(Prompt(tokens, room, draft.seed, layout.inner_ends(given[-1])))
    return [
        layout.parse((*tokens, *result.tokens)) if result.ended else None
        for tokens, result in zip(given, model.decode(prompts, progress, top_k or model.settings.top_k), strict=True)
    ]
