"""The vectors that ids stand for. One thread writes; any thread or process reads, with no lock.

That is safe because the writer fills a row before it points to it, builds a new hash table beside
the old one, and leaves a deleted row alone for a while. A reader that meets a correction as it is
written gets a blend of that item's old and new vector, once.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from oml.core.ids import NO_ID, id_texts, text_codes
from oml.features.shared import SharedBytes

BLOCK_ROWS = 4096
_RESTING_ROWS = 1024
"""A deleted row is used again only once so many more have been deleted."""
_ROW = np.dtype(
    [("code", "u8"), ("stamp", "u8"), ("name_at", "i8"), ("name_size", "i4"), ("name_room", "i4")]
)
# The header's fields. Those that must change together share one number.
_DIM, _ROWS, _ITEMS, _ZEROS, _VERSION, _NAME_BYTES, _TABLE, _LAYOUT = range(8)
_HEADER_BYTES = 64
_FEW_CODES, _PROBES = 256, np.arange(8)[:, None]


class Catalogue:
    """Vectors in the type that they came in, with their ids and about 60 bytes more for each.

    >>> from oml.core.ids import id_codes
    >>> items = Catalogue()
    >>> items.put(["oak", 7], np.array([[1.0, 2.0], [3.0, 4.0]]))
    >>> rows = items.rows(id_codes(["7", "ash"]))
    >>> rows.tolist(), items.take(rows[:1]).tolist(), items.names(rows[:1])
    ([1, -1], [[3.0, 4.0]], ['7'])
    """

    def __init__(self, fds: Sequence[int] | None = None) -> None:
        self._parts = [SharedBytes(fd) for fd in fds or [None] * 4]  # type: ignore[list-item]
        self._index, self._rows, self._vectors, self._names = self._parts
        if fds is None:
            self._index.reserve(_HEADER_BYTES)
        self._header = self._index.view(np.int64, 8)
        self._free: deque[int] = deque()
        self._used_slots = 0

    @classmethod
    def attach(cls, fds: Sequence[int]) -> Self:
        """Read the catalogue whose `fds` this process has been given."""
        return cls(fds)

    @property
    def fds(self) -> list[int]:
        return [part.fd for part in self._parts]

    @property
    def dim(self) -> int:
        """0 until it has had a vector."""
        return int(self._header[_DIM])

    @property
    def version(self) -> int:
        """Rises with every change."""
        return int(self._header[_VERSION])

    @property
    def zeros(self) -> int:
        """How many of its vectors are all zero."""
        return int(self._header[_ZEROS])

    @property
    def capacity(self) -> int:
        """Every row is below this."""
        return int(self._header[_ROWS])

    def __len__(self) -> int:
        return int(self._header[_ITEMS])

    def rows(self, codes: np.ndarray) -> np.ndarray:
        """The row of each of `id_codes`, or −1."""
        if not len(table := self._table()):
            return np.full(len(codes), -1)
        slots = _first_slots(codes, table)
        if len(codes) <= _FEW_CODES and codes.all():  # one round, if that settles them all
            found = table.take(slots + _PROBES, mode="wrap").astype(np.intp) - 1
            hits = np.where(self._about()["code"][found] == codes, found, -1).max(axis=0)
            if hits.min(initial=0) >= 0 or (found[:, hits < 0].min(axis=0) < 0).all():
                return hits
        rows, places = np.full(len(codes), -1), np.arange(len(codes))
        while len(places):
            found = table[slots] - 1
            is_taken = found >= 0
            is_it = self._about()["code"][found] == codes
            rows[places[is_it]] = found[is_it]
            go_on = (is_taken > is_it).nonzero()[0]
            places, codes, slots = places[go_on], codes[go_on], (slots[go_on] + 1) % len(table)
        rows[self._about()["code"][rows] == NO_ID] = -1
        return rows

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Their vectors as a new array, of float32 if that holds them exactly."""
        vectors = self._matrix().take(rows, axis=0)
        return vectors.astype(np.result_type(vectors, np.float32), copy=False)

    def codes(self, rows: np.ndarray) -> np.ndarray:
        return self._about()["code"][rows]

    def stamps(self, rows: np.ndarray) -> np.ndarray:
        """The `version` at which each row was last written, which is never 0."""
        return self._about()["stamp"][rows]

    def names(self, rows: np.ndarray) -> list[str]:
        about = self._about()[rows]
        text = self._names.view(np.uint8, int(self._header[_NAME_BYTES])).data
        spans = zip(about["name_at"].tolist(), about["name_size"].tolist(), strict=True)
        return [str(text[at : at + size], "utf-8", "replace") for at, size in spans]

    def held(self) -> np.ndarray:
        """The rows that hold an item."""
        return np.flatnonzero(self._about()["code"])

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All rows and their vectors, a few thousand at a time."""
        held = self.held()
        for start in range(0, len(held), BLOCK_ROWS):
            yield (rows := held[start : start + BLOCK_ROWS]), self.take(rows)

    def sample_rows(self, count: int) -> np.ndarray:
        """Those of the least codes: a fair sample, whatever the order in which items came."""
        rows = self.held()
        if len(rows) > count:
            rows = rows[self.codes(rows).argpartition(count)[:count]]
        return rows[self.codes(rows).argsort()]

    def sample(self, count: int) -> np.ndarray:
        return self.take(self.sample_rows(count))

    def put(self, ids: Sequence[Any], vectors: np.ndarray) -> None:
        """Add or correct items of its width. Of two with the same id, the later counts."""
        texts, header = id_texts(ids), self._header
        codes = text_codes(texts)
        last = np.sort(len(codes) - 1 - np.unique(codes[::-1], return_index=True)[1])
        self._fit(vectors)
        rows = self.rows(codes[last])
        known, new = last[rows >= 0], last[rows < 0]
        rows, before = rows[rows >= 0], self._matrix()[rows[rows >= 0]]
        differs = (before != vectors[known]).any(axis=1)
        header[_ZEROS] -= np.count_nonzero(~before[differs].any(axis=1))
        self._write(rows[differs], vectors[known[differs]])
        if len(new):
            rows = self._new_rows(len(new))
            self._write(rows, vectors[new])
            self._name(rows, [texts[at].encode() for at in new.tolist()])
            self._about()["code"][rows] = codes[new]
            header[_ITEMS] += len(new)
            self._enter(rows)

    def delete(self, rows: np.ndarray) -> None:
        """Rows of −1 are passed over."""
        if len(rows := np.unique(rows[rows >= 0])):
            self._about()["code"][rows] = NO_ID
            self._header[_ITEMS] -= len(rows)
            for start in range(0, len(rows), BLOCK_ROWS):
                vectors = self._matrix()[rows[start : start + BLOCK_ROWS]]
                self._header[_ZEROS] -= np.count_nonzero(~vectors.any(axis=1))
            self._header[_VERSION] += 1
            self._free += rows.tolist()

    def _about(self) -> np.ndarray:
        return self._rows.view(_ROW, self.capacity)

    def _matrix(self) -> np.ndarray:
        count, (offset, letter) = self.capacity, divmod(int(self._header[_LAYOUT]), 256)
        dtype = chr(letter) if letter else "f"
        return self._vectors.view(dtype, count * self.dim, offset).reshape(count, self.dim)

    def _table(self) -> np.ndarray:
        """Each slot holds a row + 1, or 0. A table of n slots starts at slot 2n or 3n."""
        start = int(self._header[_TABLE])
        return self._index.view(np.int32, start and 1 << start.bit_length() - 2, 4 * start)

    def _fit(self, vectors: np.ndarray) -> None:
        """Take the first vectors' width and type, and a wider type if later ones need it."""
        if not self.dim:
            self._header[[_LAYOUT, _DIM]] = ord(vectors.dtype.char), vectors.shape[1]
        old = self._matrix()
        if (wider := np.result_type(old, vectors)) != old.dtype:
            offset = -(-(int(self._header[_LAYOUT]) // 256 + old.nbytes) // 64) * 64
            self._vectors.reserve(offset + old.size * wider.itemsize)
            self._vectors.view(wider, old.size, offset)[:] = old.ravel()
            self._header[_LAYOUT] = 256 * offset + ord(wider.char)

    def _new_rows(self, count: int) -> np.ndarray:
        again = [self._free.popleft() for _ in range(min(count, len(self._free) - _RESTING_ROWS))]
        first, end = self.capacity, self.capacity + count - len(again)
        offset = int(self._header[_LAYOUT]) // 256
        self._vectors.reserve(offset + end * self.dim * self._matrix().itemsize)
        self._rows.reserve(end * _ROW.itemsize)
        self._header[_ROWS] = end
        return np.concatenate([np.array(again, np.int64), np.arange(first, end)])

    def _write(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        if len(rows):
            self._matrix()[rows] = vectors
            self._about()["stamp"][rows] = self.version + 1
            self._header[_ZEROS] += np.count_nonzero(~vectors.any(axis=1))
            self._header[_VERSION] += 1

    def _name(self, rows: np.ndarray, names: list[bytes]) -> None:
        """A row that is used again keeps its room for a name, if that is enough."""
        about, sizes = self._about(), np.fromiter(map(len, names), np.int64, len(names))
        moves = sizes > about["name_room"][rows]
        rooms = np.maximum(sizes, 2 * about["name_room"][rows])[moves]
        start = int(self._header[_NAME_BYTES])
        self._names.reserve(end := start + int(rooms.sum()))
        self._header[_NAME_BYTES] = end
        about["name_at"][rows[moves]] = start + rooms.cumsum() - rooms
        about["name_room"][rows[moves]], about["name_size"][rows] = rooms, sizes
        shifts = np.repeat(about["name_at"][rows] - (sizes.cumsum() - sizes), sizes)
        text = np.frombuffer(b"".join(names), np.uint8)
        self._names.view(np.uint8, end)[np.arange(len(text)) + shifts] = text

    def _enter(self, rows: np.ndarray) -> None:
        """Slots of deleted rows stay taken, so that probes pass them, until a table is full."""
        table, start = self._table(), int(self._header[_TABLE])
        self._used_slots += len(rows)
        if 3 * self._used_slots > len(table):
            size = 1 << max(4 * len(self), 1023).bit_length()
            start = 3 * size if start == 2 * size else 2 * size
            self._index.reserve(4 * (start + size))
            table, rows = self._index.view(np.int32, size, 4 * start), self.held()
            table[:], self._used_slots = 0, len(rows)
        slots = _first_slots(self.codes(rows), table)
        while len(rows):
            is_free = table[slots] == 0
            table[slots[is_free]] = rows[is_free] + 1
            go_on = table[slots] != rows + 1
            rows, slots = rows[go_on], (slots[go_on] + 1) % len(table)
        self._header[_TABLE] = start


def _first_slots(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    return (codes.view(np.int64) >> 1) & (len(table) - 1)
