"""Tables that set runs of any scale beside the paper's figures, and say how long each run was trained."""

from collections.abc import Sequence

from askfirst.research.experiments import published
from askfirst.research.experiments.variants import Variant
from askfirst.research.report.paper_tables import STAND_IN_NOTE
from askfirst.research.report.study import Order, Study, grouped, spell_order
from askfirst.research.report.table import Cell, Figure, Table
from paper.full_data import with_all_data

_PAPER_METHODS = published.finetune(), published.lamol(), published.aqf_rq(), published.multitask()


def full_size(found: Sequence[Study]) -> Table:
    """A table of the paper's three tasks learned by GPT-2 from all their data. In each order, ours come first."""
    ours, rows = dict[Order, list[Variant]](), list[list[Cell]]()
    for study in (study for study in found if study.base == "gpt2" and not str(study.stream)):
        whole = with_all_data(study)
        for (order, variant), same in grouped(whole, lambda result: (result.order, result.variant)).items():
            if order in published.ORDERS:
                ours.setdefault(order, []).append(variant)
                how = f"askfirst, {study.objective} objective", same[0].stages[0].epochs, len(same)
                rows.append([spell_order(order), str(variant), *how, Figure.of(result.final for result in same)])
    for order, variants in ours.items():
        # A run of our own recipe has no published twin, so the paper's main methods stand in.
        twins = [variant for variant in variants if published.final_average(variant, order) is not None]
        for variant in dict.fromkeys(twins if twins == variants else [*twins, *_PAPER_METHODS]):
            rows.append([spell_order(order), str(variant), "the paper", 9, "", published.final_average(variant, order)])
    rows.sort(key=lambda row: str(row[0]))
    columns = ["Tasks", "Method", "Run by", "Epochs", "Seeds", "Final average"]
    note = "Every row is GPT-2 with all the data. Settings differ, so a lead of a point or two may mean nothing."
    return Table("full-size", "At full size, beside the paper", columns, rows, note)


def learned_alone(found: Sequence[Study]) -> Table:
    """A table of single tasks learned by plain fine-tuning in each format, beside the paper's Table 2."""
    rows: list[list[Cell]] = []
    for study in (study for study in found if not str(study.stream)):
        singles = [result for result in study.results if len(result.order) == 1 and result.variant.method == "finetune"]
        for (task, other), same in grouped(singles, lambda result: (result.order[0], result.variant.other)).items():
            if theirs := published.TABLE2.get(published.STAND_INS.get(task, task)):
                scores = [Figure.of((r.final for r in same if r.variant.format == f), theirs[f]) for f in theirs]
                stage, settings = same[0].stages[0], f"{study.scale} {other}".strip()
                rows.append([task, study.base, settings, stage.examples, stage.epochs, *scores])
    columns = ["Task", "Base", "Scale", "Examples", "Epochs", "Question last (bcqa)", "Question first (bqca)"]
    note = f"The paper's Table 2 is in brackets, and is comparable only at the paper scale. {STAND_IN_NOTE}"
    return Table("alone", "Each task learned alone", columns, sorted(rows, key=lambda row: str(row[0])), note)
