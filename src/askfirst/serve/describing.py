"""What the server says of itself: its routes in OpenAPI's form, its model, and its page."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from askfirst.answering.answerer import SavedAnswerer

PAGE = Path(__file__).with_name("page.html").read_text("utf-8")
_SCRIPT = b64encode(sha256(PAGE.split("<script>")[1].split("</script>")[0].encode()).digest()).decode()
PAGE_POLICY = (
    f"default-src 'none'; script-src 'sha256-{_SCRIPT}'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; "
    "form-action 'none'; frame-ancestors 'none'"
)


def taking(body: type[BaseModel], or_a_list: bool = False) -> dict[str, Any]:
    """The description of a route's body. The routes read theirs by hand, to bound its size and time."""
    schema = body.model_json_schema()
    for name, inner in schema.pop("$defs", {}).items():
        for one in (one for own in schema["properties"].values() for one in own.get("anyOf", ())):
            one.update(inner if one.get("$ref", "").endswith(name) and one.pop("$ref") else {})
    schema = {"oneOf": [schema, {"type": "array", "items": schema}]} if or_a_list else schema
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def model_facts(name: str, answerer: SavedAnswerer) -> dict[str, Any]:
    history = answerer.history
    tasks = [
        task.model_dump(include={"name", "question", "examples"}) | {"labels": list(task.all_labels)}
        for task in history.tasks
    ]
    stages = [
        stage.model_dump(include={"task", "date", "examples", "scores"})
        | {"coverage": {task: str(covered) for task, covered in stage.coverage.items()}}
        for stage in history.stages
    ]
    return {"name": name, "version": answerer.version, "tasks": tasks, "stages": stages}
