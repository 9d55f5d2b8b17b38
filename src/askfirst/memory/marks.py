"""Marks, by which the memory knows a text again when a later file repeats it."""

from hashlib import blake2b

from askfirst.data.words import words

# Three bytes rarely confuse two texts of a label, yet are too few to settle which long number a guessed text had.
_BYTES = 3


def text_key(text: str) -> str:
    """A text without the differences of case, spacing and punctuation."""
    return " ".join(words(text))


def mark_of(key: str) -> int:
    return int.from_bytes(blake2b(key.encode(), digest_size=_BYTES).digest())
