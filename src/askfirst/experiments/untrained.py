"""The base model's scores before any training, which are cached like a stage's."""

from pydantic import BaseModel

from askfirst.experiments.cache import discard
from askfirst.experiments.chain import Bench
from askfirst.experiments.plans import Plan
from askfirst.method.scoring import Exam, evaluate
from askfirst.method.student import Student
from askfirst.records import History


class Untrained(BaseModel):
    score: float | None
    answers: list[str]


def cached_untrained(plan: Plan, bench: Bench) -> dict[str, Untrained]:
    entries = {part.task.name: bench.cache[bench.keys.of_untrained(plan.settings, part)] for part in plan.parts}
    return {name: found for name, entry in entries.items() if (found := entry.read("untrained", Untrained))}


def score_untrained(plan: Plan, bench: Bench) -> None:
    """Score the tasks that the cache lacks. Raises BusyError where another worker is doing it."""
    student = None
    for part in plan.parts:
        entry, name = bench.cache[bench.keys.of_untrained(plan.settings, part)], part.task.name
        if entry.read("untrained", Untrained):
            continue
        with entry.locked():
            if not entry.read("untrained", Untrained):
                student = student or Student.from_base(History(settings=plan.settings), bench.runtime)
                found = evaluate(
                    student, [Exam.of(part.task)], bench.listener, bench.workspace(entry.key, entry.unfinished)
                )
                entry.write("untrained", Untrained(score=found.scores[name], answers=found.predictions[name]))
                discard(entry.unfinished)
