"""What each mechanism of the `auto` rule earns: the loss without it, over the loss with it.

    python -m tools.bench.ablation [--data DIR] [--seeds N] [--worst N] [MECHANISM ...]

The learner has no switches. This compiles one copy of its loop in which each mechanism's kernel
can give way to a stand-in, and patches the parts that are plain Python.
"""

import argparse
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from llvmlite import ir
from numba import njit, types

from oml.core.native.intrinsics import intrinsic
from oml.core.native.jit import Deferred, kernel
from oml.core.online import logdet, priors, update
from oml.core.online.auto import (
    averaging,
    drift,
    inequalities,
    revival,
    scales,
    screening,
    spikes,
    step,
    units,
    warm_up,
)
from tools.bench import quality_streams as streams
from tools.bench.quality_rivals import losses

# Each mechanism, as the name in a module that holds it and what stands in for it.
KERNELS: dict[str, tuple[Any, str, Callable[..., Any]]] = {
    "falling rate": (step, "doubt", lambda s: s.noise * step.FIRST_AGE),
    "trust region": (step, "trusted", lambda shrink: min(shrink, 1 - 1e-6)),
    "error clip": (step, "clipped", lambda s, error, usual: error),
    "outliers": (step, "outlyingness", lambda e: 0.0),
    "averaging": (averaging, "pace", lambda s, lead, block: 1.0),
    "following a lead": (averaging, "lead_of", lambda s: 0.0),
    "hastening": (averaging, "hasten", lambda s, lead, block: None),
    "gain": (averaging, "fit_gain", lambda s: None),
    "leverage": (averaging, "leverage", lambda s, e: 1.0),
    "drift alarm": (drift, "watch", lambda s, e: None),
    "rescaling": (units, "watch", lambda s, e: False),
    "shrinking": (scales, "watch", lambda s, e, features, u, row: False),
    "taming spikes": (spikes, "watch", lambda s, e, features, u, row: None),
    "late features": (scales, "note_unjoined", lambda s, features, z, t: None),
    "revival": (revival, "watch", lambda s, sums, average: None),
    "moving bounds": (inequalities, "move_bound", lambda s, kind, factor: None),
    "limiting inequalities": (inequalities, "surplus", lambda s: 0.0),
}
PLAIN: dict[str, tuple[Any, str, Any]] = {
    "forgetting": (drift, "forget", lambda space: None),
    "rebalancing": (revival, "rebalance", lambda space: None),
    "rehearsals": (logdet, "REHEARSALS", 0),
    "gradual belief": (warm_up, "BELIEF", (1, 1, 1, 1)),
    "outlying first points": (screening, "OUTLIER_POINT", np.inf),
    "outlying first targets": (screening, "OUTLIER_TARGET", 1e200),
    "first spikes": (screening, "SPIKE", 1e200),
    "doubted scales": (priors, "MOST_DOUBT", 1.0),
    "heavy tails": (priors, "HEAVIEST", 1.0),
}
NOTABLE = 0.01
_OFF = np.array([-1])  # the place in KERNELS of the mechanism that is off


@intrinsic
def _off(_: Any) -> Any:
    def build(context: Any, builder: Any, *_: Any) -> Any:
        word = ir.IntType(64)
        return builder.load(builder.inttoptr(word(_OFF.ctypes.data), word.as_pointer()))

    return types.int64(), build


def _switch(place: int, mechanism: Any, stand_in: Any) -> Any:
    def either(*arguments: Any) -> Any:
        return stand_in(*arguments) if _off() == place else mechanism(*arguments)

    return kernel(either)


def install_switches() -> None:
    """Call before anything is learned. The loop with switches never reaches the cache."""
    for place, (module, name, stand_in) in enumerate(KERNELS.values()):
        setattr(module, name, _switch(place, getattr(module, name), kernel(stand_in)))
    patch.object(update, "cached_jit", _uncached).start()


def _uncached(signature: Any, **options: Any) -> Callable[[Any], Deferred]:
    return lambda function: Deferred(lambda: njit(signature, **options)(function))


def loss_without(mechanism: str | None, stream: streams.Stream) -> float:
    """The stream's loss with one mechanism off, or with none."""
    _OFF[0] = list(KERNELS).index(mechanism) if mechanism in KERNELS else -1
    kind = np.zeros(len(stream.d), np.int8) if stream.kind is None else stream.kind
    with patch.object(*PLAIN[mechanism]) if mechanism in PLAIN else nullcontext():
        predicted = logdet.LogDet(stream.z.shape[1]).learn(stream.z, stream.d, kind)[0]
    return float(losses(stream, predicted).sum())


def _shown(found: tuple[float, str]) -> str:
    ratio, stream = found
    return f"{stream}: {ratio:.3g}" if ratio < 999 else f"{stream}: > 1,000"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mechanisms", nargs="*", metavar="MECHANISM", help="default: all")
    parser.add_argument("--data", type=Path, metavar="DIR", help="add the real streams")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each stream (default 3)")
    parser.add_argument("--worst", type=int, default=2, metavar="N", help="streams to name (2)")
    options, known = parser.parse_args(), [*KERNELS, *PLAIN]
    if options.seeds < 1 or not set(options.mechanisms) <= set(known):
        parser.error(f"--seeds must be 1 or more, and each mechanism one of: {', '.join(known)}")
    makers = streams.STEADY | streams.ROUGH | streams.MISHAPS
    makers |= streams.real(options.data) if options.data else {}
    runs = {
        name: [make(streams.generator(name, seed)) for seed in range(options.seeds)]
        for name, make in makers.items()
    }
    install_switches()

    def log_losses(mechanism: str | None) -> np.ndarray:
        found = [[loss_without(mechanism, stream) for stream in each] for each in runs.values()]
        return np.log(found).mean(axis=1)

    whole = log_losses(None)
    print("| Without | Geometric mean | Worst streams | Best stream |\n|---|--:|---|---|")
    for mechanism in options.mechanisms or known:
        change = log_losses(mechanism) - whole
        ranked = sorted(zip(np.exp(change), runs, strict=True), reverse=True)
        worse = [each for each in ranked if each[0] > 1 + NOTABLE][: options.worst]
        better = [each for each in ranked[-1:] if each[0] < 1 - NOTABLE]
        cells = " | ".join("; ".join(map(_shown, some)) for some in (worse, better))
        print(f"| {mechanism} | {np.exp(change.mean()):.3f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
