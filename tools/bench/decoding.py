"""The decoder's fast path, beside the libraries' own best loops. Those check less than it does."""

import json
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import simdjson

from oml.events.decode import Decoder
from oml.events.mapping import Mapping
from tools.bench.service import Pair, json_events, with_names

_ROUNDS = 7


def _lists(values: list[bytes]) -> None:
    decode = msgspec.json.Decoder(Pair).decode
    for value in values:
        decode(value)


def _buffers(values: list[bytes]) -> None:
    parse: Any = simdjson.Parser().parse
    points: list[bytes] = []
    targets = []
    for value in values:
        event = parse(value)
        points += event["x"].as_buffer(of_type="d"), event["y"].as_buffer(of_type="d")
        targets.append(event["d"])
        del event  # the parser is used again
    np.frombuffer(b"".join(points)), np.array(targets)


def _objects(values: list[bytes]) -> None:
    for value in values:
        msgspec.json.decode(value)


def _fields(values: list[bytes]) -> None:
    parse: Any = simdjson.Parser().parse
    np.array([[*(e := parse(v, True))["x"].values(), *e["y"].values(), e["d"]] for v in values])


def _row(title: str, values: list[bytes], *rivals: Callable[[list[bytes]], None]) -> str:
    runs: list[Any] = [Decoder(Mapping(), 1 << 22).decode, *rivals]
    seconds = np.zeros((_ROUNDS, len(runs)))
    for at in np.ndindex(seconds.shape):
        started = time.process_time()
        runs[at[1]](values)
        seconds[at] = time.process_time() - started
    times = np.median(seconds, axis=0) / len(values) * 1e6
    return f"| {title} | " + " | ".join(f"{each:.1f}" for each in times) + " |"


def measure() -> str:
    lines = ["| Features | oml, µs an event | msgspec | pysimdjson |", "|---|--:|--:|--:|"]
    for dim in (8, 32, 384):
        lines.append(_row(str(dim), json_events(dim, 200_000 // dim), _lists, _buffers))
    named = [json.dumps(with_names(value)).encode() for value in json_events(32, 5000)]
    return "\n".join([*lines, _row("32, with names", named, _objects, _fields)])
