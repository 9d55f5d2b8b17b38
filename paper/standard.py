"""Tables of the standard benchmark of continual learning, with what others have published on it."""

from collections.abc import Sequence

from askfirst.research.experiments.definition import read_experiment
from askfirst.research.report.paper_tables import SEEDS_NOTE
from askfirst.research.report.study import Result, Study, grouped
from askfirst.research.report.table import Cell, Figure, Table

_TRAIN_ROWS, _TEST_ROWS = 1000, 500
_PUBLISHED: list[list[Cell]] = [
    ["T5-large, 770M parameters", "O-LoRA (Wang et al. 2023)", 75.8],
    ["T5-large, 770M parameters", "multitask", 80.3],
    ["Qwen3-0.6B", "O-LoRA", 59.4],
    ["Qwen3-0.6B", "SSR, which replays samples that it writes", 68.4],
    ["Qwen3-0.6B", "FOREVER, which stores 2% of the data", 72.9],
    ["Qwen3-0.6B", "multitask", 77.4],
]
_OTHERS_NOTE = (
    "These are other, larger models with other test sets, so compare only the gaps between methods. The figures are "
    "second-hand: Qwen's are from the FOREVER paper, and none was checked against its original."
)


def standard_tables(found: Sequence[Study]) -> list[Table]:
    """Our final averages in each order of the four tasks, and then the published ones. Empty if none was run."""
    orders = [tuple(order) for order in read_experiment("standard-4").blocks[0].orders]
    rows: list[list[Cell]] = []
    for study in (study for study in found if not str(study.stream)):
        found_here = [one for one in study.results if any(map(one.follows, orders)) and _has_every_row(one)]
        for variant, same in grouped(found_here, lambda result: result.variant).items():
            runs = [[result for result in same if result.follows(order)] for order in orders]
            epochs, seeds = max(stage.epochs for stage in same[0].stages), ", ".join(str(len(own)) for own in runs)
            rows.append([study.base, str(variant), epochs, seeds, *(Figure.of(r.final for r in own) for own in runs)])
            if all(result.stages[-1].weights_alone for result in same):
                alone = (Figure.of(r.final_of_weights for r in own) for own in runs)
                rows.append([study.base, f"{variant}, weights alone", epochs, seeds, *alone])
    if not rows:
        return []
    columns = ["Base", "Method", "Epochs", "Seeds", *(f"Order {number}" for number in range(1, len(orders) + 1))]
    note = (
        f"Final averages over DBpedia, Amazon, Yahoo and AG News, from {_TRAIN_ROWS:,} examples each. Each is tested "
        f"on {_TEST_ROWS} rows, fewer than published scores are, which alone moves an average by about a point. "
        f"Multitask learning has no order, so one run fills its row. {SEEDS_NOTE}"
    )
    ours = Table("standard", "The standard benchmark of four tasks", columns, rows, note)
    heads = ["Base", "Method", "Final average"]
    return [ours, Table("others", "Published on it, with other models", heads, _PUBLISHED, _OTHERS_NOTE)]


def _has_every_row(result: Result) -> bool:
    """Whether the run was trained and tested on all the benchmark's rows. The small scale's limits cut none."""
    limits = [(stage.settings.limit, stage.settings.test_limit) for stage in result.stages]
    return all((train or _TRAIN_ROWS) >= _TRAIN_ROWS and (test or _TEST_ROWS) >= _TEST_ROWS for train, test in limits)
