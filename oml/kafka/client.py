"""Making kafka-python clients from the settings, and saying why one cannot connect."""

import json
from contextlib import closing, suppress
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka import errors as kafka_errors
from kafka.net.compat import KafkaNetClient

from oml.config.settings import Settings
from oml.errors import OmlError, SettingsError, TransientError
from oml.kafka.connections import Connections, LoginRefused
from oml.kafka.internals import repair
from oml.kafka.security import security_of
from oml.kafka.tokens import Tokens

Client = TypeVar("Client", KafkaAdminClient, KafkaConsumer, KafkaProducer)

_CREATE = "allow_auto_create_topics"
_PASSWORD = "sasl_plain_password"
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
    value_serializer kafka_client transactional_id sasl_oauth_token_provider
    """.split()  # noqa: SIM905
)
_REFUSALS = (
    kafka_errors.SaslAuthenticationFailedError,
    kafka_errors.UnsupportedSaslMechanismError,
    kafka_errors.IllegalSaslStateError,
)
_SILENCE = kafka_errors.RequestTimedOutError | kafka_errors.NetworkExceptionError


class Clients:
    """Opens clients that share the brokers, credentials and pass-through options."""

    def __init__(self, settings: Settings) -> None:
        repair()
        self.brokers = settings.required("brokers")
        self.settings = settings
        self.options = _passed_through(settings.kafka_options)
        self._security = security_of(settings, self.options.get("ssl_check_hostname", True))
        self.tokens: Tokens | None = self._security.get("sasl_oauth_token_provider")
        self._logged_in = False

    @property
    def password(self) -> str | None:
        """The one that the latest connection was given."""
        return self._security.get(_PASSWORD)

    def connect(self) -> Connections:
        """Connections for single requests, of which one has been answered."""
        if self.tokens:
            self.tokens.current()  # not within the time that a broker has to answer
        if self.password and self._logged_in:
            with suppress(SettingsError):  # its file may be being replaced
                self._security[_PASSWORD] = self.settings.secret("sasl_password")
        config, sizes = _DEFAULTS | self._security, KafkaConsumer.DEFAULT_CONFIG | self.options
        try:
            fetched = sizes["fetch_max_bytes"] + sizes["max_partition_fetch_bytes"]
            largest = max(sizes["receive_message_max_bytes"], fetched)  # as its consumer does
            config |= self.options | {"receive_message_max_bytes": largest}
            connections = Connections(self.settings.broker_list, config, self.explain)
        except (TypeError, ValueError, kafka_errors.KafkaError) as error:
            if isinstance(error, OmlError) or not self.options:
                raise
            raise SettingsError(f"kafka-python refused --kafka-options: {error}") from None
        self._logged_in = True
        return connections

    def open(self, kind: type[Client], **config: Any) -> Client:
        """A connected client. `--kafka-options` override `config` where they may."""
        # The library tries one address for as long as it hangs, and hides why a login failed.
        with closing(self.connect()) as brokers:
            config["bootstrap_servers"] = brokers.address
        merged = {**_DEFAULTS, **self._security, **config, **self.options}
        if "group_id" not in merged:
            merged.pop("group_instance_id", None)
        known = {name: value for name, value in merged.items() if name in kind.DEFAULT_CONFIG}
        opened: list[KafkaNetClient] = []

        def network(**arguments: Any) -> KafkaNetClient:
            opened.append(KafkaNetClient(**arguments))
            # kafka-python 3.0 accepts this setting but does not pass it on.
            opened[-1].cluster.config[_CREATE] = merged[_CREATE]
            return opened[-1]

        try:
            return kind(**known, kafka_client=network)
        except Exception as error:
            for each in opened:  # the constructor leaves its I/O thread running
                with suppress(Exception):
                    each.close()
            if isinstance(error, kafka_errors.KafkaError):
                raise self.explain(error) from None
            if self.options and isinstance(error, TypeError | ValueError | AssertionError):
                raise SettingsError(f"kafka-python refused --kafka-options: {error}") from None
            raise

    def raise_if_lasting(self, error: BaseException) -> None:
        """Let a fault of one broker or partition pass, unless it is a matter of settings."""
        if isinstance(explained := self.explain(error), SettingsError):
            raise explained from None

    def explain(self, error: BaseException) -> OmlError:
        """A library error as a matter of settings, or as a fault that may pass."""
        settings = self.settings
        if isinstance(error, OmlError):
            return error
        if refusal := self._refusal(error):
            return LoginRefused(refusal) if self._logged_in else SettingsError(refusal)
        if isinstance(error, kafka_errors.AuthorizationError):
            return SettingsError(
                f"The broker denied access ({error}). oml needs Read and Describe on the topics "
                "that it reads and on the group, and Write on those that it sends to; before Kafka "
                "2.8 also IdempotentWrite on the cluster."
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
        if isinstance(error, kafka_errors.IncompatibleBrokerVersion):
            return SettingsError(
                f"The broker is too old for this ({error}). Before Kafka 2.4, create topics with "
                "Kafka's own tools."
            )
        if isinstance(error, kafka_errors.FencedInstanceIdError):
            return SettingsError(
                "Another instance has joined the group with this one's group_instance_id. "
                "Give each its own in --kafka-options."
            )
        if isinstance(error, kafka_errors.KafkaConfigurationError):
            return SettingsError(f"kafka-python refused --kafka-options: {error}")
        if isinstance(error, kafka_errors.BrokerResponseError) and not isinstance(error, _SILENCE):
            return TransientError(f"Kafka at {self.brokers} answers with an error: {error}")
        return TransientError(
            f"No answer from Kafka at {self.brokers} ({error}). If the broker is up, check "
            f"--brokers and --security-protocol (now {settings.security_protocol})."
        )

    def _refusal(self, error: BaseException) -> str | None:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return (
                f"The broker's certificate was not accepted ({error}). Point --ssl-ca-file at the "
                "authority that signed it, and use a host name that it lists."
            )
        if not isinstance(error, _REFUSALS):
            return None
        if self.tokens:
            return (
                f"The broker refused the OAUTHBEARER token from {self.tokens.flag} ({error}). It "
                "may have expired, or be meant for another audience. Check also "
                "--sasl-extensions, and that the listener takes this mechanism."
            )
        return (
            f"The broker refused the {self.settings.sasl_mechanism} login of "
            f"{self.settings.sasl_username!r} ({error}). Check --security-protocol, "
            "--sasl-mechanism, --sasl-username and the password."
        )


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
        is_text = isinstance(defaults[name], str) or name in ("api_version", "group_instance_id")
        try:
            options[name] = text if is_text else json.loads(text.lower())
        except ValueError:
            if isinstance(defaults[name], int | float) and name != "acks":
                raise SettingsError(
                    f"--kafka-options: {name} takes a number or true/false."
                ) from None
            options[name] = text
    return options
