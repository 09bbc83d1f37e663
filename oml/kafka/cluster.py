"""Questions to the brokers about one topic."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kafka import KafkaAdminClient, TopicPartition
from kafka import errors as kafka_errors
from kafka.admin import ConfigResource, OffsetSpec

from oml.errors import TransientError
from oml.kafka.client import Clients

_USUAL_MESSAGE_BYTES = 1 << 20


class TopicMissing(TransientError):
    """The broker answers, but has no such topic."""


@dataclass(frozen=True, slots=True)
class TopicFacts:
    name: str
    id: str | None
    """None from brokers that are too old to give topics an id."""
    partitions: int


class Cluster:
    """Every method raises TransientError or SettingsError where it gets no answer."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self.topic = topic
        self._clients = clients
        self._admin: KafkaAdminClient | None = None

    def describe(self) -> TopicFacts:
        with self._asking() as admin:
            (found,) = admin.describe_topics([self.topic])
            if found["error_code"]:
                raise kafka_errors.for_code(found["error_code"])(self.topic)
        return TopicFacts(self.topic, found.get("topic_id"), len(found["partitions"]))

    def first_offsets(self, partitions: list[int]) -> dict[int, int]:
        return self._offsets(partitions, OffsetSpec.EARLIEST, "read_uncommitted")

    def end_offsets(self, partitions: list[int], *, committed: bool = False) -> dict[int, int]:
        """With `committed`, where a reader stops: before the first open transaction."""
        isolation = "read_committed" if committed else "read_uncommitted"
        return self._offsets(partitions, OffsetSpec.LATEST, isolation)

    def partitions_with_commits(self, group: str) -> set[int]:
        with self._asking() as admin:
            commits = admin.list_group_offsets(group)[group]
        return {
            at.partition for at, c in commits.items() if at.topic == self.topic and c.offset > 0
        }

    def max_message_bytes(self) -> int:
        """The topic's limit, or Kafka's default if the topic is missing or keeps it secret."""
        name = "max.message.bytes"
        with self._asking() as admin:
            found = admin.describe_configs(
                [ConfigResource("topic", self.topic, [name])], config_filter="all"
            )
        configs = found["topic"][self.topic]
        return int(configs[name]["value"]) if name in configs else _USUAL_MESSAGE_BYTES

    def create(self, partitions: int) -> None:
        with self._asking() as admin:
            shape = {"num_partitions": partitions, "replication_factor": -1}
            try:
                admin.create_topics({self.topic: shape})
            except kafka_errors.TopicAlreadyExistsError:
                return
            admin.wait_for_topics([self.topic])

    def close(self) -> None:
        if self._admin:
            self._admin.close()
            self._admin = None

    def _offsets(self, partitions: list[int], which: OffsetSpec, isolation: str) -> dict[int, int]:
        wanted = {TopicPartition(self.topic, partition): which for partition in partitions}
        with self._asking() as admin:
            found = admin.list_partition_offsets(wanted, isolation, timeout_ms=2000)
        return {at.partition: answer.offset for at, answer in found.items()}

    @contextmanager
    def _asking(self) -> Iterator[KafkaAdminClient]:
        self._admin = self._admin or self._clients.open(KafkaAdminClient, request_timeout_ms=4000)
        try:
            yield self._admin
        except kafka_errors.UnknownTopicOrPartitionError:
            raise TopicMissing(
                f"The topic {self.topic!r} does not exist on {self._clients.brokers}. "
                "Create it, or correct its name."
            ) from None
        except kafka_errors.KafkaError as error:
            self.close()  # the next question starts from the bootstrap addresses
            raise self._clients.explain(error) from None
