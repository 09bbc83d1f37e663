"""What the estimators that learn from class labels share: arrays, and records by name."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, column_or_1d, validate_data

from oml.core import checks
from oml.core.arrays import Floats
from oml.library.inputs import Arguments
from oml.records.encoding import Encoding
from oml.records.points import Given
from oml.records.table import Records
from oml.records.values import mostly_different
from oml.sklearn import _inputs


class LabelTransformerMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """X is an array of numbers; or a frame or a list of dicts, with categories and gaps."""

    components_: Floats
    _encoding: Encoding | None = None

    def transform(self, X: Any) -> Floats:
        """Points whose Euclidean distances are the learned distances. Columns go by name."""
        check_is_fitted(self)
        encoding = self._encoding
        if encoding and encoding.features and _has_names(X):
            return self._mapped(Given.of(X, "X").rows(encoding))
        if encoding and not encoding.is_plain:
            raise ValueError("X is an array, but the columns that were learned go by name.")
        return self._mapped(validate_data(self, X, dtype=np.float64, reset=False))

    def _mapped(self, points: Floats) -> Floats:
        return points @ self.components_.T

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _checked(self, X: Any, y: Any) -> tuple[Given, NDArray[Any]]:
        """The points and their classes. Nothing changes yet."""
        if not _has_names(X):
            points, labels = check_X_y(X, y, dtype=np.float64, estimator=self)
            given = Given.of(_inputs.within_limit(points, "X"), "X")
        elif len(given := Given.of(X, "X")):
            labels = column_or_1d(np.asarray(y), warn=True)
            checks.labels(labels.tolist(), len(given))
        else:
            raise ValueError("X has no rows.")
        if labels.dtype.kind == "f" and mostly_different(Counter(labels.tolist())):
            raise ValueError(
                "y holds floats that few points share, so it is continuous and not a class. Cut it "
                "into classes; or if these are classes, pass them as integers or text."
            )
        check_classification_targets(labels)
        return given, labels

    def _note_columns(self, X: Any, given: Given) -> None:
        """Set `n_features_in_` and `feature_names_in_`."""
        if isinstance(given.points, Records):
            self.feature_names_in_ = np.array([*map(str, given.points.names)], object)
            self.n_features_in_ = len(self.feature_names_in_)
        else:
            validate_data(self, X, skip_check_array=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def encoded(given: Given, prior: Any = None) -> tuple[Floats, Encoding]:
    """A whole data set as rows, under its own encoding or that of a prior with names."""
    if not isinstance(given.points, Records):
        return given.points, _inputs.encoding_of(given.points)
    encoding = getattr(getattr(prior, "metric_", prior), "encoding", None)
    if not (encoding and encoding.features):
        (inputs := Arguments(None)).runs([given], "point")
        assert inputs.encoder
        encoding = inputs.encoder.encoding
    return given.rows(encoding), encoding


def _has_names(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], Mapping)
    names = getattr(X, "column_names" if hasattr(X, "num_rows") else "columns", ())
    return any(isinstance(name, str) for name in names)
