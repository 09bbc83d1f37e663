"""What both readers must do with what a topic can hold, and how one of them is chosen."""

import logging
import sys
import time
import uuid
from contextlib import closing

import numpy as np
import psutil
import pytest
from confluent_kafka import Producer
from kafka import KafkaConsumer, KafkaProducer

from oml.config.settings import Settings
from oml.errors import SettingsError, StateError
from oml.kafka import fetcher
from oml.kafka.client import _RESERVED, Clients
from oml.kafka.fetcher import POLL_BYTES, Fetcher
from oml.kafka.librdkafka_reader import LibrdkafkaReader
from oml.kafka.sender import Sender
from tests.kafka.reading import READERS, numbered, poll_until, positions_of, read, values_of
from tools.harness import wait_for


def test_every_codec_is_read_and_the_other_reader_goes_on_in_mid_batch(
    broker, topic, source_of, reader
):
    name, sent = topic(), numbered(0, 5000)
    for index, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        broker.send(name, sent[1000 * index :][:1000], compression_type=codec)
    first = source_of(broker.address, name, reader=reader)
    first.max_records = 1234
    before = read(first, 1)
    (other,) = set(READERS) - {reader}
    second = source_of(broker.address, name, positions_of(before), reader=other)
    assert values_of(before + read(second, 5000 - len(values_of(before)))) == sent


def test_only_committed_transactions_are_read_and_their_markers_are_passed(
    broker, topic, source_of, reader
):
    name = topic()
    parts = [(numbered(0, 5), True), ([b"aborted"] * 3, False), (numbered(5, 9), True)]
    broker.transact(name, [*parts, ([b"aborted"], False)])
    source, chunks = source_of(broker.address, name, reader=reader), []
    wait_for(lambda: chunks.extend(source.poll(0.05)) or source.status().lag == {"0": 0})

    assert values_of(chunks) == numbered(0, 9)
    assert [at for chunk in chunks for at in chunk.offsets] == [0, 1, 2, 3, 4, 10, 11, 12, 13]
    assert chunks[-1].position["leader_epoch"] == 0
    wait_for(lambda: chunks.extend(source.poll(0.05)) or chunks[-1].position["offset"] == 17)


class Latin1(str):
    def encode(self, *_):
        return super().encode("latin-1")


def test_a_header_name_that_is_not_utf8_is_no_obstacle(broker, topic, source_of, reader):
    name = topic()
    with broker.producer() as producer:
        for value in numbered(0, 3):
            producer.send(name, value, headers=[(Latin1("größe"), b"1"), ("empty", b"")])
    assert values_of(read(source_of(broker.address, name, reader=reader), 3)) == numbered(0, 3)


def test_a_damaged_batch_is_named_and_can_be_skipped(broker, topic, source_of, reader):
    name = topic(2)
    for values in (numbered(0, 100), [b"to be damaged"], numbered(100, 200)):
        broker.send(name, values, partition=1)
    (segment,) = (broker.directory / "data" / f"{name}-1").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(file.read().index(b"to be damaged"))
        file.write(b"it is")

    strict = source_of(broker.address, name, reader=reader)
    assert values_of(read(strict, 100)) == numbered(0, 100)
    with pytest.raises(StateError, match=r"cannot parse offset 100 of partition 1.*--skip-gaps"):
        read(strict, 1)
    lenient = source_of(broker.address, name, reader=reader, skip_gaps=True)
    assert values_of(read(lenient, 200)) == numbered(0, 200)
    assert lenient.status().skipped_offsets == 1


def test_a_gap_that_opens_under_a_reader_stops_it(broker, topic, source_of, reader):
    name = topic()
    broker.send(name, numbered(0, 100))
    source = source_of(broker.address, name, reader=reader)
    broker.delete_before(name, 60)
    with pytest.raises(StateError, match="Retention removed offsets 0 to 59"):
        read(source, 1)


@pytest.fixture(scope="module", params=["a batch each", "one batch"])
def inflating(broker, request):
    """Small messages, and then 560 MB that take some 100 kB on the broker."""
    large = b"[" + b",".join([b'{"x":[1,2,3,4],"y":[4,3,2,1],"d":1}'] * 25_900) + b"]"
    broker.create_topic(name := uuid.uuid4().hex)
    broker.send(name, numbered(0, 3000))
    batch = 10**9 if request.param == "one batch" else 10**6
    sizes = {"batch.size": batch, "message.max.bytes": batch, "linger.ms": 100_000}
    producer = Producer({"bootstrap.servers": broker.address, "compression.type": "zstd", **sizes})
    for _ in range(600):
        producer.produce(name, large)
    assert not producer.flush(120)
    return name, request.param


def test_memory_is_bounded_in_decompressed_bytes(broker, inflating, source_of, reader):
    (name, shape), process = inflating, psutil.Process()
    source = source_of(broker.address, name, reader=reader)
    before, seen = process.memory_info().rss, 0
    while seen < 3600:
        if (seen, shape, reader) == (3000, "one batch", "librdkafka"):
            with pytest.raises(StateError, match=r"not damaged.*--reader kafka-python"):
                read(source, 1)
            assert process.memory_info().rss - before < 350 << 20
            return
        sizes = [len(value) for value in values_of(read(source, 1))]
        seen += len(sizes)
        assert sum(sizes[:-1]) < POLL_BYTES
        assert process.memory_info().rss - before < 350 << 20


def test_a_chunk_has_its_messages_times_and_can_be_cut(broker, topic, source_of, reader):
    name, stamps = topic(), [200_000_000_123, 5, 1_600_000_000_000]
    with broker.producer(compression_type="lz4") as producer:
        for value, stamp in zip(numbered(0, 3), stamps, strict=True):
            producer.send(name, value, timestamp_ms=stamp)
    chunks = [c for c in read(source_of(broker.address, name, reader=reader), 3) if c.values]
    times = np.concatenate([chunk.times for chunk in chunks])
    assert times.tolist() == [200_000_000.123, 0.005, 1_600_000_000.0]
    cut = {chunks[0].stream: chunks[0].position_after(1)}
    assert values_of(read(source_of(broker.address, name, cut, reader=reader), 2)) == [b"1", b"2"]


def fill(broker, name, partition, count, size=100):
    producer = Producer({"bootstrap.servers": broker.address, "batch.size": 50_000})
    for value in numbered(0, count):
        producer.produce(name, value.ljust(size), partition=partition)
    assert not producer.flush(60)


def test_a_backlog_is_behind_and_starves_no_other_while_an_idle_partition_is_not(
    broker, topic, source_of, reader
):
    name = topic(3)
    for partition in (0, 1):
        fill(broker, name, partition, 10_000, size=1000)
    source = source_of(broker.address, name, reader=reader)
    source.max_records = 1000
    streams = [f"kafka:{name}:{number}" for number in range(3)]
    left = dict(zip(streams, [10_000, 10_000, 0], strict=True))
    for chunk in read(source, 20_000):
        left[chunk.stream] -= len(chunk.values)
        served = [10_000 - left[stream] for stream in streams[:2]]
        assert min(served) > max(served) / 3 - 2000  # one may get the idle partition's turns
        if chunk.values:
            assert chunk.behind == {stream for stream in streams if left[stream]}
    assert source.status().behind == set()
    assert source.status([chunk]).behind == {chunk.stream}

    source.pause(streams[2:])
    source.poll(0)
    broker.send(name, [b"idle no longer"], partition=2)
    broker.send(name, [b"later"], partition=0)
    assert read(source, 1)[-1].behind == {streams[2]}


def test_ends_that_were_found_long_ago_vouch_for_nothing(broker, topic, source_of, monkeypatch):
    source = source_of(broker.address, topic())
    poll_until(source, lambda: not source.status().behind)
    monkeypatch.setattr("oml.kafka.consumer._STALE_SECONDS", 0)
    assert source.status().behind == source.resumed.keys()


def test_pausing_at_any_moment_loses_and_repeats_nothing(broker, topic, source_of, reader):
    name, rng = topic(2), np.random.default_rng(0)
    for partition in (0, 1):
        fill(broker, name, partition, 6000)
    source = source_of(broker.address, name, reader=reader)
    streams, source.max_records = sorted(source.resumed), 300
    source.pause(streams[:1])
    chunks = read(source, 1000)
    assert {chunk.stream for chunk in chunks if chunk.values} == {streams[1]}

    def all_read():
        if rng.random() < 0.25:
            source.pause(stream for stream in streams if rng.random() < 0.25)
        chunks.extend(source.poll(0.1))
        return len(values_of(chunks)) >= 12_000

    wait_for(all_read)
    for stream in streams:
        found = values_of(chunk for chunk in chunks if chunk.stream == stream)
        assert list(map(int, found)) == list(range(6000))


def test_a_paused_source_keeps_its_lag_true_and_its_place_in_the_group(
    broker, topic, source_of, monkeypatch
):
    name = topic()
    source = source_of(broker.address, name)
    poll_until(source, lambda: source.status().lag == {"0": 0})
    monkeypatch.setattr("oml.kafka.group.STALL_SECONDS", 1.5)
    source.idle()
    broker.send(name, numbered(0, 29))

    until = time.monotonic() + 2.5
    wait_for(lambda: source.idle() or not source.assigned() or time.monotonic() > until)
    assert source.assigned()
    wait_for(lambda: source.idle() or source.status().lag == {"0": 29})
    source.max_records = 10
    held = read(source, 1)
    assert source.status(held).lag == {"0": 29}
    assert source.status().lag == {"0": 29 - len(values_of(held))}


def test_a_static_member_reads_and_a_twin_of_it_is_named(broker, topic, source_of, reader):
    name = topic()
    broker.send(name, numbered(0, 3))
    static = {"reader": reader, "group": name, "kafka_options": ("group_instance_id=pod-0",)}
    first = source_of(broker.address, name, **static)
    assert values_of(read(first, 3)) == numbered(0, 3)
    source_of(broker.address, name, **static)
    with pytest.raises(SettingsError, match="this one's group_instance_id"):
        poll_until(first, lambda: first.commit(first.resumed))


def chosen(**given):
    return Fetcher(Clients(Settings(brokers="127.0.0.1:1", topic="t", **given))).name


def test_auto_takes_librdkafka_only_if_it_can_honour_the_settings():
    assert chosen(kafka_options=("client_rack=a", "linger_ms=5")) == "librdkafka"
    assert chosen(kafka_options=("api_version=3.0",)) == "kafka-python"
    with pytest.raises(SettingsError, match="no equal of api_version"):
        chosen(reader="librdkafka", kafka_options=("api_version=3.0",))


def test_without_librdkafka_auto_does_without_and_asking_for_it_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert chosen() == "kafka-python"
    with pytest.raises(SettingsError, match=r"pip install .*\[librdkafka\]"):
        chosen(reader="librdkafka")


def test_librdkafka_asks_for_more_when_its_fetches_keep_the_loop_waiting(
    broker, topic, source_of, monkeypatch, caplog
):
    name, fast = topic(), LibrdkafkaReader.read
    broker.send(name, numbered(0, 20_000))
    monkeypatch.setattr(fetcher, "_STARVED_SECONDS", 0.1)
    monkeypatch.setattr(LibrdkafkaReader, "read", lambda *given: time.sleep(0.02) or fast(*given))
    with caplog.at_level(logging.INFO, "oml"):
        assert values_of(read(source_of(broker.address, name), 20_000)) == numbered(0, 20_000)
    assert "Fetching 64 kB at a time" in caplog.text
    assert "in place of librdkafka" not in caplog.text


def test_every_option_of_kafka_python_may_be_given(broker, topic, source_of):
    defaults = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
    options = tuple(
        f"{name}={value}"
        for name, value in defaults.items()
        if name not in _RESERVED and isinstance(value, str | int)
    )
    options += ("api_version=3.0", "receive_message_max_bytes=10000", "group_instance_id=0")
    name, settings = topic(), Settings(brokers=broker.address, kafka_options=options)
    with closing(Sender(Clients(settings), name)) as sender:
        sender.send(b"event", None, None)
        sender.flush()
    assert values_of(read(source_of(broker.address, name, kafka_options=options), 1)) == [b"event"]
