"""How well the guard's estimate, which needs no old data, tracks the retention measured on test data."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import correlation, fmean

from askfirst.research.report.study import Result, Study, spell_order
from askfirst.research.report.table import Cell, Figure, Table
from askfirst.research.report.transfer import old_tasks

_FEWEST_TO_CORRELATE = 3


@dataclass(frozen=True)
class Pair:
    """An old task's estimated and true retention after a later stage. `true` is None where it cannot be measured."""

    result: Result
    stage: int
    task: str
    estimate: float
    true: float | None


def pairs(*studies: Study) -> list[Pair]:
    """Every pair of a stage and an old task that the guard judged. A stage that several runs share counts once."""
    found: dict[tuple[object, ...], Pair] = {}
    for result in (result for study in studies for result in study.results):
        for index, stage in enumerate(result.stages):
            so_far = result.stages[: index + 1]
            true = {task: 100 * now / then for task, then, now in old_tasks(so_far) if then}
            for task, retention in stage.retention.items():
                key = (task, *((earlier.task, earlier.loss) for earlier in so_far))
                found.setdefault(key, Pair(result, index, task, retention.estimate, true.get(task)))
    return list(found.values())


def measured(found: Sequence[Pair]) -> tuple[list[float], list[float]]:
    """The estimates and the true values, where both are known."""
    return [p.estimate for p in found if p.true is not None], [p.true for p in found if p.true is not None]


def agreement(found: Sequence[Pair]) -> Table:
    estimates, true = measured(found)
    rows: list[list[Cell]] = []
    if true:
        error = fmean(abs(a - b) for a, b in zip(estimates, true, strict=True))
        rows = [[len(true), _correlate(estimates, true), _correlate(_ranks(estimates), _ranks(true)), error]]
    note = (
        "The guard estimates retention by how often the model still gives its earlier answers to inputs that it wrote. "
        "True retention is a test score as a percentage of the score when learned. A stage that runs share counts once."
    )
    columns = ["Pairs of stage and old task", "Pearson", "Spearman", "Mean absolute error"]
    return Table("guard", "The guard's estimate against true retention", columns, rows, note)


def each_pair(found: Sequence[Pair]) -> Table:
    rows: list[list[Cell]] = []
    for pair in found:
        stages = pair.result.stages[: pair.stage + 1]
        retention, learned = stages[-1].retention[pair.task], spell_order(tuple(stage.task for stage in stages))
        where = str(pair.result.variant), pair.result.seed, learned, pair.task
        rows.append([*where, retention.probes, pair.estimate, pair.true, ", ".join(retention.dead_labels)])
    columns = ["Method", "Seed", "After", "Old task", "Probes", "Estimated", "True", "Labels lost"]
    return Table("retention", "Retention of each old task", columns, rows)


def _correlate(first: Sequence[float], second: Sequence[float]) -> Figure | None:
    if len(first) < _FEWEST_TO_CORRELATE or len(set(first)) == 1 or len(set(second)) == 1:
        return None
    return Figure(f"{correlation(first, second):.2f}")


def _ranks(values: Sequence[float]) -> list[float]:
    """The rank of each value, for Spearman's correlation. Equal values share the mean of their ranks."""
    ordered = sorted(values)
    return [ordered.index(value) + (ordered.count(value) - 1) / 2 for value in values]
