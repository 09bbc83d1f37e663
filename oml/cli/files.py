"""What `replay` and `produce` share: showing progress through a file."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.sources.files import FileSource

log = logging.getLogger(__name__)

_LOG_SECONDS = 10.0


@contextmanager
def progress_of(source: FileSource, settings: Settings) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the events so far. A terminal gets a bar, a log gets lines."""
    console = Console(stderr=True)
    on_terminal = console.is_terminal and settings.log_format == "text"
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    next_line = time.monotonic() + _LOG_SECONDS
    with Progress(*columns, console=console, transient=True, disable=not on_terminal) as bar:
        task = bar.add_task("", total=None)

        def show(events: int) -> None:
            nonlocal next_line
            done, total = source.progress()
            bar.update(task, completed=done, total=total, description=f"{events:,} events")
            if not on_terminal and time.monotonic() >= next_line:
                next_line = time.monotonic() + _LOG_SECONDS
                share = f"{done / total:.0%}" if total else f"{done / MEGABYTE:.0f} MB"
                log.info("Read %s: %s events.", share, f"{events:,}")

        yield show
