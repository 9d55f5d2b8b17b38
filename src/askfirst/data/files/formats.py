"""Choosing the reader for a file."""

import re
from pathlib import Path

from askfirst.data.files.annotations import is_conll, read_conll
from askfirst.data.files.columns import roles_named
from askfirst.data.files.delimited import read_delimited
from askfirst.data.files.json_files import JSON_SUFFIXES, read_json
from askfirst.data.files.opening import DataFile
from askfirst.data.files.parquet import read_parquet
from askfirst.data.files.table import RecordTable, no_rows
from askfirst.data.files.text import TextFile
from askfirst.data.files.workbook import read_workbook
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError


def read_table(path: Path, options: ReadOptions, *, streaming: bool = False) -> RecordTable:
    """Read a file of any format. Its content decides the format where it can, since names mislead."""
    file = DataFile(path, streaming=streaming)
    if not file.head:
        raise no_rows(file.name)
    if file.kind == "xlsx":
        return read_workbook(file, options)
    if file.kind == "parquet":
        return read_parquet(file)
    if file.suffix in (".xlsx", ".parquet"):
        raise InputError(f"{path} is not really a {file.suffix} file. Export it again, or give it the right ending.")
    text = TextFile(file, options.encoding)
    if _is_json(text):
        return read_json(text, options)
    if not options.separator and is_conll(text):
        return read_conll(text)
    if file.suffix in (".yml", ".yaml"):
        raise InputError(
            f"{path} is YAML, such as Rasa's NLU format, which is not read. "
            "Save it as CSV with a row for each text and two columns, `text` and `intent`."
        )
    return read_delimited(text, options)


def _is_json(text: TextFile) -> bool:
    return text.file.suffix in JSON_SUFFIXES or bool(re.match(r'[\s\[]*\{\s*"', text.read(1000)))


def shows_a_table(file: DataFile, options: ReadOptions) -> bool:
    """Whether content with no file name to go by is a table: it is not text, is JSON, or begins with a usual header."""
    if file.kind != "text":
        return True
    text = TextFile(file, options.encoding)
    first = text.read(1000).lstrip().partition("\n")[0]
    names = re.split("[,;|\t]", first.replace('"', ""))
    return _is_json(text) or roles_named(names, options) > 0
