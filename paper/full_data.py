"""The paper's widest leads, judged only by runs that had all of their tasks' data."""

from collections.abc import Sequence
from dataclasses import replace

from askfirst.research.report.study import Result, Study, spell_order
from askfirst.research.report.table import Cell, Figure, Table
from paper.claims import WIDEST_LEADS
from paper.verdicts import ONE_SEED_MARGIN, best_for

_NOTE = (
    "A difference favours the claim when positive, and the published one is in brackets. That comes from GPT-2 after "
    "nine epochs, and for SQuAD from ten times the rows of squad.split. One seed can show a gap of many points, but "
    f"not its exact size, and within {ONE_SEED_MARGIN:g} points not even its sign, so a lead just past that is weak "
    "evidence. Nor does it speak for another base, order or number of epochs."
)


def with_all_data(study: Study) -> list[Result]:
    """The runs in which no stage had a limit on its training or test examples."""
    return [
        r for r in study.results if not any(stage.settings.limit or stage.settings.test_limit for stage in r.stages)
    ]


def widest_leads(found: Sequence[Study]) -> Table:
    """A verdict on each of those leads, or no rows if there is no study of the paper's streams."""
    usual = [study for study in found if not str(study.stream)]
    whole = [replace(study, results=with_all_data(study)) for study in usual]
    rows: list[list[Cell]] = []
    for claim in WIDEST_LEADS if whole else ():
        verdict, [order] = best_for(claim, whole), claim.orders
        runs = verdict.study.select(next(iter(claim.terms)), order) if verdict.seeds else []
        how = f"{verdict.study.base}, epochs: {runs[0].stages[0].epochs}" if runs else ""
        difference = Figure(verdict.difference, None, verdict.published)
        rows.append([claim.statement, spell_order(order), verdict.word, difference, how, verdict.seeds])
    columns = ["Claim", "Tasks", "Here", "Difference", "Trained", "Seeds"]
    return Table("widest-leads", "The paper's widest leads, on all the data", columns, rows, _NOTE)
