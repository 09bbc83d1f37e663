"""The online update of the distance learner, on bare differences."""

import logging
from math import sqrt
from numbers import Integral
from typing import Any, Self

import numpy as np

from oml.core.limits import MAX_DIM, MAX_TARGET, MIN_TARGET
from oml.core.metric import Metric, as_numbers
from oml.core.online import ceiling, paper, priors
from oml.core.online.auto import averaging, revival
from oml.core.online.auto import rule as auto
from oml.core.online.auto.warm_up import REHEARSALS, fit_prior, hold
from oml.core.online.repeats import Repeats
from oml.core.online.scalars import CHECK, MILESTONE
from oml.core.online.scores import BASELINE, PREDICTED, ROWS, TARGET
from oml.core.online.targets import WARM_UP
from oml.core.online.update import LEARN, PREDICT, RELEARN, compiled_loop
from oml.core.online.workspace import Workspace
from oml.core.protocol import Stats
from oml.migrations.learner import STEPS
from oml.migrations.runner import upgraded

log = logging.getLogger(__name__)
_LEAST_GAP, _GAPS = 256, 4  # the mean takes the served matrix whenever the events grow by a quarter


class LogDet:
    """The LogDet update under one of two rules.

    It checks its settings but trusts its events: z is (k, dim), d and kind are (k,), and all
    values are within `oml.core.limits`. The parameters are those of `OnlineMetric`.
    """

    def __init__(
        self,
        dim: int,
        rule: str = "auto",
        prior: Any = None,
        bounds: tuple[float, float] | None = None,
    ) -> None:
        _check_dim(dim)
        self.rule, self._prior = rule, _prior_name(rule, prior)
        self._served: Metric | None = None
        self.repeats = Repeats() if rule == "auto" else None
        """Set it to None to learn every event, however often it comes."""
        self._mean: np.ndarray | None = None
        # The warm-up's events, as rows of (z, d, kind); None once it is over.
        self._held = np.zeros((0, dim + 2)) if rule == "auto" else None
        self._as_printed = rule == "paper" and self._prior == "identity"
        self._space = space = Workspace(int(dim), self._prior in ("covariance", "matrix"))

        s = space.s
        s["unit"] = s["gain"] = s["typical"] = s["power"] = s["share"] = 1
        s["near"], s["far"] = (0.5, 2.0) if bounds is None else _checked_bounds(bounds)
        s["fixed_bounds"] = bounds is not None
        s["next_check"] = ceiling.check_period(dim)
        s["next_milestone"] = _LEAST_GAP
        s["ceiling"] = ceiling.HEADROOM
        if rule == "paper":
            s["paper"], s["ceiling"], s["eta"], s["eta_min"] = 1, 1, paper.ETA_0, paper.ETA_0
            s["share"] = s["typical"] = 1 / max(dim, 2)
        space.root[:] = self._prior == "identity"
        if self._prior == "matrix":
            space.set_prior(priors.root_of(prior, dim) / sqrt(s["share"]))
        self._place_at_prior(0)

    @property
    def dim(self) -> int:
        """The number of features."""
        return self._space.dim

    def learn(
        self, z: np.ndarray, d: np.ndarray, kind: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Score, then learn, each event. Return (predicted, target, baseline)."""
        out = self.learn_scored(z, d, kind)
        return out[PREDICTED], out[TARGET], out[BASELINE]

    def learn_scored(self, z: np.ndarray, d: np.ndarray, kind: np.ndarray) -> np.ndarray:
        """`learn`, returning all the rows that `oml.core.online.scores` names."""
        z, d, kind, out = self._prepared(z, d, kind)
        t = 0
        if self.repeats:
            self.repeats.mark(z, d, kind, out)
        while self._held is not None and t < len(d):
            t = self._warm(z, d, kind, out, t)
        self._run(z, d, kind, out, t, LEARN)
        return out

    def relearn(self, z: np.ndarray, d: np.ndarray, kind: np.ndarray) -> None:
        """Update again on events that were already counted, as after `adopt`."""
        if self._held is not None:
            return  # the warm-up still holds them
        s = self._space.s
        counted = {name: s[name] for name in ("age", "capped_steps", "held_steps")}
        self._as_printed = False
        self._run(*self._prepared(z, d, kind), 0, RELEARN)
        for name, value in counted.items():
            s[name] = value

    def adopt(self, matrix: np.ndarray) -> None:
        """Continue from a positive definite matrix in the user's units.

        Features that have not joined stay out. During the warm-up the matrix becomes the prior.
        """
        if np.shape(matrix) != (self.dim, self.dim) or not np.isfinite(matrix).all():
            raise ValueError(f"the matrix must be finite, with shape ({self.dim}, {self.dim})")
        if self._held is None:
            space = self._space
            space.set_matrix(matrix)
            if self.rule == "paper":
                space.a[:] = ceiling.clip_spectrum(space.a, space.s["ceiling"])
            ceiling.rebuild(space)
            space.average[:], space.s["gain"] = space.a, 1
            averaging.restart(space.s)
            revival.restart(space)
        else:
            root = priors.root_of(matrix, self.dim)
            self._space = Workspace.from_state(self._space.state() | {"basis": np.eye(self.dim)})
            self._space.set_prior(root / sqrt(self._space.s["unit"]))
            self._prior = "matrix"
        self._space.s["adoptions"] += 1
        self._served, self._as_printed = None, False

    def grow(self, count: int) -> None:
        """Add `count` features after the others. They join at the prior."""
        old = self.dim
        if count < 0:
            raise ValueError(f"cannot add {count} features")
        _check_dim(old + count)
        if count == 0:
            return
        self._space.settle()
        self._space = space = Workspace.from_state(self._space.state(), count)
        self._place_at_prior(old)
        if self._mean is not None:
            self._mean = np.pad(self._mean, (0, count))
        if self.rule == "paper":
            space.root[old:] = 1
        elif self._prior == "identity":
            space.root[old:] = space.root[:old].min()
        if self._held is None:
            space.s["unjoined"] = np.count_nonzero(space.root == 0)
        else:
            self._held = np.insert(self._held, [old] * count, 0, axis=1)
        self._served, self._as_printed = None, False

    def metric(self) -> Metric:
        """The matrix that makes the next prediction."""
        if self._served is None:
            space, s = self._space, self._space.s
            if self.rule == "paper":
                matrix, size = space.current() / s["share"], s["share"]
            else:
                matrix, size = space.average * s["gain"], s["unit"]
            self._served = Metric(matrix, space.full_root() * sqrt(size), blank=not s["events"])
        return self._served

    def mean_matrix(self) -> np.ndarray:
        """The mean over all events of the matrix that was served, in the user's units."""
        return self.metric().get_mahalanobis_matrix() if self._mean is None else self._mean

    def stats(self) -> Stats:
        """How learning is going."""
        s = self._space.s
        scale = 1.0 if s["fixed_bounds"] else float(s["typical"])
        near, far = (min(float(s[name]) * scale, MAX_TARGET) for name in ("near", "far"))
        return Stats(
            events=int(s["events"]),
            ready=self._held is None,
            eta=float(s["eta"]),
            eta_min=float(s["eta_min"]),
            capped_steps=int(s["capped_steps"]),
            held_steps=int(s["held_steps"]),
            drift_resets=int(s["drift_resets"]),
            repairs=int(s["repairs"]),
            adoptions=int(s["adoptions"]),
            max_squared_norm=float(s["max_squared_norm"]),
            bounds=(near, far),
            as_printed=self._as_printed
            and not (s["held_steps"] or s["repairs"] or s["inequalities"]),
        )

    def state(self) -> dict[str, Any]:
        """Everything that `from_state` needs to resume bit for bit. None of it will change."""
        return {
            "version": len(STEPS) + 1,
            "dim": self.dim,
            "rule": self.rule,
            "prior": self._prior,
            "as_printed": self._as_printed,
            "held": None if self._held is None else self._held.copy(),
            "repeats": self.repeats and self.repeats.state(),
            "mean": self._mean,
            **self._space.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The learner that gave this state."""
        state, self = upgraded(state, "learner", STEPS), cls.__new__(cls)
        self.rule, self._prior = state["rule"], state["prior"]
        self._as_printed = state["as_printed"]
        self._held = None if state["held"] is None else np.array(state["held"], dtype=np.float64)
        self._space = Workspace.from_state(state)
        self.repeats = state["repeats"] and Repeats.from_state(state["repeats"])
        self._mean = None if state["mean"] is None else np.array(state["mean"])
        self._served = None
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_state, (self.state(),)

    def _place_at_prior(self, first: int) -> None:
        """Give the features from `first` on the prior's entries of A, B and the average."""
        space, s = self._space, self._space.s
        new = np.arange(first, space.dim)
        weight = s["share"] if self.rule == "paper" else 1.0
        space.a[new, new] = space.average[new, new] = weight
        space.b[new, new] = weight / (1 - weight / s["ceiling"])
        if space.basis is not None and (first or self._prior != "matrix"):
            space.basis[new, new] = 1

    def _prepared(
        self, z: np.ndarray, d: np.ndarray, kind: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The events as the compiled loop takes them, and room for their scores."""
        count = len(d)
        if z.shape != (count, self._space.dim) or len(kind) != count:
            raise ValueError(f"z of shape {z.shape} does not fit {count} events of {self.dim}")
        contiguous = np.ascontiguousarray
        return contiguous(z), contiguous(d), contiguous(kind), np.zeros((ROWS, count))

    def _run(
        self, z: np.ndarray, d: np.ndarray, kind: np.ndarray, out: np.ndarray, t: int, mode: int
    ) -> None:
        """Take the events from t on through the compiled loop, doing its chores."""
        loop, space = compiled_loop(), self._space
        printed = self.rule == "paper"
        quiet = printed and not space.s["held_steps"]
        while (t := loop(z, d, kind, out, t, mode, *space.arguments)) < 0:
            due, space.s["due"] = int(space.s["due"]), 0
            auto.do_chores(space, due & ~MILESTONE)
            if due & CHECK:
                ceiling.check(space)
            if due & MILESTONE:
                self._add_to_mean()
            t = -t
        # Under `auto` the served matrix changes only at the end of a block.
        if self._served is not None and (printed or space.s["clock"] % space.block < len(d)):
            self._served = None
        if quiet and space.s["held_steps"]:
            log.warning(
                'rule="paper" is holding steps to keep its matrix between 0 and the identity: '
                'rescale so that |x - y| <= 1 and d < |x - y|^2, or use rule="auto"'
            )

    def _add_to_mean(self) -> None:
        """The served matrix stands for those up to the next milestone."""
        s, self._served = self._space.s, None
        gap = max(int(s["events"]) // _GAPS, _LEAST_GAP)
        s["next_milestone"] = s["events"] + gap
        s["mean_events"] += gap
        mean = self.mean_matrix()
        self._mean = mean + (self.metric().get_mahalanobis_matrix() - mean) * (
            gap / s["mean_events"]
        )
        self._served = None

    def _warm(self, z: np.ndarray, d: np.ndarray, kind: np.ndarray, out: np.ndarray, t: int) -> int:
        """Score and hold events from t on, until the number held doubles. Return the next index."""
        assert self._held is not None
        count = len(self._held)
        rows = np.empty((1 << count.bit_length(), z.shape[1] + 2))
        rows[:count] = self._held
        end, count = hold(z, d, kind, out, t, rows, count)
        self._run(z, d[:end], kind, out, t, PREDICT)
        self._held = rows[:count]
        if count == len(rows):
            self._fit_prior(rows)
        return end

    def _fit_prior(self, held: np.ndarray) -> None:
        z, d, kind = held[:, :-2], held[:, -2], held[:, -1].astype(np.int8)
        final = len(held) == WARM_UP
        keep = fit_prior(self._space, self._prior, z, d, kind, final)
        self._served = None
        if final:
            self._held = None
            # Outliers become z = 0, so that the passes end with a block.
            z = z * keep[:, None]
            for _ in range(REHEARSALS):
                self._run(*self._prepared(z, d, kind), 0, RELEARN)
            revival.restart(self._space)


def _check_dim(dim: int) -> None:
    if isinstance(dim, bool) or not isinstance(dim, Integral) or not 1 <= dim <= MAX_DIM:
        raise ValueError(f"dim must be a whole number from 1 to {MAX_DIM}, not {dim!r}")


def _prior_name(rule: str, prior: Any) -> str:
    if rule not in ("auto", "paper"):
        raise ValueError(f"rule must be 'auto' or 'paper', not {rule!r}")
    if prior is None:
        return "diagonal" if rule == "auto" else "identity"
    if not isinstance(prior, str):
        return "matrix"
    if prior not in priors.NAMES:
        raise ValueError(f"prior must be one of {priors.NAMES} or a matrix, not {prior!r}")
    if rule == "paper" and prior != "identity":
        raise ValueError(f"rule 'paper' has no warm-up to fit the {prior} prior; use rule 'auto'")
    return prior


def _checked_bounds(bounds: tuple[float, float]) -> np.ndarray:
    pair = as_numbers(bounds, "bounds")
    if pair.shape != (2,) or not MIN_TARGET <= pair[0] <= pair[1] <= MAX_TARGET:
        raise ValueError(
            f"bounds must be (u, l), squared distances with 0 < u <= l <= {MAX_TARGET:g}, "
            f"not {bounds!r}"
        )
    return pair
