"""A learner's arrays, padded and aligned for the compiled loop, and their stored form."""

from math import sqrt
from typing import Any, Self

import numpy as np

from oml.core.limits import MAX_TARGET, MIN_DIFFERENCE
from oml.core.native.products import DEPTH
from oml.core.native.simd import LANES, aligned_zeros
from oml.core.online.scalars import FEATURE_ROWS, ROOT, SCALARS

WIDE = 48
"""Above this many features, updates are applied in blocks."""
NARROW_BLOCK = 8
"""Events between two refreshes of a narrow model's served matrix."""
MAX_ROOT = sqrt(MAX_TARGET) / MIN_DIFFERENCE
"""The largest entry of R in the user's units, which keeps squared losses finite."""


class Workspace:
    """Views without the padding, for Python; `arguments` holds the padded arrays for the loop.

    The prior's coordinates are u = root · (z @ basis), or u = root · z where there is no basis.
    `a` and `b` lack the steps of a wide model's unfinished block until `settle` applies them.
    """

    def __init__(self, dim: int, mixed: bool, wide: bool | None = None) -> None:
        self.wide = dim > WIDE if wide is None else wide
        self.block = DEPTH if self.wide else NARROW_BLOCK
        height = -(-dim // DEPTH) * DEPTH if self.wide else dim
        width = height + LANES if self.wide else -(-dim // LANES) * LANES
        scalars = np.zeros(1, SCALARS)
        matrices = aligned_zeros(3 + mixed, height, width)
        features = aligned_zeros(len(FEATURE_ROWS), width)
        rows = aligned_zeros(4, self.block, width)
        self._signs = np.zeros(self.block)
        columns = aligned_zeros(height * self.wide, self.block)
        self.arguments = (scalars, matrices, features, rows, self._signs, columns)

        self.s: Any = scalars[0]
        self.s["dim"] = self.dim = dim
        self.a, self.b, self.average = matrices[:3, :dim, :dim]
        self.basis = matrices[3, :dim, :dim] if mixed else None
        self.features = features[:, :dim]
        self.root = self.features[ROOT]
        self._steps = rows[1:3, :, :dim]

    def current(self) -> np.ndarray:
        """A copy of A with every step so far."""
        return self.a + self._waiting(0)

    def settle(self) -> None:
        """Apply the steps of an unfinished block now."""
        self.a += self._waiting(0)
        self.b += self._waiting(1)
        self._signs[:] = 0

    def set_root(self, root: np.ndarray) -> None:
        """Set the features' scales, within the limit."""
        self.root[:] = np.minimum(root, MAX_ROOT / sqrt(self.s["unit"]))

    def set_prior(self, root: np.ndarray) -> None:
        """Take R, split into the rows' sizes and a basis whose rows have an absolute sum of 1."""
        assert self.basis is not None
        sizes = np.abs(root).sum(axis=1)
        self.basis[:] = root.T / np.where(sizes > 0, sizes, 1.0) + np.diag(sizes == 0)
        self.set_root(sizes)

    def set_matrix(self, matrix: np.ndarray) -> None:
        """Replace A, on the features that have joined, by a matrix in the user's units."""
        self.settle()
        joined = np.flatnonzero(self.root > 0)
        block = np.ix_(joined, joined)
        root = self.full_root() * sqrt(self.s["unit"])
        scale = root[joined] if root.ndim == 1 else np.abs(root[block]).max(axis=0, initial=0)
        inner = matrix[block] / np.outer(scale, scale)
        if root.ndim == 2:
            mixing = (root[block] / scale).T
            inner = np.linalg.solve(mixing, np.linalg.solve(mixing, inner).T)
        self.a[block] = (inner + inner.T) / 2

    def full_root(self) -> np.ndarray:
        """R, or its diagonal where that is all there is to it."""
        return self.root.copy() if self.basis is None else self.root[:, None] * self.basis.T

    def state(self) -> dict[str, Any]:
        """Copies of the arrays and scalars, by name."""
        count = self._waiting_count()
        return {
            "wide": self.wide,
            "scalars": dict(zip(SCALARS.names or (), self.s.item(), strict=True)),
            "features": dict(zip(FEATURE_ROWS, self.features.copy(), strict=True)),
            "a": self.a.copy(),
            "b": self.b.copy(),
            "average": self.average.copy(),
            "basis": None if self.basis is None else self.basis.copy(),
            "steps": self._steps[:, :count].copy(),
            "signs": self._signs[:count].copy(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], extra: int = 0) -> Self:
        """The workspace that gave this state; or a settled one, with `extra` empty features."""
        dim = state["scalars"]["dim"]
        wide = state["wide"] or (extra > 0 and dim + extra > WIDE)
        space = cls(dim + extra, state["basis"] is not None, wide)
        for name in SCALARS.names or ():
            space.s[name] = state["scalars"][name]
        space.s["dim"] = space.dim
        for row, name in zip(space.features, FEATURE_ROWS, strict=True):
            _fill(row[:dim], state["features"][name], name)
        for name in ("a", "b", "average", "basis"):
            if state[name] is not None:
                _fill(getattr(space, name)[:dim, :dim], state[name], name)
        if not extra:
            count = space._waiting_count()
            _fill(space._steps[:, :count], state["steps"], "steps")
            _fill(space._signs[:count], state["signs"], "signs")
        return space

    def _waiting_count(self) -> int:
        return int(self.s["clock"]) % self.block if self.wide else 0

    def _waiting(self, which: int) -> Any:
        count = self._waiting_count()
        if not count:
            return 0.0
        steps = self._steps[which, :count]
        change = (steps.T * self._signs[:count]) @ steps
        return (change + change.T) / 2


def _fill(place: np.ndarray, values: np.ndarray, name: str) -> None:
    if np.shape(values) != place.shape:
        raise ValueError(f"the saved {name} has shape {np.shape(values)}, not {place.shape}")
    place[...] = values
