"""A language model together with the tasks that it has tokens for."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Self

import torch
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from llguidance.hf import from_tokenizer
from torch import Tensor

from askfirst.basics.hub import TRANSFORMERS_LOCK
from askfirst.basics.seeds import derive
from askfirst.data import Example
from askfirst.errors import InputError
from askfirst.lm.engine import lora
from askfirst.lm.engine.backbone import Backbone
from askfirst.lm.engine.decoding import Continuation, decode
from askfirst.lm.engine.hardware import Runtime
from askfirst.lm.engine.likelihood import log_probabilities
from askfirst.lm.engine.loading import load_pretrained
from askfirst.lm.engine.resuming import Ticker
from askfirst.lm.engine.sequences import Prompt, Tokens
from askfirst.lm.engine.vocabulary import add_tokens, give_meaning
from askfirst.lm.frame import Frame, chat_frame, marker_frame
from askfirst.lm.layout import GEN, Encoded, Layout, reserved_tokens, task_token
from askfirst.records import ANY_TASK, TaskRecord, leading_questions, task_named
from askfirst.records.settings import Settings

# A grammar holds all the words of a text, which the model's length bounds already.
_GRAMMAR_LIMITS = LLParserLimits(initial_lexer_fuel=2**31, step_lexer_fuel=2**31, max_grammar_size=2**31)


class LanguageModel:
    """Weights, tokenizer and layout. `state` holds, under each part's name, the tensors that it saves beside them."""

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        settings: Settings,
        runtime: Runtime,
        tasks: Sequence[TaskRecord] = (),
        frame: Frame | None = None,
    ) -> None:
        """Wrap a Transformers model: the base, or a full model that we saved."""
        self.tokenizer, self.settings, self.runtime, self.tasks = tokenizer, settings, runtime, list(tasks)
        self.state: dict[str, dict[str, Tensor]] = {}
        self.adapters: Any = None
        self.chat_frame = frame
        self._equip(network, max(len(tasks), runtime.sharded_for))

    @classmethod
    def from_base(
        cls, settings: Settings, runtime: Runtime, tasks: Sequence[TaskRecord] = (), frame: Frame | None = None
    ) -> Self:
        frozen = bool(settings.lora)
        dtype = runtime.hardware.dtype if frozen else torch.float32
        network, tokenizer = load_pretrained(
            settings.base,
            settings.revision,
            runtime.trust_remote_code,
            dtype,
            frozen=frozen,
            mapped=bool(runtime.sharded_for),
        )
        return cls(network, tokenizer, settings, runtime, tasks, frame)

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        if settings.format == "chat":
            frame = self.chat_frame = self.chat_frame or chat_frame(self.tokenizer)
        else:
            frame = marker_frame(self.tokenizer)
        longest, leading = min(settings.max_length, self.backbone.max_length), partial(leading_questions, self.tasks)
        self.layout = Layout(self.tokenizer, frame, settings.format != "bcqa", longest, leading)
        self.backbone.token_budget = settings.token_budget or self.runtime.hardware.token_budget

    def task(self, name: str) -> TaskRecord:
        return task_named(name, self.tasks)

    def set_task(self, task: TaskRecord) -> None:
        """Add or update what is known of a task. A new one gets its token, starting from its name."""
        if task.slot == len(self.tasks):
            if task_token(task.slot) not in reserved_tokens(max(task.slot, self.runtime.sharded_for)):
                self._equip(self.backbone.release(), task.slot + 1)
            give_meaning(self.backbone.model, self.tokenizer, task_token(task.slot), f"{task.name}:")
        self.tasks[task.slot : task.slot + 1] = [task]

    def begin(self, task: str) -> Tokens:
        """The tokens that a sample of the task begins with."""
        common = self.settings.begin == "gen" or task == ANY_TASK
        token = self.layout.token(GEN if common else task_token(self.task(task).slot))
        # A model barely notices which token stands first: that position is where attention rests. There, task tokens
        # are not told apart, so unless the paper is to be followed exactly they stand second.
        second = self.settings.objective == "fused" and not self.layout.lead
        return (self.tokenizer.eos_token_id, token) if second else (token,)

    @property
    def asking(self) -> Tokens:
        """The tokens that a question begins with when it is asked, which never name a task."""
        return self.begin(ANY_TASK) if self.settings.objective == "fused" and self.settings.format != "chat" else ()

    def encode(self, examples: Sequence[Example], answer_rooms: Sequence[int] = ()) -> list[Encoded]:
        """Tokenize examples, refusing any that no shortening of its context would make fit."""
        encoded = self.layout.encode(examples, answer_rooms)
        if None in encoded:
            example = examples[encoded.index(None)]
            raise InputError(
                f"The example with question {example.question[:40]!r} and answer {example.answer[:40]!r} "
                f"does not fit in {self.layout.max_length} tokens even without its context. "
                "Shorten its question or answer, or use a higher --max-length with a base that allows it."
            )
        return [example for example in encoded if example]

    def decode(self, prompts: Sequence[Prompt], progress: Ticker, top_k: int = 1) -> list[Continuation]:
        return decode(self.backbone, prompts, self.layout.end, top_k=top_k, progress=progress)

    def matcher(self, grammar: str) -> LLMatcher | None:
        """What holds an answer to a grammar in Lark. None if the tokens cannot be read as bytes."""
        tokens = self._token_bytes
        return LLMatcher(tokens, grammar, log_level=0, limits=_GRAMMAR_LIMITS) if tokens else None

    @cached_property
    def _token_bytes(self) -> LLTokenizer | None:
        try:
            return from_tokenizer(self.tokenizer, self.backbone.vocabulary_size, self.layout.end, slices=[])
        except ValueError:
            return None

    def log_probabilities(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> list[float]:
        return log_probabilities(self.backbone, pairs)

    def _equip(self, network: Any, tasks: int) -> None:
        """Give `network` the tokens for so many tasks, and its adapters."""
        learned = None
        if self.adapters is not None:
            learned, network = lora.adapter_weights(network), self.adapters.unload()
        tokens = reserved_tokens(tasks)
        # Resizing ties the weights again.
        with TRANSFORMERS_LOCK:
            add_tokens(network, self.tokenizer, tokens)
        if rank := self.settings.lora:
            ids = self.tokenizer.convert_tokens_to_ids(list(tokens))
            self.adapters = lora.add_adapters(network, rank, ids, derive(self.settings.seed, "lora"))
            self.base_fingerprint = lora.base_fingerprint(network)
        if learned:
            lora.set_adapter_weights(network, learned)
        self.backbone = Backbone(
            network, self.runtime.hardware, self.runtime.processes, sharded=bool(self.runtime.sharded_for)
        )
        vars(self).pop("_token_bytes", None)
        self.configure(self.settings)
