"""The shop's whole search loop: its own index finds candidates, and oml puts them in order."""

import http.client
import time
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import msgspec
import numpy as np

from oml.sources.demo import shop

_CANDIDATES = 50
_LOOKED_AT = 1 / np.sqrt(np.arange(1, shop.SHOWN + 1))


class Visitors:
    """They ask a new query each time, and look less at each lower position."""

    def __init__(self, url: str, token: str | None) -> None:
        self._link = http.client.HTTPConnection(urlsplit(url).netloc, timeout=10)
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        self._rng = np.random.default_rng(6)
        self.vectors, self._kinds = shop.catalogue()

    def new_items(self, count: int) -> range:
        """Add some to the shop's index, and return their rows."""
        vectors, kinds = shop.embeddings(count, self._rng)
        self.vectors, self._kinds = (
            np.vstack([self.vectors, vectors]),
            np.append(self._kinds, kinds),
        )
        return range(len(self.vectors) - count, len(self.vectors))

    def search(self) -> Iterator[dict[str, Any]]:
        """What a tracker logs: the page, and then each click on it."""
        (query,), (wanted,) = shop.embeddings(1, self._rng)
        found = shop.nearest(query[None], self.vectors, _CANDIDATES)[0]
        request = {"query": query.tolist(), "candidates": shop.ids(found), "k": shop.SHOWN}
        ranked = self._post("/v1/rank", request | {"interleave": True})
        page = {"page": uuid.uuid4().hex, "time": time.time()}
        yield page | {"x": request["query"], "shown": ranked["ids"], "teams": ranked["teams"]}
        chances = _LOOKED_AT * shop.appeal(self._kinds[found[ranked["indices"]]], wanted)
        for position in np.flatnonzero(self._rng.random(shop.SHOWN) < chances):
            yield page | {"click": ranked["ids"][position]}

    def _post(self, route: str, body: dict[str, Any]) -> Any:
        try:
            self._link.request("POST", route, msgspec.json.encode(body), self._headers)
            answer = self._link.getresponse()
            text = answer.read()
        except (OSError, http.client.HTTPException) as error:
            self._link.close()
            raise ConnectionError(error) from None
        if answer.status != 200:
            raise ConnectionError(text.decode())
        return msgspec.json.decode(text)
