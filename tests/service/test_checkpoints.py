"""Saving while learning goes on, a store that fails or hangs, and pauses."""

import errno
import os
import threading

import pytest

from oml import load
from oml.errors import TransientError
from oml.service.executor import StoreExecutor
from oml.service.stop import Stop
from oml.storage.dead_letters import read_dead_letters
from oml.storage.saved import saved_shards
from oml.storage.store import Folder
from tests.streams import encoded, events
from tools.harness import wait_for


def saved(site):
    (shard,) = saved_shards(site.state)
    return shard.newest().header


def test_learning_goes_on_during_a_save_which_is_still_one_cut(site):
    instance = site.start(snapshot_every_seconds=5)
    site.topic.send(encoded(events(100)))
    instance.run_for(1)
    instance.executor.held = True
    instance.run_for(5)
    site.topic.send(encoded(events(50, seed=1)))
    instance.run_for(1)
    assert instance.view.models["default"].events == 150
    assert (instance.view.shards["all"].unsaved_events, site.topic.commits[0]) == (150, 0)
    instance.executor.finish()
    instance.run_for(0.5)
    assert saved(site).positions["memory:0"]["offset"] == load(site.state).version == 100
    assert (instance.view.shards["all"].unsaved_events, site.topic.commits[0]) == (50, 100)


def test_what_a_failed_save_held_is_in_the_next(site, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    instance = site.start(snapshot_every_seconds=1, model_per_key=True)
    site.topic.send([*encoded(events(10)), b"broken"], b"a")
    instance.run_for(0.5)
    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", full)
        site.topic.send([b"worse"], b"a")
        instance.run_for(4)
    assert instance.view.counts.snapshots["failed"] >= 2
    assert (site.topic.commits[0], instance.view.problem) == (0, None)
    site.topic.send(encoded(events(3)), b"b")
    instance.run_for(3)
    assert [load(site.state, key).version for key in "ab"] == [10, 3]
    assert [x.value for x in read_dead_letters(Folder(site.state))] == [b"broken", b"worse"]


@pytest.fixture
def hung_fsync(site, monkeypatch):
    """An instance with real threads, one of which is stuck in saving 10 events."""
    executor = StoreExecutor(Folder(site.state), Stop(), site.clock)
    instance = site.start(executor, snapshot_every_seconds=1)
    instance.run_for(0.1)
    stuck, released = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: stuck.set() or released.wait())
    site.topic.send(encoded(events(10)))
    instance.run_for(1.5)
    assert stuck.wait(30)
    yield instance, released
    released.set()


def test_a_hung_fsync_is_logged_and_fails_readiness_until_it_returns(site, hung_fsync, caplog):
    instance, released = hung_fsync
    site.topic.send(encoded(events(5, seed=1)))
    instance.run_for(11)
    assert "No answer from the state" in instance.view.problem
    assert caplog.text.count("No answer from the state") == 1
    assert instance.view.models["default"].events == 15
    released.set()
    wait_for(lambda: instance.run_for(0.2) or site.topic.commits[0] == 15, "a save")
    wait_for(lambda: instance.run_for(0.2) or not instance.view.problem, "readiness")


def test_a_hung_fsync_does_not_hold_up_a_stop(site, hung_fsync):
    instance, _ = hung_fsync
    site.clock.sleep(20)
    with pytest.raises(TransientError, match="last snapshot failed"):
        instance.stop()
    assert site.topic.commits[0] == 0


def test_a_freeze_during_publishing_leaves_the_view_stale_for_no_longer(site, monkeypatch):
    instance = site.start()
    instance.run_for(1)
    with monkeypatch.context() as frozen:
        frozen.setattr(instance.publisher, "publish", lambda *_: site.clock.sleep(30))
        instance.run_for(1)
    site.topic.send(encoded(events(5)))
    instance.run_for(0.5)
    assert instance.view.models["default"].events == 5


@pytest.fixture
def paused(site, monkeypatch):
    """An instance that has read 7 events from each of two partitions, and cannot decode them."""

    def away(*_):
        raise TransientError("The schema registry does not answer.")

    instance = site.start(model_per_key=True, snapshot_every_seconds=1)
    site.topic.send(encoded(events(3)), b"a")
    instance.run_for(0.3)
    monkeypatch.setattr(instance.service.ingest._decoder, "decode", away)
    for partition, key in enumerate([b"a", b"b"]):
        site.topic.send(encoded(events(7, seed=1)), key, partition)
    instance.run_for(60)
    monkeypatch.undo()
    return instance


def test_a_pause_says_why_saves_what_came_before_and_loses_nothing(site, paused):
    assert "schema registry" in paused.view.problem
    assert site.topic.commits == {0: 3, 1: 0}
    paused.run_for(3)
    assert (site.topic.commits, paused.view.problem) == ({0: 10, 1: 7}, None)
    assert paused.view.counts.events == 17


def test_chunks_held_for_a_shard_that_left_and_came_back_are_learned_once(site, paused):
    for held in ({0}, {0, 1}):
        paused.source.held = held
        paused.service.ownership.reconcile()
    paused.run_for(3)
    assert [paused.view.models[key].events for key in "ab"] == [10, 7]


def test_a_stop_during_a_pause_leaves_the_held_records_for_the_next_start(site, paused):
    paused.stop()
    after = site.start(model_per_key=True)
    after.run_for(1)
    assert after.view.counts.events == 14
