"""The export format: the same flat fields as JSON or as .npz. docs/using.md lists them."""

import io
import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from oml import __version__
from oml.core.metric import Metric
from oml.errors import InputError, SettingsError
from oml.export import parts
from oml.export.saved import SavedMetric
from oml.records.encoding import Encoding
from oml.storage.durable import replacing

FORMAT = 2
"""A metric that is a matrix and no more is still written as format 1."""
_MARK = "oml_export"
"""The field that marks a file as an export. Its value is the format."""
_ARRAYS = (
    *("A", "L", "centre", "spread", "W", "R"),
    *("test_point", "test_transformed", "test_squared_distance"),
)
_ENCODING = ("encoding", "encoding_checksum")
"""A reader that knows nothing of these can still use the export, on encoded points."""
_AS_TEXT = ("encoding", "parts")
"""In .npz, these are JSON."""
_TOLERANCE = 1e-9

Fields = dict[str, Any]


class _Labels(msgspec.Struct):
    model: str
    version: int
    features: tuple[str, ...] | None = None


def export_fields(metric: SavedMetric, max_bytes: int | None = None) -> Fields:
    """Everything in an export, as plain values and arrays.

    Where W, R and the parts would take more than `max_bytes`, the least useful terms are left out.
    """
    state, point = metric.state(max_bytes), _test_point(metric, 2.4)
    labels, extra = _Labels(metric.name, metric.version, metric.features), parts.parts_of(state)
    is_matrix = not (extra or metric.normalises)
    other = metric.centre if is_matrix else _test_point(metric, 1.3)
    arrays = {
        "A": metric.get_mahalanobis_matrix(),
        "L": metric.components_,
        "centre": metric.centre,
        "spread": metric.spread,
        "W": state["matrix"],
        "R": state["root"],
        "test_point": point,
        "test_transformed": metric.transform(point - metric.centre),
        "test_squared_distance": np.array(metric.squared_distance(point, other)),
    }
    fields: Fields = {_MARK: 1 if is_matrix else FORMAT, "written_by": __version__}
    fields |= msgspec.structs.asdict(labels) | arrays
    if not is_matrix:
        fields |= {"normalises": metric.normalises, "test_other": other} | parts.part_fields(extra)
        extra |= {"normalises": metric.normalises, "test_other": other + 0.0}
    fields["checksum"] = _checksum(labels, arrays, extra)
    if metric.features:
        encoding = metric.encoding.layout() | {"fill": metric.encoding.fill.tolist()}
        fields |= {"encoding": encoding, "encoding_checksum": _encoding_checksum(encoding)}
    return fields


def json_pieces(fields: Fields) -> list[bytes]:
    """JSON with a line for each field and matrix row. No one call holds the GIL for long."""
    pieces: list[bytes] = []
    for name, value in fields.items():
        pieces.append(b'%s\n"%s": ' % (b"," if pieces else b"{", name.encode()))
        if name.startswith(parts.PREFIX):
            pieces.append(msgspec.json.encode(parts.as_json(value)))
        elif isinstance(value, np.ndarray) and value.ndim == 2:
            for number, row in enumerate(value):
                pieces += b",\n  " if number else b"[\n  ", msgspec.json.encode(row.tolist())
            pieces.append(b"\n]")
        else:
            plain = value.tolist() if isinstance(value, np.ndarray) else value
            pieces.append(msgspec.json.encode(plain))
    return [*pieces, b"\n}\n"]


def write_npz(fields: Fields, file: IO[bytes]) -> None:
    if any(name.endswith("\0") for name in fields["features"] or ()):
        raise SettingsError("An .npz cannot hold a feature name that ends in NUL. Use JSON.")
    fields = fields | {name: json.dumps(fields[name]) for name in _AS_TEXT if name in fields}
    np.savez(file, **{name: value for name, value in fields.items() if value is not None})


def export_bytes(metric: SavedMetric, max_bytes: int | None = None) -> bytes:
    """An .npz, with as many of the terms as fit in `max_bytes`. The matrices may alone be more."""
    write_npz(fields := export_fields(metric), file := io.BytesIO())
    if max_bytes is not None and (over := file.tell() - max_bytes) > 0:
        held = sum(fields[name].nbytes for name in ("W", "R", *parts.names_in(fields)))
        write_npz(export_fields(metric, max(held - over, 0)), file := io.BytesIO())
    return file.getvalue()


def write_export(metric: SavedMetric, path: Path) -> None:
    """The file appears whole or not at all. Its suffix chooses the kind."""
    if path.suffix.lower() not in (".json", ".npz"):
        raise SettingsError(f"The name of an export ends in .json or .npz, unlike {str(path)!r}.")
    fields = export_fields(metric)
    with replacing(path) as file:
        if path.suffix.lower() == ".json":
            file.writelines(json_pieces(fields))
        else:
            write_npz(fields, file)


def read_export(data: bytes, origin: str) -> SavedMetric:
    """Either kind. `origin` is what to call the bytes in a message."""
    try:
        fields = _npz_fields(data) if data.startswith(b"PK") else json.loads(data)
    except Exception as error:  # NumPy and zipfile raise a dozen kinds for bad bytes
        raise _damaged(origin, f"it is not whole JSON or .npz: {error}") from None
    if not isinstance(fields, dict) or type(fields.get(_MARK)) is not int:
        raise InputError(
            f"{origin} is not an export: it has no {_MARK!r} field. "
            "Name a file that `oml export` wrote, or a state directory."
        )
    if fields[_MARK] > FORMAT:
        raise InputError(
            f"{origin} has export format {fields[_MARK]}, and this release reads up to {FORMAT}. "
            "Upgrade oml."
        )
    try:
        return _verified(fields)
    except KeyError as error:
        raise _damaged(origin, f"the field {error} is missing") from None
    except (ValueError, TypeError, OverflowError, IndexError) as error:
        raise _damaged(origin, str(error)) from None


def _npz_fields(data: bytes) -> Fields:
    fields = {}
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        arrays = {*_ARRAYS, "test_other", *parts.names_in(archive)}
        plain = {_MARK, "checksum", "normalises", "parts", *_ENCODING, *_Labels.__struct_fields__}
        for name in (arrays | plain) & set(archive):
            array = archive[name]
            fields[name] = array if name in arrays else array.tolist()
            if name == "model":  # NumPy drops the NULs that end a string, and a key may have some
                fields[name] = fields[name].ljust(array.itemsize // 4, "\0")
    return fields | {name: json.loads(fields[name]) for name in _AS_TEXT if name in fields}


def _verified(fields: Fields) -> SavedMetric:
    labels = msgspec.convert(fields, _Labels)
    arrays = {name: np.array(fields[name], dtype=np.float64) for name in _ARRAYS}
    dim = arrays["centre"].size
    for name, array in arrays.items():
        axes = {"A": [2], "L": [2], "W": [2], "R": [1, 2], "test_squared_distance": [0]}
        fits = array.shape in [(dim,) * count for count in axes.get(name, [1])]
        if not dim or not (fits or name == "test_transformed"):  # a kernel makes that one longer
            raise ValueError(f"{name} has shape {array.shape}, but centre has {dim} features")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds something other than finite numbers")
        array.flags.writeable = False
    if labels.features is not None and len(labels.features) != dim:
        raise ValueError(f"it names {len(labels.features)} features, but centre has {dim}")
    extra, other = {}, arrays["centre"]
    if fields[_MARK] > 1:
        other = np.array(fields["test_other"], np.float64) + 0.0
        extra = parts.read_parts(fields) | {"normalises": fields["normalises"]}
    metric = SavedMetric.around(
        Metric.from_state({"matrix": arrays["W"], "root": arrays["R"]} | extra),
        _encoding(fields, labels.features, arrays["centre"]),
        name=labels.model,
        version=labels.version,
        centre=arrays["centre"],
        spread=arrays["spread"],
    )
    metric.components_ = arrays["L"]  # its own, so that every machine has the same bits
    with np.errstate(all="ignore"):
        if not _passes_test(metric, arrays, other, check_matrix=not extra):
            raise ValueError("its matrices do not give its test vector")
    if fields["checksum"] != _checksum(labels, arrays, extra and extra | {"test_other": other}):
        raise ValueError("its checksum does not match its contents")
    return metric


def _encoding(fields: Fields, features: tuple[str, ...] | None, centre: np.ndarray) -> Encoding:
    if fields.keys().isdisjoint(_ENCODING):
        return replace(Encoding.plain(len(centre), features), sample=[centre])
    layout = fields["encoding"]
    if fields["encoding_checksum"] != _encoding_checksum(layout):
        raise ValueError("its encoding does not match its checksum")
    return Encoding.from_layout(features or (), layout, [np.array(layout["fill"], np.float64)])


def _test_point(metric: SavedMetric, turn: float) -> np.ndarray:
    """Off the centre by an uneven step, in which every feature counts about equally."""
    steps = np.cos(np.arange(1, metric.dim + 1) * turn) * metric.varied
    return metric.centre + steps / np.linalg.norm(metric.components_, axis=0)


def _passes_test(
    metric: SavedMetric, arrays: Fields, other: np.ndarray, check_matrix: bool
) -> bool:
    """Whether L, the prior's coordinates and perhaps A each give the test's answers."""
    point = arrays["test_point"]
    z = point - metric.centre
    transformed, squares = metric.transform(z), [metric.squared_distance(point, other)]
    if check_matrix:
        squares += z @ arrays["A"] @ z, transformed @ transformed
    size = np.linalg.norm(np.abs(metric.components_) @ np.abs(z))  # what rounding scales with
    size = max(size, np.linalg.norm(transformed))
    return bool(
        np.abs(transformed - arrays["test_transformed"]).max() <= _TOLERANCE * size
        and np.abs(squares - arrays["test_squared_distance"]).max() <= _TOLERANCE * size**2
    )


def _checksum(labels: _Labels, arrays: Fields, extra: Fields) -> str:
    """Of the values and not of the text, so that JSON may be laid out again."""
    total = zlib.crc32(json.dumps([labels.model, labels.version, labels.features]).encode())
    for name in _ARRAYS:
        numbers = np.ascontiguousarray(arrays[name] + 0.0, "<f8")  # adding 0 turns -0.0 into 0.0
        total = zlib.crc32(numbers.data, total)
    return f"{parts.checksum(extra, total):08x}"


def _encoding_checksum(encoding: Fields) -> str:
    values = encoding | {"fill": [value + 0.0 for value in encoding["fill"]]}
    return f"{zlib.crc32(json.dumps(values, sort_keys=True).encode()):08x}"


def _damaged(origin: str, why: str) -> InputError:
    return InputError(
        f"{origin} is damaged, or is not an export ({why}). Write it again with `oml export`."
    )
