"""The topic of models from the sender's side, and following the topic of vectors."""

import uuid
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from oml.config.settings import Settings
from oml.errors import SettingsError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.compacted import CompactedTopic, Follower
from tests.kafka.reading import numbered, until_caught_up, values_of
from tools.harness import wait_for


def opened(broker, name):
    return closing(CompactedTopic(Clients(Settings(brokers=broker.address)), name))


def test_a_missing_topic_is_made_for_wide_models_and_read_back_once(broker):
    name = uuid.uuid4().hex
    with opened(broker, name) as topic:
        assert topic.read_new() == []
        topic.send(b"wide", bytes(5 << 20), {"events": 1})
        topic.send(b"gone", None, {"events": 2})
        assert topic.flush() == []
        assert topic.read_new() == [(b"wide", {"events": 1}), (b"gone", None)]
        broker.send(name, [b"not a model"], key=b"foreign")
        assert topic.read_new() == [(b"foreign", {})]
        assert topic.read_new() == []
    with broker.admin() as admin:
        configs = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    assert configs["cleanup.policy"]["value"] == "compact"


def test_a_model_over_the_limit_is_named_and_goes_once_the_limit_is_raised(broker, topic):
    name = topic(max_message_bytes="10000")
    with opened(broker, name) as models:
        for key, size in [(b"before", 10), (b"wide", 20_000), (b"after", 10)]:
            models.send(key, bytes(size), {})
        assert models.flush() == [b"wide"]
        with broker.admin() as admin:
            admin.alter_configs([ConfigResource("topic", name, {"max.message.bytes": "30000"})])
        wait_for(lambda: models.send(b"wide", bytes(20_000), {}) or not models.flush())
        assert [key for key, _ in models.read_new()] == [b"before", b"after", b"wide"]


@pytest.mark.parametrize(("allowed", "chosen"), [(8 << 20, 8 << 20), (2 << 20, 1_048_588)])
def test_a_managed_brokers_limit_is_fitted(broker, monkeypatch, allowed, chosen):
    """The answer is the one that Confluent Cloud's policy gives."""
    create = KafkaAdminClient.create_topics

    def under_policy(admin, topics, **options):
        ((name, shape),) = topics.items()
        if (asked := int(shape["configs"].get("max.message.bytes", 0))) <= allowed:
            return create(admin, topics, **options)
        said = f"Config property 'max.message.bytes' with value '{asked}' exceeded max limit"
        return {"topics": [{"name": name, "error_code": 44, "error_message": said}]}

    monkeypatch.setattr(KafkaAdminClient, "create_topics", under_policy)
    with opened(broker, uuid.uuid4().hex) as topic:
        assert chosen - 4096 < topic.max_bytes < chosen
        topic.send(b"k" * 255, bytes(topic.max_bytes), {"group": "g" * 255, "shard": "all"})
        assert topic.flush() == []


def test_a_refusal_to_create_a_topic_is_given_in_the_brokers_words(broker):
    with (
        closing(Cluster(Clients(Settings(brokers=broker.address)))) as cluster,
        pytest.raises(SettingsError, match=r"refused to create.*INVALID_CONFIG.*cleanup\.policy"),
    ):
        cluster.create_if_missing(uuid.uuid4().hex, 1, {"cleanup.policy": "tidy"})


def test_a_topic_that_is_not_compacted_is_named_and_what_it_loses_is_missed(broker, topic, caplog):
    for configs in ({"cleanup_policy": "compact"}, {"retention_ms": "-1"}):
        with opened(broker, topic(**configs)):
            assert "cleanup.policy" not in caplog.text
    with opened(broker, name := topic(cleanup_policy="compact,delete")) as models:
        assert "Set cleanup.policy=compact" in caplog.text
        for key in (b"unchanged", b"changed", b"changed"):
            models.send(key, b"model", {})
        models.flush()
        assert len(models.read_new()) == 3
        broker.delete_before(name, 2)
        assert (models.read_new(), models.read_new()) == ([(b"unchanged", None)], [])


def test_a_group_has_members_while_it_runs(broker, topic, source_of):
    broker.commits("any")  # the first question about a group makes their topic
    with opened(broker, name := topic()) as models:
        assert models.has_members(name) is False
        source = source_of(broker.address, name, group=name)
        assert models.has_members(name) is True
        source.close()
        wait_for(lambda: models.has_members(name) is False)


def following(broker, name, **given):
    return closing(Follower(Clients(Settings(brokers=broker.address, **given)), name))


def next_values(follower):
    return values_of(wait_for(lambda: follower.poll(0.05)))


def test_a_follower_reads_all_then_follows_into_new_partitions(broker, topic, reader):
    name = topic(2, cleanup_policy="compact")
    broker.send(name, [*numbered(0, 3), None], key=b"id", partition=1)
    with following(broker, name, reader=reader) as follower:
        assert not follower.caught_up
        found = [
            (each.partition.number, *message)
            for each in until_caught_up(follower)
            for message in zip(each.offsets, each.keys, each.values, strict=True)
        ]
        assert found == [(1, at, b"id", value) for at, value in enumerate([*numbered(0, 3), None])]

        broker.send(name, [b"unasked"], key=b"id", partition=0)
        assert (next_values(follower), follower.caught_up) == ([b"unasked"], True)
        with broker.admin() as admin:
            admin.create_partitions({name: 3})
        broker.send(name, [b"in a new partition"], key=b"id", partition=2)
        follower.catch_up()
        assert values_of(until_caught_up(follower)) == [b"in a new partition"]
    with broker.admin() as admin:
        assert name not in str(admin.list_groups())


def test_a_follower_reaches_an_end_of_markers_and_outlives_its_topic(broker, topic, reader):
    name = uuid.uuid4().hex
    with following(broker, name, reader=reader) as follower:
        wait_for(lambda: follower.poll(0.05) or "does not exist" in follower.problem)
        assert not follower.caught_up
        broker.create_topic(name)
        broker.transact(name, [([b"kept"], True), ([b"aborted"], False)])
        assert values_of(until_caught_up(follower)) == [b"kept"]

        with broker.admin() as admin:
            admin.delete_topics([name])
            wait_for(lambda: name not in admin.list_topics())
        broker.create_topic(name)
        broker.send(name, numbered(0, 10))
        follower.catch_up()
        assert values_of(until_caught_up(follower)) == numbered(0, 10)

        broker.send(name, numbered(10, 20))
        broker.delete_before(name, 20)
        broker.send(name, [b"after a gap"])
        follower.catch_up()
        assert values_of(until_caught_up(follower))[-1] == b"after a gap"
