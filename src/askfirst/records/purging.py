"""Purging: taking a forgotten name out of the places that only happen to spell it, such as a file's path."""

import glob
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from askfirst.data import Example, TaskSource
from askfirst.records import History, Probe, StageRecord, TaskRecord, TestData, tombstone
from askfirst.records.editing import spells

_Value = TypeVar("_Value")
_Row = TypeVar("_Row", Probe, Example)


@dataclass(frozen=True)
class Purge:
    """The `names` that no file may spell."""

    names: Collection[str]

    def of_history(self, history: History) -> History:
        changes = {"tasks": list(map(self._task, history.tasks)), "stages": list(map(self._stage, history.stages))}
        return history.model_copy(update=changes)

    def of_rows(self, rows: Collection[_Row], task: TaskRecord) -> list[_Row]:
        """The probes or real examples that spell no name, but in a question or a label that has to stay."""
        staying = {*task.stored_questions, *task.all_labels}

        def texts(row: _Row) -> set[str]:
            return {row.question, row.context, *(row.answers if isinstance(row, Example) else [row.answer])}

        return [row for row in rows if not any(map(self._spelt_in, texts(row) - staying))]

    def notes(self, history: History) -> Iterator[str]:
        """What a purge of this history has to leave, and what it costs."""
        for task in history.tasks:
            places = {"question": task.stored_questions, "name": [task.name], "labels": task.labels or task.set_labels}
            for place, texts in (places | {"fields": task.fields}).items():
                if name := next((name for name in self.names for text in texts if spells(text, name)), None):
                    yield f"{name!r} stays in the {place} of {task.name}."
            if any(self._test(test).source == TaskSource() != test.source for test in task.tests):
                lost = "is no longer scored on its rows, since their column or sheet spelt the name"
                yield f"{task.name} {lost}. To score it, give `eval` a file."
        for path in filter(self._spelt_in, (history.settings.base, history.settings.encoder)):
            yield f"The name stays in {path}, which the model needs."

    def _task(self, task: TaskRecord) -> TaskRecord:
        """An old name goes on standing for its label, and a retired one stays retired, by their tombstones."""
        renamed, retired = self._keyed(task.renamed), [one for one in task.retired if not self._spelt_in(one)]
        gone = set(task.retired) - set(retired)
        former = {tombstone(old): new for old, new in task.renamed.items() if old not in renamed or new in gone}
        former |= task.renamed_unspelt
        changes = {
            "renamed": {old: new for old, new in renamed.items() if new not in gone},
            "renamed_unspelt": {mark: new for mark, new in former.items() if new not in gone},
            "retired": retired,
            "columns": {role: name for role, name in task.columns.items() if not self._spelt_in(str(name))},
            "forgotten": sorted({*task.forgotten, *map(tombstone, gone), *(m for m in former if former[m] in gone)}),
            "tests": list(map(self._test, task.tests)),
        }
        return task.model_copy(update=changes)

    def _test(self, test: TestData) -> TestData:
        """A wildcard takes the place of the name in a path, since the file's checksum can find it again."""
        source = test.source
        needed = [source.benchmark, source.data_dir, source.options.sheet, *source.options.named_columns.values()]
        if any(self._spelt_in(str(one)) for one in needed if one):
            return test.model_copy(update={"source": TaskSource()})
        paths = {name: self._path(path) for name in ("path", "test_path") if (path := getattr(source, name))}
        checksums = {self._path(name): sha for name, sha in source.checksums.items()}
        if source.path and (sha := source.checksum_of(Path(own := source.test_path or source.path))):
            checksums |= {self._path(own): sha} if self._spelt_in(own) else {}
        return test.model_copy(update={"source": source.model_copy(update=paths | {"checksums": checksums})})

    def _path(self, path: str) -> str:
        if not self._spelt_in(path):
            return path
        return str(Path(*("*" if self._spelt_in(part) else glob.escape(part) for part in Path(path).parts)))

    def _stage(self, stage: StageRecord) -> StageRecord:
        reports = {
            task: report
            for task, report in stage.label_reports.items()
            if not any(map(self._spelt_in, [*report.recall, *(one for *pair, _ in report.confusions for one in pair)]))
        }
        retention = {
            task: found.model_copy(update={"dead_labels": [x for x in found.dead_labels if not self._spelt_in(x)]})
            for task, found in stage.retention.items()
        }
        changes = {"checksums": self._keyed(stage.checksums), "watched": self._keyed(stage.watched)}
        return stage.model_copy(update=changes | {"label_reports": reports, "retention": retention})

    def _keyed(self, by_text: dict[str, _Value]) -> dict[str, _Value]:
        return {text: value for text, value in by_text.items() if not self._spelt_in(text)}

    def _spelt_in(self, text: str) -> bool:
        return any(spells(text, name) for name in self.names)
