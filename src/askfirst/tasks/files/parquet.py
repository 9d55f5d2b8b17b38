"""Parquet, a batch at a time."""

import json
from collections.abc import Iterator
from typing import Any

from askfirst.errors import InputError
from askfirst.tasks.files import limits
from askfirst.tasks.files.in_memory import with_label_names
from askfirst.tasks.files.opening import DataFile
from askfirst.tasks.files.table import Record, RecordTable, table_of_records

_BATCH_ROWS = 256


def read_parquet(file: DataFile) -> RecordTable:
    return table_of_records(file.name, enumerate(_records(file), 1), [])


def _records(file: DataFile) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    with file.open_seekable() as content:
        try:
            parquet = ParquetFile(content, buffer_size=2**20, pre_buffer=False)
            metadata = parquet.metadata
            limits.check_rows(file.name, metadata.num_rows, streaming=file.streaming)
            file.check_size(sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
            names, size = _label_names(parquet.schema_arrow.metadata or {}), 0
            for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
                size += batch.nbytes  # a repeated value is stored once, so the declared size is only a floor
                file.check_size(size)
                yield from with_label_names(batch.to_pylist(), names)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
            raise InputError(f"{file.name} is not a complete, valid Parquet file. Copy or export it again.") from error


def _label_names(metadata: dict[bytes, bytes]) -> dict[str, Any]:
    """The names of each column's class numbers, which Hugging Face `datasets` saves in the metadata."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {column: list(feature["names"]) for column, feature in features.items() if "names" in feature}
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        return {}
