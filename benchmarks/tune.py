"""Dev scores and training time for candidate defaults: `python -m benchmarks.tune OUT.jsonl lr=1e-4,epochs=2 ...`

Each candidate trains distilgpt2 on 250 examples each of SST, SRL and WOZ at once, for two epochs, and is scored on 200
dev examples of each. No test split is read. A candidate that is already in OUT is skipped.
"""

import json
import sys
from pathlib import Path

from askfirst.engine.hardware import choose_hardware, keep_freed_memory
from askfirst.engine.team import Team
from askfirst.method.scoring import Exam
from askfirst.method.stage import Stage, learn_stage
from askfirst.method.student import Runtime, Student
from askfirst.method.workspace import Workspace
from askfirst.records import History
from askfirst.settings import Settings
from askfirst.tasks import load_task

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
        student = Student.from_base(History(settings=settings), Runtime(choose_hardware(), Team()))
        outcome = learn_stage(student, Stage(tasks, [Exam.of(task, "dev") for task in tasks]), Workspace())
        row = {"candidate": candidate, "mean": outcome.evaluation.mean}
        row |= outcome.record.model_dump(include={"scores", "loss", "training_seconds", "seconds", "hardware"})
        with out.open("a") as file:
            print(json.dumps(row), file=file)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
