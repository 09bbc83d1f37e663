"""Membership of the consumer group, which decides who should own which partition.

The member reads no records. It has a thread of its own because kafka-python throws away a join
that ends between two polls, so a consumer that also learns may never get in.

Only the first topic's partitions are shared out. Each stands for its number in the other topics.
"""

import json
import logging
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.abstract import (
    AbstractPartitionAssignor,
    ConsumerProtocolAssignment,
    ConsumerProtocolSubscription,
)
from kafka.errors import FencedInstanceIdError

from oml.errors import OmlError, SettingsError
from oml.kafka.client import Clients
from oml.kafka.cluster import Partition
from oml.kafka.internals import finish_joining
from oml.sources.base import STALL_SECONDS

log = logging.getLogger(__name__)


def share_out(partitions: int, held: Mapping[str, Iterable[int]]) -> dict[str, list[int]]:
    """Equal shares that move as little as they can. Whoever holds partition 0 keeps it."""
    claims = {member: sorted(p for p in held[member] if p < partitions) for member in held}
    order = sorted(claims, key=lambda m: (0 not in claims[m], -len(claims[m]), m))
    least, extra = divmod(partitions, len(order))
    quota = {member: least + (rank < extra) for rank, member in enumerate(order)}
    free = set(range(partitions))
    shares = {}
    for member in order:
        shares[member] = [p for p in claims[member] if p in free][: quota[member]]
        free.difference_update(shares[member])
    for member in order:
        while len(shares[member]) < quota[member]:
            shares[member].append(min(free))
            free.remove(min(free))
    return shares


class Member(ConsumerRebalanceListener):
    """Its attributes are read by the loop, and replaced whole by the other threads."""

    def __init__(self, clients: Clients, partition_count: int) -> None:
        settings = clients.settings
        self.topics = settings.topics
        self.partition_count = partition_count
        self.held: frozenset[int] = frozenset()
        self.joined = False
        self.fatal: OmlError | None = None
        self.commit_failures = 0
        self._clients = clients
        self._lock = threading.Lock()
        self._commits: dict[Partition, int] = {}
        self._rejoin = False
        self._closing = False
        self._loop_seen = time.monotonic()
        session_ms = int(settings.session_timeout_seconds * 1000)
        self._consumer = clients.open(
            KafkaConsumer,
            group_id=settings.consumer_group,
            enable_auto_commit=False,
            auto_offset_reset="none",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, 1000),
            max_poll_interval_ms=max(session_ms, 30_000),
            partition_assignment_strategy=[_Assignor(self, settings.model_per_key)],
        )
        self.password = clients.password
        """Its consumer cannot be given another."""
        self._thread = threading.Thread(target=self._run, name="oml-group", daemon=True)
        self._thread.start()

    def touch(self) -> None:
        """Show that the loop turns. If it stops, the member leaves so that another takes over."""
        self._loop_seen = time.monotonic()

    def rejoin(self, giving_up: Iterable[int] = ()) -> None:
        """Ask the group for a fresh assignment."""
        with self._lock:
            self.held = self.held.difference(giving_up)
            self._rejoin = True

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        with self._lock:
            self._commits.update(offsets)

    def close(self) -> None:
        """Send the last commits and leave the group, without waiting long for a dead broker."""
        self._closing = True
        self._thread.join(3)

    # The listener's methods run on the library's I/O thread, where nothing may block.

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.pause(partition)
            self._consumer.seek(partition, 0)  # never fetched; without one, poll() raises
        with self._lock:
            self.held = frozenset(at.partition for at in assigned)
            self.joined, self._rejoin = True, False

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Keep learning through a rebalance: most partitions return, and epochs fence the rest."""

    def on_partitions_lost(self, lost: set[TopicPartition]) -> None:
        with self._lock:
            self.held, self.joined = frozenset(), False

    def _run(self) -> None:
        while not self._closing and not self.fatal:
            try:
                self._turn()
            except Exception as error:
                explained = self._clients.explain(error)
                if isinstance(explained, SettingsError):
                    self.fatal = explained
                else:
                    log.warning("The group member will try again after: %r", error)
                    self._rejoin = True
                    time.sleep(1)
        self._send_commits()
        self._consumer.close(autocommit=False, timeout_ms=1000)

    def _turn(self) -> None:
        stalled = time.monotonic() - self._loop_seen > STALL_SECONDS
        if stalled:
            self.on_partitions_lost(set())
        if (stalled or self._rejoin) and self._consumer.subscription():
            self._consumer.unsubscribe()
        self._rejoin = False
        if stalled:
            time.sleep(0.2)
            return
        if not self._consumer.subscription():
            self._consumer.subscribe(self.topics, listener=self)
        self._consumer.poll(timeout_ms=300)
        if self._consumer.group_metadata().state == "<stable>":
            self._send_commits()
        else:
            finish_joining(self._consumer)

    def _send_commits(self) -> None:
        with self._lock:
            commits, self._commits = self._commits, {}
        offsets = {TopicPartition(*at): OffsetAndMetadata(commits[at], "", -1) for at in commits}
        try:
            if offsets:
                self._consumer.commit(offsets, timeout_ms=1000)
        except FencedInstanceIdError as error:  # which the library's heartbeat only logs
            self.fatal = self._clients.explain(error)
        except Exception as error:
            self.commit_failures += 1
            log.info("Offsets were not committed, which only misleads lag tools: %r", error)


class _Assignor(AbstractPartitionAssignor):
    """The library's sticky assignors may move partition 0, and with it the single model."""

    def __init__(self, member: Member, model_per_key: bool) -> None:
        self._member = member
        self._name = "oml-model-per-key" if model_per_key else "oml-one-model"

    @property
    def name(self) -> str:
        return self._name

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolSubscription:
        claim = {"held": sorted(self._member.held), "partitions": self._member.partition_count}
        return ConsumerProtocolSubscription(0, list(topics), json.dumps(claim).encode())

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, ConsumerProtocolAssignment]:
        if any(set(member.metadata.topics) != set(self._member.topics) for member in members):
            log.error(
                "This group's members read different topics. Give each topic its own --group."
            )
        claims = {
            member.member_id: json.loads(bytes(member.metadata.user_data)) for member in members
        }
        count = max(claim["partitions"] for claim in claims.values())
        shares = share_out(count, {member: claim["held"] for member, claim in claims.items()})
        topics = {member.member_id: min(member.metadata.topics) for member in members}
        return {
            member: ConsumerProtocolAssignment(0, [(topics[member], share)], b"")
            for member, share in shares.items()
        }

    def on_assignment(self, assignment: Any, generation: int) -> None:
        pass
