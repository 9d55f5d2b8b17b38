"""Records from the label memory, with the weights heard for the fields that it cannot give."""

from collections.abc import Sequence
from dataclasses import replace

from askfirst.data.kinds.records import record_in, record_text
from askfirst.memory.memory import Memory
from askfirst.memory.passages import is_cut
from askfirst.records import TaskRecord
from askfirst.records.answer import Answer, ValueSpan
from askfirst.records.relabel import current_answer


def with_fields(
    memory: Memory, question: str, tasks: Sequence[TaskRecord], answers: list[Answer], has_weights: bool
) -> list[Answer]:
    extracted = memory.extractor(question, tasks).records([one.context for one in answers], memory.encoder.load())
    theirs = {name for task in tasks for name in memory.leaves_to_weights(task)} if has_weights else set()
    revised = []
    for answer, found in zip(answers, extracted, strict=True):
        written = record_in(current_answer(answer.answer or "", tasks[0]) or "") if theirs else None
        heard = {name: value for name, value in written.items() if name in theirs} if isinstance(written, dict) else {}
        record = {name: value for name, value in found.record.items() if name not in theirs}
        revised.append(
            replace(
                answer,
                answer=record_text(record | heard),
                confidence=found.confidence * (answer.confidence if theirs else 1),
                familiarity=found.familiarity,
                truncated=is_cut(answer.context) or (answer.truncated and bool(theirs)),
                spans=tuple(ValueSpan(*span) for span in found.spans if span.field in record),
                field_confidence={name: found.field_confidence[name] for name in record},
            )
        )
    return revised
