"""JSON documents with a shape of their own: SQuAD, Super-NaturalInstructions, and texts under their labels."""

from collections.abc import Iterator
from typing import Any

from askfirst.data.files.cells import UNANSWERABLE
from askfirst.data.files.columns import is_bookkeeping, role_of
from askfirst.data.files.table import Record
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError


def is_squad(document: Any) -> bool:
    articles = document.get("data") if isinstance(document, dict) else None
    return isinstance(articles, list) and any(isinstance(item, dict) and "paragraphs" in item for item in articles[:1])


def squad_records(name: str, document: Any) -> Iterator[Record]:
    for number, article in enumerate(document["data"], 1):
        try:
            for paragraph in article["paragraphs"]:
                for item in paragraph["qas"]:
                    answers = [UNANSWERABLE] if item.get("is_impossible") is True else item.get("answers")
                    context = paragraph["context"]
                    yield {"id": item.get("id"), "question": item["question"], "context": context, "answers": answers}
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{name}, article {number}, is not in SQuAD's shape. Each article needs `paragraphs`, each of those "
                "a `context` and `qas`, and each of those a `question` and `answers`."
            ) from error


def lists_texts_by_label(document: Any, options: ReadOptions) -> bool:
    """Whether an object's keys are labels and not columns: hardly any has a column's name, and each lists texts."""
    if not isinstance(document, dict) or options.context_column or options.question_column or options.answer_column:
        return False
    lists = list(document.values())
    if len(lists) < 2 or not all(isinstance(one, list) and all(isinstance(t, str) for t in one) for one in lists):
        return False
    # Columns have one length, and one of labels repeats itself or has single words.
    varied = (2 * len(set(one)) > len(one) and any(" " in text for text in one) for one in lists)
    named = sum(bool(role_of(name)) or is_bookkeeping(name) for name in document)
    return 4 * named < len(lists) and (len(set(map(len, lists))) > 1 or all(varied))


def is_natural_instructions(document: Any) -> bool:
    return isinstance(document, dict) and "Definition" in document and isinstance(document.get("Instances"), list)


def natural_instructions_records(document: Any) -> Iterator[Any]:
    """Each instance, with the task's definition as its instruction."""
    definition = document["Definition"]
    instruction = "\n".join(map(str, definition)) if isinstance(definition, list) else definition
    for instance in document["Instances"]:
        yield {"instruction": instruction, **instance} if isinstance(instance, dict) else instance
