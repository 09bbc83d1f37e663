"""Serving the app from a thread: in the query process, and in `oml serve`."""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn

from oml.config.settings import Settings
from oml.service.http.app import make_app
from oml.service.http.gate import Gate
from oml.service.http.listener import listen, token_of, url_of
from oml.service.publisher import Published

SWITCH_SECONDS = 0.0005
"""How long a scrape or a long answer may keep the interpreter from a short one."""


@contextmanager
def serving(
    published: Published,
    settings: Settings,
    listener: socket.socket | None = None,
    *,
    saved_only: bool = False,
) -> Iterator[str]:
    """Serve while the block runs. Yields the base URL."""
    token, interval = token_of(settings), sys.getswitchinterval()
    with listener or listen(settings.listen) as listener:
        app = make_app(published, settings, token, saved_only=saved_only)
        local_only = not token and ip_address(listener.getsockname()[0]).is_loopback
        config = uvicorn.Config(
            Gate(app, settings.listen, local_only=local_only),
            log_config=None,
            access_log=False,
            server_header=False,
            date_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=1,
        )
        server, url = uvicorn.Server(config), url_of(listener)
        thread = threading.Thread(
            target=server.run, args=([listener],), name="oml-http", daemon=True
        )
        thread.start()
        sys.setswitchinterval(SWITCH_SECONDS)
        try:
            yield url
        finally:
            sys.setswitchinterval(interval)
            server.should_exit = True
            thread.join(2)
