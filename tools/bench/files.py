"""How fast each form of file is read into arrays, and the memory that a Parquet replay takes.

python -m tools.bench.files
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oml.config.settings import Settings
from oml.events.decode import Decoder
from oml.events.mapping import Mapping
from oml.sources.chunk import WHOLE
from oml.sources.files import FileSource

EVENTS = {8: 100_000, 32: 30_000, 384: 3000}
MEMORY_DIM, MEMORY_EVENTS = 32, 100_000


def measure() -> str:
    with tempfile.TemporaryDirectory(prefix="oml-bench-") as folder:
        memory = _memory(Path(folder))  # First: a child's peak starts at its parent's.
        return f"{_speed(Path(folder))}\n\n{memory}"


def _speed(folder: Path) -> str:
    lines = [
        "| Features | " + " | ".join(FORMS) + " | `json.loads` on each line |",
        "|--:" * (len(FORMS) + 2) + "|",
    ]
    for dim, count in EVENTS.items():
        pairs, seconds = _pairs(count, dim), []
        for name, write in FORMS.items():
            write(folder / name, pairs)
            seconds.append(min(_cpu_seconds(read, folder / name) for _ in range(2)))
        bare = _cpu_seconds(_bare_loop, folder / "JSON Lines")
        cells = [f"{count / each:,.0f}/s ({bare / each:.1f}×)" for each in seconds]
        lines.append(f"| {dim} | {' | '.join(cells)} | {count / bare:,.0f}/s |")
    return "\n".join(lines)


def _memory(folder: Path) -> str:
    lines = [
        f"| Parquet rows of {MEMORY_DIM} features | File, MB | Reading, MB | Replay, MB |",
        "|--:" * 4 + "|",
    ]
    for count in (MEMORY_EVENTS, 10 * MEMORY_EVENTS):
        path, imports = folder / f"{count}.parquet", f"from {__spec__.name} import *"
        # In a process of its own, or the others would inherit the writer's peak.
        _peak("-c", f"{imports}; write_long({str(path)!r}, {count})")
        reading = _peak("-c", f"{imports}; read(Path({str(path)!r}))")
        replay = _peak("-m", "oml", "replay", str(path), "--state", str(folder / f"state-{count}"))
        lines.append(f"| {count:,} | {path.stat().st_size >> 20} | {reading} | {replay} |")
    return "\n".join(lines)


def _peak(*arguments: str) -> int:
    """The most memory that Python takes with these arguments, in MB."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"python {' '.join(arguments)} failed.")
    return usage.ru_maxrss >> 10


def write_long(path: str, count: int) -> None:
    _parquet(Path(path), _pairs(count, MEMORY_DIM))


def _pairs(count: int, dim: int) -> np.ndarray:
    """x, y and d side by side, to six decimals."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(count, 2 * dim))
    d = (points[:, :dim] - points[:, dim:]) ** 2 @ rng.random(dim)
    return np.c_[points, d].round(6)


def _json_lines(path: Path, pairs: np.ndarray) -> None:
    dim = pairs.shape[1] // 2
    events = ({"x": row[:dim], "y": row[dim:-1], "d": row[-1]} for row in pairs.tolist())
    path.write_text("".join(json.dumps(event) + "\n" for event in events))


def _csv(path: Path, pairs: np.ndarray) -> None:
    names = [f"{side}{at}" for side in "xy" for at in range(pairs.shape[1] // 2)]
    np.savetxt(path, pairs, "%.6f", ",", header=",".join([*names, "d"]), comments="")


def _parquet(path: Path, pairs: np.ndarray) -> None:
    """One row group, which is the hardest to read in little memory."""
    dim = pairs.shape[1] // 2
    starts = np.arange(len(pairs) + 1, dtype=np.int32) * dim
    x, y = (pa.ListArray.from_arrays(starts, pairs[:, at : at + dim].ravel()) for at in (0, dim))
    pq.write_table(pa.table({"x": x, "y": y, "d": pairs[:, -1]}), path, row_group_size=len(pairs))


FORMS = {"JSON Lines": _json_lines, "CSV": _csv, "Parquet": _parquet}


def read(path: Path) -> None:
    settings = Settings()
    decoder = Decoder(Mapping.from_settings(settings, file=True), settings.max_message_bytes)
    with closing(FileSource(str(path), settings)) as source:
        source.resume(WHOLE, {})
        while not source.finished:
            for chunk in source.poll(0):
                decoder.decode(chunk.values, chunk.table, chunk.faults)


def _bare_loop(path: Path) -> None:
    with path.open() as lines:
        for line in lines:
            json.loads(line)


def _cpu_seconds(work: Callable[[Path], None], path: Path) -> float:
    start = time.process_time()
    work(path)
    return time.process_time() - start


if __name__ == "__main__":
    print(measure())
