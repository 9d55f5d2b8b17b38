"""Dividing a text into the passages that the encoder reads one at a time."""

import re
from typing import NamedTuple

from tokenizers import Tokenizer

MOST_CHARACTERS = 16_000
"""Of a longer text, the first and the last half of these are read, and of a chat the last."""

_READ_WHOLE, _WINDOW, _FRAMING = 160, 128, 4
_TURNS, _SHARE_OF_EARLIER_TURN = 6, 0.35
_SPEAKER = re.compile(r"^(?:user|assistant): ", re.MULTILINE)
# A line that goes on in lower case, after one that has no end, was only wrapped.
_WRAPPED = re.compile(r"(?<=[^\n]{50}[^\s.!?:])[ \t]?\r?\n(?=[a-z])")
# "Dr." and "St." end no sentence, and a line that ends in a colon belongs with the next.
_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!\bMrs\.)\s+|(?<=[。！？।])|(?<!:)\n")


class Message(NamedTuple):
    """The passages of one message, and how much it counts. Only a chat has several."""

    passages: list[str]
    weight: float


def is_cut(text: str) -> bool:
    return len(text) > MOST_CHARACTERS


def turns_of(text: str, tokenizer: Tokenizer, limit: int | None) -> list[Message]:
    """The text's turns, the newest first. `limit` is the most tokens that the encoder takes."""
    messages, half = [text], MOST_CHARACTERS // 2
    if _SPEAKER.match(text):
        messages = [one for one in reversed(_SPEAKER.split(text[-MOST_CHARACTERS:])) if one.strip()][:_TURNS] or [text]
    elif is_cut(text):
        messages = [f"{text[:half]}\n{text[-half:]}"]
    width = max(1, min(_WINDOW, limit or _WINDOW) - _FRAMING)
    return [
        Message([window for one in _sentences(message) for window in _windows(one, tokenizer, width)], weight)
        for age, message in enumerate(messages)
        for weight in [_SHARE_OF_EARLIER_TURN**age]
    ]


def placed_passages(text: str, tokenizer: Tokenizer, limit: int | None) -> list[tuple[int, str, float]]:
    """Each passage that has anything in it, after its start in the text, and with its turn's weight."""
    turns, flat = turns_of(text, tokenizer, limit), _flat(text)
    find = flat.rfind if _SPEAKER.match(text) else flat.find
    placed = ((find(_flat(one)), one, turn.weight) for turn in turns for one in turn.passages if one.strip())
    return [one for one in placed if one[0] >= 0]


def _flat(text: str) -> str:
    return text.replace("\n", " ").replace("\r", " ").replace("\t", " ")


def _unwrapped(message: str) -> str:
    return _WRAPPED.sub(lambda found: _flat(found[0]), message)


def _sentences(message: str) -> list[str]:
    if len(message := message.strip()) <= _READ_WHOLE:
        return [message]
    found = dict.fromkeys(map(str.strip, _BREAK.split(_unwrapped(message))))
    return [one for one in found if any(map(str.isalnum, one))] or [message]


def _windows(sentence: str, tokenizer: Tokenizer, width: int) -> list[str]:
    """Even parts of at most `width` tokens."""
    if len(sentence.encode()) <= width:
        return [sentence]
    starts = [start for start, _ in tokenizer.encode(sentence, add_special_tokens=False).offsets]
    parts = -(-len(starts) // width)
    cuts = [starts[len(starts) * part // parts] for part in range(1, parts)]
    return [sentence[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
