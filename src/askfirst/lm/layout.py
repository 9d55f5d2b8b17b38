"""How a question, a context and an answer become tokens, and generated tokens become an example again.

bqca   B Q [SEP] C [ANS] A [EOS]
bcqa   B C [SEP] Q [ANS] A [EOS]
chat   B, then the base's own template, with Q as the system message and C as the user's

Under the default method, bqca's Q and C change places where Q is none of the model's stored questions.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from askfirst.data import Example
from askfirst.lm.engine.sequences import Tokens
from askfirst.lm.frame import ANS, SEP, Frame, Joint

GEN = "[GEN]"
TASK_TOKENS_IN_BLOCK = 16
LENGTH_SLACK = 8
"""How many tokens longer than any that was learned an answer or a sample may be."""
REPLY_TOKENS = 256
"""The most tokens in the reply to a request, which is a text with no question."""


def task_token(slot: int) -> str:
    return f"[TASK{slot}]"


def reserved_tokens(tasks: int) -> dict[str, str]:
    """Our tokens for a model of so many tasks, each with the words that it starts from."""
    slots = max(1, -(-tasks // TASK_TOKENS_IN_BLOCK)) * TASK_TOKENS_IN_BLOCK
    markers = {SEP: "Text:", ANS: "Answer:", GEN: "Example:"}
    return markers | {task_token(slot): f"Task {slot}:" for slot in range(slots)}


@dataclass(frozen=True, slots=True)
class Encoded:
    """An example's three fields as tokens."""

    question: Tokens
    context: Tokens
    answer: Tokens
    truncated: bool = False
    question_first: bool = True

    def label_first(self) -> "Encoded":
        """The example with its answer moved after the question, so that the context is written to fit it."""
        return Encoded(self.question + self.answer, self.context, ())


class Layout:
    """One format's way from examples to token sequences and back.

    `leading` gives the only questions that stand first, or None if `question_first` holds for all.
    """

    def __init__(
        self,
        tokenizer: Any,
        frame: Frame,
        question_first: bool,
        max_length: int,
        leading: Callable[[], Collection[str] | None] = lambda: None,
    ) -> None:
        self._tokenizer, self.frame, self.question_first, self.max_length = tokenizer, frame, question_first, max_length
        self.leading = leading
        self.lead, self.end = frame.lead, frame.end
        self.overhead = _overhead(frame)
        self._special = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.markers = self._special.intersection(frame.middle + frame.closing)

    def token(self, name: str) -> int:
        return int(self._tokenizer.convert_tokens_to_ids(name))

    def stand_first(self, questions: Sequence[str]) -> list[bool]:
        leading = self.leading()
        return [self.question_first and (leading is None or one.strip() in leading or not one) for one in questions]

    def encode(self, examples: Sequence[Example], answer_rooms: Sequence[int] = ()) -> list[Encoded | None]:
        """Tokenize examples. A long one loses its text's end or its chat's start, and is None if still too long."""
        firsts = self.stand_first([e.question for e in examples])
        pairs = [(e.question, e.context)[:: 1 if first else -1] for e, first in zip(examples, firsts, strict=True)]
        fields = (self._tokenize([pair[place] for pair in pairs], self.frame.joints[place]) for place in (0, 1))
        tokens = [(one, other)[:: 1 if first else -1] for one, other, first in zip(*fields, firsts, strict=True)]
        questions, contexts = ([pair[place] for pair in tokens] for place in (0, 1))
        if request := self.frame.request:
            alone = self._tokenize(
                ["" if q else e.context for q, e in zip(questions, examples, strict=True)], request.joints[1]
            )
            contexts = [
                own if question else other for question, own, other in zip(questions, contexts, alone, strict=True)
            ]
        encoded: list[Encoded | None] = []
        answers = self._tokenize([e.answer for e in examples], self.frame.joints[-1])
        rooms = answer_rooms or [0] * len(examples)
        for example, question, context, answer, answer_room, first in zip(
            examples, questions, contexts, answers, rooms, firsts, strict=True
        ):
            room = (
                self.max_length - _overhead(self._frame_for(question)) - len(question) - max(len(answer), answer_room)
            )
            fitting = context[max(len(context) - room, 0) :] if example.is_chat else context[:room]
            encoded.append(Encoded(question, fitting, answer, len(context) > room, first) if room >= 0 else None)
        return encoded

    def answer_tokens(self, answer: str) -> Tokens:
        return self._tokenize([answer], self.frame.joints[-1])[0]

    def cue(self, shape: str) -> Tokens:
        """The tokens that ask for a sample whose answer has this shape."""
        return self.answer_tokens(f"{shape}:") if shape else ()

    def start(self, begin: Tokens) -> Tokens:
        """What a sample is generated from."""
        return self.lead + begin + self.frame.opening

    def up_to_context(self, begin: Tokens, example: Encoded) -> Tokens:
        frame = self._frame_for(example.question)
        return frame.lead + begin + frame.opening + (example.question + frame.middle if example.question_first else ())

    def prompt(self, begin: Tokens, example: Encoded) -> Tokens:
        """Everything before the answer."""
        between = () if example.question_first else self.frame.middle + example.question
        return (
            self.up_to_context(begin, example) + example.context + between + self._frame_for(example.question).closing
        )

    def sequence(self, begin: Tokens, example: Encoded) -> Tokens:
        return (*self.prompt(begin, example), *example.answer, self.end)

    def inner_ends(self, written: Tokens) -> int:
        """How many end tokens a sample still has before its last, once `written` has followed `start`."""
        return (self.frame.middle + self.frame.closing).count(self.end) - written.count(self.end)

    def parse(self, tokens: Sequence[int]) -> Example | None:
        """The example in what follows `start` and precedes the end token; None unless it is well formed."""
        first, rest = _split(tuple(tokens), self.frame.middle)
        second, answer = _split(rest, self.frame.closing)
        if self._special.intersection(first + second + answer):
            return None
        texts, leading = (self.text(first), self.text(second)), self.leading()
        question, context = texts if self.question_first and (leading is None or texts[0] in leading) else texts[::-1]
        return Example(question, context, (text,)) if question and (text := self.text(answer)) else None

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)).strip()

    def _frame_for(self, question: Tokens) -> Frame:
        return self.frame if question else self.frame.request or self.frame

    def _tokenize(self, texts: list[str], joint: Joint) -> list[Tokens]:
        distinct = [text for text in dict.fromkeys(texts) if text.strip()]
        known: dict[str, Tokens] = {}
        for start in range(0, len(distinct), 4096):
            part = distinct[start : start + 4096]
            known.update(zip(part, joint.tokenize(self._tokenizer, [text.strip() for text in part]), strict=True))
        return [known.get(text, ()) for text in texts]


def with_cue(begin: Tokens, cue: Tokens) -> Tokens:
    """Tasks share their shapes, so a cue that stood after a task's token would lead half its samples astray."""
    return begin[:-1] + cue + begin[-1:]


def _overhead(frame: Frame) -> int:
    """The frame's tokens, with up to two to begin a sequence and one to end it."""
    return len(frame.lead + frame.opening + frame.middle + frame.closing) + 3


def _split(tokens: Tokens, marker: Tokens) -> tuple[Tokens, Tokens]:
    for start in range(len(tokens)):
        if tokens[start : start + len(marker)] == marker:
            return tokens[:start], tokens[start + len(marker) :]
    return tokens, ()
