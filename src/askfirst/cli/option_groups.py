"""Options that are made from the fields of a model, and that reach a command together as one dictionary."""

from collections.abc import Callable, Collection
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer import Option

from askfirst.basics.declaring import traits_of, types_of


class OptionGroup:
    """An option for each field of `model` that has a help text, or `only` for some. `helps` replace those texts.

    A command takes the group as a parameter of the type `Annotated[dict[str, Any], group]`. An option that is not given
    is left out of that, so that a model or a TOML file decides, unless the group comes with its `defaults`.
    """

    def __init__(
        self,
        model: type[BaseModel],
        *,
        only: Collection[str] = (),
        without: Collection[str] = (),
        helps: dict[str, str] | None = None,
        panels: bool = True,
        defaults: bool = False,
    ) -> None:
        self.parameters: list[Parameter] = []
        for name, field in model.model_fields.items():
            help = (helps or {}).get(name, field.description)
            if help is None or name in without or (only and name not in only):
                continue
            traits = traits_of(field)
            option = Option(
                *traits.flags,
                help=help.format(default=field.default),
                metavar=traits.metavar,
                rich_help_panel=traits.panel if panels else None,
                show_default=defaults,
            )
            annotation, default = Annotated[_parsed_as(field) | None, option], field.default if defaults else None
            self.parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation))

    def take_from(self, arguments: dict[str, Any]) -> dict[str, Any]:
        values = {parameter.name: arguments.pop(parameter.name) for parameter in self.parameters}
        return {name: value for name, value in values.items() if value not in (None, [])}


def with_groups_spelled_out(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with a parameter for each option of its groups."""
    groups: dict[str, OptionGroup] = {}
    parameters: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if isinstance(group := get_args(parameter.annotation)[-1], OptionGroup):
            groups[name] = group
            parameters += group.parameters
        else:
            parameters.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))

    @wraps(command)
    def run(**arguments: Any) -> None:
        grouped = {name: group.take_from(arguments) for name, group in groups.items()}
        command(**arguments, **grouped)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parsed_as(field: FieldInfo) -> Any:
    """The type that the command line gives. Words stay text, for the model to check with its own message."""
    first, *others = types_of(field)
    if any(get_origin(other) is tuple for other in others):
        return list[str]
    return str if get_origin(first) is Literal or isinstance(traits_of(field).unset_by, str) else first
