"""Have the `oml` command named in the argument compile all that the service and its worker run.

It replays made-up events, so it needs no list of kernels, and a broken install fails the build.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

EVENTS, ITEMS = 600, 300
DIMENSIONS = (4, 96)  # wide models are refitted by other kernels


def events() -> Iterator[dict[str, object]]:
    rng = random.Random(0)
    for dim in DIMENSIONS:
        for number in range(EVENTS):
            x, y = ([rng.gauss(0, 0.1) for _ in range(dim)] for _ in "xy")
            d = sum((a - b) ** 2 for a, b in zip(x, y, strict=True)) * rng.uniform(0.1, 0.2)
            target = {"d": d} if number % 10 else {"similar": number % 20 == 0}
            yield {"key": f"dim-{dim}", "x": x, "y": y, **target}
            if dim == DIMENSIONS[0]:
                far = [-3 * each for each in x]
                yield {"key": "triplets", "x": x, "near": y, "far": far}
                yield {"key": "labels", "x": x, "label": "ab"[x[0] > 0]}
                yield {"key": "scores", "x": x, "y": y, "score": -d}
                yield {"key": "similar", "x": x, "y": y, "similar": d < 0.01}
                yield {"key": "pages", "x": x, "shown": [y, far], "clicked": [number % 2]}


def pages() -> Iterator[dict[str, object]]:
    """Some items are liked whatever the query, so that their terms come to be served."""
    rng = random.Random(0)
    for _ in range(5 * EVENTS):
        query, *shown = rng.sample(range(ITEMS), 6)
        yield {"x": f"{query}", "shown": [*map(str, shown)], "clicked": [shown.index(min(shown))]}


def main(command: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:

        def replay(name: str, records: Iterator[dict[str, object]], *flags: str) -> None:
            path, state = Path(scratch, f"{name}.jsonl"), Path(scratch, name)
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
            flags += "--buffer-mb", "1", "--refit-every-events", str(EVENTS // 2)
            subprocess.run([command, "replay", path, "--state", state, *flags], check=True)

        for rule in ("auto", "paper"):
            replay(rule, events(), "--rule", rule, "--model-per-key", "--key-field", "key")
        vectors = np.random.default_rng(0).normal(size=(ITEMS, 32)).astype(np.float32)
        np.savez(path := f"{scratch}/v.npz", ids=np.arange(ITEMS), vectors=vectors)
        replay("ids", pages(), "--vectors", path)


if __name__ == "__main__":
    main(sys.argv[1])
