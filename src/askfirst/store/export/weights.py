"""The weights in an export: a plain Transformers folder."""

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
from askfirst.store.weights import share_like_folder

_SENTENCEPIECE = "tokenizer.model"


def export_weights(whole: Model, history: History, folder: Path, listener: Listener) -> str:
    """Write the weights, which are changed on the way and of no use afterwards, and give their model card."""
    model, recipe = whole.language_model, RECIPES.get(history.settings.method)
    revising = [part.state_name for part in recipe.stage([], history.settings, 1).answering] if recipe else []
    if revising:
        listener(Note(f"An export answers without {' and '.join(revising)}."))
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
    with quietly():
        network.save_pretrained(folder)
        model.tokenizer.save_pretrained(folder)
    _copy_sentencepiece(model, folder, listener)
    make_portable(model, folder)
    (folder / "Modelfile").write_text(modelfile(model, history), encoding="utf-8")
    share_like_folder(folder)
    return model_card(model, history, longest_reply(model))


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
