"""What a report holds, in order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from askfirst.report import plots, provenance, retention, run_tables
from askfirst.report.comparison import beside_default
from askfirst.report.paper_tables import paper_tables
from askfirst.report.plots import Plot
from askfirst.report.study import Result, Study, spell_order
from askfirst.report.table import Table

_MOST_ORDERS_UNFOLDED = 2


@dataclass(frozen=True)
class Section:
    """`prefix` sets its files' names apart from those of other sections."""

    title: str
    blocks: list[Table | Plot]
    prefix: str = ""
    folded: bool = False


def sections(study: Study) -> list[Section]:
    made = [
        Section("Overview", _filled([run_tables.summary(study), beside_default(study), run_tables.untrained(study)])),
        Section("The paper's tables", _filled(paper_tables(study))),
    ]
    folded = len(study.orders) > _MOST_ORDERS_UNFOLDED
    for order in study.orders:
        made.append(Section(spell_order(order), _of_one_order(study.select(order=order)), "-".join(order), folded))
    pairs = retention.pairs(study)
    scatter = [plots.guard_scatter(pairs)] if len(retention.measured(pairs)[0]) > 1 else []
    made.append(
        Section("The forgetting guard", _filled([retention.agreement(pairs), *scatter, retention.each_pair(pairs)]))
    )
    facts = [provenance.origin(study), provenance.settings(study), provenance.checksums(study)]
    made.append(Section("Settings, versions and data", _filled(facts)))
    return [section for section in made if section.blocks]


def _of_one_order(results: Sequence[Result]) -> list[Table | Plot]:
    several_tasks = len(results[0].order) > 1
    several_points = any(len(result.stages) > 1 or len(result.stages[0].epoch_scores) > 1 for result in results)
    drawn = [plots.heat_maps(results)] if several_tasks else []
    drawn += [plots.curves(results)] if several_points else []
    builders = (
        run_tables.score_matrices,
        run_tables.rescored,
        run_tables.labels,
        run_tables.recall,
        run_tables.watched,
        run_tables.replay,
        run_tables.samples,
        run_tables.stages,
    )
    return _filled([*drawn, *(build(results) for build in builders)])


def _filled(blocks: Iterable[Table | Plot]) -> list[Table | Plot]:
    return [block for block in blocks if isinstance(block, Plot) or block.rows]
