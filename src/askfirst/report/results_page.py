"""The project's page of results, generated from result files.

python -m askfirst.report.results_page results docs/results.md
"""

import argparse
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from askfirst.errors import InputError
from askfirst.experiments import published
from askfirst.experiments.scales import CUSTOM
from askfirst.experiments.variants import default_variant
from askfirst.report import plots, provenance, retention, run_tables
from askfirst.report.claims import CLAIMS
from askfirst.report.comparison import beside_default
from askfirst.report.paper_tables import paper_tables, table2
from askfirst.report.study import Study, spell_order, studies
from askfirst.report.table import Cell, Figure, Table, escape_markdown, to_markdown
from askfirst.report.verdicts import ONE_SEED_MARGIN, command, judge
from askfirst.report.writing import read_results
from askfirst.settings import Settings
from askfirst.store.files import write_text

_RULE = (
    "A difference is in points, between runs of the same order and seed, and favours the claim when positive. "
    f"With one seed, a result within {ONE_SEED_MARGIN:g} points of what is claimed is too close to call; that margin "
    "is a rule of thumb. With several, the 95% interval over seeds decides. Task tokens and γ = 0.2 apply unless said."
)


def results_page(folder: Path) -> str:
    where = shlex.quote("results" if folder.is_absolute() else folder.as_posix())
    parts = [
        "# Results\n",
        f"Every figure here is computed from the result files in `{where}` by "
        f"`python -m askfirst.report.results_page {where} docs/results.md`. "
        f"For plots, run `askfirst report {where}`. Scores are from 0 to 100.\n",
    ]
    found = studies(read_results(folder))
    custom = [study for study in found if study.scale == CUSTOM]
    if len(custom) == len(found):
        parts.append(
            "No run at `small` or `paper` scale is recorded. `askfirst experiment headline` makes the first.\n"
        )
    for study in (study for study in found if study.scale != CUSTOM):
        parts.append(f"## {escape_markdown(study.title)}\n")
        parts += [to_markdown(table) for table in _tables(study) if table.rows]
        commands = "".join(f"# {n}\n{command(claim, study, where)}\n" for n, claim in enumerate(CLAIMS, 1))
        parts.append("### Commands that would settle each claim\n")
        parts.append("Each runs every order with three seeds. Add `--dry-run` to see how long it would take.\n")
        parts.append(f"```sh\n{commands}```\n")
    for study in custom:
        parts.append(f"## {escape_markdown(study.title)}\n")
        tables = [run_tables.summary(study), beside_default(study), *_streams(study), *_provenance(study)]
        parts += [to_markdown(table) for table in tables if table.rows]
    if pairs := retention.pairs(*found):
        parts.append("## The forgetting guard\n\nEvery run above that had the guard on counts here.\n")
        parts.append(to_markdown(retention.agreement(pairs)))
    return "\n".join(parts)


def headline_plot(folder: Path) -> bytes | None:
    """The main methods' curves as SVG, from the stream that most of them have learned."""
    main = {published.finetune(), published.lamol(), published.aqf_rq(), published.multitask(), default_variant()}
    streams = [
        [result for result in study.select(order=order) if result.variant in main]
        for study in studies(read_results(folder))
        for order in study.orders
        if study.scale != CUSTOM and order in published.ORDERS
    ]
    fullest = max(streams, key=lambda results: len({result.variant for result in results}), default=[])
    return plots.curves(fullest).files["svg"] if fullest else None


def _tables(study: Study) -> Iterator[Table]:
    yield run_tables.summary(study)
    yield beside_default(study)
    yield _claims(study)
    # With one order the paper's wide tables would hold little but "not run".
    yield from (
        paper_tables(study) if len(set(study.orders) & set(published.ORDERS)) > 1 else filter(None, [table2(study)])
    )
    yield from _streams(study)
    yield run_tables.untrained(study)
    yield from _provenance(study)


def _provenance(study: Study) -> Iterator[Table]:
    yield provenance.origin(study)
    settings, usual = provenance.settings(study), Settings().model_dump()
    rows = [row for row in settings.rows if row[1] != str(usual[str(row[0])])]
    yield replace(settings, title="Settings that are not the defaults of learn", rows=rows)


def _streams(study: Study) -> Iterator[Table]:
    for order in (order for order in study.orders if len(order) > 1):
        for build in (run_tables.score_matrices, run_tables.replay, run_tables.watched):
            table = build(study.select(order=order))
            yield replace(table, title=f"{table.title}: {spell_order(order)}")


def _claims(study: Study) -> Table:
    rows: list[list[Cell]] = []
    for number, claim in enumerate(CLAIMS, 1):
        found = judge(claim, study)
        difference = Figure(found.difference, None, found.published)
        rows.append([number, claim.statement, found.word, difference, found.orders, found.seeds])
    columns = ["No.", "Claim", "Here", "Difference", "Orders", "Seeds"]
    return Table("claims", "The paper's claims", columns, rows, f"{_RULE} {study.beside}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m askfirst.report.results_page", description="Generate the page.")
    parser.add_argument("results", type=Path, help="a folder with result files at any depth")
    parser.add_argument("page", type=Path, help="the Markdown file to write; a plot is written beside it")
    arguments = parser.parse_args()
    try:
        write_text(arguments.page, results_page(arguments.results))
        if plot := headline_plot(arguments.results):
            write_text(arguments.page.with_suffix(".svg"), plot.decode())
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
