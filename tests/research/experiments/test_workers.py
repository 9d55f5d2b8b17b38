"""Real processes on one cache."""

import multiprocessing
import os
import signal
from collections import Counter

import pytest

from askfirst.events import Note, Progress
from askfirst.lm.engine import training
from askfirst.research.experiments.results import find_runs
from tests.research.experiments.lab import figures

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")
_PATIENCE = 300


@pytest.fixture(scope="module")
def processes():
    """The server imports torch once for all the workers."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["askfirst.research.experiments.runner", "transformers.models.gpt2.modeling_gpt2"])
    return context


def _work_beside_another(lab, both_training, trained):
    met = []

    def listener(event):
        if isinstance(event, Progress) and event.activity.startswith("learning ") and event.done == 1:
            trained.put(event.activity)
            if not met:
                met.append(both_training.wait(_PATIENCE))

    finished = lab.runner(listener=listener).run(lab.out)
    assert (len(finished.runs), finished.failures) == (3, [])


def _work_until_killed(lab):
    def listener(event):
        if isinstance(event, Progress) and (event.activity, event.done) == ("learning animals", 4):
            os.kill(os.getpid(), signal.SIGKILL)

    training.CHECKPOINT_SECONDS = 0
    lab.runner(listener=listener).run(lab.out)


def _exit_codes(workers):
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(_PATIENCE)
        return [worker.exitcode for worker in workers]
    finally:
        for worker in filter(lambda worker: worker.is_alive(), workers):
            worker.kill()


def test_two_workers_train_at_once_and_no_stage_twice(lab, processes):
    lab.write({"method": "aqf-rq", "gamma": [0.2, 0.5]}, {"method": "finetune"})
    barrier, trained = processes.Barrier(2), processes.SimpleQueue()
    workers = [processes.Process(target=_work_beside_another, args=(lab, barrier, trained)) for _ in range(2)]
    assert _exit_codes(workers) == [0, 0]

    counts = Counter()
    while not trained.empty():
        counts[trained.get()] += 1
    assert counts == {"learning colours": 2, "learning animals": 3}
    assert [len(run.untrained) for run, _ in find_runs(lab.out)] == [2, 2, 2]


def test_a_killed_grid_goes_on_inside_its_stage_and_ends_the_same(lab, processes):
    lab.write({"method": "aqf-rq", "gamma": 0.2})
    assert _exit_codes([processes.Process(target=_work_until_killed, args=(lab,))]) == [-signal.SIGKILL]

    events = []
    (resumed,) = lab.run(listener=events.append)
    assert Note("Resuming after step 3.") in events
    activities = {event.activity for event in events if isinstance(event, Progress)}
    assert activities == {"learning animals", "scoring colours", "scoring animals"}
    assert not list(lab.cache.glob("stages/*/unfinished"))
    assert figures(resumed.stages) == figures(lab.run(cache=lab.path / "empty")[0].stages)
