"""The vote of a point's nearest neighbours."""

import numpy as np
from numpy.typing import NDArray


def majority(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """The commonest label in each row of neighbours, nearest first. The nearest wins a tie.

    >>> majority(np.array([[2, 1, 1, 2], [2, 1, 1, 0]]))
    array([2, 1])
    """
    votes = (labels[:, :, None] == labels[:, None, :]).sum(axis=2)
    return labels[np.arange(len(labels)), votes.argmax(axis=1)]
