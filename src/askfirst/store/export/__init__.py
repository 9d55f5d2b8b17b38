"""A plain Transformers folder, which needs no askfirst to run."""

import shutil
from pathlib import Path

from transformers.utils.hub import cached_file

from askfirst.answering.model import Model
from askfirst.basics.hub import quietly
from askfirst.data import Example
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.lm.answering import encode_inputs, longest_reply
from askfirst.lm.language_model import LanguageModel
from askfirst.methods.recipes import RECIPES
from askfirst.records import History
from askfirst.store.export.card import model_card
from askfirst.store.export.configs import make_portable
from askfirst.store.export.templates import jinja_template, modelfile
from askfirst.store.files import PARTIAL, listed_in, publish, publish_into, real_path, remove, sole_writer, writing_to
from askfirst.store.weights import share_like_folder

_LISTING = f"{PARTIAL}-files"
_SENTENCEPIECE = "tokenizer.model"


def check_destination(path: Path) -> None:
    """Refuse a destination that holds anything but what an unfinished export left."""
    with writing_to(path):
        if path.exists() and (not path.is_dir() or not all(map(_is_left_over, path.iterdir()))):
            raise InputError(f"{path} already exists. Export to a new or empty folder.")


def export(whole: Model, history: History, path: Path, listener: Listener) -> None:
    """Write the model's weights, which are changed on the way and of no use afterwards."""
    check_destination(path)
    model, recipe = whole.language_model, RECIPES.get(history.settings.method)
    revising = [part.state_name for part in recipe.stage([], history.settings, 1).answering] if recipe else []
    if lost := " and ".join(["the label memory"] * bool(whole.memory) + revising):
        listener(Note(f"An export has the weights alone, and answers without {lost}."))
    if getattr(model.backbone.model, "is_quantized", False):
        raise InputError("Adapters cannot be merged into a quantized base. Learn on the unquantized base to export.")
    network = model.adapters.merge_and_unload() if model.adapters else model.backbone.model
    _prepare_tokenizer(model, history)
    if odd := [task.name for task in model.tasks if not _is_served_as_trained(model, task.question or "Why?")]:
        listener(
            Note(
                f"Other servers will split the prompt of {', '.join(odd)} into other tokens than the model learned, "
                "as its question joins the template's text or spells a special token. Check their answers."
            )
        )
    with sole_writer(path) as partial, quietly():
        # Another export may have ended since the first check.
        check_destination(path)
        network.save_pretrained(partial)
        model.tokenizer.save_pretrained(partial)
        _copy_sentencepiece(model, partial, listener)
        make_portable(model, partial)
        (partial / "Modelfile").write_text(modelfile(model, history), encoding="utf-8")
        (partial / "README.md").write_text(model_card(model, history, longest_reply(model)), encoding="utf-8")
        share_like_folder(partial)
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


def _is_served_as_trained(model: LanguageModel, question: str) -> bool:
    """Whether the tokenizer's chat template gives the very tokens that askfirst would."""
    context = "Some text"
    messages = [{"role": "system", "content": question}, {"role": "user", "content": context}]
    served = model.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    [encoded] = encode_inputs(model, [Example(question, context, ("",))])
    return encoded.truncated or tuple(served) == model.layout.prompt(model.asking, encoded)


def _prepare_tokenizer(model: LanguageModel, history: History) -> None:
    tokenizer = model.tokenizer
    tokenizer.chat_template = jinja_template(model, history)
    tokenizer.eos_token = tokenizer.convert_ids_to_tokens(model.layout.end)
    # Servers put before the prompt whatever the tokenizer would, even where the template has no such token.
    if not model.layout.lead and tokenizer.encode(""):
        tokenizer.backend_tokenizer.post_processor = None


def _copy_sentencepiece(model: LanguageModel, folder: Path, listener: Listener) -> None:
    """Transformers no longer saves this file of the base, and llama.cpp's converter needs it."""
    if "▁" not in model.tokenizer.get_vocab():
        return
    try:
        shutil.copyfile(
            cached_file(model.settings.base, _SENTENCEPIECE, revision=model.settings.revision), folder / _SENTENCEPIECE
        )
    except (OSError, ValueError):
        listener(
            Note(f"Found no {_SENTENCEPIECE} in {model.settings.base}. llama.cpp may need it; copy it in by hand.")
        )
