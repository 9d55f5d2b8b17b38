"""Measures of forgetting and transfer, from the scores after each stage. Each is None if its scores are unknown."""

from collections.abc import Iterator, Mapping, Sequence

from askfirst.records import StageRecord, known_mean


def forgetting(stages: Sequence[StageRecord]) -> float | None:
    """The mean fall of the old tasks from their best score before the last stage."""
    return known_mean(
        max(score for stage in stages[:-1] if (score := stage.scores.get(task)) is not None) - now
        for task, _, now in old_tasks(stages)
    )


def backward_transfer(stages: Sequence[StageRecord]) -> float | None:
    """The mean change of the old tasks since each was learned."""
    return known_mean(now - then for _, then, now in old_tasks(stages))


def forward_transfer(stages: Sequence[StageRecord], alone: Mapping[str, float]) -> float | None:
    """The mean gain of each task after the first, when just learned, over learning it alone."""
    later = [(stage.scores.get(task), alone.get(task)) for stage in stages[1:] for task in stage.tasks]
    gains = [score - single for score, single in later if score is not None and single is not None]
    return known_mean(gains) if len(gains) == len(later) else None


def old_tasks(stages: Sequence[StageRecord]) -> Iterator[tuple[str, float, float]]:
    """Each task that the last stage did not teach, with its score when it was last taught and its score now."""
    taught = {task: stage.scores.get(task) for stage in stages for task in stage.tasks}
    for task, then in taught.items():
        if task not in stages[-1].tasks and then is not None and (now := stages[-1].scores.get(task)) is not None:
            yield task, then, now
