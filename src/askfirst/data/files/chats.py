"""Chats: lists of messages, in the forms that fine-tuning tools write them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from askfirst.data.files.cells import CellError, cell_text, nested, unwrapped
from askfirst.data.words import fold

USUAL_SPEAKERS = {"system", "user", "assistant"}
_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant", "developer": "system"}
_NOT_TEXT = ("tool_calls", "function_call", "images", "audio")
_REASONING = ("reasoning", "reasoning_content", "thinking")
_FORM = 'Write each as {"role": ..., "content": ...}.'


class Turn(NamedTuple):
    """One message of a chat. It is `unwanted` if the file says not to train on it."""

    speaker: str
    text: str
    unwanted: bool = False
    has_reasoning: bool = False


def speakers(cell: Any) -> list[str]:
    """Who speaks in a cell that holds a message or a list of them. For any other cell the list is empty."""
    found = [_speaker(_fields(item)) if _is_message(item) else "" for item in _items(cell)]
    # An e-mail has a `from` and a `content` too.
    return found if all(found) and USUAL_SPEAKERS.intersection(found) else []


def is_history(cell: Any) -> bool:
    """Whether a cell is a list of messages or of pairs of message and reply. It may be an empty one."""
    return isinstance(nested(cell), list) and all(_is_message(item) or _is_pair(item) for item in _items(cell))


def turns_of(cell: Any) -> list[Turn]:
    """The turns in a cell that holds a message, a list of them, or a list of pairs of message and reply."""
    turns = []
    for item in _items(cell):
        if _is_pair(item):
            turns += [Turn("user", cell_text(item[0])), Turn("assistant", cell_text(item[1]))]
        elif isinstance(item, Mapping):
            turns.append(_turn(_fields(item)))
        elif item is cell:
            raise CellError("holds text that is not valid JSON, where other rows hold a list of messages. Correct it.")
        else:
            raise CellError(f"has messages in an unknown form. {_FORM}")
    return turns


def transcript(turns: Iterable[Turn]) -> str:
    return "\n".join(f"{turn.speaker}: {turn.text}" for turn in turns)


def _items(cell: Any) -> list[Any]:
    value = nested(cell)
    return list(map(unwrapped, value)) if isinstance(value, list) else [] if value is None or value == "" else [value]


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and all(isinstance(text, str) for text in item)


def _is_message(item: Any) -> bool:
    """Whether an item is an object that has both a speaker and what was said."""
    names = set(_fields(item) if isinstance(item, Mapping) else ())
    return bool(names & {"role", "from"} and names & {"content", "value", *_NOT_TEXT})


def _fields(message: Mapping[str, Any]) -> dict[str, Any]:
    return {str(field).strip().lower(): unwrapped(value) for field, value in message.items()}


def _speaker(fields: dict[str, Any]) -> str:
    speaker = fold(str(fields.get("role") or fields.get("from") or "")).strip()
    return _SPEAKERS.get(speaker, speaker)


def _is_text_value(part: Mapping[str, Any]) -> bool:
    """Whether a part keeps its text under `value`, where an image would keep its address."""
    return part.get("type") == "text" and part.get("text") is None


def _turn(fields: dict[str, Any]) -> Turn:
    if not (speaker := _speaker(fields)):
        raise CellError(f"has a message with no role. {_FORM}")
    if other := next((field for field in _NOT_TEXT if fields.get(field)), None):
        raise CellError(f"has {other}, which cannot be learned. Write that as text in `content`, or remove the row.")
    content = fields.get("content", fields.get("value"))
    if isinstance(content, list):
        # Parquet gives every part every field, so an image has a `text` too, which is empty.
        texts = [part.get("value" if _is_text_value(part) else "text") for part in content if isinstance(part, Mapping)]
        if len(texts) < len(content) or not all(isinstance(text, str) for text in texts):
            raise CellError("has an image, a tool call or another part that is not text. Remove it, or the row.")
        content = "\n".join(map(cell_text, texts))
    unwanted = fields.get("weight") == 0 or fields.get("train") is False
    return Turn(speaker, cell_text(content), unwanted, any(fields.get(field) for field in _REASONING))
