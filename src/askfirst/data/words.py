"""Splitting text in any script into words."""

import unicodedata

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
WORD = regex.compile(rf"[[{UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+", regex.V1)
_ASCII_SEPARATORS = {code: " " for code in range(128) if not chr(code).isalnum()}


def fold(text: str) -> str:
    """The text without the differences of case and of Unicode spelling."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> list[str]:
    """Folded words; single characters in scripts written without spaces; the signs, if there is nothing else."""
    text = fold(text)
    found: list[str] = text.translate(_ASCII_SEPARATORS).split() if text.isascii() else WORD.findall(text)
    return found or [sign for sign in text if not sign.isspace()]
