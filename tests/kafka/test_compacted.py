"""The topic of models, from the sender's side."""

import uuid
from contextlib import closing

from kafka.admin import ConfigResource

from oml.config.settings import Settings
from oml.kafka.client import Clients
from oml.kafka.compacted import CompactedTopic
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
