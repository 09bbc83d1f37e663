"""What each kind of feedback gains, when it is simulated from class labels, and what that costs.

    python -m tools.bench.ranking [PART ...] [--data DIR] [--seed N]

Without DIR only synthetic catalogues are measured. It may hold embeddings by all-MiniLM-L6-v2, and
tables from the UCI repository with a header and the label last:

clinc150.npz, banking77.npz  `vectors` and `label` (Larson et al. 2019; Casanueva et al. 2020)
sick.npz                     `x`, `y`, `score` and `split` (Marelli et al. 2014)
letter.csv, segment.csv      Slate 1991; UMass Vision Group 1990
soybean.csv, ionosphere.csv  Michalski and Chilausky 1980; Sigillito et al. 1989
digits-389.csv, wine.csv     Alpaydin and Alimoglu 1998; Forina et al.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from oml import OnlineMetric
from oml.core.feedback import Feedback
from oml.core.kinds import SCORE
from oml.core.ranking import Ranker
from tools.bench.ranking_tasks import USEFUL, USELESS, Catalogue, Giver, catalogues, synthetic

EVENTS = 5000
WITHOUT: dict[str, dict[str, object]] = {
    "Nothing": {},
    "The block's other points as rivals": {"candidate.picking": lambda _, table: 0 * table},
    "Extra odds for a triplet's far point": {"candidate.FAR_ODDS": 1.0},
    "The order of pairs": {"candidate.PAIR_WEIGHT": 0.0},
    "The discount on hopeless feedback": {"candidate.HOPELESS": 1e-9},
    "The pull on close pairs": {"candidate.PULL": 0.0},
    "Even lengths": {"candidate.EVENNESS": 0.0},
    "The return to the base": {"candidate.RETURN": 0.0},
    "Averaging": {"candidate.AVERAGED": 0.0},
    "Rehearsal of labelled points": {"intake.REHEARSED": 0},
    "The limit on how far trust reaches": {"trust.Trust._reach": lambda _: 1.0},
    "Trust (the candidate is always served)": {
        "trust.Trust._settle": lambda self, *_: self.__dict__.update(share=1.0, rows=10**6)
    },
}


def learned(feedback: Feedback) -> Ranker:
    ranker = Ranker(feedback.dim)
    ranker.learn(feedback)
    return ranker


def gain(catalogue: Catalogue, give: Giver, seed: int) -> float:
    feedback = give(catalogue, EVENTS, np.random.default_rng(seed))
    return catalogue.gain(learned(feedback).metric().components_)


def head(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}")


def row(name: str, cells: Iterable[object]) -> None:
    print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)


def gains(data: Path | None, seed: int) -> None:
    """The gain in nDCG@10 from each kind of feedback, and the least from the useless kinds."""
    head("Catalogue, features", "Base", *USEFUL, "Useless, at worst")
    for name, catalogue in catalogues(data, seed):
        useful = [gain(catalogue, give, seed) for give in USEFUL.values()]
        worst = min(gain(catalogue, give, seed) for give in USELESS.values())
        row(name, [f"{catalogue.base_score:.1f}", *(f"{g:+.1f}" for g in [*useful, worst])])


def ablation(data: Path | None, seed: int) -> None:
    """The mean gain from useful feedback, and the least from any, with one mechanism left out."""
    chosen = ("Synthetic, 32", "clinc150, 384", "letter, 16", "segment, 18")
    some = [catalogue for name, catalogue in catalogues(data, seed) if name in chosen]
    head("Left out", *USEFUL, "Useless, at worst")
    for name, changes in WITHOUT.items():
        patches = [mock.patch(f"oml.core.ranking.{what}", new) for what, new in changes.items()]
        for patch in patches:
            patch.start()
        useful = [np.mean([gain(c, give, seed) for c in some]) for give in USEFUL.values()]
        cells = [f"{mean:+.1f}" for mean in useful] + ["–"]
        if name == "Nothing" or "trust" in name.lower():
            cells[-1] = f"{min(gain(c, g, seed) for c in some for g in USELESS.values()):+.1f}"
        mock.patch.stopall()
        row(name, cells)


def positions(data: Path | None, seed: int) -> None:
    """Useful clicks as attention falls down the page."""
    found = dict(catalogues(data, seed))
    catalogue = found.get("clinc150, 384", found["Synthetic, 32"])
    head("Chance that position k is looked at", "nDCG@10", "Verdict")
    for name, fall in (("1", 0.0), ("1/√k", 0.5), ("1/k", 1.0)):
        ranker = learned(catalogue.pages(2 * EVENTS, np.random.default_rng(seed), 0.8, 0.05, fall))
        gained, verdict = catalogue.gain(ranker.metric().components_), ranker.verdict()
        row(name, [f"{gained:+.1f}", f"`{verdict.name}`, {100 * verdict.gain:+.1f}"])


def verdicts(data: Path | None, seed: int, runs: int = 40) -> None:
    """How often useless feedback is ever called better, looking after every 50 events."""
    head("Feedback", "Runs", "Ever `better`", "Ends `no_better`", "Least gain at the end")
    some = [synthetic(32, seed + run) for run in range(runs)]
    for name, give in USELESS.items():
        fooled, ended, least = 0, 0, np.inf
        for run, catalogue in enumerate(some):
            feedback = give(catalogue, EVENTS, np.random.default_rng([seed, run]))
            ranker, names = Ranker(feedback.dim), []
            for start in range(0, len(feedback), 50):
                ranker.learn(feedback[start : start + 50])
                names.append(ranker.verdict().name)
            fooled, ended = fooled + ("better" in names), ended + (names[-1] == "no_better")
            least = min(least, catalogue.gain(ranker.metric().components_))
        row(name, [runs, fooled, ended, f"{least:+.1f}"])


def sick(data: Path | None, seed: int) -> None:
    """Spearman's correlation on SICK's test pairs, after one pass over its training scores."""
    if data is None:
        return
    with np.load(data / "sick.npz") as saved:
        x, y, score = (saved[name].astype(float) for name in ("x", "y", "score"))
        train, test = (np.flatnonzero(saved["split"] == name) for name in ("train", "test"))
    head("Order of training pairs", "Cosine", "Learned")
    for name, rows in (
        ("As given", train),
        ("Shuffled", np.random.default_rng(seed).permutation(train)),
    ):
        ranker = learned(
            Feedback(x[rows], y[rows], np.full(len(rows), SCORE, np.int8), score[rows])
        )
        distances = (m.squared_distance(x[test], y[test]) for m in (ranker.base(), ranker.metric()))
        row(name, (f"{spearmanr(-each, score[test]).statistic:.3f}" for each in distances))


def speed(data: Path | None, seed: int) -> None:
    """CPU time at 384 features once under way, beside that of events with a d."""
    catalogue, rng = synthetic(384, seed), np.random.default_rng(seed)
    x, y = catalogue.items[rng.integers(len(catalogue.items), size=(2, 2 * EVENTS))]
    d, metric = (x - y) ** 2 @ rng.random(384), OnlineMetric(384)
    metric.learn_pairs(x[:EVENTS], y[:EVENTS], d[:EVENTS])
    unit = seconds(metric.learn_pairs, x[EVENTS:], y[EVENTS:], d[EVENTS:]) / EVENTS
    head("Events", "µs each", "Rate, as a share of d's")
    row("With a d", [f"{1e6 * unit:.0f}", 1])
    streams = {name: give(catalogue, 2 * EVENTS, rng) for name, give in USEFUL.items()}
    streams["Triplets"] = Feedback.triplets(x, y, y[::-1])
    streams["Labels"] = Feedback.labelled(x + 1e-3 * y, rng.integers(60, size=len(x)).tolist())
    del streams["Sorted labels"]
    for name, feedback in streams.items():
        learner = Ranker(384)
        learner.learn(feedback[:EVENTS])
        each = seconds(learner.learn, feedback[EVENTS:]) / EVENTS
        row(name, [f"{1e6 * each:.0f}", f"{unit / each:.2f}"])
    if problem := learner.refit():
        print(f"\nA refit takes {seconds(problem.trial):.2f} s.")


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


PARTS = {part.__name__: part for part in (gains, ablation, positions, verdicts, sick, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    with threadpool_limits(1):
        for name in options.parts or PARTS:
            PARTS[name](options.data, options.seed)


if __name__ == "__main__":
    main()
