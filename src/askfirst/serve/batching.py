"""The queue in which requests wait, and the worker that answers all that are waiting in one batch."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from askfirst.answerer import Answerer
from askfirst.events import ignore
from askfirst.model.answering import Answer
from askfirst.model.asking import Query
from askfirst.serve.limits import LONGEST_LIST, LONGEST_QUEUE, RefusalError
from askfirst.serve.metrics import Metrics
from askfirst.serve.versions import Versions

# Clients that were just answered often ask again at once, and a batch waits a moment for them.
_SHARE_TO_WAIT, _LONGEST_WAIT = 0.05, 0.02

Reply = Callable[[Answerer, list[Answer]], object]


@dataclass(frozen=True)
class Job:
    """A request of `size` texts. Both its functions run in the worker, with the version that answers it."""

    size: int
    queries: Callable[[Answerer], list[Query]]
    reply: Reply


class Batcher:
    """Lives in the event loop, and has one thread that uses the model."""

    def __init__(self, versions: Versions, metrics: Metrics) -> None:
        self._versions, self._metrics = versions, metrics
        self._waiting: deque[tuple[Job, asyncio.Future[object]]] = deque()
        self._arrived = asyncio.Event()
        self._texts = 0
        metrics.waiting.set_function(lambda: self._texts)

    async def submit(self, job: Job) -> object:
        """The job's reply. The first version must be loaded."""
        if self._texts + job.size > LONGEST_QUEUE:
            raise RefusalError(429, f"The queue of {LONGEST_QUEUE:,} texts is full. Try again shortly.", "queue_full")
        reply = asyncio.get_running_loop().create_future()
        self._waiting.append((job, reply))
        self._texts += job.size
        self._arrived.set()
        if isinstance(outcome := await reply, Exception):
            raise outcome
        return outcome

    async def run(self) -> None:
        loop, expected, patience = asyncio.get_running_loop(), 1, 0.0
        with ThreadPoolExecutor(1, "answering") as worker:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._until_waiting(expected), patience)
                await self._until_waiting(1)
                batch, started = self._take(), loop.time()
                outcomes = await loop.run_in_executor(worker, self._answer, [job for job, _ in batch])
                for (_, reply), outcome in zip(batch, outcomes, strict=True):
                    if not reply.cancelled():
                        reply.set_result(outcome)
                expected = len(batch) + len(self._waiting)
                patience = min((loop.time() - started) * _SHARE_TO_WAIT, _LONGEST_WAIT)
                # Nothing of a request is kept while the server is idle.
                del batch, outcomes, reply, outcome

    async def _until_waiting(self, count: int) -> None:
        while len(self._waiting) < count:
            self._arrived.clear()
            await self._arrived.wait()

    def _take(self) -> list[tuple[Job, asyncio.Future[object]]]:
        batch, size = [], 0
        while self._waiting and size + self._waiting[0][0].size <= LONGEST_LIST:
            size += self._waiting[0][0].size
            batch.append(self._waiting.popleft())
        self._texts -= size
        self._metrics.batch_size.observe(size)
        return batch

    def _answer(self, jobs: Sequence[Job]) -> list[object]:
        """Each job's reply or error. A batch that fails is halved until the job at fault is alone."""
        answerer = self._versions.current
        assert answerer is not None
        try:
            answers = answerer.answers([job.queries(answerer) for job in jobs], ignore)
            return [job.reply(answerer, own) for job, own in zip(jobs, answers, strict=True)]
        except Exception as error:
            if len(jobs) == 1:
                return [error]
        return self._answer(jobs[: len(jobs) // 2]) + self._answer(jobs[len(jobs) // 2 :])
