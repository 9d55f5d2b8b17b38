"""The table that compares the fused objective with the paper's, seed by seed."""

from collections.abc import Sequence

from askfirst.research.report.study import Study, grouped, spell_order
from askfirst.research.report.table import Cell, Figure, Table


def fused_beside_paper(found: Sequence[Study]) -> Table:
    """A table of the methods that were run under both objectives at the `small` scale."""
    small = {study.objective: study for study in found if study.scale == "small"}
    rows: list[list[Cell]] = []
    theirs = grouped(small["paper"].results, lambda r: (r.order, r.variant)) if len(small) == 2 else {}
    for (order, variant), paper in theirs.items():
        fused = small["fused"].select(variant, order)
        pairs = [(a.final, b.final) for a in fused for b in paper if a.seed == b.seed]
        if known := [(a, b) for a, b in pairs if a is not None and b is not None]:
            means = [Figure.of(side) for side in zip(*known, strict=True)]
            rows.append([spell_order(order), str(variant), len(known), *means, Figure.of(a - b for a, b in known)])
    columns = ["Tasks", "Method", "Seeds", "Fused", "Paper", "Difference"]
    note = "Final averages at the small scale, over the seeds that both have, ± the standard deviation."
    return Table("objectives", "The fused objective against the paper's", columns, rows, note)
