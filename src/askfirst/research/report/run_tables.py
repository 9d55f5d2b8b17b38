"""The tables that describe runs, whatever their tasks. A table with no rows is left out of a report."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from askfirst.records import StageRecord, duration, known_mean, mean_score
from askfirst.research.experiments import published
from askfirst.research.experiments.variants import variant_of
from askfirst.research.report.paper_tables import STAND_IN_NOTE
from askfirst.research.report.study import Result, Study, grouped, spell_order
from askfirst.research.report.table import Cell, Figure, Table
from askfirst.research.report.transfer import backward_transfer, forgetting, forward_transfer

_CONFUSIONS = 5


def summary(study: Study) -> Table:
    rows: list[list[Cell]] = []
    for (tasks, variant), same in grouped(study.results, lambda r: (tuple(sorted(r.order)), r.variant)).items():
        orders = {result.order for result in same}
        spelled = " + ".join(same[0].order) if same[0].joint else spell_order(same[0].order)
        theirs = known_mean(published.final_average(variant, result.order) for result in same)
        rows.append(
            [
                spelled if len(orders) == 1 else f"{', '.join(tasks)} in {len(orders)} orders",
                str(variant),
                len(same),
                measured_figure((result.final for result in same), theirs),
                measured_figure(forgetting(result.stages) for result in same),
                measured_figure(backward_transfer(result.stages) for result in same),
                measured_figure(
                    forward_transfer(r.stages, study.alone(variant.format, r.seed, variant.other)) for r in same
                ),
                duration(fmean(sum(stage.seconds for stage in result.stages) for result in same)),
            ]
        )
    notes = [
        study.beside if any(published.final_average(r.variant, r.order) for r in study.results) else "",
        STAND_IN_NOTE if any(result.order[0] in published.STAND_INS for result in study.results) else "",
        "T begins a sample with its task's token, G with the common one, and γ is the share of replay.",
        "± is the standard deviation over orders and seeds." if any(row[2] != 1 for row in rows) else "",
        "Forward transfer needs each later task learned alone, by finetune in the same format.",
        f"Runs left out because a newer or fuller one repeats them: {study.repeats}." if study.repeats else "",
    ]
    columns = ["Tasks", "Method", "Runs", "Final average", "Forgetting", "Backward transfer", "Forward transfer"]
    note = " ".join(filter(None, notes))
    return Table("summary", "Summary", [*columns, "Time a run"], rows, note, study.scale == "paper")


def untrained(study: Study) -> Table:
    scores = {(r.variant.format, task, r.seed): score for r in study.results for task, score in r.run.untrained.items()}
    tasks = list(dict.fromkeys(task for _, task, _ in scores))
    rows: list[list[Cell]] = [
        [format, *(Figure.of(scores[key] for key in keys if key[1] == task) for task in tasks)]
        for format, keys in grouped(scores, lambda key: key[0]).items()
    ]
    return Table("untrained", "The base model before any training", ["Format", *tasks], rows)


def score_matrices(results: Sequence[Result]) -> Table:
    tasks, rows = tasks_of(results), list[list[Cell]]()
    for result in results:
        for stage in result.stages:
            scores = [stage.scores.get(task, "") for task in tasks]
            rows.append([str(result.variant), result.seed, stage.task, *scores, mean_score(stage.scores)])
            if stage.weights_alone:
                alone = stage.scores_of_weights
                scores = [alone.get(task, "") for task in tasks]
                rows.append([f"{result.variant}, weights alone", result.seed, stage.task, *scores, mean_score(alone)])
    heads = [f"{task} ({results[0].run.metrics[task]})" for task in tasks]
    return Table("scores", "Scores after each stage", ["Method", "Seed", "After", *heads, "Mean"], rows)


def coverage(results: Sequence[Result]) -> Table:
    """A table of what each score rests on, with a row for each stage that differs between the runs."""
    tasks = tasks_of(results)
    found = dict.fromkeys(
        (str(number), stage.task, *(str(stage.coverage.get(task, "")) for task in tasks))
        for result in results
        for number, stage in enumerate(result.stages, 1)
        if stage.coverage
    )
    note = "Scores that cover different rows, as when a task is extended, cannot be compared."
    return Table("coverage", "What each score covers", ["Stage", "After", *tasks], [list(row) for row in found], note)


def rescored(results: Sequence[Result]) -> Table:
    tasks = tasks_of(results)
    rows: list[list[Cell]] = [
        [str(result.variant), result.seed, metric, stage.task, *(scores.get(task, "") for task in tasks)]
        for result in results
        for metric, matrix in result.run.rescored.items()
        for stage, scores in zip(result.stages, matrix, strict=True)
    ]
    return Table("rescored", "The same answers by other metrics", ["Method", "Seed", "Metric", "After", *tasks], rows)


def replay(results: Sequence[Result]) -> Table:
    rows: list[list[Cell]] = [
        [
            *(str(result.variant), result.seed, stage.task, task, count.asked, count.generated, count.kept),
            count.first_round if count.generated or count.first_round else None,
            "cannot tell" if count.first_round and count.corresponding is None else count.corresponding,
        ]
        for result in results
        for stage in result.stages
        for task, count in stage.replay.items()
    ]
    columns = ["Method", "Seed", "Learning", "Old task", "Asked", "Generated", "Kept"]
    columns += ["Well formed at first", "Corresponding"]
    note = (
        "The last two columns count the first round, before any top-up. "
        "A sample corresponds when its question belongs to the task whose token began it."
    )
    return Table("replay", "What the replay was made of", columns, rows, note)


def labels(results: Sequence[Result]) -> Table:
    rows: list[list[Cell]] = [
        [
            *(str(result.variant), result.seed, task, report.macro_f1),
            "; ".join(f"{true} as {said} ({count})" for true, said, count in report.confusions[:_CONFUSIONS]),
        ]
        for result in results
        for task, report in result.stages[-1].label_reports.items()
    ]
    columns = ["Method", "Seed", "Task", "Macro-F1", "Commonest confusions"]
    return Table("labels", "Tasks with labels, after the last stage", columns, rows)


def recall(results: Sequence[Result]) -> Table:
    """A table of each label's recall. Labels are the rows, because a task may have hundreds."""
    reports = [result.stages[-1].label_reports for result in results]
    known = dict.fromkeys((task, label) for found in reports for task in found for label in found[task].recall)
    rows: list[list[Cell]] = [
        [task, label, *(found[task].recall.get(label) if task in found else None for found in reports)]
        for task, label in known
    ]
    several = len({result.seed for result in results}) > 1
    heads = [f"{result.variant}, seed {result.seed}" if several else str(result.variant) for result in results]
    return Table("recall", "Recall of each label, after the last stage", ["Task", "Label", *heads], rows)


def watched(results: Sequence[Result]) -> Table:
    rows: list[list[Cell]] = [
        [str(result.variant), stage.task, task, *scores]
        for result in results
        for stage in result.stages
        for task, scores in stage.watched.items()
    ]
    return Table("watched", "Watched tasks", ["Method", "Learning", "Task", "Before", "After"], rows)


def stages(results: Sequence[Result]) -> Table:
    rows: list[list[Cell]] = [
        [
            *(str(result.variant), result.seed, _spell_stage(stage, result), stage.date[:10]),
            *(stage.examples, stage.truncated),
            *(stage.epochs, Figure(f"{stage.loss:.3f}"), known_mean(stage.copied.values())),
            *(duration(stage.training_seconds), duration(stage.seconds)),
        ]
        for result in results
        for stage in result.stages
    ]
    columns = ["Method", "Seed", "Stage", "Date", "Examples", "Cut short", "Epochs", "Loss", "Recites %", "Training"]
    note = "Recites is the share of the guard's samples that copy a training input. In all adds replay and scoring."
    return Table("stages", "Stages and time", [*columns, "In all"], rows, note)


def samples(results: Sequence[Result]) -> Table:
    """A table of samples that the model wrote, from the first seed of each method that has any."""
    firsts = [same[0] for same in grouped((r for r in results if r.samples), lambda r: r.variant).values()]
    rows = [
        [str(result.variant), sample.when, sample.task, sample.question, sample.context, sample.answer]
        for result in firsts
        for sample in result.samples
    ]
    columns = ["Method", "Use", "Task", "Question", "Context", "Answer"]
    return Table("samples", "Samples that the model wrote", columns, rows)


def tasks_of(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(task for result in results for task in result.order))


def _spell_stage(stage: StageRecord, result: Result) -> str:
    """A stage's task, with its method if the model later changed to another."""
    own = variant_of(stage.settings)
    return stage.task if own == variant_of(result.stages[-1].settings) else f"{stage.task}, by {own}"


def measured_figure(values: Iterable[float | None], theirs: float | None = None) -> Figure | None:
    """The values' mean and spread, or None where the measure does not apply, so that it is not shown as not run."""
    figure = Figure.of(values, theirs)
    return None if figure.value is None else figure
