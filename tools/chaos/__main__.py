"""Run instances through seeded faults, then audit what they left.

    .venv/bin/python -m tools.chaos --faults 150 --stream keys --store s3 --seed 0

The broker, the S3 server and the kills are real. `keys` has a model per key and every kind of
feedback; `search` has pages, their clicks in another partition, and vectors on a topic. The seed
fixes the events and the order of the faults, not their timing. A run mostly waits, so several with
different seeds can share a machine.
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from tools.chaos.fleet import FAULTS
from tools.chaos.run import STREAMS, run_chaos
from tools.harness import BrokerProcess
from tools.object_store_harness import ObjectStoreProcess


def _within(plan: list[str], seconds: float) -> Iterator[str]:
    """Counted from the first fault."""
    end = time.monotonic() + seconds
    yield from itertools.takewhile(lambda _: time.monotonic() < end, plan)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=30)
    parser.add_argument("--stream", choices=STREAMS, default="keys")
    parser.add_argument("--store", choices=["folder", "s3"], default="folder")
    parser.add_argument("--refit", action="store_true", help="leave refits on; skip the matrices")
    parser.add_argument("--minutes", type=float, help="inflict no more faults after this long")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep logs and state in a new DIR")
    given = parser.parse_args()
    plan = list(itertools.islice(itertools.cycle(FAULTS), given.faults))
    random.Random(given.seed).shuffle(plan)
    in_time = _within(plan, 60 * (given.minutes or float("inf")))
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="oml-chaos-"))
        folder, server = (given.keep or Path(scratch)).resolve(), None
        broker = stack.enter_context(BrokerProcess(folder / "kafka"))
        if given.store == "s3":
            server = stack.enter_context(ObjectStoreProcess(folder / "s3"))
        outcome = run_chaos(broker, server, folder, given.seed, in_time, given.stream, given.refit)
    print(f"{len(outcome.faults)} faults: {dict(Counter(outcome.faults))}\n{outcome.summary}")
    print("\n".join(outcome.problems) or "Nothing was lost or learned twice.")
    return bool(outcome.problems)


if __name__ == "__main__":
    sys.exit(main())
