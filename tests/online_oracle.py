"""Plain NumPy references and small helpers for the tests of the online learner."""

import numpy as np

from oml.core.online.logdet import LogDet


def algorithm_2(z, d):
    """The paper's Algorithm 2 with explicit inverses: predictions, A, and the least η."""
    identity = np.eye(z.shape[1])
    a = identity / max(len(identity), 2)
    predicted, etas = [], []
    for u, target in zip(z, d, strict=True):
        p, eta = u @ a @ u, 1 / 8
        if p < target and u.any():
            room = u @ (identity + np.linalg.inv(np.linalg.inv(a) - identity)) @ u
            eta = min(eta, 1 / (2 * (target - p) * room))
        a = np.linalg.inv(np.linalg.inv(a) + 2 * eta * (p - target) * np.outer(u, u))
        predicted.append(p)
        etas.append(eta)
    return np.array(predicted), a, min(etas)


def exact(count):
    return np.zeros(count, np.int8)


def taught(z, d, kind=None, **settings):
    """A new learner after these events, and its predictions."""
    learner = LogDet(z.shape[1], **settings)
    return learner, learner.learn(z, d, exact(len(d)) if kind is None else kind)[0]


def matrix_of(learner):
    return learner.metric().get_mahalanobis_matrix()


def b_error(learner):
    """How far the saved B is from (A⁻¹ − I/κ)⁻¹, relative to its size."""
    state = learner.state()
    values, vectors = np.linalg.eigh(state["a"])
    assert 0 < values[0] <= values[-1] < state["scalars"]["ceiling"]
    defined = (vectors / (1 / values - 1 / state["scalars"]["ceiling"])) @ vectors.T
    return np.abs(state["b"] - defined).max() / np.abs(defined).max()


def assert_positive_definite(matrix):
    assert np.isfinite(matrix).all()
    assert np.array_equal(matrix, matrix.T)
    scale = np.sqrt(matrix.diagonal())
    assert np.linalg.eigvalsh(matrix / scale / scale[:, None])[0] > 0


def leaves(state, path=""):
    for name, value in state.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{path}{name}.")
        else:
            yield path + name, value


def assert_same_state(first, second):
    for (name, one), (_, other) in zip(leaves(first.state()), leaves(second.state()), strict=True):
        assert np.array_equal(one, other), name


def excess(stream, predicted, start=64):
    """Loss from event `start` on, over that of the hidden matrix; corrupted events left out."""
    scored = ~np.isnan(stream.clean)
    scored[:start] = False
    ours, floor = (np.square(p - stream.d)[scored].sum() for p in (predicted, stream.clean))
    return ours / floor
