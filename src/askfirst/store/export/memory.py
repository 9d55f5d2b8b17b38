"""A label memory in an export: its encoder as ONNX, each question's numbers, and the file that answers from them."""

import json
import shutil
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy

from askfirst.answering.model import Model
from askfirst.memory.arrays import Floats
from askfirst.memory.onnx_encoder import GRAPH, TOKENIZER, OnnxEncoder
from askfirst.store.export import reader
from askfirst.store.export.bundling import bundle

FOLDER = "memory"
_CARD = """\
## The label memory

The folder `memory` answers the questions under `memory` below as askfirst's label memory does, with calibrated
probabilities. Those under `weights` need the language model, wholly or for some fields, or are answered better with it.

```json
{questions}
```

After `pip install numpy onnxruntime tokenizers`, run this in the folder `memory`:

```python
from askfirst_memory import ExportedMemory

[found] = ExportedMemory(".").ask(["The text to read"], "A question from above")
print(found["answer"], found["confidence"], found["familiarity"])
```

Give plain text, and not HTML. A low familiarity means that the text is unlike the taught ones. The memory holds means
of the taught texts' vectors, which show what those were about, and the licence of its encoder still applies.
"""


def can_export_memory(model: Model) -> bool:
    return bool(model.memory and model.memory.sums and isinstance(model.memory.encoder.load().runner, OnnxEncoder))


def export_memory(model: Model, folder: Path) -> str:
    """Write the memory, and give its part of the model card."""
    memory, numbers, questions = model.memory, dict[str, Floats](), {}
    encoder = memory and memory.encoder.load().runner
    assert memory and isinstance(encoder, OnnxEncoder)
    folder.mkdir()
    for question, sums in memory.sums.items():
        tasks = [task for task in model.tasks if task.question == question]
        questions[question] = _stored(
            memory.extractor(question, tasks) if sums.kind == "record" else sums.judge, numbers
        )
    for name in (GRAPH, TOKENIZER):
        shutil.copyfile(encoder.folder / name, folder / name)
    numpy.savez(folder / reader.NUMBERS, allow_pickle=False, **numbers)
    (folder / reader.CONTENTS).write_text(json.dumps({"limit": encoder.limit, "questions": questions}), "utf-8")
    (folder / "askfirst_memory.py").write_text(bundle(reader.__name__, reader.ExportedMemory.__name__), "utf-8")
    needing = [task for task in model.tasks if model.weights and model.needs_weights_for(task)]
    theirs = dict.fromkeys(
        question for task in needing for question in sorted(task.stored_questions) or ["(any other)"]
    )
    listed = {"memory": list(questions), "weights": list(theirs)}
    return _CARD.format(questions=json.dumps(listed, indent=2, ensure_ascii=False))


def _stored(value: Any, numbers: dict[str, Floats]) -> Any:
    """The value as JSON, with its arrays added to `numbers`."""
    if isinstance(value, numpy.ndarray):
        numbers[name := str(len(numbers))] = value
        return {"array": name}
    if (name := type(value).__name__) in reader.STORED_CLASSES:
        own = [getattr(value, one.name) for one in fields(value)] if is_dataclass(value) else list(value)
        return {"class": name, "values": _stored(own, numbers)}
    if isinstance(value, dict):
        return {"pairs": _stored(list(value.items()), numbers)}
    return [_stored(one, numbers) for one in value] if isinstance(value, list | tuple) else value
