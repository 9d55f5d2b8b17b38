"""Parquet, a batch at a time."""

import json
from collections.abc import Iterator
from typing import Any

from askfirst.data.files import limits
from askfirst.data.files.in_memory import with_label_names
from askfirst.data.files.opening import DataFile
from askfirst.data.files.table import Record, RecordTable, table_of_records
from askfirst.errors import InputError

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
            features, size = _features(parquet.schema_arrow.metadata or {}), 0
            schema = pyarrow.schema(map(_in_microseconds, parquet.schema_arrow))
            for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
                size += batch.nbytes  # a repeated value is stored once, so the declared size is only a floor
                file.check_size(size)
                yield from with_label_names(batch.cast(schema, safe=False).to_pylist(), features)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
            raise InputError(f"{file.name} is not a complete, valid Parquet file. Copy or export it again.") from error


def _in_microseconds(field: Any) -> Any:
    """The field with microseconds for nanoseconds, which Python's own types cannot hold."""
    import pyarrow

    kind = field.type
    if pyarrow.types.is_struct(kind):
        kind = pyarrow.struct(map(_in_microseconds, kind))
    elif pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind):
        kind = pyarrow.large_list(_in_microseconds(kind.value_field))
    elif pyarrow.types.is_timestamp(kind) and kind.unit == "ns":
        kind = pyarrow.timestamp("us", kind.tz)
    elif getattr(kind, "unit", None) == "ns":
        kind = pyarrow.duration("us") if pyarrow.types.is_duration(kind) else pyarrow.time64("us")
    return field.with_type(kind).with_nullable(True)


def _features(metadata: dict[bytes, bytes]) -> dict[str, Any]:
    """The description of the columns that Hugging Face `datasets` saves, which has the names of class numbers."""
    try:
        return dict(json.loads(metadata[b"huggingface"])["info"]["features"])
    except (KeyError, TypeError, ValueError, RecursionError):
        return {}
