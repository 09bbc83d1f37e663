"""`oml export`: write a model's metric, or say how far it has moved since an earlier export."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oml.errors import SettingsError, TransientError
from oml.export.formats import write_export
from oml.export.load import load
from oml.export.movement import NEIGHBOURS
from oml.export.saved import SavedMetric


def export_model(directory: str, out: Path | None, model: str, since: Path | None) -> None:
    if out is None and since is None:
        raise SettingsError(
            "Give --out FILE.json or --out FILE.npz to write an export, "
            "or --since FILE to compare with one."
        )
    metric = load(directory, model)
    if since is not None:  # first, since --out may name the same file
        print(_comparison(load(since), metric))
    if out is not None:
        with writing(out):
            write_export(metric, out)
        print(f"Wrote {_title(metric)}, with {metric.dim} features, to {out}.")


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TransientError(
            f"Cannot write {out}: {error.strerror}. "
            "Check that its folder exists, its permissions and its free space."
        ) from None


def _comparison(old: SavedMetric, new: SavedMetric) -> str:
    moved = new.moved_since(old)
    return (
        f"From {_title(old)} to {_title(new)}:\n"
        f"  neighbours kept  {moved.neighbours_kept:.1%} of the {NEIGHBOURS} nearest, "
        "on simulated points\n"
        f"  distortion       {moved.distortion:.3f}: "
        "an old neighbour is at most this many times too far\n"
        f"  distances        {moved.least_ratio:.4g} to {moved.greatest_ratio:.4g} "
        "times what they were"
    )


def _title(metric: SavedMetric) -> str:
    return f"model {metric.name!r} at version {metric.version:,}"
