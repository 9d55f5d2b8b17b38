"""Cache keys. A key stands for all that decides a result, and for nothing else."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate
from pathlib import Path

from askfirst.engine.hardware import Hardware
from askfirst.engine.loading import exact_revision
from askfirst.errors import InputError
from askfirst.experiments.plans import Part, Plan, Step
from askfirst.method import guard
from askfirst.method.ewc import OnlineEWC
from askfirst.method.recipes import Recipe, Refinements, generated, real, recipe_for
from askfirst.settings import BOOKKEEPING, Settings
from askfirst.store.files import checksum
from askfirst.tasks.metrics import BUILT_IN_METRICS, METRICS

NUMERICS = 3
"""Raise this whenever a change to the code changes what a stage learns or answers."""

# These enter a key by what they lead to, if at all. A setting that is not listed always enters as it is.
_INDIRECT = {"base", "revision", "limit", "test_limit", "method", "begin", "gamma", "lm_weight", "rq_weight"}
_OF_SAMPLING = {"top_k", "top_up_rounds"}
_GUARD_SOURCE = checksum(Path(guard.__file__))


@dataclass
class Keys:
    hardware: Hardware
    plugins: Sequence[str] = ()
    trust_remote_code: bool = False
    _bases: dict[tuple[str, str | None], tuple[str | None, object]] = field(default_factory=dict)

    def pinned(self, plan: Plan) -> Plan:
        """The plan with its base's exact revision, so that the hub cannot change under a running grid."""
        pin = {"revision": self._base(plan.settings)[0]}
        return replace(plan, steps=tuple(Step(step.parts, step.settings.updated(pin)) for step in plan.steps))

    def of_stages(self, plan: Plan) -> list[str]:
        keys = [self._root(plan.settings)]
        for index, step in enumerate(plan.steps):
            data = [(p.train, p.task.name, p.task.question, p.task.labels, p.task.metric) for p in step.parts]
            keys.append(_hash(keys[-1], data, self._training(step), self._replay(step, plan.steps[:index])))
        return keys[1:]

    def of_exams(self, plan: Plan) -> list[str]:
        """What decides each stage's scores beyond its own key. Test examples change no weights."""
        return [_hash(tests) for tests in accumulate(list(map(self._exam, step.parts)) for step in plan.steps)]

    def of_untrained(self, settings: Settings, part: Part) -> str:
        asking = settings.model_dump(include={"format", "objective", "max_length", "token_budget"})
        return _hash(self._root(settings), "untrained", asking, bool(settings.lora), self._exam(part))

    @staticmethod
    def of_guard(settings: Settings) -> str:
        """What decides the probes of a stage beyond its own key. The guard changes no weights."""
        return _hash(_GUARD_SOURCE, settings.begin, settings.top_k)

    def _root(self, settings: Settings) -> str:
        # Each kind of device has its own random numbers.
        return _hash(NUMERICS, self._base(settings)[1], self.hardware.precision, self.hardware.device.type)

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

    def _exam(self, part: Part) -> object:
        task = part.task
        source = None if task.metric in BUILT_IN_METRICS else self._plugged_in(task.metric, METRICS[task.metric])
        return task.name, part.test, task.metric, task.is_benchmark, source

    def _training(self, step: Step) -> object:
        settings, recipe = step.settings, recipe_for(step.settings)
        cued = [task.name for task in step.tasks if recipe.cues(task.labels, task.question)]
        return {
            "settings": settings.model_dump(exclude={*BOOKKEEPING, *_INDIRECT, *_OF_SAMPLING}),
            "writing": (float(recipe.lm_weight), settings.begin) if recipe.lm_weight else None,
            "teacher": recipe.teacher_temperature,
            "loss": self._loss(recipe),
        } | ({"label first": cued} if cued else {})

    def _loss(self, recipe: Recipe) -> object:
        if recipe.loss is None or type(recipe.loss) is OnlineEWC:
            return repr(recipe.loss)
        return self._plugged_in(recipe.name, recipe.loss)

    def _replay(self, step: Step, earlier: Sequence[Step]) -> object:
        settings, recipe = step.settings, recipe_for(step.settings)
        refinements = sorted(asdict(recipe.refinements).items() - asdict(Refinements()).items())
        if not earlier or recipe.replay is None:
            return refinements if earlier and refinements else None
        source = {id(generated): "generated", id(real): "real"}.get(id(recipe.replay))
        return {
            "source": source or self._plugged_in(recipe.name, recipe.replay),
            "total": replay_size(step, earlier),
            "sampling": None if recipe.replay is real else settings.model_dump(include=_OF_SAMPLING),
            "real data": recipe.keeps_data,
            "begin": settings.begin,
            "refinements": refinements,
            "rq_weight": float(recipe.rq_weight),
        }

    def _plugged_in(self, name: str, code: object) -> object:
        """One function of a plug-in may serve several names with different arguments, so here the name counts."""
        if not self.plugins:
            raise InputError(
                f"{name} uses {code!r}, which is in none of this experiment's plug-ins, so the cache could not tell "
                "when it changes. Define it in a file, and list that under plugins."
            )
        return name, list(self.plugins)


def replay_size(step: Step, earlier: Sequence[Step]) -> int:
    largest = max(len(task.train) for old in earlier for task in old.tasks)
    return step.settings.replay_for(sum(len(task.train) for task in step.tasks), largest)


def _hash(*content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]
