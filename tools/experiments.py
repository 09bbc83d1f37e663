"""Rerun the experiments of the paper's section 6, print them as Markdown tables, and draw them.

    python -m tools.experiments --data DIR [--figure FILE.png]

DIR holds NAME.csv for any of iris, wine, ionosphere, balance-scale, soybean and digits-389, each
with a header, numeric features, and the class in the last column. Without it, scikit-learn's
copies of iris and wine are used. The paper's Clarify data is not public, so it is left out.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from oml import OnlineMetric
from oml.core.pairs.neighbours import majority
from oml.core.pairs.sampling import inverse_covariance_root
from oml.sklearn import ITML, ITMLSupervised, pairs_from_labels

KNN_SETS = ("iris", "wine", "ionosphere", "balance-scale", "soybean")
KMEANS_SETS = ("ionosphere", "digits-389")
NEIGHBOURS = 4
KMEANS_CONSTRAINTS = 50
ONLINE_PAIRS = 100_000

Data = tuple[np.ndarray, np.ndarray]
Method = Callable[[np.ndarray, np.ndarray, int], np.ndarray]
"""From training points, their classes and a seed, to L."""
Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int], float]


@dataclass(frozen=True)
class Result:
    """One method on one data set, over all folds."""

    data: str
    method: str
    error: float
    interval: float
    """Half the width of the 95% binomial interval, for the size of the data set."""
    seconds: float


def itml(prior: str) -> Method:
    return lambda X, y, seed: ITMLSupervised(prior=prior, random_state=seed).fit(X, y).components_


def itml_on_few_pairs(X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """Sees the pairs alone: choosing γ as `ITMLSupervised` does would use every label."""
    indices, similar = pairs_from_labels(y, KMEANS_CONSTRAINTS, random_state=seed)
    return ITML().fit(X[indices], similar).components_


def online(X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """The paper's online updates, on random pairs, as in its experiments."""
    first, second = np.random.default_rng(seed).integers(len(X), size=(2, ONLINE_PAIRS))
    metric = OnlineMetric(objective="distances")
    metric.learn_pairs(X[first], X[second], similar=y[first] == y[second])
    return metric.components_


def knn_error(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, _: int) -> float:
    """A tied vote goes to the class of the nearest neighbour."""
    index = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(X[train])
    nearest = index.kneighbors(X[test], return_distance=False)
    return float(np.mean(majority(y[train][nearest]) != y[test]))


def kmeans_error(X: np.ndarray, y: np.ndarray, _: np.ndarray, test: np.ndarray, seed: int) -> float:
    """Cluster every point from one start; a cluster stands for its commonest class in the test."""
    clusters = KMeans(y.max() + 1, n_init=1, random_state=seed).fit_predict(X)
    counts = pd.crosstab(clusters[test], y[test]).to_numpy()
    return float(1 - counts.max(axis=1).sum() / len(test))


def evaluate(
    sets: dict[str, Data], methods: dict[str, Method], error_of: Scorer, runs: int
) -> Iterator[Result]:
    """Two-fold cross-validation, `runs` times, with the same folds for every method."""
    for name, (X, y) in sets.items():
        folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=runs, random_state=0)
        for title, method in methods.items():
            errors, seconds = [], []
            for seed, (train, test) in enumerate(folds.split(X, y)):
                start = time.process_time()
                components = method(X[train], y[train], seed)
                seconds.append(time.process_time() - start)
                errors.append(error_of(X @ components.T, y, train, test, seed))
            error = float(np.mean(errors))
            interval = 1.96 * (error * (1 - error) / len(X)) ** 0.5
            yield Result(name, title, error, interval, float(np.median(seconds)))


def load(folder: Path | None, names: tuple[str, ...]) -> dict[str, Data]:
    if folder is None:
        bundled = {"iris": datasets.load_iris, "wine": datasets.load_wine}
        return {name: bundled[name](return_X_y=True) for name in names if name in bundled}
    paths = [folder / f"{name}.csv" for name in names]
    frames = {path.stem: pd.read_csv(path) for path in paths if path.exists()}
    return {
        name: (frame.iloc[:, :-1].to_numpy(float), pd.factorize(frame.iloc[:, -1])[0])
        for name, frame in frames.items()
    }


def table(results: list[Result], field: str) -> str:
    methods = list(dict.fromkeys(result.method for result in results))
    lines = [f"| Data | {' | '.join(methods)} |", "|---|" + "--:|" * len(methods)]
    for name in dict.fromkeys(result.data for result in results):
        cells = [f"{getattr(result, field):.3f}" for result in results if result.data == name]
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(panels: list[tuple[str, list[Result], str]], path: Path) -> None:
    """A panel of grouped bars for each table. A method has the same colour in all."""
    figure = Figure(figsize=(9, 7), layout="constrained")
    places = figure.subplot_mosaic([["0", "0", "0"], ["1", "1", "2"]])
    methods = list(dict.fromkeys(result.method for result in panels[0][1]))
    for (title, results, field), axes in zip(panels, places.values(), strict=True):
        names = list(dict.fromkeys(result.data for result in results))
        shown = list(dict.fromkeys(result.method for result in results))
        for place, method in enumerate(shown):
            bars = [result for result in results if result.method == method]
            axes.bar(
                np.arange(len(names)) + 0.8 * ((place + 0.5) / len(shown) - 0.5),
                [getattr(result, field) for result in bars],
                width=0.8 / len(shown),
                yerr=[result.interval for result in bars] if field == "error" else None,
                error_kw={"linewidth": 0.8},
                color=f"C{methods.index(method)}",
                log=field == "seconds",
                label=method,
            )
        axes.set_ylim(bottom=0 if field == "error" else None)
        axes.set_xticks(range(len(names)), names)
        axes.set_title(title, loc="left")
        axes.set_visible(bool(results))
        axes.spines[["top", "right"]].set_visible(False)
    legend = places["0"].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(methods), frameon=False)
    figure.savefig(path, dpi=100)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder of CSV files")
    parser.add_argument("--figure", type=Path, default="experiments.png", help="where to draw")
    parser.add_argument("--runs", type=int, default=5, help="repeats of the two folds")
    options = parser.parse_args(arguments)
    knn_sets, kmeans_sets = load(options.data, KNN_SETS), load(options.data, KMEANS_SETS)
    if not knn_sets:
        parser.error(f"{options.data} has no CSV file named after one of {', '.join(KNN_SETS)}")
    if options.runs < 1 or not options.figure.parent.is_dir():
        parser.error("--runs must be at least 1, and the folder of --figure must exist")

    fixed: dict[str, Method] = {
        "Euclidean": lambda X, y, seed: np.eye(X.shape[1]),
        "Inverse covariance": lambda X, y, seed: inverse_covariance_root(X).T,
    }
    learned: dict[str, Method] = {
        "ITML, identity": itml("identity"),
        "ITML, covariance": itml("covariance"),
        "Online": online,
    }
    clustering = {
        "Euclidean": fixed["Euclidean"],
        "ITML, identity": itml_on_few_pairs,
    }
    with threadpool_limits(1):
        knn = list(evaluate(knn_sets, fixed | learned, knn_error, options.runs))
        kmeans = list(evaluate(kmeans_sets, clustering, kmeans_error, options.runs))

    panels = [
        (f"k-NN error, k = {NEIGHBOURS}", knn, "error"),
        ("Training time, seconds", [r for r in knn if r.method in learned], "seconds"),
        (f"k-means error, {KMEANS_CONSTRAINTS} pairs", kmeans, "error"),
    ]
    for title, results, field in panels:
        if results:
            print(f"{title}\n\n{table(results, field)}\n")
    draw(panels, options.figure)
    print(f"The paper's Clarify data is not public, and is left out. Drew {options.figure}.")


if __name__ == "__main__":
    main()
