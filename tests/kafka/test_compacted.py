"""The topic of models from the sender's side, and following the topic of vectors."""

import uuid
from contextlib import closing

from kafka.admin import ConfigResource

from oml.config.settings import Settings
from oml.kafka.client import Clients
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
