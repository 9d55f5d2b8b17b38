"""Loading a task."""

from pathlib import Path

from askfirst.errors import InputError
from askfirst.tasks.benchmarks import benchmark_named, load_benchmark
from askfirst.tasks.task import Task


def load_task(source: str, *, data_dir: str | Path | None = None) -> Task:
    if benchmark := benchmark_named(source):
        return load_benchmark(benchmark, data_dir)
    raise InputError(f"{source} is not a benchmark.")
