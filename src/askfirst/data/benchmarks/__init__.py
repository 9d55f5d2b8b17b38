"""Published benchmarks, read from their original files."""

from pathlib import Path

from askfirst.data.benchmarks.catalog import ALIASES, CATALOG
from askfirst.data.benchmarks.download import UnavailableError, data_folder
from askfirst.data.benchmarks.origins import CHECKSUMS
from askfirst.data.example import Example
from askfirst.data.source import TaskSource
from askfirst.data.task import ReadingChoices, Task

BENCHMARKS = tuple(CATALOG)


def benchmark_named(name: str) -> str | None:
    name = ALIASES.get(name.lower(), name.lower())
    return name if name in CATALOG else None


def load_benchmark(name: str, data_dir: str | Path | None) -> Task:
    benchmark, folder = CATALOG[name], data_folder(data_dir)
    splits: dict[str, tuple[Example, ...]] = {"train": (), "dev": (), "test": ()}
    notes = list(benchmark.notes)
    checksums: dict[str, str] = {}
    for split_name, split in benchmark.splits.items():
        try:
            splits[split_name] = split.read(folder)
        except UnavailableError as error:
            if not split.optional:
                raise
            notes.append(f"{error} Until then {name} can be scored but not learned; {name}.split can be learned.")
        else:
            checksums |= {file.split("/", 1)[1]: CHECKSUMS[file] for file in split.files}
    source = TaskSource(benchmark=name, data_dir=str(folder) if folder else None, checksums=checksums)
    reading = ReadingChoices(metric_reason="the benchmark's own")
    train, dev, test = splits.values()
    return Task(name, train, test, dev=dev, metric=benchmark.metric, source=source, notes=tuple(notes), reading=reading)


def benchmark_test(source: TaskSource, data_dir: str | Path | None) -> tuple[Example, ...] | None:
    """The test split alone: from the folder it was first read from if it is still there, else in the usual way."""
    if source.benchmark not in CATALOG:
        return None
    split = CATALOG[source.benchmark].splits["test"]
    folder = data_folder(data_dir)
    if source.data_dir and not data_dir and all(Path(source.data_dir, file).is_file() for file in split.files):
        folder = Path(source.data_dir)
    return split.read(folder)
