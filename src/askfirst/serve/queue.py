"""The queue between the event loop, which takes requests, and the one thread that uses the model."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from askfirst.answering.answerer import SavedAnswerer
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
        self._withdrawn: list[Job] = []
        self._workers: dict[SavedAnswerer, Worker] = {}
        self._arrived, self._texts = asyncio.Event(), 0
        metrics.waiting.set_function(lambda: self._texts)

    async def submit(self, job: Job, client_left: Callable[[], Awaitable[object]]) -> object:
        """The job's reply, unless its client leaves first. The first version must be loaded."""
        if self._texts + job.size > LONGEST_QUEUE:
            raise RefusalError(429, f"The queue of {LONGEST_QUEUE:,} texts is full. Try again shortly.", "queue_full")
        reply = self._replies[job] = asyncio.get_running_loop().create_future()
        self._new.append(job)
        self._texts += job.size
        self._arrived.set()
        leaving = asyncio.ensure_future(client_left())
        try:
            await asyncio.wait([reply, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            self._texts -= job.size
            del self._replies[job]
        if not reply.done():
            self._withdrawn.append(job)
            raise RefusalError(499, "The client closed the connection.")
        if isinstance(outcome := reply.result(), Exception):
            raise outcome
        return outcome

    async def run(self) -> None:
        with ThreadPoolExecutor(1, "answering") as thread:
            while await self._arrived.wait():
                self._arrived.clear()
                while self._new or self._workers:
                    self._deliver(await asyncio.wrap_future(thread.submit(self._step, *self._take_changes())))

    def _take_changes(self) -> tuple[list[Job], list[Job]]:
        changes, self._new, self._withdrawn = (self._new, self._withdrawn), [], []
        return changes

    def _deliver(self, outcomes: Outcomes) -> None:
        for job in outcomes.keys() & self._replies.keys():
            self._replies[job].set_result(outcomes[job])

    def _step(self, new: list[Job], withdrawn: list[Job]) -> Outcomes:
        current, outcomes = self._versions.current, Outcomes()
        try:
            if current and new and current not in self._workers:
                self._workers[current] = Worker(current, self._metrics)
            for answerer, worker in self._workers.items():
                outcomes |= worker.step(new if answerer is current else [], withdrawn)
        # A tokenizer's panic is no Exception. Whatever broke the batch, its clients must hear of it.
        except BaseException as error:
            under_way = [job for worker in self._workers.values() for job in worker.jobs]
            self._workers, failure = {}, error if isinstance(error, Exception) else RuntimeError()
            return dict.fromkeys([*new, *under_way], failure.with_traceback(error.__traceback__)) | outcomes
        # An idle worker would keep its cache, and an old version's weights.
        self._workers = {answerer: worker for answerer, worker in self._workers.items() if worker.jobs}
        return outcomes
