"""Models are saved in packs: files that hold one after another, each with its own checksums.

A snapshot writes the models that changed, and points into earlier packs for the rest. One file
for each model would make a save of thousands wait for as many syncs or requests.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from oml.storage.base import Store

PACK_BYTES = 16 << 20
"""A pack ends once it has this many. That bounds a request, and the memory for encoding."""
_SPARSE = 1 / 3
"""A pack with less than this share in use is emptied, as the budget allows."""
_MOVED_SHARE = 0.25
"""That budget, as a share of what changed. It keeps up with packs that are a fifth in use."""
_SMALL_BYTES, _MOST_SMALL = 512 << 10, 32
"""Past so many small packs they are joined, since a start makes one request for each pack."""


class Extent(NamedTuple):
    pack: str
    """Within the shard's folder."""
    start: int
    length: int


class Summary(NamedTuple):
    """What is known of a saved model without loading it. Its fields are a stored format."""

    events: int
    version: int
    dim: int
    changed_at: float
    """When this copy was first saved."""
    status: str = "{}"
    """The model's verdict and problems, as JSON."""
    parts: tuple[Extent | bytes, ...] = ()
    """The whole model, and then any patches to it: each as its place, or as the bytes."""

    @property
    def extents(self) -> list[Extent]:
        return [part for part in self.parts if isinstance(part, Extent)]

    @property
    def packed_bytes(self) -> int:
        return sum(extent.length for extent in self.extents)


def packs_of(models: Iterable[Summary]) -> set[str]:
    return {extent.pack for summary in models for extent in summary.extents}


def write_packs(
    store: Store, folder: str, stem: str, models: Iterable[tuple[str, Summary]]
) -> dict[str, Summary]:
    """Writes the parts that are bytes. Returns the summaries, with places for those."""
    placed: dict[str, Summary] = {}
    held: list[bytes] = []
    number = size = 0
    for name, summary in models:
        pack, parts = f"{stem}-{number}.models", list(summary.parts)
        for at, part in enumerate(summary.parts):
            if isinstance(part, bytes):
                parts[at] = Extent(pack, size, len(part))
                held.append(part)
                size += len(part)
        placed[name] = summary._replace(parts=tuple(parts))
        if size >= PACK_BYTES:
            store.create(f"{folder}/{pack}", b"".join(held))
            held, number, size = [], number + 1, 0
    if held:
        store.create(f"{folder}/{pack}", b"".join(held))
    return placed


def read_packs(
    store: Store, folder: str, models: Mapping[str, Summary]
) -> Iterator[tuple[str, list[bytes]]]:
    """Each model's parts, as soon as all are there, with one read from each pack."""
    wanted: defaultdict[str, dict[Extent, str]] = defaultdict(dict)
    found: dict[Extent, bytes] = {}

    def parts_of(name: str) -> list[bytes]:
        return [each if isinstance(each, bytes) else found.pop(each) for each in models[name].parts]

    for name, summary in models.items():
        for extent in summary.extents:
            wanted[extent.pack][extent] = name
        if not summary.extents:
            yield name, parts_of(name)
    for pack, owners in sorted(wanted.items()):
        first, last = min(owners), max(owners)
        data = store.get(f"{folder}/{pack}", first.start, last.start + last.length - first.start)
        for extent, name in owners.items():
            start = extent.start - first.start
            found[extent] = data[start : start + extent.length]
            if all(each in found for each in models[name].extents):
                yield name, parts_of(name)


def worth_moving(
    kept: Mapping[str, Summary], sizes: Mapping[str, int], changed: list[Summary], new_bytes: int
) -> dict[str, Summary]:
    """Unchanged models to write again, so that the packs which they alone hold on to can go."""
    used: Counter[str] = Counter()
    for summary in [*kept.values(), *changed]:
        for extent in summary.extents:
            used[extent.pack] += extent.length
    shares = {pack: used[pack] / size for pack, size in sizes.items() if size}
    emptied = {pack: share for pack, share in shares.items() if share < _SPARSE}
    budget, chosen = _MOVED_SHARE * new_bytes, {}
    if len(small := [pack for pack, size in used.items() if size < _SMALL_BYTES]) > _MOST_SMALL:
        emptied = {pack: used[pack] / _SMALL_BYTES for pack in small} | emptied
        budget = max(budget, 2 * _SMALL_BYTES)
    waiting = sorted(
        (emptied[extent.pack], extent.pack, name)
        for name, summary in kept.items()
        for extent in summary.extents
        if extent.pack in emptied
    )
    for name in dict.fromkeys(name for *_, name in waiting):
        if kept[name].packed_bytes <= budget:
            budget -= kept[name].packed_bytes
            chosen[name] = kept[name]
    return chosen
