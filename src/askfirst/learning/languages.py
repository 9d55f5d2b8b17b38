"""Texts that the default encoder cannot read. It spells other scripts letter by letter, with few unknown tokens."""

from collections.abc import Sequence
from statistics import fmean

import regex

from askfirst.answering.model import Model
from askfirst.basics.sampling import some_of
from askfirst.data import Task
from askfirst.errors import InputError
from askfirst.events import Listener, Note
from askfirst.records.settings import Settings
from askfirst.training.part import StagePlan

ENGLISH, MULTILINGUAL = Settings().encoder, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MOST_UNREAD, _TEXTS_TO_CHECK, _CHARACTERS_TO_CHECK = 0.2, 500, 500
_LATIN, _OTHER = regex.compile(r"\p{Latin}"), regex.compile(r"[^\P{L}\p{Latin}]")


def with_fitting_encoder(settings: Settings, tasks: Sequence[Task], listener: Listener) -> Settings:
    """The settings for a memory that is yet to be made, with the multilingual encoder if its texts need that."""
    if settings.encoder == ENGLISH and (task := next(filter(_is_unread, tasks), None)):
        listener(Note(f"Much of {task.name} is not in Latin script, so the label memory reads with {MULTILINGUAL}."))
        return settings.updated({"encoder": MULTILINGUAL})
    return settings


def check_readable(model: Model, plan: StagePlan) -> None:
    """Refuse texts that the model's memory would have to answer, and cannot read."""
    if not (memory := model.memory) or memory.encoder.name != ENGLISH:
        return
    for task in filter(_is_unread, plan.tasks):
        if not plan.trains or memory.trust(str(task.question)):
            raise InputError(
                f"Much of {task.name} is not in Latin script, which this model's encoder cannot read, and a label "
                "memory keeps its encoder for life. Learn it into a new folder, which then takes a multilingual one."
            )


def encoder_for(texts: Sequence[str]) -> str:
    some = (text[:_CHARACTERS_TO_CHECK] for text in some_of(texts, _TEXTS_TO_CHECK))
    return MULTILINGUAL if fmean(map(_is_in_another_script, some)) > _MOST_UNREAD else ENGLISH


def _is_unread(task: Task) -> bool:
    return (
        bool(task.labels or task.answer_kind != "text") and encoder_for([row.context for row in task.train]) != ENGLISH
    )


def _is_in_another_script(text: str) -> bool:
    return len(_OTHER.findall(text)) > len(_LATIN.findall(text))
