"""A consumer of the model topic ends with what is saved. The chaos test has the real broker."""

import numpy as np
import pytest

from oml import load
from oml.cli.forget import forget_model
from oml.cli.rollback import roll_back
from oml.config.settings import Settings
from oml.errors import TransientError
from tests.service.inline import Site
from tests.service.searches import Searches, messages
from tests.streams import encoded, events

KEYED = {"model_per_key": True, "refit": False, "snapshot_every_seconds": 1}


class Log:
    """Calling it connects a client."""

    def __init__(self):
        self.records, self.limit, self.before_send = [], 1 << 20, lambda: None
        self.running = {}

    def __call__(self):
        return Client(self)

    def versions(self, tmp_path):
        found = {}
        for key, value in {key.decode(): value for key, value, _ in self.records}.items():
            (tmp_path / "sent.npz").write_bytes(value or b"")
            found[key] = value and load(tmp_path / "sent.npz").version
        return found


class Client:
    def __init__(self, log):
        self._log, self._read, self._refused = log, 0, []

    @property
    def max_bytes(self):
        return self._log.limit

    def has_members(self, group):
        return self._log.running.get(group)

    def read_new(self):
        new, self._read = self._log.records[self._read :], len(self._log.records)
        return [(key, None if value is None else about) for key, value, about in new]

    def send(self, key, value, about):
        self._log.before_send()
        if len(value or b"") > self._log.limit:
            self._refused.append(key)
        else:
            self._log.records.append((key, value, about))

    def flush(self):
        refused, self._refused = self._refused, []
        return refused

    def close(self):
        pass


@pytest.fixture
def log():
    return Log()


def settle(*instances):
    for _ in range(3):
        for instance in instances:
            instance.run_for(1)
            instance.models.reconcile()


def send(site, key, count, partition=0):
    site.topic.send(encoded(events(count)), key, partition)


def test_only_what_is_saved_and_has_changed_is_published(site, log, tmp_path):
    instance = site.start(models=log, **KEYED)
    send(site, b"a", 10), send(site, b"b", 20)
    instance.run_for(0.5)
    instance.models.reconcile()
    assert log.records == []
    settle(instance)
    send(site, b"a", 5)
    settle(instance)
    assert sorted(key for key, _, _ in log.records) == [b"a", b"a", b"b"]
    (tmp_path / "a.npz").write_bytes(log.records[-1][1])
    np.testing.assert_equal(load(tmp_path / "a.npz").components_, load(site.state, "a").components_)


def test_the_next_owner_sends_what_a_kill_left_out_and_nothing_else(site, log, tmp_path):
    with site.start(models=log, **KEYED) as killed:
        send(site, b"a", 10), send(site, b"b", 10)
        settle(killed)
        send(site, b"a", 5)
        killed.run_for(2)
    settle(site.start(models=log, **KEYED))
    assert (log.versions(tmp_path), len(log.records)) == ({"a": 15, "b": 10}, 3)


def test_a_rollback_and_a_forgetting_reach_the_topic(site, log, tmp_path):
    instance = site.start(models=log, **KEYED)
    send(site, b"a", 10), send(site, b"gone", 1, partition=1)
    settle(instance)
    send(site, b"a", 5), send(site, b"later", 3)
    settle(instance)
    instance.stop()
    roll_back(site.state, Settings(), None, None, 0, True, None, False)
    forget_model(str(site.state), "gone")
    settle(site.start(models=log, **KEYED))
    assert log.versions(tmp_path) == {"a": 10, "later": None, "gone": None}


@pytest.mark.parametrize("repairer", ["the successor", "the former owner"])
def test_a_stale_message_from_a_frozen_owner_is_overwritten(site, log, tmp_path, repairer):
    frozen, successor = (site.start(models=log, **KEYED) for _ in range(2))

    def freeze():
        log.before_send = lambda: None
        send(site, b"a", 5)
        settle(successor), settle(successor)

    send(site, b"a", 10)
    frozen.run_for(2)
    log.before_send = freeze
    frozen.models.reconcile()
    assert log.versions(tmp_path) == {"a": 10}
    settle(successor if repairer == "the successor" else frozen)
    assert log.versions(tmp_path) == {"a": 15}


def test_a_key_in_two_partitions_settles_on_the_copy_that_is_served(site, log, tmp_path):
    first, second = (site.start(models=log, **KEYED) for _ in range(2))
    first.source.held, second.source.held = {0}, {1}
    send(site, b"a", 10), send(site, b"a", 30, partition=1)
    settle(first, second)
    count = len(log.records)
    settle(first, second)
    assert (log.versions(tmp_path), len(log.records)) == ({"a": 30}, count)


def test_what_a_broker_that_was_away_missed_is_sent_later(site, log, tmp_path):
    def away():
        log.before_send = lambda: None
        raise TransientError("No answer from Kafka.")

    instance, log.before_send = site.start(models=log, **KEYED), away
    send(site, b"a", 10)
    with pytest.raises(TransientError):
        settle(instance)
    settle(instance)
    assert log.versions(tmp_path) == {"a": 10}


def test_a_model_over_the_limit_is_named_once_and_holds_up_no_other(site, log, tmp_path, caplog):
    instance, log.limit = site.start(models=log, **KEYED), 10_000
    site.topic.send(encoded(events(3, dim=60)), b"wide")
    send(site, b"a", 10)
    settle(instance), settle(instance)
    assert log.versions(tmp_path) == {"a": 10}
    assert caplog.text.count("'wide' is over the max.message.bytes") == 1
    assert instance.view.counts.model_topic_failures == 1


@pytest.mark.parametrize("may_describe", [True, False])
def test_two_states_on_one_topic_do_not_overwrite_each_other_and_say_so(
    site, log, tmp_path, caplog, may_describe
):
    log.running = {"old": True, "new": True} if may_describe else {}
    with Site(tmp_path / "other") as other:
        old = site.start(models=log, group="old", **KEYED)
        send(site, b"a", 10), send(other, b"a", 30)
        settle(old)
        new = other.start(models=log, group="new", **KEYED)
        settle(new, old)
        count = len(log.records)
        for _ in range(7):
            settle(new, old)
        assert (log.versions(tmp_path), len(log.records)) == (
            {"a": 10 if may_describe else 30},
            count,
        )
        assert caplog.text.count("publishes to --model-topic too") == 1
        assert (new if may_describe else old).view.counts.model_topic_failures > 1

        log.running["old"] = False
        for _ in range(7):
            settle(new)
        assert log.versions(tmp_path) == {"a": 30}
        assert "Replacing the models of another state's group 'old'" in caplog.text


def test_a_metric_goes_with_its_terms_or_with_as_many_as_fit(site, log, tmp_path):
    searches = Searches(3000)
    for page in searches.whole:  # some items are loved for what their vectors do not show
        page["clicked"] = [at for at, item in enumerate(page["shown"]) if item.endswith("7")]
    flags = KEYED | {"vectors": searches.save_vectors(tmp_path)}
    site.topic.send(messages(searches.whole), b"shop")
    with site.start(models=log, **flags) as instance:
        settle(instance)
    saved, whole = load(site.state, "shop"), log.records[-1][1]
    assert len(saved.terms.item_keys) > 20
    np.testing.assert_equal(load(whole).state(), saved.state())

    log.records, log.limit = [], len(whole) - 1000
    settle(site.start(models=log, **flags))
    cut = load(log.records[-1][1])
    assert 0 < len(log.records[-1][1]) <= log.limit
    assert len(cut.terms.item_keys) > 0
    np.testing.assert_equal(cut.components_, saved.components_)


def test_a_replays_models_are_published_until_a_partition_goes_on_from_them(site, log, tmp_path):
    with Site(site.state) as replay:
        for key in (b"met", b"idle", b"forgotten"):
            send(replay, key, 40)
        instance = replay.start(shared=False, **KEYED)
        instance.run_for(1)
        instance.stop()
    first, second = (site.start(models=log, forget_idle_hours=0.01, **KEYED) for _ in range(2))
    first.source.held, second.source.held = {0}, {1}
    settle(first, second)
    assert (log.versions(tmp_path), len(log.records)) == (
        {"met": 40, "idle": 40, "forgotten": 40},
        3,
    )
    send(site, b"met", 5, partition=1)
    forget_model(str(site.state), "forgotten")
    settle(second, first)
    assert (log.versions(tmp_path), len(log.records)) == (
        {"met": 45, "idle": 40, "forgotten": None},
        5,
    )
    second.run_for(100)
    settle(first, second)
    assert log.versions(tmp_path) == {"met": None, "idle": 40, "forgotten": None}
