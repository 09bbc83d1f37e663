"""How well each learner predicts distances, as tables and loss curves.

    python -m tools.bench.quality [--data DIR] [--plot FILE] [--seeds N] [--no-river]

The planted streams need no data. docs/benchmarks.md lists the files that DIR may hold.
"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from oml import OnlineMetric
from tools.bench import quality_rivals as rivals
from tools.bench.quality_streams import ROUGH, STEADY, Maker, Stream, generator, real

Learners = dict[str, Callable[[Stream], np.ndarray]]
Curves = dict[str, np.ndarray]

LEARNERS: Learners = {
    "auto": rivals.auto,
    "LEGO": rivals.lego,
    "river": rivals.products,
    "paper": rivals.paper,
    "Euclidean": rivals.euclidean,
}
PLOTTED = ("planted, 16", "sudden drift", "switch of features", "outliers", "trips", "wine")
REFERENCE = "reference"


def score(stream: Stream, learners: Learners, rough: bool) -> Curves:
    """Each learner's loss on each event, with that of the hidden or the best fixed matrix."""
    reference = stream.clean if rough and stream.clean is not None else rivals.best_fixed(stream)
    predictions = {name: learn(stream) for name, learn in learners.items()}
    return {k: rivals.losses(stream, v) for k, v in (predictions | {REFERENCE: reference}).items()}


def table(
    makers: dict[str, Maker], learners: Learners, seeds: int, rough: bool = False
) -> dict[str, Curves]:
    """Print loss over reference loss, as the seeds' median. Return the first seed's curves."""
    print(f"| Stream | {' | '.join(learners)} | auto, worst seed |")
    print("|---|" + "--:|" * (len(learners) + 1))
    curves: dict[str, Curves] = {}
    for name, make in makers.items():
        ratios = []
        for seed in range(seeds):
            stream = make(generator(name, seed))
            losses = score(stream, learners, rough)
            curves.setdefault(name, losses)
            ratios.append([losses[key].sum() / losses[REFERENCE].sum() for key in learners])
        medians = np.median(ratios, axis=0)
        cells = [f"**{_shown(x)}**" if x == medians.min() else _shown(x) for x in medians]
        print(f"| {name} | {' | '.join(cells)} | {_shown(max(r[0] for r in ratios))} |", flush=True)
    print()
    return curves


def embeddings(path: Path, seeds: int) -> None:
    """Print the Spearman correlation with people's scores, after one training pass."""
    with np.load(path) as saved:
        x, y, scores = (saved[key].astype(float) for key in ("x", "y", "score"))
        train, test = (np.flatnonzero(saved["split"] == part) for part in ("train", "test"))
    cosine = (x * y).sum(axis=1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)
    found = []
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(train)
        metric = OnlineMetric(x.shape[1])
        metric.learn_pairs(x[order], y[order], 5 - scores[order])
        found.append(spearmanr(-metric.squared_distance(x[test], y[test]), scores[test])[0])
    print(
        f"SICK test Spearman: cosine {spearmanr(cosine[test], scores[test])[0]:.3f}, "
        f"auto {min(found):.3f} to {max(found):.3f}"
    )


def plot(curves: dict[str, Curves], path: Path) -> None:
    """Draw each learner's loss over the reference's, in 40 stretches of the stream."""
    from matplotlib.figure import Figure

    names = [name for name in PLOTTED if name in curves]
    figure = Figure(figsize=(11, 3 * ((len(names) + 2) // 3) + 0.4), layout="constrained")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot((len(names) + 2) // 3, 3, place)
        reference = curves[name][REFERENCE]
        starts = np.linspace(0, len(reference), 40, endpoint=False).astype(int)
        for learner, loss in curves[name].items():
            ratio = np.add.reduceat(loss, starts) / np.add.reduceat(reference, starts)
            if learner != REFERENCE:
                ours = learner == "auto"
                axes.plot(starts, ratio, label=learner, linewidth=1 + ours, zorder=2 + ours)
        axes.axhline(1, color="black", linewidth=0.8, linestyle=":", label="best or hidden matrix")
        axes.set(title=name, yscale="log", xlabel="events", ylabel="loss ÷ reference")
        axes.set_ylim(0.8, min(axes.get_ylim()[1], 300))
        axes.yaxis.set_major_formatter("{x:g}")
        if axes.get_ylim()[1] < 10:
            axes.yaxis.set_minor_formatter("{x:g}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(path, dpi=90)


def _shown(ratio: float) -> str:
    return f"{ratio:.3f}" if ratio < 10 else f"{ratio:.0f}" if ratio < 1000 else "> 1,000"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="add the real streams")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the loss curves")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each stream (default 3)")
    parser.add_argument("--no-river", action="store_true", help="leave out the slowest rival")
    options = parser.parse_args()
    if options.seeds < 1 or (options.data and not options.data.is_dir()):
        parser.error("--seeds must be 1 or more, and --data a directory")
    logging.getLogger("oml").setLevel(logging.ERROR)  # the paper rule holds steps on dirty streams
    learners = {k: v for k, v in LEARNERS.items() if k != "river" or not options.no_river}

    with threadpool_limits(1):
        curves = table(STEADY, learners, options.seeds)
        curves |= table(ROUGH, learners, options.seeds, rough=True)
        if options.data:
            curves |= table(real(options.data), learners, options.seeds)
            if (options.data / "sick.npz").exists():
                embeddings(options.data / "sick.npz", options.seeds)
    if options.plot:
        plot(curves, options.plot)


if __name__ == "__main__":
    main()
