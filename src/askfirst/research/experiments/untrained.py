"""The base model's scores before any training, which are cached like a stage's."""

from pydantic import BaseModel

from askfirst.answering.answerer import Answerer
from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet, evaluate
from askfirst.events import ignore
from askfirst.research.experiments.cache import discard
from askfirst.research.experiments.cached_run import Shared
from askfirst.research.experiments.plans import RunPlan
from askfirst.store.models import with_base


class Untrained(BaseModel):
    score: float | None
    answers: list[str]


def cached_untrained(plan: RunPlan, shared: Shared) -> dict[str, Untrained]:
    entries = {task.name: shared.cache[shared.keys.of_untrained(plan.settings, task)] for task in plan.tasks}
    return {name: found for name, entry in entries.items() if (found := entry.read("untrained", Untrained))}


def score_untrained(plan: RunPlan, shared: Shared) -> None:
    """Score the tasks that the cache lacks. Raises BusyError where another worker is doing it."""
    model = None
    for task in plan.tasks:
        entry = shared.cache[shared.keys.of_untrained(plan.settings, task)]
        if entry.read("untrained", Untrained):
            continue
        with entry.locked():
            if not entry.read("untrained", Untrained):
                model = model or with_base(Model(plan.settings, shared.runtime), ignore)
                checkpointer = shared.checkpointer(entry.key, entry)
                found = evaluate(Answerer(model), [EvalSet.of(task)], shared.listener, checkpointer, weights_alone=True)
                entry.write("untrained", Untrained(score=found.scores[task.name], answers=found.predictions[task.name]))
                discard(entry.unfinished)
