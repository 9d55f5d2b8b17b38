"""The `demo` command."""

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from askfirst.cli import display, options
from askfirst.cli.display import listening, say, score_matrix, table
from askfirst.data import demo_tasks, digest
from askfirst.errors import InputError
from askfirst.store.folder import ModelFolder

_EXAMPLES = 128
_TRY = "Hello, my card was charged twice. Can you help?"
_SETTINGS: dict[str, Any] = {"epochs": 2, "batch_size": 8, "keep_versions": 1}


def demo(
    out: Annotated[Path, Option(help="Where to leave the model.")] = Path("askfirst-demo"),
    base: Annotated[str, Option(help="A model's hub name or folder.")] = "distilbert/distilgpt2",
    *,
    hardware: Annotated[options.Given, options.hardware(without=["trust_remote_code"])],
) -> None:
    """Learn three small synthetic tasks with the default method, and again with plain fine-tuning."""
    tasks = [task.subset(_EXAMPLES, None, seed=0) for task in demo_tasks()]
    exists = ModelFolder.is_at(out)
    ours = {digest(task.train) for task in tasks}
    if not exists:
        ModelFolder.check_vacant(out)
    elif any(not ours.issuperset(stage.digests) for stage in ModelFolder(out).history().stages):
        raise InputError(f"{out} holds a model that has learned more than the demo. Give another --out.")

    from askfirst.learner import Learner

    with listening() as listener, TemporaryDirectory() as scratch:
        where: dict[str, Any] = hardware | {"listener": listener}
        say("Three synthetic tasks, one after another; each one's data is dropped once it is learned.")
        say("1 of 2: askfirst, whose model writes its own samples of the earlier tasks.")
        learner = Learner.open(out, **where) if exists else Learner.create(out, base=base, **where)
        learner.learn(*tasks, base=base, **_SETTINGS)
        samples = learner.replay(6)
        say("2 of 2: plain fine-tuning.")
        plain = Learner.create(Path(scratch) / "plain", base=base, method="finetune", format="bqca", **where)
        unguarded: dict[str, Any] = _SETTINGS | {"probes": False}
        forgetful = plain.learn(*tasks, **unguarded)

    rows = [(sample.task, sample.example.context, sample.example.answer) for sample in samples]
    display.out.print(score_matrix(forgetful.stages, "Plain fine-tuning: test scores, 0 to 100"), "")
    display.out.print(score_matrix(learner.history.stages, f"askfirst, by {learner.history.settings.method}"), "")
    display.out.print(table(["Task", "Context", "Answer"], rows, "Samples that the model wrote itself"), "")
    command = ["askfirst", "ask", str(out), _TRY, "--task", tasks[0].name]
    display.out.print(f"Now try:\n  {shlex.join(command)}", soft_wrap=True)
