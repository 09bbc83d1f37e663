"""The learned metric as a step of a pipeline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from river import base

from oml.core.arrays import Floats
from oml.river._cases import FromCases
from oml.river._dicts import Sample, frame_like, samples

_RESCALED = 16  # the outputs are scaled afresh after so many points


# A Pipeline passes on what a step transforms only if the step is a `Transformer`, and passes it
# the target only if it is supervised. The first base class decides that.
@dataclass(eq=False, repr=False)
class MetricTransformer(FromCases, base.MiniBatchSupervisedTransformer, base.Transformer):
    """Map points to coordinates in which Euclidean distance is a metric learned from targets.

    The map is x ↦ L(x − c), with A = LᵀL and c the median of recent points. Without a prior, L
    is scaled so that a typical output has length one. Outputs have the names of the features.

    No scaler or one-hot encoder is needed in front. A target is a class, unless it is a float that
    takes many values.

    The map moves as it learns, but points that a later step has stored keep their old
    coordinates. `MetricKNNClassifier` and `MetricKNNRegressor` have no such lag.

    Parameters
    ----------
    window_size
        How many recent points are kept, for the median and to compare a quantity with.
    prior, features, max_features
        As in `OMLRegressor`.
    frozen
        Keep the prior as it is, and learn nothing.
    seed
        Seeds the choice of the points that a quantity is compared with. Classes need none.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics, neighbors
    >>> search = neighbors.LazySearch(window_size=200)
    >>> model = MetricTransformer() | neighbors.KNNClassifier(engine=search)
    >>> stream = datasets.ImageSegments().take(1000)
    >>> evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.8
    True
    """

    window_size: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._centre, self._count = np.zeros(self.metric.dim or 0), 0
        self._has_quantities = False
        self._rescales = isinstance(self.prior, str | None)
        self._scale = 0.0 if self._rescales else 1.0
        if getattr(self.prior, "centre", None) is not None:  # it counts for a window of points
            self._centre[:], self._count = self.metric.encoding.fill, self.window_size

    def learn_one(self, x: Sample, y: Any = None) -> None:
        """Learn from a point and its target. One without is checked, but teaches nothing."""
        if y is None or self.frozen:
            self._keys.row(x, self.metric.encoding)
            return
        is_quantity = self._has_quantities or self._looks_like_a_quantity(y)
        point = self._learn_quantity(x, y) if is_quantity else self._learn_class(x, y)
        self._has_quantities = is_quantity
        # Centred points move least when L does, and a missing feature then has a neutral value.
        self._centre = np.append(self._centre, np.nan_to_num(point[len(self._centre) :]))
        self._count += 1
        doubled = self._count < self.window_size and self._count.bit_count() == 1
        if len(point) and (doubled or self._count % self.window_size == 0):
            median = self._window.median(self.metric.encoding)
            self._centre = np.where(np.isnan(median), self._centre, median)
        # Where only an order is learned the scale wanders, which would spoil the stored outputs.
        if len(point) and self._rescales and self._count % _RESCALED == 0:
            mapped = self._mapped(self._window.rows(self.metric.encoding))
            if len(lengths := np.linalg.norm(mapped[mapped.any(axis=1)], axis=1)):
                self._scale = 1 / float(np.median(lengths))

    def transform_one(self, x: Sample) -> dict[Any, float]:
        """The coordinates of a point. A missing number counts as its median.

        Without a prior they are zero until 16 points have been learned.
        """
        point = self._keys.row(x, self.metric.encoding)
        return self._named(self._scale * self._mapped(point)) if len(point) else {}

    def transform_many(self, X: Any) -> Any:
        """`transform_one` on each row of a frame, as a frame of the same library."""
        return frame_like(X, [self.transform_one(x) for x in samples(X)])

    def get_mahalanobis_matrix(self) -> Floats:
        """A on the scale of the outputs, with a row and a column for each of `feature_names`."""
        return super().get_mahalanobis_matrix() * self._scale**2

    def _mapped(self, rows: Floats) -> Floats:
        rows, metric = self._window.completed(rows, self.metric.encoding), self._served()
        rows = np.where(np.isnan(rows), self._centre, rows)
        return metric.transform(rows if metric.normalises or metric.kernel else rows - self._centre)
