"""A search for the settings of `o-lora`, one at a time: `python -m benchmarks.tune_o_lora OUT`

Each candidate learns order 1 of the standard benchmark for one epoch, and is scored on held-out training rows.
A rough search reads only each text's first words, which keeps the labels and nearly all the steps at half the cost.
The learning-rate multiplier is then settled on whole texts, where forgetting can differ.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from askfirst import Learner
from askfirst.cli.display import out, table
from askfirst.data import Task, load_task
from askfirst.data.holdout import hold_out
from askfirst.extend import Recipe, register_recipe
from askfirst.methods.orthogonal_adapters import OrthogonalAdapters
from askfirst.records import mean_score
from askfirst.research.experiments.definition import read_experiment
from benchmarks.commands import Rows

Rounds = Sequence[tuple[str, Sequence[float]]]
WORDS = 24
AUTHORS = OrthogonalAdapters(rank=8, weight=0.5, lr_multiplier=5.0)
# Each round multiplies one setting of the best candidate so far.
ROUNDS = [
    ("lr_multiplier", (1, 0.3, 3)),
    ("weight", (0.1, 0.01)),
    ("rank", (4,)),
    ("lr_multiplier", (0.5, 2)),
    ("weight", (10,)),
]
ROUNDS_ON_WHOLE_TEXTS = [("lr_multiplier", (1, 1 / 3, 0.1))]


def dev_task(name: str, words: int | None) -> Task:
    rows = [replace(one, context=" ".join(one.context.split(" ")[:words])) for one in load_task(name).train]
    train, held_out = hold_out(rows)
    return Task(name, train, held_out)


def measure(part: OrthogonalAdapters, tasks: list[Task]) -> dict[str, object]:
    register_recipe(Recipe("candidate", parts=[part]))
    with TemporaryDirectory() as scratch:
        learner = Learner.create(Path(scratch) / "model", base="distilbert/distilgpt2", keep_versions=1)
        learned = learner.learn(*tasks, method="candidate", epochs=1, probes=False)
    stages = [stage.scores_of_weights for stage in learned.stages]
    return {"mean": mean_score(stages[-1]), "stages": stages}


def search(best: OrthogonalAdapters, rounds: Rounds, words: int | None, folder: Path) -> OrthogonalAdapters:
    tasks = [dev_task(name, words) for name in read_experiment("standard-4").blocks[0].orders[0]]
    rows, tried = Rows(folder / f"tune_o_lora_{words or 'all'}_words.jsonl"), []
    for setting, factors in rounds:
        for part in [replace(best, **{setting: getattr(best, setting) * factor}) for factor in factors]:
            tried.append((part, rows.get(repr(part), measure, part, tasks)["mean"]))
        best, _ = max(tried, key=lambda pair: pair[1])
    shown = [[part.rank, f"{part.weight:g}", f"{part.lr_multiplier:g}", mean] for part, mean in tried]
    out.print(table(["Rank", "Weight", "Pace", "Final mean"], shown, f"With {words or 'all'} words of each text"))
    return best


def main(folder: Path) -> None:
    search(search(AUTHORS, ROUNDS, WORDS, folder), ROUNDS_ON_WHOLE_TEXTS, None, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
