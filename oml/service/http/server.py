"""Serving the app from a thread beside the loop."""

import errno
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from oml.config.declare import split_address
from oml.config.http import DEFAULT_LISTEN
from oml.config.settings import Settings
from oml.errors import SettingsError, TransientError
from oml.service.http.app import make_app
from oml.service.publisher import Publisher

log = logging.getLogger(__name__)


@contextmanager
def serving(publisher: Publisher, settings: Settings, *, saved_only: bool = False) -> Iterator[str]:
    """Serve while the block runs. Yields the base URL."""
    config = uvicorn.Config(
        make_app(publisher, settings, saved_only=saved_only),
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    with _listen(settings.listen) as listener:
        thread = threading.Thread(
            target=server.run, args=([listener],), name="oml-http", daemon=True
        )
        # Connections inherit this. Without it, each reply waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        thread.start()
        log.info("Status page at %s/ and metrics at %s/metrics", url, url)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(2)


def _listen(address: str | None) -> socket.socket:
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
