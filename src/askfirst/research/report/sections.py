"""The sections of the HTML report, and the tables and plots in each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from askfirst.research.report import plots, provenance, retention, run_tables
from askfirst.research.report.comparison import beside_default
from askfirst.research.report.paper_tables import paper_tables
from askfirst.research.report.plots import Plot
from askfirst.research.report.study import Result, Study, spell_order
from askfirst.research.report.table import Table

_MOST_ORDERS_UNFOLDED = 2


@dataclass(frozen=True)
class Section:
    """A titled group of tables and plots. The names of their files begin with `prefix`."""

    title: str
    blocks: Sequence[Table | Plot]
    prefix: str = ""
    folded: bool = False


def sections(study: Study) -> list[Section]:
    folded, pairs = len(study.orders) > _MOST_ORDERS_UNFOLDED, retention.pairs(study)
    scatter = [plots.guard_scatter(pairs)] if len(retention.measured(pairs)[0]) > 1 else []
    facts = [provenance.origin(study), provenance.settings(study), provenance.checksums(study)]
    made = [
        Section("Overview", [run_tables.summary(study), beside_default(study), run_tables.untrained(study)]),
        Section("The paper's tables", paper_tables(study)),
        *(Section(spell_order(o), _of_one_order(study.select(order=o)), "-".join(o), folded) for o in study.orders),
        Section("The forgetting guard", [retention.agreement(pairs), *scatter, retention.each_pair(pairs)]),
        Section("Settings, versions and data", facts),
    ]
    return filled(made)


def filled(made: Sequence[Section]) -> list[Section]:
    """The sections without their empty tables, and without those that have nothing else."""
    left = (replace(one, blocks=[b for b in one.blocks if isinstance(b, Plot) or b.rows]) for one in made)
    return [section for section in left if section.blocks]


def _of_one_order(results: Sequence[Result]) -> list[Table | Plot]:
    several_tasks = len(results[0].order) > 1
    several_points = any(len(result.stages) > 1 or len(result.stages[0].epoch_scores) > 1 for result in results)
    drawn = [plots.heat_maps(results)] if several_tasks else []
    drawn += [plots.curves(results)] if several_points else []
    builders = (
        run_tables.score_matrices,
        run_tables.coverage,
        run_tables.rescored,
        run_tables.labels,
        run_tables.recall,
        run_tables.watched,
        run_tables.replay,
        run_tables.samples,
        run_tables.stages,
    )
    return [*drawn, *(build(results) for build in builders)]
