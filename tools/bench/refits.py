"""What refits gain.

    python -m tools.bench.refits [--data DIR] [--seeds N]

DIR may hold the CSV files that docs/benchmarks.md describes.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from oml.core.feedback import Feedback
from oml.core.online.targets import WARM_UP
from oml.model.model import Model
from oml.model.options import ModelOptions
from tools.bench.quality_streams import STEADY, Maker, Stream, generator, real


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


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="add the real streams")
    parser.add_argument("--seeds", type=int, default=5, help="runs of each stream (default 5)")
    options = parser.parse_args()
    with threadpool_limits(1):
        gains(STEADY | (real(options.data) if options.data else {}), options.seeds)


if __name__ == "__main__":
    main()
