"""Cache keys. A key stands for all that decides a result, and for nothing else."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from askfirst.basics.hashing import checksum, checksums_in, hash_of
from askfirst.data import Task, digest
from askfirst.data.metrics import BUILT_IN_METRICS, METRICS
from askfirst.errors import InputError
from askfirst.learning import guard, probes
from askfirst.lm.engine.hardware import Hardware
from askfirst.lm.engine.loading import exact_revision
from askfirst.memory.hub_files import encoder_revision
from askfirst.records.settings import BOOKKEEPING, Settings
from askfirst.research.experiments.plans import RunPlan
from askfirst.training.part import Part, StagePlan

NUMERICS = 10
"""Raise this whenever a change to the code, or to a setting's default, changes what a stage learns or answers."""

# These enter a key by what they lead to. Any other setting enters once it differs from its default.
_INDIRECT = {"base", "revision", "limit", "test_limit", "method", "lm_weight", "rq_weight"}
# These act only through parts, whose keys name those that they use.
_OF_PARTS = {"begin", "gamma", "top_k", "top_up_rounds"}
_PLAIN = (str, int, float, tuple, list)
_GUARD_SOURCE = [checksum(Path(str(module.__file__))) for module in (guard, probes)]


@dataclass
class Keys:
    """The keys for one kind of hardware and one set of plug-ins, given by their checksums."""

    hardware: Hardware
    plugins: Sequence[str] = ()
    trust_remote_code: bool = False
    _bases: dict[tuple[str, str | None], tuple[str | None, object]] = field(default_factory=dict)
    _encoders: dict[str, object] = field(default_factory=dict)

    def pinned(self, run: RunPlan) -> RunPlan:
        """The run with its base's exact revision, so that the hub cannot change under a running grid."""
        pin = {"revision": self._base(run.settings)[0]}
        return replace(run, stages=[replace(stage, settings=stage.settings.updated(pin)) for stage in run.stages])

    def of_stages(self, run: RunPlan) -> list[str]:
        keys = [self._root(run.settings)]
        for stage in run.stages:
            data = [(task.name, task.question, task.labels, task.metric) for task in stage.tasks]
            old = run.tasks_before(stage.number)
            keys.append(_short(keys[-1], stage.digests, data, self._method(stage, old), *self._encoder(stage, old)))
        return keys[1:]

    def of_tests(self, run: RunPlan) -> list[str]:
        """What decides each stage's scores beyond its own key. Test examples change no weights."""
        return [_short(tests) for tests in accumulate(list(map(self._tests, stage.tasks)) for stage in run.stages)]

    def of_untrained(self, settings: Settings, task: Task) -> str:
        asking = settings.model_dump(include={"format", "objective", "max_length", "token_budget"})
        return _short(self._root(settings), "untrained", asking, bool(settings.lora), self._tests(task))

    @staticmethod
    def of_guard(settings: Settings) -> str:
        """What decides the probes of a stage beyond its own key. The guard changes no weights."""
        return _short(_GUARD_SOURCE, settings.begin, settings.top_k)

    def _root(self, settings: Settings) -> str:
        # Each kind of device has its own random numbers.
        return _short(NUMERICS, self._base(settings)[1], self.hardware.precision, self.hardware.device.type)

    def _base(self, settings: Settings) -> tuple[str | None, object]:
        """The revision, and what identifies the weights."""
        if (name := (settings.base, settings.revision)) not in self._bases:
            revision, folder = exact_revision(*name, self.trust_remote_code), Path(settings.base)
            if folder.is_dir():
                found: object = {file.name: checksum(file) for file in folder.iterdir() if file.is_file()}
            else:
                found = revision or settings.base
            self._bases[name] = self._bases[settings.base, revision] = (revision, found)
        return self._bases[name]

    def _encoder(self, stage: StagePlan, old: Sequence[Task]) -> list[object]:
        """What identifies the encoder's weights, if the stage reads any text with them."""
        if not stage.remembers or not any(task.labels and task.question for task in (*old, *stage.tasks)):
            return []
        if (name := stage.settings.encoder) not in self._encoders:
            self._encoders[name] = encoder_revision(name) or checksums_in(Path(name))
        return [self._encoders[name]]

    def _tests(self, task: Task) -> object:
        source = None if task.metric in BUILT_IN_METRICS else self._plugged_in(task.metric, METRICS[task.metric])
        return task.name, digest(task.test), task.metric, task.is_benchmark, source

    def _method(self, stage: StagePlan, old: Sequence[Task]) -> object:
        settings = stage.settings.model_dump(exclude={*BOOKKEEPING, *_INDIRECT, *_OF_PARTS}, exclude_defaults=True)
        parts = [(type(part), key) for part in stage.acting if (key := part.key(stage, old)) is not None]
        # Questions are replayed only after a first stage, and only a model that learns to write has begin tokens.
        loss = float(stage.lm_weight), stage.lm_weight and stage.settings.begin, float(stage.rq_weight * bool(old))
        return (
            settings,
            loss,
            stage.remembers,
            stage.question_last,
            stage.trains,
            bool(old) and stage.keeps_data,
            json.dumps(parts, default=partial(self._code, stage.settings)),
        )

    def _code(self, settings: Settings, value: Any) -> object:
        """What stands for a class, function or object in a key: its name and fields if ours, or else the plug-ins."""
        if not str(getattr(value, "__module__", "")).startswith("askfirst."):
            plain = {k: v for k, v in vars(value).items() if isinstance(v, _PLAIN)} if isinstance(value, Part) else {}
            return self._plugged_in(settings.method, value), plain, settings.model_dump(include=_OF_PARTS)
        if is_dataclass(value) and not isinstance(value, type):
            own = {one.name: now for one in fields(value) if (now := getattr(value, one.name)) != one.default}
            return type(value).__name__, own
        return value.__name__

    def _plugged_in(self, name: str, code: object) -> object:
        """The plug-ins, and the name, since one function may serve several names with different arguments."""
        if not self.plugins:
            raise InputError(
                f"{name} uses {code!r}, which is in none of this experiment's plug-ins, so the cache could not tell "
                "when it changes. Define it in a file, and list that under plugins."
            )
        return name, list(self.plugins)


def _short(*content: object) -> str:
    return hash_of(*content)[:32]
