"""How a file is read."""

from dataclasses import dataclass
from typing import Literal

from oml.config.declare import FILES, Group, Names, Text, setting
from oml.errors import SettingsError


# fmt: off
@dataclass(frozen=True, kw_only=True)
class FileSettings(Group):
    key_field: Text | None = setting(
        FILES, None, "The field or column that holds each event's key.")
    x_columns: Names = setting(
        FILES, (), "The columns of the first point. Default: x_NAME, or x0, x1 and so on.")
    y_columns: Names = setting(
        FILES, (), "The columns of the second point, in the same order.")
    d_column: Text | None = setting(
        FILES, None, "The column of the target. Default: d.")
    similar_column: Text | None = setting(
        FILES, None, "The column that says whether a pair is similar. Default: similar.")
    label_column: Text | None = setting(
        FILES, None, "Rows are points, and this column holds their class.")
    ignore_columns: Names = setting(
        FILES, (), "Columns that are not features.")
    columns: Names = setting(
        FILES, (), "The names of all columns, for a table that has no header.")
    delimiter: Text | None = setting(
        FILES, None, "What separates cells. Default: found from the header.")
    decimal: Literal[".", ","] | None = setting(
        FILES, None, "The decimal mark. Default: found from the numbers.")
    encoding: Text | None = setting(
        FILES, None, "The text encoding. Default: found from the bytes.")
    as_new: bool = setting(
        FILES, False, "Learn the whole file, even if part of it was learned before.")
    # fmt: on

    @property
    def delimiters(self) -> str:
        """The characters that may separate cells."""
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter or ",;\t|"

    def check_file_flags(self) -> None:
        """Apart from `check`, so that these settings never stop a command that reads no file."""
        if self.delimiter and (len(self.delimiters) != 1 or self.delimiter in '"\r\n'):
            raise SettingsError(f"--delimiter takes one character or tab, not {self.delimiter!r}.")
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise SettingsError(
                f"--encoding {self.encoding!r} is not known. Examples: utf-8, cp1251, shift_jis."
            ) from None
        if self.label_column and (self.y_columns or self.d_column or self.similar_column):
            raise SettingsError(
                "--label-column is for a table with one point a row. It does not go with "
                "--y-columns, --d-column or --similar-column, which are for a table of pairs."
            )
        if self.y_columns and len(self.x_columns) != len(self.y_columns):
            raise SettingsError(
                f"--x-columns names {len(self.x_columns)} and --y-columns {len(self.y_columns)}. "
                "Give both the same features, in the same order."
            )
