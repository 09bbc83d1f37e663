"""A catalogue from a file, or a folder of files, that may be replaced while the service runs."""

import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from oml.clock import Clock
from oml.config.settings import Settings
from oml.core.ids import id_texts, text_codes
from oml.core.limits import MAX_VALUE
from oml.errors import InputError, OmlError
from oml.features.catalogue import Catalogue
from oml.features.fingerprint import Fingerprint
from oml.features.vectors import MOVE_ON, Feed
from oml.sources.files.points import parts_of, read_points

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5.0
_RETRY_SHARE = 0.05
"""The most of the time that goes into reading a bad file again."""


class FileFeed(Feed):
    """A new version is read twice, to check it and to apply it, so no second copy is ever held."""

    def __init__(self, path: str, settings: Settings, clock: Clock) -> None:
        super().__init__(repr(path), clock)
        self._path, self._lock = Path(path), threading.Lock()
        # The other flags for files describe the events.
        self._settings = Settings(field=settings.field, vector_type=settings.vector_type)
        self._version: object = None
        self._retry_at = float("inf")

    def load(self, heartbeat: Callable[[], None]) -> None:
        self._version, self._heartbeat = self._present_version(), heartbeat
        self._apply()

    def refresh(self) -> None:
        with self._lock:
            version, started = self._present_version(), self.clock.monotonic()
            if version == self._version and started < self._retry_at:
                return
            self._version, self._retry_at = version, float("inf")
            try:
                self._check()
                self._apply()
            except (OmlError, OSError) as error:  # the catalogue itself may find no room
                rest = (self.clock.monotonic() - started) / _RETRY_SHARE
                self._retry_at = started + max(_RETRY_SECONDS, rest)
                self._fail(f"The vectors that were read before stay in use. {error}")
            else:
                self.problem = None
                log.info("Read %s again: %s vectors.", self.name, f"{len(self.catalogue):,}")

    def _fail(self, problem: str) -> None:
        if problem != self.problem:
            log.error("%s", problem)
        self.problem = problem
        self.failures += 1

    def _check(self) -> None:
        known = Catalogue()
        for ids, codes, vectors in self._batches():
            wanted = np.flatnonzero(np.isin(codes, self.fingerprint.codes))
            known.put([ids[at] for at in wanted], vectors[wanted])
        if difference := self.fingerprint.difference(known):
            raise InputError(f"{self.name} holds another embedding: {difference}. {MOVE_ON}")

    def _apply(self) -> None:
        catalogue, kept, unusable = self.catalogue, [], list[str]()
        for ids, codes, vectors in self._batches():
            if catalogue.dim not in (0, vectors.shape[1]):
                raise InputError(f"{self.name} was replaced while it was read.")
            if not (is_good := (np.abs(vectors) <= np.float64(MAX_VALUE)).all(axis=1)).all():
                unusable += [ids[at] for at in np.flatnonzero(~is_good)]
                ids = [ids[at] for at in np.flatnonzero(is_good)]
                codes, vectors = codes[is_good], vectors[is_good]
            catalogue.put(ids, vectors)
            kept.append(catalogue.rows(codes))
        catalogue.delete(np.setdiff1d(catalogue.held(), np.concatenate(kept), assume_unique=True))
        self.fingerprint = Fingerprint.of(catalogue, self.clock.time())
        if unusable:
            text = "%s has %d vectors with NaN or infinity, such as %.80r. They are left out."
            log.warning(text, self.name, len(unusable), unusable[0])
        if catalogue.zeros:
            log.warning("%s has %d vectors that are all zero.", self.name, catalogue.zeros)

    def _batches(self) -> Iterator[tuple[list[str], np.ndarray, np.ndarray]]:
        """Raises after the last if two rows have the same id."""
        every = []
        for points in read_points(self._path, self._settings, named=False):
            every.append(codes := text_codes(ids := id_texts(points.ids or ())))
            yield ids, codes, _narrowed(np.asarray(points.values))
            self._heartbeat()
        order = (codes := np.concatenate(every)).argsort(kind="stable")
        if len(twice := np.flatnonzero(np.diff(codes[order]) == 0)):
            first, second = order[twice[0] : twice[0] + 2]
            raise InputError(
                f"Cannot use {self.name}: its rows {first:,} and {second:,}, from 0, have the same "
                "id. If queries and items are numbered apart, give the queries as --query-vectors."
            )

    def _present_version(self) -> object:
        try:
            found = [part.stat() for part in parts_of(self._path)]
        except OSError:
            return None
        return [(about.st_ino, about.st_size, about.st_mtime_ns) for about in found]


def _narrowed(vectors: np.ndarray) -> np.ndarray:
    """In the smallest type that loses nothing: tables are read as float64, whatever they held."""
    for kind in (np.int8, np.float16, np.float32) if vectors.itemsize == 8 else ():
        with np.errstate(all="ignore"):
            if all((rows.astype(kind) == rows).all() for rows in (vectors[:1], vectors)):
                return vectors.astype(kind)
    return vectors
