"""Models are saved in packs: files that hold one after another, each with its own checksums.

A snapshot writes the models that changed, and points into earlier packs for the rest. One file
for each model would make a save of thousands wait for as many syncs or requests.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from oml.storage.store import Store

PACK_BYTES = 16 << 20
"""A pack ends once it has this many. That bounds a request, and the memory for encoding."""
_SPARSE = 1 / 3
"""A pack with less than this share in use is emptied, as the budget allows."""
_MOVED_SHARE = 0.25
"""That budget, as a share of what changed. It keeps up with packs that are a fifth in use."""
_SMALL_BYTES, _MOST_SMALL = 512 << 10, 32
"""Past so many small packs they are joined, since a start makes one request for each pack."""


class Summary(NamedTuple):
    """What is known of a saved model without loading it. Its fields are a stored format."""

    events: int
    version: int
    dim: int
    changed_at: float
    """When this copy was first saved."""
    pack: str = ""
    """Within the shard's folder."""
    start: int = 0
    length: int = 0
    standing: str = "{}"
    """The model's verdict and problems, as JSON."""


Packed = tuple[str, Summary, bytes]


def write_packs(
    store: Store, folder: str, stem: str, models: Iterable[Packed]
) -> dict[str, Summary]:
    """Returns the summaries, with the place of each."""
    placed: dict[str, Summary] = {}
    held: list[bytes] = []
    number = size = 0
    for name, summary, data in models:
        pack = f"{stem}-{number}.models"
        placed[name] = summary._replace(pack=pack, start=size, length=len(data))
        held.append(data)
        size += len(data)
        if size >= PACK_BYTES:
            store.create(f"{folder}/{pack}", b"".join(held))
            held, number, size = [], number + 1, 0
    if held:
        store.create(f"{folder}/{pack}", b"".join(held))
    return placed


def read_packs(store: Store, folder: str, models: Mapping[str, Summary]) -> Iterator[Packed]:
    """With one read from each pack."""
    ordered = sorted(models, key=lambda name: (models[name].pack, models[name].start))
    for pack, group in groupby(ordered, lambda name: models[name].pack):
        names = list(group)
        first, last = models[names[0]], models[names[-1]]
        data = store.get(f"{folder}/{pack}", first.start, last.start + last.length - first.start)
        for name in names:
            start = models[name].start - first.start
            yield name, models[name], data[start : start + models[name].length]


def worth_moving(
    models: Mapping[str, Summary], sizes: Mapping[str, int], changed_bytes: int
) -> dict[str, Summary]:
    """Unchanged models to write again, so that the packs which they alone hold on to can go."""
    used: Counter[str] = Counter()
    for summary in models.values():
        used[summary.pack] += summary.length
    shares = {pack: used[pack] / size for pack, size in sizes.items() if size}
    emptied = {pack: share for pack, share in shares.items() if share < _SPARSE}
    budget, chosen = _MOVED_SHARE * changed_bytes, {}
    if len(small := [pack for pack, size in used.items() if size < _SMALL_BYTES]) > _MOST_SMALL:
        emptied = {pack: used[pack] / _SMALL_BYTES for pack in small} | emptied
        budget = max(budget, 2 * _SMALL_BYTES)
    waiting = [name for name, summary in models.items() if summary.pack in emptied]
    for name in sorted(waiting, key=lambda name: (emptied[models[name].pack], models[name].pack)):
        if (budget := budget - models[name].length) < 0:
            break
        chosen[name] = models[name]
    return chosen
