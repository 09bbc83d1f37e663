"""TLS and SASL, from the settings to kafka-python's."""

import ssl
from typing import Any

from oml.config.settings import Settings
from oml.errors import SettingsError
from oml.kafka.tokens import Tokens


def security_of(settings: Settings, check_hostname: bool) -> dict[str, Any]:
    protocol = settings.security_protocol
    config: dict[str, Any] = {"security_protocol": protocol}
    if protocol.startswith("SASL") and settings.sasl_mechanism == "OAUTHBEARER":
        config["sasl_mechanism"] = settings.sasl_mechanism
        config["sasl_oauth_token_provider"] = Tokens(settings)
    elif settings.sasl_token_file or settings.sasl_token_command or settings.sasl_token_url:
        raise SettingsError(
            "A token needs --sasl-mechanism OAUTHBEARER, and --security-protocol SASL_SSL or "
            "SASL_PLAINTEXT."
        )
    elif protocol.startswith("SASL"):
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
