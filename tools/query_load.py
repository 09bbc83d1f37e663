"""Measure what queries cost a loop that is learning as fast as it can.

    python -m tools.query_load [--seconds 3] [--rounds 3]

A replay reads a long file while clients on loopback rank candidates without a pause.
Quiet and loaded spells alternate, so that other work on the machine touches both alike.
"""

import argparse
import gzip
import http.client
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from tools.harness import Instance

DIM = 16
LOADS = [(0, 0), (1, 10), (16, 10), (16, 5000), (8, 0)]
"""Clients, and candidates in each request. With none, they scrape /metrics."""


def write_events(path: Path, count: int) -> None:
    """A few noisy events over and over, which gzip packs into a small file."""
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.normal(size=(2, 32, DIM)).round(5), (1, 2, 1))
    d = (x - y) ** 2 @ np.linspace(1, 2, DIM) * rng.lognormal(0, 0.1, len(x))
    rows = zip(x.tolist(), y.tolist(), d.tolist(), strict=True)
    block = "".join(json.dumps({"x": a, "y": b, "d": d}) + "\n" for a, b, d in rows).encode()
    path.write_bytes(gzip.compress(block * 500) * (count // (500 * len(x)) + 1))


def ask(address: str, body: bytes, until: float) -> list[float]:
    """The seconds that each answer took."""
    taken = []
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        while (started := time.monotonic()) < until:
            connection.request("POST" if body else "GET", "/v1/rank" if body else "/metrics", body)
            answer = connection.getresponse()
            text = answer.read()
            if answer.status != 200:
                raise RuntimeError(text)
            taken.append(time.monotonic() - started)
    return taken


def spell(instance: Instance, clients: int, body: bytes, seconds: float) -> tuple[float, ...]:
    """Events a second, answers a second and the median milliseconds of an answer."""
    address = instance.url.removeprefix("http://")
    events, began = instance.metric("oml_events_total"), time.monotonic()
    with ThreadPoolExecutor(max(clients, 1)) as pool:
        asking = [pool.submit(ask, address, body, began + seconds) for _ in range(clients)]
        time.sleep(seconds)
    taken = [each for client in asking for each in client.result()]
    events, spent = instance.metric("oml_events_total") - events, time.monotonic() - began
    return events / spent, len(taken) / spent, 1000 * statistics.median(taken or [0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    results: dict[tuple[int, int], list[tuple[float, ...]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.jsonl.gz"
        seconds = options.seconds * options.rounds * len(LOADS)
        write_events(path, int(1e6 * (seconds + 10)))
        instance = Instance(
            ["replay", path, "--state", "state", "--no-refit"], Path(folder) / "log"
        )
        try:
            instance.until_events(10_000)
            for clients, count in LOADS * options.rounds:
                points = np.random.default_rng(1).normal(size=(count + 1, DIM)).tolist()
                body = json.dumps({"query": points[0], "candidates": points[1:], "k": 10}).encode()
                result = spell(instance, clients, body if count else b"", options.seconds)
                results.setdefault((clients, count), []).append(result)
        finally:
            instance.stop()
    print("clients  candidates  events/s  of quiet  answers/s  median ms")
    quiet = np.median(results[0, 0], axis=0)[0]
    for (clients, count), rounds in results.items():
        rate, answers, delay = np.median(rounds, axis=0)
        row = f"{clients:7} {count:11,} {rate:9,.0f} {rate / quiet:9.0%}"
        print(f"{row} {answers:10,.0f} {delay:10.1f}")


if __name__ == "__main__":
    main()
