"""The array types that the mathematics shares."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

UNSET = -0.0
"""What a feature has until its column's first value. It is zero, but its sign tells whatever keeps
points that this is no measurement to set later ones against."""


def is_unset(values: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Data can hold −0 too, so this says something only of a feature that has had nothing else."""
    return (values == 0) & np.signbit(values)


def packed(array: np.ndarray) -> np.ndarray:
    """In the one layout that the kernels are compiled for."""
    return array if array.flags.carray else array.copy()
