"""The work on accepted requests. All that are under way share each pass through the model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from askfirst.answering.answerer import Query, Read, SavedAnswerer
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


class Worker:
    """The jobs that one version of the model is answering."""

    def __init__(self, answerer: SavedAnswerer, metrics: Metrics) -> None:
        self._answerer, self._metrics = answerer, metrics
        self._batch = None
        if model := answerer.model.weights:
            from askfirst.lm.engine.continuous_batching import ContinuousBatch

            self._batch = ContinuousBatch(model.backbone, model.layout.end)
        self.jobs: dict[Job, tuple[Read, list[Decoding]]] = {}

    def step(self, new: Sequence[Job], withdrawn: Sequence[Job]) -> Outcomes:
        """Take on the new jobs, drop the withdrawn ones, and bring all others a token further."""
        outcomes: Outcomes = {}
        for job in new:
            try:
                read = self._answerer.read(job.queries(self._answerer))
                self.jobs[job] = read, self._batch.add(self._answerer.prompts(read)) if self._batch else []
            except Exception as error:
                outcomes[job] = error
        for job in filter(self.jobs.__contains__, withdrawn):
            for row in self.jobs.pop(job)[1]:
                row.abandon()
        if size := self._batch.step() if self._batch else sum(job.size for job in self.jobs):
            self._metrics.batch_size.observe(size)
        outcomes |= self._finish([job for job, (_, rows) in self.jobs.items() if all(row.finished for row in rows)])
        self.jobs = {job: work for job, work in self.jobs.items() if job not in outcomes}
        return outcomes

    def _finish(self, jobs: list[Job]) -> Outcomes:
        """The replies, made together. If that fails, the jobs are halved until the one at fault is alone."""
        if not jobs:
            return {}
        try:
            written = [row.result for job in jobs for row in self.jobs[job][1]]
            found = self._answerer.finish([pair for job in jobs for pair in self.jobs[job][0]], written)
            answers = iter(found)
            replies = {job: job.reply(self._answerer, [next(answers) for _ in self.jobs[job][0]]) for job in jobs}
            for answer in found:
                self._metrics.count(self._answerer, answer)
            return replies
        except Exception as error:
            if len(jobs) == 1:
                return {jobs[0]: error}
        return self._finish(jobs[: len(jobs) // 2]) | self._finish(jobs[len(jobs) // 2 :])
