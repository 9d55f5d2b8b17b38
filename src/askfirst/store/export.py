"""A plain Transformers folder, which needs no askfirst to run."""

import copy
import json
from pathlib import Path

from transformers import GenerationConfig

from askfirst.engine.loading import quietly
from askfirst.errors import InputError
from askfirst.model.answering import answer_room
from askfirst.model.language_model import LanguageModel
from askfirst.model.layout import ANS, SEP
from askfirst.records import StageRecord
from askfirst.store.files import PARTIAL, listed_in, publish, publish_into, real_path, remove, sole_writer, writing_to
from askfirst.store.weights import share_like_folder

_LISTING = f"{PARTIAL}-files"

_TEMPLATE = """\
{%- if messages | length < 2 or messages[0].role != 'system' or messages[1].role != 'user' -%}
{{ raise_exception('Give the question as the system message, and the text to read as the user message.') }}
{%- endif -%}
{%- set question = ' ' ~ messages[0].content | trim -%}
{%- set context = (messages | selectattr('role', 'eq', 'user') | list)[-1].content | trim -%}
{%- set context = ' ' ~ context if context else '' -%}
{{- PROMPT -}}
{%- if messages[-1].role == 'assistant' -%}{{ ' ' ~ messages[-1].content | trim ~ eos_token }}{%- endif -%}"""

_CARD = """\
---
library_name: transformers
pipeline_tag: text-generation
tags: [askfirst, continual-learning]
---

# A model taught with askfirst

It began as the base model below and learned these tasks in turn. The scores, from 0 to 100, are those of these
weights after the last stage; null means that the test data was no longer at hand.

```json
{facts}
```

## Use

Give the question as the system message and the text as the user's, and decode greedily.

```python
from transformers import pipeline

ask = pipeline("text-generation", "path/to/this/folder")
messages = [{{"role": "system", "content": question}}, {{"role": "user", "content": text}}]
answer = ask(messages)[0]["generated_text"][-1]["content"].strip()
```

## Limits

- Question, text and answer together must fit in {length} tokens.
- Answers are not held to a task's labels, and the base's own skills were not rehearsed.
- Text that spells a special token, such as `[ANS]`, is read as that token. Remove such text before you send it.
- The model can recite parts of its training data. The base model's licence still applies.
"""


def check_destination(path: Path) -> None:
    """Refuse a destination that holds anything but what an unfinished export left."""
    with writing_to(path):
        if path.exists() and (not path.is_dir() or not all(map(_is_left_over, path.iterdir()))):
            raise InputError(f"{path} already exists. Export to a new or empty folder.")


def export(model: LanguageModel, last: StageRecord, path: Path) -> None:
    check_destination(path)
    if getattr(model.backbone.model, "is_quantized", False):
        raise InputError("Adapters cannot be merged into a quantized base. Learn on the unquantized base to export.")
    network = copy.deepcopy(model.adapters).merge_and_unload() if model.adapters else model.backbone.model
    tokenizer, end = copy.deepcopy(model.tokenizer), model.layout.end
    if model.settings.format != "chat":
        tokenizer.chat_template = _chat_template(model)
    decoding = GenerationConfig(do_sample=False, max_new_tokens=answer_room(model), eos_token_id=end, pad_token_id=end)
    with sole_writer(path) as partial, quietly():
        # Another export may have ended since the first check.
        check_destination(path)
        network.save_pretrained(partial)
        tokenizer.save_pretrained(partial)
        decoding.save_pretrained(partial)
        (partial / "README.md").write_text(_card(model, last), encoding="utf-8")
        share_like_folder(partial)
        # An existing folder may be a mount point or someone's working folder, so it is filled, not replaced.
        if partial.parent == real_path(path):
            for left in [entry for entry in path.iterdir() if entry.name in listed_in(path / _LISTING)]:
                remove(left)
            publish_into(partial, path / _LISTING)
            (path / _LISTING).unlink()
        else:
            publish(partial, real_path(path))


def _is_left_over(entry: Path) -> bool:
    return entry.name.startswith(PARTIAL) or entry.name in listed_in(entry.with_name(_LISTING))


def _chat_template(model: LanguageModel) -> str:
    start = "".join(model.tokenizer.convert_ids_to_tokens(list(model.layout.start(model.asking))))
    first, second = ("question", "context") if model.layout.question_first else ("context", "question")
    return _TEMPLATE.replace("PROMPT", f"{start!r} ~ {first} ~ {SEP!r} ~ {second} ~ {ANS!r}")


def _card(model: LanguageModel, last: StageRecord) -> str:
    """The model card. Users' text goes in as JSON strings in a code block, where none of it is read as Markdown."""
    settings, scores = model.settings, last.scores_of_weights
    tasks = [
        task.model_dump(include={"name", "question", "metric"})
        | {
            "labels": [label for label in task.all_labels if label not in task.untaught],
            "score": None if (score := scores.get(task.name)) is None else round(score, 1),
        }
        | ({"score_covers": str(last.coverage[task.name])} if task.name in last.coverage else {})
        for task in model.tasks
    ]
    base = Path(settings.base).name if Path(settings.base).is_absolute() else settings.base
    facts = json.dumps({"base": base, "method": settings.method, "tasks": tasks}, indent=2, ensure_ascii=False)
    return _CARD.format(facts=facts, length=model.layout.max_length)
