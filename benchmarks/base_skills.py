"""What a chat model keeps of its own skills, and at what price: `python -m benchmarks.base_skills OUT`

SmolLM2 learns three tasks with the base's replay, without it, and with LoRA alone. Each `learn` is timed from its start
to its end, so run nothing else meanwhile. `general` is scored afterwards. Rows go to OUT/base-skills.jsonl.
"""

import shutil
import sys
from pathlib import Path

from askfirst.answering.answerer import Answerer
from askfirst.answering.model import Model
from askfirst.answering.scoring import EvalSet, evaluate
from askfirst.cli.display import out, table
from askfirst.data import load_task
from askfirst.events import ignore
from askfirst.lm.engine.hardware import Runtime, choose_hardware, keep_freed_memory
from askfirst.lm.engine.processes import Processes
from askfirst.lm.language_model import LanguageModel
from askfirst.records import BASE_SKILLS
from askfirst.records.settings import Settings
from benchmarks.commands import Rows, askfirst, mean

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
STREAM = f"sst woz clinc.banking --limit 250 --test-limit 300 --format chat --base {BASE}"
WAYS = {"default": "", "without": "--keep-base 0", "lora": "--keep-base 0 --lora"}


def untaught() -> dict[str, object]:
    keep_freed_memory()
    model = LanguageModel.from_base(Settings(base=BASE, format="chat"), Runtime(choose_hardware(), Processes()))
    return evaluate(
        Answerer(Model(model.settings, model.runtime, weights=model)), [EvalSet.of(load_task("general"))], ignore
    ).scores


def measure(model: Path, options: str) -> dict[str, object]:
    shutil.rmtree(model, ignore_errors=True)
    run = askfirst("learn", model, *STREAM.split(), *options.split())
    stages = run.result["stages"]
    return {
        "hardware": stages[-1]["hardware"],
        "seconds": run.seconds,
        "epochs": [stage["epochs"] for stage in stages],
        "scores": run.result["scores"],
        "weights_alone": run.result["scores"] | stages[-1]["weights_alone"],
        "guard": [stage["retention"][BASE_SKILLS]["estimate"] for stage in stages if BASE_SKILLS in stage["retention"]],
        "peak_gb": run.peak_gb,
    }


def taught(model: Path) -> dict[str, object]:
    return askfirst("eval", model, "general").result["scores"]


def main(folder: Path) -> None:
    rows, shown = Rows(folder / "base-skills.jsonl"), []
    # The timed commands follow each other closely, since a machine's speed drifts.
    learned = {name: rows.get(name, measure, folder / name, options) for name, options in WAYS.items()}
    before = rows.get("untaught", untaught)["general"]
    for name, row in learned.items():
        after = rows.get(f"general, {name}", taught, folder / name)["general"]
        general = f"{after:.1f} ({after / before:.0%})"
        shown.append([name, general, mean(row["scores"]), mean(row["weights_alone"]), row["seconds"]])
    out.print(table(["Way", "general", "Tasks", "Weights alone", "Seconds"], shown, f"Untaught: {before:.1f}"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
