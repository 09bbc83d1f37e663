"""The verdict on streams with d."""

import numpy as np
import pytest

from oml import OnlineMetric

UNITS = np.geomspace(0.01, 100, 8)


def pairs(count, seed=0, dim=8):
    return np.random.default_rng(seed).normal(size=(2, count, dim))


def verdicts(x, y, d, **settings):
    metric = OnlineMetric(x.shape[1], **settings)
    for start in range(0, len(d), 250):
        metric.learn_pairs(*(column[start : start + 250] for column in (x, y, d)))
        yield metric.verdict()


def test_two_events_are_too_early():
    x, y = pairs(2)
    assert [each.name for each in verdicts(x, y, np.ones(2))] == ["too_early"]


def test_the_gain_is_the_share_of_comparisons_that_the_base_gets_wrong():
    x, y = pairs(20_000)
    d = (x - y) ** 2 @ np.geomspace(1, 0.01, 8)
    *_, verdict = verdicts(x * UNITS, y * UNITS, d)
    wrong = (np.diff(d) * np.diff(((x - y) ** 2).sum(axis=1)) < 0).mean()
    assert verdict.name == "better"
    assert (verdict.base, verdict.base_share) == (
        "standardised",
        pytest.approx(1 - wrong, abs=0.02),
    )
    assert verdict.low < wrong < verdict.high < wrong + 0.05


@pytest.mark.parametrize("copies", [1, 40])
def test_shuffled_targets_are_never_better_however_often_they_are_repeated(copies):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, y = pairs(8000 // copies, seed, dim=16) @ rng.normal(size=(16, 16)) ** 3
        d = rng.permutation(((x - y) ** 2).sum(axis=1))
        rows = rng.permutation(8000) % len(d)
        found = list(verdicts(x[rows], y[rows], d[rows]))
        assert "better" not in {each.name for each in found}
        assert found[-1].events <= len(d)


@pytest.mark.parametrize("base", ["standardised", "cosine", "prior"])
def test_to_find_the_base_again_is_not_better(base):
    x, y = pairs(10_000) * UNITS
    weights = {"standardised": UNITS**-2, "cosine": np.ones(8), "prior": 1 / UNITS}[base]
    if base == "cosine":
        x, y = (points / np.linalg.norm(points, axis=1, keepdims=True) for points in (x, y))
    d = (x - y) ** 2 @ weights * np.random.default_rng(1).lognormal(0, 0.1, len(x))
    found = list(verdicts(x, y, d, prior=np.diag(weights) if base == "prior" else None))
    assert "better" not in {each.name for each in found}
    assert (found[-1].base, found[-1].gain) == (base, pytest.approx(0, abs=0.02))


@pytest.mark.parametrize("base", ["auto", "cosine", "standardised"])
def test_embeddings_of_any_length_are_judged_against_cosine_and_normalised_on_request(base):
    x, y = pairs(3000, dim=32) + 0.5
    d = 1 - np.vecdot(x, y) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)
    lengths = np.random.default_rng(1).lognormal(2, 0.3, (2, 3000, 1))
    x, y, metric = x * lengths[0], y * lengths[1], OnlineMetric(32, base=base)
    x[500] = 0
    metric.learn_pairs(x, y, d)
    verdict = metric.verdict()
    assert verdict.base == ("cosine" if base == "auto" else base)
    assert (verdict.base_share > 0.99) == (base != "standardised")
    if base == "cosine":
        later = OnlineMetric(32, prior=metric)
        for each in (metric, later):
            assert each.squared_distance(7 * x[:99], y[:99]) == pytest.approx(d[:99], rel=0.02)


def test_a_wild_first_point_does_not_make_the_base_easy_to_beat():
    x, y = pairs(6000)
    d = ((x - y) ** 2).sum(axis=1) * np.random.default_rng(1).lognormal(0, 0.1, len(x))
    x[3, :4] = 1e12
    assert list(verdicts(x, y, d))[-1].name != "better"


@pytest.mark.parametrize("is_similarity", [True, False])
def test_a_d_that_falls_as_points_move_apart_is_pointed_out(is_similarity, caplog):
    x, y = pairs(1000)
    d = ((x - y) ** 2).sum(axis=1)
    found = list(verdicts(x, y, np.exp(-d / 16) if is_similarity else np.roll(d, 500)))
    assert caplog.text.count("`score`") == is_similarity
    assert "better" not in {each.name for each in found}
    assert (found[-1].name == "worse") == is_similarity


def test_pairs_picked_because_the_base_gets_them_wrong_are_no_similarity(caplog):
    x, y = pairs(4000)
    d = (x - y)[:, 0] ** 2
    y[:, 1:] = x[:, 1:] + (y - x)[:, 1:] / (0.05 + d[:, None])
    assert list(verdicts(x, y, d))[-1].name == "better"
    assert "`score`" not in caplog.text
