"""What is kept of every event with a d, so that the best fixed matrix can be found later.

`Moments` is exact and takes O(n⁴) memory. `PrioritySample` takes O(n³) and gives estimates.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from oml.core.history import Scored
from oml.core.limits import MIN_DIFFERENCE
from oml.core.prints import scrambled
from oml.core.regret.comparator import Whitening, congruence, gram_of, triangle_of, unknowns

_GROWTH = 16  # whiten again once Σ ‖w‖² is this many times what whitening leaves
_HIGH = 0.95  # the quantile that is a usual high loss
_EARLY = 1024.0  # the first events, which are favoured about equally
_GOLDEN = 0x9E3779B97F4A7C15  # SplitMix64's increment
_KEPT = 0.9  # the share of a full sample that stays when it is thinned


@dataclass
class Moments:
    """The coefficients of a fixed matrix's loss, which is a quadratic in its entries.

    They are sums of fourth powers, so they are kept in whitened coordinates w = z @ forward. The
    coordinates are renewed before any events that outgrow them are added: an outlier, a late
    feature, or simply many more events.
    """

    forward: np.ndarray
    back: np.ndarray
    scatter: np.ndarray
    """Σ wwᵀ."""
    triangle: np.ndarray
    """The upper triangle of `gram`, by rows."""
    events: int = 0
    loss: float = 0.0
    """Of the predictions that were made."""

    @classmethod
    def empty(cls, dim: int) -> Self:
        """The moments of no events."""
        forward, back, scatter = np.zeros((3, dim, dim))
        no_memory_yet = np.broadcast_to(0.0, unknowns(unknowns(dim) + 1))
        return cls(forward, back, scatter, no_memory_yet)

    @property
    def gram(self) -> np.ndarray:
        """See `gram_of`."""
        gram = np.empty((unknowns(len(self.forward)) + 1,) * 2)
        i, j, _ = triangle_of(len(gram))
        gram[i, j] = gram[j, i] = self.triangle
        return gram

    def add(self, events: Scored) -> None:
        """Include events with a d. Arrays are replaced, so a shallow copy is independent."""
        if not len(events):
            return
        w = events.z @ self.forward
        unseen = ~self.forward.any(axis=1)
        late = (np.abs(events.z[:, unseen]) >= MIN_DIFFERENCE).any()
        if late or self.scatter.trace() + np.vdot(w, w) > _GROWTH * len(self.scatter):
            self._whiten(events.z)
            w = events.z @ self.forward
        self.scatter = self.scatter + w.T @ w
        self.triangle = self.triangle + _upper(gram_of(w, events.target))
        self.events += len(events)
        self.loss += float(((events.predicted - events.target) ** 2).sum())

    def _whiten(self, arriving: np.ndarray) -> None:
        values, axes = np.linalg.eigh(self.scatter)
        past = (axes * np.sqrt(np.maximum(values, 0))).T @ self.back
        new = Whitening.of(np.vstack([past, arriving]))
        change = self.back @ new.forward
        self.scatter = change.T @ self.scatter @ change
        self.triangle = _upper(self.gram_after(change))
        self.forward, self.back = new.forward, new.back

    def grown(self, count: int) -> Self:
        """With more features, in which no event so far differed."""
        dim = len(self.forward)
        forward, back, scatter = (
            np.pad(m, (0, count)) for m in (self.forward, self.back, self.scatter)
        )
        triangle = _upper(self.gram_after(np.eye(dim, dim + count)))
        return replace(self, forward=forward, back=back, scatter=scatter, triangle=triangle)

    def gram_after(self, change: np.ndarray) -> np.ndarray:
        """The gram matrix in the coordinates w @ change."""
        lift = np.pad(congruence(change), (0, 1))
        lift[-1, -1] = 1
        gram = lift.T @ self.gram @ lift
        return (gram + gram.T) / 2

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        return {
            "method": "moments",
            "events": self.events,
            "loss": self.loss,
            "forward": self.forward.copy(),
            "back": self.back.copy(),
            "scatter": self.scatter.copy(),
            "gram_upper_triangle": self.triangle,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The moments that gave this state."""
        names = ("forward", "back", "scatter", "gram_upper_triangle")
        forward, back, scatter, triangle = (np.array(state[name]) for name in names)
        return cls(forward, back, scatter, triangle, state["events"], state["loss"])


@dataclass
class PrioritySample:
    """A priority sample of all events (Duffield, Lund and Thorup), each with the loss it incurred.

    An event's priority is its size over a uniform random number, and the highest are kept. Size is
    the event's loss, but no less than a usual high loss. So ordinary events are sampled uniformly,
    and the few that dominate the total, which a uniform sample would miss, are all kept. An event
    is in the sample with chance min(1, size / threshold).
    """

    dim: int
    capacity: int
    events: int = 0
    loss: float = 0.0
    """Of the predictions that were made, on all events."""
    threshold: float = 0.0
    high_loss_sum: float = 0.0
    """Σ over events of the 95th percentile of the losses that they were added with."""
    favours_early: bool = False
    """Sizes fall with the root of the count, since most regret comes early."""
    _blocks: tuple[np.ndarray, ...] = field(default=(), repr=False)
    """Rows of z, d, loss, size and priority. Blocks never change, so copies can share them."""

    @staticmethod
    def row_bytes(dim: int) -> int:
        """The memory that one event takes."""
        return 8 * (dim + 4)

    def add(self, events: Scored) -> np.ndarray:
        """Offer events with a d, and return their sizes, of which an ordinary one is 1.

        Arrays are replaced, so a shallow copy is independent.
        """
        if not len(events):
            return np.empty(0)
        loss = (events.predicted - events.target) ** 2
        rank = int(_HIGH * (len(loss) - 1))
        self.high_loss_sum += len(loss) * float(np.partition(loss, rank)[rank])
        counts = np.arange(self.events, self.events + len(loss), dtype=np.uint64)
        self.events += len(loss)
        self.loss += float(loss.sum())
        high = max(self.high_loss_sum / self.events, 1e-200)
        plain = np.maximum(loss, high)
        size = plain / np.sqrt(counts + _EARLY) if self.favours_early else plain
        priority = size / uniform(counts)
        taken = priority > self.threshold
        if taken.any():
            columns = (events.z, events.target, loss, size, priority)
            self._blocks += (np.column_stack([column[taken] for column in columns]),)
            self._thin()
        return np.minimum(plain, 1e100 * high) / high

    def grown(self, count: int) -> Self:
        """With more features, in which no event so far differed."""
        rows = np.insert(self._rows(), [self.dim] * count, 0, axis=1)
        return replace(self, dim=self.dim + count, _blocks=(rows,))

    def _thin(self) -> None:
        if sum(map(len, self._blocks)) <= self.capacity:
            return
        priority = np.concatenate([block[:, -1] for block in self._blocks])
        dropped = len(priority) - int(_KEPT * self.capacity)
        self.threshold = float(np.partition(priority, dropped - 1)[dropped - 1])
        kept, start = np.empty((np.count_nonzero(priority > self.threshold), self.dim + 4)), 0
        for block in self._blocks:
            rows = np.flatnonzero(block[:, -1] > self.threshold)
            block.take(rows, 0, kept[start : start + len(rows)], "clip")  # "raise" would buffer
            start += len(rows)
        self._blocks = (kept,)

    def _rows(self) -> np.ndarray:
        return np.concatenate([np.empty((0, self.dim + 4)), *self._blocks])

    def drawn(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """z, d, the loss incurred, and the chance that each had of being here."""
        rows = self._rows()
        size = rows[:, -2]
        return rows[:, :-4], rows[:, -4], rows[:, -3], size / np.maximum(size, self.threshold)

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        rows = self._rows()
        return {
            "method": "sample",
            "events": self.events,
            "loss": self.loss,
            "threshold": self.threshold,
            "high_loss_sum": self.high_loss_sum,
            "z": rows[:, :-4],
            "d": rows[:, -4],
            "event_loss": rows[:, -3],
            "size": rows[:, -2],
            "priority": rows[:, -1],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], capacity: int) -> Self:
        """The sample that gave this state, thinned if `capacity` is now smaller."""
        rows = np.column_stack([state[key] for key in ("z", "d", "event_loss", "size", "priority")])
        totals = {key: state[key] for key in ("events", "loss", "threshold", "high_loss_sum")}
        sample = cls(state["z"].shape[1], capacity, **totals, _blocks=(rows,))
        sample._thin()
        return sample


def _upper(matrix: np.ndarray) -> np.ndarray:
    return matrix[triangle_of(len(matrix))[:2]]


def uniform(counter: np.ndarray) -> np.ndarray:
    """A number in (0, 1] for each count, by SplitMix64: there is no random state to save."""
    return ((scrambled(counter * np.uint64(_GOLDEN)) >> np.uint64(11)) + 1.0) / 2.0**53
