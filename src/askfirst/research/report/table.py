"""A table, and its forms in Markdown, CSV and LaTeX. In each, a user's text stays text.

The writers of tabulate and pandas do not ensure that: they let | through in Markdown, and [ and γ in LaTeX.
"""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from askfirst.data import spreadsheet_safe

NOT_RUN = "not run"
_LONGEST_UNWRAPPED, _LETTERS_IN_A_LINE, _LINES_ON_A_PAGE = 64, 28, 36
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After a row's end, [ and * would be read as its options.
    | {sign: f"{{{sign}}}" for sign in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"γ": r"$\gamma$", "±": r"$\pm$", "→": r"$\rightarrow$"}
)


@dataclass(frozen=True)
class Figure:
    """A measured value (None if it was not run), with its standard deviation and the paper's value."""

    value: float | str | None
    spread: float | None = None
    published: float | str | None = None

    @classmethod
    def of(cls, values: Iterable[float | None], published: float | None = None) -> "Figure":
        known = [value for value in values if value is not None]
        return cls(fmean(known) if known else None, stdev(known) if len(known) > 1 else None, published)

    @property
    def ours(self) -> str:
        spread = "" if self.spread is None else f" ± {text(self.spread)}"
        return NOT_RUN if self.value is None else text(self.value) + spread

    def __str__(self) -> str:
        return self.ours if self.published is None else f"{self.ours} ({text(self.published)})"


Cell = str | int | float | Figure | None


@dataclass(frozen=True)
class Table:
    """One table of a report, saved under `name`. It is `comparable` if it was run as the paper's figures were."""

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    comparable: bool = False

    @property
    def numeric(self) -> list[bool]:
        return [any(not isinstance(row[at], str) for row in self.rows) for at in range(len(self.columns))]


def text(cell: Cell) -> str:
    """A cell as one line of text, without characters that could end it early or reorder its neighbours."""
    if isinstance(cell, float):
        return f"{round(cell, 1) + 0.0:.1f}"
    return "n/a" if cell is None else _UNPRINTABLE.sub(" ", str(cell))


def escape_markdown(cell: Cell) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text(cell))


def to_markdown(table: Table, level: int = 3) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    rule = line("---:" if numeric else "---" for numeric in table.numeric)
    head, *rows = (line(map(escape_markdown, row)) for row in [table.columns, *table.rows])
    note = f"\n{escape_markdown(table.note)}\n" if table.note else ""
    return f"{'#' * level} {escape_markdown(table.title)}\n\n{head}{rule}{''.join(rows)}{note}"


def to_latex(table: Table) -> str:
    """The table as LaTeX. A tall one becomes several, because LaTeX cannot break a table across pages."""

    def escape(cell: Cell) -> str:
        return re.sub(r"-(?=-)", "-{}", text(cell).translate(_LATEX))

    def line(row: Sequence[Cell]) -> str:
        return " & ".join(map(escape, row)) + r" \\"

    def column(at: int) -> str:
        if any(len(text(row[at])) > _LONGEST_UNWRAPPED for row in table.rows):
            return r"p{0.4\textwidth}"
        return "r" if table.numeric[at] else "l"

    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for page, rows in enumerate(_pages(table.rows)):
        caption = f"{table.title}, continued." if page else f"{table.title}. {table.note}".strip()
        lines += [
            r"\begin{table*}",
            r"\centering\small",
            r"\resizebox{\ifdim\width>\textwidth\textwidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join(map(column, range(len(table.columns))))}}}",
            *(r"\toprule", line(table.columns), r"\midrule", *map(line, rows), r"\bottomrule"),
            r"\end{tabular}}",
            rf"\caption{{{escape(caption)}}}",
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def _pages(rows: Sequence[Sequence[Cell]]) -> list[list[Sequence[Cell]]]:
    pages: list[list[Sequence[Cell]]] = [[]]
    used = 0
    for row in rows:
        longest = max(len(text(cell)) for cell in row)
        height = longest // _LETTERS_IN_A_LINE + 1 if longest > _LONGEST_UNWRAPPED else 1
        if used and used + height > _LINES_ON_A_PAGE:
            pages, used = [*pages, []], 0
        pages[-1].append(row)
        used += height
    return pages


def to_csv(table: Table) -> str:
    """The table as CSV, with more digits, and with standard deviations and published values in columns of their own."""
    label = "published" if table.comparable else "published (not comparable)"
    columns: list[list[Cell]] = []
    for at, name in enumerate(table.columns):
        split = [_split(row[at]) for row in table.rows]
        for part, head in enumerate([name, f"{name} sd", f"{name} {label}"]):
            cells = [parts[part] for parts in split]
            if head == name or any(cell is not None for cell in cells):
                columns.append([head, *cells])
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(_csv_cell, row) for row in zip(*columns, strict=True))
    return file.getvalue()


def _split(cell: Cell) -> tuple[Cell, Cell, Cell]:
    if isinstance(cell, Figure):
        return NOT_RUN if cell.value is None else cell.value, cell.spread, cell.published
    return cell, None, None


def _csv_cell(cell: Cell) -> object:
    if isinstance(cell, str):
        return spreadsheet_safe(text(cell).strip())
    return round(cell, 4) if isinstance(cell, float) else cell
