"""What Amazon S3 and its like may do, and SeaweedFS on loopback does not."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from oml.service.executor import TimedStore
from oml.storage import objects
from oml.storage.objects import ObjectStore
from oml.storage.store import check_fencing
from tests.clock import FakeClock

PIECE = 1 << 17


class S3(BaseHTTPRequestHandler):
    """PutObject with If-None-Match, GetObject and DeleteObject, but no DeleteObjects."""

    def do_PUT(self):
        server, data = self.server, b""
        while left := int(self.headers["Content-Length"]) - len(data):
            time.sleep(server.pause)
            data += self.rfile.read(min(left, PIECE)) or bytes(left)
        if server.conflicts:
            server.conflicts -= 1
            server.files |= server.rival
            self.fail(409, "ConditionalRequestConflict")
        elif self.headers["If-None-Match"] == "*" and self.path in server.files:
            self.fail(412, "PreconditionFailed")
        else:
            server.files[self.path] = data
            self.answer(200)

    def do_GET(self):
        if self.path in self.server.files:
            self.answer(200, self.server.files[self.path])
        else:
            self.fail(404, "NoSuchKey")

    def do_DELETE(self):
        self.server.files.pop(self.path, None)
        self.answer(204)

    def do_POST(self):
        self.fail(501, "NotImplemented")

    def fail(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode())

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        with suppress(OSError):
            for start in range(0, len(body), PIECE):
                time.sleep(self.server.pause)
                self.wfile.write(body[start : start + PIECE])

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), S3) as server:
        server.files, server.rival, server.conflicts, server.pause = {}, {}, 0, 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ALLOW_HTTP"):
            monkeypatch.setenv(name, "true")
        monkeypatch.setattr(objects, "_CONFLICT_PAUSES", (0, 0, 0))
        monkeypatch.setitem(objects._RETRIES, "max_retries", 0)
        yield server
        server.shutdown()


def test_a_server_without_bulk_delete_will_do(s3):
    check_fencing(ObjectStore("s3://bucket"))
    assert s3.files == {}


def test_a_conflict_is_tried_again(s3):
    store, s3.conflicts = ObjectStore("s3://bucket"), 2
    store.create("a", b"mine")
    assert s3.files == {"/bucket/a": b"mine"}

    s3.conflicts, s3.rival = 1, {"/bucket/b": b"theirs"}
    with pytest.raises(FileExistsError):
        store.create("b", b"mine")

    s3.conflicts = 100
    with pytest.raises(OSError, match="keeps reporting a conflict"):
        store.create("c", b"mine")


def test_a_large_file_may_take_longer_than_any_small_request(s3, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "500ms")  # in place of the library's 30 seconds
    store, data, s3.pause = ObjectStore("s3://bucket"), bytes(8 * PIECE), 0.1
    store.create("wide", data)
    assert store.get("wide") == data
    s3.pause = 2
    with pytest.raises(OSError, match="error sending request"):
        store.create("small", b"claim")


def test_a_download_that_stalls_is_given_up(s3, monkeypatch):
    monkeypatch.setattr(objects, "_TIMEOUT_SECONDS", 1)
    s3.files, s3.pause = {"/bucket/a": b"never"}, 30
    with pytest.raises(OSError, match="body"):
        ObjectStore("s3://bucket").get("a")


def test_a_large_upload_is_not_taken_for_a_store_that_hangs(s3):
    store = TimedStore(ObjectStore("s3://bucket"), clock := FakeClock())
    with store.timed(16 << 20):
        clock.sleep(300)
        assert store.waited() <= 0
        with store.timed():
            clock.sleep(20)
            assert store.waited() == 20


@pytest.mark.parametrize("first", ["read(0)", "obstore.store.from_url('s3://bucket').get('a')"])
def test_a_forked_child_can_use_a_store_that_its_parent_has_used(s3, first):
    s3.files = {"/bucket/a": b"saved"}
    program = f"""
import multiprocessing{", obstore.store" * ("obstore" in first)}
def read(_):
    from oml.storage.store import open_store
    store = open_store("s3://bucket")
    try:
        store.get("missing")
    except FileNotFoundError:
        return store.get("a")
{first}
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(read, range(2)).get(60))
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"b'saved' b'saved'\n"
