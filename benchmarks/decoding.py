"""Scoring and replay generation against `model.generate`, on a model that has learned when to stop."""

import copy
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from askfirst.engine.hardware import keep_freed_memory
from askfirst.engine.team import Team
from askfirst.method.stage import Stage, learn_stage
from askfirst.method.student import ANSWER_SLACK, Draft, Runtime, Student
from askfirst.method.workspace import Workspace
from askfirst.seeds import derive
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import load_weights
from askfirst.tasks import load_task
from benchmarks.training import Job, new_student

TASKS = ("srl", "woz", "sst")
BATCH_SIZES = (16, 32, 64, 128)
EXAMPLES = 128


def against_generate(job: Job, folder: Path | None) -> dict[str, dict[str, object]]:
    """Both sides have the same weights, precision, activation kernel, allocator and limits on length."""
    keep_freed_memory()
    student = _trained(job, folder)
    plain, layout = copy.deepcopy(student.backbone.model), student.layout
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
            prompts = [layout.prompt(student.asking, example) for example in student.encode(test)]
            generate(prompts, size, do_sample=False, max_new_tokens=student.answer_room)

    def replay_plainly(size: int) -> None:
        torch.manual_seed(0)
        starts = {name: [layout.start(student.begin(name))] * EXAMPLES for name in TASKS[:2]}
        for names in [TASKS[:2]] if size > EXAMPLES else [[name] for name in starts]:
            longest = max(student.task(name).longest_example for name in names) + ANSWER_SLACK
            prompts = [start for name in names for start in starts[name]]
            generate(prompts, size, do_sample=True, top_k=student.settings.top_k, max_length=longest)

    drafts = [Draft(name, derive(name, number)) for name in TASKS[:2] for number in range(EXAMPLES)]
    student.answer(tests[0][:8])
    return {
        "scoring": _compare(lambda: [student.answer(test) for test in tests], score_plainly, sum(map(len, tests))),
        "replay": _compare(lambda: student.write(drafts), replay_plainly, len(drafts), (*BATCH_SIZES, len(drafts))),
    }


def _trained(job: Job, folder: Path | None) -> Student:
    if folder:
        model = ModelFolder(folder)
        return load_weights(model.weights(), model.history(), Runtime(job.hardware, Team()))
    student = new_student(job, epochs=1)
    learn_stage(student, Stage([load_task(name).subset(250, 1, 0) for name in TASKS], []), Workspace())
    return student


def _compare(
    ours: Callable[[], object], theirs: Callable[[int], None], count: int, sizes: Sequence[int] = BATCH_SIZES
) -> dict[str, object]:
    def rate(work: Callable[..., object], *arguments: int) -> float:
        started = time.perf_counter()
        work(*arguments)
        return count / (time.perf_counter() - started)

    fast, plain = rate(ours), {size: rate(theirs, size) for size in sizes}
    return {"per_second": fast, "generate_per_second": plain, "ratio": fast / max(plain.values())}
