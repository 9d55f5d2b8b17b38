"""Chat templates that give exactly the prompt that a model was trained on: in Jinja, and in Go for Ollama.

Both turn messages into a question and a context as `askfirst.records.conversation` does.
"""

import json
from collections.abc import Callable
from string import Template

from askfirst.data import Example
from askfirst.lm.answering import longest_reply
from askfirst.lm.language_model import LanguageModel
from askfirst.records import History

_JINJA = Template("""\
{%- set chat = namespace(system='', turns=[], question=$only_question, context='', reply=none) -%}
{%- for message in messages -%}
  {%- set said = namespace(text=message.content if message.content is string else '') -%}
  {%- for part in (message.content if message.content and message.content is not string else []) -%}
    {%- set said.text = said.text ~ ('' if loop.first else '\\n') ~ part.text | trim -%}
  {%- endfor -%}
  {%- if message.role in ['system', 'developer'] -%}
    {%- set chat.system = (chat.system ~ '\\n' ~ said.text | trim) | trim -%}
  {%- elif loop.last and message.role == 'assistant' -%}
    {%- set chat.reply = said.text | trim -%}
  {%- else -%}
    {%- set chat.turns = chat.turns + [[message.role, said.text | trim]] -%}
  {%- endif -%}
{%- endfor -%}
{%- set user_asks = $user_asks and not chat.system and chat.turns | length > 0 -%}
{%- set chat.question = chat.turns[-1][1] if user_asks else (chat.system or chat.question) -%}
{%- for turn in (chat.turns[:-1] if user_asks else chat.turns) -%}
  {%- set speaker = turn[0] ~ ': ' if chat.turns | length > 1 else '' -%}
  {%- set chat.context = chat.context ~ ('' if loop.first else '\\n') ~ speaker ~ turn[1] -%}
{%- endfor -%}
{%- if not chat.question and $has_request -%}
{{- $request_start -}}
{%- if chat.context -%}{{ $request_glue ~ chat.context }}{%- endif -%}
{{- $request_closing -}}
{%- else -%}
{%- set fields = [chat.context, chat.question] if $question_last else [chat.question, chat.context] -%}
{{- $start -}}
{%- if fields[0] -%}{{ $first_glue ~ fields[0] }}{%- endif -%}
{{- $middle -}}
{%- if fields[1] -%}{{ $second_glue ~ fields[1] }}{%- endif -%}
{{- $closing -}}
{%- endif -%}
{%- if chat.reply is not none -%}{{ $answer_glue ~ chat.reply ~ $ending }}{%- endif -%}""")


class _GoTemplate(Template):
    delimiter = "@"


# Ollama joins all system messages into .System, and puts a repeat penalty on by default.
_MODELFILE = _GoTemplate('''\
FROM ./model.gguf
TEMPLATE """
{{- $question := @only_question }}{{ $all := `` }}{{ $earlier := `` }}{{ $last := `` }}
{{- range .Messages }}{{ if ne .Role `system` }}
  {{- $earlier = $all }}{{ $last = .Content }}
  {{- if $all }}{{ $all = print $all "\\n" }}{{ end }}{{ $all = print $all .Role `: ` .Content }}
{{- end }}{{ end }}
{{- $context := $last }}{{ if $earlier }}{{ $context = $all }}{{ end }}
{{- if .System }}{{ $question = .System }}
{{- else if @user_asks }}{{ $question = $last }}{{ $context = $earlier }}{{ end }}
{{- if and (not $question) @has_request }}
{{- @request_start }}{{ if $context }}{{ @request_glue }}{{ $context }}{{ end }}{{ @request_closing }}
{{- else }}
{{- $first := $question }}{{ $second := $context }}
{{- if @question_last }}{{ $first = $context }}{{ $second = $question }}{{ end }}
{{- @start }}
{{- if $first }}{{ @first_glue }}{{ $first }}{{ end }}
{{- @middle }}
{{- if $second }}{{ @second_glue }}{{ $second }}{{ end }}
{{- @closing }}
{{- end }}"""
PARAMETER stop """@stop"""
PARAMETER temperature 0
PARAMETER top_k 1
PARAMETER repeat_penalty 1
PARAMETER num_predict @answer_room
PARAMETER num_ctx @max_length
PARAMETER num_keep @kept
''')
_JINJA_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def jinja_template(model: LanguageModel, history: History) -> str:
    texts = _texts(model, history)
    frame = model.layout.frame
    for name, own in (("start", frame), ("request_start", frame.request or frame)):
        texts[name] = _spelt(model, own.lead) + texts[name]
    literals = {name: _jinja_string(text) for name, text in texts.items()}
    last = _question_last(model, lambda leading: f"(chat.question not in [{', '.join(map(_jinja_string, leading))}])")
    return _JINJA.substitute(literals, **_switches(model, history), question_last=last)


def modelfile(model: LanguageModel, history: History) -> str:
    """Ollama's description of a model. Ollama adds the leading token itself."""
    literals = {name: _go_string(text) for name, text in _texts(model, history).items()}
    limits = {"answer_room": longest_reply(model), "max_length": model.layout.max_length, "kept": _kept(model, history)}
    last = _question_last(model, lambda leading: f"not (eq $question {' '.join(map(_go_string, leading))})")
    return _MODELFILE.substitute(
        literals, **_switches(model, history), **limits, question_last=last, stop=_spelt(model, (model.layout.end,))
    )


def _jinja_string(text: str) -> str:
    return f"'{text.translate(_JINJA_ESCAPES)}'"


def _go_string(text: str) -> str:
    # A quotation mark in a question is spelt by its number, so that three of them cannot end the template.
    return '"' + json.dumps(text, ensure_ascii=False)[1:-1].replace('\\"', "\\x22") + '"'


def _question_last(model: LanguageModel, is_none_of: Callable[[list[str]], str]) -> str:
    """The condition on which a question follows its text."""
    leading, first = model.layout.leading(), model.layout.question_first
    return is_none_of(sorted({"", *leading})) if first and leading is not None else json.dumps(not first)


def _kept(model: LanguageModel, history: History) -> int:
    """How many tokens Ollama is to keep from the start of a prompt that is too long.

    It cuts what follows them, and then half of the rest to make room for the answer. So this is all that comes before
    the text, and as much of the text as leaves the prompt's end and the answer in the other half.
    """
    layout = model.layout
    known = {question for task in history.tasks for question in (task.question, *task.questions)}
    encoded = layout.encode([Example(question, "", ("",)) for question in known if question])
    # Where each text has its own question, a quarter of the window is set aside for it.
    lengths = [(len(one.question), one.question_first) for one in encoded if one]
    lengths += [(layout.max_length // 4, layout.question_first and layout.leading() is None)] * (None in known)
    before, after = (
        max((length + len(layout.frame.middle) for length, first in lengths if first == side), default=0)
        for side in (True, False)
    )
    before, after = before + len(layout.start(model.asking)), after + len(layout.frame.closing)
    return max(before, layout.max_length - 2 * (after + longest_reply(model)))


def _texts(model: LanguageModel, history: History) -> dict[str, str]:
    frame = model.layout.frame
    texts = dict(zip(("start", "middle", "closing", "ending"), frame.texts, strict=True))
    texts |= zip(("first_glue", "second_glue", "answer_glue"), (joint.glue for joint in frame.joints), strict=True)
    start = _spelt(model, model.asking) + texts["start"]
    request = frame.request or frame
    texts |= {
        "request_start": request.texts[0],
        "request_glue": request.joints[1].glue,
        "request_closing": request.texts[2],
    }
    only = None if history.settings.stays_chat else history.own_question(None)
    return texts | {"start": start, "only_question": (only or "").strip()}


def _switches(model: LanguageModel, history: History) -> dict[str, str]:
    switches = {"user_asks": history.takes_any_question, "has_request": model.layout.frame.request is not None}
    return {name: json.dumps(on) for name, on in switches.items()}


def _spelt(model: LanguageModel, special_tokens: tuple[int, ...]) -> str:
    return "".join(model.tokenizer.convert_ids_to_tokens(list(special_tokens)))
