"""Information-theoretic metric learning as scikit-learn estimators."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("oml.sklearn needs scikit-learn: install the extra, 'oml-stream[sklearn]'.")

from oml.sklearn._itml import ITML
from oml.sklearn._kernel import KernelITML
from oml.sklearn._online import OnlineITML
from oml.sklearn._supervised import ITMLSupervised, KernelITMLSupervised, pairs_from_labels

__all__ = [
    "ITML",
    "ITMLSupervised",
    "KernelITML",
    "KernelITMLSupervised",
    "OnlineITML",
    "pairs_from_labels",
]
