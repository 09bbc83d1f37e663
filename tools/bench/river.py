"""`OMLRegressor` against river's linear regression on the products zᵢzⱼ, which fits the same model.

Run it as a module, or this file would hide river itself: python -m tools.bench.river
"""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river import linear_model, optim
from threadpoolctl import threadpool_limits

from oml.river import OMLRegressor

WARM_UP = 200
REPEATS = 5

Stream = Sequence[tuple[dict[str, float], float]]


def measure(dim: int = 32, events: int = 2000) -> str:
    """A Markdown table of the time for one event, each side starting from a dict of differences."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(WARM_UP + events, dim)) / np.sqrt(dim)
    d = ((z @ rng.normal(size=(dim, dim))) ** 2).mean(axis=1) * rng.lognormal(0, 0.1, len(z))
    names = [f"f{i}" for i in range(dim)]
    stream = [(dict(zip(names, row, strict=True)), y) for *row, y in np.c_[z, d].tolist()]
    terms = [(f"{a}*{b}", a, b) for a, b in itertools.combinations_with_replacement(names, 2)]

    def products(x: dict[str, float]) -> dict[str, float]:
        return {name: x[a] * x[b] for name, a, b in terms}

    lines = [
        f"| At {dim} features | OMLRegressor, µs | LinearRegression on products, µs | Ratio |",
        "|---|--:|--:|--:|",
    ]
    rounds = [
        (
            _time(OMLRegressor(), lambda x: x, stream),
            _time(linear_model.LinearRegression(optim.SGD()), products, stream),
        )
        for _ in range(REPEATS)
    ]
    titles = "`learn_one`", "`predict_one`, then `learn_one`"
    for title, (ours, theirs) in zip(titles, np.min(rounds, axis=0).T, strict=True):
        lines.append(f"| {title} | {ours * 1e6:.1f} | {theirs * 1e6:.1f} | {theirs / ours:.1f} |")
    return "\n".join(lines)


def _time(model: Any, prepare: Callable[[Any], Any], stream: Stream) -> Any:
    """Without and with the predictions, from one pass: two passes vary by more than that."""
    for x, y in stream[:WARM_UP]:
        model.learn_one(prepare(x), y)
    with threadpool_limits(1):
        start, predicting = time.perf_counter(), 0.0
        for x, y in stream[WARM_UP:]:
            features = prepare(x)
            before = time.perf_counter()
            model.predict_one(features)
            predicting += time.perf_counter() - before
            model.learn_one(features, y)
        both = time.perf_counter() - start
    return np.array([both - predicting, both]) / (len(stream) - WARM_UP)


if __name__ == "__main__":
    print(measure())
