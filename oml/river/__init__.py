"""The online metric learner as river estimators."""

from importlib.util import find_spec

if find_spec("river") is None:
    raise ImportError("oml.river needs river: install the extra, 'oml-stream[river]'.")

from oml.river._distance import MetricDistance
from oml.river._learner import MetricLearner
from oml.river._neighbors import MetricKNNClassifier, MetricKNNRegressor
from oml.river._regressor import OMLRegressor
from oml.river._transformer import MetricTransformer

__all__ = [
    "MetricDistance",
    "MetricKNNClassifier",
    "MetricKNNRegressor",
    "MetricLearner",
    "MetricTransformer",
    "OMLRegressor",
]
