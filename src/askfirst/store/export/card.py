"""An export's model card."""

import json
from pathlib import Path

from askfirst.lm.language_model import LanguageModel
from askfirst.records import History, weights_know

_CARD = """\
---
library_name: transformers
pipeline_tag: text-generation
tags: [askfirst, continual-learning]
---

# A model taught with askfirst

It began as the base model below and learned these tasks in turn. A task whose `question` is null had several.
Each `score`, from 0 to 100 by askfirst's `metric` of that name, is that of these weights alone after the last stage;
null means that the test data was no longer at hand. Their answers are not held to labels.
A `score_in_askfirst` is that of `askfirst serve`, which joins them with the label memory.

```json
{facts}
```

## Use

Give the question as the system message and the text as the user's. {without_system}
Decode greedily, and strip the space before an answer. Run the commands in this folder. askfirst's tests run
llama.cpp and Ollama on exports of distilgpt2 and SmolLM2, and Transformers on those of tiny models.

### Transformers

```python
from transformers import pipeline

ask, question, text = pipeline("text-generation", "."), "A question from above", "The text to read"
messages = [{{"role": "system", "content": question}}, {{"role": "user", "content": text}}]
answer = ask(messages)[0]["generated_text"][-1]["content"].strip()
```

### llama.cpp

The converter comes with llama.cpp's source, and needs the packages in its `requirements.txt`. A smaller `--outtype` is
faster, and may change some answers. No taught answer needs more than {room} tokens.

```sh
python path/to/llama.cpp/convert_hf_to_gguf.py . --outfile model.gguf --outtype f32
llama-server --model model.gguf --reasoning-format none --n-predict {room}
```

### Ollama

Make `model.gguf` as above. The `Modelfile` has the template and the settings.

```sh
ollama create my-model
curl http://127.0.0.1:11434/api/chat --json '{{"model": "my-model", "stream": false, "messages": [
  {{"role": "system", "content": "A question from above"}}, {{"role": "user", "content": "The text to read"}}]}}'
```

### vLLM (not tried)

```sh
vllm serve .
```

## Limits

- Question, text and answer together must fit in {length} tokens. Transformers and llama.cpp do not shorten
  a longer text. Ollama does, and its reply does not say so: it keeps the question, the text's start and a little of its
  end. Its answer may then differ from that of askfirst, which keeps the start alone.
- Answers are not held to a task's labels or fields, nor to pieces of the text. The base's own skills were {rehearsed}.
- Text that spells a special token, such as `[ANS]`, is read as that token. Remove such text before you send it.
- Ollama keeps the spaces and line breaks around a message, which the model never saw. Strip them.
- The model can recite parts of its training data. The base model's licence still applies.
"""


def model_card(model: LanguageModel, history: History, answer_room: int) -> str:
    """Users' text goes in as JSON strings in a code block, where none of it is read as Markdown."""
    settings, last = model.settings, history.stages[-1]
    tasks = [
        task.model_dump(include={"name", "question", "metric"})
        | {"labels": list(task.all_labels)}
        | {"score": _rounded(last.scores_of_weights.get(task.name))}
        | ({"score_in_askfirst": _rounded(last.scores[task.name])} if task.name in last.weights_alone else {})
        | ({"score_covers": str(last.coverage[task.name])} if task.name in last.coverage else {})
        for task in weights_know(model.tasks)
    ]
    base = Path(settings.base).name if Path(settings.base).is_absolute() else settings.base
    facts = json.dumps({"base": base, "method": settings.method, "tasks": tasks}, indent=2, ensure_ascii=False)
    if history.takes_any_question:
        without_system = "Without a system message, the user's last is the question."
    elif settings.stays_chat:
        without_system = "Without a system message, it answers as a chat model."
    elif history.own_question(None):
        without_system = "The model knows one question, so you may leave it out."
    else:
        without_system = "The model knows several questions, so always give one."
    return _CARD.format(
        rehearsed="rehearsed" if settings.keep_base else "not rehearsed",
        facts=facts,
        without_system=without_system,
        room=answer_room,
        length=model.layout.max_length,
    )


def _rounded(score: float | None) -> float | None:
    return None if score is None else round(score, 1)
