"""Flags made from the settings, so that each setting is declared once."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import Field
from typing import Annotated, Any

import typer

from oml.cli.logs import set_up_logs
from oml.config.declare import flag
from oml.config.loading import load_settings
from oml.config.settings import FIELDS, choices

Command = Callable[..., None]

_METAVARS = {"brokers": "HOST:PORT", "listen": "HOST:PORT", "state": "DIR", "bounds": "U,L"}
_REPEATABLE = {"kafka_options": "NAME=VALUE", "field": "ROLE=PATH", "topic": "A,B"}


def takes_settings(*wanted: str) -> Callable[[Command], Command]:
    """Give a command a flag for each setting or group named, and call it with `settings`.

    Secrets get no flag, since any user of the machine can read a command line.
    """
    offered = [
        about
        for about in FIELDS.values()
        if {about.name, about.metadata["group"]} & set(wanted) and not about.metadata["secret"]
    ]
    config = typer.Option("--config", metavar="FILE", help="A TOML file of settings.")

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(**arguments: Any) -> None:
            flags = {about.name: arguments.pop(about.name) for about in offered}
            settings = load_settings(flags, os.environ, arguments.pop("config"))
            set_up_logs(settings.log_format, settings.log_level)
            command(settings=settings, **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        added = [_parameter("config", Annotated[str | None, config])]
        added += [_parameter(about.name, _annotation(about)) for about in offered]
        with_settings.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        with_settings.__annotations__ = {p.name: p.annotation for p in own + added}
        return with_settings

    return decorate


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def _annotation(about: Field[Any]) -> Any:
    """Values stay text here: `load_settings` checks them alike wherever they come from."""
    name, text, default = about.name, about.metadata["help"], about.default
    shared = {"rich_help_panel": about.metadata["group"], "show_default": False}
    if about.type is bool:
        names = f"{flag(name)}/{flag('no_' + name)}" if default else flag(name)
        return Annotated[bool | None, typer.Option(names, help=text, **shared)]
    if choices(name):
        text += f" One of: {' '.join(choices(name))}"
    if default not in (None, ()):
        text += f" (default: {default})"
    metavar = _METAVARS.get(name, "A,B" if about.default == () else "VALUE")
    kind: Any = str
    if name in _REPEATABLE:
        kind, metavar, text = list[str], _REPEATABLE[name], f"{text} Repeatable."
    elif name == "vectors":  # so that a second one is refused, and does not replace the first
        kind, metavar = list[str], "FILE"
    return Annotated[kind | None, typer.Option(flag(name), metavar=metavar, help=text, **shared)]
