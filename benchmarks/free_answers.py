"""The default method's weights where no label memory helps: `python -m benchmarks.free_answers OUT [CASE ...]`

Each case teaches distilgpt2, with no option but the number of rows. Its figures go to OUT/free_answers.jsonl, and those
that are there already are not measured again. "records" needs the SNIPS files of `benchmarks.fields`.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from askfirst import Learner, Task, load_task
from askfirst.data.kinds.fields import values_in
from askfirst.data.kinds.pieces import is_piece
from benchmarks.commands import Rows, mean
from benchmarks.fields.cases import score, stream

BASE, NEW_BASES = (
    "distilbert/distilgpt2",
    {"gpt2": "openai-community/gpt2", "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"},
)
Figures = dict[str, object]


class Trial:
    """A new model in `folder`, which is scored on `split`."""

    def __init__(self, folder: Path, split: str, seed: int, **settings: object) -> None:
        self.folder, self.split = folder, split
        self.learner = Learner.create(folder / "model", base=BASE, seed=seed, keep_versions=1, **settings)

    def learn(self, *names: str, rows: int, asked: int = 500) -> Figures:
        tasks = [replace(task, test=task.split(self.split)) for task in map(load_task, names)]
        return self.teach(tasks, limit=rows, test_limit=asked)

    def teach(self, tasks: Sequence[Task], **settings: object) -> Figures:
        stages = self.learner.learn(*tasks, **settings).stages
        last = stages[-1]
        return {
            "hardware": last.hardware,
            "epochs": [stage.epochs for stage in stages],
            "seconds": sum(stage.seconds for stage in stages),
            "share of later stages around the steps": [1 - one.training_seconds / one.seconds for one in stages[1:]],
            "scores": last.scores,
            "weights alone": last.scores_of_weights,
        }


def few_rows(new: Callable[..., Trial]) -> Figures:
    """WOZ comes first, so that its samples have two stages to drift in. A fifth of its real turns set several slots."""
    figures = (trial := new()).learn("woz", "srl", "sst", rows=300)
    slots = [one.example.answer.count(":") for one in trial.learner.replay(400, task="woz")]
    return figures | {"mean": mean(figures["scores"]), "samples with several slots": fmean(n > 1 for n in slots)}


def intents(new: Callable[..., Trial], **settings: object) -> Figures:
    figures = new(**settings).learn("clinc.banking", "clinc.home", "clinc.travel", rows=300)
    return figures | {"mean of the weights alone": mean(figures["weights alone"])}


def reading(new: Callable[..., Trial], **settings: object) -> Figures:
    return new(probes=False, **settings).learn("squad.split", rows=400, asked=1000)


def records(new: Callable[..., Trial], one_file: bool = False) -> Figures:
    trial, files = new(), stream("train")
    files, asked = [[row for own in files for row in own]] if one_file else files, stream(trial.split)
    figures = trial.teach([Task("details", rows, answer_kind="record", metric="field-f1") for rows in files])
    trial.learner._workspace.answerer().model.memory = None
    found = {one.context: one for one in trial.learner.ask_many(row.context for own in asked for row in own)}
    for kind in ("answer", "weights_alone"):
        given = {text: getattr(one, kind) or "" for text, one in found.items()}
        values = [(one, text) for text, answer in given.items() for own in values_in(answer).values() for one in own]
        figures[f"{kind}: F1"] = score(partial(map, given.get), asked)
        figures[f"{kind}: invented values"] = sum(not is_piece(str(one), text) for one, text in values)
    return figures


def rebase(new: Callable[..., Trial], task: str, base: str) -> Figures:
    before = (trial := new()).learn(task, rows=500)["scores"][task]
    moved = trial.learner.rebase(trial.folder / "moved", base=base, min_retention=0).history.stages[-1]
    facts = {"hardware": moved.hardware, "agreement": moved.retention[task].estimate, "seconds": moved.seconds}
    return facts | {"before": before, "after": moved.scores[task], "kept": 100 * moved.scores[task] / before}


CASES = {
    "few-rows": few_rows,
    "intents": intents,
    "intents-8-epochs": partial(intents, epochs=8),
    "reading": reading,
    "reading-no-shortcuts": partial(reading, shortcuts=False, epochs=3),
    "reading-finetune": partial(reading, method="finetune", epochs=3),
    "records": records,
    "records-one-file": partial(records, one_file=True),
} | {
    f"rebase-{task}-{name}": partial(rebase, task=task, base=base)
    for name, base in NEW_BASES.items()
    for task in ("woz", "srl")
}


def measure(case: str, split: str, seed: int) -> Figures:
    with TemporaryDirectory() as scratch:
        return CASES[case](partial(Trial, Path(scratch), split, seed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--seed", type=int, action="append")
    options = parser.parse_args()
    rows = Rows(options.out / "free_answers.jsonl")
    for seed in options.seed or [0]:
        for case in options.cases or CASES:
            print(rows.get(f"{case} {options.split} {seed}", measure, case, options.split, seed), flush=True)


if __name__ == "__main__":
    main()
