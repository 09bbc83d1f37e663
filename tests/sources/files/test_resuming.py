import gzip
from contextlib import closing

import numpy as np
import pytest

from oml.config.settings import Settings
from oml.errors import StateError
from oml.sources.chunk import WHOLE
from oml.sources.files import FileSource
from tests.sources.files.reader import as_array, as_lines, as_table, chunks, events

forms = pytest.mark.parametrize("form", [as_lines, as_array, as_table])
pytestmark = pytest.mark.usefixtures("small_blocks")


@forms
def test_only_what_was_added_is_learned(replay, form):
    first = replay(form(range(100)))
    again = replay(form(range(100)), first.positions)
    assert (again.values, again.already_read, again.positions) == ([], 100, first.positions)
    grown = replay(form(range(130)), again.positions)
    assert grown.events == events(range(100, 130))
    assert grown.positions == replay(form(range(130))).positions


@forms
def test_an_interrupted_file_goes_on_where_it_stopped(replay, form):
    text, positions, learned = form(range(200)), {}, []
    for _ in range(3):
        result = replay(text, positions, stop_after=25)
        positions, learned = result.positions, learned + result.events
    assert len(learned) < 200
    assert learned + replay(text, positions).events == events(range(200))


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        (as_lines, lambda n: gzip.compress(as_lines(n).encode())),
        (as_lines, lambda n: as_lines(n).replace("\n", "\r\n\r\n").encode("utf-16")),
        (as_lines, as_array),
        (as_table, lambda n: "Title\n" + as_table(n).replace(",", ";").replace(".", ",")),
    ],
)
def test_a_copy_saved_another_way_is_not_learned_again(replay, original, copy):
    result = replay(copy(range(50)), replay(original(range(50))).positions, name="copy")
    assert (result.values, result.already_read, result.error) == ([], 50, None)


@forms
@pytest.mark.parametrize("shared", [0, 1, 20])
def test_another_file_at_the_same_path_is_new(replay, form, shared):
    other = [*range(shared), *range(500, 600)]
    second = replay(form(other), replay(form(range(100))).positions)
    assert second.events == events(other)
    assert replay(form(range(101)), second.positions).events == events([100])


@forms
@pytest.mark.parametrize(
    ("numbers", "cause"),
    [
        (range(70), "shorter copy"),
        (range(3), "shorter copy"),
        ([*range(50), *range(51, 120)], "edited"),
        ([*range(99), 999], "edited"),
    ],
    ids=["shorter", "head", "deleted", "last"],
)
def test_a_file_that_begins_alike_and_differs_is_refused_until_it_is_called_new(
    replay, form, numbers, cause
):
    positions = replay(form(range(100))).positions
    refused = replay(form(numbers), positions)
    assert (refused.values, refused.positions) == ([], positions)
    assert cause in refused.error
    assert "--as-new" in refused.error
    accepted = replay(form(numbers), positions, as_new=True)
    assert accepted.events == events(numbers)
    after = replay(form(numbers), accepted.positions)
    assert (after.values, after.error) == ([], None)


@forms
@pytest.mark.parametrize("order", [list, sorted], ids=["by time", "by query"])
@pytest.mark.parametrize("source", ["replay", "piped"])
def test_a_second_day_of_the_same_popular_pages_is_learned(request, form, order, source):
    read, rng = request.getfixturevalue(source), np.random.default_rng(0)
    first, second = (order(np.minimum(rng.zipf(1.5, 400), 60).tolist()) for _ in range(2))
    both = read(form(second), read(form(first)).positions)
    assert (both.events, both.error) == (events(second), None)
    assert read(form(first), both.positions).values == []
    assert read(form([*second, 7]), both.positions).events == events([7])


def test_a_new_file_is_told_from_the_known_ones_without_reading_it_through(replay, tmp_path):
    positions = replay(as_lines(range(1000))).positions
    (path := tmp_path / "new").write_text(as_lines(range(1, 1000)))
    with closing(FileSource(str(path), Settings())) as source:
        source.resume(WHOLE, positions)
        assert source.poll(0)[0].offsets[0] == 1


@forms
def test_a_chunk_can_be_cut_after_any_record(replay, form, tmp_path):
    (path := tmp_path / "whole").write_text(text := form(range(30)).rstrip())
    done = 0
    for chunk in chunks(path)[:-1]:
        assert chunk.position_after(len(chunk.values)) == chunk.position
        for count in range(1, len(chunk.values)):
            rest = replay(text, {chunk.stream: chunk.position_after(count)})
            assert rest.events == events(range(done + count, 30))
        done += len(chunk.values)
    assert done == 30


@pytest.mark.parametrize("as_new", [True, False])
def test_an_interrupted_as_new_does_not_start_over(replay, as_new):
    edited = as_lines(range(1, 100))
    first = replay(edited, replay(as_lines(range(100))).positions, as_new=True, stop_after=30)
    rest = replay(edited, first.positions, as_new=as_new)
    assert first.events + rest.events == events(range(1, 100))


@pytest.mark.parametrize("form", [as_lines, as_table])
@pytest.mark.parametrize("count", [1, 5])
def test_a_whole_last_line_without_a_line_end_counts_once(replay, form, count):
    first = replay(form(range(count)).rstrip())
    assert first.events == events(range(count))
    assert replay(form(range(8)), first.positions).events == events(range(count, 8))


@pytest.mark.parametrize("form", [as_lines, as_table])
def test_half_a_line_is_rejected_once_and_learned_when_whole(replay, form):
    half = form(range(5))[:-10]
    first = replay(half)
    again = replay(half, first.positions)
    assert (len(first.faults), again.faults) == (1, [])
    assert replay(form(range(8)), again.positions).events == events(range(4, 8))


@pytest.mark.parametrize("count", [1, 5])
def test_half_a_row_that_looked_whole_is_not_learned_twice(replay, count, caplog):
    first = replay(as_table(range(count))[:-2])
    grown = replay(as_table(range(8)), first.positions)
    assert grown.events == events(range(count, 8))
    assert f"line {count + 1} was learned while it was only partly written" in caplog.text
    assert grown.positions == replay(as_table(range(8))).positions


def test_rows_may_be_added_above_a_footer(replay):
    first = replay(as_table(range(5)) + "\n5 rows\n")
    assert replay(as_table(range(5)) + "\n5 rows\n", first.positions).faults == []
    assert replay(as_table(range(7)) + "\n7 rows\n", first.positions).events == events([5, 6])


def test_a_gzip_file_cut_short_is_completed_by_a_whole_copy(replay):
    whole = gzip.compress(as_lines(range(500)).encode())
    first = replay(whole[: len(whole) // 2])
    assert "cut short" in first.error
    assert len(first.events) > 100
    assert first.events + replay(whole, first.positions).events == events(range(500))


def test_no_file_is_forgotten(replay):
    positions = {"kafka:events:0": {"offset": 5}}
    for start in range(0, 1200, 100):
        positions = replay(as_lines(range(start, start + 40)), positions).positions
    assert len(positions) == 13
    assert positions["kafka:events:0"] == {"offset": 5}
    assert replay(as_lines(range(100, 141)), positions).events == events([140])


@forms
def test_a_pipe_resumes_like_a_file(replay, piped, form):
    first = piped(form(range(100)))
    assert first.positions["file:1"]["name"] == "standard input"
    assert replay(form(range(101)), first.positions).events == events([100])
    assert piped(form(range(102)), first.positions).events == events([100, 101])
    assert piped(form([0, *range(500, 600)]), first.positions).events == events(
        [0, *range(500, 600)]
    )
    assert piped(form(range(100)), first.positions, as_new=True).events == events(range(100))
    for numbers, cause in ((range(70), "shorter"), ([*range(80), *range(81, 200)], "edited")):
        refused = piped(form(numbers), first.positions)
        assert cause in refused.error
        assert not refused.values


def test_positions_saved_by_the_first_version_still_resume(replay):
    for text, position in FIRST_VERSION.items():
        result = replay(text, {"file:1": position})
        assert (result.values, result.faults, result.error) == ([], [], None)
        assert result.positions["file:1"] | {"sample": position["sample"]} == position


def test_rows_that_the_first_version_rejected_do_not_hide_its_file(replay):
    text = "a,label\n1,p\n,p\n2,q\n3,p\n"
    known = {"file:1": FIRST_VERSION["a,label\n1,p\n2,q\n3,p\n"]}
    grown = replay(text + "4,q\n,q\n", known)
    assert [each["x"] for each in grown.events] == [{"a": 4}, {"a": None}]
    assert replay(text + "4,q\n,q\n", grown.positions).events == []


@pytest.mark.parametrize("name", ["rownames", "TreeId"])
def test_a_file_keeps_the_id_column_that_the_first_version_learned(replay, name):
    known = {"file:1": FIRST_VERSION["a,label\n1,p\n2,q\n3,p\n"]}
    rows = "1,7,p\n2,8,q\n3,9,p\n"
    first = replay(f"{name},a,label\n{rows}", x_columns=(name, "a")).positions["file:1"]
    grown = replay(f"{name},a,label\n{rows}4,5,q\n", {"file:1": {**first, "version": 1}})
    assert grown.events == [{"x": {name.lower(): 4, "a": 5}, "label": "q"}]
    assert replay(f"{name},a,label\n{rows}", known).events[0]["x"] == {"a": 7}


def test_a_position_from_a_newer_version_is_refused(replay):
    position = replay(as_lines(range(3))).positions["file:1"]
    with pytest.raises(StateError, match="file:1"):
        replay(as_lines(range(3)), {"file:1": {**position, "version": 3}})


FIRST_VERSION = {
    '{"x": [1], "y": [2], "d": 3}\n{"x": [4], "y": [5], "d": 6}\n{"x"': {
        "version": 1,
        "name": "data",
        "records": 2,
        "digest": "8df932108cba3f8e",
        "marks": ["7e82ce510545712d", "8df932108cba3f8e"],
        "sample": [1893819443, 2639860019],
        "trailing": 1,
        "finished": True,
    },
    "x_b,x_a,y_b,y_a,d,similar\n1,2,3,4,5,\n1,2,3,4,,no": {
        "version": 1,
        "name": "data",
        "records": 2,
        "digest": "4c57abaf173da7ed",
        "marks": ["13a5f518d0f7504b", "4c57abaf173da7ed"],
        "sample": [1534315388, 2466391377],
        "trailing": 0,
        "finished": True,
        "open_row": {"before": "13a5f518d0f7504b", "length": 11, "crc": 966305797},
    },
    "a,label\n1,p\n2,q\n3,p\n": {
        "version": 1,
        "name": "data",
        "records": 3,
        "digest": "d6e36dd3ddf8d144",
        "marks": ["1370379367654616", "846f7a03ff84f294"],
        "sample": [306134119, 3227196676, 3457253961],
        "trailing": 0,
        "finished": True,
    },
}
"""Never edit these: they stand for snapshots that users have."""


@pytest.mark.parametrize(
    ("text", "records", "digest"),
    [
        (
            "soil,a,wet,label\nclay,1.5,true,p\n,NA,,q\nloam,2,false,p\nsand,x,true,q\nTotal,7,true,NA\n",
            4,
            "dc65352b418c7193",
        ),
        ('x_id,shown,clicked\nq,"[""a"", ""b""]",[1]\n007,"{a,b}",\n', 2, "23d5cacb82dad4fe"),
        ("x;y;score\n[1 2];[3 4];0,5\n[1 2];[5 6];2\n", 2, "cd9a80c36d2ef738"),
    ],
)
def test_tables_have_the_digests_that_the_second_version_saved(replay, text, records, digest):
    """Never edit these either."""
    position = replay(text).positions["file:1"]
    assert (position["version"], position["records"], position["digest"]) == (2, records, digest)
