"""Reaching Kafka, and consuming from it."""

from dataclasses import dataclass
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


# fmt: off
@dataclass(frozen=True, kw_only=True)
class KafkaSettings(Group):
    brokers: Text | None = setting(
        KAFKA, None, "Bootstrap brokers: HOST:PORT, with commas between several.")
    topic: Topic | None = setting(
        KAFKA, None, "The topic of events.")
    kafka_options: Names = setting(
        KAFKA, (), "Further kafka-python settings, as NAME=VALUE.")

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = setting(
        SECURITY, "PLAINTEXT", "How to connect to the brokers.")
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = setting(
        SECURITY, "PLAIN", "How to log in under a SASL protocol.")
    sasl_username: Text | None = setting(
        SECURITY, None, "The SASL user.")
    sasl_password: Text | None = setting(
        SECURITY, None, "The SASL password.", secret=True)
    sasl_password_file: Text | None = setting(
        SECURITY, None, "A file that holds the SASL password.")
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
        CONSUMER, None, "The consumer group. Default: oml-TOPIC.")
    session_timeout_seconds: Annotated[float, Meta(ge=1, le=120)] = setting(
        CONSUMER, 10.0, "How long an instance may be silent before another takes over.")
    dead_letter_topic: Topic | None = setting(
        CONSUMER, None, "Keep rejected records in this topic, not in the state directory.")
    skip_gaps: bool = setting(
        CONSUMER, False, "Go on, and count the loss, when the next offset is gone or unreadable.")
    accept_new_topic: bool = setting(
        CONSUMER, False, "Keep the models and read another or re-created topic from its start.")
    accept_new_partitions: bool = setting(
        CONSUMER, False, "With a model per key, go on after the number of partitions changed.")
    start_empty: bool = setting(
        CONSUMER, False, "Learn from the topic's start although the group has read it before.")
    # fmt: on

    def check(self) -> None:
        if self.dead_letter_topic and self.dead_letter_topic == self.topic:
            raise SettingsError("--dead-letter-topic must differ from --topic.")
        for broker in self.broker_list:
            split_address(broker, "--brokers")

    @property
    def broker_list(self) -> list[str]:
        return [broker.strip() for broker in self.brokers.split(",")] if self.brokers else []

    @property
    def consumer_group(self) -> str:
        return self.group or f"oml-{self.topic}"
