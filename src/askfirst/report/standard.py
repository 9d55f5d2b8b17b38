"""Tables of the standard benchmark of continual learning, with what others have published on it."""

from collections.abc import Sequence

from askfirst.experiments.definition import read_experiment
from askfirst.records import mean_score
from askfirst.report.paper_tables import SEEDS_NOTE
from askfirst.report.study import Result, Study, grouped
from askfirst.report.table import Cell, Figure, Table

_TRAIN_ROWS, _TEST_ROWS = 1000, 500
_PUBLISHED: list[list[Cell]] = [
    ["T5-large, 770M parameters", "fine-tuning", 28.5],
    ["T5-large, 770M parameters", "O-LoRA (Wang et al. 2023)", 75.8],
    ["T5-large, 770M parameters", "multitask", 80.0],
    ["Qwen3-0.6B", "O-LoRA", 59.4],
    ["Qwen3-0.6B", "SSR, which replays samples that it writes", 68.4],
    ["Qwen3-0.6B", "FOREVER, which stores 2% of the data", 72.9],
    ["Qwen3-0.6B", "multitask", 77.4],
]
_OTHERS_NOTE = (
    "These are other, larger models with other test sets, so compare only the gaps between methods. The figures are "
    "second-hand: they are quoted from the O-LoRA and FOREVER papers, and were not checked against those."
)


def standard_tables(found: Sequence[Study]) -> list[Table]:
    """Our final averages in each order of the four tasks, and then the published ones. Empty if none was run."""
    orders = [tuple(order) for order in read_experiment("standard-4").blocks[0].orders]
    rows: list[list[Cell]] = []
    for study in (study for study in found if not str(study.stream)):
        found_here = [result for result in study.results if any(map(result.follows, orders)) and _is_whole(result)]
        for variant, same in grouped(found_here, lambda result: result.variant).items():
            runs = [[result for result in same if result.follows(order)] for order in orders]
            how = max(stage.epochs for stage in same[0].stages), ", ".join(str(len(own)) for own in runs)
            rows.append([study.base, str(variant), *how, *(Figure.of(r.final for r in own) for own in runs)])
            if all(result.stages[-1].weights_alone for result in same):
                alone = (Figure.of(mean_score(r.stages[-1].scores_of_weights) for r in own) for own in runs)
                rows.append([study.base, f"{variant}, weights alone", *how, *alone])
    if not rows:
        return []
    columns = ["Base", "Method", "Epochs", "Seeds", *(f"Order {number}" for number in range(1, len(orders) + 1))]
    note = f"Final averages over DBpedia, Amazon, Yahoo and AG News, from {_TRAIN_ROWS:,} examples each. {SEEDS_NOTE}"
    ours = Table("standard", "The standard benchmark of four tasks", columns, rows, note)
    heads = ["Base", "Method", "Final average"]
    return [ours, Table("others", "Published on it, with other models", heads, _PUBLISHED, _OTHERS_NOTE)]


def _is_whole(result: Result) -> bool:
    """Whether the run was trained and tested on all the benchmark's rows."""
    limits = [(stage.settings.limit, stage.settings.test_limit) for stage in result.stages]
    return all((train or _TRAIN_ROWS) >= _TRAIN_ROWS and (test or _TEST_ROWS) >= _TEST_ROWS for train, test in limits)
