"""`oml transform`: a file of points, mapped for a Euclidean index."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from oml.cli.export import writing
from oml.config.settings import Settings
from oml.export.load import load
from oml.export.saved import SavedMetric
from oml.export.vector_files import writer_for
from oml.records.table import Records
from oml.sources.files.points import FilePoints, read_points
from oml.storage.durable import replacing


def transform_file(source: str, file: str, settings: Settings, model: str, out: Path) -> None:
    write, metric = writer_for(out), load(source, model)
    ids: list[Any] = []
    # The result waits on disk, so that no more than a batch of it is ever in memory.
    with writing(out), replacing(out) as target, tempfile.TemporaryFile(dir=out.parent) as mapped:
        for points in read_points(Path(file), settings, named=bool(metric.features)):
            vectors = metric.transform(_encoded(metric, points) - metric.centre)
            mapped.write(vectors.astype(np.float32).tobytes())
            ids += points.ids or ()
        mapped.flush()
        write(target, ids, np.memmap(mapped, np.float32, "r").reshape(len(ids), -1))
    print(
        f"Wrote {len(ids):,} vectors of {vectors.shape[1]} features to {out}, by model "
        f"{metric.name!r} at version {metric.version:,}.\n"
        "Search them by Euclidean distance, with queries mapped by the same version."
    )


def _encoded(metric: SavedMetric, points: FilePoints) -> np.ndarray:
    if isinstance(rows := points.values, Records):
        rows, misfits = metric.encoding.encode(rows, strict=False)
        if misfits:
            raise points.error(at := min(misfits), f"it {misfits[at]}")
    if rows.shape[1] != metric.dim:
        raise points.error(0, f"it has {rows.shape[1]} features, but the model has {metric.dim}")
    if not (is_finite := np.isfinite(rows).all(axis=1)).all():
        raise points.error(int(is_finite.argmin()), "it holds NaN or infinity")
    return rows
