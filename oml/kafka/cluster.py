"""Questions to the brokers about topics and their partitions."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from kafka import KafkaAdminClient
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource
from kafka.protocol.consumer import (
    FetchRequest,
    IsolationLevel,
    ListOffsetsRequest,
    OffsetForLeaderEpochRequest,
    OffsetSpec,
)

from oml.errors import OmlError, SettingsError, TransientError
from oml.kafka.client import Clients
from oml.kafka.connections import Connections, LoginRefused

NO_EPOCH = -1

_ANSWER_SECONDS = 4.0
_LEADER_SECONDS = 2.0
_LOOK_BYTES = 2 << 20


class TopicMissing(TransientError):
    """The broker answers, but has no such topic."""


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"partition {self.number} of {self.topic!r}"


class Leader(NamedTuple):
    node: int
    epoch: int
    """Rises with each election. NO_EPOCH from brokers that are too old to say."""


Leaders = Mapping[Partition, Leader]


@dataclass(frozen=True, slots=True)
class TopicFacts:
    name: str
    id: str | None
    """None from brokers that are too old to give topics an id."""
    partitions: int
    leaders: Leaders
    """Of the partitions that have one."""


def leaders_in(topics: Iterable[TopicFacts]) -> dict[Partition, Leader]:
    return {at: leader for topic in topics for at, leader in topic.leaders.items()}


class Cluster:
    """Raises TransientError or SettingsError where no broker answers.

    An answer about partitions leaves out those whose leader gave none.
    """

    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._connections: Connections | None = None

    def describe(self, topics: Collection[str]) -> dict[str, TopicFacts]:
        try:
            found = self._metadata(topics)
        except LoginRefused:  # a token for another principal is good only on a new connection
            found = self._metadata(topics)
        return {topic.name: self._facts(topic) for topic in found}

    def first_offsets(self, leaders: Leaders) -> dict[Partition, int]:
        return self._offsets(leaders, OffsetSpec.EARLIEST, IsolationLevel.READ_UNCOMMITTED)

    def end_offsets(self, leaders: Leaders, *, committed: bool = False) -> dict[Partition, int]:
        """With `committed`, where a reader stops: before the first open transaction."""
        return self._offsets(leaders, OffsetSpec.LATEST, IsolationLevel(committed))

    def offsets_at(self, leaders: Leaders, milliseconds: int) -> dict[Partition, int]:
        """The first offset that is stamped no earlier, or else the committed end."""
        # The ends come first, or a record that arrived between the questions would be passed over.
        ends = self.end_offsets(leaders, committed=True)
        found = self._offsets(leaders, milliseconds, IsolationLevel.READ_COMMITTED)
        return {at: found[at] if found[at] >= 0 else ends[at] for at in found.keys() & ends.keys()}

    def epoch_ends(
        self, leaders: Leaders, epochs: Mapping[Partition, int]
    ) -> dict[Partition, tuple[int, int]]:
        """The log's latest epoch up to the given one, and the offset at which it ends (KIP-320).

        Both are negative where the broker cannot say.
        """

        def request(partitions: list[Partition]) -> OffsetForLeaderEpochRequest:
            entry = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition
            topics = _by_topic(
                partitions,
                lambda at: entry(
                    partition=at.number,
                    current_leader_epoch=leaders[at].epoch,
                    leader_epoch=epochs[at],
                ),
            )
            return OffsetForLeaderEpochRequest(replica_id=-1, topics=topics)

        asked = {at: leaders[at] for at in epochs if min(epochs[at], leaders[at].epoch) >= 0}
        if not self._connected().supports(OffsetForLeaderEpochRequest):
            asked = {}
        ends = dict.fromkeys(epochs.keys() - asked.keys(), (NO_EPOCH, -1))
        for topic in chain(*(answer.topics for answer in self._ask_leaders(asked, request))):
            for found in filter(self._is_answer, topic.partitions):
                ends[Partition(topic.topic, found.partition)] = found.leader_epoch, found.end_offset
        return ends

    def stored_at(self, at: Partition, leader: Leader, offset: int) -> Any:
        """The leader's answer to one fetch from that offset, with its batches as they are."""
        wanted = FetchRequest.FetchTopic.FetchPartition(
            partition=at.number, fetch_offset=offset, partition_max_bytes=_LOOK_BYTES
        )
        request = FetchRequest(
            max_wait_ms=0,
            min_bytes=0,
            max_bytes=_LOOK_BYTES,
            topics=[(at.topic, [wanted])],
            forgotten_topics_data=[],
            max_version=12,  # later ones go by the topic's id
        )
        for answer in self._ask_leaders({at: leader}, lambda _: request):
            for topic in answer.responses:
                return topic.partitions[0]
        raise TransientError(f"The leader of {at} does not answer.")

    def partitions_with_commits(self, group: str) -> set[Partition]:
        with self._administering() as admin:
            commits = admin.list_group_offsets(group)[group]
        return {Partition(*at) for at, commit in commits.items() if commit.offset > 0}

    def has_members(self, group: str) -> bool | None:
        """None if this client lacks the right to Describe that group."""
        with self._administering() as admin:
            try:
                found = admin.describe_groups([group])[group]
            except kafka_errors.AuthorizationError:
                return None
        return None if "Authorization" in str(found["error"]) else bool(found["members"])

    def configs(self, topic: str, *names: str) -> dict[str, str]:
        """Empty if the topic is missing, or this client lacks the right to DescribeConfigs."""
        with self._administering() as admin:
            resource = ConfigResource("topic", topic, list(names))
            found = admin.describe_configs([resource], config_filter="all")["topic"][topic]
        return {name: config["value"] for name, config in found.items()}

    def max_message_bytes(self, topic: str) -> int | None:
        limit = self.configs(topic, "max.message.bytes").get("max.message.bytes")
        return int(limit) if limit else None

    def create_if_missing(self, topic: str, partitions: int, *choices: Mapping[str, str]) -> None:
        """With the first of these configs that the broker allows.

        Where the topic exists, this needs no right to create it.
        """
        with suppress(TopicMissing):
            self.describe([topic])
            return
        with self._administering() as admin:
            for configs in choices or [{}]:
                shape = {"num_partitions": partitions, "replication_factor": -1, "configs": configs}
                (answer,) = admin.create_topics({topic: shape}, raise_errors=False)["topics"]
                error = kafka_errors.for_code(answer["error_code"])
                if error in (kafka_errors.NoError, kafka_errors.TopicAlreadyExistsError):
                    admin.wait_for_topics([topic])
                    return
                if issubclass(error, kafka_errors.RetriableError):
                    raise error(answer["error_message"])
        if issubclass(error, kafka_errors.AuthorizationError):
            raise SettingsError(
                f"The topic {topic!r} does not exist, and this client may not create it. "
                "Have it created, or grant the right to Create."
            )
        raise SettingsError(
            f"The broker refused to create the topic {topic!r} ({error.message}: "
            f"{answer['error_message']}). Create it with Kafka's own tools."
        )

    def close(self) -> None:
        if self._connections:
            self._connections.close()
            self._connections = None

    def _connected(self) -> Connections:
        self._connections = self._connections or self._clients.connect()
        return self._connections

    def _metadata(self, topics: Iterable[str]) -> Any:
        try:
            return self._connected().metadata(topics, _ANSWER_SECONDS).topics
        except OmlError:
            self.close()  # the next question starts from the bootstrap addresses
            raise

    def _facts(self, topic: Any) -> TopicFacts:
        if topic.error_code == kafka_errors.UnknownTopicOrPartitionError.errno:
            raise TopicMissing(
                f"The topic {topic.name!r} does not exist on {self._clients.brokers}. "
                "Create it, or correct its name."
            )
        if topic.error_code:
            raise self._clients.explain(kafka_errors.for_code(topic.error_code)(topic.name))
        leaders = {
            Partition(topic.name, each.partition_index): Leader(each.leader_id, each.leader_epoch)
            for each in topic.partitions
            if each.leader_id >= 0
        }
        topic_id = str(topic.topic_id) if topic.topic_id else None
        return TopicFacts(topic.name, topic_id, len(topic.partitions), leaders)

    def _offsets(self, leaders: Leaders, when: int, isolation: int) -> dict[Partition, int]:
        def request(partitions: list[Partition]) -> ListOffsetsRequest:
            entry = ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition
            topics = _by_topic(
                partitions,
                lambda at: entry(
                    partition_index=at.number,
                    current_leader_epoch=leaders[at].epoch,
                    timestamp=when,
                ),
            )
            return ListOffsetsRequest(isolation_level=isolation, topics=topics, max_version=6)

        return {
            Partition(topic.name, found.partition_index): found.offset
            for answer in self._ask_leaders(leaders, request)
            for topic in answer.topics
            for found in filter(self._is_answer, topic.partitions)
        }

    def _ask_leaders(
        self, leaders: Leaders, request: Callable[[list[Partition]], Any]
    ) -> Iterator[Any]:
        """The answers of all the leaders, which are asked at once."""
        brokers, led = self._connected(), defaultdict(list)
        for partition, leader in leaders.items():
            led[leader.node].append(partition)
        asked = [brokers.send(node, request(partitions)) for node, partitions in led.items()]
        brokers.wait(asked, _LEADER_SECONDS)
        for future in asked:
            if future.succeeded():
                yield future.value
            elif future.failed():
                self._clients.raise_if_lasting(future.exception)

    def _is_answer(self, found: Any) -> bool:
        if found.error_code:
            self._clients.raise_if_lasting(kafka_errors.for_code(found.error_code)())
        return not found.error_code

    @contextmanager
    def _administering(self) -> Iterator[KafkaAdminClient]:
        patience = int(_ANSWER_SECONDS * 1000)
        with closing(self._clients.open(KafkaAdminClient, request_timeout_ms=patience)) as admin:
            try:
                yield admin
            except kafka_errors.KafkaError as error:
                raise self._clients.explain(error) from None


def _by_topic(
    partitions: Iterable[Partition], entry: Callable[[Partition], Any]
) -> list[tuple[str, list[Any]]]:
    """Entries about partitions, grouped as Kafka's requests hold them."""
    topics = defaultdict(list)
    for partition in partitions:
        topics[partition.topic].append(entry(partition))
    return list(topics.items())
