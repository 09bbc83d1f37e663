"""The tables of docs/refits.md and docs/regret.md: what refits gain, and how tight regret is.

    python -m tools.bench.refits [--data DIR] [--seeds N]

DIR may hold the CSV files that docs/quality.md describes.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from oml.core.feedback import Feedback
from oml.core.online.targets import WARM_UP
from oml.core.regret.job import Regret
from oml.model.model import Model
from oml.model.options import ModelOptions
from tools.bench.quality_streams import STEADY, Maker, Stream, generator, planted, real


def replayed(stream: Stream, options: ModelOptions) -> tuple[Model, float]:
    """The model that `oml replay` would end with, and its loss after the warm-up."""
    z, d, kind = stream.z, stream.d, np.zeros(len(stream.d), np.int8)
    model = Model(z.shape[1], options)
    events = Feedback(z, 0 * z, kind, d)
    model.learn(events[:WARM_UP])
    model.take_totals()
    while model.events < len(d):
        part = slice(model.events, model.events + (model.events_until_refit() or len(d)))
        model.learn(events[part])
        if model.events_until_refit() == 0 and (job := model.refit_job()):
            model.finish_refit(job.run())
    return model, model.take_totals()[1]


def gains(makers: dict[str, Maker], seeds: int) -> None:
    """Print the loss with refits over the loss without."""
    print("| Stream | Median | Worst seed | Refits adopted |\n|---|--:|--:|--:|")
    for name, make in makers.items():
        ratios, adopted, tried = [], 0, 0
        for seed in range(seeds):
            stream = make(generator(name, seed))
            model, loss = replayed(stream, ModelOptions())
            ratios.append(loss / replayed(stream, ModelOptions(refit=False))[1])
            refits = model.view().refits
            adopted, tried = adopted + refits["adopted"], tried + sum(refits.values())
        cells = f"{np.median(ratios):.3f} | {max(ratios):.3f} | {adopted} of {tried}"
        print(f"| {name} | {cells} |", flush=True)
    print()


def brackets(seeds: int) -> None:
    """Print the two estimates over the exact regret, at 32 features and the default sample."""
    print("| Events | Lower ÷ true | Upper ÷ true |\n|--:|--:|--:|")
    for count in (50_000, 100_000, 200_000, 1_000_000):
        ends = []
        for seed in range(seeds):
            stream = planted(np.random.default_rng([count, seed]), 32, count)
            true, found = (_regret(stream, exact_dim) for exact_dim in (32, 0))
            ends.append([found.lower / true.upper, found.upper / true.upper])
        cells = [f"{end.min():.2f} to {end.max():.2f}" for end in np.transpose(ends)]
        print(f"| {count:,} | {' | '.join(cells)} |", flush=True)


def _regret(stream: Stream, exact_dim: int) -> Regret:
    job = replayed(stream, ModelOptions(refit=False, regret_exact_dim=exact_dim))[0].regret_job()
    assert job
    lifetime = job.run().lifetime
    assert lifetime
    return lifetime


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="add the real streams")
    parser.add_argument("--seeds", type=int, default=5, help="runs of each stream (default 5)")
    options = parser.parse_args()
    with threadpool_limits(1):
        gains(STEADY | (real(options.data) if options.data else {}), options.seeds)
        brackets(options.seeds)


if __name__ == "__main__":
    main()
