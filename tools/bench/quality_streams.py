"""Seeded streams for the quality benchmark: planted ones, and real ones from a directory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

import numpy as np

from oml.core.kinds import DISSIMILAR, EXACT, SIMILAR

EVENTS = 40_000
LABELLED = (
    "wine",
    "ionosphere",
    "segment",
    "letter",
    "iris",
    "balance-scale",
    "soybean",
    "digits-389",
)


@dataclass(frozen=True)
class Stream:
    """Differences and their targets.

    `clean` holds the targets without noise where they are known, and NaN on events that are not
    scored, such as corrupted ones. `kind` marks the events that give only a flag.
    """

    z: np.ndarray
    d: np.ndarray
    clean: np.ndarray | None = None
    kind: np.ndarray | None = None


Maker = Callable[[np.random.Generator], Stream]


def generator(name: str, seed: int) -> np.random.Generator:
    """The random numbers for one run of a named stream, the same in every benchmark."""
    return np.random.default_rng([crc32(name.encode()), seed])


def hidden_map(rng: np.random.Generator, dim: int) -> np.ndarray:
    """A random L for which LᵀL has condition number 100."""
    rotation = np.linalg.svd(rng.standard_normal((dim, dim)))[0]
    return np.logspace(0, -1, dim)[:, None] * rotation


def lengths(z: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """‖Lz‖² for each row."""
    return np.square(z @ mapping.T).sum(axis=1)


def with_noise(
    rng: np.random.Generator, z: np.ndarray, clean: np.ndarray, noise: float = 0.1
) -> Stream:
    """Targets with a relative error of `noise`, and no bias."""
    d = clean * rng.gamma(noise**-2, noise**2, len(z)) if noise else clean.copy()
    return Stream(z, d, clean)


def planted(rng: np.random.Generator, dim: int, count: int = EVENTS, noise: float = 0.1) -> Stream:
    """Normal differences under one hidden matrix."""
    z = rng.standard_normal((count, dim))
    return with_noise(rng, z, lengths(z, hidden_map(rng, dim)), noise)


def heavy_tails(rng: np.random.Generator) -> Stream:
    """Differences from Student's t with five degrees of freedom."""
    z = rng.standard_t(5, (EVENTS, 10))
    return with_noise(rng, z, lengths(z, hidden_map(rng, 10)))


def one_hot(rng: np.random.Generator) -> Stream:
    """Two categorical features of eight values each, some of them rare."""
    odds = 0.6 ** np.arange(8)
    first, second = np.eye(8)[rng.choice(8, (2, EVENTS, 2), p=odds / odds.sum())]
    z = (first - second).reshape(EVENTS, 16)
    return with_noise(rng, z, lengths(z, hidden_map(rng, 16)))


def correlated(rng: np.random.Generator) -> Stream:
    """Strongly correlated features, whose small differences matter as much as their large ones."""
    stream = planted(rng, 10)
    return replace(stream, z=stream.z @ hidden_map(rng, 10) @ hidden_map(rng, 10))


def mixed_units(rng: np.random.Generator) -> Stream:
    """Each feature in a unit of its own, over twelve orders of magnitude."""
    stream = planted(rng, 10)
    return replace(stream, z=stream.z * 10 ** rng.uniform(-6, 6, 10))


def _blend(rng: np.random.Generator, maps: list[np.ndarray], share: np.ndarray) -> Stream:
    z = rng.standard_normal((EVENTS, 10))
    return with_noise(rng, z, (1 - share) * lengths(z, maps[0]) + share * lengths(z, maps[1]))


def sudden_drift(rng: np.random.Generator) -> Stream:
    """Another hidden matrix from halfway."""
    return _blend(rng, [hidden_map(rng, 10) for _ in "ab"], np.arange(EVENTS) >= EVENTS // 2)


def slow_drift(rng: np.random.Generator) -> Stream:
    """One hidden matrix turns into another over the whole stream."""
    return _blend(rng, [hidden_map(rng, 10) for _ in "ab"], np.linspace(0, 1, EVENTS))


def switch(rng: np.random.Generator) -> Stream:
    """Three features of ten matter, and from halfway three others."""
    return _blend(rng, [np.eye(10)[:3], np.eye(10)[3:6]], np.arange(EVENTS) >= EVENTS // 2)


def _corrupted(rng: np.random.Generator, places: np.ndarray) -> Stream:
    """By turns a whole point, a target and a single value are far too large."""
    stream = planted(rng, 10)
    assert stream.clean is not None
    stream.z[places[0::3]] *= 1e4
    stream.d[places[1::3]] *= 1e5
    stream.z[places[2::3], rng.integers(10, size=len(places) // 3)] = 1e4
    stream.clean[places] = np.nan
    return stream


def outliers(rng: np.random.Generator) -> Stream:
    """One event in 100 is corrupted."""
    return _corrupted(rng, rng.permutation(EVENTS)[: EVENTS // 100])


def dirty_start(rng: np.random.Generator) -> Stream:
    """The first three events are corrupted."""
    return _corrupted(rng, np.arange(3))


def late_feature(rng: np.random.Generator) -> Stream:
    """One feature, in a unit of its own, does not differ during the first 1,000 events."""
    z = rng.standard_normal((EVENTS, 10))
    z[:1000, 4] = 0
    stream = with_noise(rng, z, lengths(z, hidden_map(rng, 10)))
    z[:, 4] *= 1e5
    return stream


def new_units(
    rng: np.random.Generator, z_unit: float | list[float] = 1.0, d_unit: float = 1.0
) -> Stream:
    """Other units from halfway. Scoring starts 1,000 events later."""
    stream, half = planted(rng, 10), EVENTS // 2
    assert stream.clean is not None
    stream.z[half:] *= z_unit
    stream.d[half:] *= d_unit
    stream.clean[half:] *= d_unit
    stream.clean[: half + 1000] = np.nan
    return stream


def first_events(rng: np.random.Generator) -> Stream:
    """200 events, after enough empty ones that the warm-up is scored too."""
    stream = planted(rng, 10, 264)
    stream.z[:64] = stream.d[:64] = 0
    return stream


def burst(rng: np.random.Generator) -> Stream:
    """100 targets in a row are 300 times too large."""
    stream = planted(rng, 10)
    assert stream.clean is not None
    stream.d[5000:5100] *= 300
    stream.clean[5000:5100] = np.nan
    return stream


def false_zeros(rng: np.random.Generator) -> Stream:
    """One target in 100 is missing, and is sent as 0."""
    stream = planted(rng, 10)
    assert stream.clean is not None
    missing = rng.random(EVENTS) < 0.01
    stream.d[missing], stream.clean[missing] = 0, np.nan
    return stream


def spikes(rng: np.random.Generator, places: list[int]) -> Stream:
    """One feature has a huge value in these events."""
    stream = planted(rng, 10)
    assert stream.clean is not None
    stream.z[places, 2] = 1e5
    stream.clean[places] = np.nan
    return stream


def nearly_zero(rng: np.random.Generator, fading: bool) -> Stream:
    """The last feature is tiny but for one event in 300, or fades over orders of magnitude."""
    z = rng.normal(size=(EVENTS, 8))
    z[:, -1] *= np.exp(-(rng.exponential(3000, EVENTS) ** 0.5)) if fading else 1e-6
    z[600::300, -1] = 1
    stream = with_noise(rng, z, lengths(z, hidden_map(rng, 8)))
    assert stream.clean is not None
    stream.clean[600] = np.nan  # nothing could have foretold the first
    return stream


def flags(rng: np.random.Generator, every: int, flipped: float) -> Stream:
    """One event in `every` has a d. The rest say if it is among the lowest tenth, some wrongly."""
    stream = planted(rng, 10)
    assert stream.clean is not None
    similar = (stream.clean < np.quantile(stream.clean, 0.1)) ^ (rng.random(EVENTS) < flipped)
    kind = np.where(similar, SIMILAR, DISSIMILAR).astype(np.int8)
    kind[::every] = EXACT
    return replace(stream, kind=kind)


STEADY: dict[str, Maker] = {
    "planted, 4 features": lambda rng: planted(rng, 4),
    "planted, 16": lambda rng: planted(rng, 16),
    "planted, 40": lambda rng: planted(rng, 40),
    "planted, 16, 50% noise": lambda rng: planted(rng, 16, noise=0.5),
    "planted, 16, 2% noise": lambda rng: planted(rng, 16, noise=0.02),
    "heavy tails": heavy_tails,
    "one-hot": one_hot,
    "correlated": correlated,
}
ROUGH: dict[str, Maker] = {
    "mixed units": mixed_units,
    "sudden drift": sudden_drift,
    "slow drift": slow_drift,
    "switch of features": switch,
    "outliers": outliers,
    "dirty start": dirty_start,
    "late feature": late_feature,
}
MISHAPS: dict[str, Maker] = {
    "d in a smaller unit": lambda rng: new_units(rng, d_unit=1e9),
    "d in a larger unit": lambda rng: new_units(rng, d_unit=1e-6),
    "points in a new unit": lambda rng: new_units(rng, z_unit=1e5),
    "a feature 30 times larger": lambda rng: new_units(rng, [30.0] + [1] * 9),
    "a feature 10,000 times larger": lambda rng: new_units(rng, [1e4] + [1] * 9),
    "a feature 1,000 times smaller": lambda rng: new_units(rng, [1e-3] + [1] * 9),
    "the first 200 events": first_events,
    "one outlier in ten": lambda rng: _corrupted(rng, rng.permutation(EVENTS)[:3999]),
    "no noise": lambda rng: planted(rng, 10, noise=0),
    "burst of garbage": burst,
    "false zeros": false_zeros,
    "one early spike": lambda rng: spikes(rng, [9]),
    "two early spikes": lambda rng: spikes(rng, [3, 9]),
    "a feature that is nearly always zero": lambda rng: nearly_zero(rng, fading=False),
    "a feature that fades to zero": lambda rng: nearly_zero(rng, fading=True),
    "flags among targets": lambda rng: flags(rng, 2, 0.0),
    "noisy flags, few targets": lambda rng: flags(rng, 10, 0.05),
}


def real(directory: Path) -> dict[str, Maker]:
    """The streams whose CSV files are in `directory`."""

    def measured(name: str, dim: int) -> Maker:
        """Rows of two points and their distance, shuffled."""
        columns = range(2 * dim + 1)
        rows = np.loadtxt(directory / f"{name}.csv", delimiter=",", skiprows=1, usecols=columns)

        def make(rng: np.random.Generator) -> Stream:
            order = rows[rng.permutation(len(rows))]
            return Stream(order[:, :dim] - order[:, dim:-1], order[:, -1] ** 2)

        return make

    def labelled(name: str) -> Maker:
        """Random pairs of labelled rows: d is 1 within a class and 10 across classes."""
        cells = np.loadtxt(directory / f"{name}.csv", str, delimiter=",", skiprows=1)
        points, labels = cells[:, :-1].astype(float), cells[:, -1]

        def make(rng: np.random.Generator) -> Stream:
            left, right = rng.integers(len(cells), size=(2, EVENTS))
            return Stream(points[left] - points[right], 1.0 + 9 * (labels[left] != labels[right]))

        return make

    present = {path.stem for path in directory.glob("*.csv")}
    widths = {"trips": 2, "colour": 3}
    return {name: measured(name, dim) for name, dim in widths.items() if name in present} | {
        name: labelled(name) for name in LABELLED if name in present
    }
