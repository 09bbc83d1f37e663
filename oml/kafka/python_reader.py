"""The reader on kafka-python: its connections and its requests, with oml's own fetching.

Each request names the leader epoch that the offsets were checked against, so a later leader
refuses it (KIP-320). The source notices the election, checks again and makes a new reader.
"""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import errors
from kafka.future import Future
from kafka.protocol.consumer import FetchRequest, IsolationLevel

from oml.kafka.batches import runs_of, split
from oml.kafka.client import Clients
from oml.kafka.cluster import Partition, by_topic
from oml.kafka.reader import Misplaced, Run, Start, Unreadable

_DEFAULTS: dict[str, Any] = {
    "max_partition_fetch_bytes": 2 << 20,
    "fetch_max_bytes": 8 << 20,
    "fetch_min_bytes": 1,
    "fetch_max_wait_ms": 200,
    "check_crcs": True,
    "client_rack": "",
}
_LAST_VERSION_BY_NAME = 12
"""Later fetches go by the topic's id, which older brokers lack."""
_REST_SECONDS = 0.25
_KEPT_WHOLE_BYTES = 32 << 20
"""Of a message that is longer, and will be rejected for it, only the beginning is held."""


class PythonReader:
    """Holds one compressed answer from each broker, while the next is on its way."""

    def __init__(self, clients: Clients, starts: Mapping[Partition, Start]) -> None:
        self._clients, self._starts = clients, starts
        self._config = _DEFAULTS | clients.options
        self._longest = max(clients.settings.max_message_bytes, _KEPT_WHOLE_BYTES)
        self._wire = clients.wire()
        self._offsets = {at: start.offset for at, start in starts.items()}
        """Where the next fetch starts. Those served last stand last, so that each has its turn."""
        self._nodes = {at: start.leader.node for at, start in starts.items()}
        self._resting_until = dict.fromkeys(starts, 0.0)
        self._asked: dict[int, tuple[Future, list[Partition]]] = {}
        self._fetched: deque[Iterator[Run]] = deque()

    def read(self, timeout: float) -> list[Run]:
        if not self._fetched:
            self._ask()
            self._wire.wait([future for future, _ in self._asked.values()], timeout, any)
            for node in [node for node, (future, _) in self._asked.items() if future.is_done]:
                self._take(*self._asked.pop(node))
            self._ask()
        while self._fetched:
            if run := next(self._fetched[0], None):
                return [run]
            self._fetched.popleft()
        return []

    def close(self) -> None:
        self._wire.close()

    def _ask(self) -> None:
        now, wanted = time.monotonic(), defaultdict(list)
        busy = {at for _, partitions in self._asked.values() for at in partitions}
        for at in self._offsets:
            if at not in busy and now >= self._resting_until[at]:
                wanted[self._nodes[at]].append(at)
        for node in wanted.keys() - self._asked.keys():
            self._asked[node] = self._wire.send(node, self._request(wanted[node])), wanted[node]
        self._wire.flush()

    def _request(self, partitions: list[Partition]) -> FetchRequest:
        config = self._config
        topics = by_topic(
            partitions,
            lambda at: FetchRequest.FetchTopic.FetchPartition(
                partition=at.number,
                current_leader_epoch=self._starts[at].leader.epoch,
                fetch_offset=self._offsets[at],
                partition_max_bytes=config["max_partition_fetch_bytes"],
            ),
        )
        return FetchRequest(
            max_wait_ms=config["fetch_max_wait_ms"],
            min_bytes=config["fetch_min_bytes"],
            max_bytes=config["fetch_max_bytes"],
            isolation_level=IsolationLevel.READ_COMMITTED,
            topics=topics,
            forgotten_topics_data=[],
            rack_id=config["client_rack"],
            max_version=_LAST_VERSION_BY_NAME,
        )

    def _take(self, answer: Future, partitions: list[Partition]) -> None:
        if answer.failed() or answer.value.error_code:
            error = answer.exception or errors.for_code(answer.value.error_code)()
            for at in partitions:
                self._rest(at, error)
            return
        for topic in answer.value.responses:
            for found in topic.partitions:
                self._take_partition(Partition(topic.topic, found.partition_index), found)

    def _take_partition(self, at: Partition, found: Any) -> None:
        offset = self._offsets[at]
        if found.error_code:
            self._rest(at, errors.for_code(found.error_code)())
        elif found.preferred_read_replica >= 0:
            self._nodes[at] = found.preferred_read_replica
        elif batches := split(found.records or b""):
            aborted, check = found.aborted_transactions or (), self._config["check_crcs"]
            self._fetched.append(runs_of(at, offset, batches, aborted, check, self._longest))
            del self._offsets[at]
            self._offsets[at] = max(batches[-1].next_offset, offset + 1)

    def _rest(self, at: Partition, error: BaseException) -> None:
        """Ask the leader again in a while, and go on with the other partitions."""
        self._clients.raise_if_lasting(error)
        if isinstance(error, errors.CorruptRecordError):
            raise Unreadable(at, self._offsets[at] + 1, "the broker cannot read it")
        leader = self._starts[at].leader.node
        lost = errors.OffsetOutOfRangeError | errors.UnknownBrokerIdError
        if isinstance(error, lost) and self._nodes[at] == leader:
            raise Misplaced
        self._nodes[at], self._resting_until[at] = leader, time.monotonic() + _REST_SECONDS
