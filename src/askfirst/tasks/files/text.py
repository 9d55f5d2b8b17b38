"""From bytes to lines of text, in whatever encoding they were saved."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice

from askfirst.errors import InputError
from askfirst.tasks.files import limits
from askfirst.tasks.files.opening import DataFile

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# What Windows saves in each part of the world. Rarer encodings would only add false matches.
_LEGACY = [*(f"cp{page}" for page in range(1250, 1258)), "cp874", "cp932", "cp949", "cp950", "gb18030"]
_LATIN = ("cp1250", "cp1252", "cp1254", "cp1257")
# Signs that other text is being read as Western European.
_NOT_WESTERN = re.compile(
    r"[À-ÿ]{4}"  # another alphabet
    r"|[a-z][À-ÖØ-ÞŠŒŽŸ]|[A-Za-z][¡-¬¯-³µ¶¸-¿‡†‰‚„‹›]+[a-z]|[¤¦¨¬¯¸ˆ˜ƒ]"  # a capital or a symbol where a letter belongs
    r"|[ðýþÐÝÞšž]|ì[a-z]|õ(?!e)"  # where Turkish, Czech, Baltic and Hungarian letters land
)


class TextFile:
    def __init__(self, file: DataFile, encoding: str | None) -> None:
        self.file, self.name = file, file.name
        self.notes: list[str] = []
        self.encoding = _known(encoding) if encoding else self._detect()
        if file.head.startswith(codecs.BOM_UTF8):
            self.encoding = "utf-8"
        if line := self._first_bad_line(self.encoding):
            raise InputError(
                f"{self.name}, line {line}, is not {self.encoding} text. Name the right encoding with --encoding."
            )

    def lines(self) -> Iterator[str]:
        """Each line ends in a line feed, whatever the file has; the last may end in nothing."""
        with self.file.open() as binary, io.TextIOWrapper(binary, self.encoding) as text:
            for number, line in enumerate(iter(lambda: text.readline(limits.MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > limits.MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{self.name}, line {number}, is longer than the limit of "
                        f"{limits.MAX_LINE_CHARACTERS:,} characters. Put one row on each line."
                    )
                # Files joined end to end have a byte-order mark at the start of each part.
                yield line.lstrip("\ufeff")

    def read(self, size: int = -1) -> str:
        with self.file.open() as binary, io.TextIOWrapper(binary, self.encoding) as text:
            return text.read(size).lstrip("\ufeff")

    def _detect(self) -> str:
        head = self.file.head
        for mark, encoding in _MARKS.items():
            if head.startswith(mark):
                return encoding
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) / 20:
            if min(even, odd) > max(even, odd) / 4:
                raise InputError(f"{self.name} is not text. Save the data as CSV, xlsx, JSON Lines or Parquet.")
            return "utf-16-le" if odd > even else "utf-16-be"
        line = self._first_bad_line("utf-8")
        return self._guess_legacy(line) if line else "utf-8"

    def _first_bad_line(self, encoding: str) -> int | None:
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
        try:
            for chunk in self.file.chunks():
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        except UnicodeError:
            return line
        return None

    def _guess_legacy(self, line: int) -> str:
        lines = (part[:2000] for chunk in self.file.chunks() for part in chunk.splitlines() if not part.isascii())
        sample = list(islice(lines, 200))
        if 2 * sum(_decoded(part, "utf-8") is not None for part in sample) >= len(sample):
            raise InputError(
                f"{self.name}, line {line}, is not UTF-8 as other lines are. Correct it, or save the file as UTF-8."
            )
        encoding = _likeliest(b"\n".join(sample))
        if encoding is None:
            raise InputError(
                f"{self.name}, line {line}, is not UTF-8, and its encoding is unclear. "
                "Name it with --encoding (such as cp1252, cp1250 or mac-roman), or save the file as UTF-8."
            )
        self.notes.append(
            f"{self.name} is not UTF-8 and was read as {encoding}. If letters look wrong, use --encoding."
        )
        return encoding


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding called {encoding!r}. Give --encoding one such as cp1252.") from None
    return encoding


def _decoded(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return None


def _likeliest(sample: bytes) -> str | None:
    """The detector cannot tell the Latin code pages apart, so of those only Western, the commonest, is ever guessed."""
    western = _decoded(sample, "cp1252")
    if western is not None and not _NOT_WESTERN.search(western):
        return "cp1252"

    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=_LEGACY, preemptive_behaviour=False)
    best = matches.best()
    if best is None or best.encoding in _LATIN or best.chaos > 0.1 or best.coherence < 0.3:
        return None
    return best.encoding if sum(match.chaos < best.chaos + 0.05 for match in matches) == 1 else None
