"""The first places of a page draw clicks whatever they hold. That is no evidence for its order."""

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS
from oml.core.ranking import evaluate
from tests.core.ranking.world import World, learned

SIZE = 8


def pages(world, count, order, chance):
    """Pages sorted by the distance `order`, with clicks by `chance(true distances, places)`."""
    x, shown = world.points(count), world.points(count * SIZE).reshape(count, SIZE, -1)
    places = order(x[:, None], shown).argsort(axis=1)
    shown = np.take_along_axis(shown, places[..., None], 1)
    odds = chance(world.true(x[:, None], shown), np.arange(1, SIZE + 1))
    clicked = (world.rng.random((count, SIZE)) < odds).ravel()
    kind, starts = np.full(count, CLICKS, np.int8), SIZE * np.arange(count + 1)
    return Feedback(x, shown.reshape(-1, world.dim), kind, np.zeros(count), starts, clicked)


def by_base(x, shown):
    return (((x - shown) / World().units) ** 2).sum(axis=-1)


@pytest.mark.parametrize("fall", [0, 0.5, 1])
def test_useful_clicks_are_better_though_attention_falls_down_the_page(fall):
    world = World()
    given = pages(world, 4000, by_base, lambda true, k: np.where(true < 2, 0.8, 0.2) / k**fall)
    ranker = learned(given[:3000])
    assert ranker.verdict().name == "better"
    assert world.accuracy(ranker.metric()) > 0.85
    assert evaluate(ranker.metric(), ranker.base(), given[3000:]).name == "better"


def test_a_metric_gets_no_credit_for_clicks_on_the_places_that_it_filled():
    world = World()
    ranker = learned(world.triplets(1000))
    given = pages(world, 14_000, world.true, lambda true, k: 0.7 / k**2)
    assert evaluate(ranker.metric(), ranker.base(), given[:4000]).name != "better"
    ranker.learn(given)
    assert ranker.verdict().name == "no_better"
