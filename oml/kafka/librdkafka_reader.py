"""The reader on librdkafka, through confluent-kafka."""

import logging
import ssl
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from oml.kafka.client import Clients
from oml.kafka.cluster import NO_EPOCH, Partition
from oml.kafka.reader import Misplaced, Run, Start, Unfit

_FETCH_BYTES = 16 << 10
"""librdkafka decompresses all of a fetch as it arrives, and zstd can expand 5,000 times.

A broker sends the first batch whatever its size.
"""
_SLICE = 256
"""Messages taken at a time, before their sizes are known. It never waits for so many."""

_DEFAULTS = {
    "client.id": "oml",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # by default it jumps to the end
    "isolation.level": "read_committed",
    "check.crcs": True,  # off by default
    "fetch.max.bytes": _FETCH_BYTES,
    "message.max.bytes": 1000,  # it would raise the former to this
    "fetch.wait.max.ms": 200,
    "queued.max.messages.kbytes": 16 << 10,
    "fetch.queue.backoff.ms": 5,  # by default it rests for a second once the queue is full
    "reconnect.backoff.max.ms": 2000,
    "enable.metrics.push": False,
}
_RENAMED = {
    "client_id": "client.id",
    "client_rack": "client.rack",
    "client_dns_lookup": "client.dns.lookup",
    "check_crcs": "check.crcs",
    "fetch_min_bytes": "fetch.min.bytes",
    "fetch_max_bytes": "fetch.max.bytes",
    "fetch_max_wait_ms": "fetch.wait.max.ms",
    "max_partition_fetch_bytes": "max.partition.fetch.bytes",
    "request_timeout_ms": "socket.timeout.ms",
    "reconnect_backoff_ms": "reconnect.backoff.ms",
    "reconnect_backoff_max_ms": "reconnect.backoff.max.ms",
    "connections_max_idle_ms": "connections.max.idle.ms",
    "metadata_max_age_ms": "topic.metadata.refresh.interval.ms",
}
# Those of the group's member and of the senders, and one that `_security` reads.
_NOT_FOR_FETCHING = frozenset(
    """
    group_instance_id heartbeat_interval_ms max_poll_interval_ms bootstrap_timeout_ms acks retries
    batch_size linger_ms compression_type enable_idempotence delivery_timeout_ms max_block_ms
    max_poll_records max_request_size ssl_check_hostname
    """.split()  # noqa: SIM905
)
_MISPLACED = (
    KafkaError._AUTO_OFFSET_RESET,
    KafkaError._LOG_TRUNCATION,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.OFFSET_OUT_OF_RANGE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.UNKNOWN_TOPIC_ID,
)


def configuration(clients: Clients) -> dict[str, Any]:
    """The same settings in librdkafka's words. Raises Unfit if one has none."""
    if foreign := sorted(clients.options.keys() - _RENAMED.keys() - _NOT_FOR_FETCHING):
        raise Unfit(f"it has no equal of {foreign[0]} in --kafka-options")
    passed = {_RENAMED[name]: value for name, value in clients.options.items() if name in _RENAMED}
    where = {
        "bootstrap.servers": ",".join(clients.settings.broker_list),
        "group.id": clients.settings.consumer_group,  # required, though it never joins or commits
    }
    return _DEFAULTS | where | _security(clients) | passed


class LibrdkafkaReader:
    """Checks its offsets against each new leader by itself (KIP-320)."""

    def __init__(self, clients: Clients, starts: Mapping[Partition, Start]) -> None:
        self._partitions = sorted(starts)
        self._error: Exception | None = None
        self._has_read = False
        log = logging.getLogger("kafka.librdkafka")
        try:
            self._consumer = Consumer(configuration(clients), error_cb=self._hear, logger=log)
        except KafkaException as error:
            raise Unfit(error.args[0].str()) from None
        self._consumer.assign(
            [TopicPartition(*at, s.offset, leader_epoch=s.epoch) for at, s in starts.items()]
        )

    def read(self, timeout: float) -> list[Run]:
        if self._error:
            raise self._error
        messages = self._consumer.consume(_SLICE, 0) or self._consumer.consume(1, timeout)
        self._has_read |= bool(messages)
        if any(map(Message.error, messages)):
            good = next(index for index, message in enumerate(messages) if message.error())
            self._fail(messages[good].error())
            return self._runs(messages[:good])
        return self._runs(messages) or self._markers()

    def close(self) -> None:
        self._consumer.close()

    def _runs(self, messages: list[Message]) -> list[Run]:
        if not messages:
            return []
        if self._are_alike(messages):
            return [_run(messages)]
        return [_run(list(alike)) for _, alike in groupby(messages, _origin)]

    def _are_alike(self, messages: list[Message]) -> bool:
        """Whether they share a partition and an epoch, by as few looks at them as will tell."""
        first, last = self._partitions[0], self._partitions[-1]
        return (
            _origin(messages[0]) == _origin(messages[-1])
            and (first == last or len(set(map(Message.partition, messages))) == 1)
            and (first.topic == last.topic or len(set(map(Message.topic, messages))) == 1)
        )

    def _markers(self) -> list[Run]:
        """The library passes over the markers of transactions, and only its position shows it."""
        found = self._consumer.position([TopicPartition(*at) for at in self._partitions])
        return [
            Run(Partition(at.topic, at.partition), [], [], (), at.offset, _known(at.leader_epoch))
            for at in found
            if at.offset >= 0
        ]

    def _hear(self, error: KafkaError) -> None:
        """It mends its connections by itself, unless it has never been let in."""
        shut_out = error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
        if error.fatal() or (shut_out and not self._has_read):
            self._fail(error)

    def _fail(self, error: Any) -> None:
        self._error = Misplaced() if error.code() in _MISPLACED else Unfit(error.str())


def _origin(message: Any) -> tuple[str, int, int | None]:
    return message.topic(), message.partition(), message.leader_epoch()


def _run(messages: list[Any]) -> Run:
    topic, number, epoch = _origin(messages[-1])
    span = range(messages[0].offset(), messages[-1].offset() + 1)
    offsets: Any = span if len(span) == len(messages) else list(map(Message.offset, messages))
    values, keys = list(map(Message.value, messages)), list(map(Message.key, messages))
    return Run(Partition(topic, number), values, keys, offsets, span.stop, _known(epoch))


def _known(epoch: int | None) -> int:
    return NO_EPOCH if epoch is None else epoch


def _security(clients: Clients) -> dict[str, Any]:
    settings = clients.settings
    config: dict[str, Any] = {"security.protocol": settings.security_protocol}
    if tokens := clients.tokens:
        config["sasl.mechanism"] = settings.sasl_mechanism
        config["oauth_cb"] = lambda _: (*tokens.current(), "oml", tokens.extensions())
    elif settings.security_protocol.startswith("SASL"):
        config["sasl.mechanism"] = settings.sasl_mechanism
        config["sasl.username"] = settings.sasl_username
        config["sasl.password"] = settings.secret("sasl_password")
    if settings.security_protocol.endswith("SSL"):
        system = ssl.get_default_verify_paths()
        check_hostname = clients.options.get("ssl_check_hostname", True)
        config["ssl.endpoint.identification.algorithm"] = "https" if check_hostname else "none"
        config["ssl.ca.location"] = settings.ssl_ca_file or system.cafile or system.capath
        config["ssl.certificate.location"] = settings.ssl_cert_file
        config["ssl.key.location"] = settings.ssl_key_file or settings.ssl_cert_file
        config["ssl.key.password"] = settings.secret("ssl_key_password")
    return {name: value for name, value in config.items() if value is not None}
