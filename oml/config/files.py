"""How a file is read."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from oml.config.declare import (
    FILES,
    Group,
    Names,
    Text,
    setting,
)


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
        FILES, None, "Rows are points, to be paired by the class in this column.")
    ignore_columns: Names = setting(
        FILES, (), "Columns that are not features.")
    pairs_per_point: Annotated[int, Meta(ge=1, le=1000)] = setting(
        FILES, 10, "How many pairs each labelled point makes.")
    delimiter: Text | None = setting(
        FILES, None, "What separates cells. Default: found from the header.")
    decimal: Literal[".", ","] | None = setting(
        FILES, None, "The decimal mark. Default: found from the numbers.")
    encoding: Text | None = setting(
        FILES, None, "The text encoding. Default: found from the bytes.")
    as_new: bool = setting(
        FILES, False, "Learn the whole file, even if part of it was learned before.")
