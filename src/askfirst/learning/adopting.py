"""A new model folder for a label memory that was taught outside one."""

from os import PathLike
from pathlib import Path

from askfirst.answering.model import Model
from askfirst.answering.scoring import Evaluation
from askfirst.basics.hashing import hash_of
from askfirst.events import ignore
from askfirst.learning.eval_sets import EvalSets
from askfirst.learning.planning import settle
from askfirst.learning.workspace import Workspace, stage_record
from askfirst.lm.engine.hardware import Runtime, choose_hardware
from askfirst.lm.engine.processes import Processes
from askfirst.memory.memory import Memory
from askfirst.methods.recipes import recipe_for
from askfirst.records import History, TaskRecord
from askfirst.records.settings import Settings
from askfirst.store.folder import ModelFolder
from askfirst.training.stage import stage_facts


def adopt(path: str | PathLike[str], memory: Memory, task: TaskRecord, exact_sums: bool, seconds: float) -> None:
    chosen = {"method": "memory", "encoder": memory.encoder.name, "exact_sums": exact_sums}
    settings, runtime = settle(History(settings=Settings()), chosen), Runtime(choose_hardware("cpu"), Processes())
    workspace = Workspace(ModelFolder.create(Path(path).expanduser().absolute(), settings), runtime, ignore, EvalSets())
    model, facts = (
        Model(settings, runtime, [task], memory),
        stage_facts(recipe_for(settings).stage([], settings), runtime, seconds=seconds),
    )
    record = stage_record(
        facts,
        model,
        Evaluation({task.name: None}),
        task=task.name,
        tasks=[task.name],
        digests=[hash_of(task.labels)],
        examples=task.examples,
    )
    with workspace.locked():
        workspace.commit(model, [record], {}, {})
