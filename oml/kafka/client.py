"""Making kafka-python clients from the settings, and saying why one cannot connect."""

import json
import logging
import ssl
from contextlib import suppress
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors
from kafka.net.compat import KafkaNetClient

from oml.config.settings import Settings
from oml.errors import OmlError, SettingsError, TransientError
from oml.kafka.transport import keep_last_bytes

Client = TypeVar("Client", KafkaAdminClient, KafkaConsumer, KafkaProducer)

_CREATE = "allow_auto_create_topics"
_DEFAULTS = {
    "client_id": "oml",
    "bootstrap_timeout_ms": 3000,
    "reconnect_backoff_max_ms": 2000,
    "metrics_enabled": False,
    _CREATE: False,
}
# Each has a setting of its own, or a value that the guarantees rest on.
_RESERVED = frozenset(
    """
    allow_auto_create_topics auto_offset_reset bootstrap_servers enable_auto_commit group_id
    isolation_level partition_assignment_strategy session_timeout_ms security_protocol
    sasl_plain_username sasl_plain_password ssl_password ssl_context ssl_cafile ssl_certfile
    ssl_keyfile ssl_crlfile ssl_ciphers key_deserializer value_deserializer key_serializer
    value_serializer kafka_client transactional_id
    """.split()  # noqa: SIM905
)
_REFUSALS = (
    kafka_errors.SaslAuthenticationFailedError,
    kafka_errors.UnsupportedSaslMechanismError,
    kafka_errors.IllegalSaslStateError,
)


class Clients:
    """Opens clients that share the brokers, credentials and pass-through options."""

    def __init__(self, settings: Settings) -> None:
        keep_last_bytes()
        self.brokers = settings.required("brokers")
        self._settings = settings
        self._options = _passed_through(settings.kafka_options)
        self._common = {
            "bootstrap_servers": settings.broker_list,
            **_security(settings, self._options.get("ssl_check_hostname", True)),
        }

    def open(self, kind: type[Client], **config: Any) -> Client:
        """A connected client. `--kafka-options` override `config` where they may."""
        merged = {**_DEFAULTS, **self._common, **config, **self._options}
        known = {name: value for name, value in merged.items() if name in kind.DEFAULT_CONFIG}
        opened: list[KafkaNetClient] = []

        def network(**arguments: Any) -> KafkaNetClient:
            opened.append(KafkaNetClient(**arguments))
            # kafka-python 3.0 accepts this setting but does not pass it on.
            opened[-1].cluster.config[_CREATE] = merged[_CREATE]
            return opened[-1]

        # A failed bootstrap raises only a time-out. Its cause is in the library's log.
        causes = _Causes()
        logging.getLogger("kafka.net.manager").addHandler(causes)
        try:
            return kind(**known, kafka_client=network)
        except Exception as error:
            for each in opened:  # the constructor leaves its I/O thread running
                with suppress(Exception):
                    each.close()
            if isinstance(error, kafka_errors.KafkaError):
                raise self.explain(causes.last or error) from None
            if self._options and isinstance(error, TypeError | ValueError | AssertionError):
                raise SettingsError(f"kafka-python refused --kafka-options: {error}") from None
            raise
        finally:
            logging.getLogger("kafka.net.manager").removeHandler(causes)

    def explain(self, error: BaseException) -> OmlError:
        """A library error as a matter of settings, or as a fault that may pass."""
        settings = self._settings
        if isinstance(error, _REFUSALS):
            return SettingsError(
                f"The broker refused the {settings.sasl_mechanism} login of "
                f"{settings.sasl_username!r} ({error}). Check --security-protocol, "
                "--sasl-mechanism, --sasl-username and the password."
            )
        if isinstance(error, kafka_errors.AuthorizationError):
            return SettingsError(
                f"The broker denied access ({error}). oml needs Read and Describe on the topic "
                "and the group, and Write on a topic that it sends to."
            )
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return SettingsError(
                f"The broker's certificate was not accepted ({error}). Point --ssl-ca-file at the "
                "authority that signed it, and use a host name that it lists."
            )
        if isinstance(error, kafka_errors.InvalidSessionTimeoutError):
            return SettingsError(
                "The broker does not allow this --session-timeout-seconds. "
                "Stay within its group.min.session.timeout.ms (6 seconds by default)."
            )
        if isinstance(error, kafka_errors.InconsistentGroupProtocolError):
            return SettingsError(
                f"The group {settings.consumer_group!r} has members of another kind: another "
                "application, or oml with another --model-per-key. Choose another --group."
            )
        if isinstance(error, kafka_errors.KafkaConfigurationError):
            return SettingsError(f"kafka-python refused --kafka-options: {error}")
        return TransientError(
            f"No answer from Kafka at {self.brokers} ({error}). If the broker is up, check "
            f"--brokers and --security-protocol (now {settings.security_protocol})."
        )


class _Causes(logging.Handler):
    last: BaseException | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection") and isinstance(record.args, tuple):
            errors = [each for each in record.args if isinstance(each, BaseException)]
            if errors and not (self.last and isinstance(errors[0], kafka_errors.KafkaTimeoutError)):
                self.last = errors[0]  # the last attempt may merely have run out of time


def _passed_through(pairs: tuple[str, ...]) -> dict[str, Any]:
    defaults = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
    options: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        name = key.strip().replace(".", "_")
        if not equals or name not in defaults:
            raise SettingsError(f"--kafka-options: {key!r} is not a kafka-python NAME=VALUE.")
        if name in _RESERVED:
            raise SettingsError(f"--kafka-options: oml sets {name} itself. Leave it out.")
        try:
            options[name] = text if isinstance(defaults[name], str) else json.loads(text.lower())
        except ValueError:
            if isinstance(defaults[name], int | float) and name != "acks":
                raise SettingsError(
                    f"--kafka-options: {name} takes a number or true/false."
                ) from None
            options[name] = text
    return options


def _security(settings: Settings, check_hostname: bool) -> dict[str, Any]:
    protocol = settings.security_protocol
    config: dict[str, Any] = {"security_protocol": protocol}
    if protocol.startswith("SASL"):
        password = settings.secret("sasl_password")
        if not password:
            raise SettingsError(f"{protocol} needs OML_SASL_PASSWORD or --sasl-password-file.")
        config["sasl_mechanism"] = settings.sasl_mechanism
        config["sasl_plain_username"] = settings.required("sasl_username")
        config["sasl_plain_password"] = password
    elif settings.sasl_username:
        raise SettingsError("--sasl-username needs --security-protocol SASL_SSL or SASL_PLAINTEXT.")
    if protocol.endswith("SSL"):
        config["ssl_context"] = _tls_context(settings, check_hostname)
    elif settings.ssl_ca_file or settings.ssl_cert_file:
        raise SettingsError("Certificates are used only with --security-protocol SSL or SASL_SSL.")
    return config


def _tls_context(settings: Settings, check_hostname: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = check_hostname
    try:
        if settings.ssl_ca_file:
            context.load_verify_locations(settings.ssl_ca_file)
        else:
            context.load_default_certs()
    except OSError as error:
        raise SettingsError(f"--ssl-ca-file is not a readable PEM file: {error}") from None
    try:
        if settings.ssl_cert_file:
            password = settings.secret("ssl_key_password") or ""  # None would prompt
            context.load_cert_chain(settings.ssl_cert_file, settings.ssl_key_file, password)
    except OSError as error:
        raise SettingsError(
            f"Cannot load --ssl-cert-file with --ssl-key-file and its password: {error}"
        ) from None
    return context
