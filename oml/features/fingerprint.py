"""Telling another embedding from a catalogue that has gained, lost or corrected some items."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oml.features.catalogue import Catalogue

ITEMS, _FEATURES = 128, 32
_FEWEST = 8
"""With fewer items in common, two catalogues cannot be told apart."""
_MOVED = 0.25
"""An item has moved if half of its features have, by so many standard deviations. For an embedding
that is a cosine of about 0.94 with what it was. A model trained anew moves them by 0.95."""


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A few features of a sample of the items."""

    dim: int
    codes: np.ndarray
    values: np.ndarray
    """A row for each code: some of its features, and last its length."""
    taken_at: float
    items: int
    """How many the catalogue had."""

    @classmethod
    def of(cls, catalogue: Catalogue, now: float) -> Self:
        rows = catalogue.sample_rows(ITEMS)
        return cls(
            catalogue.dim, catalogue.codes(rows), _values(catalogue, rows), now, len(catalogue)
        )

    def topped_up(self, catalogue: Catalogue) -> "Fingerprint":
        """A new sample, once half have gone or half are new. Those that stay keep their values."""
        stays = catalogue.rows(self.codes) >= 0
        if 2 * stays.sum() > len(stays) and len(catalogue) < 2 * self.items:
            return self
        fresh = Fingerprint.of(catalogue, self.taken_at)
        if stays.any():
            _, new, old = np.intersect1d(fresh.codes, self.codes, return_indices=True)
            fresh.values[new] = self.values[old]
        return fresh

    def difference(self, catalogue: Catalogue) -> str | None:
        """What shows that the catalogue is of another embedding, if anything does."""
        if self.dim and catalogue.dim not in (0, self.dim):
            return f"its vectors have {catalogue.dim:,} features, not {self.dim:,}"
        rows = catalogue.rows(self.codes)
        if (shared := np.count_nonzero(rows >= 0)) < _FEWEST:
            return None
        old, new = self.values[rows >= 0], _values(catalogue, rows[rows >= 0])
        # Normalising an embedding, or saving it as int8, changes its lengths alone.
        moved = _moved(old[:, :-1], new[:, :-1]) & _moved(_directions(old), _directions(new))
        if 2 * moved.sum() <= shared:
            return None
        return f"of {shared} ids that were known, {moved.sum()} now have a quite different vector"


def _values(catalogue: Catalogue, rows: np.ndarray) -> np.ndarray:
    vectors = catalogue.take(rows).astype(np.float64)
    some = np.linspace(0, catalogue.dim - 1, min(catalogue.dim, _FEATURES)).astype(int)
    return np.column_stack([vectors[:, some], np.linalg.norm(vectors, axis=1)])


def _directions(values: np.ndarray) -> np.ndarray:
    return values[:, :-1] / np.maximum(values[:, -1:], 1e-300)


def _moved(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Features that are zero before and after say nothing, so that sparse vectors count too."""
    far = np.abs(new - old) > _MOVED * old.std(axis=0)
    return 2 * far.sum(axis=1) > ((old != 0) | (new != 0)).sum(axis=1)
