"""Projections a second in a whole `ITML.fit`, against metric-learn 0.7.0 on the same pairs.

metric-learn needs scikit-learn 1.7.2 or older, so it runs in an environment of its own:

    python -m venv ENV && ENV/bin/pip install metric-learn==0.7.0 scikit-learn==1.7.2
    python -m tools.bench.itml --peer ENV/bin/python
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from oml.core.pairs.sampling import percentile_bounds
from oml.sklearn import ITML

PAIRS = 2000
SWEEPS = 40  # about as many as a fit takes at γ = 1
REPEATS = 2
ROUNDS = 3  # the two take turns, so that a busy spell on the machine does not favour either

# Prints the least time of a fit. With a tolerance of zero it makes every sweep.
PEER = """
import sys, time
import numpy as np
from metric_learn import ITML
from threadpoolctl import threadpool_limits

data, sweeps, times = dict(np.load(sys.argv[1])), int(sys.argv[2]), []
with threadpool_limits(1):
    for _ in range(int(sys.argv[3])):
        start = time.process_time()
        model = ITML(max_iter=sweeps, tol=0).fit(data["pairs"], data["y"], bounds=data["bounds"])
        times.append(time.process_time() - start)
assert model.n_iter_ + 1 == sweeps
print(min(times))
"""


def measure(peer: str | Path | None = None, dims: Sequence[int] = (4, 34, 128)) -> str:
    """A Markdown table. `peer` is a Python with metric-learn; without it, only oml is timed."""
    lines = [
        "| Dimension | oml, projections/s | metric-learn, projections/s | Ratio |",
        "|--:|--:|--:|--:|",
    ]
    for dim in dims:
        rng = np.random.default_rng(0)
        pairs, y = rng.normal(size=(PAIRS, 2, dim)), rng.choice([-1, 1], PAIRS)
        bounds = percentile_bounds(pairs[:500, 0])
        ours = theirs = 0.0
        for _ in range(ROUNDS):
            ours = max(
                ours, *(PAIRS * SWEEPS / _our_time(pairs, y, bounds) for _ in range(REPEATS))
            )
            if peer is not None:
                theirs = max(theirs, PAIRS * SWEEPS / _peer_time(peer, pairs, y, bounds))
        compared = f"{theirs:,.0f} | {ours / theirs:.1f}" if theirs else "not run | "
        lines.append(f"| {dim} | {ours:,.0f} | {compared} |")
    return "\n".join(lines)


def _our_time(pairs: np.ndarray, y: np.ndarray, bounds: tuple[float, float]) -> float:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # it never converges
        start = time.process_time()
        model = ITML(max_iter=SWEEPS, tol=0).fit(pairs, y, bounds=bounds)
        seconds = time.process_time() - start
    assert model.n_iter_ == SWEEPS
    return seconds


def _peer_time(
    peer: str | Path, pairs: np.ndarray, y: np.ndarray, bounds: tuple[float, float]
) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.npz")
        np.savez(path, pairs=pairs, y=y, bounds=bounds)
        command = [str(peer), "-W", "ignore", "-c", PEER, str(path), str(SWEEPS), str(REPEATS)]
        return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer", metavar="PYTHON", help="a Python that has metric-learn")
    print(measure(parser.parse_args().peer))
