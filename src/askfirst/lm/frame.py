"""The frame: all that stands around the question, the context and the answer, as tokens and as text."""

import re
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ConfigDict

from askfirst.errors import InputError
from askfirst.lm.engine.sequences import Tokens

SEP, ANS = "[SEP]", "[ANS]"
_WORD = "Word"


class Joint(BaseModel):
    """How a field joins the text before it.

    `glue` is a space that belongs to the field's first token. SentencePiece starts every text with a space that it
    would not have in a whole prompt. Such a field is tokenized behind a line break, and `skip` tokens are dropped.
    """

    model_config = ConfigDict(frozen=True)
    glue: str = " "
    skip: int = 0

    def tokenize(self, tokenizer: Any, texts: list[str]) -> list[Tokens]:
        before = "\n" * bool(self.skip) + self.glue
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return [tuple(row[self.skip :]) for row in tokenizer([before + text for text in texts], **options)["input_ids"]]


class Frame(BaseModel):
    """A sequence is `lead`, begin tokens, `opening`, a field, `middle`, a field, `closing`, the answer and `end`.

    `texts` spells the opening, the middle, the closing and what follows an answer. A chat's frame is stored with the
    weights, since a template may change, or hold the date. Its `request` is the frame of a chat with no system message,
    and so with no first field.
    """

    model_config = ConfigDict(frozen=True)
    lead: Tokens
    opening: Tokens
    middle: Tokens
    closing: Tokens
    end: int
    texts: tuple[str, ...]
    joints: tuple[Joint, ...] = (Joint(),) * 3
    request: "Frame | None" = None


def marker_frame(tokenizer: Any) -> Frame:
    if tokenizer.eos_token_id is None:
        raise InputError("This base's tokenizer has no end-of-text token. Set its eos_token, or choose another base.")
    # Models that were trained with a token at the very start do badly without it.
    lead = (tokenizer.bos_token_id,) if tokenizer.encode("a")[0] == tokenizer.bos_token_id else ()
    sep, ans = tokenizer.convert_tokens_to_ids([SEP, ANS])
    texts = ("", SEP, ANS, tokenizer.eos_token)
    return Frame(lead=lead, opening=(), middle=(sep,), closing=(ans,), end=tokenizer.eos_token_id, texts=texts)


def chat_frame(tokenizer: Any, *, piecewise: bool = False) -> Frame:
    """The frame of the tokenizer's chat template.

    In one that is `piecewise`, each of its texts and fields is tokenized alone.
    """
    frame = _frame_of(tokenizer, ("system", "user", "assistant"), piecewise)
    with suppress(InputError):
        frame = frame.model_copy(update={"request": _frame_of(tokenizer, ("user", "assistant"), piecewise=False)})
    return frame


def _frame_of(tokenizer: Any, roles: tuple[str, ...], piecewise: bool) -> Frame:
    *pieces, ending = _between_messages(tokenizer, roles)
    texts = [piece.rstrip(" ") for piece in pieces]
    joints = [Joint(glue=piece[len(text) :]) for piece, text in zip(pieces, texts, strict=True)]
    tokens = [_tokens(tokenizer, text) for text in texts]
    for place in () if piecewise else range(len(pieces)):
        before = "".join(piece + _WORD for piece in pieces[:place])
        if found := _in_context(tokenizer, before, pieces[place], joints[place].glue):
            tokens[place], joints[place] = found
    if "system" not in roles:
        tokens.insert(1, ())
        texts.insert(1, "")
        joints.insert(0, Joint(glue=""))
    opening, middle, closing = tokens
    added = (token for token in _tokens(tokenizer, ending.rstrip(" ")) if token in tokenizer.added_tokens_decoder)
    leads = opening[:1] == (tokenizer.bos_token_id,) and tokenizer.bos_token_id not in middle
    return Frame(
        lead=opening[:leads],
        opening=opening[leads:],
        middle=middle,
        closing=closing,
        end=next(added, tokenizer.eos_token_id),
        texts=(texts[0].removeprefix(tokenizer.bos_token) if leads else texts[0], *texts[1:], ending),
        joints=tuple(joints),
    )


def _between_messages(tokenizer: Any, roles: tuple[str, ...]) -> tuple[str, ...]:
    """Render the template around a placeholder for each role, and keep what it wrote before, between and after them."""
    from jinja2 import TemplateError

    remedy = "Choose a chat model that takes a system message, or give --format bqca, under which its skills fade."
    if not tokenizer.chat_template:
        raise InputError(f"--format chat needs a chat template, and this base has none. {remedy}")
    messages = [{"role": role, "content": f"@@{role}@@"} for role in roles]
    try:
        rendered = tokenizer.apply_chat_template(messages, tokenize=False)
    except (TemplateError, TypeError) as error:
        raise InputError(f"This base's chat template refuses our messages ({error}). {remedy}") from None
    parts = re.fullmatch("(.*)" + "".join(f"@@{role}@@(.+)" for role in roles), rendered, re.DOTALL)
    if not parts:
        raise InputError(f"This base's chat template does not keep the three messages in order. {remedy}")
    return parts.groups()


def _in_context(tokenizer: Any, before: str, piece: str, glue: str) -> tuple[Tokens, Joint] | None:
    """The tokens that `piece` has within a whole prompt, and the joint that gives the next field its own there."""
    earlier, whole = _tokens(tokenizer, before), _tokens(tokenizer, before + piece + _WORD)
    for joint in (Joint(glue=glue), Joint(glue=glue, skip=len(_tokens(tokenizer, "\n")))):
        [word] = joint.tokenize(tokenizer, [_WORD])
        own = whole[len(earlier) : len(whole) - len(word)]
        if word and earlier + own + word == whole:
            return own, joint
    return None


def _tokens(tokenizer: Any, text: str) -> Tokens:
    return tuple(tokenizer.encode(text, add_special_tokens=False))
