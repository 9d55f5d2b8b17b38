"""The language model that a model folder holds."""

from askfirst.events import Listener, Note
from askfirst.lm.engine.hardware import Runtime
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.recipes import with_format
from askfirst.records import History
from askfirst.records.settings import Settings
from askfirst.store.folder import ModelFolder
from askfirst.store.weights import load_weights


def current_model(folder: ModelFolder, runtime: Runtime, listener: Listener) -> LanguageModel:
    """The model of the folder's current version, or its base if it has learned nothing."""
    history = folder.history()
    if folder.version is None:
        return untrained_model(history, with_format(history.settings), runtime, listener, with_base=True)
    saved = folder.weights(), history.settings, runtime, history.tasks
    return _announced(load_weights(*saved, trained=history.has_weights), listener)


def untrained_model(
    history: History, settings: Settings, runtime: Runtime, listener: Listener, *, with_base: bool
) -> LanguageModel:
    """A model to start from where no weights have learned yet, with any tasks that its label memory knows."""
    if with_base:
        listener(Note(f"Loading {settings.base}."))
    model = (LanguageModel.from_base if with_base else LanguageModel.without_weights)(settings, runtime)
    for task in history.tasks:
        model.set_task(task)
    return _announced(model, listener)


def _announced(model: LanguageModel, listener: Listener) -> LanguageModel:
    if model.has_weights and (reason := model.backbone.why_padded):
        listener(Note(f"This base runs in padded batches, which is slower: {reason}."))
    return model
