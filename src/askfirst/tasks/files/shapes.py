"""JSON documents with a shape of their own: SQuAD and Super-NaturalInstructions."""

from collections.abc import Iterator
from typing import Any

from askfirst.errors import InputError
from askfirst.tasks.files.cells import UNANSWERABLE
from askfirst.tasks.files.table import Record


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


def is_natural_instructions(document: Any) -> bool:
    return isinstance(document, dict) and "Definition" in document and isinstance(document.get("Instances"), list)


def natural_instructions_records(document: Any) -> Iterator[Any]:
    """Each instance, with the task's definition as its instruction."""
    definition = document["Definition"]
    instruction = "\n".join(map(str, definition)) if isinstance(definition, list) else definition
    for instance in document["Instances"]:
        yield {"instruction": instruction, **instance} if isinstance(instance, dict) else instance
