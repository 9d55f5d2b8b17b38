"""Losses and scores sent to Accelerate's trackers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from askfirst.errors import InputError, suggest
from askfirst.events import Event, Listener, Progress, StageFinished
from askfirst.settings import Settings
from askfirst.store.files import writing_to


@contextmanager
def tracking(
    names: Sequence[str], folder: Path, project: str, settings: Settings, device: str, listener: Listener
) -> Iterator[Listener]:
    """A listener that logs each event and passes it on to `listener`."""
    from accelerate import Accelerator
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers

    from askfirst.engine.hardware import choose_hardware

    for name in names:
        if name not in LOGGER_TYPE_TO_CLASS:
            raise InputError(f"There is no tracker {name!r}. {suggest(name, LOGGER_TYPE_TO_CLASS)}")
        if name not in map(str, get_available_trackers()):
            raise InputError(f"The tracker {name} is not installed. Run `pip install {name}`.")
    # Steps count from zero in each call, so each call gets a log of its own.
    folder = folder / f"{datetime.now():%Y%m%d-%H%M%S}"
    on_cpu = choose_hardware(device).device.type == "cpu"
    accelerator, step = Accelerator(cpu=on_cpu, log_with=list(names), project_dir=folder), 0
    with writing_to(folder):
        accelerator.init_trackers(project, settings.model_dump(exclude_none=True))

    def log(event: Event) -> None:
        nonlocal step
        if isinstance(event, Progress) and event.loss is not None:
            step += 1
            accelerator.log({f"loss/{event.activity}": event.loss}, step=step)
        elif isinstance(event, StageFinished):
            scores = {f"score/{name}": score for name, score in event.stage.scores.items() if score is not None}
            kept = {f"retention/{name}": found.estimate for name, found in event.stage.retention.items()}
            accelerator.log(scores | kept, step=step)
        listener(event)

    try:
        yield log
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
