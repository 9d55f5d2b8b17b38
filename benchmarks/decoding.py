"""Scoring and replay generation against `model.generate`, on a model that has learned when to stop."""

import copy
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from askfirst.basics.seeds import derive
from askfirst.data import load_task
from askfirst.lm.answering import answer, answer_room
from askfirst.lm.engine.hardware import Runtime, keep_freed_memory
from askfirst.lm.engine.processes import Processes
from askfirst.lm.language_model import LanguageModel
from askfirst.lm.layout import LENGTH_SLACK
from askfirst.lm.writing import Draft, write
from askfirst.methods.recipes import recipe_for
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import load_weights
from askfirst.training.part import Stage
from askfirst.training.stage import train_stage
from benchmarks.training import Job, new_model

TASKS = ("srl", "woz", "sst")
BATCH_SIZES = (16, 32, 64, 128)
EXAMPLES = 128


def against_generate(job: Job, folder: Path | None) -> dict[str, dict[str, object]]:
    """Both sides have the same weights, precision, activation kernel, allocator and limits on length."""
    keep_freed_memory()
    model = _trained(job, folder)
    plain, layout = copy.deepcopy(model.backbone.model), model.layout
    plain.set_attn_implementation("sdpa")
    tests = [load_task(name).subset(None, EXAMPLES, 0).test for name in TASKS]

    def generate(prompts: list[tuple[int, ...]], size: int, **options: object) -> None:
        prompts = sorted(prompts, key=len)
        for batch in (prompts[at : at + size] for at in range(0, len(prompts), size)):
            width = len(batch[-1])
            tokens = torch.tensor([(layout.end,) * (width - len(p)) + p for p in batch], device=plain.device)
            mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in batch], device=plain.device)
            with job.hardware.autocast():
                plain.generate(tokens, attention_mask=mask, eos_token_id=layout.end, pad_token_id=layout.end, **options)

    def score_plainly(size: int) -> None:
        for test in tests:
            prompts = [layout.prompt(model.asking, example) for example in model.encode(test)]
            generate(prompts, size, do_sample=False, max_new_tokens=answer_room(model))

    def replay_plainly(size: int) -> None:
        torch.manual_seed(0)
        starts = {name: [layout.start(model.begin(name))] * EXAMPLES for name in TASKS[:2]}
        for names in [TASKS[:2]] if size > EXAMPLES else [[name] for name in starts]:
            longest = max(model.task(name).longest_example for name in names) + LENGTH_SLACK
            prompts = [start for name in names for start in starts[name]]
            generate(prompts, size, do_sample=True, top_k=model.settings.top_k, max_length=longest)

    drafts = [Draft(name, derive(name, number)) for name in TASKS[:2] for number in range(EXAMPLES)]
    answer(model, tests[0][:8])
    return {
        "scoring": _compare(lambda: [answer(model, test) for test in tests], score_plainly, sum(map(len, tests))),
        "replay": _compare(lambda: write(model, drafts), replay_plainly, len(drafts), (*BATCH_SIZES, len(drafts))),
    }


def _trained(job: Job, folder: Path | None) -> LanguageModel:
    if folder:
        saved = ModelFolder(folder)
        history = saved.history()
        return load_weights(saved.files(), history.settings, Runtime(job.hardware, Processes()), history.tasks)
    model = new_model(job, epochs=1)
    tasks = [load_task(name).subset(250, 1, 0) for name in TASKS]
    train_stage(Stage(recipe_for(model.settings).stage(tasks, model.settings), model))
    return model


def _compare(
    ours: Callable[[], object], theirs: Callable[[int], None], count: int, sizes: Sequence[int] = BATCH_SIZES
) -> dict[str, object]:
    def rate(work: Callable[..., object], *arguments: int) -> float:
        started = time.perf_counter()
        work(*arguments)
        return count / (time.perf_counter() - started)

    fast, plain = rate(ours), {size: rate(theirs, size) for size in sizes}
    return {"per_second": fast, "generate_per_second": plain, "ratio": fast / max(plain.values())}
