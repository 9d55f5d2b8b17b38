"""The nested shapes: SQuAD's articles and a chat's messages."""

from collections.abc import Iterator, Mapping
from typing import Any

from askfirst.errors import InputError
from askfirst.tasks.files.cells import UNANSWERABLE, CellError, cell_text
from askfirst.tasks.files.table import Record

_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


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


def chat_parts(messages: Any) -> tuple[str, str, str]:
    """The system message, what was said before the final reply, and that reply; each is empty if there is none."""
    messages = messages.tolist() if hasattr(messages, "tolist") else messages or []
    if not isinstance(messages, list | tuple) or not all(isinstance(message, Mapping) for message in messages):
        raise CellError('has messages in an unknown form. Write each as {"role": ..., "content": ...}.')
    turns = [_turn(message) for message in messages]
    system = "\n".join(text for speaker, text in turns if speaker == "system")
    turns = [(speaker, text) for speaker, text in turns if speaker != "system"]
    reply = turns.pop()[1] if turns and turns[-1][0] == "assistant" else ""
    said = turns[0][1] if len(turns) == 1 else "\n".join(f"{speaker}: {text}" for speaker, text in turns)
    return system, said, reply


def _turn(message: Mapping[str, Any]) -> tuple[str, str]:
    fields = {str(field).strip().lower(): value for field, value in message.items()}
    speaker = cell_text(fields.get("role", fields.get("from"))).lower()
    if not speaker:
        raise CellError('has a message with no role. Write each as {"role": ..., "content": ...}.')
    content = fields.get("content", fields.get("value"))
    if isinstance(content, list):
        if not all(isinstance(part, Mapping) and "text" in part for part in content):
            raise CellError("has a message with a part that is not text. Remove that part or the row.")
        content = "\n".join(cell_text(part["text"]) for part in content)
    return _SPEAKERS.get(speaker, speaker), cell_text(content)
