"""The report of one model, for its owner: what it knows, how well, and what each stage changed."""

from askfirst.records import StageRecord, duration
from askfirst.research.report import plots, provenance, retention, run_tables
from askfirst.research.report.sections import Section, filled
from askfirst.research.report.study import Study
from askfirst.research.report.table import Cell, Table

_OF_A_MEMORY = ("method", "encoder", "exact_sums", "min_retention", "keep_versions", "limit", "test_limit")
_CONFUSIONS = 10


def owner_sections(study: Study) -> list[Section]:
    [result], settings = study.results, provenance.settings(study)
    stages, last = result.stages, result.stages[-1]
    if not any(stage.epochs for stage in stages):
        settings = Table(
            settings.name, settings.title, settings.columns, [row for row in settings.rows if row[0] in _OF_A_MEMORY]
        )
    today: list[list[Cell]] = [
        [task, score, result.run.metrics.get(task, ""), str(last.coverage.get(task, "no test rows"))]
        for task, score in last.scores.items()
    ]
    curves = [plots.curves([result])] if len(stages) > 1 else []
    replay = [run_tables.replay([result]), run_tables.samples([result]), retention.each_pair(retention.pairs(study))]
    return filled(
        [
            Section(
                "Today",
                [
                    Table("summary", "Scores", ["Task", "Score", "Metric", "Covers"], today),
                    _labels(last),
                    _confusions(last),
                ],
            ),
            Section("Stage by stage", [*curves, _scores(stages), run_tables.watched([result]), _stages(stages)]),
            Section("Replay and the forgetting guard", replay, folded=True),
            Section(
                "Settings, versions and data",
                [provenance.origin(study), settings, provenance.checksums(study)],
                folded=True,
            ),
        ]
    )


def _labels(last: StageRecord) -> Table:
    rows: list[list[Cell]] = [
        [task, label, report.precision.get(label), recall, report.rows.get(label)]
        for task, report in last.label_reports.items()
        for label, recall in report.recall.items()
    ]
    note = "Precision is the share of a label's answers that are right, and recall the share of its rows that get it."
    return Table("labels", "Each label", ["Task", "Label", "Precision", "Recall", "Test rows"], rows, note)


def _confusions(last: StageRecord) -> Table:
    rows: list[list[Cell]] = [
        [task, *one] for task, report in last.label_reports.items() for one in report.confusions[:_CONFUSIONS]
    ]
    return Table("confusions", "Commonest confusions", ["Task", "True label", "Answered", "Times"], rows)


def _scores(stages: list[StageRecord]) -> Table:
    rows: list[list[Cell]] = []
    for task in dict.fromkeys(task for stage in stages for task in stage.scores):
        before = None
        for number, stage in enumerate(stages, 1):
            if (score := stage.scores.get(task)) is not None:
                covered, alone = stage.coverage.get(task), stage.weights_alone.get(task, "")
                change = score - before[0] if before and before[1] == covered else ""
                rows.append([task, f"{number}. {stage.task}", score, change, str(covered or ""), alone])
                before = score, covered
    width = 5 + any(row[-1] != "" for row in rows)
    columns = ["Task", "After", "Score", "Change", "Covers", "Weights alone"][:width]
    note = "A change is given only between scores on the same rows. `askfirst eval --all-versions` compares the others."
    return Table("scores", "Scores after each stage", columns, [row[:width] for row in rows], note)


def _stages(stages: list[StageRecord]) -> Table:
    rows: list[list[Cell]] = [
        [
            f"{number}. {stage.task}",
            stage.date[:10],
            ", ".join(stage.checksums),
            stage.examples,
            duration(stage.seconds),
        ]
        for number, stage in enumerate(stages, 1)
    ]
    return Table("stages", "Stages", ["Stage", "Date", "Files", "Rows", "Time"], rows)
