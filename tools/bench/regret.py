"""How near the truth the figures for regret are, and what they cost.

python -m tools.bench.regret [--seeds N] [sample] [wide] [cost]
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from oml.core.feedback import Feedback
from oml.core.regret.job import Regret
from oml.model.model import Model, warm_up
from oml.model.options import ModelOptions
from tools.bench.quality_streams import hidden_map, lengths, with_noise

BATCH, TIMED = 2_000, 100_000
ONE, MANY = ModelOptions(refit=False), ModelOptions.for_many(refit=False)
OFF = ModelOptions(refit=False, regret_exact_dim=0, regret_sample_bytes=0)
WIDE = {128: (4_000, 20_000, 100_000), 384: (4_000, 8_000, 20_000, 100_000)}


class Planted:
    """A stream that is made as it is read, and the loss of its hidden matrix so far."""

    def __init__(self, dim: int, seed: int) -> None:
        self._rng = np.random.default_rng([dim, seed])
        self._mapping, self.hidden_loss = hidden_map(self._rng, dim), 0.0

    def batch(self) -> Feedback:
        z = self._rng.standard_normal((BATCH, len(self._mapping)))
        stream = with_noise(self._rng, z, clean := lengths(z, self._mapping))
        self.hidden_loss += float(np.square(stream.d - clean).sum())
        return Feedback(z, 0 * z, np.zeros(BATCH, np.int8), stream.d)

    def regrets(self, models: list[Model], events: int) -> list[Regret]:
        """Teach the models up to this many events, and solve."""
        while models[0].events < events:
            batch = self.batch()
            for model in models:
                model.learn(batch)
        results = (job.run() for model in models if (job := model.regret_job()))
        return [result.lifetime for result in results if result.lifetime]


def _row(labels: str, found: np.ndarray) -> None:
    """One row of a table, from an array of seeds by columns."""
    cells = [f"{column.min():.2f} to {column.max():.2f}" for column in found.T]
    print(f"| {labels} | {' | '.join(cells)} |", flush=True)


def sample(seeds: int) -> None:
    """The two estimates from a sample over the exact regret, at 32 features."""
    print("| Events | Lower ÷ true | Upper ÷ true |\n|--:|--:|--:|")
    counts, found = (50_000, 100_000, 200_000, 1_000_000), []
    for seed in range(seeds):
        stream = Planted(32, seed)
        models = [Model(32, ModelOptions(refit=False, regret_exact_dim=32)), Model(32, ONE)]
        solved = [stream.regrets(models, count) for count in counts]
        found.append([[ours.lower / true.upper, ours.upper / true.upper] for true, ours in solved])
    for place, count in enumerate(counts):
        _row(f"{count:,}", np.array(found)[:, place])


def wide(seeds: int) -> None:
    """Regret against the mean matrix, over regret against the hidden one."""
    print("| Features | Events | One model | A model per key |\n|--:|--:|--:|--:|")
    for dim, counts in WIDE.items():
        found = np.zeros((seeds, len(counts), 2))
        for seed in range(seeds):
            stream, models = Planted(dim, seed), [Model(dim, ONE), Model(dim, MANY)]
            for place, count in enumerate(counts):
                lower = np.array([regret.lower for regret in stream.regrets(models, count)])
                found[seed, place] = lower / (models[0].view().loss - stream.hidden_loss)
        for place, count in enumerate(counts):
            _row(f"{dim} | {count:,}", found[:, place])


def cost(seeds: int) -> None:
    """A model's processor time with regret over that without, taking turns on the same events."""
    print("| Features | µs an event without | Time with ÷ without |\n|--:|--:|--:|")
    warm_up()
    for dim in (8, 16, 32, 128, 384):
        found = np.zeros((seeds, 2))
        for seed in range(seeds):
            stream, models = Planted(dim, seed), [Model(dim, ONE), Model(dim, OFF)]
            for _ in range(TIMED // BATCH):
                batch = stream.batch()
                for place, model in enumerate(models):
                    start = time.process_time()
                    model.learn(batch)
                    found[seed, place] += time.process_time() - start
        _row(f"{dim} | {found[:, 1].min() / TIMED * 1e6:.2g}", found[:, :1] / found[:, 1:])


def main() -> None:
    tables = {table.__name__: table for table in (sample, wide, cost)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="default: all")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each stream (default 3)")
    options = parser.parse_args()
    if options.seeds < 1 or not set(options.tables) <= set(tables):
        parser.error(f"--seeds must be 1 or more, and each table one of: {', '.join(tables)}")
    with threadpool_limits(1):
        for name in options.tables or tables:
            tables[name](options.seeds)


if __name__ == "__main__":
    main()
