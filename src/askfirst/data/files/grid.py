"""Finding the table in a grid of cells, under any title rows. Shared by CSV and workbooks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from askfirst.data.files.columns import roles_named
from askfirst.data.files.table import Record, RecordTable, Tally, no_rows
from askfirst.data.source import ReadOptions
from askfirst.errors import InputError

GridRow = tuple[int, list[str]]
SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def header_index(rows: Sequence[Sequence[str]], options: ReadOptions) -> int:
    """The first row that names two roles, or names one and heads a full table; or else the first as full as most."""
    top = [(index, cells) for index, cells in enumerate(rows) if filled(cells)][: _MAX_TITLE_ROWS + 1]
    usual = Counter(filled(cells) for cells in rows if filled(cells)).most_common(1)[0][0]
    named = [(index, roles_named(cells, options)) for index, cells in top]

    def heads_a_table(index: int) -> bool:
        # A title such as "Team, Billing" is narrow, or has a gap below it.
        return filled(rows[index]) >= usual > 2 and any(map(filled, rows[index + 1 : index + 2]))

    candidates = chain(
        (index for index, roles in named if roles >= 2 or (roles and heads_a_table(index))),
        (index for index, roles in named if roles and usual == 1),
        (index for index, cells in top if filled(cells) >= usual),
    )
    return next(candidates, top[0][0])


def table_of_grid(
    name: str,
    rows: Iterator[GridRow],
    options: ReadOptions,
    notes: list[str],
    *,
    streaming: bool,
    separated: bool = False,
) -> RecordTable:
    first = next((row for row in rows if filled(row[1])), None)
    if first is None:
        raise no_rows(name)
    sample = [first, *islice(rows, SAMPLE_ROWS)]
    header, start = _header(name, sample, options, notes)
    written = len(header)
    while not header[-1].strip():
        header = header[:-1]
    columns = _distinct_names(header)
    last_column = {cell for _, cells in sample[start:] for cell in cells[len(header) - 1 : len(header)] if cell}

    def records() -> Iterator[tuple[int, Record]]:
        tally, width, names = Tally(), len(columns), [cell.strip() for cell in header]
        blank_from = None
        for number, cells in chain(sample[start:], rows):
            if not any(cells) or not "".join(cells).strip():
                blank_from = blank_from or number
                continue
            # Blank rows at the end are not worth a word. In a single column of inputs, the others keep their place.
            for blank in range(blank_from or number, number):
                if streaming and width == 1:
                    yield blank, {columns[0]: ""}
                else:
                    tally.add("skipped {rows} with nothing in any column", blank)
            blank_from = None
            if len(cells) > width and filled(cells[width:]):
                # A stray separator makes a row too long, or pushes the last column's value out of it.
                if (separated and len(cells) > written) or not start or last_column.intersection(cells[width:]):
                    raise InputError(
                        f"{name}, row {number}, has text beyond {columns[-1][:40]!r}, in a column that has no name. "
                        "Name it in the header; in a text file, put quotation marks round text that holds the "
                        "separator, or use --separator."
                    )
                tally.add("text in a column that has no name is not read in {rows}", number)
            if (
                start
                and width > 1
                and cells[0].strip() == names[0]
                and [cell.strip() for cell in cells[:width]] == names
            ):
                tally.add("dropped {rows} repeating the header", number)
                continue
            yield number, dict(zip(columns, cells + [""] * (width - len(cells)), strict=False))
        notes.extend(tally.notes(name, "row"))

    doubtful = start > 0 and _looks_like_data(header, [cells for _, cells in sample[start:]], options)
    return RecordTable(name, columns, records(), notes, has_header=start > 0, doubtful_header=doubtful)


def _header(name: str, sample: list[GridRow], options: ReadOptions, notes: list[str]) -> tuple[list[str], int]:
    """The columns' names, and the place in the sample of the first row of data."""
    if options.no_header:
        width = max(position for _, cells in sample for position, cell in enumerate(cells, 1) if cell.strip())
        return [str(position) for position in range(1, width + 1)], 0
    start = header_index([cells for _, cells in sample], options)
    number, header = sample[start]
    if titles := sum(filled(cells) > 0 for _, cells in sample[:start]):
        notes.append(f"{name}: the header is row {number}; skipped {titles} title row{'s' * (titles > 1)} above it.")
    return header, start + 1


def _looks_like_data(header: list[str], rows: list[list[str]], options: ReadOptions) -> bool:
    """Whether a header has no usual name, and has a cell that comes again further down its column."""
    others = (cells for cells in rows if cells[: len(header)] != header)
    repeated = any(name.strip() and name == cell for cells in others for name, cell in zip(header, cells, strict=False))
    return repeated and not roles_named(header, ReadOptions())


def _distinct_names(header: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip() or f"column {position}"
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)
