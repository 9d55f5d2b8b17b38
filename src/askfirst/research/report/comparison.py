"""The table that compares each method with the default, seed by seed."""

from collections import Counter

from askfirst.research.experiments.variants import default_variant
from askfirst.research.report.study import Result, Study, grouped, spell_order
from askfirst.research.report.table import Cell, Figure, Table, text

_NOTE = (
    "A difference is from that method with the same order and seed, ± its standard deviation. Passes count "
    "each time that a sample is trained on. Both they and the samples generated are means over seeds, for a whole run."
)


def beside_default(study: Study) -> Table:
    """Each method beside the default, or beside the default without its label memory if that has more runs."""
    runs = Counter(result.variant._replace(other="") for result in study.results)
    default = max(
        default_variant(), default_variant()._replace(method="aqf-rq-plus"), key=lambda variant: runs[variant]
    )
    mixed = len(set(map(_hardware, study.results))) > 1
    rows: list[list[Cell]] = []
    for order in study.orders:
        methods = grouped(study.select(order=order), lambda result: result.variant)
        bases = [variant for variant in methods if variant._replace(other="") == default]
        for variant, same in methods.items() if bases and len(methods) > 1 else ():
            stages = [stage for result in same for stage in result.stages]
            replayed = sum(stage.passes - stage.epochs * stage.examples for stage in stages)
            generated = sum(count.generated for stage in stages for count in stage.replay.values())
            finals = ", ".join(text(result.final) for result in same)
            lead = "" if variant in bases else Figure.of(study.leads(variant, default, order))
            hardware = ["; ".join(dict.fromkeys(map(_hardware, same)))] if mixed else []
            replay = round(replayed / len(same)), round(generated / len(same))
            rows.append([spell_order(order), str(variant), finals, lead, *replay, *hardware])
    columns = ["Tasks", "Method", "Final average of each seed", "Difference", "Replayed passes", "Samples generated"]
    return Table("beside-default", f"Beside {default}", columns + ["Hardware"] * mixed, rows, _NOTE)


def _hardware(result: Result) -> str:
    return result.stages[-1].hardware.partition(",")[0]
