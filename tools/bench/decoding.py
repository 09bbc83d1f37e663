"""The decoder's CPU time, beside msgspec's alone, which checks less and gives no arrays."""

import json
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from oml.events.decode import Decoder
from oml.events.mapping import Mapping
from tools.bench.inputs import labels, pages, searches
from tools.bench.service import Pair, json_events, with_names

_ROUNDS = 7


def _row(
    title: str, values: list[bytes], rival: Callable[[bytes], Any] = msgspec.json.decode
) -> str:
    runs: list[Any] = [Decoder(Mapping(), 1 << 22).decode, lambda some: deque(map(rival, some), 0)]
    seconds = np.zeros((_ROUNDS, len(runs)))
    for at in np.ndindex(seconds.shape):
        started = time.process_time()
        runs[at[1]](values)
        seconds[at] = time.process_time() - started
    times = np.median(seconds, axis=0) / len(values) * 1e6
    return f"| {title} | " + " | ".join(f"{each:.1f}" for each in times) + " |"


def measure() -> str:
    lines = ["| Messages | oml, µs each | msgspec |", "|---|--:|--:|"]
    for dim in (8, 32, 384):
        pairs = json_events(dim, 200_000 // dim)
        lines.append(_row(f"Pairs of {dim} features", pairs, msgspec.json.Decoder(Pair).decode))
    others = {
        "Pairs of 32 named features": map(with_names, json_events(32, 5000)),
        "Labelled points of 32 features": labels(5000),
        "Pages of ten ids": pages(5000),
        "Pages and clicks apart": searches(pages(5000)),
    }
    for title, records in others.items():
        lines.append(_row(title, [json.dumps(record).encode() for record in records]))
    return "\n".join(lines)
