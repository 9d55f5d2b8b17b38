"""The forgetting guard, which asks a model its probes: inputs that it made up, and once gave answers to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from askfirst.answering.answerer import Answerer
from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet, Evaluation
from askfirst.data import Example, score
from askfirst.data.metrics import BUILT_IN_METRICS
from askfirst.errors import RetentionError
from askfirst.events import Listener, Note, ticker
from askfirst.methods.recipes import recipe_for
from askfirst.records import BASE_SKILLS, Probe, Probes, Retention, TaskRecord
from askfirst.records.relabel import current_label, relabel_all
from askfirst.records.settings import Settings

_FEWEST_TO_JUDGE = 2
_FEW_PROBES = _MOST_NAMED = 20
USUAL_LEAST, _WITHIN_CHANCE = 50, 5
FEWEST_ROWS = 30
OVERRIDE = "To accept the stage as it is, add --min-retention 0."


class Limits(NamedTuple):
    """The `least` retention that a stage may leave, which may stand `by_default`, and whether to `doubt_labels`."""

    least: float = 0.0
    by_default: bool = False
    doubt_labels: bool = False

    @classmethod
    def of(cls, settings: Settings, overridden: bool) -> "Limits":
        """A 0 that was saved with an earlier stage must not let every later file through, so it counts as unset."""
        if overridden:
            return cls()
        usual = USUAL_LEAST * recipe_for(settings).remembers
        return cls(settings.min_retention or usual, not settings.min_retention, True)


class Tested(NamedTuple):
    """A task's `score` before a stage, and how many of the `rows` that gave it lead its test examples now."""

    score: float
    rows: int


def extended(task: TaskRecord, old: list[Probe], new: list[Probe]) -> list[Probe]:
    """A task's probes after more data. New ones cannot be checked against earlier rows, so they only fill gaps."""
    labels, questions = unwatched_labels(task, old), unwatched_questions(task, old)
    return old + [probe for probe in new if not old or probe.answer in labels or probe.question in questions]


def unwatched_labels(task: TaskRecord, probes: Sequence[Probe]) -> list[str]:
    covered = Counter(current_label(probe.answer, task) for probe in probes)
    return [label for label in task.labels if covered[label] < _FEWEST_TO_JUDGE]


def unwatched_questions(task: TaskRecord, probes: Sequence[Probe]) -> list[str]:
    covered = Counter(probe.question for probe in probes)
    return [question for question in task.questions if covered[question] < _FEWEST_TO_JUDGE]


def blind_spots(task: TaskRecord, probes: Sequence[Probe]) -> Iterator[str]:
    if not probes:
        yield f"The model wrote no usable probe of {task.name}, so the guard cannot watch it."
        return
    if len(probes) < _FEW_PROBES:
        yield f"{task.name} has few probes ({len(probes)}), so its estimated retention will be rough."
    if rare := unwatched_labels(task, probes):
        yield f"The guard has too few probes to watch these labels of {task.name}: {_some_of(rare)}."
    if unasked := unwatched_questions(task, probes):
        yield f"The guard has too few probes to watch these questions of {task.name}: {', '.join(map(repr, unasked))}."


def _some_of(labels: Sequence[str]) -> str:
    more = len(labels) - _MOST_NAMED
    return ", ".join(labels[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def estimate_retention(answerer: Answerer, probes: Probes, listener: Listener) -> dict[str, Retention]:
    """How far the weights still give their recorded answers, by each task's own measure of agreement."""
    found = {}
    for name, recorded in probes.items():
        task = answerer.model.task(name)
        examples = relabel_all([Example(p.question, p.context, (p.answer,)) for p in recorded], task)
        if not examples:
            continue
        answers = [a.answer or "" for a in answerer.weights_alone(examples, ticker(listener, f"probing {name}"))]
        asked = Counter(example.answer for example in examples)
        alive = {given for given, example in zip(answers, examples, strict=True) if given == example.answer}
        dead = [label for label in task.labels if asked[label] >= _FEWEST_TO_JUDGE and label not in alive]
        if dead:
            listener(Note(f"No probe of {name} is given these labels any more: {_some_of(dead)}."))
        found[name] = Retention(estimate=agreement(task, answers, examples), probes=len(examples), dead_labels=dead)
    return found


def below(least: float, retention: Mapping[str, Retention]) -> list[str]:
    """Each task whose estimate is below `least`, named with it for a message."""
    return [f"{name} at {found.estimate:.1f}" for name, found in retention.items() if found.estimate < least]


def retention_remedy(low: Sequence[str], for_a_task: str) -> str:
    """What to try about the estimates that `below` named."""
    return "a higher --keep-base" if any(one.startswith(BASE_SKILLS) for one in low) else for_a_task


def below_limits(model: Model, retention: Mapping[str, Retention], limits: Limits) -> list[str]:
    """As `below`. A default limit heeds only what users would surely notice."""
    answered = {task.name for task in model.tasks if not model.needs_weights_for(task)}
    telling = {name: one for name, one in retention.items() if one.probes >= _FEW_PROBES and name not in answered}
    return below(limits.least, telling if limits.by_default else retention)


def check_retention(
    stage: str, model: Model, retention: Mapping[str, Retention], limits: Limits, replayed: bool
) -> None:
    """Refuse a stage that left a task's estimate too low."""
    if low := below_limits(model, retention, limits):
        remedy = retention_remedy(low, "a higher --gamma" if replayed else "a --method with replay")
        raise RetentionError(
            f"Learning {stage} left the estimated retention of {' and '.join(low)}, below "
            f"--min-retention {limits.least:g}, so the model stays as it was. "
            f"Try {remedy}, fewer --epochs or a lower --lr; "
            f"and check that more data for a known task has that task's --name. {OVERRIDE}"
        )


def check_scores(
    stage: str, eval_sets: Sequence[EvalSet], scored: Evaluation, tested: Mapping[str, Tested], least: float
) -> None:
    """Refuse a stage after which a task's earlier test rows score less than `least` in a hundred of what they did."""
    for one in eval_sets:
        before, rows = tested.get(one.name, (0, 0))
        # A plug-in's metric may have any scale, and any direction.
        if rows >= FEWEST_ROWS and one.metric in BUILT_IN_METRICS:
            now = score(one.metric, scored.predictions[one.name][:rows], one.examples[:rows], benchmark=one.benchmark)
            if now < min(before * least / 100, before - _WITHIN_CHANCE):
                raise RetentionError(
                    f"Learning {stage} took {one.name} from {before:.1f} to {now:.1f} on its {rows:,} earlier test "
                    f"rows, which is a retention below --min-retention {least:g}, so the model stays as it was. "
                    f"Check the file's labels, --name and --question. {OVERRIDE}"
                )


def agreement(task: TaskRecord, answers: Sequence[str], probes: Sequence[Example]) -> float:
    """How alike the answers and the recorded ones are by the task's metric, from 0 to 100."""
    # Probes are single turns, which the dialogue metric cannot judge.
    metric = "em" if task.metric == "dsem" else task.metric
    if task.labels:
        return _share_of_best(metric, answers, probes)
    # Samples crowd around the easiest answer, which a model that has lost the task still gives. So each counts once.
    # That holds within a question: one with two answers must not vanish beside one with hundreds.
    groups: defaultdict[str | None, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for given, probe in zip(answers, probes, strict=True):
        question = probe.question if probe.question in task.questions else None
        groups[question][probe.answer].append(_share_of_best(metric, [given], [probe]))
    means = [fmean(map(fmean, by_answer.values())) for by_answer in groups.values()]
    return fmean(means, [sum(map(len, by_answer.values())) for by_answer in groups.values()])


def _share_of_best(metric: str, answers: Sequence[str], probes: Sequence[Example]) -> float:
    """A plug-in's metric may have any scale, so a score counts against that of the recorded answers themselves."""
    best = score(metric, [probe.answer for probe in probes], probes)
    # A metric that gives them nothing, as a count of errors does, has no such scale.
    return (
        min(100.0, max(0.0, 100 * score(metric, answers, probes) / best)) if best > 0 else score("em", answers, probes)
    )
