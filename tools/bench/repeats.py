"""What repeated events cost the `auto` rule: python -m tools.bench.repeats [--seeds N]

The error is that of the last matrix on new pairs, as a share of their true squared distances. On
small sets of points, where events recur by chance, the figure is the loss of the predictions.
"""

import argparse
from collections.abc import Callable
from unittest.mock import patch

import numpy as np

from oml.core.online.logdet import LogDet
from oml.core.online.repeats import Repeats
from tools.bench.quality_streams import Stream, generator, hidden_map, lengths, planted, with_noise

EVENTS = 5_000
Pattern = Callable[[np.random.Generator, int], np.ndarray]
"""The places of the events that are sent, given how many different ones there are."""


def retried(size: int, times: int) -> Pattern:
    """Each batch is sent several times. Batches of one are repeats in a row."""
    return lambda _, count: np.tile(np.arange(count).reshape(-1, size), times).ravel()


def hot(pairs: int, times: int) -> Pattern:
    """One event in `times` is new, and the others are drawn from a few."""

    def places(rng: np.random.Generator, count: int) -> np.ndarray:
        sent = rng.choice(rng.permutation(count)[:pairs], count * times)
        sent[::times] = np.arange(count)
        return sent

    return places


def zipf(rng: np.random.Generator, count: int) -> np.ndarray:
    """The k-th most popular event comes 1/k as often as the first."""
    odds = 1 / np.arange(1, count + 1)
    return rng.choice(count, 40 * count, p=odds / odds.sum())


PATTERNS: dict[str, Pattern] = {
    "once each": retried(1, 1),
    "10 times in a row": retried(1, 10),
    "200 times in a row": retried(1, 200),
    "batches of 10, 200 times": retried(10, 200),
    "batches of 100, 10 times": retried(100, 10),
    "batches of 100, 200 times": retried(100, 200),
    "batches of 1,000, 10 times": retried(1000, 10),
    "5 hot pairs, 90% of events": hot(5, 10),
    "50 hot pairs, 99% of events": hot(50, 100),
    "500 hot pairs, 90% of events": hot(500, 10),
    "Zipf's law": zipf,
}


def error_after(pattern: Pattern, dim: int, seed: int, count: int = EVENTS) -> float:
    """The root mean square relative error on new pairs."""
    rng = generator("repeats", seed)
    stream = planted(rng, dim, count + 2000)
    assert stream.clean is not None
    sent, learner = pattern(rng, count), LogDet(dim)
    learner.learn(stream.z[sent], stream.d[sent], np.zeros(len(sent), np.int8))
    predicted = learner.metric().squared_distance(stream.z[count:], np.zeros(dim))
    return float(np.sqrt(np.mean((predicted / stream.clean[count:] - 1) ** 2)))


def small_set(
    rng: np.random.Generator, points: int, skew: float, answers: str, count: int = 20_000
) -> Stream:
    """Pairs of a few points, whose d is "fixed" for each pair, "noisy", or one of "two" values."""
    odds = np.arange(1.0, points + 1) ** -skew
    left, right = rng.choice(points, (2, count), p=odds / odds.sum())
    places = rng.standard_normal((points, 4))
    z = places[left] - places[right]
    clean = lengths(z, hidden_map(rng, 4))
    if answers == "noisy":
        return with_noise(rng, z, clean)
    if answers == "two":
        return Stream(z, clean * np.where(rng.random(count) < 0.1, 3.0, 1.0))
    return Stream(z, clean * rng.gamma(100, 0.01, (points, points))[left, right])


def loss_on(stream: Stream) -> float:
    predicted = LogDet(4).learn(stream.z, stream.d, np.zeros(len(stream.d), np.int8))[0]
    return float(np.square(predicted - stream.d)[500:].sum())


def both_ways(measure: Callable[..., float], *arguments: object) -> tuple[float, float]:
    """A figure with repeats told apart, and with every event taken as new."""
    with patch.object(Repeats, "mark"):
        blind = measure(*arguments)
    return measure(*arguments), blind


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="runs of each stream (default 3)")
    seeds = range(parser.parse_args().seeds)
    print("| Events sent | 8 features | if all were learned | 16 features | if all were learned |")
    print("|---|--:|--:|--:|--:|")
    for name, pattern in PATTERNS.items():
        found = [[both_ways(error_after, pattern, dim, seed) for dim in (8, 16)] for seed in seeds]
        print(f"| {name} | {' | '.join(f'{x:.1%}' for x in np.mean(found, axis=0).flat)} |")
    print("\nLoss on a small set of points, over the loss if all events were learned:")
    for points in (3, 8, 30, 100):
        for skew in (0.0, 1.0):
            for answers in ("fixed", "noisy", "two"):
                sets = (small_set(generator("set", seed), points, skew, answers) for seed in seeds)
                ours, blind = np.sum([both_ways(loss_on, stream) for stream in sets], axis=0)
                print(f"{points} points, skew {skew:g}, {answers} d: {ours / blind:.3f}")


if __name__ == "__main__":
    main()
