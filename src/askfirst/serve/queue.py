"""The queue between the event loop, which takes requests, and the one thread that uses the model."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from askfirst.answerer import Answerer
from askfirst.serve.limits import LONGEST_QUEUE, RefusalError
from askfirst.serve.metrics import Metrics
from askfirst.serve.versions import Versions
from askfirst.serve.worker import Job, Outcomes, Worker


class JobQueue:
    """The jobs that were accepted and are not yet answered. Each stays with the version that it was begun by."""

    def __init__(self, versions: Versions, metrics: Metrics) -> None:
        self._versions, self._metrics = versions, metrics
        self._replies: dict[Job, asyncio.Future[object]] = {}
        self._new: list[Job] = []
        self._workers: dict[Answerer, Worker] = {}
        self._arrived, self._texts = asyncio.Event(), 0
        metrics.waiting.set_function(lambda: self._texts)

    async def submit(self, job: Job) -> object:
        """The job's reply. The first version must be loaded."""
        if self._texts + job.size > LONGEST_QUEUE:
            raise RefusalError(429, f"The queue of {LONGEST_QUEUE:,} texts is full. Try again shortly.", "queue_full")
        reply = self._replies[job] = asyncio.get_running_loop().create_future()
        self._new.append(job)
        self._texts += job.size
        self._arrived.set()
        if isinstance(outcome := await asyncio.shield(reply), Exception):
            raise outcome
        return outcome

    async def run(self) -> None:
        with ThreadPoolExecutor(1, "answering") as thread:
            while await self._arrived.wait():
                self._arrived.clear()
                while self._replies:
                    new, self._new = self._new, []
                    self._deliver(await asyncio.wrap_future(thread.submit(self._step, new)))

    def _deliver(self, outcomes: Outcomes) -> None:
        for job, outcome in outcomes.items():
            self._texts -= job.size
            self._replies.pop(job).set_result(outcome)

    def _step(self, new: list[Job]) -> Outcomes:
        current, outcomes = self._versions.current, Outcomes()
        if current and new and current not in self._workers:
            self._workers[current] = Worker(current, self._metrics.batch_size.observe)
        for answerer, worker in self._workers.items():
            outcomes |= worker.step(new if answerer is current else [])
        # An idle worker would keep its cache, and an old version's weights.
        self._workers = {answerer: worker for answerer, worker in self._workers.items() if worker.jobs}
        return outcomes
