"""Losses and scores sent to Accelerate's trackers."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from askfirst.errors import InputError, suggest
from askfirst.events import Event, Listener, Progress, StageFinished
from askfirst.records.settings import Settings
from askfirst.store.files import writing_to

# MLflow allows 250 characters.
_LONGEST_MLFLOW_NAME = 200


@contextmanager
def tracking(
    names: Sequence[str], folder: Path, project: str, settings: Settings, device: str, listener: Listener
) -> Iterator[Listener]:
    """A listener that logs each event and passes it on to `listener`."""
    from accelerate import Accelerator
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

    from askfirst.lm.engine.hardware import choose_hardware
    from askfirst.lm.engine.processes import Processes

    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise InputError(f"There is no tracker {name!r}. {suggest(name, LOGGER_TYPE_TO_CLASS)}")
        if name not in map(str, get_available_trackers()):
            raise InputError(f"The tracker {name} is not installed. Run `pip install {name}`.")
    # Steps count from zero in each call, so each call gets a log of its own.
    folder = folder / f"{datetime.now():%Y%m%d-%H%M%S}"
    chosen = choose_hardware(device).device
    # Accelerate would otherwise form the group itself, without our checks.
    Processes.join(lambda: chosen)
    accelerator = Accelerator(cpu=chosen.type == "cpu", log_with=list(names), project_dir=folder)
    if "mlflow" in names:
        # Accelerate looks the experiment up by a query that has its name between single quotes.
        project = project.replace("'", "_")
    with writing_to(folder):
        accelerator.init_trackers(project, settings.model_dump(exclude_none=True))

    finished_steps = 0

    def send(values: Mapping[str, float], step: int) -> None:
        for tracker in accelerator.trackers:
            spell = _mlflow_name if tracker.name == "mlflow" else str
            tracker.log({spell(name): value for name, value in values.items()}, step=step)

    def log(event: Event) -> None:
        nonlocal finished_steps
        if isinstance(event, Progress) and event.loss is not None:
            # A GPU reports the loss only now and then, but always at the last step.
            send({f"loss/{event.activity}": event.loss}, finished_steps + event.done)
            if event.done == event.total:
                finished_steps += event.total
        elif isinstance(event, StageFinished):
            scores = {f"score/{name}": score for name, score in event.stage.scores.items() if score is not None}
            kept = {f"retention/{name}": found.estimate for name, found in event.stage.retention.items()}
            kept |= {f"memory_retention/{name}": found for name, found in event.stage.memory_retention.items()}
            send(scores | kept, finished_steps)
        listener(event)

    try:
        yield log
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()


def _mlflow_name(metric: str) -> str:
    """The metric's name as MLflow takes it on every system. One that must change gets a checksum, to stay distinct."""
    kind, _, name = metric.partition("/")
    allowed = re.sub(r"[^\w\-. ]|[. ]$", "_", name[:_LONGEST_MLFLOW_NAME])
    return metric if allowed == name else f"{kind}/{allowed}-{zlib.crc32(name.encode()):08x}"
