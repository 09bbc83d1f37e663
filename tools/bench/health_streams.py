"""Streams for judging the health checks: healthy ones of many shapes, and faults to plant."""

from dataclasses import dataclass

import numpy as np

from oml.core.feedback import Feedback

FEEDBACK = ("d", "flags", "triplets", "clicks", "scores", "labels")
SHAPES = ("normal", "heavy", "mixed", "unit", "wandering", "sessions", "wild", "repeats")
FAULTS = ("stuck_feature", "shifted_feature", "degraded")
_SHOWN = 6


@dataclass(frozen=True)
class Stream:
    seed: int
    dim: int
    feedback: str = "d"
    shape: str = "normal"
    noise: float = 0.1
    events: int = 6000
    fault: str | None = None
    """One of `FAULTS`, in feature 0 where it has one; or "drift", which is none."""
    start: int = 3000
    end: int | None = None

    @classmethod
    def drawn(cls, seed: int, widths: tuple[int, ...], events: int) -> "Stream":
        rng = np.random.default_rng([seed, 1])
        feedback = str(rng.choice(FEEDBACK, p=[0.5, 0.1, 0.1, 0.1, 0.1, 0.1]))
        noise = float(rng.choice([0, 0.02, 0.1, 0.3, 0.6]))
        return cls(seed, int(rng.choice(widths)), feedback, str(rng.choice(SHAPES)), noise, events)

    def make(self) -> Feedback:
        rng, count = np.random.default_rng(self.seed), self.events
        each = {"triplets": 2, "clicks": _SHOWN, "labels": 0}.get(self.feedback, 1)
        points = self._points(rng, 1 + max(each, 1))
        order = np.arange(count)
        if self.shape == "repeats":
            order = np.repeat(order, rng.choice([1, 10, 200], count, p=[0.9, 0.095, 0.005]))[:count]
        during = slice(order[self.start], self.end and order[self.end]) if self.fault else slice(0)
        root = rng.normal(size=(self.dim, self.dim)) * rng.lognormal(size=(self.dim, 1))
        mapped = points @ root
        if self.fault == "drift":
            mapped[during] = points[during] @ rng.permutation(root).T
        if self.fault == "degraded":
            mapped[during] = rng.permutation(mapped[during])
        squares = ((mapped[:, 1:] - mapped[:, :1]) ** 2).sum(axis=2)
        squares *= rng.lognormal(0, self.noise, squares.shape)
        if self.shape == "wild":
            points[rng.random(points.shape) < 0.001 / self.dim] = 1e6
            squares[rng.random(count) < 0.002] *= 1e6
        if self.fault == "stuck_feature":
            points[during, :, 0] = 0
        if self.fault == "shifted_feature":
            column = points[during, :, 0]
            column[:] = column * 100 if self.seed % 2 else column + 4 * column.std()
        if self.shape != "unit":
            points = (points + rng.normal(0, 5, self.dim)) * 10 ** rng.uniform(-2, 3, self.dim)
        label = mapped[order, 0, :3].argmax(axis=1)
        return self._feedback(points[order], squares[order], label, each, rng)

    def _points(self, rng: np.random.Generator, each: int) -> np.ndarray:
        count, dim = self.events, self.dim
        points = rng.normal(size=(count, each, dim))
        if self.shape == "heavy":
            points = np.where(np.arange(dim) % 2, np.exp(points), rng.standard_t(3, points.shape))
        if self.shape == "mixed":  # flags and one-hot features, down to one in ten thousand
            flags = rng.random(points.shape) < 10 ** rng.uniform(-4, -0.3, dim)
            points = np.where(np.arange(dim) > dim // 3, flags, points)
        if self.shape == "unit":
            points += rng.normal(size=dim)
            points /= np.linalg.norm(points, axis=2, keepdims=True)
        if self.shape == "wandering":
            turns = np.arange(count)[:, None] / rng.uniform(200, 3000, dim)
            points += np.sin(turns + rng.uniform(0, 7, dim))[:, None] * 0.7
        if self.shape == "sessions":  # one x for many events in a row
            points[:, 0] = points[np.cumsum(rng.random(count) < 0.02), 0]
        return points

    def _feedback(
        self,
        points: np.ndarray,
        squares: np.ndarray,
        label: np.ndarray,
        each: int,
        rng: np.random.Generator,
    ) -> Feedback:
        count, first = len(points), squares[:, 0]
        x, others = points[:, 0].copy(), points[:, 1 : 1 + each].reshape(-1, self.dim).copy()
        codes = {"d": 0, "flags": 1, "triplets": 2, "clicks": 3, "scores": 4, "labels": 5}
        kind = np.full(count, codes[self.feedback], np.int8)
        values = {"d": first.copy(), "scores": -np.sqrt(first), "labels": label.astype(float)}
        value = values.get(self.feedback, np.zeros(count))
        if self.feedback == "flags":
            kind[first > np.median(first)] = -1
        if each == 1:
            return Feedback(x, others, kind, value)
        chosen = (squares == squares.min(axis=1, keepdims=True))[:, :each]
        chosen &= chosen.cumsum(axis=1) == 1
        if self.feedback == "triplets":  # near comes first
            others = np.take_along_axis(points[:, 1:], squares.argsort()[..., None], 1)
            others, chosen = others.reshape(-1, self.dim), np.tile([True, False], (count, 1))
        if self.feedback == "clicks":
            chosen[rng.random(count) < 0.4] = False
        return Feedback(x, others, kind, value, np.arange(count + 1) * each, chosen.ravel())
