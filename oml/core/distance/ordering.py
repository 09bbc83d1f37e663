"""The evidence for a verdict on distances and bounds: who puts two events in order?

Each fresh event is compared with the one before it, by the served metric and by the base. Errors
would not do: where targets are random, a metric whose distances vary less has the smaller error.
"""

from dataclasses import replace
from math import sqrt
from typing import Any, Self

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import EXACT
from oml.core.limits import MIN_DIFFERENCE
from oml.core.metric import Metric
from oml.core.native.jit import cached_jit
from oml.core.native.simd import kernel
from oml.core.online.scores import PREDICTED, PRIOR
from oml.core.ranking.directions import Directions
from oml.core.verdict import Evidence, Verdict

REVERSED = (
    "d falls as points move apart, so it is probably a similarity and not a distance. "
    "Give it as `score` instead, where higher means closer."
)
_BLOCK = 64  # fresh events between two updates of the base; the first such block is not judged
_MEMORY = 256  # blocks, for the base, and comparisons, for the agreement with d
_SPIKE, _STALE = 4.0, 100.0  # a block's variance is clipped so far above; so far below, it restarts
_GROUP = 32  # leads go to the evidence so many at a time, which keeps that cheap
# A similarity has at most this agreement with the base, by so many standard errors. And no metric
# agrees with it much, as one does where hard pairs were picked because the base gets them wrong.
_REVERSED, _SURE, _LEARNABLE = -0.2, -4.0, 0.2
_PRIORS = ("prior", "euclidean", "whitened")  # as bases, these are where the learner began
_OPPOSITE = {"better": "worse", "worse": "better"}

# The figures. For d and for inequalities, an event waits as: whether there is one, its goal, and
# its distances under the served metric and the base.
_FRESH, _MARKS, _IS_COSINE, _COMPARED, _AGREEMENT, _BASE_AGREEMENT = range(6)
_IS_REVERSED, _HELD, _WAITING = range(6, 9)
_LEADS = _WAITING + 2 * 4
_BASE_RIGHT = _LEADS + _GROUP
_WEIGHT, _VARIANCE, _BLOCKS, _SQUARES = range(4)  # the rows of the table of features


@kernel
def _is_repeat(seen: np.ndarray, f: np.ndarray, x: np.ndarray, y: np.ndarray) -> bool:
    """Two generations of a Bloom filter. To take a fresh pair for a repeat does no harm."""
    total = 0.0
    for i in range(len(x)):
        total += (x[i] + y[i] + 0.7 * abs(x[i] - y[i])) * (1 + 0.6180339887 * np.int32(i))
    bits, key = 8 * seen.shape[1], np.float64(total).view(np.int64)
    at = ((key ^ key >> 32) * 0x1E3779B97F4A7C15 >> 32) & (bits - 1)
    byte, bit = at >> 3, 1 << (at & 7)
    if seen[0, byte] & bit:
        return True
    seen[0, byte] |= bit
    repeat = seen[1, byte] & bit != 0
    f[_MARKS] += 1
    if 4 * f[_MARKS] >= bits:
        f[_MARKS] = 0
        for i in range(seen.shape[1]):
            seen[0, i], seen[1, i] = 0, seen[0, i]
    return repeat


@kernel
def _update_weights(table: np.ndarray) -> None:
    """Those of standardised Euclidean distance."""
    for i in range(table.shape[1]):
        new, old = table[_SQUARES, i] / _BLOCK, table[_VARIANCE, i]
        table[_SQUARES, i] = 0
        if new > MIN_DIFFERENCE**2:
            if old == 0 or new * _STALE < old:
                table[_BLOCKS, i], old = 0, new
            table[_BLOCKS, i] += 1
            old += (min(new, _SPIKE * old) - old) / min(table[_BLOCKS, i], _MEMORY)
        table[_VARIANCE, i] = old
        table[_WEIGHT, i] = 1 / old if old else 0.0


@kernel
def _cosine_distance(x: np.ndarray, y: np.ndarray) -> float:
    """A zero vector is further than any other."""
    product = x_square = y_square = 0.0
    for i in range(len(x)):
        product += x[i] * y[i]
        x_square += x[i] * x[i]
        y_square += y[i] * y[i]
    return 1 - product / sqrt(x_square * y_square) if x_square * y_square else 3.0


@kernel
def _sign(value: float) -> int:
    """NumPy's has branches, which random signs defeat."""
    return int(value > 0) - int(value < 0)


@kernel
def _compare(f: np.ndarray, kind: int, d: float, served: float, base: float) -> None:
    """Add a lead if the waiting event differs in its goal; otherwise wait in its place."""
    at, goal = (_WAITING, d) if kind == EXACT else (_WAITING + 4, -float(kind))
    order = _sign(goal - f[at + 1]) * f[at]
    if order:
        right, base_right = order * _sign(served - f[at + 2]), order * _sign(base - f[at + 3])
        f[_LEADS + int(f[_HELD])] = (right - base_right) / 2
        f[_BASE_RIGHT + int(f[_HELD])] = (base_right + 1) / 2
        f[_HELD] += 1
        if kind == EXACT:
            f[_COMPARED] += 1
            count = min(f[_COMPARED], _MEMORY)
            f[_AGREEMENT] += (right - f[_AGREEMENT]) / count
            f[_BASE_AGREEMENT] += (base_right - f[_BASE_AGREEMENT]) / count
    f[at], f[at + 1], f[at + 2], f[at + 3] = order == 0, goal, served, base


@cached_jit(error_model="numpy", _nrt=False, fastmath={"reassoc"})  # lets the sums use vectors
def _judge(
    x: np.ndarray,
    y: np.ndarray,
    kind: np.ndarray,
    d: np.ndarray,
    scores: np.ndarray,
    has_prior: bool,
    f: np.ndarray,
    table: np.ndarray,
    seen: np.ndarray,
    groups: np.ndarray,
) -> int:
    """Gives how many groups it summed: their leads, those squared, and what the base got right."""
    count = 0
    for t in range(len(kind)):
        if _is_repeat(seen, f, x[t], y[t]):
            continue
        base = 0.0
        for i in range(x.shape[1]):
            square = (x[t, i] - y[t, i]) ** 2
            table[_SQUARES, i] += square
            base += table[_WEIGHT, i] * square
        if f[_FRESH] >= _BLOCK:
            base = _cosine_distance(x[t], y[t]) if f[_IS_COSINE] else base
            _compare(
                f, kind[t], d[t], scores[PREDICTED, t], scores[PRIOR, t] if has_prior else base
            )
        if f[_HELD] == _GROUP:
            for i in range(_GROUP):
                groups[0, count] += f[_LEADS + i]
                groups[1, count] += f[_LEADS + i] ** 2
                groups[2, count] += f[_BASE_RIGHT + i]
            f[_HELD], count = 0, count + 1
            limit = min(_REVERSED, _SURE / sqrt(min(f[_COMPARED], _MEMORY) + 1))
            limit /= 1 + f[_IS_REVERSED]  # once found, it takes more to be cleared
            f[_IS_REVERSED] = f[_BASE_AGREEMENT] < limit and f[_AGREEMENT] < _LEARNABLE
        f[_FRESH] += 1
        if int(f[_FRESH]) % _BLOCK == 0:
            _update_weights(table)
    return count


class Ordering:
    """Judges the distance learner's predictions. It does not depend on how the stream is cut."""

    def __init__(self, dim: int, base: str = "auto") -> None:
        """`base` is one of `oml.core.verdict.BASES`, or "auto" to go by the first points."""
        self._base, self._first = base, np.empty((0, dim))
        self._figures = np.zeros(_BASE_RIGHT + _GROUP)
        self._table = np.zeros((_SQUARES + 1, dim))
        self._table[_WEIGHT] = 1
        self._seen = np.zeros((2, _filter_bytes(dim)), np.uint8)
        self._evidence = Evidence("distances")
        self._verdict: Verdict | None = None
        self.is_reversed = False
        """Whether d falls as points move apart."""

    def calibrate(self, points: np.ndarray) -> None:
        """Settle an open base: cosine for embeddings, and standardised distance for the rest."""
        if self._base == "auto":
            directions = Directions(points.shape[1])
            directions.add(points[:: len(points) // 1024 + 1].astype(np.float64))
            is_cosine = directions.embedded and points.any(axis=1).mean() > 0.9
            self._base = "cosine" if is_cosine else "standardised"
            self._first, self._verdict = np.empty((0, points.shape[1])), None

    def add(self, pairs: Feedback, scores: np.ndarray) -> None:
        """Events and the learner's scores for them."""
        if self._base == "auto":
            both = np.stack([pairs.x[:_BLOCK], pairs.others[:_BLOCK]], axis=1)
            self._first = np.concatenate([self._first, both.reshape(-1, pairs.dim)])[: 2 * _BLOCK]
            if len(self._first) == 2 * _BLOCK:
                self.calibrate(self._first)
        self._figures[_IS_COSINE] = self._base == "cosine"
        groups = np.zeros((3, len(pairs.kind) // _GROUP + 1))
        events = pairs.x, pairs.others, pairs.kind, pairs.value, scores, self._base in _PRIORS
        if count := _judge(*events, self._figures, self._table, self._seen, groups):
            leads, squares, base_right = groups[:, :count]
            self._evidence.add(leads, _GROUP, squares, base_right, events=_GROUP)
            self._verdict, self.is_reversed = None, bool(self._figures[_IS_REVERSED])

    def verdict(self) -> Verdict:
        if self._verdict is None:
            found = self._evidence.verdict("unnamed" if self._base == "auto" else self._base)
            found = _reversed(found) if self.is_reversed else found
            self._verdict = replace(found, events=2 * found.events)  # two to a comparison
        return self._verdict

    def base(self, served: Metric) -> Metric:
        if self._base in _PRIORS:
            return served.prior()
        if self._base == "cosine":
            return Metric.plain(np.ones(served.dim), normalises=True)
        return Metric.plain(np.sqrt(self._table[_WEIGHT]))

    def grow(self, count: int) -> None:
        self._table = np.pad(self._table, [(0, 0), (0, count)])
        self._first = np.pad(self._first, [(0, 0), (0, count)])

    def state(self) -> dict[str, Any]:
        return {
            "base": self._base,
            "first": self._first,
            "figures": self._figures.copy(),
            "features": self._table.copy(),
            "seen": self._seen.copy(),
            "evidence": self._evidence.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        ordering = cls.__new__(cls)
        ordering._figures, ordering._table, ordering._seen = (
            np.array(state[name]) for name in ("figures", "features", "seen")
        )
        ordering._base, ordering._first = state["base"], state["first"]
        ordering._evidence = Evidence.from_state(state["evidence"])
        ordering._verdict, ordering.is_reversed = None, bool(ordering._figures[_IS_REVERSED])
        return ordering


def _reversed(verdict: Verdict) -> Verdict:
    """If d is a similarity, the right order is the opposite one, and so is the gain."""
    theirs, ours = (None if s is None else 1 - s for s in (verdict.base_share, verdict.share))
    name = _OPPOSITE.get(verdict.name, verdict.name)
    gain, low, high = -verdict.gain, -verdict.high, -verdict.low
    return replace(verdict, name=name, gain=gain, low=low, high=high, base_share=theirs, share=ours)


def _filter_bytes(dim: int) -> int:
    """It knows the last 4,096 pairs or more, and 500 for each feature: wide models recall more."""
    return 256 << min(max(int(dim - 1).bit_length(), 3), 9)
