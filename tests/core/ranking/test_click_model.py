"""The fit of positions and parts against an independent optimiser, and a page's LogDet step."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS
from oml.core.ranking import block, candidate
from oml.core.ranking.clicks import matrix
from oml.core.ranking.clicks.model import ClickModel
from oml.core.ranking.clicks.pages import Pages


def pages_with(clicked):
    (count, size), kind = clicked.shape, np.full(len(clicked), CLICKS, "i1")
    points, starts = np.zeros((clicked.size, 1)), size * np.arange(count + 1)
    return Pages.of(
        Feedback(points[:count], points, kind, np.zeros(count), starts, clicked.ravel()), 0
    )


def drawn(logits, rng):
    return np.eye(logits.shape[1], dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]


def test_one_pass_comes_near_the_maximum_of_the_likelihood():
    rng, model = np.random.default_rng(0), ClickModel(1)
    closeness, part = rng.normal(0, 0.4, (2, 3000, 5))
    clicked = drawn(-np.log(np.arange(1, 6)) + 3 * closeness + part, rng)
    for rows in np.split(np.arange(3000), 100):
        model.fit(
            pages_with(clicked[rows]), closeness[rows].ravel(), part[rows].ravel(), np.ones(30)
        )

    def loss(w):
        return -log_softmax(w[0] * closeness + w[1] * part + np.r_[0, w[2:]], axis=1)[
            clicked
        ].mean()

    pulls = model.pulls(pages_with(clicked[:1]))
    ours = np.r_[model.sharpness, model.weights, pulls[1:] - pulls[0]]
    np.testing.assert_allclose(ours, minimize(loss, np.zeros(6)).x, atol=0.08)


@pytest.mark.parametrize("weight", [0, 1])
def test_a_part_that_orders_the_pages_gets_credit_for_its_own_effect_alone(weight):
    """The model has not been fitted, so all its pulls are wrong."""
    rng, scores = np.random.default_rng(0), []
    for _ in range(40):
        closeness, part = rng.normal(0, 0.1, (500, 6)), -np.sort(rng.normal(size=(500, 6)))
        pages = pages_with(drawn(-np.log(np.arange(1, 7)) + weight * part, rng))
        given = closeness.ravel(), part.ravel(), np.ones(500), np.ones(500, bool)
        slopes = ClickModel(1).test(pages, *given).slopes
        scores.append(slopes.sum() / np.linalg.norm(slopes))
    assert min(scores) > 2 if weight else abs(np.mean(scores)) < 0.5 and np.std(scores) < 1.3


def test_the_test_of_a_part_is_its_residual_under_weighted_least_squares():
    rng, model = np.random.default_rng(0), ClickModel(1)
    closeness, part = rng.normal(0, 0.4, (2, 60, 4))
    clicked, weights = drawn(part, rng) | drawn(part, rng), rng.uniform(0.2, 1, 60)
    among = rng.random(60) < 0.7
    found = model.test(pages_with(clicked), closeness.ravel(), part.ravel(), weights, among)

    chances = softmax(model.sharpness * closeness, axis=1)
    terms = np.dstack([part, closeness, np.broadcast_to(np.eye(4), (60, 4, 4))])
    terms -= (chances[..., None] * terms).sum(axis=1, keepdims=True)
    expected = chances * (among * weights * clicked.sum(axis=1))[:, None]
    rows = (terms * np.sqrt(expected)[..., None]).reshape(240, 6)
    left = terms[..., 0] - terms[..., 1:] @ np.linalg.lstsq(rows[:, 1:], rows[:, 0])[0]
    slopes, curvatures = weights * (left * clicked).sum(axis=1), (expected * left**2).sum(axis=1)
    np.testing.assert_allclose(found, [slopes[among], curvatures[among]], atol=1e-6)


def test_the_slopes_of_a_page_are_those_of_its_loss(monkeypatch):
    monkeypatch.setattr(block, "FLOOR", 0)
    monkeypatch.setattr(candidate, "CLOSE", (2, 3))  # the results do not count as matches
    rng = np.random.default_rng(0)
    points, pulls = rng.normal(size=(24, 3)).astype("f4"), np.tile(-np.arange(5) / 3, 4)
    clicked = drawn(np.zeros((4, 5)), rng) | drawn(np.zeros((4, 5)), rng)

    def loss(mapped):
        squares = ((mapped[4:].reshape(4, 5, 3) - mapped[:4, None]) ** 2).sum(axis=2)
        chances = softmax(pulls.reshape(4, 5) - 2 * np.log(squares), axis=1)
        each = -(clicked * np.log(chances + matrix.HOPELESS / 5)).sum(axis=1)
        return (each / np.sqrt(clicked.sum(axis=1))).sum()

    nudges, pages = 1e-6 * np.eye(72).reshape(72, 24, 3), pages_with(clicked)
    expected = np.array([loss(points + h) - loss(points - h) for h in nudges]) / 2e-6
    slopes = matrix._slopes(
        pages, points, points, pulls, 2.0, pages.pick(pages.clicked), np.ones(4)
    )
    np.testing.assert_allclose(4 * slopes.ravel(), expected, atol=1e-3)
