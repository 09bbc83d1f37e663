"""What the RBF kernel gains on measured distances, and on nearest neighbours beside NCA.

    python -m tools.bench.kernel --data DIR

DIR holds colour.csv (L1, a1, b1, L2, a2, b2, dv), trips.csv (two points' coordinates, then miles)
and any of the UCI sets below, each with a header and its class in the last column. Every method
has its default settings, learns a random three quarters, and is scored on the rest.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from oml import OnlineMetric
from oml.sklearn import KernelITMLSupervised, OnlineITML

WIDTHS = {"colour": 3, "trips": 2}
UCI_SETS = ("iris", "wine", "ionosphere", "balance-scale", "soybean", "segment", "letter")
MOST_ROWS = 4000
"""NCA's time and memory grow with the square of the rows."""
METHODS: dict[str, Callable[[], Any]] = {
    "Standardised": StandardScaler,
    "NCA": lambda: make_pipeline(StandardScaler(), NeighborhoodComponentsAnalysis(random_state=0)),
    "`OnlineITML`": lambda: OnlineITML(random_state=0),
    "With `rbf`": lambda: OnlineITML(kernel="rbf", random_state=0),
    "`KernelITMLSupervised`": lambda: KernelITMLSupervised(random_state=0),
}


def distance_errors(table: np.ndarray, width: int, seed: int) -> list[float]:
    """Root mean squared errors in plain distance: scaled Euclidean, linear, and with the kernel."""
    (x, y, d), (new_x, new_y, new_d) = (
        (part[:, :width], part[:, width:-1], part[:, -1])
        for part in train_test_split(table, random_state=seed)
    )
    lengths = np.linalg.norm(x - y, axis=1)
    predictions = [np.linalg.norm(new_x - new_y, axis=1) * (lengths @ d) / (lengths @ lengths)]
    for kernel in None, "rbf":
        metric = OnlineMetric(kernel=kernel)
        metric.learn_pairs(x, y, d**2)
        predictions.append(metric.distance(new_x, new_y))
    return [float(np.sqrt(np.mean((each - new_d) ** 2))) for each in predictions]


def accuracies(table: pd.DataFrame, seed: int) -> list[float]:
    """Of five nearest neighbours, for each of `METHODS`."""
    rows = table.sample(min(len(table), MOST_ROWS), random_state=seed)
    points, labels = rows.iloc[:, :-1].to_numpy(float), rows.iloc[:, -1].to_numpy(str)
    X, new_X, y, new_y = train_test_split(points, labels, random_state=seed)
    models = (make_pipeline(method(), KNeighborsClassifier(5)) for method in METHODS.values())
    return [model.fit(X, y).score(new_X, new_y) for model in models]


def lines(data: Path, splits: int) -> Iterator[str]:
    yield "| Error | Scaled Euclidean | Linear | `rbf` | Its worst | Its worst over linear |"
    yield "|---|--:|--:|--:|--:|--:|"
    for name, width in WIDTHS.items():
        table = pd.read_csv(data / f"{name}.csv", usecols=range(2 * width + 1)).to_numpy()
        errors = np.array([distance_errors(table, width, seed) for seed in range(splits)])
        _, linear, kernel = errors.T
        yield _row(name, [*errors.mean(axis=0), kernel.max(), (kernel / linear).max()])
    yield f"\n| 5-NN accuracy | {' | '.join(METHODS)} |"
    yield "|---|" + "--:|" * len(METHODS)
    for name in UCI_SETS:
        if (path := data / f"{name}.csv").exists():
            frame = pd.read_csv(path)
            repeats = splits if len(frame) < 1000 else max(splits // 5, 1)
            yield _row(name, np.mean([accuracies(frame, seed) for seed in range(repeats)], axis=0))


def _row(name: str, figures: Any) -> str:
    return f"| {name} | {' | '.join(f'{figure:.3f}' for figure in figures)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--splits", type=int, default=10, help="a fifth as many for large sets")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for line in lines(arguments.data, arguments.splits):
            print(line, flush=True)


if __name__ == "__main__":
    main()
