"""The work on accepted requests. All that are under way share each pass through the model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from askfirst.answering.answerer import Query, Read, SavedAnswerer
from askfirst.lm.engine.sequences import Prompt
from askfirst.records.answer import Answer
from askfirst.serve.metrics import Metrics

if TYPE_CHECKING:
    from askfirst.lm.engine.decoding import Decoding


@dataclass(frozen=True, eq=False)
class Job:
    """A request of `size` texts. Both its functions run in the worker, with the version that answers it."""

    size: int
    queries: Callable[[SavedAnswerer], list[Query]]
    reply: Callable[[SavedAnswerer, list[Answer]], object]


Outcomes = dict[Job, object]
"""Finished jobs, each with its reply or its error."""


@dataclass
class _Work:
    """A job's `rows`. Once they are finished, it has the `guided` ones in the places of those that broke a grammar."""

    read: Read
    rows: list[Decoding]
    guided: list[Decoding] | None = None


class Worker:
    """The jobs that one version of the model is answering."""

    def __init__(self, answerer: SavedAnswerer, metrics: Metrics) -> None:
        self._answerer, self._metrics = answerer, metrics
        self._batch = None
        if model := answerer.model.weights:
            from askfirst.lm.engine.continuous_batching import ContinuousBatch

            self._batch = ContinuousBatch(model.backbone, model.layout.end)
        self.jobs: dict[Job, _Work] = {}

    def step(self, new: Sequence[Job], withdrawn: Sequence[Job]) -> Outcomes:
        """Take on the new jobs, drop the withdrawn ones, and bring all others a token further."""
        outcomes: Outcomes = {}
        for job in new:
            try:
                read = self._answerer.read(job.queries(self._answerer))
                self.jobs[job] = _Work(read, self._add(self._answerer.prompts(read)))
            except Exception as error:
                outcomes[job] = error
        for job in filter(self.jobs.__contains__, withdrawn):
            work = self.jobs.pop(job)
            for row in work.guided or work.rows:
                row.abandon()
        if size := self._batch.step() if self._batch else sum(job.size for job in self.jobs):
            self._metrics.batch_size.observe(size)
        for job, work in self.jobs.items():
            if work.guided is None and _are_finished(work.rows):
                try:
                    again = self._answerer.guided_prompts(work.read, [row.result for row in work.rows])
                    rows = dict(zip(again, self._add(list(again.values())), strict=True))
                    work.guided = [rows.get(at, row) for at, row in enumerate(work.rows)]
                except Exception as error:
                    outcomes[job] = error
        outcomes |= self._finish([job for job, work in self.jobs.items() if _are_finished(work.guided)])
        self.jobs = {job: work for job, work in self.jobs.items() if job not in outcomes}
        return outcomes

    def _add(self, prompts: Sequence[Prompt]) -> list[Decoding]:
        return self._batch.add(prompts) if self._batch else []

    def _finish(self, jobs: list[Job]) -> Outcomes:
        """The replies, made together. If that fails, the jobs are halved until the one at fault is alone."""
        if not jobs:
            return {}
        try:
            works = [self.jobs[job] for job in jobs]
            written = [row.result for work in works for row in work.rows]
            guided = [row.result for work in works for row in work.guided or ()]
            found = self._answerer.finish([pair for work in works for pair in work.read], written, guided)
            answers = iter(found)
            replies = {job: job.reply(self._answerer, [next(answers) for _ in self.jobs[job].read]) for job in jobs}
            for answer in found:
                self._metrics.count(self._answerer, answer)
            return replies
        except Exception as error:
            if len(jobs) == 1:
                return {jobs[0]: error}
        return self._finish(jobs[: len(jobs) // 2]) | self._finish(jobs[len(jobs) // 2 :])


def _are_finished(rows: Sequence[Decoding] | None) -> bool:
    return rows is not None and all(row.finished for row in rows)
