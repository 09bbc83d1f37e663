"""The loop and ownership, in process."""

import numpy as np
import pytest

from oml import load
from oml.service.metrics import registry_for
from tests.service.inline import Site
from tests.streams import encoded, events, target_sum


def test_it_saves_by_the_clock_and_commits_only_what_is_saved(site):
    instance = site.start(snapshot_every_seconds=30)
    site.topic.send(encoded(events(100)))
    instance.run_for(29)
    assert instance.view.models["default"].events == 100
    assert site.topic.commits == {0: 0, 1: 0}
    instance.run_for(2)
    assert site.topic.commits == {0: 100, 1: 0}
    instance.run_for(100)
    assert instance.view.counts.snapshots == {"ok": 1, "failed": 0}


def test_a_crash_loses_nothing_and_repeats_nothing(site, tmp_path):
    some, settings = events(700), {"snapshot_every_events": 300, "refit": False}
    site.topic.send([*encoded(some), b"broken"])
    with site.start(**settings) as crashing:
        crashing.run_for(1)
    assert site.topic.commits[0] == 600
    after = site.start(**settings)
    after.run_for(1)
    assert after.view.counts.events == 100
    assert after.view.models["default"].target_sum == pytest.approx(target_sum(some), rel=1e-12)
    after.stop()

    with Site(tmp_path / "unbroken") as other:
        other.topic.send(encoded(some))
        unbroken = other.start(refit=False)
        unbroken.run_for(1)
        unbroken.stop()
    matrices = (load(each.state).get_mahalanobis_matrix() for each in (site, other))
    np.testing.assert_array_equal(*matrices)


def test_a_partition_that_moves_takes_its_models_along(site):
    for partition, key in enumerate([b"a", b"b"]):
        site.topic.send(encoded(events(50)), key, partition)
    first = site.start(model_per_key=True)
    first.run_for(1)
    second = site.start(model_per_key=True)
    first.source.held, second.source.held = {0}, {1}
    site.topic.send(encoded(events(7, seed=1)), b"b", 1)
    first.run_for(1)
    second.run_for(1)
    assert list(first.view.models) == ["a"]
    assert (second.view.models["b"].events, second.view.counts.events) == (57, 7)


def test_an_owner_that_was_frozen_drops_its_copy(site):
    site.topic.send(encoded(events(40)))
    frozen = site.start()
    frozen.run_for(1)
    successor = site.start()
    successor.run_for(1)
    assert "Taking over" in successor.view.problem  # a living owner gets time to save
    site.topic.send(encoded(events(2, seed=1)))
    successor.run_for(40)
    frozen.run_for(1)
    assert (frozen.view.counts.fenced, frozen.view.models) == (1, {})
    assert load(site.state).version == 42


def shown(instance):
    registry = registry_for(instance.publisher)
    return registry.get_sample_value("oml_events_total", {"model": "default"})


def slow_down_publishing(instance, seconds):
    """Each publication takes the next of these times, and later ones none."""
    publish, delays = instance.publisher.publish, iter(seconds)

    def slowly(*arguments):
        instance.clock.sleep(next(delays, 0))
        publish(*arguments)

    instance.publisher.publish = slowly


def keep_busy(site, instance, steps):
    for value in encoded(events(steps)):
        site.topic.send([value])
        site.clock.sleep(0.2)
        instance.service.step()


def test_a_freeze_during_publishing_leaves_a_busy_service_no_staler(site):
    instance = site.start()
    slow_down_publishing(instance, [0, 60])
    keep_busy(site, instance, 5)
    assert shown(instance) == 5


def test_costly_publishing_is_rationed_only_while_the_loop_is_busy(site):
    instance = site.start()
    slow_down_publishing(instance, [1, 1])
    keep_busy(site, instance, 50)
    assert shown(instance) == 2
    for count, value in enumerate(encoded(events(3, seed=1)), 51):
        site.topic.send([value])
        instance.run_for(0.3)
        assert shown(instance) == count
