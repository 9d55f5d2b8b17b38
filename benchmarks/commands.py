"""Running the command line for a benchmark, and keeping what was measured."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any


@dataclass(frozen=True)
class Finished:
    """A command's JSON result, its time from start to end, and its peak memory."""

    result: Any
    seconds: float
    peak_gb: float


def askfirst(*arguments: object) -> Finished:
    started, command = time.perf_counter(), [sys.executable, "-m", "askfirst", *map(str, arguments), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Finished(json.loads(output), time.perf_counter() - started, peak)


@dataclass(frozen=True)
class Rows:
    """Measurements by name in a file of JSON lines, so that a benchmark can go on after an interruption."""

    path: Path

    def get(self, name: str, measure: Callable[..., dict[str, Any]], *arguments: object) -> dict[str, Any]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        known = map(json.loads, self.path.read_text().splitlines() if self.path.exists() else ())
        if (row := next((row for row in known if row["name"] == name), None)) is None:
            row = {"name": name} | measure(*arguments)
            with self.path.open("a") as file:
                print(json.dumps(row), file=file)
        return row


def mean(scores: Mapping[str, float]) -> float:
    return fmean(scores.values())
