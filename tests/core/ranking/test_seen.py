"""The memory of fingerprints, against a set."""

import numpy as np

from oml.core.prints import scrambled
from oml.core.ranking.seen import Seen


def test_nothing_is_new_twice_and_few_new_ones_are_missed_through_growth_and_restores():
    rng, seen, known, found = np.random.default_rng(0), Seen(1 << 20), set(), 0
    for _ in range(100):
        numbers = rng.integers(30_000, size=400)
        new = numbers[seen.add(scrambled(numbers))].tolist()
        assert len(set(new) - known) == len(new)
        known, found = known | set(numbers.tolist()), found + len(new)
        seen = Seen.from_state(seen.state())
    assert len(seen.state()["ends"]) == 3
    assert found > 0.9 * len(known)


def test_it_stays_within_its_bytes_by_forgetting_the_oldest():
    seen, prints = Seen(1 << 14), scrambled(np.arange(50_000))
    for part in np.split(prints, 100):
        seen.add(part)
        assert seen.state()["bits"].nbytes <= 1 << 14
    assert not seen.add(prints[-4000:]).any()
    assert seen.add(prints[:1000]).mean() > 0.9
