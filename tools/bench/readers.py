"""What fetching a message costs with each reader, beside kafka-python's own consumer.

    .venv/bin/python -m tools.bench.readers

Each reads the same backlog of JSON events and decodes nothing. The figures are the best of three.
"""

import argparse
import json
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
from confluent_kafka import Producer
from kafka import KafkaConsumer, TopicPartition

from oml.config.settings import Settings
from oml.kafka.source import KafkaSource
from oml.sources.chunk import WHOLE
from tools.harness import BrokerProcess, wait_for

BACKLOGS = [
    (8, 1_000_000, 300_000),
    (8, 16_384, 300_000),
    (8, 400, 20_000),
    (32, 1_000_000, 100_000),
    (384, 1_000_000, 15_000),
]
"""Features, bytes in a producer's batch, and messages."""


def fill(brokers: str, dim: int, batch_bytes: int, count: int) -> str:
    topic, points = uuid.uuid4().hex, np.random.default_rng(0).normal(size=(500, 2, dim)).tolist()
    values = [json.dumps({"x": x, "y": y, "d": 1.5}).encode() for x, y in points]
    producer = Producer({"bootstrap.servers": brokers, "linger.ms": 50, "batch.size": batch_bytes})
    for index in range(count):
        producer.produce(topic, values[index % len(values)])
        if index % 20_000 == 0:
            producer.flush()
    producer.flush()
    return topic


def consumer_polls(brokers: str, topic: str) -> Iterator[int]:
    config = {"auto_offset_reset": "earliest", "max_partition_fetch_bytes": 4 << 20}
    with KafkaConsumer(bootstrap_servers=brokers, **config) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        while True:
            yield sum(map(len, consumer.poll(100, 2000).values()))


def source_polls(brokers: str, topic: str, reader: str) -> Iterator[int]:
    settings = Settings(brokers=brokers, topic=topic, reader=reader)  # type: ignore[arg-type]
    with closing(KafkaSource(settings)) as source:
        wait_for(lambda: source.poll(0.1) or source.assigned())
        source.resume(WHOLE, {})
        while True:
            yield sum(len(chunk.values) for chunk in source.poll(0.1))


def cost(start: Callable[[], Iterator[int]], count: int) -> list[float]:
    """Microseconds a message: on the clock, of the polling thread, and of the whole process."""
    clocks, polls = (time.perf_counter, time.thread_time, time.process_time), start()
    left = timed = count - next(filter(None, polls))
    before = [clock() for clock in clocks]
    while left:
        left -= next(polls)
    return [(clock() - then) / timed * 1e6 for clock, then in zip(clocks, before, strict=True)]


def measure(brokers: str) -> Iterator[str]:
    yield "| Features | Batch, bytes | Client | µs a message | CPU of the loop | CPU in all |"
    yield "|--:|--:|---|--:|--:|--:|"
    for dim, batch_bytes, count in BACKLOGS:
        topic = fill(brokers, dim, batch_bytes, count)
        clients = {"KafkaConsumer": partial(consumer_polls, brokers, topic)}
        for reader in ("kafka-python", "librdkafka"):
            clients[f"--reader {reader}"] = partial(source_polls, brokers, topic, reader)
        for name, start in clients.items():
            best = np.min([cost(start, count) for _ in range(3)], axis=0)
            figures = " | ".join(f"{each:.2f}" for each in best)
            yield f"| {dim} | {batch_bytes:,} | `{name}` | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brokers", help="one that creates topics on first use; default: its own")
    brokers = parser.parse_args().brokers
    with ExitStack() as stack:
        if not brokers:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="oml-bench-"))
            brokers = stack.enter_context(BrokerProcess(Path(scratch, "kafka"))).address
        for line in measure(brokers):
            print(line, flush=True)


if __name__ == "__main__":
    main()
