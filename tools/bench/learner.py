"""The learner's time and memory by dimension, on one thread: python -m tools.bench.learner"""

import logging
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from oml import OnlineMetric
from oml.core.native.products import DEPTH
from oml.core.online.logdet import LogDet
from oml.core.online.update import compiled_loop
from oml.core.online.workspace import Workspace
from tools.bench.quality_streams import planted

EVENTS = {8: 100_000, 32: 50_000, 128: 10_000, 384: 3_000, 768: 2_000, 1536: 1_000}
BATCH = 2_000
REPEATS = 5


def measure() -> str:
    """A Markdown table: `auto` against Algorithm 2 as a NumPy loop, and against BLAS."""
    logging.getLogger("oml").setLevel(logging.ERROR)  # the paper rule may hold a few steps
    compiled_loop()
    header = (
        "| Features | `auto`, µs an event | `paper` | `auto`, one event a call | NumPy loop "
        "| Speed-up | Share of matmul rate | Memory |"
    )
    with threadpool_limits(1):
        return "\n".join([header, "|--:" * 8 + "|", *(_row(*pair) for pair in EVENTS.items())])


def _row(dim: int, count: int) -> str:
    stream = planted(np.random.default_rng(dim), dim, count)
    longest = np.square(stream.z).sum(axis=1).max()
    z, d = stream.z / np.sqrt(longest), stream.d / longest
    origin = np.zeros_like(z)

    def in_batches(rule: str) -> float:
        metric = OnlineMetric(dim, rule)
        parts = [slice(start, start + BATCH) for start in range(0, count, BATCH)]
        return _micros(lambda: [metric.learn_pairs(z[i], origin[i], d[i]) for i in parts]) / count

    auto, paper = in_batches("auto"), in_batches("paper")
    few = max(count // 50, DEPTH)
    loop = _micros(lambda: _numpy_loop(z[:few], d[:few])) / few

    learner, kind = LogDet(dim), np.zeros(count, np.int8)
    learner.learn(z, d, kind)
    events = [(z[t : t + 1], d[t : t + 1], kind[t : t + 1]) for t in range(few)]
    single = _micros(lambda: [learner.learn(*event) for event in events]) / few

    # A block costs 3.5n² multiply-adds an event: Au, Bu, and half each for A, B and the prediction.
    space, share = Workspace(dim, mixed=False), "–"
    if space.wide:
        square = np.ones((dim, dim))
        share = f"{3.5 * dim**2 / auto / (dim**3 / _micros(lambda: square @ square)):.0%}"
    size = sum(array.nbytes for array in space.arguments)
    memory = f"{size / 1e6:.1f} MB" if size > 1e6 else f"{size / 1e3:.0f} kB"
    times = " | ".join(f"{x:.3g}" if x < 1000 else f"{x:,.0f}" for x in (auto, paper, single, loop))
    return f"| {dim:,} | {times} | {loop / auto:.0f}× | {share} | {memory} |"


def _numpy_loop(z: np.ndarray, d: np.ndarray) -> None:
    """Algorithm 2 with A and B, one event at a time."""
    dim = z.shape[1]
    a, b = np.identity(dim) / dim, np.identity(dim) / (dim - 1)
    for t in range(len(d)):
        u = z[t]
        v, w = a @ u, b @ u
        p, q = u @ v, u @ w
        c = max((p - d[t]) / 4, -1 / (u @ u + q))
        a -= np.outer(v * (c / (1 + c * p)), v)
        b -= np.outer(w * (c / (1 + c * q)), w)


def _micros(work: Callable[[], object]) -> float:
    """The least processor time of several runs."""
    best = np.inf
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        best = min(best, time.process_time() - start)
    return 1e6 * best


if __name__ == "__main__":
    print(measure())
