"""From bytes to lines of text, in whatever encoding they were saved."""

import codecs
import io
from collections.abc import Iterator

from askfirst.data.files import limits
from askfirst.data.files.opening import DataFile
from askfirst.errors import InputError


class TextFile:
    """A data file's content as text. It is checked whole when opened, so that no row is read in a wrong encoding."""

    def __init__(self, file: DataFile, encoding: str | None) -> None:
        self.file, self.name = file, file.name
        self.notes: list[str] = []
        self.encoding = _known(encoding) if encoding and not file.head.startswith(codecs.BOM_UTF8) else "utf-8"
        line = self._first_bad_line()
        # UTF-16 of English text is valid UTF-8 too, with a zero for every other byte.
        if not encoding and (line or file.head.count(0) > len(file.head) / 20):
            self.encoding = self._guess(line or 1)
            line = self._first_bad_line()
        if line:
            raise InputError(
                f"{self.name}, line {line}, is not {self.encoding} text. Name the right encoding with --encoding."
            )

    def lines(self) -> Iterator[str]:
        """The lines of text. Each ends in a line feed, whatever the file has, but the last may end in nothing."""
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

    def _first_bad_line(self) -> int | None:
        decoder, line = codecs.getincrementaldecoder(self.encoding)(), 1
        try:
            for chunk in self.file.chunks():
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        except UnicodeError:
            return line
        return None

    def _guess(self, line: int) -> str:
        from chardet import EncodingEra, detect

        sample = next((chunk for chunk in self.file.chunks() if not chunk.isascii()), self.file.head)
        # One stray byte would make chardet garble every other accent of a UTF-8 file.
        accented = [part.decode(errors="replace") for part in sample.splitlines() if not part.isascii()]
        if 2 * sum("\ufffd" not in part for part in accented) >= len(accented) > 0 and b"\0" not in sample:
            raise InputError(
                f"{self.name}, line {line}, is not UTF-8 as other lines are. Correct it, or save the file as UTF-8."
            )
        eras = EncodingEra.MODERN_WEB | EncodingEra.LEGACY_ISO | EncodingEra.LEGACY_MAC
        guess = detect(sample, encoding_era=eras, max_bytes=len(sample), prefer_superset=True, compat_names=False)
        if not (encoding := guess["encoding"]):
            raise InputError(f"{self.name} is not text. Save the data as CSV, xlsx, JSON Lines or Parquet.")
        if not encoding.startswith("utf"):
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
