import os
import threading
from contextlib import suppress

import pytest

from oml.sources.files import stored
from tests.sources.files.reader import read


@pytest.fixture
def replay(tmp_path):
    """Save text or bytes as a file, and read it."""

    def replay(content, positions=None, *, name="data", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, positions, **options)

    return replay


@pytest.fixture
def pipe(monkeypatch):
    """Make standard input a new pipe, and return its other end."""
    ends = []

    def pipe():
        out, into = os.pipe()
        ends.extend((os.fdopen(out, "rb"), os.fdopen(into, "wb", buffering=0)))
        monkeypatch.setattr("sys.stdin", ends[-2])
        return ends[-1]

    yield pipe
    for end in reversed(ends):
        end.close()


@pytest.fixture
def piped(pipe):
    """Send text through standard input, and read it."""

    def piped(content, positions=None, **options):
        def write(end):
            with suppress(OSError, ValueError), end:
                end.write(content.encode())

        threading.Thread(target=write, args=(pipe(),), daemon=True).start()
        return read("-", positions, **options)

    return piped


@pytest.fixture(params=[1, 7, stored.BLOCK_BYTES], ids="blocks of {}".format)
def any_block_size(request, monkeypatch):
    """The result must not depend on where a read happens to end."""
    monkeypatch.setattr(stored, "BLOCK_BYTES", request.param)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(stored, "_GROUP_CHARACTERS", 500)
