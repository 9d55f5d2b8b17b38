"""The paper's widest leads, judged only by runs that had all of their tasks' data."""

from collections.abc import Sequence
from dataclasses import replace

from askfirst.research.report.claims import WIDEST_LEADS
from askfirst.research.report.study import Study, spell_order
from askfirst.research.report.table import Cell, Figure, Table
from askfirst.research.report.verdicts import ONE_SEED_MARGIN, best_for

_NOTE = (
    "A difference favours the claim when positive, and the published one is in brackets. That comes from GPT-2 after "
    "nine epochs, and for SQuAD from ten times the rows of squad.split. One seed can show a gap of many points, but "
    f"not its exact size, and within {ONE_SEED_MARGIN:g} points not even its sign, so a lead just past that is weak "
    "evidence. Nor does it speak for another base, order or number of epochs."
)


def widest_leads(found: Sequence[Study]) -> Table:
    """A verdict on each of those leads, or no rows if there is no study of the paper's streams."""
    usual = [study for study in found if not str(study.stream)]
    whole = [replace(study, results=[result for result in study.results if result.has_all_data]) for study in usual]
    rows: list[list[Cell]] = []
    for claim in WIDEST_LEADS if whole else ():
        verdict, [order] = best_for(claim, whole), claim.orders
        runs = verdict.study.select(next(iter(claim.terms)), order) if verdict.seeds else []
        how = f"{verdict.study.base}, epochs: {runs[0].stages[0].epochs}" if runs else ""
        difference = Figure(verdict.difference, None, verdict.published)
        rows.append([claim.statement, spell_order(order), verdict.word, difference, how, verdict.seeds])
    columns = ["Claim", "Tasks", "Here", "Difference", "Trained", "Seeds"]
    return Table("widest-leads", "The paper's widest leads, on all the data", columns, rows, _NOTE)
