"""From flags, `OML_*` variables and a TOML file to checked settings."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any, get_origin

import msgspec

from oml.config.declare import flag, read_text
from oml.config.settings import FIELDS, Settings, choices
from oml.errors import SettingsError

# What Kubernetes puts in every pod beside a Service whose name starts with "oml".
_INJECTED = re.compile(r"OML_(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT(_\d+_(TCP|UDP)\w*)?)")


def load_settings(
    flags: Mapping[str, Any],
    environment: Mapping[str, str],
    config: str | None = None,
) -> Settings:
    """Merge flags over `OML_*` variables over a TOML file."""
    given: dict[str, tuple[Any, str]] = {}
    if path := config or environment.get("OML_CONFIG"):
        for key, value in _read_toml(Path(path)).items():
            where = f"{key!r} in {path}"
            name = key.lower().replace("-", "_")
            name = _known("field" if name == "fields" else name, where)
            if name in given:
                raise SettingsError(f"{where} repeats {given[name][1]}. Keep one.")
            given[name] = value, where
    for key, value in environment.items():
        if key.startswith("OML_") and key != "OML_CONFIG" and not _INJECTED.fullmatch(key):
            name = _known(key.removeprefix("OML_").lower(), key)
            if value:
                given[name] = value, key
    given |= {name: (value, flag(name)) for name, value in flags.items() if value is not None}
    return Settings(**{name: _converted(name, *found) for name, found in given.items()})


def _known(name: str, where: str) -> str:
    if name in FIELDS:
        return name
    close = difflib.get_close_matches(name, FIELDS, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`oml run --help` lists the settings."
    raise SettingsError(f"Unknown setting {where}. {hint}")


def _converted(name: str, value: Any, where: str) -> Any:
    about = FIELDS[name]
    if name in ("kafka_options", "field") and isinstance(value, dict):
        value = [f"{key}={_joined(item)}" for key, item in value.items()]
    elif name == "vectors" and isinstance(value, list) and value:
        if len(set(map(str, value))) > 1:
            raise SettingsError(
                f"{where} names several files, whose ids could clash. Give the queries' file as "
                "--query-vectors, or put the parts of one catalogue in a folder."
            )
        value = value[0]
    elif name in ("brokers", "topic"):
        value = _joined(value)
    elif isinstance(value, date):  # TOML reads a time without quotes as one
        value = value.isoformat()
    elif isinstance(value, str) and (name == "bounds" or get_origin(about.type) is tuple):
        value = [part.strip() for part in value.split(",")]
    try:
        return msgspec.convert(value, about.type, strict=False)
    except msgspec.ValidationError as error:
        shown = "" if about.metadata["secret"] or name == "kafka_options" else f" {value!r}"
        allowed = "Choose from " + ", ".join(map(repr, choices(name))) if choices(name) else error
        raise SettingsError(f"Invalid value{shown} for {where}. {allowed}.") from None


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, "--config")
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", text))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, as in "
            'topic = "events", and a path with backslashes needs single ones.'
        ) from None
