"""Columns whose usual names mean something else in a help desk's export."""

from statistics import fmean

from askfirst.data.files.columns import Columns, column_called, is_bookkeeping, key, listed
from askfirst.data.files.table import RecordTable
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError


def refuse_toss_ups(table: RecordTable, columns: Columns, options: ReadOptions) -> None:
    """Refuse a guess that is as likely wrong as right: a ticket's title as the answer, an agent's note as the text."""
    unread = [name for name in columns.unread(table) if not is_bookkeeping(name)]
    if not options.answer_column and key(columns.answer or "") == "summary" and not _summarises(table, columns, unread):
        likeliest = sorted(unread, key=lambda name: not _repeats(table, name))
        raise InputError(
            f"In {table.name} no column is clearly the answer, as {columns.answer!r} may be only a title. "
            f"Give --answer-column one of {listed([*likeliest, str(columns.answer)])}."
        )
    desk = column_called(table, "group", "queue", "component/s", "components")
    if not options.answer_column and key(columns.answer or "") in ("tag", "tags", "labels") and desk in unread:
        raise InputError(
            f"In the header of {table.name}, each of {desk!r}, {columns.answer!r} could be the answer. "
            "Choose with --answer-column."
        )
    rival = column_called(table, "description")
    if not options.context_column and key(columns.context or "") == "comment" and rival in unread:
        raise InputError(
            f"In the header of {table.name}, each of {rival!r}, {columns.context!r} could be the context. "
            "Choose with --context-column, which may be repeated."
        )


def _summarises(table: RecordTable, columns: Columns, unread: list[str]) -> bool:
    """Whether the answer sums up an article, or a longer text beside which no other column could hold labels."""
    name = key(columns.context or "")
    if name in ("", "article", "document", "passage", "paragraph", "context", "input"):
        return True
    text, summary = (
        fmean([len(str(value)) for value in table.values(column or "")] or [0])
        for column in (columns.context, columns.answer)
    )
    return name not in ("description", "comment") and summary < text and not any(_repeats(table, n) for n in unread)


def _repeats(table: RecordTable, column: str) -> bool:
    values = table.values(column)
    return 1 < len(set(map(str, values))) < 0.8 * len(values)
