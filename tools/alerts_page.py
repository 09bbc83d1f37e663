"""Write the page that the service shows at /alerts: `python tools/alerts_page.py`."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
OUTPUT = ROOT / "oml/service/http/assets/alerts.html"

_FRAME = """<!doctype html>
<!-- Written from docs/alerts.md by tools/alerts_page.py. -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>oml alerts</title>
<link rel="icon" href="internal/icon.svg">
<link rel="stylesheet" href="internal/style.css">
<body class="docs">
<header><h1><img src="internal/icon.svg" alt="">oml alerts</h1><nav><a href="./">Status</a></nav></header>
<main class="card prose">
{}</main>
"""  # noqa: E501


def render() -> str:
    text = (ROOT / "docs/alerts.md").read_text().partition("\n")[2]
    text = re.sub(r"\[([^]]+)\]\(([\w-]+\.md)[^)]*\)", r"\1 (`docs/\2`)", text)  # not served
    page = MarkdownIt().render(re.sub(r"(?<=\S)\n(?=\S)", " ", text))
    return _FRAME.format(re.sub(r"<h3>(\w+)", lambda h: f'<h3 id="{h[1].lower()}">{h[1]}', page))


if __name__ == "__main__":
    OUTPUT.write_text(render())
