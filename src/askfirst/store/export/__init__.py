"""A folder that answers without askfirst: the weights for Transformers, and the label memory for ONNX Runtime."""

from pathlib import Path

from askfirst.answering.model import Model
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.records import History
from askfirst.store.export.memory import FOLDER, can_export_memory, export_memory
from askfirst.store.files import PARTIAL, listed_in, publish, publish_into, real_path, remove, sole_writer, writing_to

_LISTING = f"{PARTIAL}-files"


def check_destination(path: Path) -> None:
    """Refuse a destination that holds anything but what an unfinished export left."""
    with writing_to(path):
        if path.exists() and (not path.is_dir() or not all(map(_is_left_over, path.iterdir()))):
            raise InputError(f"{path} already exists. Export to a new or empty folder.")


def export(model: Model, history: History, path: Path, listener: Listener) -> None:
    check_destination(path)
    has_memory = can_export_memory(model)
    if model.memory and not has_memory:
        cause = f"its encoder {model.memory.encoder.name} does not convert to ONNX, or the cache cannot be written"
        if not model.weights:
            raise InputError(f"The label memory cannot be exported: {cause}. Use `askfirst serve`.")
        listener(Note(f"The export has the weights alone, without the label memory: {cause}."))
    with sole_writer(path) as partial:
        # Another export may have ended since the first check.
        check_destination(path)
        partial.mkdir(exist_ok=True)
        cards = [export_memory(model, partial / FOLDER)] if has_memory else []
        if model.weights:
            from askfirst.store.export.weights import export_weights

            cards.insert(0, export_weights(model, history, partial, listener))
        (partial / "README.md").write_text("\n".join(cards), encoding="utf-8")
        # An existing folder may be a mount point or someone's working folder, so it is filled, not replaced.
        if partial.parent == real_path(path):
            for left in [entry for entry in path.iterdir() if entry.name in listed_in(path / _LISTING)]:
                remove(left)
            publish_into(partial, path / _LISTING)
            (path / _LISTING).unlink()
        else:
            publish(partial, real_path(path))


def _is_left_over(entry: Path) -> bool:
    return entry.name.startswith(PARTIAL) or entry.name in listed_in(entry.with_name(_LISTING))
