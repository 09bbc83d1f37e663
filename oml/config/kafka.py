"""Reaching Kafka, and consuming from it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta

from oml.config.declare import (
    CONSUMER,
    KAFKA,
    SECURITY,
    Group,
    Names,
    Text,
    Topic,
    setting,
    split_address,
)
from oml.errors import SettingsError

TopicNames = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}( *, *[A-Za-z0-9._-]{1,249})*$")]
Url = Annotated[str, Meta(pattern=r"^https?://[^\s/]\S*$")]
Pairs = tuple[Annotated[str, Meta(pattern=r"^[A-Za-z]+=[ -~]+$")], ...]

_IPV6 = r"\[[^\[\]]+\]:\d+"


# fmt: off
@dataclass(frozen=True, kw_only=True)
class KafkaSettings(Group):
    brokers: Text | None = setting(
        KAFKA, None, "Bootstrap brokers: HOST:PORT, with commas between several.")
    topic: TopicNames | None = setting(
        KAFKA, None, "The topic of events. `oml run` takes several, with commas between them.")
    kafka_options: Names = setting(
        KAFKA, (), "Further kafka-python settings, as NAME=VALUE.")

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = setting(
        SECURITY, "PLAINTEXT", "How to connect to the brokers.")
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = setting(
        SECURITY, "PLAIN", "How to log in under a SASL protocol.")
    sasl_username: Text | None = setting(
        SECURITY, None, "The SASL user, or the client's id at --sasl-token-url.")
    sasl_password: Text | None = setting(
        SECURITY, None, "The SASL password, or that client's secret.", secret=True)
    sasl_password_file: Text | None = setting(
        SECURITY, None, "A file that holds the SASL password.")
    sasl_token_file: Text | None = setting(
        SECURITY, None, "For OAUTHBEARER: a file in which something else keeps a token fresh.")
    sasl_token_command: Text | None = setting(
        SECURITY, None, "For OAUTHBEARER: a command that prints a token. It runs without a shell.")
    sasl_token_url: Url | None = setting(
        SECURITY, None, "For OAUTHBEARER: a token endpoint that takes client credentials.")
    sasl_token_scope: Text | None = setting(
        SECURITY, None, "The scope to ask of that endpoint.")
    sasl_extensions: Pairs = setting(
        SECURITY, (), "For OAUTHBEARER: NAME=VALUE pairs that the broker wants beside the token.")
    ssl_ca_file: Text | None = setting(
        SECURITY, None, "PEM certificates to trust in place of the system's.")
    ssl_cert_file: Text | None = setting(
        SECURITY, None, "This client's PEM certificate, for mutual TLS.")
    ssl_key_file: Text | None = setting(
        SECURITY, None, "The key of that certificate.")
    ssl_key_password: Text | None = setting(
        SECURITY, None, "The password of that key.", secret=True)
    ssl_key_password_file: Text | None = setting(
        SECURITY, None, "A file that holds the password of that key.")

    group: Text | None = setting(
        CONSUMER, None, "The consumer group. Default: oml-TOPIC, or oml-A+B for several topics.")
    reader: Literal["auto", "kafka-python", "librdkafka"] = setting(
        CONSUMER, "auto", "The client that fetches. auto takes librdkafka where it can.")
    start_from: Text = setting(
        CONSUMER, "earliest", "Where a topic with no saved position starts: earliest, latest, "
        "or a time such as 2030-01-31T14:00Z.")
    session_timeout_seconds: Annotated[float, Meta(ge=1, le=120)] = setting(
        CONSUMER, 10.0, "How long an instance may be silent before another takes over.")
    dead_letter_topic: Topic | None = setting(
        CONSUMER, None, "Keep rejected records in this topic, not in the state directory.")
    skip_gaps: bool = setting(
        CONSUMER, False, "Go on, and count the loss, when the next offset is gone or unreadable.")
    skip_schemas: tuple[int, ...] = setting(
        CONSUMER, (), "Ids of registry schemas whose messages become dead letters unread.")
    accept_new_topic: bool = setting(
        CONSUMER, False, "Keep the models and read another or re-created topic from its start.")
    accept_new_partitions: bool = setting(
        CONSUMER, False, "With a model per key, go on after the number of partitions changed.")
    start_empty: bool = setting(
        CONSUMER, False, "Learn from the topic's start although the group has read it before.")
    # fmt: on

    def check(self) -> None:
        if self.dead_letter_topic in self.topics:
            raise SettingsError("--dead-letter-topic must differ from --topic.")
        for broker in self.broker_list:
            if ":" in split_address(broker, "--brokers")[0] and not re.fullmatch(_IPV6, broker):
                raise SettingsError(
                    f"--brokers takes an IPv6 address in brackets, as [::1]:9092, not {broker!r}."
                )
        self.start_time()

    def start_time(self) -> datetime | None:
        """What `start_from` names, if it is a time. One without a zone is in UTC."""
        if self.start_from in ("earliest", "latest"):
            return None
        try:
            moment = datetime.fromisoformat(self.start_from)
        except ValueError:
            raise SettingsError(
                "--start-from takes earliest, latest or a time like 2030-01-31T14:00Z, "
                f"not {self.start_from!r}."
            ) from None
        return moment.replace(tzinfo=moment.tzinfo or UTC)

    def one_topic(self) -> str:
        """The topic to send to."""
        self.required("topic")
        if len(self.topics) > 1:
            raise SettingsError(f"Events are sent to one --topic, not to {self.topic!r}.")
        return self.topics[0]

    @property
    def topics(self) -> tuple[str, ...]:
        """Sorted, so that the order in which they are given changes nothing."""
        return tuple(sorted(set(self.topic.replace(",", " ").split()))) if self.topic else ()

    @property
    def broker_list(self) -> list[str]:
        return [broker.strip() for broker in self.brokers.split(",")] if self.brokers else []

    @property
    def consumer_group(self) -> str:
        return self.group or f"oml-{'+'.join(self.topics)}"
