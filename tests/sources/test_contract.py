"""What the loop relies on in a shared source, held for the one in memory and for Kafka's."""

from contextlib import ExitStack, closing

import pytest

from oml.config.settings import Settings
from oml.kafka.source import KafkaSource
from oml.sources.chunk import WHOLE
from tests.clock import FakeClock
from tests.kafka.reading import READERS, numbered, read, values_of
from tests.sources.memory import MemorySource, MemoryTopic
from tools.harness import wait_for

PARTITIONS = 2


class InMemory:
    def __init__(self):
        self._topic = MemoryTopic(PARTITIONS)
        self.send = self._topic.send

    def source(self, model_per_key):
        return MemorySource(self._topic, FakeClock(), model_per_key)

    def commits(self):
        return self._topic.commits


class OnKafka:
    def __init__(self, broker, topic, reader):
        self._broker, self._topic, self._reader = broker, topic, reader

    def send(self, values, key=None, partition=0):
        self._broker.send(self._topic, values, key, partition)

    def source(self, model_per_key):
        where = {"brokers": self._broker.address, "topic": self._topic, "reader": self._reader}
        return KafkaSource(Settings(**where, model_per_key=model_per_key))

    def commits(self):
        return self._broker.commits(f"oml-{self._topic}")


@pytest.fixture(params=["memory", *READERS])
def log(request):
    if request.param == "memory":
        return InMemory()
    broker, topic = map(request.getfixturevalue, ["broker", "topic"])
    return OnKafka(broker, topic(PARTITIONS), request.param)


@pytest.fixture
def join(log):
    """Call to get a source that has been assigned its shards."""
    with ExitStack() as stack:

        def joined(model_per_key=False):
            source = stack.enter_context(closing(log.source(model_per_key)))
            wait_for(lambda: not source.poll(0.01) and source.assigned(), "an assignment")
            return source

        yield joined


def test_records_arrive_once_and_in_order_with_their_keys_and_offsets(log, join):
    sent = {b"a": [*numbered(0, 300), None, b""], None: numbered(300, 500)}
    for partition, (key, values) in enumerate(sent.items()):
        log.send(values, key, partition)
    source = join()
    source.max_records = 70
    assert source.assigned() == {WHOLE}
    streams = sorted(source.resume(WHOLE, {}))
    chunks = read(source, 502)

    for stream, (key, values) in zip(streams, sent.items(), strict=True):
        own = [chunk for chunk in chunks if chunk.stream == stream]
        assert values_of(own) == values
        assert [each for chunk in own for each in chunk.keys or ()] == [key] * len(values)
        assert [each for chunk in own for each in chunk.offsets] == list(range(len(values)))
    assert not values_of(source.poll(0.05))


def test_resuming_goes_on_from_the_saved_position_whatever_was_read_since(log, join):
    log.send(numbered(0, 100))
    source = join()
    source.max_records = 30
    positions = source.resume(WHOLE, {"a file": {"line": 7}})
    assert positions["a file"] == {"line": 7}
    saved = read(source, 1)
    positions |= {chunk.stream: chunk.position for chunk in saved}
    rest = numbered(len(values_of(saved)), 100)

    for release in (True, False):
        if release:
            source.release(WHOLE)
        assert source.resume(WHOLE, positions) == positions
        assert values_of(read(source, len(rest))) == rest


def test_only_the_shards_that_are_resumed_are_read(log, join):
    log.send([b"first"], partition=0)
    log.send([b"second"], partition=1)
    source = join(model_per_key=True)
    first, second = sorted(source.assigned())
    source.resume(second, {})
    assert [(c.shard, c.values) for c in read(source, 1) if c.values] == [(second, [b"second"])]

    source.release(second)
    log.send([b"unread"], partition=1)
    source.resume(first, {})
    assert values_of(read(source, 1) + source.poll(0.1)) == [b"first"]


def test_only_what_is_saved_is_committed(log, join):
    log.send(numbered(0, 10))
    source = join()
    positions = source.resume(WHOLE, {})
    positions |= {chunk.stream: chunk.position for chunk in read(source, 10)}
    log.send(numbered(10, 20))
    read(source, 10)
    assert not log.commits()
    source.commit(positions)
    assert wait_for(log.commits, "a commit") == {0: 10, 1: 0}
