"""Answers in the shape that a client asks for, by `response_format` or by one forced tool."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from askfirst.data import labels_in
from askfirst.data.kinds.records import record_in
from askfirst.records import TaskRecord
from askfirst.records.answer import Answer
from askfirst.serve.limits import RefusalError

_FACTS = ("confidence", "familiarity")
# A pattern could hold the server up for as long as its sender likes.
_UNSERVED = ("pattern", "patternProperties")


class Shaping(NamedTuple):
    """The JSON `schema` of the reply, which is the arguments of a `tool` if that is named. `parameter` asked for it."""

    schema: dict[str, Any]
    tool: str | None
    parameter: str

    def of(self, found: Answer, tasks: Sequence[TaskRecord]) -> Any:
        """The answer as an object that fits the schema. Its `tasks` are those that ask its question."""
        wanted, kinds = self.schema.get("properties", {}), {task.answer_kind for task in tasks}
        facts = {name: getattr(found, name) for name in _FACTS if name in wanted}
        if kinds == {"record"} and isinstance(record := record_in(found.answer or "{}"), dict):
            known = {name for task in tasks for name in task.fields}
            if wanted and known.isdisjoint(wanted):
                raise self._refusal(f"It has none of the task's fields, which are {', '.join(sorted(known))}.")
            forms = {name: _forms(record.get(name)) for name in wanted or record if name not in facts}
        else:
            if len(names := [name for name in wanted if name not in facts] or ["answer"]) > 1:
                raise self._refusal("The task gives one answer, so give one property, and any confidence beside it.")
            forms = {names[0]: _forms(labels_in(found.answer or "") if kinds == {"set"} else found.answer)}
        # An empty registry keeps a reference from being fetched.
        validator = Draft202012Validator(self.schema, registry=Registry())
        try:
            shaped = dict(facts)
            for name, own in forms.items():
                fitting = [one for one in own if validator.evolve(schema=wanted.get(name, {})).is_valid(one)]
                if own[0] is not None or name in self.schema.get("required", ()):
                    shaped[name] = (fitting or own)[0]
            if error := best_match(validator.iter_errors(shaped)):
                raise self._refusal(
                    f"At {error.json_path}, {error.message[:200]}. Allow every label, or for a field a text and null."
                )
        except (Unresolvable, RecursionError):
            raise self._refusal("It has a $ref that leads outside it, or in a circle. Write that part out.") from None
        return shaped

    def _refusal(self, cause: str) -> RefusalError:
        return RefusalError(400, f"The answer does not fit the schema. {cause}", "unsupported_value", self.parameter)


def _forms(value: Any) -> list[Any]:
    """A value, and what it could be as another type."""
    if value is None or isinstance(value, list):
        return [value, *(value or [[]])[:1]]
    as_json = record_in(f'{{"": {value}}}') if isinstance(value, str) else {"": str(value)}
    return [value, *(as_json.values() if isinstance(as_json, dict) else ()), [value]]


def shaping_of(response_format: Any, tools: Any, choice: Any) -> Shaping | None:
    """What the request asks for. Tools that the model is free to leave alone change no answer."""
    match choice, tools, response_format:
        case {"function": {"name": str(name)}}, list(), _:
            named = [one for one in tools if isinstance(one, dict) and isinstance(one.get("function"), dict)]
            return shaping_of(None, [one for one in named if one["function"].get("name") == name], "required")
        case "required", [{"function": {"name": str(name), "parameters": dict(schema)}}], _:
            return _checked(Shaping(schema, name, "tools"))
        case None | "auto" | "none", _, {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return _checked(Shaping(schema, None, "response_format"))
        case None | "auto" | "none", _, {"type": "json_object"}:
            return Shaping({}, None, "response_format")
        case None | "auto" | "none", _, None | {"type": "text"}:
            return None
    parameter = "response_format" if choice in (None, "auto", "none") else "tool_choice"
    message = f"Cannot honour this {parameter}. Give a json_schema as the response_format, or force one function."
    raise RefusalError(400, message, "unsupported_value", parameter)


def _checked(shaping: Shaping) -> Shaping:
    try:
        if _has_pattern(shaping.schema):
            raise SchemaError("a pattern is not served")
        Draft202012Validator.check_schema(shaping.schema)
    except (SchemaError, RecursionError) as error:
        message = f"Cannot use this schema: {getattr(error, 'message', 'it is too deep')[:200]}. Correct it."
        raise RefusalError(400, message, "unsupported_value", shaping.parameter) from None
    return shaping


def _has_pattern(schema: Any, in_names: bool = False) -> bool:
    if isinstance(schema, dict):
        inner = (_has_pattern(one, not in_names and name == "properties") for name, one in schema.items())
        return (not in_names and any(name in schema for name in _UNSERVED)) or any(inner)
    return isinstance(schema, list) and any(map(_has_pattern, schema))
