import gzip
import io
import json
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oml.config.settings import Settings
from oml.errors import InputError
from oml.sources.chunk import WHOLE
from oml.sources.files import FileSource, stored
from tests.sources.files.reader import Result, as_array, as_lines, as_table, events, read

REASONS = {"malformed", "wrong_type", "wrong_length", "not_finite", "no_target", "too_large"}


def test_a_missing_file_or_a_directory_is_named(tmp_path):
    with pytest.raises(InputError, match="absent' does not exist"):
        read(tmp_path / "absent")
    with pytest.raises(InputError, match="is a directory"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"PK\x03\x04\x14\x00\x00\x00", ".xlsx"),
        (b"PAR1\x15\x04\x15\x00", "Parquet file that is damaged"),
        (gzip.compress(b"PAR1\x15\x04\x15\x00", mtime=0), "not a pipe, nor gzip"),
        (bytes(range(256)), "not a text file"),
        (b"<html>\n<p>a, b</p>\n", "It begins '<html>'"),
        (b"\x1f\x8b" + bytes(20), "damaged gzip"),
    ],
)
def test_what_is_not_a_file_of_events_is_explained(replay, content, message):
    assert message in replay(content).error


@pytest.mark.parametrize(
    "start", [as_lines([0]), as_table([0]), as_array([0])[:-1]], ids=["lines", "table", "array"]
)
def test_an_idle_pipe_gives_what_has_arrived(pipe, start):
    end = pipe()
    source = FileSource("-", Settings())
    result = Result(source.resume(WHOLE, {}))
    assert source.poll(0.01) == []
    end.write(start.encode())
    while not result.values:
        for chunk in source.poll(1.0):
            result.add(chunk)
    assert result.events == events([0])
    assert (source.poll(0.01), source.finished) == ([], False)
    assert source.progress() == (len(start), None)
    source.close()


def test_standard_input_may_be_a_stream_in_memory(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(as_lines([1]).encode())))
    assert read("-").events == events([1])


@pytest.mark.parametrize(
    ("start", "body", "end", "records"),
    [
        (b"", b'{"note": "' + b"a" * 990 + b'"}\n', b"", 30_000),
        (b'{"note": "', b"a" * 1000, b'"}\n{}\n', 2),
        (b"[", b'{"note": "' + b"a" * 990 + b'"},', b"{}]", 30_001),
    ],
    ids=["many lines", "one line", "many elements"],
)
def test_memory_does_not_grow_with_the_file(tmp_path, start, body, end, records):
    path = tmp_path / "long.gz"
    path.write_bytes(gzip.compress(start + body * 30_000 + end, compresslevel=1))
    source = FileSource(str(path), Settings(max_message_bytes=10_000))
    source.resume(WHOLE, {})
    count = 0
    tracemalloc.start()
    try:
        while not source.finished:
            count += sum(len(chunk.values) for chunk in source.poll(0))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        source.close()
    assert count == records
    assert peak < 8_000_000
    assert source.progress() == (path.stat().st_size,) * 2


STARTS = [
    b"",
    b"x,y,d\n",
    b"x;y;similar;d\n",
    b"a\tlabel\n",
    b'{"k":1}\n',
    b"[{",
    b'{\n"',
    b"\xff\xfe",
    b"\x1f\x8b\x08",
]
PIECES = [bytes([byte]) for byte in b'{}[]":,;\t\r\n\\ .-e0\x00\xff'] + [
    *(b"1", b"234", b"1,2,3\n", b"1;2;;3\n", b"1\ta\n", b"2\tb\n", b'"k"', b"nan", b"x", b"label"),
    *(b"sep=", b"//", b"```", b"\xef\xbb\xbf"),
]
CONTENTS = st.builds(
    lambda start, pieces: start + b"".join(pieces),
    st.sampled_from(STARTS),
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=40),
)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "key_field": st.just("k"),
        "decimal": st.sampled_from(".,"),
        "encoding": st.sampled_from(["utf-16", "shift_jis"]),
        "max_message_bytes": st.just(16),
    },
)


@settings(
    max_examples=400,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(content=CONTENTS | st.binary(), options=st.just({}) | OPTIONS, block=st.integers(1, 99))
def test_any_bytes_give_records_or_an_input_error_and_are_learned_once(
    replay, monkeypatch, content, options, block
):
    monkeypatch.setattr(stored, "BLOCK_BYTES", block)
    result = replay(content, **options)
    assert {fault[1] for fault in result.faults} <= REASONS
    json.dumps([fault[2] for fault in result.faults], ensure_ascii=False).encode()
    again = replay(content, result.positions, **options)
    assert (again.values, again.error) == ([], result.error)


def test_json_is_read_without_loading_pyarrow(tmp_path):
    (path := tmp_path / "events").write_text(as_lines(range(3)))
    program = f"""
import sys, oml.cli.replay, oml.cli.inspect
from tests.sources.files.reader import read
print(len(read({str(path)!r}).values), "pyarrow" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"3 False\n"
