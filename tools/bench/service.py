"""The service on a real broker, beside what the Kafka client alone can do."""

import json
import signal
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import msgspec
import numpy as np
import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

from oml.config.settings import Settings
from oml.events.decode import Decoder
from oml.events.serialize import join, serialize
from tools.harness import OML, BrokerProcess, Instance

KEYS = 1000
PARTITIONS = 6
BACKLOGS = {8: 1_500_000, 32: 600_000, 384: 60_000}
"""Messages, by their number of features."""

_READERS = ("librdkafka", "kafka-python")
_CHANGE_FLAGS = "--record-path after --field x=start --field y=end --field d=cost"


@dataclass(frozen=True)
class Run:
    rate: float
    """Events a second, from the first event learned to the last."""
    peak_mb: float = 0.0
    """The peak resident memory of the instances and their workers, added up."""
    cpu: float = 0.0
    """The instances' own CPU time for each event, in µs."""


class Pair(msgspec.Struct, gc=False):
    x: list[float]
    y: list[float]
    d: float


def json_events(dim: int, count: int = 10_000) -> list[bytes]:
    rng = np.random.default_rng(dim)
    x, y = rng.normal(size=(2, count, dim))
    d = (((x - y) @ rng.normal(size=(dim, dim))) ** 2).sum(axis=1) * rng.lognormal(0, 0.1, count)
    rows = zip(x.tolist(), y.tolist(), d.tolist(), strict=True)
    return [json.dumps({"x": a, "y": b, "d": target}).encode() for a, b, target in rows]


def with_names(value: bytes) -> dict[str, Any]:
    """The same event, with objects for points."""
    event = json.loads(value)
    return event | {side: {f"f{at}": v for at, v in enumerate(event[side])} for side in "xy"}


def cycled(values: list[bytes], count: int, keys: int = 0) -> Iterator[tuple[bytes, bytes | None]]:
    key_of = np.random.default_rng(0).integers(max(keys, 1), size=count)
    for index in range(count):
        yield values[index % len(values)], b"key-%d" % key_of[index] if keys else None


@dataclass
class Bench:
    broker: BrokerProcess
    folder: Path
    repeats: int
    older: Path | None
    """Another checkout of oml, to compare with."""

    def topic(self, messages: Iterable[tuple[bytes, bytes | None]], partitions: int = 1) -> str:
        name = f"bench-{uuid.uuid4().hex[:8]}"
        self.broker.create_topic(name, partitions)
        self.fill(name, messages)
        return name

    def fill(self, topic: str, messages: Iterable[tuple[bytes, bytes | None]]) -> None:
        producer = Producer({"bootstrap.servers": self.broker.address, "linger.ms": 50})
        for count, (value, key) in enumerate(messages, 1):
            producer.produce(topic, value, key)
            if count % 20_000 == 0:
                producer.flush()
        producer.flush()

    def best(self, runs: Mapping[str, Callable[[], Run]]) -> dict[str, Run]:
        """The fastest of each. They take turns, so that a busy moment hits all alike."""
        rounds = [{name: run() for name, run in runs.items()} for _ in range(self.repeats)]
        return {name: max((r[name] for r in rounds), key=lambda run: run.rate) for name in runs}

    def bare_loop(self, topic: str, count: int) -> Run:
        """A consumer, tuned for throughput, that decodes each message and drops it."""
        config = {
            "bootstrap.servers": self.broker.address,
            "group.id": "bare",
            "enable.auto.commit": False,
            "check.crcs": True,
            "fetch.queue.backoff.ms": 5,
            "max.partition.fetch.bytes": 4 << 20,
        }
        decode = msgspec.json.Decoder(Pair).decode
        with closing(Consumer(config)) as consumer:
            consumer.assign([TopicPartition(topic, 0, 0)])
            seen, started = len(consumer.consume(1, 30)), time.perf_counter()
            while seen < count:
                messages = consumer.consume(min(2000, count - seen), 1)
                for message in messages:
                    decode(message.value())  # type: ignore[arg-type]
                seen += len(messages)
            return Run(count / (time.perf_counter() - started))

    def start(
        self, topic: str, *flags: object, name: str | None = None, code: Path | None = None
    ) -> Instance:
        name = name or uuid.uuid4().hex[:8]
        where = "--brokers", self.broker.address, "--topic", topic, "--group", name
        log = self.folder / f"{uuid.uuid4().hex[:8]}.log"
        arguments = ["run", *where, "--state", self.folder / name, *flags]
        return Instance(arguments, log, {"PYTHONPATH": str(code)} if code else None)

    def work_off(
        self, topic: str, count: int, *flags: object, instances: int = 1, code: Path | None = None
    ) -> Run:
        """Learn a backlog of `count` events, with three snapshots, scraped twice a second."""
        name, saving = uuid.uuid4().hex[:8], ("--snapshot-every-events", count // 3)
        running = [
            self.start(topic, *saving, *flags, name=name, code=code) for _ in range(instances)
        ]
        processes = [psutil.Process(each.process.pid) for each in running]

        def progress() -> tuple[float, float, float]:
            """Events so far, when the last was learned, and CPU seconds."""
            pages = [each.get("/metrics")[1] for each in running]
            events = sum(_values(pages, "oml_events_total"))
            when = max(_values(pages, "oml_last_event_timestamp_seconds"), default=0.0)
            return events, when, sum([t for process in processes for t in process.cpu_times()[:2]])

        try:
            for each in running:
                each.until(partial(each.metric, "oml_last_event_timestamp_seconds"), "an event")
            first = last = progress()
            while last[0] < count or any(each.metric("oml_lag") for each in running):
                time.sleep(0.5)
                last = progress()
            family = [*processes, *(child for p in processes for child in p.children())]
            peak = sum(map(_peak_mb, family))
        finally:
            for each in running:
                each.stop()
        events = count - first[0]  # those that a handover made two instances learn count once
        return Run(events / (last[1] - first[1]), peak, (last[2] - first[2]) / events * 1e6)


def _values(pages: list[str], name: str) -> list[float]:
    lines = (line for page in pages for line in page.splitlines())
    return [float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(name)]


def _peak_mb(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def _table(heading: str, rows: Iterable[Iterable[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([f"| {heading} |", "|---|" + "--:|" * heading.count("|"), *lines])


def beside_the_first(title: str, runs: Mapping[str, Run]) -> str:
    first = next(iter(runs.values())).rate
    rows = (
        (name, f"{run.rate:,.0f}", f"{run.rate / first:.2f}", f"{run.cpu:.1f}", round(run.peak_mb))
        for name, run in runs.items()
    )
    return _table(f"{title} | Events a second | Ratio | CPU µs an event | Peak MB", rows)


def throughput(bench: Bench) -> str:
    rows = []
    for dim, count in BACKLOGS.items():
        topic = bench.topic(cycled(json_events(dim), count))
        runs = {
            run.__name__: partial(run, topic, count) for run in (bench.bare_loop, bench.work_off)
        }
        bare, ours = (run.rate for run in bench.best(runs).values())
        rows.append((dim, f"{bare:,.0f}", f"{ours:,.0f}", f"{ours / bare:.2f}"))
    return _table("Features | Bare loop, events a second | The service | Ratio", rows)


def formats(bench: Bench) -> str:
    values, count = json_events(32), BACKLOGS[32]

    def captured(events: Iterable[dict[str, Any]]) -> list[bytes]:
        rows = (
            {"id": n, "start": e["x"], "end": e["y"], "cost": e["d"]} for n, e in enumerate(events)
        )
        return [json.dumps({"op": "c", "before": None, "after": row}).encode() for row in rows]

    changes, named = captured(map(json.loads, values)), captured(map(with_names, values))
    spoiled = values.copy()
    spoiled[::200] = [value[:-9] for value in values[::200]]
    spoiled[100::200] = [value.replace(b".", b"..", 1) for value in values[100::200]]
    batch = (decoder := Decoder.from_settings(Settings(), file=True)).decode(values)
    raw = [message or b"" for message in serialize(batch, "msgpack-raw", decoder.mapping)]
    lists = [join(raw[at : at + 100], "msgpack-raw") for at in range(0, len(raw), 100)]

    def run(messages: list[bytes], sent: int, learned: int, *flags: str) -> Callable[[], Run]:
        return partial(bench.work_off, bench.topic(cycled(messages, sent)), learned, *flags)

    runs = {
        "JSON": run(values, count, count),
        "Captured changes, with `--field`": run(changes, count, count, *_CHANGE_FLAGS.split()),
        "The same, with named features": run(named, count, count, *_CHANGE_FLAGS.split()),
        "JSON, one in 100 broken": run(spoiled, count, count - count // 100),
        "MessagePack, raw vectors, 100 to a message": run(lists, count // 100, count),
    }
    return beside_the_first("32 features", bench.best(runs))


def many_models(bench: Bench) -> str:
    count = 3_000_000
    topic = bench.topic(cycled(json_events(8), count, KEYS), PARTITIONS)
    keyed = partial(bench.work_off, topic, count, "--model-per-key")
    runs = {
        "One model": partial(bench.work_off, topic, count),
        f"{KEYS:,} models": keyed,
        f"{KEYS:,} models, two instances": partial(keyed, instances=2),
    }
    return beside_the_first("8 features", bench.best(runs))


def readers(bench: Bench) -> str:
    tables = []
    for dim in (32, 384):
        count = BACKLOGS[dim] // 2
        run = partial(bench.work_off, bench.topic(cycled(json_events(dim), count)), count)
        runs = {"The other checkout": partial(run, code=bench.older)} if bench.older else {}
        runs |= {reader: partial(run, "--reader", reader) for reader in _READERS[::-1]}
        tables.append(beside_the_first(f"{dim} features", bench.best(runs)))
    return "\n\n".join(tables)


def backlogs(bench: Bench) -> str:
    values, runs = json_events(8), {}
    for count in (500_000, 2_500_000):
        topic = bench.topic(cycled(values, count))
        for reader in _READERS:
            runs[f"{count:,}, {reader}"] = bench.work_off(topic, count, "--reader", reader)
    return beside_the_first("Backlog, 8 features", runs)


def waits(bench: Bench) -> str:
    trials = [_waits_once(bench) for _ in range(bench.repeats)]
    times = {what: [trial[what] for trial in trials] for what in trials[0]}
    rows = ((what, f"{median(found):.2f}", f"{max(found):.2f}") for what, found in times.items())
    return _table("Wait | Median, seconds | Longest", rows)


def _waits_once(bench: Bench) -> dict[str, float]:
    times: dict[str, float] = {}

    @contextmanager
    def timing(what: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        times[what] = time.perf_counter() - started

    values = json_events(8, 1000)
    topic, name = bench.topic(cycled(values, 1000)), uuid.uuid4().hex[:8]
    with timing("`oml --help`"):
        subprocess.run([*OML, "--help"], stdout=subprocess.DEVNULL, check=True)
    with ExitStack() as stack:
        with timing("From start to ready, with a warm cache"):
            owner = bench.start(topic, name=name)
            stack.callback(owner.stop)
            owner.until(lambda: owner.get("/readyz") == (200, "ok\n"))
        standby = bench.start(topic, name=name)
        stack.callback(standby.stop)
        standby.until_ready()
        with timing("From opening a producer to its one event showing in `/metrics`"):
            bench.fill(topic, cycled(values, 1))
            owner.until_events(1001)
        with timing("From SIGKILL to the standby learning (session timeout 10 s)"):
            owner.stop(signal.SIGKILL)
            standby.until_events(1001)
    return times
