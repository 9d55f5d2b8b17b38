"""Answers from an exported label memory. This file needs only NumPy, onnxruntime and tokenizers.

from askfirst_memory import ExportedMemory

[found] = ExportedMemory("the folder of this file").ask(["The text to read"])
"""

import json
import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy

from askfirst.data.kinds.sets import EMPTY_SET
from askfirst.memory.centres import Centres
from askfirst.memory.classifier import Classifier
from askfirst.memory.fields.extraction import Extracted, Extractor
from askfirst.memory.fields.tagger import Tagger
from askfirst.memory.inherited import Inherited
from askfirst.memory.judge import Judge, Judgement
from askfirst.memory.onnx_encoder import OnnxEncoder
from askfirst.memory.remembering_encoder import RememberingEncoder
from askfirst.memory.trials import Trials

CONTENTS, NUMBERS = "memory.json", "memory.npz"
STORED_CLASSES = {one.__name__: one for one in (Centres, Classifier, Extractor, Inherited, Judge, Tagger, Trials)}


class ExportedMemory:
    """The label memory in `folder`, which knows the `questions`."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        contents = json.loads(Path(folder, CONTENTS).read_bytes())
        with numpy.load(Path(folder, NUMBERS)) as numbers:
            self._known = {question: _restored(one, numbers) for question, one in contents["questions"].items()}
        self._encoder = RememberingEncoder(OnnxEncoder(Path(folder), contents["limit"]))
        self.questions = list(self._known)

    def ask(self, texts: Sequence[str], question: str | None = None) -> list[dict[str, Any]]:
        """For each text its `answer`, `confidence` and `familiarity`. The only question may be left out.

        Labels come with all their `probabilities`, and a record with `spans` and `field_confidence`.
        """
        question = self.questions[0] if question is None and len(self.questions) == 1 else question
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts) or question not in self._known:
            raise ValueError(f"Give a list of texts, and one of these questions: {self.questions}.")
        if isinstance(known := self._known[question], Extractor):
            found = map(_of_record, known.records(texts, self._encoder))
        else:
            found = map(_of_labels, known.views(texts, self._encoder))
        blank = {"confidence": 0.0, "familiarity": 0.0}
        return [one if text.strip() else one | blank for text, one in zip(texts, found, strict=True)]


def _of_labels(view: Judgement) -> dict[str, Any]:
    return {
        "answer": [label for label in view.labels if label != EMPTY_SET] if view.is_set else view.best,
        "confidence": view.confidence,
        "familiarity": view.familiarity,
        "probabilities": {label: math.exp(own) for label, own in view.log_probabilities.items()},
    }


def _of_record(found: Extracted) -> dict[str, Any]:
    others = {name: value for name, value in found._asdict().items() if name != "record"}
    return {"answer": found.record} | others | {"spans": [span._asdict() for span in found.spans]}


def _restored(stored: Any, numbers: Any) -> Any:
    match stored:
        case {"array": name}:
            return numbers[name]
        case {"class": name, "values": values}:
            return STORED_CLASSES[name](*_restored(values, numbers))
        case {"pairs": pairs}:
            return dict(_restored(pairs, numbers))
        case list():
            return [_restored(one, numbers) for one in stored]
    return stored
