"""Reading a learned metric back, for use outside the service."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from oml.errors import InputError, StateError
from oml.events.keys import DEFAULT_MODEL
from oml.export.formats import read_export
from oml.export.saved import SavedMetric
from oml.storage.store import Location, is_url

if TYPE_CHECKING:
    from oml.model.view import ModelView

_LISTED = 20


def load(
    path: str | os.PathLike[str] | bytes, model: str = DEFAULT_MODEL, *, token: str | None = None
) -> SavedMetric:
    """Read a metric from an export, a state, a running service or a message of the model topic.

    The result has the read methods of `OnlineMetric`, and `name`, `version`, `centre` and
    `moved_since`. It does not follow a running service: load again for a newer version.

    Parameters
    ----------
    path
        A file that `oml export` wrote, or its bytes. Or a state, whose newest snapshot is read
        even while the service runs: a directory, or a URL that begins with s3://, gs:// or az://.
        Or a service's address, such as http://localhost:9464.
    model
        Which model, where there is one for each key. An export holds one model, and needs no name.
    token
        The service's API token, if it has one.

    Raises
    ------
    oml.errors.OmlError
        If there is no such path or model, or what is there is damaged or of a newer format.
    """
    if path is None:
        raise InputError(
            "There is nothing to load. On the model topic, None means a deleted model."
        )
    if isinstance(path, bytes | bytearray | memoryview):
        origin, data = "The message", bytes(path)
    elif (origin := os.fspath(path)).lower().startswith(("http://", "https://")):
        from oml.export.download import download  # urllib is slow to import

        data = download(origin, model, token)
    else:
        try:
            if is_url(path) or Path(path).is_dir():
                return SavedMetric.of(model, saved_view(path, model))
            data = Path(path).read_bytes()
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename or path}: {error.strerror}. "
                "Name a state directory, or a file that `oml export` wrote."
            ) from None
    metric = read_export(data, origin)
    if model not in (DEFAULT_MODEL, metric.name):
        raise InputError(f"{origin} has no model {model!r}. {available([metric.name])}")
    return metric


def available(names: Collection[str]) -> str:
    """A sentence that lists the models, or the first few."""
    if not names:
        return "No event has been learned yet."
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return f"Choose from: {', '.join(map(repr, sorted(names)[:_LISTED]))}{more}."


def saved_view(location: Location, name: str) -> "ModelView":
    """A model as the newest snapshot has it."""
    from oml.storage import saved  # imports Numba, which an export does not need

    shards = {shard.name: shard for shard in saved.saved_shards(location)}
    copies = saved.copies_in(shard.newest() for shard in shards.values())
    if name in copies and (model := shards[saved.served(copies[name])].model(name)[1]):
        return model.view()
    raise StateError(f"{location} has no model {name!r}. {available(copies.keys() - {name})}")
