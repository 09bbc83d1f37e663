"""What holds on any stream: cuts and restores leave no trace, and all stays finite and bounded."""

import pickle

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.kinds import SCORE
from oml.core.limits import MAX_VALUE
from oml.core.ranking import Ranker
from tests.core.ranking.world import World, changed, learned, matrix, pairs

PRIORS = [None, "identity", "covariance", np.diag(np.logspace(4, -6, 8))]


def size(tree):
    """A filter of fingerprints counts as the most that it will grow to."""
    if isinstance(tree, dict) and "bits" in tree:
        assert tree["bits"].nbytes <= tree["most"]
        return tree["most"]
    return sum(map(size, tree.values())) if isinstance(tree, dict) else getattr(tree, "nbytes", 8)


@pytest.mark.parametrize("prior", PRIORS)
def test_cuts_and_restores_leave_no_trace(prior):
    world = World()
    feedback = world.mixed(900)[np.sort(world.rng.integers(900, size=1200))]
    whole, cut, losses = Ranker(8, prior), Ranker(8, prior), []
    expected = whole.learn(feedback)[1:]
    ends = np.sort(world.rng.integers(1200, size=60))
    for start, stop in zip([0, *ends], [*ends, 1200], strict=True):
        losses.append(cut.learn(feedback[start:stop])[1:])
        cut.metric()
        cut = pickle.loads(pickle.dumps(cut))
    np.testing.assert_equal(cut.state(), whole.state())
    np.testing.assert_array_equal(np.hstack(losses), expected)
    np.testing.assert_array_equal(matrix(cut), matrix(whole))


def test_a_state_shares_nothing_with_its_ranker():
    world = World()
    ranker = learned(world.mixed(600))
    state = ranker.state()
    before = pickle.dumps(state)
    for each in (ranker, Ranker.from_state(state)):
        each.learn(world.mixed(600))
    assert pickle.dumps(state) == before


def test_predictions_are_the_served_distances_before_learning():
    feedback, stepped, expected = World().mixed(420), Ranker(8), np.zeros(420)
    for at in range(420):
        event = feedback[at : at + 1]
        if len(event.others):
            expected[at] = stepped.metric().squared_distance(event.x[0], event.others[0])
        stepped.learn(event)
    Ranker(8).learn(feedback, predicted := np.empty(420))
    np.testing.assert_allclose(predicted, expected, rtol=1e-9)


HOSTILE = {
    "zeros": lambda x, rng: 0 * x,
    "constant": lambda x, rng: 0 * x + MAX_VALUE,
    "tiny": lambda x, rng: x * 1e-300,
    "extremes": lambda x, rng: rng.choice([-MAX_VALUE, 0, 1e-30, MAX_VALUE], x.shape),
    "any size": lambda x, rng: np.sign(x) * 10 ** rng.uniform(-40, 20, x.shape),
    "spikes": lambda x, rng: np.where(rng.random(x.shape) < 0.002, MAX_VALUE, x),
    "one line": lambda x, rng: np.repeat(x[:, :1], 8, axis=1),
    "two points": lambda x, rng: np.repeat(x[:, :1] > 0.05, 8, axis=1) * 3.0,
}


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("name", HOSTILE)
def test_the_matrix_stays_finite_and_positive_definite(name, prior):
    world, ranker = World(), Ranker(8, prior)
    for hostile in (True, False, True):
        feedback = world.mixed(240)
        if hostile:
            feedback = changed(feedback, lambda x: HOSTILE[name](x, world.rng))
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            losses = ranker.learn(feedback, predicted := np.empty(240))
            assert np.isfinite(matrix(ranker)).all()
        assert np.isfinite(predicted).all()
        assert ((losses.loss >= 0) & (losses.loss <= 1)).all()
        assert np.linalg.eigvalsh(ranker.metric().state()["matrix"])[0] > 0
        assert (matrix(ranker).diagonal() > 0).all()


def test_scores_may_have_any_size():
    feedback = World().scores(600)
    huge = pairs(feedback.x, feedback.others, SCORE, (feedback.value - 1e6 + 2) * 1e300)
    np.testing.assert_array_equal(matrix(learned(huge)), matrix(learned(feedback)))


def test_pages_that_contrast_nothing_are_only_counted():
    x = World().points(3)
    pages = [Feedback.page(x[0], x[1:], np.array([c, c])) for c in (False, True)]
    ranker = learned(Feedback.join(50 * [*pages, Feedback.page(x[0], x[:0], np.zeros(0, bool))]))
    assert (ranker.events, ranker.verdict().events, ranker.regret()) == (150, 0, None)


def test_memory_is_bounded():
    world, ranker, sizes = World(), Ranker(8, "covariance", 20_000), []
    for _ in range(2):
        ranker.learn(world.mixed(6000))
        state = ranker.state()
        # These come and go with the blocks, and have limits of their own that no budget changes.
        for queue in (state["pages"].pop("queue"), state["pages"]["matrix"].pop("queue")):
            assert queue["waiting"] is None or len(queue["waiting"]["counts"]) < queue["most"]
        frame = state["pages"].pop("frame")
        assert size(frame) < frame["squares"]["budget"]
        sizes.append(size(state))
    assert sizes[1] < 1.1 * sizes[0] < 250_000
    assert len(pickle.dumps(Ranker(8))) < 20_000


@pytest.mark.parametrize("prior", [None, "covariance", np.diag(np.logspace(4, -6, 8)[:6])])
def test_added_features_are_learned_whatever_their_mean(prior):
    early, late = World(), World(1, first=6)
    ranker = learned(changed(early.mixed(300), lambda x: x[:, :6]), prior=prior)
    ranker.grow(2)
    assert ranker.metric().dim == 8
    ranker.learn(changed(late.mixed(4200), lambda x: x + np.r_[np.zeros(6), 1e9, 1e9]))
    assert late.accuracy(ranker.metric()) > 0.85


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="dim must be"):
        Ranker(0)
    with pytest.raises(ValueError, match="prior must be one of"):
        Ranker(2, "cosine")
    with pytest.raises(ValueError, match="version is 9"):
        Ranker.from_state({"version": 9})
