"""`oml transform`: a file of points, mapped for a Euclidean index."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oml.cli.export import writing
from oml.config.settings import Settings
from oml.errors import InputError
from oml.export.load import load
from oml.export.saved import SavedMetric
from oml.export.vector_files import writer_for
from oml.sources.files import read_points
from oml.sources.files.points import explained, read_arrays
from oml.storage.durable import replacing

_BATCH_ROWS = 4096

Batch = tuple[Sequence[Any] | None, Any, str, Sequence[int]]
"""Ids if the file has any, points, and what to call each point's place in a message."""


def transform_file(source: str, file: str, settings: Settings, model: str, out: Path) -> None:
    write, metric = writer_for(out), load(source, model)
    ids: list[Any] = []
    # The result waits on disk, so that no more than a batch of it is ever in memory.
    with writing(out), replacing(out) as target, tempfile.TemporaryFile(dir=out.parent) as mapped:
        for names, points, origin, places in _batches(file, settings):
            rows = _encoded(metric, points, origin, places)
            mapped.write(metric.transform(rows - metric.centre).astype(np.float32).tobytes())
            ids += range(len(ids), len(ids) + len(rows)) if names is None else names
        if not ids:
            raise InputError(f"{file!r} holds no points.")
        mapped.flush()
        write(target, ids, np.memmap(mapped, np.float32, "r", shape=(len(ids), metric.dim)))
    print(
        f"Wrote {len(ids):,} vectors of {metric.dim} features to {out}, by model {metric.name!r} "
        f"at version {metric.version:,}.\n"
        "Search them by Euclidean distance, with queries mapped by the same version."
    )


def _batches(file: str, settings: Settings) -> Iterator[Batch]:
    if Path(file).suffix.lower() not in (".npy", ".npz"):
        for each in read_points(file, settings):
            points = each.points
            if isinstance(points, np.ndarray) and each.names:
                points = [dict(zip(each.names, row, strict=True)) for row in points.tolist()]
            yield each.ids, points, each.origin, each.offsets
        return
    with explained(Path(file)):
        ids, vectors = read_arrays(Path(file))
        if vectors.ndim != 2 or len(ids) != len(vectors):
            raise ValueError(f"it has {len(ids):,} ids and vectors of shape {vectors.shape}")
    for start in range(0, len(vectors), _BATCH_ROWS):
        rows = range(start, min(start + _BATCH_ROWS, len(vectors)))
        some = np.asarray(ids[start : rows.stop]).tolist()
        yield some, vectors[start : rows.stop], f"{file!r} row", rows


def _encoded(metric: SavedMetric, points: Any, origin: str, places: Sequence[int]) -> np.ndarray:
    try:
        return metric.encode(points)
    except ValueError:
        pass  # one by one, to name the place
    rows = []
    for point, place in zip(points, places, strict=True):
        if isinstance(point, dict) and not metric.features:
            point = list(point.values())  # a model without names goes by the columns' order
        try:
            rows.append(metric.encode(point))
        except ValueError as error:
            raise InputError(f"{origin} {place}: {error}.") from None
    return np.array(rows)
