"""The public online learner."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oml.core import checks
from oml.core.feedback import Feedback
from oml.core.ids import id_texts, text_codes
from oml.core.learners import learn_and_advise, make_learner
from oml.core.metric import Metric
from oml.core.options import LearnerOptions
from oml.core.protocol import Learner
from oml.core.verdict import Verdict
from oml.events.keys import DEFAULT_MODEL
from oml.export.queries import Queries, query_code
from oml.export.saved import SavedMetric
from oml.library.inputs import Arguments, Run, arguments
from oml.migrations import objects
from oml.records.encoder import Encoder
from oml.records.encoding import Encoding
from oml.records.points import Given


class OnlineMetric(Queries):
    """Learn a Mahalanobis distance from feedback, one event at a time.

    An event is a pair with a target **squared** distance `d`, a similar/dissimilar flag or a score;
    a triplet; a page of results with clicks; or a labelled point. The update is the LogDet step of
    Davis, Kulis, Jain, Sra and Dhillon, "Information-Theoretic Metric Learning" (ICML 2007), at
    O(dim²) an event. A call with any invalid value raises ValueError and learns nothing.

    Points are arrays of numbers, or records: dicts, and pandas, Polars or Arrow frames. Records go
    by name, and may have categories and missing values.

    Parameters
    ----------
    dim
        The number of features, or of columns. By default the first points tell.
    rule
        "auto" finds its own scales and learning rate. "paper" is Algorithm 2 as printed, which
        needs ‖x − y‖ ≤ 1 and a best matrix below the identity.
    prior
        The matrix to start from: "diagonal" (the default under "auto"), "identity", "covariance",
        a positive definite matrix, or an earlier metric, whose records this one then takes.
    bounds
        (u, ℓ): similar pairs should end within squared distance u, and dissimilar pairs beyond ℓ.
        Without bounds or `d`, only the order of distances is learned.
    objective
        "distances" fits `d` and bounds, and "ranking" only an order. "auto" takes what most of the
        first 100 events ask for.
    base
        The distance to start from and to beat: "cosine", "standardised", or "auto" to tell them
        apart by the points.
    kernel
        With "rbf" it also learns a distance that is not linear, on Nyström features of the points,
        and gives that one while it predicts the feedback better. `transform` then has up to 96
        more columns, and A and `components_` remain those of the linear metric.
    features
        The columns to use, in order. By default all are, but those that hold ids, free text or
        times.
    allow_feature_changes
        Let new columns join, and count absent ones as missing, where either would be an error.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(2, 5000, 2))
    >>> metric = OnlineMetric()
    >>> predicted = metric.learn_pairs(x, y, (x - y) ** 2 @ [4.0, 1.0])
    >>> round(metric.squared_distance([1, 1], [0, 0]), 1)
    5.0
    """

    def __init__(
        self,
        dim: int | None = None,
        rule: str = "auto",
        *,
        prior: Any = None,
        bounds: tuple[float, float] | None = None,
        objective: str = "auto",
        base: str = "auto",
        kernel: str | None = None,
        features: Sequence[str] | None = None,
        allow_feature_changes: bool = False,
    ) -> None:
        options = LearnerOptions(objective, rule, prior, bounds, base, kernel)
        self._begin(options, dim, features, allow_feature_changes)

    @classmethod
    def _of(
        cls,
        options: LearnerOptions,
        features: Sequence[Hashable] | None = None,
        *,
        may_change: bool = False,
        limit: int = 0,
        learner: Learner | None = None,
    ) -> Self:
        """For the estimators. `Arguments` explains `may_change` and `limit`.

        `learner` is one to go on from, which has learned these `features` as plain numbers.
        """
        metric = cls.__new__(cls)
        metric._begin(options, learner.dim if learner else None, features, may_change, limit)
        if learner:
            metric._learner, metric._inputs.events = learner, 1
        return metric

    @property
    def dim(self) -> int | None:
        """The number of features, once it is known. It grows as categories join."""
        return self._learner.dim if self._learner else None

    @property
    def features(self) -> tuple[str, ...] | None:
        """The features' names, such as "mass" and "soil=clay", if the points have had names."""
        return self.encoding.features

    @property
    def encoding(self) -> Encoding:
        return self._inputs.encoder.encoding if self._inputs.encoder else Encoding(0)

    @property
    def normalises(self) -> bool:
        """Whether it brings points to length one, as cosine does."""
        return bool(self._learner and self._learner.metric().normalises)

    @property
    def rule(self) -> str:
        """The rule for the learning rate: "auto" or "paper"."""
        return (self._learner or self._options).rule

    def learn_pairs(
        self,
        X: Any,
        Y: Any,
        d: ArrayLike | None = None,
        *,
        similar: ArrayLike | None = None,
        score: ArrayLike | None = None,
    ) -> np.ndarray:
        """Learn the pairs (X[i], Y[i]) in order; return the squared distance before each update.

        Give one of `d`, `similar` and `score`, with a value for each pair. A score has any scale,
        and higher means closer.
        """
        given = arguments(False, self.dim, X=X, Y=Y)
        return self._learn_pairs(given, *checks.targets(d, similar, score, (len(given[0]),)))

    def learn_pair(
        self,
        x: Any,
        y: Any,
        d: float | None = None,
        *,
        similar: bool | None = None,
        score: float | None = None,
    ) -> float:
        """Learn one pair; return its squared distance before the update."""
        given = arguments(True, self.dim, x=x, y=y)
        return float(self._learn_pairs(given, *checks.targets(d, similar, score, ()))[0])

    def learn_triplets(self, anchor: Any, near: Any, far: Any) -> None:
        """Learn, in order, that each anchor[i] is closer to near[i] than to far[i]."""
        self._learn_triplets(arguments(False, self.dim, anchor=anchor, near=near, far=far))

    def learn_triplet(self, anchor: Any, near: Any, far: Any) -> None:
        """Learn that `anchor` is closer to `near` than to `far`."""
        self._learn_triplets(arguments(True, self.dim, anchor=anchor, near=near, far=far))

    def learn_clicks(
        self,
        query: Any,
        shown: Any,
        clicked: ArrayLike,
        ids: Iterable[Hashable] | None = None,
        query_id: Hashable | None = None,
        teams: Iterable[str] | None = None,
    ) -> None:
        """Learn one page: the points that were shown, and the positions of any clicks, from 0.

        With the results' `ids` it also learns about those items and this query, which `rank` then
        uses. `teams` are those that `interleave` gave, if it ordered the page.
        """
        given = arguments(True, self.dim, query=query) + arguments(False, self.dim, shown=shown)
        count = len(given[1])
        mask = checks.clicks(clicked, count)
        columns: dict[str, Any] = {}
        if ids is not None:
            names = id_texts(checks.ids(ids, count, "shown"))
            columns |= {"other_id": text_codes(names), "other_name": np.array(names, object)}
        if query_id is not None:
            columns["x_id"] = np.array([query_code(query_id)], np.uint64)
        if teams is not None:
            columns["team"] = checks.teams(teams, count)
        for _, (point, rows) in self._runs(given, "row", is_page=True):
            self._learn(replace(Feedback.page(point[0], rows, mask), **columns))

    def learn_points(self, X: Any, labels: Iterable[Hashable]) -> None:
        """Learn that points with the same label belong together. They may come in any order."""
        given = arguments(False, self.dim, X=X)
        classes, fractions = self._inputs.labels(labels, len(given[0]))
        for events, (points,) in self._runs(given, "point"):
            self._learn(Feedback.labelled(points, classes[events]))
        self._inputs.note_labels(fractions)

    def verdict(self) -> Verdict:
        """Whether it beats the distance that it started from, on events scored before learning."""
        return (self._learner or make_learner(1, self._options)).verdict()

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """A in the user's units, as a new array."""
        return self._metric().get_mahalanobis_matrix()

    @property
    def components_(self) -> np.ndarray:
        """L, with A = LᵀL."""
        return self._metric().components_

    def frozen(self) -> SavedMetric:
        """The metric as it stands, as `oml.load` would give it. It learns no more."""
        metric, encoding = self._metric(), self.encoding
        points = metric.placed(encoding.filled(encoding.sample_rows()))
        spread = np.sqrt(2 * points.var(axis=0))
        about: Any = {"version": self._inputs.events, "centre": encoding.fill, "spread": spread}
        return SavedMetric.around(metric, encoding, name=DEFAULT_MODEL, **about)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an export, as .json or .npz, for `oml.load`, `oml transform` or `--prior`."""
        self.frozen().save(path)

    def __repr__(self) -> str:
        return f"OnlineMetric({self.dim}, rule={self.rule!r})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(objects.online_metric(state))

    def _begin(
        self,
        options: LearnerOptions,
        dim: int | None,
        features: Sequence[Hashable] | None,
        may_change: bool = False,
        limit: int = 0,
    ) -> None:
        held = getattr(options.prior, "metric_", getattr(options.prior, "metric", None))
        if isinstance(held, Queries):  # an estimator's
            options = replace(options, prior=held)
        encoding = _first_encoding(options.prior, dim, features)
        learner = make_learner(encoding.dim if encoding else 2, options)  # refuses bad options now
        self._learner = learner if encoding else None
        self._options = replace(options, prior=None) if encoding else options
        if encoding and may_change:
            encoding = replace(encoding, may_lapse=True)
        self._inputs = Arguments(Encoder.like(encoding) if encoding else None, may_change, limit)

    def _metric(self) -> Metric:
        if self._learner is None:
            raise ValueError("It has learned nothing yet, and so has no features")
        return self._learner.metric()

    def _asked_about(self, given: Given) -> Queries:
        """Before its first event it answers as a new metric of the right width would."""
        if self._learner:
            return self
        twin, encoder = type(self).__new__(type(self)), self._inputs.trial(given)
        twin._inputs, twin._learner = Arguments(encoder), make_learner(encoder.dim, self._options)
        return twin

    def _runs(self, given: list[Given], event: str, is_page: bool = False) -> list[Run]:
        runs = self._inputs.runs(given, event, is_page)
        if runs and self._learner is None:
            self._learner = make_learner(runs[0][1][0].shape[1], self._options)
        return runs

    def _learn(self, feedback: Feedback, predicted: np.ndarray | None = None) -> None:
        assert self._learner
        learn_and_advise(self._learner, feedback, predicted)

    def _learn_pairs(self, given: list[Given], kind: np.ndarray, value: np.ndarray) -> np.ndarray:
        predicted = np.empty(len(kind))
        for events, (x, y) in self._runs(given, "pair"):
            self._learn(Feedback(x, y, kind[events], value[events]), predicted[events])
        return predicted

    def _learn_triplets(self, given: list[Given]) -> None:
        for _, points in self._runs(given, "triplet"):
            self._learn(Feedback.triplets(*points))


def _first_encoding(
    prior: Any, dim: int | None, features: Sequence[Hashable] | None
) -> Encoding | None:
    """What the arguments say about the features, if they say how many there are."""
    names = None if features is None else tuple(map(str, features))
    if names is not None and (isinstance(features, str) or not 0 < len({*names}) == len(names)):
        raise ValueError(f"features must be a list of distinct names, not {features!r:.80}")
    own = getattr(prior, "encoding", None)
    if isinstance(own, Encoding) and own.features and names in (None, own.columns):
        if dim not in (None, own.dim, len(own.columns or ())):
            raise ValueError(f"dim is {dim}, but the prior has {own.dim} features")
        return own
    if isinstance(own, Encoding) and own.features:
        raise ValueError(f"features differs from the prior's columns, {own.columns}")
    if names is None and hasattr(prior, "feature_names_in_"):
        names = tuple(prior.feature_names_in_)
    if names and dim not in (None, len(names)):
        raise ValueError(f"dim is {dim}, but there are {len(names)} names of features")
    if names:
        return Encoding.plain(len(names), names)
    if dim is None and not isinstance(prior, str | None):
        matrix = (
            prior.get_mahalanobis_matrix() if hasattr(prior, "get_mahalanobis_matrix") else prior
        )
        dim = len(np.atleast_2d(matrix))
    return None if dim is None else Encoding(dim)
