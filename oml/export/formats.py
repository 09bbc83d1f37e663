"""The export format: the same flat fields as JSON or as .npz. docs/export.md lists them."""

import io
import json
import zlib
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from oml import __version__
from oml.errors import InputError, SettingsError
from oml.export.saved import SavedMetric
from oml.records.encoding import Encoding
from oml.storage.durable import replacing

FORMAT = 1
_MARK = "oml_export"
"""The field that marks a file as an export. Its value is the format."""
_ARRAYS = (
    *("A", "L", "centre", "spread", "W", "R"),
    *("test_point", "test_transformed", "test_squared_distance"),
)
_ENCODING = ("encoding", "encoding_checksum")
"""A reader that knows nothing of these can still use the export, on encoded points."""
_TOLERANCE = 1e-9

Fields = dict[str, Any]


class _Labels(msgspec.Struct):
    model: str
    version: int
    features: tuple[str, ...] | None = None


def export_fields(metric: SavedMetric) -> Fields:
    """Everything in an export, as plain values and arrays."""
    state, point = metric.state(), _test_point(metric)
    labels = _Labels(metric.name, metric.version, metric.features)
    arrays = {
        "A": metric.get_mahalanobis_matrix(),
        "L": metric.components_,
        "centre": metric.centre,
        "spread": metric.spread,
        "W": state["matrix"],
        "R": state["root"],
        "test_point": point,
        "test_transformed": metric.transform(point - metric.centre),
        "test_squared_distance": np.array(metric.squared_distance(point, metric.centre)),
    }
    about = {_MARK: FORMAT, "written_by": __version__, **msgspec.structs.asdict(labels)}
    fields = about | arrays | {"checksum": _checksum(labels, arrays)}
    if metric.features:
        encoding = metric.encoding.layout() | {"fill": metric.encoding.fill.tolist()}
        fields |= {"encoding": encoding, "encoding_checksum": _encoding_checksum(encoding)}
    return fields


def json_pieces(fields: Fields) -> list[bytes]:
    """JSON with a line for each field and matrix row. No one call holds the GIL for long."""
    pieces: list[bytes] = []
    for name, value in fields.items():
        pieces.append(b'%s\n"%s": ' % (b"," if pieces else b"{", name.encode()))
        if isinstance(value, np.ndarray) and value.ndim == 2:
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
    if "encoding" in fields:
        fields = fields | {"encoding": json.dumps(fields["encoding"])}
    np.savez(file, **{name: value for name, value in fields.items() if value is not None})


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


def read_export(path: Path) -> SavedMetric:
    """Either kind, whatever the file's name."""
    data = path.read_bytes()
    try:
        fields = _npz_fields(data) if data.startswith(b"PK") else json.loads(data)
    except Exception as error:  # NumPy and zipfile raise a dozen kinds for bad bytes
        raise _damaged(path, f"it is not whole JSON or .npz: {error}") from None
    if not isinstance(fields, dict) or type(fields.get(_MARK)) is not int:
        raise InputError(
            f"{path} is not an export: it has no {_MARK!r} field. "
            "Name a file that `oml export` wrote, or a state directory."
        )
    if fields[_MARK] > FORMAT:
        raise InputError(
            f"{path} has export format {fields[_MARK]}, and this release reads up to {FORMAT}. "
            "Upgrade oml."
        )
    try:
        return _verified(fields)
    except KeyError as error:
        raise _damaged(path, f"the field {error} is missing") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise _damaged(path, str(error)) from None


def _npz_fields(data: bytes) -> Fields:
    fields = {}
    with np.load(io.BytesIO(data), allow_pickle=False) as archive:
        wanted = {_MARK, "checksum", *_ENCODING, *_Labels.__struct_fields__, *_ARRAYS}
        for name in wanted & set(archive):
            array = archive[name]
            fields[name] = array if name in _ARRAYS else array.tolist()
            if name == "model":  # NumPy drops the NULs that end a string, and a key may have some
                fields[name] = fields[name].ljust(array.itemsize // 4, "\0")
    if "encoding" in fields:
        fields["encoding"] = json.loads(fields["encoding"])
    return fields


def _verified(fields: Fields) -> SavedMetric:
    labels = msgspec.convert(fields, _Labels)
    arrays = {name: np.array(fields[name], dtype=np.float64) for name in _ARRAYS}
    dim = arrays["centre"].size
    for name, array in arrays.items():
        axes = {"A": [2], "L": [2], "W": [2], "R": [1, 2], "test_squared_distance": [0]}
        if not dim or array.shape not in [(dim,) * count for count in axes.get(name, [1])]:
            raise ValueError(f"{name} has shape {array.shape}, but centre has {dim} features")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} holds something other than finite numbers")
        array.flags.writeable = False
    if labels.features is not None and len(labels.features) != dim:
        raise ValueError(f"it names {len(labels.features)} features, but centre has {dim}")
    metric = SavedMetric(
        arrays["W"],
        arrays["R"],
        name=labels.model,
        features=labels.features,
        version=labels.version,
        centre=arrays["centre"],
        spread=arrays["spread"],
        components=arrays["L"],
    )
    with np.errstate(all="ignore"):
        if not _passes_test(metric, arrays):
            raise ValueError("its matrices do not give its test vector")
    if fields["checksum"] != _checksum(labels, arrays):
        raise ValueError("its checksum does not match its contents")
    if not fields.keys().isdisjoint(_ENCODING):
        layout = fields["encoding"]
        if fields["encoding_checksum"] != _encoding_checksum(layout):
            raise ValueError("its encoding does not match its checksum")
        fill = np.array(layout["fill"], np.float64)
        metric.encoding = Encoding.from_layout(labels.features or (), layout, [fill])
    return metric


def _test_point(metric: SavedMetric) -> np.ndarray:
    """Off the centre by an uneven step, in which every feature counts about equally."""
    steps = np.cos(np.arange(1, metric.dim + 1) * 2.4) * metric.varied
    return metric.centre + steps / np.linalg.norm(metric.components_, axis=0)


def _passes_test(metric: SavedMetric, arrays: Fields) -> bool:
    """Whether L, A and the prior's coordinates each give the test's answers."""
    point = arrays["test_point"]
    z = point - metric.centre
    size = np.linalg.norm(np.abs(metric.components_) @ np.abs(z))  # what rounding scales with
    transformed = metric.transform(z)
    squares = metric.squared_distance(point, metric.centre), z @ arrays["A"] @ z
    errors = np.array([*squares, transformed @ transformed]) - arrays["test_squared_distance"]
    return bool(
        np.abs(transformed - arrays["test_transformed"]).max() <= _TOLERANCE * size
        and np.abs(errors).max() <= _TOLERANCE * size**2
    )


def _checksum(labels: _Labels, arrays: Fields) -> str:
    """Of the values and not of the text, so that JSON may be laid out again."""
    total = zlib.crc32(json.dumps([labels.model, labels.version, labels.features]).encode())
    for name in _ARRAYS:
        numbers = np.ascontiguousarray(arrays[name] + 0.0, "<f8")  # adding 0 turns -0.0 into 0.0
        total = zlib.crc32(numbers.data, total)
    return f"{total:08x}"


def _encoding_checksum(encoding: Fields) -> str:
    values = encoding | {"fill": [value + 0.0 for value in encoding["fill"]]}
    return f"{zlib.crc32(json.dumps(values, sort_keys=True).encode()):08x}"


def _damaged(path: Path, why: str) -> InputError:
    return InputError(
        f"{path} is damaged, or is not an export ({why}). Write it again with `oml export`."
    )
