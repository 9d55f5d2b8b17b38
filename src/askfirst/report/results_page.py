"""The project's page of results, generated from result files.

python -m askfirst.report.results_page results docs/results.md
"""

import argparse
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from askfirst.errors import InputError
from askfirst.experiments import published
from askfirst.experiments.scales import CUSTOM
from askfirst.experiments.variants import default_variant
from askfirst.report import plots, provenance, retention, run_tables
from askfirst.report.claims import CLAIMS
from askfirst.report.comparison import beside_default, fused_beside_paper
from askfirst.report.paper_tables import paper_tables
from askfirst.report.study import Study, studies
from askfirst.report.table import Cell, Figure, Table, escape_markdown, to_markdown
from askfirst.report.verdicts import ONE_SEED_MARGIN, Verdict, best_for, command
from askfirst.report.writing import read_results
from askfirst.settings import Settings
from askfirst.store.files import write_text

_RULE = (
    "A difference is in points, between runs of the same order and seed, and favours the claim when positive. "
    f"With one seed, a result within {ONE_SEED_MARGIN:g} points of what is claimed is too close to call; that margin "
    "is a rule of thumb. With several, the 95% interval over seeds decides. Task tokens and γ = 0.2 apply unless said. "
    "The published difference, in brackets, is not comparable except at the paper's scale."
)


def results_page(found: Sequence[Study], folder: Path) -> str:
    where = shlex.quote("results" if folder.is_absolute() else folder.as_posix())
    parts = [
        "# Results\n",
        f"Every figure here is computed from the result files in `{where}` by "
        f"`python -m askfirst.report.results_page {where} docs/results.md`. "
        f"For plots and every stage's scores, run `askfirst report {where}`. Scores are from 0 to 100. "
        "T begins a sample with its task's token, G with the common one, and γ is the share of replay.\n",
    ]
    if scaled := [study for study in found if study.scale != CUSTOM]:
        judged = [best_for(claim, scaled) for claim in CLAIMS]
        commands = "".join(f"# {n}\n{command(one.claim, one.study, where)}\n" for n, one in enumerate(judged, 1))
        parts.append(to_markdown(_claims(judged)).removeprefix("#"))
        parts.append("<details><summary>The command that would settle each claim</summary>\n")
        parts.append("Each runs every order with three seeds. Add `--dry-run` to see how long it would take.\n")
        parts.append(f"```sh\n{commands}```\n\n</details>\n")
    else:
        parts.append(
            "No run at `small` or `paper` scale is recorded. `askfirst experiment headline` makes the first.\n"
        )
    if (objectives := fused_beside_paper(found)).rows:
        parts.append(to_markdown(objectives).removeprefix("#"))
    for study in found:
        parts.append(f"## {escape_markdown(study.title)}\n")
        parts += [to_markdown(table) for table in _tables(study) if table.rows]
    if pairs := retention.pairs(*found):
        parts.append("## The forgetting guard\n\nEvery run above that had the guard on counts here.\n")
        parts.append(to_markdown(retention.agreement(pairs)))
    return "\n".join(parts)


def headline_plot(found: Sequence[Study]) -> bytes | None:
    """The main methods' curves as SVG, from the stream that most of them have learned."""
    main = {published.finetune(), published.lamol(), published.aqf_rq(), published.multitask(), default_variant()}
    streams = [
        [result for result in study.select(order=order) if result.variant in main]
        for study in found
        for order in study.orders
        if study.scale != CUSTOM and order in published.ORDERS
    ]
    fullest = max(streams, key=lambda results: len({result.variant for result in results}), default=[])
    return plots.curves(fullest).files["svg"] if fullest else None


def _tables(study: Study) -> Iterator[Table]:
    for order in (order for order in study.orders if len(order) > 1):
        yield run_tables.final_scores(study, order)
        yield run_tables.watched(study.select(order=order))
    yield beside_default(study)
    # The final scores above already hold all of Tables 3 and 5.
    yield from (_only_what_ran(table) for table in paper_tables(study) if table.name not in {"table3", "table5"})
    yield run_tables.untrained(study)
    yield from _provenance(study)


def _only_what_ran(table: Table) -> Table:
    def ran(cells: Iterable[Cell]) -> bool:
        figures = [cell.value for cell in cells if isinstance(cell, Figure)]
        return not figures or any(value is not None for value in figures)

    rows, kept = list(filter(ran, table.rows)), list(map(ran, zip(*table.rows, strict=True)))
    return replace(table, columns=list(compress(table.columns, kept)), rows=[list(compress(row, kept)) for row in rows])


def _provenance(study: Study) -> Iterator[Table]:
    yield provenance.origin(study)
    settings, usual = provenance.settings(study), Settings().model_dump()
    rows = [row for row in settings.rows if row[1] != str(usual[str(row[0])])]
    yield replace(settings, title="Settings that are not the defaults of learn", rows=rows)


def _claims(judged: Sequence[Verdict]) -> Table:
    rows: list[list[Cell]] = []
    for number, found in enumerate(judged, 1):
        difference = Figure(found.difference, None, found.published)
        setting = f"{found.study.scale}, {found.study.objective}" if found.seeds else ""
        rows.append([number, found.claim.statement, found.word, difference, setting, found.orders, found.seeds])
    columns = ["No.", "Claim", "Here", "Difference", "Scale, objective", "Orders", "Seeds"]
    return Table("claims", "The paper's claims", columns, rows, _RULE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m askfirst.report.results_page", description="Generate the page.")
    parser.add_argument("results", type=Path, help="a folder with result files at any depth")
    parser.add_argument("page", type=Path, help="the Markdown file to write; a plot is written beside it")
    arguments = parser.parse_args()
    try:
        found = studies(read_results(arguments.results))
        write_text(arguments.page, results_page(found, arguments.results))
        if plot := headline_plot(found):
            write_text(arguments.page.with_suffix(".svg"), plot.decode())
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
