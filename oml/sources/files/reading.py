"""What the stages of reading a file share: its name, the settings, and what columns mean."""

import logging
import re
from collections.abc import Collection, Sequence

from oml.config.events import POINTS
from oml.config.settings import Settings
from oml.errors import InputError
from oml.events.hints import table_hint
from oml.events.layout import Layout, Mismatch, lay_out
from oml.events.mapping import Mapping
from oml.events.names import plain_name, quote, some
from oml.events.shapes import COLUMNS
from oml.migrations.positions import VERSION, ids_learned_in

RECORD = "record"
"""The only role in a table that is read as records, by `--record-path` or `--shape`."""

_R_ROWS = re.compile(r"X(\.\d)?")

log = logging.getLogger("oml.files")


class FileReading:
    points = False
    """Whether the records are points with no feedback."""

    def __init__(self, path: str, settings: Settings) -> None:
        settings.check_file_flags()
        self.name = "Standard input" if path == "-" else repr(path)
        self.settings = settings
        self.mapping = Mapping.from_settings(settings, file=True)
        self.version = VERSION
        """That of the saved position whose choice of columns is followed."""
        self._said: set[str] = set()

    def note(self, message: str, level: int = logging.INFO) -> None:
        """Log `message` once, however many times the file is passed over."""
        if message not in self._said:
            self._said.add(message)
            log.log(level, "%s: %s", self.name, message)

    def warn(self, message: str) -> None:
        self.note(message, logging.WARNING)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name} {message}")

    def names_a_point(self, column: str) -> bool:
        """Whether an object in this column would be a whole point."""
        flags = (self.mapping.fields.get(role, [role]) for role in POINTS)
        return any(list(map(plain_name, paths)) == [plain_name(column)] for paths in flags)

    def lay_out(
        self, names: Sequence[str], vectors: Collection[str] = (), rising: Collection[str] = ()
    ) -> Layout:
        """What a table's columns mean. The `rising` could be row numbers. Raises `Mismatch`."""
        settings, fields = self.settings, self.mapping.fields
        if settings.record_path:
            first = settings.record_path.partition(".")[0]
            if not (found := [name for name in names if plain_name(name) == plain_name(first)]):
                raise Mismatch(f"--record-path names {quote(first)}, which is not one.", hint=False)
            return Layout({RECORD: ((found[0],),)}, None, False, False, tuple(names))
        if settings.shape and COLUMNS[settings.shape] in names:
            every = tuple((name,) for name in names if name.strip())
            return Layout({RECORD: every}, None, False, False, tuple(names))
        ids = settings.takes_ids
        layout = lay_out(names, fields, settings.ignore_columns, vectors=vectors, ids=ids)
        if "label" not in layout.roles or "x" in fields or not layout.spread:
            return layout
        ignored, columns = settings.ignore_columns, [path[0] for path in layout.roles["x"]]
        if "Y" not in columns:  # R calls the row numbers that it reads back X, and then X.1.
            counters = [name for name in rising if name in columns and _R_ROWS.fullmatch(name)]
            layout = lay_out(names, fields, [*ignored, *counters], vectors=vectors, ids=ids)
        if self.version == VERSION:
            return layout
        unused = {name: plain_name(name) for name in set(names) - set(layout.used)}
        kept = ids_learned_in(self.version, unused, list(map(plain_name, ignored)))
        fields = {**fields, "x": [name for name in names if name in columns or name in kept]}
        return lay_out(names, fields, ignored, vectors=vectors, ids=ids)

    def settled_layout(
        self, names: Sequence[str], vectors: Collection[str], rising: Collection[str] = ()
    ) -> Layout:
        """The layout that the table is read by. The user is told of it."""
        try:
            layout = self.lay_out(names, vectors, rising)
        except Mismatch as mismatch:
            raise self.error(no_layout(names, mismatch)) from None
        self.note(layout.describe())
        return layout


def no_layout(names: Sequence[str], mismatch: Mismatch) -> str:
    said = str(mismatch)
    if mismatch.wants_hint:  # The hint has seen all the names, so its advice takes the place.
        said = said.partition(" Give ")[0] + table_hint(names)
    return f"has the columns {some(names, 40)}. {said}"
