"""Choosing the reader for a file."""

import re
from pathlib import Path

from askfirst.errors import InputError
from askfirst.tasks.files.delimited import read_delimited
from askfirst.tasks.files.json_files import read_json
from askfirst.tasks.files.opening import DataFile
from askfirst.tasks.files.parquet import read_parquet
from askfirst.tasks.files.table import RecordTable, no_rows
from askfirst.tasks.files.text import TextFile
from askfirst.tasks.files.workbook import read_workbook
from askfirst.tasks.source import ReadOptions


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
    if file.suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text.read(1000)):
        return read_json(text)
    return read_delimited(text, options)
