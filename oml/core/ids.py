"""Ids of items, queries and pages, as numbers that are the same in every process."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

NO_ID = 0


def id_texts(ids: Iterable[Any]) -> list[str]:
    """7, 7.0 and "7.0" are all "7": tables give text, and pandas adds .0 beside a gap.

    >>> id_texts([7, 7.0, "7.0", b"7", "v7.0"])
    ['7', '7', '7', '7', 'v7.0']
    """
    texts = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
    try:
        joined = "".join(texts)
    except TypeError:  # not all are text
        if any(issubclass(kind, bytes) for kind in set(map(type, texts))):
            texts = [each.decode() if isinstance(each, bytes) else each for each in texts]
        joined = "".join(texts := list(map(str, texts)))
    if ".0" not in joined:
        return texts
    return [text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text for text in texts]


def id_codes(ids: Iterable[Any]) -> np.ndarray:
    """A 64-bit hash of each id, never `NO_ID`. Snapshots and exports store these codes.

    Among a million ids, two share a code in about one catalogue of twenty million.

    >>> id_codes([7, "7"]).tolist() == id_codes(["7.0", 7.0]).tolist()
    True
    """
    return text_codes(id_texts(ids))


def text_codes(texts: list[str]) -> np.ndarray:
    """`id_codes` of what `id_texts` has given."""
    hashes = map(xxh3_64_intdigest, map(str.encode, texts))
    return np.fromiter(hashes, np.uint64, len(texts)) | np.uint64(1)
