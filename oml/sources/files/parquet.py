"""A Parquet file, as columns."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet, types

from oml.config.events import POINTS
from oml.errors import InputError
from oml.events.layout import Layout
from oml.events.table import Column, Table
from oml.records.values import Category, Code, category_of
from oml.sources.files.cells import NO_TEXT, holds_objects, holds_vectors, kind_of
from oml.sources.files.fingerprints import with_table
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import FileRows, JsonOfRows, too_large
from oml.sources.files.stored import StoredFile

_BATCH_ROWS = 8192
_BATCH_BYTES = 1 << 22
_BUFFER_BYTES = 1 << 16
_DEEPEST = 100
_SAMPLED_ROWS = 200
_SPARK = ["type", "size", "indices", "values"]


def parquet_rows(stored: StoredFile, reading: FileReading) -> Iterator[FileRows]:
    try:
        yield from _all_rows(_open(stored.file, reading), stored, reading)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
        raise reading.error(
            f"is a Parquet file that is damaged, not completely written, or nested over "
            f"{_DEEPEST} levels deep ({error!s:.200}). Replaying a sound copy adds the rest."
        ) from None


def _open(file: BinaryIO, reading: FileReading) -> Any:
    """Text stays in its dictionary, so that one long value in every row takes room once."""
    metadata = parquet.read_metadata(file)
    leaves = list(metadata.schema)
    if any(leaf.max_definition_level > _DEEPEST for leaf in leaves):
        raise reading.error(f"nests its columns too deeply; stay within {_DEEPEST} levels.")
    texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    return parquet.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=texts,
        pre_buffer=False,
        buffer_size=_BUFFER_BYTES,
        page_checksum_verification=True,
    )


def _all_rows(file: Any, stored: StoredFile, reading: FileReading) -> Iterator[FileRows]:
    texts = _first_texts(file)
    whole = [each.name for each in file.schema_arrow if _is_point(each, texts, reading)]
    layout = reading.settled_layout(file.schema_arrow.names, whole)
    quoted = _quoted_numbers(file, texts)
    # Parquet itself has categories only of text.
    described = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
    coded = {each.get("name") for each in described if each.get("pandas_type") == "categorical"}
    limit, number = reading.settings.max_message_bytes, 1
    for group in range(file.num_row_groups):
        row_bytes = _row_bytes(file.metadata.row_group(group), layout.used)
        if row_bytes > limit:
            raise reading.error(
                f"has rows of {row_bytes:,} bytes from row {number} on. "
                f"The limit is --max-message-bytes, {limit}."
            )
        size = min(_BATCH_BYTES // row_bytes + 1, _BATCH_ROWS)
        for part in file.iter_batches(size, [group], layout.used, use_threads=False):
            part.validate(full=True)
            yield _rows(part, layout, quoted, coded, number, limit)
            number += len(part)
            stored.done = (stored.size or 0) * (number - 1) // file.metadata.num_rows
    if number == 1 and not reading.points:  # Spark writes empty parts
        raise reading.error("has columns, but no rows.")


def _first_texts(file: Any) -> dict[str, list[str]]:
    """The first cells of each column of text. A table that was once CSV has all sorts there."""
    names = [field.name for field in file.schema_arrow if hasattr(field.type, "index_type")]
    batches = file.iter_batches(_SAMPLED_ROWS, columns=names) if names else ()
    return {
        name: [cell for cell in _cells(first.column(name)) if isinstance(cell, str)]
        for first in islice(batches, 1)
        for name in names
    }


def _is_point(field: Any, texts: dict[str, list[str]], reading: FileReading) -> bool:
    """Whether each cell holds a whole one."""
    kind, cells = field.type, texts.get(field.name, [])
    if _is_vector(kind) or holds_vectors(cells):
        return True
    if reading.settings.vector_type and "binary" in str(kind):
        return True
    return bool(kind.num_fields or holds_objects(cells)) and reading.names_a_point(field.name)


def _quoted_numbers(file: Any, texts: dict[str, list[str]]) -> set[str]:
    """The columns of text that hold numbers. Beside typed numbers, whole ones are codes."""
    typed = any(_is_number(field.type) for field in file.schema_arrow)
    return {
        name
        for name, cells in texts.items()
        if set(map(kind_of, cells)) - {None} == {"number"} and (not typed or "." in "".join(cells))
    }


def _row_bytes(group: Any, names: list[str]) -> int:
    """The mean size of a row once it is unpacked."""
    used = set(names)
    size = sum(
        max(leaf.total_uncompressed_size, 8 * leaf.num_values)
        for leaf in map(group.column, range(group.num_columns))
        if leaf.path_in_schema in used or leaf.path_in_schema.partition(".")[0] in used
    )
    return size // max(group.num_rows, 1) + 1


def _rows(
    part: Any, layout: Layout, quoted: set[str], coded: set[str], number: int, limit: int
) -> FileRows:
    def named(*roles: str) -> set[str]:
        return {path[0] for role in roles for path in layout.roles.get(role, ())}

    points = named(*POINTS)
    numeric = named("d", "d_t", "score") | (points if layout.spread else set())
    columns: dict[str, Column] = {}
    long = np.zeros(len(part), bool)
    for name in layout.used:
        array = part.column(name)
        if (sizes := _sizes(array)) is not None and sizes.max() > limit:
            long |= sizes > limit
            array = array.take(np.ma.array(np.arange(len(part)), mask=sizes > limit))
        is_feature = name in points and bool(layout.features)
        if is_feature and name in coded and _is_number(array.type):
            texts = map(category_of, array.to_pylist())
            columns[name] = [Code(text) if text else NO_TEXT for text in texts]
        elif name in numeric and name not in quoted:
            columns[name] = _scalars(array, is_feature=is_feature)
        else:
            matrix = _matrix(array) if name in points and _is_vector(array.type) else None
            columns[name] = _cells(array) if matrix is None else matrix
    table = Table(layout, columns)
    faults = dict.fromkeys(np.flatnonzero(long).tolist(), too_large(limit))
    offsets = range(number, number + len(part))
    return with_table(FileRows(JsonOfRows(table, range(len(part))), offsets, "row", faults), table)


def _is_number(kind: Any) -> bool:
    return types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind)


def _is_vector(kind: Any) -> bool:
    """A list of numbers, or Spark's struct around one."""
    if hasattr(kind, "value_field"):
        return _is_number(kind.value_type)
    return [kind.field(at).name for at in range(kind.num_fields)] == _SPARK


def _sizes(array: Any) -> np.ndarray | None:
    """The bytes in each cell, where they can be many."""
    if hasattr(array, "dictionary"):
        lengths = np.array([0, *map(len, array.dictionary.to_pylist())])
        return lengths[array.indices.fill_null(-1).to_numpy() + 1]
    if hasattr(array, "value_lengths"):
        return 8 * array.value_lengths().fill_null(0).to_numpy().astype(np.int64)
    if hasattr(array, "field"):
        inner = [sizes for each in array.flatten() if (sizes := _sizes(each)) is not None]
        return np.sum(inner, axis=0) if inner else None
    return None


def _floats(array: Any) -> np.ndarray:
    """NaN stands for null."""
    return np.asarray(array.to_numpy(zero_copy_only=False), np.float64)


def _scalars(array: Any, *, is_feature: bool) -> Column:
    if _is_number(array.type):
        return _floats(array)
    is_text = is_feature and (types.is_dictionary(array.type) or types.is_temporal(array.type))
    gap, plain = NO_TEXT if is_text else None, (bool, dict, list)
    return [
        gap if cell is None else cell if isinstance(cell, plain) else Category(cell)
        for cell in _cells(array)
    ]


def _matrix(array: Any) -> np.ndarray | None:
    """None unless every row has a dense vector of one length."""
    if hasattr(array, "field"):
        kinds, *_, array = array.flatten()
        if not (_floats(kinds) == 1).all():
            return None
    lengths = array.value_lengths().fill_null(0).to_numpy()
    flat = array.flatten()
    if not lengths[0] or (lengths != lengths[0]).any() or flat.null_count:
        return None
    return _floats(flat).reshape(len(array), -1)


def _cells(array: Any) -> list[Any]:
    if hasattr(array, "dictionary"):
        known = array.dictionary.to_pylist()
        return [None if at is None else known[at] for at in array.indices.to_pylist()]
    if types.is_temporal(array.type):
        array = array.cast("string")
    cells = array.to_pylist()
    return [cell and dict(cell) for cell in cells] if types.is_map(array.type) else cells
