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

EVENTS = 600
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
                yield {"key": "ranked", "x": x, "near": y, "far": [-3 * each for each in x]}


def main(command: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "events.jsonl")
        path.write_text("".join(json.dumps(event) + "\n" for event in events()))
        for rule in ("auto", "paper"):
            flags = f"--rule {rule} --model-per-key --key-field key --buffer-mb 1".split()
            flags += ["--refit-every-events", str(EVENTS // 2)]
            state = str(Path(scratch, rule))
            subprocess.run([command, "replay", str(path), "--state", state, *flags], check=True)


if __name__ == "__main__":
    main(sys.argv[1])
