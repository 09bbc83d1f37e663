"""Write the page that the service shows at /alerts: `python tools/alerts_page.py`."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
OUTPUT = ROOT / "oml/service/http/assets/alerts.html"

_FRAME = """<!doctype html>
<!-- Written from docs/troubleshooting.md by tools/alerts_page.py. -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>oml troubleshooting</title>
<link rel="icon" href="internal/icon.svg">
<link rel="stylesheet" href="internal/style.css">
<body class="docs">
<header><h1><img src="internal/icon.svg" alt="">oml troubleshooting</h1><nav><a href="./">Status</a></nav></header>
<main class="card prose">
{}</main>
"""  # noqa: E501


def render() -> str:
    text = (ROOT / "docs/troubleshooting.md").read_text().partition("\n")[2]
    text = re.sub(r"!\[.*\n", "", text)  # neither pictures nor other pages are served
    text = re.sub(r"\[([^]]+)\]\(([\w-]+\.md)[^)]*\)", r"\1 (`docs/\2`)", text)
    page = MarkdownIt().enable("table").render(text)
    page = re.sub(r"<h2>(.*)</h2>", lambda h: f'<h2 id="{_anchor(h[1])}">{h[1]}</h2>', page)
    page = re.sub(r"<li>(<strong>(\w+))", lambda h: f'<li id="{_anchor(h[2])}">{h[1]}', page)
    return _FRAME.format(page)


def _anchor(name: str) -> str:
    return name.lower().replace(" ", "-")


if __name__ == "__main__":
    OUTPUT.write_text(render())
