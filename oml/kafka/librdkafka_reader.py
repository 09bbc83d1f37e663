"""The reader on librdkafka, through confluent-kafka."""

import logging
import ssl
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from kafka.errors import for_code

from oml.errors import TransientError
from oml.kafka.client import Clients
from oml.kafka.cluster import NO_EPOCH, Partition
from oml.kafka.reader import CorruptBatch, Messages, Offset, OffsetOutOfRange

_SLICE = 512
"""Messages taken at a time, before their sizes are known. It never waits for so many."""
_TRIAL_SECONDS = 5.0
_LOG = logging.getLogger("kafka.librdkafka")

_DEFAULTS = {
    "client.id": "oml",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # by default it jumps to the end
    "isolation.level": "read_committed",
    "check.crcs": True,  # off by default
    "message.max.bytes": 1000,  # it would raise fetch.max.bytes to this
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
_OUT_OF_RANGE = (
    KafkaError._AUTO_OFFSET_RESET,
    KafkaError._LOG_TRUNCATION,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.OFFSET_OUT_OF_RANGE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.UNKNOWN_TOPIC_ID,
)
_CORRUPT = (
    KafkaError._BAD_MSG,
    KafkaError._BAD_COMPRESSION,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._UNDERFLOW,
    KafkaError.INVALID_MSG,
)
_HARMLESS = KafkaError.GROUP_AUTHORIZATION_FAILED
"""It looks for the coordinator of a group that it never joins."""


def foreign_option(clients: Clients) -> str | None:
    """Why librdkafka cannot honour the settings, if so."""
    foreign = sorted(clients.options.keys() - _RENAMED.keys() - _NOT_FOR_FETCHING)
    return f"it has no equal of {foreign[0]} in --kafka-options" if foreign else None


def failed_login(clients: Clients, topic: str) -> str | None:
    """Why librdkafka is not let in where kafka-python was: it has its own OpenSSL."""
    if clients.settings.security_protocol == "PLAINTEXT":
        return None
    heard: list[KafkaError] = []
    deadline = time.monotonic() + _TRIAL_SECONDS
    try:
        consumer = Consumer(_configuration(clients), error_cb=heard.append, logger=_LOG)
    except KafkaException as error:
        return error.args[0].str()
    with closing(consumer):
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                consumer.list_topics(topic, timeout=0.5)
                break
            consumer.poll(0)
            for each in heard:
                if each.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
                    return each.str()
    return None


class LibrdkafkaReader:
    """It mends its connections, and checks its offsets against each new leader, by itself."""

    def __init__(
        self, clients: Clients, starts: Mapping[Partition, Offset], fetch_bytes: int
    ) -> None:
        self._clients, self._partitions = clients, sorted(starts)
        self._error: Exception | None = None
        config = {"fetch.max.bytes": fetch_bytes} | _configuration(clients)
        try:
            self._consumer = Consumer(config, error_cb=self._hear, logger=_LOG)
        except KafkaException as error:
            raise TransientError(f"librdkafka cannot start: {error.args[0].str()}") from None
        self._consumer.assign(
            [TopicPartition(*at, s.number, leader_epoch=s.epoch) for at, s in starts.items()]
        )

    def read(self, timeout: float) -> list[Messages]:
        if self._error:
            raise self._error
        found = self._consumer.consume(_SLICE, 0) or self._consumer.consume(1, timeout)
        if any(map(Message.error, found)):
            found = self._before_error(found)
        if found and self._are_alike(found):
            return [_messages(found)]
        return [_messages(list(alike)) for _, alike in groupby(found, _origin)]

    def positions(self) -> dict[Partition, Offset]:
        if self._error:  # it has gone on past the error
            return {}
        return {
            Partition(at.topic, at.partition): Offset(at.offset, _known(at.leader_epoch))
            for at in self._consumer.position([TopicPartition(*at) for at in self._partitions])
        }

    def close(self) -> None:
        self._consumer.close()

    def _are_alike(self, found: list[Message]) -> bool:
        """Whether they share a partition and an epoch, by as few looks at them as will tell."""
        first, last = self._partitions[0], self._partitions[-1]
        return (
            _origin(found[0]) == _origin(found[-1])
            and (first == last or len(set(map(Message.partition, found))) == 1)
            and (first.topic == last.topic or len(set(map(Message.topic, found))) == 1)
        )

    def _before_error(self, found: list[Message]) -> list[Message]:
        good = []
        for message in found:
            if not (error := message.error()):
                good.append(message)
            elif error.code() != _HARMLESS:
                self._error = self._explain(error)
                break
        return good

    def _hear(self, error: KafkaError) -> None:
        if error.fatal():
            self._error = self._explain(error)

    def _explain(self, error: KafkaError) -> Exception:
        if error.code() in _OUT_OF_RANGE:
            return OffsetOutOfRange()
        if error.code() in _CORRUPT:
            return CorruptBatch(error.str())
        if error.code() > 0:  # a broker's
            return self._clients.explain(for_code(error.code())(error.str()))
        return TransientError(f"librdkafka failed: {error.str()}.")


def _origin(message: Any) -> tuple[str, int, int | None]:
    return message.topic(), message.partition(), message.leader_epoch()


def _messages(found: list[Any]) -> Messages:
    topic, number, epoch = _origin(found[-1])
    span = range(found[0].offset(), found[-1].offset() + 1)
    return Messages(
        Partition(topic, number),
        Offset(span.stop, _known(epoch)),
        list(map(Message.value, found)),
        list(map(Message.key, found)),
        span if len(span) == len(found) else [message.offset() for message in found],
        [timestamp for _, timestamp in map(Message.timestamp, found)],
    )


def _known(epoch: int | None) -> int:
    return NO_EPOCH if epoch is None else epoch


def _configuration(clients: Clients) -> dict[str, Any]:
    """The same settings in librdkafka's words."""
    passed = {_RENAMED[name]: value for name, value in clients.options.items() if name in _RENAMED}
    where = {
        "bootstrap.servers": ",".join(clients.settings.broker_list),
        "group.id": clients.settings.consumer_group,  # required, though it never joins or commits
    }
    return _DEFAULTS | where | _security(clients) | passed


def _security(clients: Clients) -> dict[str, Any]:
    settings = clients.settings
    config: dict[str, Any] = {"security.protocol": settings.security_protocol}
    if tokens := clients.tokens:
        config["sasl.mechanism"] = settings.sasl_mechanism
        config["oauth_cb"] = lambda _: (*tokens.current(), "oml", tokens.extensions())
    elif settings.security_protocol.startswith("SASL"):
        config["sasl.mechanism"] = settings.sasl_mechanism
        config["sasl.username"] = settings.sasl_username
        config["sasl.password"] = clients.password
    if settings.security_protocol.endswith("SSL"):
        system = ssl.get_default_verify_paths()
        check_hostname = clients.options.get("ssl_check_hostname", True)
        config["ssl.endpoint.identification.algorithm"] = "https" if check_hostname else "none"
        config["ssl.ca.location"] = settings.ssl_ca_file or system.cafile or system.capath
        config["ssl.certificate.location"] = settings.ssl_cert_file
        config["ssl.key.location"] = settings.ssl_key_file or settings.ssl_cert_file
        config["ssl.key.password"] = settings.secret("ssl_key_password")
    return {name: value for name, value in config.items() if value is not None}
