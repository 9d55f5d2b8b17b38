"""OpenAI's chat completions, as far as a model that always gives its likeliest answer can honour them."""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from askfirst.answering.answerer import Query, SavedAnswerer
from askfirst.data import Example
from askfirst.data.files.cells import CellError
from askfirst.data.files.chats import USUAL_SPEAKERS, turns_of
from askfirst.lm.answering import answer_room, encode_inputs
from askfirst.lm.layout import REPLY_TOKENS
from askfirst.records import plainly, tasks_asking
from askfirst.records.answer import Answer, fields_of
from askfirst.records.conversation import question_and_context
from askfirst.serve.ask import Asked
from askfirst.serve.limits import RefusalError
from askfirst.serve.shapes import shaping_of
from askfirst.serve.worker import Job

# The values at which a parameter asks for nothing that we do not do. Null always is one.
_HONOURED: dict[str, list[object]] = {
    "n": [1],
    "best_of": [1],
    "echo": [False],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "logprobs": [False],
    "top_logprobs": [0],
    "logit_bias": [{}],
    "modalities": [["text"]],
}
_ROLE = re.compile(r"^(system|user|assistant): ", re.MULTILINE)
# At no value do these change which answer is the likeliest.
_WITHOUT_EFFECT = {
    *("temperature", "top_p", "seed", "parallel_tool_calls", "reasoning_effort", "verbosity", "prediction"),
    *("user", "metadata", "safety_identifier", "service_tier", "store", "prompt_cache_key", "prompt_cache_retention"),
}


class StreamOptions(BaseModel):
    """What a stream carries beside the answer."""

    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """The parameters that we act on. Any others are checked against the tables above."""

    model_config = ConfigDict(extra="allow", strict=True)
    model: str | None = None
    messages: list[dict[str, Any]] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: str | list[str] | None = None
    response_format: dict[str, Any] | None = None
    tools: list[Any] | None = None
    tool_choice: str | dict[str, Any] | None = None


class TextRequest(BaseModel):
    """A completion of a prompt, which is read as a user's one message. It takes the other parameters of a chat."""

    model_config = ConfigDict(extra="allow", strict=True)
    prompt: str | Annotated[list[str], Field(min_length=1, max_length=1)]

    def as_chat(self) -> ChatRequest:
        """LlamaIndex sends a chat as lines that begin with their role, and ends with the assistant's."""
        prompt = self.prompt if isinstance(self.prompt, str) else self.prompt[0]
        messages = [{"role": "user", "content": prompt}]
        if prompt.endswith("\nassistant: ") and not (parts := _ROLE.split(prompt))[0]:
            messages = [
                {"role": role, "content": text} for role, text in zip(parts[1:-2:2], parts[2:-2:2], strict=True)
            ]
        return ChatRequest.model_validate((self.model_extra or {}) | {"messages": messages})


def as_text(completion: dict[str, Any]) -> dict[str, Any]:
    """A chat's completion, or a chunk of one, as that of a prompt."""
    choices = [
        {name: one.get(name) for name in ("index", "logprobs", "finish_reason")}
        | {"text": (one.get("message") or one["delta"]).get("content") or ""}
        for one in completion["choices"]
    ]
    return completion | {"object": "text_completion", "choices": choices}


def model_names(name: str, answerer: SavedAnswerer) -> dict[str, str | None]:
    """The names that a client may give as `model`: the folder's, and one for each task, with that task."""
    return {name: None} | {f"{name}/{task.name}": task.name for task in answerer.history.tasks}


def model_list(name: str, answerer: SavedAnswerer) -> list[dict[str, object]]:
    created = int(datetime.fromisoformat(answerer.history.stages[-1].date).timestamp())
    return [
        {"id": one, "object": "model", "created": created, "owned_by": "askfirst"}
        for one in model_names(name, answerer)
    ]


def task_of(model: str, name: str, answerer: SavedAnswerer) -> str | None:
    if model not in (known := model_names(name, answerer)):
        message = f"There is no model {model!r}. Use one of: {', '.join(known)}."
        raise RefusalError(404, message, "model_not_found", "model")
    return known[model]


def chat_job(request: ChatRequest, name: str) -> Job:
    _check_parameters(request.model_extra or {})
    shaping = shaping_of(request.response_format, request.tools, request.tool_choice)
    try:
        turns = turns_of(request.messages)
    except CellError:
        message = "Only text can be read. Give each message a role and a text as its content, and no images or tools."
        raise RefusalError(400, message, "unsupported_value", "messages") from None
    speakers = [turn.speaker for turn in turns]
    if not USUAL_SPEAKERS.issuperset(speakers) or [one for one in speakers if one != "system"][-1:] != ["user"]:
        message = "Give only system, user and assistant messages, and end with the user's."
        raise RefusalError(400, message, "unsupported_value", "messages")

    def queries(answerer: SavedAnswerer) -> list[Query]:
        history, task = answerer.history, task_of(request.model or name, name, answerer)
        meant = history if task is None else history.model_copy(update={"tasks": [history.task(task)]})
        question, context = question_and_context(turns, meant)
        # Many clients send a system message of their own, such as "You are a helpful assistant."
        if question and meant.has_fixed_questions and meant.own_question(None) and not history.as_taught(question):
            question = None
        if task and question and (own := meant.own_question(None)) and plainly(question) != plainly(own):
            message = f"{task} asks {own!r}, and the system message would replace that. Leave the system message out."
            raise RefusalError(400, message, None, "messages")
        if question is None and task is None and history.settings.stays_chat:
            return [answerer.query(context, "", None)]
        if not question and not meant.own_question(None):
            message = f"There is no question. Give it as the system message, or give a task as the model: {name}/TASK."
            raise RefusalError(400, message, None, "messages")
        return [answerer.query(context, question, task)]

    def reply(answerer: SavedAnswerer, answers: list[Answer]) -> dict[str, Any]:
        completion = _completion(request, name, answerer, answers[0])
        if shaping:
            tasks = tasks_asking(answers[0].question, answerer.history.tasks)
            completion["choices"][0] |= _shaped(
                json.dumps(shaping.of(answers[0], tasks), ensure_ascii=False), shaping.tool
            )
        return completion

    return Job(1, queries, reply)


def _shaped(text: str, tool: str | None) -> dict[str, Any]:
    if tool is None:
        return {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    call = {
        "index": 0,
        "id": f"call_{uuid.uuid4().hex}",
        "type": "function",
        "function": {"name": tool, "arguments": text},
    }
    return {"message": {"role": "assistant", "content": None, "tool_calls": [call]}, "finish_reason": "tool_calls"}


def events(completion: dict[str, Any], request: ChatRequest, form: Callable[[dict[str, Any]], object]) -> Iterator[str]:
    """The completion as a stream. Its text comes in one piece, since the label memory may change it until the end."""
    [choice], usage = completion["choices"], completion["usage"]
    common = completion | {"object": "chat.completion.chunk", "usage": None}
    chunks = [
        common | {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        common | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
    ]
    if request.stream_options and request.stream_options.include_usage:
        chunks.append(common | {"choices": [], "usage": usage})
    return (f"data: {data}\n\n" for data in [*map(json.dumps, map(form, chunks)), "[DONE]"])


def _check_parameters(others: dict[str, object]) -> None:
    for name, value in others.items():
        if value is None or name in _WITHOUT_EFFECT or value in _HONOURED.get(name, ()):
            continue
        message = f"This server gives one answer, the likeliest, and cannot honour {name}. Leave it out"
        if name in _HONOURED:
            raise RefusalError(400, f"{message}, or give {json.dumps(_HONOURED[name][0])}.", "unsupported_value", name)
        elsewhere = ", or use POST /ask" if name in Asked.model_fields else ""
        raise RefusalError(400, f"{message}{elsewhere}.", "unsupported_parameter", name)


def _completion(request: ChatRequest, name: str, answerer: SavedAnswerer, found: Answer) -> dict[str, Any]:
    text = found.answer or ""
    for stop in filter(None, [request.stop] if isinstance(request.stop, str) else request.stop or ()):
        text = text.partition(stop)[0]
    model, read, written = answerer.model.weights, 0, 0
    ending: Literal["stop", "length"] = "stop"
    if model:
        layout, most = model.layout, request.max_completion_tokens or request.max_tokens
        [asked] = encode_inputs(model, [Example(found.question, found.context, ("",))])
        read = len(layout.prompt(model.asking, asked))
        tokens = layout.answer_tokens(text)
        if most and len(tokens) > most:
            text, tokens, ending = layout.text(tokens[:most]), tokens[:most], "length"
        written = len(tokens)
        ending = (
            "length"
            if written >= (answer_room(model) if found.question else REPLY_TOKENS) and found.familiarity is None
            else ending
        )
    message = {"role": "assistant", "content": text}
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.model or name,
        "system_fingerprint": answerer.version,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": ending}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    } | {field: value for field, value in fields_of(found).items() if field != "answer"}
