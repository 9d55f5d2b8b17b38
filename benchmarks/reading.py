"""Time and peak memory of loading a task of 100,000 rows and one of 1,000,000.

    python -m benchmarks.reading [--rows N] [--formats csv jsonl parquet] [--json]

Ten times the rows should take at most twelve times as long, in under 2 GB. Exits with 1 if they do not.
"""

import argparse
import csv
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from askfirst.data import load_task

MAX_RATIO = 12
MAX_PEAK_BYTES = 2_000_000_000
FORMATS = ("csv", "jsonl", "parquet")


def synthetic_rows(count: int) -> Iterator[dict[str, str]]:
    """Twenty words and one of twelve labels."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(2, 9))) for _ in range(20_000)]
    for _ in range(count):
        yield {"text": " ".join(rng.choices(vocabulary, k=20)), "label": f"team {rng.randrange(12)}"}


def write(path: Path, count: int) -> None:
    rows = synthetic_rows(count)
    if path.suffix == ".parquet":
        import pyarrow
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(path, pyarrow.schema({"text": "string", "label": "string"})) as parquet:
            while batch := list(islice(rows, 50_000)):
                parquet.write_table(pyarrow.Table.from_pylist(batch))
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, ["text", "label"])
            writer.writeheader()
            writer.writerows(rows)


def load(path: Path) -> dict[str, float]:
    start, cpu_start = time.perf_counter(), time.process_time()
    task = load_task(path, question="Which team handles this?")
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"rows": len(task.train) + len(task.test), "seconds": seconds, "cpu_seconds": cpu_seconds, "peak": peak}


def measure(kind: str, count: int) -> dict[str, float]:
    """Writing and loading each get a new process, so that the peak is the loading's own."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, f"rows.{kind}")
        pool.submit(write, path, count).result()
        return pool.submit(load, path).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller size; the larger is ten times it")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each format")
    arguments = parser.parse_args()
    all_met = True
    for kind in arguments.formats:
        small, large = measure(kind, arguments.rows), measure(kind, 10 * arguments.rows)
        ratio = large["seconds"] / small["seconds"]
        met = ratio <= MAX_RATIO and large["peak"] < MAX_PEAK_BYTES
        all_met &= met
        if arguments.json:
            print(json.dumps({"format": kind, "small": small, "large": large, "ratio": ratio, "met": met}))
        else:
            sizes = (f"{r['rows']:>9,} rows {r['seconds']:6.2f} s {r['peak'] / 1e6:5.0f} MB" for r in (small, large))
            print(f"{kind:8}", *sizes, f"{ratio:4.1f}x", "met" if met else "MISSED", sep="  ")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
