"""Write the tables of docs/settings.md from the settings themselves."""

import re
from dataclasses import Field
from pathlib import Path
from typing import Any

from oml.config.settings import FIELDS, choices

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
_TABLE = re.compile(
    r"^## (.*)\n\n\| Setting \| Default \| Meaning \|\n(?:\|.*\n)+", flags=re.MULTILINE
)


def _row(about: Field[Any]) -> str:
    default, text = about.default, about.metadata["help"]
    if isinstance(default, bool | float):
        default = str(default).lower().removesuffix(".0")
    if choices(about.name):
        text += " One of " + ", ".join(f"`{choice}`" for choice in choices(about.name)) + "."
    text += " A secret." * about.metadata["secret"]
    return f"| `{about.name}` | {'' if default in (None, ()) else f'`{default}`'} | {text} |\n"


def _table(match: re.Match[str]) -> str:
    rows = [_row(about) for about in FIELDS.values() if about.metadata["group"] == match[1]]
    return f"## {match[1]}\n\n| Setting | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"


if __name__ == "__main__":
    PAGE.write_text(_TABLE.sub(_table, PAGE.read_text()))
