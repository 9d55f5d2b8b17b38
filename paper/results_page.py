"""The project's page of results, which `make results` generates from result files."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import typer

from askfirst.errors import InputError
from askfirst.records.settings import Settings
from askfirst.research.experiments import published
from askfirst.research.experiments.scales import CUSTOM
from askfirst.research.experiments.variants import default_variant
from askfirst.research.report import plots, provenance, retention, run_tables
from askfirst.research.report.comparison import beside_default
from askfirst.research.report.paper_tables import paper_tables
from askfirst.research.report.study import Order, Study, studies
from askfirst.research.report.table import NOT_RUN, Cell, Figure, Table, escape_markdown, to_markdown
from askfirst.research.report.writing import read_results
from askfirst.store.files import write_text
from paper import headline
from paper.claims import CLAIMS
from paper.full_data import widest_leads
from paper.objectives import fused_beside_paper
from paper.standard import standard_tables
from paper.verdicts import ONE_SEED_MARGIN, best_for, command

_MAIN_METHODS = {published.finetune(), published.lamol(), published.aqf_rq(), published.multitask(), default_variant()}
_OPENING = """# Results

Scores on the [benchmark tasks](data.md) run from 0 to 100. Once the last task has been learned, the *final average* is
the mean over all tasks, and *forgetting* is the mean fall of the earlier ones from their best.

A name such as `aqf-rq bqca T γ=0.2` gives a [method](method.md#methods), its [format](method.md#layout), the token that
begins a replayed sample (T is the task's own, G a common one) and the [share of replay](method.md#replay). The
[objective](method.md#objective) is the loss as the paper computes it, or our faster *fused* one. A *scale* is a
[set of sizes and settings](experiments.md): `paper` is the paper's, `small` is cut down, and `custom` is any other.

`python -m paper.results_page {0} docs/results.md` computes this page from the result files. For plots and
every stage's scores, run `askfirst report {0}`.
"""
_RULE = (
    "A difference is in points, between runs of the same order and seed, and favours the claim when positive. "
    f"With one seed, a result within {ONE_SEED_MARGIN:g} points of what is claimed is too close to call; that margin "
    "is a rule of thumb. With several, the 95% interval over seeds decides. Task tokens and γ = 0.2 apply unless said. "
    "The published difference, in brackets, is not comparable except at the paper's scale. Runs at a custom scale are "
    "left out, even with all the data: the table of the widest leads has those."
)


def results_page(found: Sequence[Study], folder: Path) -> str:
    """The page as Markdown: the main tables first, and then every study folded away under its title."""
    where = shlex.quote("results" if folder.is_absolute() else folder.as_posix())
    first = [headline.full_size(found)]
    if fullest := _fullest_stream(found):
        study, order = fullest
        title = f"The methods compared at the {study.scale} scale, on {study.base}"
        first.append(replace(headline.final_scores(study, order), title=title))
    first += [*standard_tables(found), headline.learned_alone(found), widest_leads(found)]
    parts = [_OPENING.format(where), *_markdown(first, 2)]
    if scaled := [study for study in found if study.scale != CUSTOM]:
        parts += _claims(scaled, where)
    guard = replace(retention.agreement(retention.pairs(*found)), title="The forgetting guard")
    parts += [*_markdown([fused_beside_paper(found), guard], 2), "## Every run\n"]
    for study in found:
        parts += _folded(f"### {escape_markdown(study.title)}", "Scores and settings", _markdown(_tables(study), 4))
    return "\n".join(parts)


def headline_plot(found: Sequence[Study]) -> bytes | None:
    """The main methods' curves as SVG, from the stream that most of them have learned."""
    if not (fullest := _fullest_stream(found)):
        return None
    study, order = fullest
    return plots.curves([r for r in study.select(order=order) if r.variant in _MAIN_METHODS]).files["svg"]


def _fullest_stream(found: Sequence[Study]) -> tuple[Study, Order] | None:
    """The study and order of the paper's three tasks that most of the main methods have learned, if any has."""
    streams = [(study, order) for study in found if study.scale != CUSTOM for order in published.ORDERS]
    counts = [len(_MAIN_METHODS & {r.variant for r in study.select(order=order)}) for study, order in streams]
    return streams[counts.index(max(counts))] if any(counts) else None


def _markdown(tables: Iterable[Table], level: int) -> list[str]:
    return [to_markdown(table, level) for table in tables if table.rows]


def _folded(heading: str, summary: str, parts: Iterable[str]) -> list[str]:
    """A section that opens on a click. Its heading stays outside, so that links to it work."""
    return [f"{heading}\n", f"<details><summary>{summary}</summary>\n", *parts, "</details>\n"]


def _tables(study: Study) -> Iterator[Table]:
    for order in (order for order in study.orders if len(order) > 1):
        yield headline.final_scores(study, order)
        yield run_tables.watched(study.select(order=order))
    yield beside_default(study)
    # The page's other tables already hold Tables 2, 3 and 5.
    yield from (_only_what_ran(table) for table in paper_tables(study) if table.name in {"table4", "rq-gain"})
    yield run_tables.untrained(study)
    yield provenance.origin(study)
    settings, usual = provenance.settings(study), Settings().model_dump()
    rows = [row for row in settings.rows if row[1] != str(usual[str(row[0])])]
    yield replace(settings, title="Settings that are not the defaults of learn", rows=rows)


def _only_what_ran(table: Table) -> Table:
    def ran(cells: Iterable[Cell]) -> bool:
        figures = [cell.value for cell in cells if isinstance(cell, Figure)]
        return not figures or any(value is not None for value in figures)

    rows, kept = list(filter(ran, table.rows)), list(map(ran, zip(*table.rows, strict=True)))
    return replace(table, columns=list(compress(table.columns, kept)), rows=[list(compress(row, kept)) for row in rows])


def _claims(scaled: Sequence[Study], where: str) -> list[str]:
    judged, rows, commands = [best_for(claim, scaled) for claim in CLAIMS], list[list[Cell]](), ""
    for number, found in enumerate(judged, 1):
        difference = Figure(found.difference, None, found.published)
        setting = f"{found.study.scale}, {found.study.objective}" if found.seeds else ""
        rows.append([number, found.claim.statement, found.word, difference, setting, found.orders, found.seeds])
        commands += f"# {number}\n{command(found.claim, found.study, where)}\n"
    columns = ["No.", "Claim", "Here", "Difference", "Scale, objective", "Orders", "Seeds"]
    confirmed = sum(found.word == "confirmed" for found in judged)
    untested = sum(NOT_RUN in found.word for found in judged)
    summary = f"Of {len(judged)} claims, {len(judged) - untested} have been tested here and {confirmed} confirmed"
    table = to_markdown(Table("claims", "The verdict on each claim", columns, rows, _RULE))
    advice = "These commands would settle each claim, with three seeds. Add `--dry-run` to see how long one takes.\n"
    return _folded("## The paper's claims", summary, [table, advice, f"```sh\n{commands}```\n"])


def main(results: Path, page: Path) -> None:
    """Write the Markdown file PAGE, and a plot beside it, from the result files at any depth under RESULTS."""
    try:
        found = studies(read_results(results))
        write_text(page, results_page(found, results))
        if plot := headline_plot(found):
            write_text(page.with_suffix(".svg"), plot.decode())
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None


if __name__ == "__main__":
    typer.run(main)
