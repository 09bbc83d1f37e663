"""The verdict: valid at every look, independent of cuts, and following drift."""

import numpy as np
import pytest

from oml.core.verdict import PERIOD, Evidence, Verdict


def gains(rng, count, lead=0.0):
    return rng.choice([-1.0, 0.0, 1.0], count, p=[0.1, 0.8 - lead, 0.1 + lead])


def after(values, measure="ranking"):
    evidence = Evidence(measure)
    evidence.add(np.asarray(values, float))
    return evidence.verdict()


def test_chance_is_seldom_called_a_difference_however_often_one_looks():
    fooled = 0
    for seed in range(100):
        evidence, names = Evidence(), set()
        for part in np.split(gains(np.random.default_rng(seed), 20_000), 200):
            evidence.add(part)
            names.add(evidence.verdict().name)
        fooled += bool(names & {"better", "worse"})
    assert fooled <= 5


@pytest.mark.parametrize(("sign", "name"), [(1, "better"), (-1, "worse")])
def test_a_difference_is_named_and_bracketed(sign, name):
    verdict = after(sign * gains(np.random.default_rng(0), 3000, 0.06))
    assert verdict.name == name
    assert verdict.low < sign * 0.06 < verdict.high
    assert verdict.events == 3000


def test_a_few_events_say_nothing():
    assert after([]) == Verdict("too_early", 0, -1, 1, "ranking", 0)
    assert after([1, 1]).name == "too_early"
    assert after(np.zeros(100)).name == "too_early"
    assert after(np.zeros(1000)).name == "no_better"


def test_an_old_lead_is_forgotten():
    rng = np.random.default_rng(0)
    assert after(np.r_[gains(rng, PERIOD, 0.5), gains(rng, 2 * PERIOD)]).name == "no_better"


def test_cuts_and_restores_leave_no_trace():
    rng = np.random.default_rng(0)
    values, evidence = rng.uniform(-1, 1, 10_000), Evidence()
    for part in np.split(values, np.sort(rng.integers(10_000, size=50))):
        evidence = Evidence.from_state(evidence.state())
        evidence.add(part)
    assert evidence.verdict() == after(values)


def test_sentences():
    assert after([1]).sentence() == ("Too early to compare with the base distance: 1 event scored.")
    assert Verdict(
        "worse", -0.05, -0.08, -0.02, "distances", 2500, "cosine", 0.7, 0.65
    ).sentence() == (
        "Worse than cosine: it puts 65.0% of compared pairs in the right order, against 70.0% "
        "(-5.0 points; 95% sure of -8.0 to -2.0, over 2,500 events)."
    )
    assert "`teams`" in Verdict("cannot_tell", 0, -1, 1, "ranking", 0).sentence()


def test_the_figures_from_and_to_are_the_shares_of_the_base_and_the_metric():
    ours, theirs = np.random.default_rng(0).random((2, 1000)) < [[0.8], [0.6]]
    evidence = Evidence()
    evidence.add(1.0 * ours - theirs, base_right=1.0 * theirs)
    verdict = evidence.verdict("cosine")
    assert (verdict.base_share, verdict.share) == pytest.approx((theirs.mean(), ours.mean()))
    assert verdict.sentence().startswith("Better than cosine: it puts")


def test_a_long_stream_is_judged_as_finely_as_a_short_one():
    values = gains(np.random.default_rng(0), 2_000_000, 0.03)
    short, long = after(values[: 2 * PERIOD]), after(values)
    assert long.name == "better"
    assert long.high - long.low < short.high - short.low
