"""The page's main tables, which set runs of any scale beside the paper's figures."""

from collections.abc import Sequence
from statistics import fmean

from askfirst.records import known_mean
from askfirst.research.experiments import published
from askfirst.research.experiments.variants import Variant
from askfirst.research.report.paper_tables import SEEDS_NOTE, STAND_IN_NOTE
from askfirst.research.report.run_tables import measured_figure
from askfirst.research.report.study import Order, Study, grouped, spell_order
from askfirst.research.report.table import Cell, Figure, Table
from askfirst.research.report.transfer import forgetting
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


def final_scores(study: Study, order: Order) -> Table:
    """A table of each method's scores at the end of one order."""
    rows: list[list[Cell]] = []
    for variant, same in grouped(study.select(order=order), lambda result: result.variant).items():
        scores = [known_mean(result.stages[-1].scores.get(task) for result in same) for task in order]
        final = measured_figure((result.final for result in same), published.final_average(variant, order))
        passes = round(fmean(sum(stage.passes for stage in result.stages) for result in same))
        rows.append(
            [str(variant), len(same), *scores, final, measured_figure(forgetting(r.stages) for r in same), passes]
        )
        if all(result.stages[-1].weights_alone for result in same):
            scores = [known_mean(result.stages[-1].scores_of_weights.get(task) for result in same) for task in order]
            final = measured_figure(result.final_of_weights for result in same)
            rows.append([f"{variant}, weights alone", len(same), *scores, final, None, passes])
    theirs = any(published.final_average(result.variant, order) for result in study.select(order=order))
    note = f"{study.beside if theirs else ''} {SEEDS_NOTE if any(row[1] != 1 for row in rows) else ''}".strip()
    columns = ["Method", "Seeds", *order, "Final average", "Forgetting", "Example passes"]
    return Table("final", f"After {spell_order(order)}", columns, rows, note)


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
