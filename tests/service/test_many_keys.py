"""Forgetting models, their expiry, and going on from a replay's."""

import errno
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from oml import load
from oml.cli.forget import forget_model
from oml.errors import SettingsError, StateError
from oml.storage.report import describe
from oml.storage.requests import ask_to_forget
from oml.storage.store import Folder
from tests.service.inline import Site
from tests.streams import encoded, events

KEYED = {"model_per_key": True, "refit": False}


def live(instance):
    return {name: view.events for name, view in instance.view.models.items()}


def saved(site):
    return {name: model["events"] for name, model in describe(site.state)["models"].items()}


def learned(site, **settings):
    instance = site.start(**KEYED, **settings)
    for key, partition in [(b"a", 0), (b"b", 0), (b"c", 1)]:
        site.topic.send(encoded(events(10)), key, partition)
    instance.run_for(31)
    return instance


def forget_beside(instance, site, name):
    with ThreadPoolExecutor() as threads:
        command = threads.submit(forget_model, str(site.state), name)
        while not command.done():
            instance.run_for(0.1)
    command.result()
    instance.run_for(0.3)


def test_a_model_is_forgotten_in_a_stopped_state_and_starts_afresh(site):
    learned(site).stop()
    forget_model(str(site.state), "a")
    assert saved(site) == {"b": 10, "c": 10}
    with pytest.raises(StateError, match=r"no model 'a'\. Choose from: 'b', 'c'"):
        forget_model(str(site.state), "a")
    site.topic.send(encoded(events(2, dim=7)), b"a")
    after = site.start(**KEYED)
    after.run_for(1)
    assert live(after) == {"a": 2, "b": 10, "c": 10}


def test_a_running_owner_forgets_the_unsaved_events_too_and_is_not_fenced(site):
    instance = learned(site, max_models=3)
    for key in (b"a", b"b"):
        site.topic.send(encoded(events(5, seed=1)), key)
    instance.run_for(1)
    forget_beside(instance, site, "a")
    assert live(instance) == saved(site) == {"b": 15, "c": 10}
    assert instance.view.counts.fenced == 0
    site.topic.send(encoded(events(1)), b"new")  # there is room again
    instance.run_for(1)
    assert live(instance)["new"] == 1


def test_a_request_outlasts_an_owner_that_dies_before_saving_and_counts_once(site):
    with learned(site) as dying:
        ask_to_forget(Folder(site.state), "partition-0000", "a")
        dying.service.ownership.save_due = lambda: None
        dying.run_for(2)
        assert "a" not in live(dying)
    after = site.start(**KEYED)
    after.run_for(2)
    site.topic.send(encoded(events(4)), b"a")
    after.run_for(40)
    assert live(after) == saved(site) == {"a": 4, "b": 10, "c": 10}


def test_an_owner_that_does_not_answer_loses_the_shard(site, monkeypatch):
    monkeypatch.setattr("oml.cli.forget._OWNER_SECONDS", 0.1)
    frozen = learned(site)
    forget_model(str(site.state), "c")
    frozen.run_for(2)
    assert live(frozen) == saved(site) == {"a": 10, "b": 10}


def test_idle_models_expire_but_not_for_the_time_that_the_service_was_down(site):
    learned(site, forget_idle_hours=0.02).stop()
    site.clock.sleep(86_400)
    instance = site.start(**KEYED, forget_idle_hours=0.02)
    instance.run_for(50)
    assert len(live(instance)) == 3
    site.topic.send(encoded(events(1)), b"b")
    instance.run_for(60)
    assert live(instance) == {"b": 11}
    instance.stop()
    assert saved(site) == {"b": 11}


def test_the_only_model_never_expires(site):
    with pytest.raises(SettingsError, match="needs --model-per-key"):
        site.start(forget_idle_hours=1)


@pytest.fixture
def warmed(site):
    """A state in which a replay has left the keys a and b, with 40 events each."""
    with Site(site.state) as replay:
        for key in (b"a", b"b"):
            replay.topic.send(encoded(events(80)[:40]), key)
        instance = replay.start(shared=False, **KEYED)
        instance.run_for(1)
        instance.stop()
    return site


def test_a_partition_goes_on_from_the_replays_model_wherever_the_key_comes(warmed, tmp_path):
    instance = warmed.start(**KEYED)
    warmed.topic.send(encoded(events(80)[40:]), b"a", 1)
    warmed.topic.send(encoded(events(3)), b"new", 0)
    instance.run_for(1)
    assert instance.view.counts.events == 43
    instance.stop()
    assert saved(warmed) == {"a": 80, "b": 40, "new": 3}
    assert describe(warmed.state)["split_keys"] == {}
    with Site(tmp_path / "unbroken") as other:
        other.topic.send(encoded(events(80)), b"a")
        unbroken = other.start(**KEYED)
        unbroken.run_for(1)
        unbroken.stop()
    np.testing.assert_equal(*(load(x.state, "a").get_mahalanobis_matrix() for x in (warmed, other)))


def test_a_replays_model_does_not_return_once_forgotten_or_expired(warmed):
    instance = warmed.start(**KEYED, forget_idle_hours=0.01)
    warmed.topic.send(encoded(events(1)), b"a")
    instance.run_for(100)
    assert saved(warmed) == {"b": 40}
    forget_beside(instance, warmed, "b")
    for key in (b"a", b"b"):
        warmed.topic.send(encoded(events(2)), key)
    instance.run_for(1)
    assert live(instance) == {"a": 2, "b": 2}


def test_a_store_that_fails_in_mid_chunk_costs_no_event_and_repeats_none(warmed, monkeypatch):
    def away(*_):
        monkeypatch.undo()
        raise OSError(errno.EIO, "away")

    instance = warmed.start(**KEYED)
    instance.run_for(1)
    monkeypatch.setattr("oml.storage.shard.read_packs", away)
    for key in (b"new", b"a"):
        warmed.topic.send(encoded(events(2)), key)
    instance.run_for(3)
    assert live(instance) == {"new": 2, "a": 42}
