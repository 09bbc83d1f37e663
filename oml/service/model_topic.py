"""Keeping a compacted topic equal to the saved metrics, for services that do not want to poll.

Nothing records what has been published. A thread compares the topic with the newest snapshots,
whenever either changes, and sends the difference. That one rule covers a kill between saving and
sending, a rollback, a forgotten model, and a stale message from a former owner that wakes up.
"""

import logging
import threading
from collections.abc import Callable, Collection, Iterable
from typing import Any, Protocol

from oml.clock import SYSTEM, Clock
from oml.errors import OmlError
from oml.export.formats import export_bytes
from oml.export.saved import SavedMetric
from oml.kafka.positions import shard_of
from oml.service.view import Counts
from oml.storage.base import Store
from oml.storage.packs import Summary
from oml.storage.saved import WHOLE, SavedShard, copies_in, shards_in
from oml.storage.shard import Snapshot

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1.0
_RETRY_SECONDS = 3.0
_CLOSE_SECONDS = 15.0
_RIVAL_SECONDS = 15.0
_FIRST = shard_of(0, model_per_key=True)
"""Its owner also publishes those of a replay's models that no partition has taken yet."""

About = dict[str, Any]


class Destination(Protocol):
    @property
    def max_bytes(self) -> int: ...
    def has_members(self, group: str) -> bool | None: ...
    def read_new(self) -> list[tuple[bytes, About | None]]: ...
    def send(self, key: bytes, value: bytes | None, about: About) -> None: ...
    def flush(self) -> list[bytes]: ...
    def close(self) -> None: ...


class _Rivals:
    """Other states that publish to the topic. Each is known by its consumer group."""

    def __init__(self, group: str, counts: Counts, clock: Clock) -> None:
        self._group, self._counts, self._clock = group, counts, clock
        self._heard: set[str] | None = None
        """Those that have published since the topic was first read."""
        self._running: dict[str, bool] = {}
        self._asked_at = 0.0
        self._named: set[str] = set()

    def hear(self, news: Iterable[About]) -> None:
        groups = {about.get("group", self._group) for about in news} - {self._group}
        self._heard = set() if self._heard is None else self._heard | groups
        self._running = {
            group: runs for group, runs in self._running.items() if group not in groups
        }

    def forget(self) -> None:
        """The topic will be read from its start again."""
        self._heard = None

    def are_due(self) -> bool:
        """Whether it is time to ask again if they still run."""
        if not self._running or self._clock.monotonic() < self._asked_at + _RIVAL_SECONDS:
            return False
        self._running = {}
        return True

    def keep(self, topic: Destination, found: About) -> bool:
        """Whether this message is to stay. Those of a state that has stopped are replaced."""
        if (group := found.get("group", self._group)) == self._group:
            return False
        if group not in self._running:
            runs, self._asked_at = topic.has_members(group), self._clock.monotonic()
            self._running[group] = group in (self._heard or ()) if runs is None else runs
            self._counts.model_topic_failures += self._running[group]
            self._tell(group)
        return self._running[group]

    def _tell(self, group: str) -> None:
        if not self._running[group]:
            self._named.discard(group)
            log.warning("Replacing the models of another state's group %r on --model-topic.", group)
        elif group not in self._named:
            self._named.add(group)
            log.error(
                "Another state, that of the group %r, publishes to --model-topic too. Its models "
                "are left there, in place of this one's. Give each state a topic of its own.",
                group,
            )


class ModelTopic:
    """`saved` and `close` are the loop's. The rest runs in a thread of its own."""

    def __init__(
        self,
        connect: Callable[[], Destination],
        store: Store,
        counts: Counts,
        group: str,
        clock: Clock = SYSTEM,
    ) -> None:
        self.owned: Callable[[], Collection[str]] = tuple
        self.has_replay = False
        self._connect, self._store, self._counts = connect, store, counts
        self._group, self._rivals = group, _Rivals(group, counts, clock)
        self._topic: Destination | None = None
        self._published: dict[str, About] = {}
        self._too_large: dict[str, About] = {}
        self._shards: dict[str, SavedShard] = {}
        self._to_compare: set[str] = set()
        self._replay_compared: Snapshot | None = None
        self._wake, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="model-topic", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def saved(self, shard: str) -> None:
        self._to_compare.add(shard)
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join(_CLOSE_SECONDS)
        if self._to_compare or self._thread.is_alive():
            log.warning("The model topic is behind. The shards' next owners will bring it up.")

    def reconcile(self) -> None:
        """A shard that was sent for is compared once more, even if it has been lost meanwhile."""
        topic = self._topic = self._topic or self._connect()
        news = topic.read_new()
        self._rivals.hear(about for _, about in news if about)
        if changed := self._rivals.are_due() or bool(news):
            self._to_compare.update(self.owned())
        for key, about in news:
            name = key.decode(errors="replace")
            if about is None:
                self._published.pop(name, None)
            else:
                self._published[name] = about
        if self.has_replay and _FIRST in self.owned():
            newest = self._shard(WHOLE).newest()
            if changed or newest != self._replay_compared:
                self._replay_compared = newest
                self._to_compare.add(WHOLE)
        for name in self._to_compare.copy():
            self._to_compare.discard(name)
            unsettled = True
            try:
                unsettled = self._shard(name).read(lambda found: self._send(topic, found))[1]
            finally:
                if unsettled:
                    self._to_compare.add(name)

    def _run(self) -> None:
        complaint, last_rounds = None, 3
        while last_rounds and not (self._closing and not self._to_compare):
            last_rounds -= self._closing
            self._wake.clear()
            try:
                self.reconcile()
                complaint = None
            except Exception as error:
                self._counts.model_topic_failures += 1
                if not complaint:
                    said = "Cannot publish to --model-topic yet; learning goes on. %s"
                    log.error(said, error, exc_info=not isinstance(error, OmlError | OSError))
                complaint = error
                self._disconnect()
                if self._closing:
                    break
            if not self._closing:
                self._wake.wait(_RETRY_SECONDS if complaint else _LOOK_SECONDS)
        self._disconnect()

    def _disconnect(self) -> None:
        if self._topic:
            self._topic.close()
        self._topic, self._published, self._replay_compared = None, {}, None
        self._rivals.forget()
        self._to_compare.update(self.owned())

    def _shard(self, name: str) -> SavedShard:
        return self._shards.setdefault(name, SavedShard(self._store, name))

    def _send(self, topic: Destination, snapshot: Snapshot) -> bool:
        """Whether there was a difference."""
        wanted = {name: self._about(snapshot.shard, x) for name, x in snapshot.summaries.items()}
        existing: Collection[str] = wanted
        if self.has_replay and snapshot.shard == WHOLE:
            copies = copies_in(self._shard(each.name).newest() for each in shards_in(self._store))
            wanted = {name: x for name, x in wanted.items() if WHOLE in copies.get(name, ())}
            existing = copies
        stale = [name for name, about in wanted.items() if self._is_stale(topic, name, about)]
        gone = [
            name
            for name, about in self._published.items()
            if about.get("shard") == snapshot.shard
            and name not in existing
            and not self._rivals.keep(topic, about)
        ]
        for name, model in snapshot.models(stale):
            value = export_bytes(SavedMetric.of(name, model.view()), topic.max_bytes)
            topic.send(name.encode(), value, wanted[name])
        for name in gone:
            topic.send(name.encode(), None, {"shard": snapshot.shard})
        for name in map(bytes.decode, topic.flush()):
            if name not in self._too_large:
                log.error(
                    "Model %r is over the max.message.bytes of --model-topic, so consumers do not "
                    "get its changes. Raise that limit; it is offered again when it changes.",
                    name,
                )
            self._too_large[name] = wanted.get(name, {})
            self._counts.model_topic_failures += 1
        return bool(stale or gone)

    def _is_stale(self, topic: Destination, name: str, about: About) -> bool:
        found = self._published.get(name, {})
        if about in (found, self._too_large.get(name)):
            return False
        if found.get("group", self._group) != self._group:
            return not self._rivals.keep(topic, found)
        if found.get("shard", WHOLE) in (about["shard"], WHOLE):
            return True
        # The key has a model in two partitions. As in `served`: most events, or else the first.
        return (-about["events"], about["shard"]) < (-found["events"], found["shard"])

    def _about(self, shard: str, summary: Summary) -> About:
        shown = {name: getattr(summary, name) for name in ("version", "events", "changed_at")}
        return {"group": self._group, "shard": shard} | shown
