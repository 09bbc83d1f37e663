"""Libraries that only some users need."""

from importlib import import_module
from typing import Any

from oml.errors import SettingsError


def import_extra(module: str, extra: str) -> Any:
    """The module, or an error with the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SettingsError(
            f"This needs the extra {extra!r} ({error}). In oml's folder, run: "
            f"pip install '.[{extra}]'"
        ) from None
