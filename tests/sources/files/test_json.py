import gzip
import json

import pytest

from tests.sources.files.reader import as_array, as_lines, event, events

pytestmark = pytest.mark.usefixtures("any_block_size")

LINES = as_lines(range(3))
FORMS = {
    "lines": LINES,
    "crlf": LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "no last line end": LINES.rstrip(),
    "blank lines": "\n \n" * 150 + LINES.replace("\n", "\n\t\n"),
    "bom": "\ufeff" + LINES,
    "joined, with boms": "\ufeff" + as_lines([0]) + "\ufeff" + as_lines([1, 2]),
    "utf-16": LINES.encode("utf-16"),
    "utf-16 without a mark": LINES.encode("utf-16-be"),
    "utf-32": LINES.encode("utf-32"),
    "gzip": gzip.compress(LINES.encode()),
    "gzip members": gzip.compress(LINES[:9].encode()) + gzip.compress(LINES[9:].encode()) + b"\0",
    "array": json.dumps(events(range(3))),
    "pretty array": as_array(range(3)).replace("\n", "\r\n"),
    "fenced array": f"```json\n// an export\n{as_array(range(3))}\n```\n",
    "array with a last comma": "[" + LINES.replace("\n", ",\n") + "]",
    "two arrays": as_array([0]) + as_array([1, 2]),
    "pretty objects": "\n".join(json.dumps(each, indent=2) for each in events(range(3))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(replay, form):
    result = replay(FORMS[form])
    assert (result.events, result.faults, result.error) == (events(range(3)), [], None)


def test_lines_are_untouched_and_numbered(replay):
    result = replay(b'1], "d": 2}\r\n\r\n { "x" : 1}\r\nnot \xff json\r\n', encoding="utf-8")
    assert result.values == [b'1], "d": 2}', b' { "x" : 1}', b"not \xff json"]
    assert result.offsets == [1, 3, 4]


def test_strings_may_hold_brackets_and_quotes(replay):
    tricky = [{**event(n), "note": note} for n, note in enumerate(['}],{"', "\\", '", "a": {'])]
    result = replay(json.dumps(tricky))
    assert (result.events, result.offsets) == (tricky, [1, 2, 3])


@pytest.mark.parametrize("gap", [",", ",\n"])
@pytest.mark.parametrize(
    "broken", ['{"x": [1], "d": 2', '{"x": [1, "d": 2}', '{"x: [1], "d": 2}', '{"x": 1]}']
)
def test_a_broken_element_stops_an_array_until_it_is_corrected(replay, broken, gap):
    good = as_lines(range(3)).splitlines()
    result = replay("[" + gap.join([good[0], broken, good[2]]) + "]")
    assert result.events == events([0])
    assert "element 2 is not valid JSON" in result.error
    assert replay("[" + gap.join(good) + "]", result.positions).events == events([1, 2])


def test_an_element_that_is_no_event_costs_only_itself(replay):
    assert replay(json.dumps([event(0), None, [1], event(1)])).offsets == [1, 2, 3, 4]


def test_an_overlong_line_is_cut_and_its_neighbours_kept(replay):
    records = [json.dumps(each) for each in (event(0), {"note": '\\"}' * 100}, event(1))]
    result = replay("\n".join(records), max_message_bytes=60)
    assert result.events == events([0, 1])
    [(offset, reason, explanation, value)] = result.faults
    assert (offset, reason, value) == (2, "too_large", records[1][:60].encode())
    assert "60 bytes" in explanation


def test_an_endless_element_stops_at_the_size_limit(replay):
    result = replay('[{}, {"note": "' + "a" * 1000, max_message_bytes=60)
    assert result.values == [b"{}"]
    assert "over --max-message-bytes, 60" in result.error


def test_an_array_cut_short_gives_its_whole_elements_and_then_an_error(replay):
    result = replay(as_array(range(3))[:-20])
    assert result.events == events([0, 1])
    assert "ends before its JSON is closed" in result.error


def test_a_replay_says_how_it_reads_the_fields(replay, caplog):
    caplog.set_level("INFO")
    replay('broken\n{"x": [1], "y": [2], "miles": 3, "note": 4}\n', d_column="miles")
    assert "d is 'miles'; not used: 'note'" in caplog.text


def test_lines_may_be_encoded_twice(replay):
    lines = [json.dumps(json.dumps(each)) for each in events(range(3))]
    assert replay("\n".join(lines)).values == [line.encode() for line in lines]
