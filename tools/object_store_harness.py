"""A real S3 server on loopback, and a link to it that can be slowed, cut or held."""

import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self


class ObjectStoreProcess:
    """tools/object_store. Its bucket is `oml`."""

    def __init__(self, directory: Path) -> None:
        command = [sys.executable, str(Path(__file__).with_name("object_store")), str(directory)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self._process.stdout
        self.env = dict(each.split("=") for each in self._process.stdout.readline().split())
        if not self.env:
            raise RuntimeError("SeaweedFS did not start; tools/object_store said why.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.terminate()


class Link:
    """Passes TCP on to the server. A client that is given `env` goes through it."""

    def __init__(self, server: ObjectStoreProcess) -> None:
        self.delay = 0.0
        self.away = False
        self.on_request: Callable[[bytes], bytes] = lambda data: data
        """Sees each piece on its way to the server, and may change it or hold it up."""
        self._port = int(server.env["AWS_ENDPOINT_URL"].rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.env = server.env | {"AWS_ENDPOINT_URL": address}
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self.away = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as up:
            answers = threading.Thread(target=self._pass, args=[up, client, False], daemon=True)
            answers.start()
            self._pass(client, up, True)
            answers.join()

    def _pass(self, source: socket.socket, sink: socket.socket, is_request: bool) -> None:
        """While it is away, answers are lost too, so a write may have happened unknown."""
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 20)) and not self.away:
                time.sleep(self.delay)
                sink.sendall(self.on_request(data) if is_request else data)
        for each in (source, sink):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
