"""One model that learns from pages in one partition, their clicks in another, and live vectors.

Every page must be learned once, with each of its clicks once, and no item may be unknown.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oml.storage.saved import saved_shards
from tools.chaos.fleet import Fleet
from tools.chaos.stream import Message, Stream
from tools.harness import BrokerProcess, wait_for

_PAGES, _CLICKS = 0, 1
_DIM, _SHOWN, _PAGES_A_ROUND = 8, 5, 10
_JOIN_SECONDS = 10
"""A round takes one of the events' seconds, however long a fault holds it up."""
_START = 1_900_000_000


class Search(Stream):
    shards = 1

    def __init__(self, broker: BrokerProcess, topic: str, folder: Path, seed: int) -> None:
        super().__init__(broker, topic, folder, seed)
        self._vectors = f"{topic}-vectors"
        self.flags += ["--vectors-topic", self._vectors, "--join-seconds", _JOIN_SECONDS]
        self._items: list[str] = []
        self._deleted: list[str] = []
        self._later: dict[int, list[Message]] = defaultdict(list)
        self._round = self._pages = self._clicks = self._strays = self._broken = 0

    def prepare(self, fleet: Fleet) -> None:
        self.broker.create_topic(self.topic, 2)
        self.broker.create_topic(self._vectors, 2, cleanup_policy="compact")
        items = [{"id": f"i{n}", "vector": self.rng.normal(size=_DIM).tolist()} for n in range(50)]
        shown = (self.rng.permutation(50)[: _SHOWN + 1] for _ in range(800))
        pages = [{"x": f"i{a}", "shown": [f"i{n}" for n in b], "clicked": [0]} for a, *b in shown]
        for name, records in (("items.jsonl", items), ("sample.jsonl", pages)):
            (self.folder / name).write_text("".join(json.dumps(each) + "\n" for each in records))
        fleet.command("replay", "sample.jsonl", "--vectors", "items.jsonl", "--state", "sample")

    def round(self, *, last: bool) -> Iterator[list[Message]]:
        """A click comes before its page, with it or some rounds later; a few twice, or astray."""
        self._round += 1
        yield self._new_vectors(2 if self._items else 50)
        pages = [self._page() for _ in range(_PAGES_A_ROUND)]
        if self.rng.random() < 0.1:
            self._strays += 1
            pages.append(self._event(_CLICKS, f"none-{self._round}", click=self._items[0]))
        if self.rng.random() < 0.1:
            self._broken += 1
            pages.append(Message(self.topic, b'{"page": "torn', partition=_CLICKS))
        yield self._later.pop(-1, [])
        due = list(self._later) if last else [self._round]
        yield pages + [click for number in due for click in self._later.pop(number, [])]

    def audit(self, fleet: Fleet, refit: bool) -> str:
        def learned() -> bool:
            fleet.until_whole()
            return saved_shards(fleet.state)[0].newest().header.events >= self._pages

        try:
            wait_for(learned, "the last pages to close", 120)
        except TimeoutError as error:
            fleet.problems.append(str(error))
        self._audit_catalogues(fleet)
        fleet.stop()
        report = fleet.report()
        found = {
            "pages": report["models"]["default"]["events"],
            "rejected": report["rejected"],
            "dead letters": len(fleet.command("dead-letters", fleet.state).splitlines()),
            **{name: report["join"][name] for name in ("waiting", "matched", "unmatched")},
        }
        wanted = self._pages, self._broken, self._broken, 0, self._clicks, self._strays
        for (name, count), right in zip(found.items(), wanted, strict=True):
            if count != right:
                fleet.problems.append(f"{name}: {count}, not {right}")
        self.audit_model_topic(fleet, ["default"])
        return f"{self._pages:,} pages, {self._clicks:,} clicks, {len(self._items):,} items."

    def _audit_catalogues(self, fleet: Fleet) -> None:
        deleted = self._deleted[-100:]
        asked = {"query": self._items[0], "candidates": self._items[-400:] + deleted}
        answers = [each.get("/v1/rank", json.dumps(asked).encode()) for each in fleet.running]
        unknown = [json.loads(body).get("unknown", []) for status, body in answers if status == 200]
        if not unknown or any(each != deleted for each in unknown):
            fleet.problems.append(f"Unknown should be {deleted}: {unknown or answers}")

    def _new_vectors(self, count: int) -> list[Message]:
        """New items, one that moves, and one that comes and goes."""
        self._items += (new := [f"item-{len(self._items) + n}" for n in range(count)])
        self._deleted.append(gone := f"gone-{self._round}")
        names = [*new, self._items[self.rng.integers(len(self._items))], gone]
        values = (json.dumps(self.rng.normal(size=_DIM).tolist()).encode() for _ in names)
        pairs = [*zip(names, values, strict=True), (gone, None)]
        return [Message(self._vectors, value, name.encode()) for name, value in pairs]

    def _page(self) -> Message:
        """Each shows the newest item, whose vector has only just been sent."""
        self._pages += 1
        older = self.rng.choice(len(self._items) - 1, _SHOWN, replace=False)
        query, *shown = *(self._items[number] for number in older), self._items[-1]
        page = f"page-{self._pages}"
        for item in (item for item in shown if self.rng.random() < 0.25):
            self._clicks += 1
            for delay in self.rng.integers(-1, 4, 1 + (self.rng.random() < 0.05)).tolist():
                click = self._event(_CLICKS, page, max(delay, 0), click=item)
                self._later[self._round + delay if delay >= 0 else -1].append(click)
        return self._event(_PAGES, page, x=query, shown=shown)

    def _event(self, partition: int, page: str, delay: int = 0, **fields: Any) -> Message:
        record = {"page": page, "time": _START + self._round + delay, **fields}
        return Message(self.topic, json.dumps(record).encode(), partition=partition)
