"""Append the program's own help to the command-line reference."""

import re
import typing
from collections.abc import Iterator
from typing import Any

import typer
from sphinx.application import Sphinx

from riemdask.cli.main import app as program

_KINDS = {int: "INTEGER", float: "NUMBER"}


def commands(group: Any, name: str) -> Iterator[tuple[str, Any]]:
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def value_of(parameter: Any) -> str:
    """What is typed for it: its choices, or a word for their kind."""
    kind = parameter.type_descriptor.annotation
    if parameter.metavar:
        return parameter.metavar
    if parameter.param_type_name == "argument":
        return parameter.name.upper() + "..." * (parameter.nargs < 0)
    if typing.get_origin(kind) is typing.Literal:
        return "{" + ",".join(typing.get_args(kind)) + "}"
    parts = () if kind is bool else typing.get_args(kind) or (kind,)
    return " ".join(_KINDS.get(part, "TEXT") for part in parts)


def usage_of(parameter: Any) -> str:
    flags = parameter.opts[-1:] if parameter.param_type_name == "option" else []
    return " ".join([*flags, value_of(parameter)])


def entry(parameter: Any) -> str:
    """One term of a definition list."""
    is_option = parameter.param_type_name == "option"
    flags = ", ".join(parameter.opts + parameter.secondary_opts) if is_option else ""
    text = re.sub(r"[*_<\\]", r"\\\g<0>", parameter.help or "")
    if isinstance(parameter.show_default, str):
        text += f" Default: {parameter.show_default}."
    elif (default := parameter.default) is not None and default is not False:
        words = default if isinstance(default, tuple) else [default]
        text += f" Default: `{' '.join(map(str, words))}`."
    term = f"{flags} {value_of(parameter)}".strip()
    return f"`{term}`\n: {text.strip()}{' Required.' * parameter.required}\n"


def reference() -> str:
    """Groups of options that several commands share are listed once, at the end."""
    found = dict(commands(typer.main.get_command(program), "riemdask"))
    panels: dict[str, dict[str | None, str]] = {name: {} for name in found}
    for name, command in found.items():
        for parameter in command.params:
            title = parameter.rich_help_panel
            panels[name][title] = f"{panels[name].get(title, '')}\n{entry(parameter)}"
    every = [panel for own in panels.values() for panel in own.items() if panel[0]]
    shared = {title: text for title, text in every if every.count((title, text)) > 2}

    lines = []
    for name, command in found.items():
        needed = (p for p in command.params if p.required or p.param_type_name == "argument")
        usage = " ".join([name, *map(usage_of, needed), "[OPTIONS]"])
        lines += [f"## {name}", command.help, f"```text\n{usage}\n```"]
        links = []
        for title, text in sorted(panels[name].items(), key=lambda panel: bool(panel[0])):
            if shared.get(title) == text:
                links.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
            else:
                lines += [f"**{title}**", text] if title else [text]
        lines += [f"It also takes the shared options: {', '.join(links)}."] if links else []
    lines += ["## Shared options", *(f"### {title}\n{text}" for title, text in shared.items())]
    return "\n\n".join(lines)


def add_reference(app: Sphinx, name: str, source: list[str]) -> None:
    if name == "docs/commands":
        source[0] += f"\n{reference()}\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_reference)
