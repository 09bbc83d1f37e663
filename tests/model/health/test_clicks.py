import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS
from oml.model.health import Health
from oml.model.health.join import RecentClicks

SHOWN = 4
NONE, FIRST = [0, 0, 0, 0], [0.6, 0, 0, 0]


def pages(count, rates, seed=0):
    """Each position is clicked at its own rate."""
    rng = np.random.default_rng(seed)
    x, shown = rng.normal(size=(count, 2)), rng.normal(size=(count * SHOWN, 2))
    chosen = (rng.random((count, SHOWN)) < rates).ravel()
    starts = SHOWN * np.arange(count + 1)
    return Feedback(x, shown, np.full(count, CLICKS, np.int8), np.zeros(count), starts, chosen)


def see(health, feedback):
    health.observe_ranking(feedback, np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
    return {problem.name: problem.since_event for problem in health.view().problems}


@pytest.mark.parametrize(
    ("dead", "name"), [(NONE, "no_clicks"), ([1e-3] * 4, "no_clicks"), (FIRST, "first_clicks_only")]
)
def test_dead_tracking_is_named_from_its_start_until_it_ends(dead, name):
    health, usual = Health(2), [0.3, 0.2, 0.1, 0.05]
    assert see(health, pages(2000, usual)) == {}
    assert see(health, pages(600, dead, 1)) == {name: pytest.approx(2000, abs=130)}
    assert see(health, pages(20_000, dead, 2)).keys() == {name}
    assert see(health, pages(400, usual, 3)) == {}


def test_tracking_that_never_worked_is_named_too():
    assert see(Health(2), pages(3000, NONE)) == {"no_clicks": 0}
    assert see(Health(2), pages(5000, FIRST)) == {"first_clicks_only": 0}


@pytest.mark.parametrize("rates", [[0.9, 0.8, 0.7, 0.6], [0.7, 0.02, 0.01, 0], [0.005] * 4])
def test_rare_clicks_steep_positions_and_a_quiet_night_are_no_problem(rates):
    health = Health(2)
    for hour in range(60):
        assert see(health, pages(500, np.array(rates) / (1 + 2 * (hour % 20 > 12)), hour)) == {}


def test_cuts_and_restores_change_nothing():
    parts = [pages(700, rates, seed) for seed, rates in enumerate([0.3, NONE, 0.3, NONE, FIRST])]
    events, whole, cut, start = Feedback.join(parts), Health(2), Health(2), 0
    rng = np.random.default_rng(0)
    while start < len(events):
        see(cut, events[start : (start := start + rng.choice([1, 7, 300]))])
        cut = Health.from_state(cut.state())
    assert see(whole, events) == {x.name: x.since_event for x in cut.view().problems} != {}
    np.testing.assert_equal(cut.state(), whole.state())


def test_unmatched_clicks_count_by_the_recent_ones():
    clicks = RecentClicks()
    assert not clicks.add(0, 5).mostly_unmatched
    assert not clicks.add(1_000_000, 0).mostly_unmatched
    assert clicks.add(100, 900).mostly_unmatched
    assert not clicks.add(500, 0).mostly_unmatched
