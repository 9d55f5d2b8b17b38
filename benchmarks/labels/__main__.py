"""The label memory's speed beside sentence-transformers with logistic regression, and beside adaptive-classifier.

    python -m benchmarks.labels [short long fields] [--rows 1000] [--adaptive FOLDER] [--with-weights MODEL]

adaptive-classifier needs an older Transformers, so install it apart, and name that FOLDER:

    pip install --target FOLDER --no-deps adaptive-classifier faiss-cpu optimum optimum-onnx transformers==4.57.6 \\
        'huggingface-hub<1' 'tokenizers<0.23'

Short texts are SNIPS's requests with their domain as the label, long ones DBpedia's abstracts, and fields SNIPS's own,
which no peer can learn. Beyond the real rows, each copy has other words at its end. Run nothing else meanwhile.
"""

import argparse
import csv
import http.client
import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from askfirst import Learner, load_task
from askfirst.answering import combining
from benchmarks.desk.data import accuracy, encoder
from benchmarks.fields.cases import DOMAINS, stream

ASKFIRST, CONTENDER = ([sys.executable, "-m", module] for module in ("askfirst", "benchmarks.labels.contenders"))
_MEASURING = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
Pairs = list[tuple[str, str]]


def rows_of(case: str, count: int) -> tuple[Pairs, Pairs, Pairs]:
    """The rows to learn, those to answer at once, and those to answer one at a time."""
    rng = random.Random(0)
    if case == "long":
        train, test = (
            [(row.context, row.answer) for row in load_task("standard.dbpedia").split(one)] for one in ("train", "test")
        )
    else:
        train, test = (
            [
                (row.context, row.answer if case == "fields" else domain)
                for domain, own in zip(DOMAINS.split(), stream(one), strict=True)
                for row in own
            ]
            for one in ("train", "test")
        )
    words = sorted({word for text, _ in train for word in text.split()})

    def stretched(rows: Pairs, size: int) -> Pairs:
        rows = rng.sample(rows, len(rows))
        more = ((f"{text} {' '.join(rng.choices(words, k=2))}", label) for text, label in cycle(rows))
        return [*rows[:size], *islice(more, max(0, size - len(rows)))]

    return stretched(train, count), stretched(test, min(count, 10_000)), stretched(test * 2, 2 * len(test) + 200)[-200:]


def whole(*command: object, **options: object) -> tuple[float, float]:
    """The seconds and the peak MB of a command."""
    # A child's peak starts at its parent's, so a small process stands between.
    done = subprocess.run([sys.executable, "-Sc", _MEASURING, *map(str, command)], capture_output=True, **options)
    assert not done.returncode, done.stderr
    seconds, kilobytes = map(float, done.stdout.split()[-2:])
    return seconds, kilobytes / 1000


def served(model: Path, texts: list[str]) -> float:
    """Texts a second for 16 clients, which each send one at a time."""
    with subprocess.Popen([*ASKFIRST, "serve", model, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        port = int(re.search(r":(\d+)", server.stderr.readline())[1])
        server.stderr.readline()

        def client(own: list[str]) -> None:
            connection = http.client.HTTPConnection("127.0.0.1", port)
            for text in own:
                connection.request("POST", "/ask", json.dumps({"context": text}).encode())
                assert b"answer" in connection.getresponse().read()

        started = time.perf_counter()
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(client, (texts[at::16] for at in range(16))))
        rate = len(texts) / (time.perf_counter() - started)
        server.terminate()
    return rate


def compare(case: str, count: int, adaptive: str | None, folder: Path) -> None:
    train, asked, _ = rows = rows_of(case, count)
    (folder / "rows.json").write_text(json.dumps([list(zip(*own, strict=True)) for own in rows]))
    for name in ["Askfirst", *(["Regression", *["Adaptive"] * bool(adaptive)] if case != "fields" else [])]:
        env = os.environ | ({"PYTHONPATH": adaptive} if name == "Adaptive" else {})
        done = subprocess.run([*CONTENDER, name, folder / name], capture_output=True, text=True, env=env)
        assert not done.returncode, done.stderr
        figures = json.loads(done.stdout.splitlines()[-1])
        start = [*ASKFIRST, "ask"] if name == "Askfirst" else [*CONTENDER, name]
        figures["start to end, s"], figures["MB"] = whole(*start, folder / name, asked[0][0], env=env)
        if name == "Askfirst":
            for own, file in ((train, folder / "train.csv"), (asked, folder / "asked.csv")):
                with file.open("w", newline="", encoding="utf-8") as opened:
                    csv.writer(opened).writerows([("text", "answer"), *own])
            options = "--method", "memory", "--question", "Which?", "--no-hold-out"
            figures["learn, rows/s"] = (
                len(train) / whole(*ASKFIRST, "learn", folder / "typed", folder / "train.csv", *options)[0]
            )
            figures["ask --input, texts/s"] = (
                len(asked) / whole(*start, folder / name, "--input", folder / "asked.csv")[0]
            )
            for name_of, file in (("labels", "train.csv"), ("texts", "texts.csv")) if case != "fields" else ():
                (folder / "texts.csv").write_text(
                    "text\n" + "\n".join(json.dumps(text.replace('"', "")) for text, _ in train)
                )
                seconds = whole(
                    *ASKFIRST, "review", folder / name, folder / file, "--output", folder / f"{name_of}.xlsx"
                )[0]
                figures[f"review of {name_of}, rows/s"] = len(train) / seconds
            figures["serve, texts/s"] = served(folder / name, [text for text, _ in asked])
        print(
            case,
            count,
            name,
            *(f"{measure}: {figure:.1f}" for measure, figure in figures.items()),
            sep="\t",
            flush=True,
        )


def beside_weights(model: str, folder: Path) -> None:
    """`model` has learned some of CLINC's tasks by the default method. A memory alone learns them here."""
    both, alone = Learner.open(model), Learner.create(folder / "alone", method="memory")
    tasks = [load_task(task.name) for task in both.history.tasks]
    alone.learn(*tasks, limit=both.history.settings.limit or 0, test_limit=1)
    rows, usual = [row for task in tasks for row in task.test], combining._SURE_OF_MEMORY
    for name, learner, sure in (
        ("alone", alone, usual),
        ("with weights", both, usual),
        ("always asking them", both, 2),
    ):
        combining._SURE_OF_MEMORY = sure
        list(learner.ask_many(row.context for task in tasks for row in task.dev[::10]))
        learner._workspace.answerer().model.memory.encoder.load()._recent.clear()
        started = time.perf_counter()
        answers = [found.answer for found in learner.ask_many(row.context for row in rows)]
        rate = len(rows) / (time.perf_counter() - started)
        print(name, f"answered/s: {rate:.1f}", f"accuracy: {accuracy(answers, rows):.2f}", sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=["short", "long", "fields"])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--adaptive", metavar="FOLDER")
    parser.add_argument("--with-weights", metavar="MODEL", help="Time only this model of CLINC, beside a memory alone.")
    options = parser.parse_args()
    encoder()
    for case in [None] if options.with_weights else options.cases:
        with TemporaryDirectory() as scratch:
            if case:
                compare(case, options.rows, options.adaptive, Path(scratch))
            else:
                beside_weights(options.with_weights, Path(scratch))


if __name__ == "__main__":
    main()
