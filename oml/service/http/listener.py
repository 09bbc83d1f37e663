"""The port and the token: what can be wrong with the settings for HTTP, found before it starts."""

import errno
import logging
import socket

from oml.config.declare import split_address
from oml.config.http import DEFAULT_LISTEN
from oml.config.settings import Settings
from oml.errors import SettingsError, TransientError

log = logging.getLogger(__name__)


def token_of(settings: Settings) -> str | None:
    if (secret := settings.secret("api_token")) is None:
        return None
    if not (secret.strip() and secret.strip().isprintable()):
        raise SettingsError("The API token must be one line of printable text, and not blank.")
    return secret.strip()


def listen(address: str | None) -> socket.socket:
    listener = _bind(address)
    # Connections inherit this. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info("Status page at %s/ and metrics at %s/metrics", *[url_of(listener)] * 2)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _bind(address: str | None) -> socket.socket:
    host, port = split_address(address or DEFAULT_LISTEN, "--listen")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        both = host == "::" and socket.has_dualstack_ipv6()  # every address, as in other servers
        return socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise SettingsError(f"--listen {address}: {error.strerror}.") from None
        if address:
            raise TransientError(f"--listen {address} is in use. Choose another port.") from None
        log.warning("%s is in use, so a free port is taken. --listen sets one.", DEFAULT_LISTEN)
        return socket.create_server((host, 0))
