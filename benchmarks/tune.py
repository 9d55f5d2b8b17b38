"""Dev scores and training time for candidate defaults: `python -m benchmarks.tune OUT.jsonl lr=1e-4,epochs=2 ...`

Each candidate trains distilgpt2 on 250 examples each of SST, SRL and WOZ at once, for two epochs, and is scored on 200
dev examples of each. No test split is read. A candidate that is already in OUT is skipped.
"""

import json
import sys
from pathlib import Path

from askfirst.answering.answerer import Answerer
from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet, evaluate
from askfirst.basics.seeds import derive
from askfirst.data import load_task
from askfirst.events import ignore
from askfirst.lm.engine.hardware import Runtime, choose_hardware, keep_freed_memory
from askfirst.lm.engine.processes import Processes
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.recipes import recipe_for
from askfirst.records.settings import Settings
from askfirst.training.part import Stage
from askfirst.training.stage import train_stage

START = {
    "base": "distilbert/distilgpt2",
    "method": "multitask",
    "format": "bqca",
    "epochs": 2,
    "batch_size": 16,
    "lr": 1e-4,
    "adam_epsilon": 1e-4,
    "dropout": 0,
    "new_token_pace": 1,
}


def main(out: Path, candidates: list[str]) -> None:
    keep_freed_memory()
    done = [json.loads(line)["candidate"] for line in out.read_text().splitlines()] if out.exists() else []
    tasks = [load_task(name).subset(250, 200, seed=0) for name in ("sst", "srl", "woz")]
    for candidate in (candidate for candidate in candidates if candidate not in done):
        settings = Settings().updated(START | dict(pair.split("=") for pair in candidate.split(",")))
        model = LanguageModel.from_base(settings, Runtime(choose_hardware(), Processes()))
        plan = recipe_for(settings).stage(tasks, settings)
        record = train_stage(Stage(plan, model, derive(settings.seed, 0, plan.name))).record
        found = evaluate(
            Answerer(Model(model.settings, model.runtime, model.tasks, weights=model)),
            [EvalSet.of(task, "dev") for task in tasks],
            ignore,
            weights_alone=True,
        )
        row = {"candidate": candidate, "mean": found.mean, "scores": found.scores}
        row |= record.model_dump(include={"loss", "training_seconds", "seconds", "hardware"})
        with out.open("a") as file:
            print(json.dumps(row), file=file)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
