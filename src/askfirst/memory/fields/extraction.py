"""A record for each text, from the spans of its copied fields and the labels of its others."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from askfirst.data.kinds.sets import EMPTY_SET
from askfirst.memory.fields.tagger import Span, Tagger
from askfirst.memory.judge import Judge
from askfirst.memory.remembering_encoder import RememberingEncoder

_UNKNOWN, _KNOWN = 0.002, 0.05


class Extracted(NamedTuple):
    """A `record`, the `spans` of its copied values, the probability of each field, and that of the whole."""

    record: dict[str, Any]
    spans: list[Span]
    field_confidence: dict[str, float]
    confidence: float
    familiarity: float


class Extractor(NamedTuple):
    """All that it takes to give one question's records. A field that several tasks have has a judge from each."""

    texts: Judge
    tagger: Tagger | None
    completeness: float
    labelled: Mapping[str, Sequence[Judge]]
    lists: Sequence[str]
    literals: Sequence[str]

    def records(self, texts: Sequence[str], encoder: RememberingEncoder) -> list[Extracted]:
        spans = self.tagger.spans(texts, encoder, self.texts) if self.tagger else [[] for _ in texts]
        views = {name: [list(one.views(texts, encoder)) for one in judges] for name, judges in self.labelled.items()}
        found = []
        for at, whole in enumerate(self.texts.views(texts, encoder)):
            values, sure = dict[str, list[str]](), dict[str, float]()
            for field, start, end, confidence in spans[at]:
                values.setdefault(field, []).append(texts[at][start:end])
                sure[field] = sure.get(field, 1.0) * confidence
            for field, own in views.items():
                view = max((one[at] for one in own), key=lambda view: view.familiarity)
                # A text of a known kind, which this field has never been seen with, does not have it.
                if view.familiarity < _UNKNOWN and whole.familiarity > _KNOWN:
                    continue
                values[field], sure[field] = [label for label in view.labels if label != EMPTY_SET], view.confidence
            record = {field: self._value(field, own) for field, own in sorted(values.items()) if own}
            confidence = self.completeness * math.prod(sure.values())
            found.append(
                Extracted(record, spans[at], {one: sure[one] for one in record}, confidence, whole.familiarity)
            )
        return found

    def _value(self, field: str, texts: list[str]) -> Any:
        values = list(map(_literal, texts)) if field in self.literals else texts
        return values if field in self.lists or len(values) > 1 else values[0]


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # a later file gave the field a word
        return text
