"""Runs with made-up scores, written as an experiment would write them."""

import random

from askfirst.methods.recipes import recipe_for, with_format
from askfirst.records import ReplayCount, StageRecord
from askfirst.records.settings import Settings
from askfirst.research.experiments import results
from askfirst.research.experiments.results import Reading, Run, Samples
from askfirst.research.experiments.scales import scales

ORDER = ("srl", "woz", "sst")


def run(matrix, order=ORDER, scale="small", last=None, **changes):
    """`matrix` has a row of scores for each stage; `last` changes fields of the last stage's record."""
    settings = Settings().updated(scales()[scale].settings | {"method": "aqf-rq"} | changes)
    recipe, stages = recipe_for(settings), []
    settings = with_format(settings)
    for index, row in enumerate(matrix):
        tasks = list(order) if recipe.joint else [order[index]]
        count = ReplayCount(asked=100, generated=120, kept=100, first_round=90, corresponding=80 + index)
        stages.append(
            StageRecord(
                task="+".join(tasks),
                tasks=tasks,
                date="2025-01-01T00:00:00+00:00",
                checksums={f"{tasks[0]}.csv": "ab" * 32},
                settings=settings,
                hardware="a CPU",
                versions={"torch": "2"},
                examples=1000,
                truncated=0,
                epochs=3,
                passes=3000,
                loss=random.Random(repr((order, matrix[: index + 1]))).random(),
                seconds=60,
                training_seconds=50,
                replay=dict.fromkeys(order[:index], count) if any(part.replays for part in recipe.parts) else {},
                scores=dict(zip(order, row, strict=False)),
            )
        )
    stages[-1] = stages[-1].model_copy(update=last or {})
    return Run(settings=settings, order=list(order), metrics=dict.fromkeys(order, "em"), stages=stages)


def ending_at(score, **options):
    final = [score] * 3
    return run([final] if options.get("method") == "multitask" else [[60], [55, 70], final], **options)


def write(folder, *runs, sample=None):
    for one in runs:
        read = (
            [Reading(when="probe", task=one.order[0], question=sample, context=sample, answer=sample)] if sample else []
        )
        results.save(folder, one.name, one, *([Samples(samples=read)] if read else []))
    return folder
