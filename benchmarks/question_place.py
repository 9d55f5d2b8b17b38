"""Where the question should stand for reading comprehension: `python -m benchmarks.question_place OUT [SEED ...]`

distilgpt2 is fine-tuned on a few rows of `squad.split` for three epochs, and scored on all its test rows.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from askfirst import Learner
from askfirst.cli.display import out, table
from askfirst.tasks import Example, Task, load_task
from benchmarks.commands import Rows

SIZES = (400, 2000)
PLACES = {"last": "bcqa", "first": "bqca", "both": "bqca"}


def asked_again(examples: tuple[Example, ...]) -> tuple[Example, ...]:
    return tuple(replace(example, context=f"{example.context} {example.question}") for example in examples)


def measure(task: Task, place: str, seed: int) -> dict[str, object]:
    if place == "both":
        task = replace(task, train=asked_again(task.train), test=asked_again(task.test))
    with TemporaryDirectory() as scratch:
        learner = Learner.create(Path(scratch) / "model", base="distilbert/distilgpt2", format=PLACES[place])
        learned = learner.learn(task, method="finetune", epochs=3, seed=seed, probes=False)
    return {"score": learned.mean, "hardware": learned.stages[-1].hardware}


def main(folder: Path, seeds: list[int]) -> None:
    rows, whole, shown = Rows(folder / "question_place.jsonl"), load_task("squad.split"), []
    for size in SIZES:
        for seed in seeds:
            task = whole.subset(size, None, seed)
            found = [rows.get(f"{size}-{place}-{seed}", measure, task, place, seed) for place in PLACES]
            shown.append([size, seed, *(row["score"] for row in found)])
    out.print(table(["Rows", "Seed", *(f"Question {place}" for place in PLACES)], shown))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or [0, 1, 2])
