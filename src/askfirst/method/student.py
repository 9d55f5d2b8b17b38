"""A model together with what it knows of its tasks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from askfirst.engine import lora
from askfirst.engine.backbone import Backbone
from askfirst.engine.decoding import Prompt, decode
from askfirst.engine.hardware import Hardware
from askfirst.engine.likelihood import Likeliest, likeliest, log_probabilities
from askfirst.engine.loading import load_pretrained
from askfirst.engine.packing import Tokens
from askfirst.engine.team import Team
from askfirst.engine.vocabulary import add_tokens, give_meaning
from askfirst.errors import InputError
from askfirst.method.layout import GEN, Encoded, Layout, reserved_tokens, task_token
from askfirst.method.recipes import recipe_for
from askfirst.records import ANY_TASK, History, TaskRecord
from askfirst.seeds import derive
from askfirst.settings import Settings
from askfirst.tasks import Example, Task

Ticker = Callable[[int, int], None]
ANSWER_SLACK = 8
_UNKNOWN_ANSWER = 56


def _quiet(done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Answer:
    """`confidence` is the probability that the model gives this whole answer."""

    question: str
    context: str
    answer: str
    confidence: float


@dataclass(frozen=True)
class Draft:
    """A sample to be written. It goes on from the context of `cue`, after its question if the layout has that first.

    With `label_first`, it is written to fit the answer of `cue`. The model still gives the sample its own answer.
    """

    task: str
    seed: int
    cue: Encoded | None = None
    label_first: bool = False


@dataclass(frozen=True)
class Runtime:
    """Where and how a model runs. None of it is stored with the model."""

    hardware: Hardware
    team: Team
    trust_remote_code: bool = False

    def __str__(self) -> str:
        return f"{self.hardware}, {self.team.size} processes" if self.team.size > 1 else str(self.hardware)


class Student:
    def __init__(self, model: Any, tokenizer: Any, history: History, runtime: Runtime) -> None:
        """`model` is the base, or a full model that we saved."""
        self.tokenizer, self.history, self.runtime = tokenizer, history, runtime
        self.kept: dict[str, Tensor] = {}
        self.adapters: Any = None
        self._equip(model, len(history.tasks))
        self.configure(history.settings)

    @classmethod
    def from_base(cls, history: History, runtime: Runtime) -> Self:
        settings = history.settings
        frozen = runtime.hardware.dtype if settings.lora else torch.float32
        return cls(
            *load_pretrained(settings.base, settings.revision, runtime.trust_remote_code, frozen), history, runtime
        )

    @property
    def settings(self) -> Settings:
        return self.history.settings

    def configure(self, settings: Settings) -> None:
        if settings.format is None:
            settings = settings.updated({"format": recipe_for(settings).format})
        self.history = self.history.model_copy(update={"settings": settings})
        self.layout = Layout(self.tokenizer, str(settings.format), min(settings.max_length, self.backbone.max_length))
        self.backbone.token_budget = settings.token_budget or self.runtime.hardware.token_budget

    def task(self, name: str) -> TaskRecord:
        return self.history.task(name)

    def record(self, task: TaskRecord) -> None:
        """Add or update what is known of a task. A new one gets its token, starting from its name."""
        tasks = list(self.history.tasks)
        if task.slot == len(tasks):
            if task_token(task.slot) not in reserved_tokens(task.slot):
                self._equip(self.backbone.release(), task.slot + 1)
                self.configure(self.settings)
            give_meaning(self.backbone.model, self.tokenizer, task_token(task.slot), f"{task.name}:")
        tasks[task.slot : task.slot + 1] = [task]
        self.history = self.history.model_copy(update={"tasks": tasks})

    def begin(self, task: str) -> Tokens:
        common = self.settings.begin == "gen" or task == ANY_TASK
        token = self.layout.token(GEN if common else task_token(self.task(task).slot))
        # A model barely notices which token stands first: that position is where attention rests. There, task tokens
        # are not told apart, so unless the paper is to be followed exactly they stand second.
        second = self.settings.objective == "fused" and not self.layout.lead
        return (self.tokenizer.eos_token_id, token) if second else (token,)

    def writes_from_labels(self, task: TaskRecord) -> bool:
        return task.label_first and recipe_for(self.settings).cues(task.labels, task.question)

    @property
    def asking(self) -> Tokens:
        """What a question begins with when it is asked: never a task's token."""
        return self.begin(ANY_TASK) if self.settings.objective == "fused" and self.settings.format != "chat" else ()

    @property
    def answer_room(self) -> int:
        return max((task.longest_answer for task in self.history.tasks), default=_UNKNOWN_ANSWER) + ANSWER_SLACK

    def answer(self, inputs: Sequence[Example], *, room: int | None = None, progress: Ticker = _quiet) -> list[Answer]:
        """Greedy, unconstrained answers."""
        room = room or self.answer_room
        prompts = [Prompt(prompt, room) for prompt in self._prompts(inputs)]
        results = decode(self.backbone, prompts, self.layout.end, progress=progress)
        return [
            Answer(asked.question, asked.context, self.layout.text(result.tokens), math.exp(result.log_probability))
            for asked, result in zip(inputs, results, strict=True)
        ]

    def choose(self, asked: Example, labels: Sequence[str]) -> Answer:
        """The likeliest of `labels`."""
        encoded = self.layout.encode([Example("", "", (label,)) for label in labels])
        endings = [(*label.answer, self.layout.end) for label in encoded if label]
        chances = log_probabilities(self.backbone, self._prompts([asked])[0], endings)
        best = chances.index(max(chances))
        return Answer(asked.question, asked.context, labels[best], math.exp(chances[best]))

    def write(self, drafts: Sequence[Draft], *, progress: Ticker = _quiet) -> list[Example | None]:
        """One top-k sample for each draft, or None where it is malformed."""
        layout, prompts, given = self.layout, [], []
        longest = {task.name: task.longest_example for task in self.history.tasks}
        longest[ANY_TASK] = max(longest.values())
        begins = {task: self.begin(task) for task in longest}
        for draft in drafts:
            start = layout.start(begins[draft.task])
            tokens = layout.up_to_context(begins[draft.task], draft.cue) + draft.cue.context if draft.cue else start
            room = min(longest[draft.task] + ANSWER_SLACK, layout.max_length) - len(tokens)
            given.append(tokens[len(start) :])
            if draft.cue and draft.label_first:
                tokens = layout.up_to_context(self.asking, draft.cue.label_first())
            prompts.append(Prompt(tokens, room, draft.seed, layout.inner_ends(given[-1])))
        results = decode(self.backbone, prompts, layout.end, top_k=self.settings.top_k, progress=progress)
        return [
            layout.parse((*tokens, *result.tokens)) if result.ended else None
            for tokens, result in zip(given, results, strict=True)
        ]

    def expectations(self, examples: Sequence[tuple[Tokens, Encoded]], count: int) -> list[Likeliest]:
        """For each begin and example, the `count` likeliest tokens at every place from the context on."""
        prompts = [self.layout.up_to_context(*example) for example in examples]
        pairs = [(p, self.layout.sequence(*example)[len(p) :]) for p, example in zip(prompts, examples, strict=True)]
        return likeliest(self.backbone, pairs, count)

    def encode(self, examples: Sequence[Example], answer_rooms: Sequence[int] = ()) -> list[Encoded]:
        encoded = self.layout.encode(examples, answer_rooms)
        if None in encoded:
            example = examples[encoded.index(None)]
            raise InputError(
                f"The example with question {example.question[:40]!r} and answer {example.answer[:40]!r} "
                f"does not fit in {self.layout.max_length} tokens even without its context. "
                "Shorten its question or answer, or use a higher --max-length with a base that allows it."
            )
        return [example for example in encoded if example]

    def check_fit(self, task: Task) -> None:
        """Refuse a task with an example that no shortening of its context would make fit."""
        self.encode([Example(example.question, "", example.answers) for example in task.train + task.test])

    def count_cut(self, inputs: Sequence[Example]) -> int:
        return sum(example.truncated for example in self._encode_inputs(inputs))

    def _prompts(self, inputs: Sequence[Example]) -> list[Tokens]:
        return [self.layout.prompt(self.asking, example) for example in self._encode_inputs(inputs)]

    def _encode_inputs(self, inputs: Sequence[Example]) -> list[Encoded]:
        """A context gives way only to the answers that its question has had, and never to the reference answer."""
        longest: dict[str | None, int] = {}
        for task in self.history.tasks:
            longest[task.question] = max(task.longest_answer, longest.get(task.question, 0))
        rooms = [longest.get(asked.question, longest.get(None, _UNKNOWN_ANSWER)) + ANSWER_SLACK for asked in inputs]
        blank = [Example(asked.question, asked.context, ("",)) for asked in inputs]
        return self.encode(blank, [min(room, self.layout.max_length // 2) for room in rooms])

    def _equip(self, model: Any, tasks: int) -> None:
        """Give `model` the tokens for so many tasks, and its adapters."""
        learned = None
        if self.adapters is not None:
            learned, model = lora.adapter_weights(model), self.adapters.unload()
        tokens = reserved_tokens(tasks)
        add_tokens(model, self.tokenizer, tokens)
        if rank := self.settings.lora:
            ids = self.tokenizer.convert_tokens_to_ids(list(tokens))
            self.adapters = lora.add_adapters(model, rank, ids, derive(self.settings.seed, "lora"))
            if learned:
                lora.set_adapter_weights(model, learned)
        self.backbone = Backbone(model, self.runtime.hardware, self.runtime.team)
