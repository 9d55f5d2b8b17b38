"""Dividing a text into the passages that the encoder reads one at a time."""

import re
from typing import NamedTuple

from tokenizers import Tokenizer

MOST_CHARACTERS = 16_000
"""Of a longer text, the first and the last half of these are read, and of a chat the last."""

_READ_WHOLE, _WINDOW, _FRAMING = 160, 128, 4
_TURNS, _SHARE_OF_EARLIER_TURN = 6, 0.35
_SPEAKER = re.compile(r"^(?:user|assistant): ", re.MULTILINE)
_QUOTE_HEADING = re.compile(
    r"^(?:On .{5,200} wrote:|-+ ?Original Message ?-+|From: .*\n(?:Sent|Date): .*)$", re.MULTILINE
)
_QUOTED_LINE = re.compile(r"^>.*\n?", re.MULTILINE)
# A line that goes on in lower case, after one that has no end, was only wrapped.
_WRAPPED = re.compile(r"(?<=[^\n]{50}[^\s.!?:])[ \t]?\r?\n(?=[a-z])")
# "Dr." and "St." end no sentence, and a line that ends in a colon belongs with the next.
_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!\bMrs\.)\s+|(?<=[。！？।])|(?<!:)\n")


class Message(NamedTuple):
    """The passages of one message, and how much it counts. A chat has several, and so has a mail with a quote."""

    passages: list[str]
    weight: float


def is_cut(text: str) -> bool:
    return len(text) > MOST_CHARACTERS


def turns_of(text: str, tokenizer: Tokenizer, limit: int | None) -> list[Message]:
    """The text's turns, the newest first. `limit` is the most tokens that the encoder takes."""
    half = MOST_CHARACTERS // 2
    if _SPEAKER.match(text):
        messages = [one for one in reversed(_SPEAKER.split(text[-MOST_CHARACTERS:])) if one.strip()][:_TURNS] or [text]
    else:
        read = f"{text[:half]}\n{text[-half:]}" if is_cut(text) else text
        messages = [one for one in _reply_and_quote(read) if one.strip()] or [text]
    width = max(1, min(_WINDOW, limit or _WINDOW) - _FRAMING)
    return [
        Message([window for one in _sentences(message) for window in _windows(one, tokenizer, width)], weight)
        for age, message in enumerate(messages)
        for weight in [_SHARE_OF_EARLIER_TURN**age]
    ]


def _reply_and_quote(mail: str) -> tuple[str, str]:
    """What a mail says itself, and the earlier mail that it quotes."""
    end = heading.start() if (heading := _QUOTE_HEADING.search(mail)) else len(mail)
    # A reply may stand below or between lines that are marked as quoted.
    if quoted := _QUOTED_LINE.findall(mail):
        return _QUOTED_LINE.sub("", _QUOTE_HEADING.sub("", mail)), "".join(quoted)
    return mail[:end], mail[end:]


def placed_passages(text: str, tokenizer: Tokenizer, limit: int | None) -> list[tuple[int, str, float]]:
    """Each passage that has anything in it, after its start in the text, and with its turn's weight."""
    turns, flat = turns_of(text, tokenizer, limit), _flat(text)
    find = flat.rfind if _SPEAKER.match(text) else flat.find
    # A passage from which quoted lines were taken out is no piece of the text, though each of its lines is.
    pieces = (
        (piece, turn.weight)
        for turn in turns
        for one in turn.passages
        for piece in ([one] if _flat(one) in flat else one.splitlines())
    )
    return [(at, piece, weight) for piece, weight in pieces if piece.strip() and (at := find(_flat(piece))) >= 0]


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
