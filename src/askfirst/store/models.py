"""A model's files: its label memory, its weights, and what its method's parts keep."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from askfirst.answering.model import Model
from askfirst.events import Listener, Note
from askfirst.lm.engine.hardware import Runtime
from askfirst.methods.recipes import with_format
from askfirst.records import TaskRecord
from askfirst.records.settings import Settings
from askfirst.store import migrate
from askfirst.store.folder import ModelFolder
from askfirst.store.memory_files import MEMORY, load_memory, save_memory
from askfirst.store.shared import SharedFiles

if TYPE_CHECKING:
    from askfirst.store.tensors import Tensors


def sharded_tensors(model: Model) -> "Tensors | None":
    """The weights, if all the processes must help to save them."""
    if not (model.weights and model.weights.backbone.sharding):
        return None
    from askfirst.store.weights import tensors_of

    return tensors_of(model.weights)


def save_model(model: Model, folder: Path, shared: SharedFiles, sharded: "Tensors | None" = None) -> list[str]:
    """Write the model into a version's `folder`, and name the `shared` files that it needs."""
    if model.weights:
        from askfirst.store.weights import save_weights

        save_weights(model.weights, folder, sharded)
    return save_memory(model.memory, folder, shared) if model.memory else []


def load_model(
    folder: Path, shared: SharedFiles, settings: Settings, tasks: Sequence[TaskRecord], runtime: Runtime, trained: bool
) -> Model:
    """The model in a version's `folder`, which has weights if it was ever `trained`."""
    model = Model(settings, runtime, list(tasks))
    model.memory = load_memory(folder, shared, model.placement)
    if trained or not model.memory:
        from askfirst.store.weights import load_state, load_weights

        state = load_state(folder, runtime)
        if trained:
            model.set_weights(weights := load_weights(folder, settings, runtime, tasks))
            weights.state = state
        migrate.model(model, state, folder)
    return model


def memory_alone(folder: ModelFolder, runtime: Runtime) -> Model | None:
    """The current version without its weights, if it has a label memory that can be read by itself."""
    if not folder.versions or MEMORY not in folder.versions[-1].checksums:
        return None
    history = folder.history()
    return load_model(folder.files([MEMORY]), folder.shared, history.settings, history.tasks, runtime, False)


def current_model(folder: ModelFolder, runtime: Runtime, listener: Listener) -> Model:
    """The model of the folder's current version, or its base if it has learned nothing."""
    history = folder.history()
    if folder.version is None:
        return with_base(Model(with_format(history.settings), runtime), listener)
    model = load_model(folder.files(), folder.shared, history.settings, history.tasks, runtime, history.has_weights)
    # A version that a writer pruned meanwhile must not pass for one with no memory or state.
    folder.check_present(shared=False)
    return _announced(model, listener)


def with_base(model: Model, listener: Listener) -> Model:
    """The model, which has no weights yet, with those of its base."""
    from askfirst.lm.language_model import LanguageModel

    listener(Note(f"Loading {model.settings.base}."))
    model.set_weights(LanguageModel.from_base(model.settings, model.runtime))
    return _announced(model, listener)


def _announced(model: Model, listener: Listener) -> Model:
    if model.weights and (reason := model.weights.backbone.why_padded):
        listener(Note(f"This base runs in padded batches, which is slower: {reason}."))
    return model
