"""`POST /ask`, which answers as `askfirst ask --json` does."""

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from askfirst.answering.answerer import Query, SavedAnswerer
from askfirst.records.answer import Answer, with_input
from askfirst.serve.limits import LONGEST_LIST, RefusalError
from askfirst.serve.worker import Job


class Asked(BaseModel):
    """One text, and what to ask about it."""

    model_config = ConfigDict(extra="forbid", strict=True)
    context: str
    question: str | None = None
    task: str | None = None
    top: int | None = Field(None, ge=0)
    abstain: float | None = Field(None, ge=0, le=1)
    min_confidence: float | None = Field(None, ge=0, le=1)
    id: str | int | None = Field(None, description="Handed back with the answer.")


_LIST = TypeAdapter(list[Asked])


def ask_job(body: object) -> Job:
    """The job for one object or for a list of them. Its reply has the same form."""
    if isinstance(body, list) and len(body) > LONGEST_LIST:
        raise RefusalError(413, f"A list may have {LONGEST_LIST} texts, and this has {len(body):,}. Send it in parts.")
    items = _LIST.validate_python(body) if isinstance(body, list) else [Asked.model_validate(body)]
    as_list = isinstance(body, list)

    def queries(answerer: SavedAnswerer) -> list[Query]:
        return [
            answerer.query(
                item.context,
                item.question,
                item.task,
                item.top or 0,
                item.abstain or 0,
                number,
                item.min_confidence or 0,
            )
            for number, item in enumerate(items, 1)
        ]

    def reply(answerer: SavedAnswerer, answers: list[Answer]) -> object:
        ids = (item.model_dump(include={"id"}, exclude_none=True) for item in items)
        found = [
            own | with_input(answer) | {"version": answerer.version} for own, answer in zip(ids, answers, strict=True)
        ]
        return found if as_list else found[0]

    return Job(max(len(items), 1), queries, reply)
