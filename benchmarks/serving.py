"""`askfirst serve` beside llama.cpp's server on the exported model, both in fp32 with the same threads.

    python -m benchmarks.serving MODEL [--requests 10000] [--only speed|memory|int8]

MODEL has learned srl, woz and sst. Each part asks other test texts, so that no cache knows them. Run nothing else
meanwhile. benchmarks/other_servers.py says what must be installed.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, cycle, islice
from pathlib import Path
from statistics import median

import psutil

from askfirst import Example, load_task
from benchmarks.other_servers import call, connect, convert, free_port, llama_server, running

TASKS = ("srl", "woz", "sst")
CLIENTS, ALONE, TOGETHER, TURNS = 16, 60, 192, 3


@contextmanager
def ours(model: Path) -> Iterator[tuple[int, int]]:
    """Yields the port and the process id of our server."""
    port = free_port()
    command = [sys.executable, "-m", "askfirst", "serve", model, "--port", port, "--device", "cpu"]
    with running([*command, "--precision", "fp32"], port, ASKFIRST_API_KEY="") as pid:
        yield port, pid


def ask(port: int, rows: Sequence[Example], clients: int = 1) -> tuple[float, list[float], dict[Example, str]]:
    """Answers a second, each one's seconds, and the answers. Each client asks again as soon as it is answered."""
    waiting, seconds, answers = iter(rows), [], {}

    def client(_: int) -> None:
        for row in waiting:
            messages = [{"role": "system", "content": row.question}, {"role": "user", "content": row.context}]
            started = time.perf_counter()
            with closing(connect(port)) as connection:
                reply = call(connection, "/v1/chat/completions", {"messages": messages})
            seconds.append(time.perf_counter() - started)
            answers[row] = reply["choices"][0]["message"]["content"].strip()

    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(client, range(clients)))
    return len(rows) / (time.perf_counter() - began), seconds, answers


def speed(model: Path, rows: Iterator[Example]) -> Iterator[dict[str, float]]:
    """A row of figures for each turn, in which both servers and `ask_many` get the same texts."""
    import torch

    from askfirst import Learner

    learner, threads = Learner.open(model, device="cpu", precision="fp32"), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as scratch:
        learner.export(scratch)
        options = ["--threads", threads, "--parallel", CLIENTS, "--ctx-size", CLIENTS * 1024, "--cache-ram", 0]
        with llama_server(convert(Path(scratch)), *options) as theirs, ours(model) as (port, _):
            warm = list(islice(rows, CLIENTS))
            for one in (port, theirs):
                ask(one, warm, CLIENTS)
            list(learner.ask_many((row.question, row.context) for row in warm))
            for _ in range(TURNS):
                few, many = list(islice(rows, ALONE)), list(islice(rows, TOGETHER))
                # The servers take turns every few texts, since a shared machine's speed drifts.
                times = [[ask(one, few[at : at + 5])[1] for one in (port, theirs)] for at in range(0, ALONE, 5)]
                latency, their_latency = (1000 * median(chain(*own)) for own in zip(*times, strict=True))
                (rate, _, answers), (their_rate, _, their_answers) = (ask(one, many, CLIENTS) for one in (port, theirs))
                started = time.perf_counter()
                list(learner.ask_many((row.question, row.context) for row in many))
                yield {
                    "median_ms": latency,
                    "llama_cpp_median_ms": their_latency,
                    "per_second": rate,
                    "llama_cpp_per_second": their_rate,
                    "ask_many_per_second": len(many) / (time.perf_counter() - started),
                    "same_answers": sum(answers[row] == their_answers[row] for row in many) / len(many),
                }


def memory(model: Path, rows: Iterator[Example], requests: int) -> Iterator[dict[str, float]]:
    with ours(model) as (port, pid):
        for tenth in range(1, 11):
            ask(port, list(islice(rows, requests // 10)), CLIENTS)
            yield {"requests": tenth * (requests // 10), "megabytes": psutil.Process(pid).memory_info().rss / 1e6}


def int8(model: Path, rows: Iterator[Example]) -> Iterator[dict[str, object]]:
    """Each precision's time for a single warm answer, and its scores."""
    from askfirst import Learner

    texts = list(islice(rows, ALONE + 10))
    for precision in ("fp32", "int8"):
        learner, seconds = Learner.open(model, device="cpu", precision=precision), []
        for row in texts:
            started = time.perf_counter()
            # The label memory's encoder would know the very same text the second time.
            learner.ask(row.context + " " * (precision == "int8"), question=row.question)
            seconds.append(time.perf_counter() - started)
        scores = learner.evaluate(*map(load_task, TASKS), test_limit=500).scores
        yield {"precision": precision, "median_ms": 1000 * median(seconds[10:]), **scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--only", choices=["speed", "memory", "int8"])
    given = parser.parse_args()
    # ask_many gets the server's way of waiting.
    os.environ.update(OMP_WAIT_POLICY="passive", GOMP_SPINCOUNT="30000")
    tests = [row for name in TASKS for row in load_task(name).test]
    rows = cycle(random.Random(0).sample(tests, len(tests)))
    parts = {
        "speed": speed(given.model, rows),
        "int8": int8(given.model, rows),
        "memory": memory(given.model, rows, given.requests),
    }
    for name in [given.only] if given.only else parts:
        for figures in parts[name]:
            print(json.dumps({"part": name} | figures), flush=True)


if __name__ == "__main__":
    main()
