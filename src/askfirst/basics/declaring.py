"""Settings and options, each declared once as a field of a model, and checked with a message that a user can act on."""

from collections.abc import Iterable, Mapping
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel, Field, ValidationError
from pydantic.fields import FieldInfo

from askfirst.errors import InputError, suggest

_Model = TypeVar("_Model", bound=BaseModel)
# Pydantic's own words for these speak of parsing.
_KINDS = {"int": "a whole number", "float": "a number", "bool": "true or false"}


class Traits(NamedTuple):
    """What is declared of a field beside its type, default, limits and help."""

    # The heading that --help lists it under.
    panel: str | None = None
    # The option's names, where they are not the field's.
    flags: tuple[str, ...] = ()
    metavar: str | None = None
    # What stands for None, which neither a command line nor TOML can spell.
    unset_by: str | int | None = None
    changes_results: bool = True


def declare(default: Any, help: str | None = None, **details: Any) -> Any:
    """A field with `Traits` and pydantic's limits. With `help`, in which {default} is filled in, it is an option."""
    traits = {name: details.pop(name) for name in Traits._fields if name in details}
    return Field(default, description=help, json_schema_extra=traits, **details)


def traits_of(field: FieldInfo) -> Traits:
    return Traits(**cast(dict[str, Any], field.json_schema_extra or {}))


def types_of(field: FieldInfo) -> tuple[Any, ...]:
    """The members of the field's union, or its one type."""
    return get_args(field.annotation) if get_origin(field.annotation) in (Union, UnionType) else (field.annotation,)


def check_names(model: type[BaseModel], names: Iterable[str], kind: str) -> None:
    """Refuse a name that is none of the model's fields, which are of this `kind`."""
    if unknown := [name for name in names if name not in model.model_fields]:
        raise InputError(f"There is no {kind} {unknown[0]!r}. {suggest(unknown[0], model.model_fields)}")


def validated(model: type[_Model], values: Mapping[str, Any]) -> _Model:
    """The model of these values. A wrong one is an InputError that names the field and all that it takes."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
    name, kind = str(problem["loc"][0]), problem["type"].partition("_")[0]
    # A number out of range may have come from a command line, as text.
    given = problem["input"] if kind in ("greater", "less") else repr(problem["input"])
    rule = f"It should be {_KINDS[kind]}" if kind in _KINDS else problem["msg"].replace("Input", "It", 1)
    # Pydantic's first problem speaks only of a union's first member.
    field = model.model_fields[name]
    words = [word for other in types_of(field)[1:] if get_origin(other) is Literal for word in get_args(other)]
    others = "".join(f", or {word!r}" for word in (*words, traits_of(field).unset_by) if word is not None)
    raise InputError(f"{name} cannot be {given}. {rule}{others}.")
