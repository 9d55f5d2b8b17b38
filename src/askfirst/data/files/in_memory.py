"""Lists of dicts, DataFrames and Hugging Face datasets, recognised without importing their libraries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from askfirst.data.files.cells import unwrapped
from askfirst.data.files.table import Record, RecordTable, table_of_records
from askfirst.errors import InputError


def table_of_object(name: str, data: Any) -> RecordTable:
    return table_of_records(name, enumerate(_records(name, data), 1), [])


def _records(name: str, data: Any) -> Iterable[Any]:
    if hasattr(data, "itertuples"):  # pandas
        columns = [str(column) for column in data.columns]
        if len(set(columns)) < len(columns):
            raise InputError(f"{name} has two columns with the same name. Rename or drop one.")
        return (dict(zip(columns, row, strict=True)) for row in data.itertuples(index=False, name=None))
    if hasattr(data, "iter_rows"):  # Polars
        return (row for row in data.iter_rows(named=True))
    if isinstance(data, Mapping):
        if any(hasattr(value, "features") for value in data.values()):
            raise InputError(
                f"{name} holds several splits. Pass one, as in load_task(data['train'], test=data['test'])."
            )
        return rows_of_columns(name, data)
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise InputError(
            f"A task cannot be read from {type(data).__name__}. "
            "Give a benchmark's name, a path, a list of dicts, a DataFrame or a Hugging Face dataset."
        )
    features = getattr(data, "features", None) or {}
    return with_label_names(data, features)


def rows_of_columns(name: str, columns: Mapping[str, Any]) -> Iterator[Record]:
    columns = {column: unwrapped(values) for column, values in columns.items()}
    lists = all(isinstance(values, list) for values in columns.values())
    if not lists or len({len(values) for values in columns.values()}) > 1:
        raise InputError(f"The columns of {name} are not lists of one length. Give a list of records instead.")
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def with_label_names(records: Iterable[Record], features: Mapping[str, Any]) -> Iterator[Record]:
    """The records with names for their class numbers, by the `features` of a Hugging Face dataset or of its file."""
    names = {column: found for column, feature in features.items() if (found := _class_names(feature))}
    for record in records:
        for column, labels in names.items():
            record[column] = _named(unwrapped(record.get(column)), labels)
        yield record


def _class_names(feature: Any) -> Sequence[str]:
    """The names of a class label, or of the class labels in a list."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    fields = feature if isinstance(feature, dict) else getattr(feature, "__dict__", {})
    if "feature" in fields:
        return _class_names(fields["feature"])
    return names if isinstance(names := fields.get("names"), list | tuple) else ()


def _named(value: Any, labels: Sequence[str]) -> Any:
    """A class number's name. The number -1 marks a row with no label, and becomes a missing value."""
    if isinstance(value, list):
        return [_named(item, labels) for item in value]
    if not isinstance(value, int):
        return value
    return labels[value] if 0 <= value < len(labels) else None
