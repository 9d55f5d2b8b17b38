"""Runs sorted into groups that can be compared."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from askfirst.methods.recipes import BUILT_IN
from askfirst.records import StageRecord, mean_score
from askfirst.records.settings import BOOKKEEPING, DEFAULT_GAMMA, Settings
from askfirst.research.experiments import published
from askfirst.research.experiments.results import Reading, Run, Stream
from askfirst.research.experiments.scales import CUSTOM, OF_THE_METHOD, base_name, scale_of
from askfirst.research.experiments.variants import Variant, variant_of

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Order = tuple[str, ...]
_Facts = dict[tuple[str, str], str]

OF_ONE_RUN = OF_THE_METHOD | BOOKKEEPING | {"seed"}
_SCALES_FIRST = ["paper", "small", "custom", "smoke"]


@dataclass(frozen=True)
class Result:
    run: Run
    variant: Variant
    samples: Sequence[Reading] = ()

    @property
    def stages(self) -> list[StageRecord]:
        return self.run.stages

    @property
    def order(self) -> Order:
        return tuple(self.run.order)

    @property
    def seed(self) -> int:
        return self.run.settings.seed

    @property
    def joint(self) -> bool:
        return len(self.stages) == 1 < len(self.order)

    @property
    def final(self) -> float | None:
        return mean_score(self.stages[-1].scores)

    @property
    def final_of_weights(self) -> float | None:
        return mean_score(self.stages[-1].scores_of_weights)

    def follows(self, order: Order) -> bool:
        """Whether the run learned its tasks in `order`. One that learned them all at once follows any order."""
        return sorted(self.order) == sorted(order) if self.joint else self.order == order


@dataclass(frozen=True)
class Study:
    """A group of runs with one scale, base, objective and stream. `repeats` counts the duplicates left out."""

    scale: str
    base: str
    objective: str
    stream: Stream
    results: list[Result]
    repeats: int = 0

    @property
    def title(self) -> str:
        return f"{self.scale.capitalize()} scale: {self.base}, {self.objective} objective, {self.stream}".rstrip(", ")

    @property
    def beside(self) -> str:
        """A table's note on whether the paper's figures can be compared with this study's."""
        if self.scale == "paper":
            return "The published figure is in brackets."
        return (
            "The published figure, in brackets, is not comparable: "
            "it comes from GPT-2 trained on all the data for 9 epochs with the paper's settings."
        )

    @property
    def orders(self) -> list[Order]:
        found = list(dict.fromkeys(result.order for result in self.results if not result.joint))
        for result in self.results:
            if not any(result.follows(order) for order in found):
                found.append(result.order)
        return found

    def select(self, variant: Variant | None = None, order: Order | None = None) -> list[Result]:
        return [r for r in self.results if variant in {None, r.variant} and (order is None or r.follows(order))]

    def like(self, variant: Variant, other: str, order: Order | None = None) -> list[Result]:
        """The runs of `variant` with the further settings `other`, or else those with none."""
        return self.select(variant._replace(other=other), order) or self.select(variant, order)

    def leads(self, ours: Variant, theirs: Variant, order: Order) -> list[float]:
        """The lead of `ours` over `theirs` in final average, for each seed that both were run with."""
        finals = {result.seed: result.final for result in self.like(theirs, ours.other, order)}
        pairs = [(result.final, finals.get(result.seed)) for result in self.select(ours, order)]
        return [first - second for first, second in pairs if first is not None and second is not None]

    def alone(self, format: str, seed: int, other: str = "") -> dict[str, float]:
        """Each task's score when learned alone, taken from the first stage of any run of plain fine-tuning."""
        firsts = [r.stages[0] for r in self.like(published.finetune(format), other) if r.seed == seed]
        return {stage.task: score for stage in firsts if (score := stage.scores.get(stage.task)) is not None}


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def studies(runs: Iterable[tuple[Run, Sequence[Reading]]]) -> list[Study]:
    def setup(found: tuple[Run, Sequence[Reading]]) -> tuple[str, str, str, Stream]:
        run = found[0]
        # The paper's claims and figures are about its own streams.
        scale = CUSTOM if str(run.stream) else scale_of(run.stages)
        return scale, base_name(run.settings.base), run.settings.objective, run.stream

    made = []
    for shared, members in grouped(runs, setup).items():
        facts = [_facts(run) for run, _ in members]
        varying, each = _varying(facts), zip(members, facts, strict=True)
        more = [set(run.order) for run, _ in members if run.settings.gamma is None and _replayed_more(run.stages)]
        results = [Result(run, _variant(run, own, varying, set(run.order) in more), read) for (run, read), own in each]
        alike = grouped(results, lambda r: (r.variant, r.order, r.seed)).values()
        distinct = [result for same in alike for result in _one_for_each_reading(same)]
        made.append(Study(*shared, sorted(distinct, key=_place), len(results) - len(distinct)))
    return sorted(made, key=lambda study: (_SCALES_FIRST.index(study.scale), study.title))


def spell_order(order: Order) -> str:
    return " → ".join(order)


def _facts(run: Run) -> _Facts:
    """The conditions of a run besides its method and seed: each task's settings and metric, and each file's hash."""
    facts = {(task, "metric"): metric for task, metric in run.metrics.items()}
    facts |= {(file, "data"): sha[:8] for stage in run.stages for file, sha in stage.checksums.items()}
    if run.settings.method not in BUILT_IN:
        facts[run.settings.method, "plug-in"] = "+".join(sha[:8] for sha in run.plugins)
    for task in {task for stage in run.stages for task in stage.tasks}:
        stages = [stage for stage in run.stages if task in stage.tasks]
        # A stage of several tasks records the limits of its first alone.
        unknown = {"limit", "test_limit"} if task != stages[0].tasks[0] else set()
        for name in Settings.model_fields.keys() - OF_ONE_RUN - unknown - {"base", "token_budget"}:
            facts[task, name] = "/".join(sorted({str(getattr(stage.settings, name)) for stage in stages}))
    return facts


def _varying(facts: Sequence[_Facts]) -> set[tuple[str, str]]:
    seen = grouped({fact for own in facts for fact in own.items()}, lambda fact: fact[0])
    return {key for key, values in seen.items() if len(values) > 1}


def _variant(run: Run, facts: _Facts, varying: set[tuple[str, str]], some_replayed_more: bool) -> Variant:
    variant = variant_of(run.stages[-1].settings)
    if variant.method not in BUILT_IN and run.stages[1:] and not any(stage.replay for stage in run.stages):
        variant = variant._replace(begin=None, gamma=None)
    other = [variant.other, run.removed_settings]
    for name, keys in sorted(grouped(varying & facts.keys(), lambda key: key[1]).items()):
        other.append(f"{name}={'/'.join(sorted({facts[key] for key in keys}))}")
    if variant.gamma is not None and run.settings.gamma is None and some_replayed_more:
        other.insert(0, "or more")
    if len({variant_of(stage.settings) for stage in run.stages}) > 1:
        other.append("(last of several methods)")
    return variant._replace(other=" ".join(filter(None, other)))


def _replayed_more(stages: Sequence[StageRecord]) -> bool:
    """Whether a stage replayed more than the default share, as a small task after a large one does if γ is unset."""
    return any(stage.passes > stage.epochs * ((1 + DEFAULT_GAMMA) * stage.examples + 1) for stage in stages)


def _one_for_each_reading(alike: Sequence[Result]) -> list[Result]:
    """The best of the runs that had the same examples. Another question or column makes other examples of one file."""
    best = {examples: _best(same) for examples, same in grouped(alike, lambda result: result.run.examples_hash).items()}
    if len(best) == 1:
        return list(best.values())
    return [
        replace(one, variant=one.variant._replace(other=f"{one.variant.other} examples={examples}".strip()))
        for examples, one in best.items()
    ]


def _best(same: Sequence[Result]) -> Result:
    """The newest of a run's repeats, completed with the scores and samples of those that had the very same losses."""
    newest = max(same, key=lambda result: result.stages[-1].date)
    twins = [r for r in same if [stage.loss for stage in r.stages] == [stage.loss for stage in newest.stages]]
    fullest = max(twins, key=lambda result: sum(len(stage.retention) for stage in result.stages))
    joined = {
        "untrained": {task: score for twin in twins for task, score in twin.run.untrained.items()},
        "rescored": {metric: scores for twin in twins for metric, scores in twin.run.rescored.items()},
    }
    return Result(fullest.run.model_copy(update=joined), fullest.variant, max((r.samples for r in twins), key=len))


def _place(result: Result) -> tuple[object, ...]:
    """A key that sorts runs as the paper's tables do, and any others alphabetically after them."""
    rows = list(published.TABLE3 | published.TABLE5)
    row = rows.index(result.variant) if result.variant in rows else len(rows)
    order = published.ORDERS.index(result.order) if result.order in published.ORDERS else len(published.ORDERS)
    return -len(result.order), sorted(result.order), result.joint, row, str(result.variant), order, result.seed
