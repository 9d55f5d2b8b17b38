"""A folder with two tiny tasks, a cache and experiment files."""

import json
from pathlib import Path

from typer.testing import CliRunner

from askfirst.cli import app
from askfirst.events import Progress
from askfirst.research.experiments.cache import StageCache
from askfirst.research.experiments.definition import read_experiment
from askfirst.research.experiments.grid import expand
from askfirst.research.experiments.runner import Runner
from tests import tiny

SETTINGS = {"epochs": 2, "lr": 0.002, "batch_size": 16, "limit": 40, "test_limit": 8, "top_up_rounds": 1, "top_k": 4}
ORDER = ["colours.csv", "animals.csv"]


def toml(table):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())


class Lab:
    def __init__(self, path: Path, base: str) -> None:
        self.path, self.base, self.cache, self.out = path, base, path / "cache", path / "out"
        self.trained = []
        for task in (tiny.colours(), tiny.animals()):
            tiny.write_csv(path / f"{task.name}.csv", task.train + task.test)

    def write(self, *runs, settings=None, **top):
        text = (
            toml({"orders": [ORDER]} | top) + "[settings]\n" + toml(SETTINGS | {"base": self.base} | (settings or {}))
        )
        file = self.path / "experiment.toml"
        file.write_text(text + "".join(f"[[runs]]\n{toml(run)}" for run in runs))
        return file

    def runner(self, *runs, gigabytes=1, cache=None, listener=None, precision="fp32", **more):
        """With no `runs`, for the file that was written last."""
        experiment = read_experiment(self.write(*runs, **more) if runs else self.path / "experiment.toml")
        return Runner(
            experiment,
            expand(experiment, "small"),
            cache=StageCache(cache or self.cache, gigabytes),
            device="cpu",
            precision=precision,
            listener=listener or self._listen,
        )

    def run(self, *runs, untrained=False, **more):
        """The finished runs. `trained` then names the stages that this call trained."""
        self.trained = []
        finished = self.runner(*runs, **more).run(self.out, untrained=untrained)
        assert not finished.failures
        return finished.runs

    def keys(self, run, **more):
        return [entry.key for entry in self.runner(run, **more).runs[0].entries]

    def _listen(self, event):
        if isinstance(event, Progress) and event.activity.startswith("learning ") and event.done == event.total:
            self.trained.append(event.activity.removeprefix("learning "))


def command(*arguments):
    """Run the command line in this process. An InputError is raised, not printed."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def figures(stages):
    """All that was computed, without dates and times."""
    return [
        stage.model_dump(
            include={"task", "loss", "scores", "replay", "retention", "label_reports", "passes", "digests"}
        )
        for stage in stages
    ]
