"""The paper's tables, filled with our figures beside its own. Each appears once some run belongs in it."""

from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev

from askfirst.records import known_mean
from askfirst.research.experiments import published
from askfirst.research.experiments.published import ORDERS, TRIO, Row
from askfirst.research.experiments.variants import Variant
from askfirst.research.report.study import Order, Result, Study
from askfirst.research.report.table import Cell, Figure, Table

_ORDER_HEADS = [" ".join(order).upper() for order in ORDERS]
SEEDS_NOTE = "± is the standard deviation over seeds."
STAND_IN_NOTE = (
    "squad.split is SQuAD's dev file split by article, while the published figure is for the whole of SQuAD."
)


def paper_tables(study: Study) -> list[Table]:
    if str(study.stream):
        # The paper has neither dev scores nor blurred streams.
        return []
    return [table for build in (_table2, _table3, _table4, _table5, _rq_gain) if (table := build(study))]


def _table2(study: Study) -> Table | None:
    singles = {r.order[0] for r in study.results if len(r.order) == 1 and published.final_average(r.variant, r.order)}
    if not singles:
        return None
    stand_ins = {task: name for name, task in published.STAND_INS.items() if name in singles}
    seeds, rows = sorted({result.seed for result in study.results}), list[list[Cell]]()
    for task, theirs in published.TABLE2.items():
        name = stand_ins.get(task, task)
        rows.append([name, *(Figure.of((study.alone(f, s).get(name) for s in seeds), theirs[f]) for f in theirs)])
    note = f"{SEEDS_NOTE} {STAND_IN_NOTE if stand_ins else ''}"
    return _table(study, "table2", "Table 2: each task learned alone", ["Task", "bcqa", "bqca"], rows, note)


def _table3(study: Study) -> Table | None:
    ours = dict.fromkeys(result.variant for result in study.select() if sorted(result.order) == sorted(TRIO))
    rows = published.TABLE3 | {v: None for v in ours if v not in published.TABLE3 | published.TABLE5}
    if not ours.keys() & rows.keys():
        return None
    note = f"{SEEDS_NOTE} Avg. and Std. are over the orders run; the published ones are over all six, as printed."
    title = "Table 3: final average on SST, SRL and WOZ in each order"
    return _table(study, "table3", title, ["Method", *_ORDER_HEADS, "Avg.", "Std."], _by_order(study, rows), note)


def _table5(study: Study) -> Table | None:
    if not any(study.select(v, order) for v in published.TABLE5 if v not in published.TABLE3 for order in ORDERS):
        return None
    rows = [row[:-1] for row in _by_order(study, published.TABLE5)]
    title = "Table 5: each baseline with the question last (bcqa) and first (bqca)"
    note = f"{SEEDS_NOTE} Avg. is over the orders that were run; the published one is over all six."
    return _table(study, "table5", title, ["Method", *_ORDER_HEADS, "Avg."], rows, note)


def _by_order(study: Study, rows: Mapping[Variant, Row | None]) -> list[list[Cell]]:
    made: list[list[Cell]] = []
    for variant, theirs in rows.items():
        results = [study.select(variant, order) for order in ORDERS]
        mean, deviation = (theirs.mean, theirs.deviation) if theirs else (None, None)
        if (theirs and not theirs.orders) or any(result.joint for result in results[0]):
            made.append([str(variant), *[""] * len(ORDERS), Figure.of((r.final for r in results[0]), mean), ""])
            continue
        cells = [
            Figure.of((result.final for result in same), published.final_average(variant, order))
            for order, same in zip(ORDERS, results, strict=True)
        ]
        means = [cell.value for cell in cells if isinstance(cell.value, float)]
        spread = pstdev(means) if len(means) > 1 else "n/a" if means else None
        made.append([str(variant), *cells, Figure(known_mean(means), None, mean), Figure(spread, None, deviation)])
    return made


def _table4(study: Study) -> Table | None:
    if not any(study.select(variant, order) for variant in published.TABLE4 for order in ORDERS):
        return None
    rows: list[list[Cell]] = []
    for variant, printed in published.TABLE4.items():
        pairs = zip(ORDERS, printed.split(), strict=True)
        rows.append([str(variant), *(Figure(_make_up(study.select(variant, o), o), None, p) for o, p in pairs)])
    note = (
        "Well-formed samples before any top-up, averaged over seeds. From the common token (G), first task : second "
        "task. From task tokens (T), the first task's corresponding : not / the second task's not : corresponding."
    )
    title = "Table 4: what was replayed with the third task"
    return _table(study, "table4", title, ["Method", *_ORDER_HEADS], rows, note)


def _make_up(results: Sequence[Result], order: Order) -> str | None:
    if not results:
        return None
    first, second = ([result.stages[-1].replay[task] for result in results] for task in order[:2])
    formed = [round(fmean(count.first_round for count in counts)) for counts in (first, second)]
    if results[0].variant.begin == "gen":
        return f"{formed[0]}:{formed[1]}"
    if any(count.first_round and count.corresponding is None for count in first + second):
        return "cannot tell"
    right = [round(fmean(count.corresponding or 0 for count in counts)) for counts in (first, second)]
    return f"{right[0]}:{formed[0] - right[0]}/{formed[1] - right[1]}:{right[1]}"


def _rq_gain(study: Study) -> Table | None:
    rows: list[list[Cell]] = []
    for begin, theirs in published.RQ_GAIN.items():
        full, plain = published.aqf_rq(begin), published.lamol(begin, format="bqca")
        gains = [gain for order in ORDERS for gain in study.leads(full, plain, order)]
        rows.append([begin, len(gains), Figure.of(gains, theirs)])
    if not any(row[1] for row in rows):
        return None
    note = "aqf-rq less lamol bqca, at γ = 0.2. ± is the standard deviation over orders and seeds."
    if study.objective != "paper":
        note += " Only the paper objective isolates this gain."
    title = "Section 6: the gain from replaying questions"
    return _table(study, "rq-gain", title, ["Begin token", "Pairs of runs", "Gain"], rows, note)


def _table(study: Study, name: str, title: str, columns: list[str], rows: list[list[Cell]], note: str) -> Table:
    return Table(name, title, columns, rows, f"{study.beside} {note}".strip(), study.scale == "paper")
