"""Let several commands share a group of options, written once as a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options of their own."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(command).parameters.values():
        if dataclasses.is_dataclass(kind := parameter.annotation) and isinstance(kind, type):
            groups[parameter.name] = kind
            parameters += [_option(kind, field) for field in dataclasses.fields(kind)]
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, kind in groups.items():
            values[name] = kind(**{f.name: values.pop(f.name) for f in dataclasses.fields(kind)})
        command(**values)

    named = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    call.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in named}
    return call


def _option(group: Any, field: dataclasses.Field[Any]) -> inspect.Parameter:
    """A field has either Typer's own annotation, or a `doc` to show under its group's title."""
    kind: Any = field.type
    if field.doc:
        flag = [f"--{field.name.replace('_', '-')}"] if kind is bool else []
        kind = Annotated[kind, Option(*flag, help=field.doc, rich_help_panel=group.TITLE)]
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=kind
    )
