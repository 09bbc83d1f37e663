"""Click logs as people write them, and the pages, clicks and impressions that a join takes."""

from dataclasses import asdict

import numpy as np
import pytest

from oml.events.batch import CLICK, PAGE, Batch
from oml.events.clicks import Clicks, UnclearClicks
from oml.events.decode import Decoder
from tests.events.reading import LIMIT, decode, in_order, mapping, read, reasons, text

WRITTEN = {
    "positions": lambda shown, clicked: clicked,
    "positions-from-1": lambda shown, clicked: [at + 1 for at in clicked],
    "ids": lambda shown, clicked: [shown[at] for at in clicked],
    "mask": lambda shown, clicked: [int(at in clicked) for at in range(len(shown))],
    "flags": lambda shown, clicked: [at in clicked for at in range(len(shown))],
}


def log(form, count=200, sizes=(10,), first_id=100, items=400, last_is_clicked=True):
    rng, pages = np.random.default_rng(0), []
    for number in range(count):
        shown = (first_id + rng.permutation(items)[: sizes[number % len(sizes)]]).tolist()
        clicked = np.flatnonzero(rng.random(len(shown) - (not last_is_clicked)) < 0.25).tolist()
        pages.append({"x": "q", "shown": shown, "clicked": WRITTEN[form](shown, clicked)})
    return pages


def settled(pages, step=None):
    """Which results were clicked, with a restart after every `step` pages."""
    batch, clicks, parts = decode(*pages), Clicks(), []
    for start in range(0, len(batch), step or len(batch)):
        parts.append(clicks.settle(batch[start : start + (step or len(batch))], None))
        clicks = Clicks(**asdict(clicks))
    clicks.finish()
    assert not Batch.concat(parts).faults()
    return Batch.concat(parts).chosen.tolist()


@pytest.mark.parametrize("step", [None, 1, 7])
@pytest.mark.parametrize("form", ["ids", "mask", "flags"])
def test_a_log_that_shows_its_form_needs_no_flag(form, step):
    sizes = (10, 1, 2, 3)
    assert settled(log(form, 60, sizes), step) == settled(log("positions", 60, sizes))


@pytest.mark.parametrize("form", ["positions", "positions-from-1", "ids", "mask"])
def test_the_flag_settles_even_a_log_that_cannot_show_it(form):
    shape = {"sizes": (2, 1), "first_id": 0, "items": 2}
    wanted = read(*log("positions", **shape), clicked_as="positions")
    assert read(*log(form, **shape), clicked_as=form) == wanted
    assert set(reasons(wanted)) == {None}


@pytest.mark.parametrize("step", [None, 7])
@pytest.mark.parametrize("last_is_clicked", [True, False])
def test_positions_from_1_are_a_stop(last_is_clicked, step):
    with pytest.raises(UnclearClicks, match="--clicked-as positions-from-1"):
        settled(log("positions-from-1", last_is_clicked=last_is_clicked), step)


@pytest.mark.parametrize("count", [3, 200])
@pytest.mark.parametrize("form", ["positions", "ids"])
def test_numbers_that_could_be_ids_or_positions_are_a_stop(form, count):
    with pytest.raises(UnclearClicks, match="could be positions or ids"):
        settled(log(form, count, first_id=0, items=10))


def test_a_guess_that_turns_out_wrong_is_a_stop():
    page = {"x": "q", "shown": [1, 0, 50]}
    with pytest.raises(UnclearClicks):
        settled([page | {"clicked": [1]}, page | {"clicked": [50]}])
    assert settled([page | {"clicked": [1]}, page | {"clicked": [2]}]) == [0, 1, 0, 0, 0, 1]


def test_positions_stay_positions_beside_small_ids_and_repeated_clicks():
    pages = log("positions", first_id=0, items=40)
    pages.append({"x": "q", "shown": [5, 6, 7], "clicked": [0, 0, 1]})
    wanted = decode(*pages)
    assert settled(pages) == Clicks().settle(wanted, "positions").chosen.tolist()


def test_a_bad_click_is_a_reject_and_stops_nothing():
    page = {"x": "q", "shown": ["a", "b"]}
    sent = [[2], [0], *[[2]] * 30, [-1], [0.5], ["c"], [None], [10**30], {"a": 1}, [1]]
    found = read(*(page | {"clicked": clicked} for clicked in sent))
    assert [at for at, reason in enumerate(reasons(found)) if not reason] == [1, len(sent) - 1]
    assert "--clicked-as positions-from-1" in found[0].detail
    alone = {"x": "q", "shown": ["a"], "clicked": [1]}
    assert reasons(read(page | {"clicked": [0]}, alone)) == [None, "out_of_range"]


@pytest.mark.parametrize(
    "clicked", [1, "1", "b", "[1]", "{b}", [1.0], [{"id": "b"}], "[False, True]"]
)
def test_one_click_may_be_written_in_many_ways(clicked):
    page = {"x": "q", "shown": ["a", "b"]}
    assert read(page | {"clicked": clicked}) == [page | {"clicked": [1]}]


@pytest.mark.parametrize("name", ["id", "_id", "productId"])
def test_results_may_be_objects(name):
    hits, page = [{name: "a", "score": 2}, {name: 7, "score": 1}], {"x": "q", "clicked": [1]}
    wanted = [page | {"shown": ["a", "7"]}]
    assert read(page | {"shown": hits}, ids=True) == wanted
    assert read(page | {"hits": {"hits": hits}}, shown=f"hits.hits.*.{name}") == wanted


@pytest.mark.parametrize(
    ("near", "far", "wanted"),
    [
        (["a", "b"], ["c"], (["a", "b"], ["c"])),
        ("['a', 'b']", "c", (["a", "b"], ["c"])),
        ([1, 2], [3], (["1", "2"], ["3"])),
        (["a"], ["c"], ("a", "c")),
        ([[1.5, 2], [3, 4]], [5.5, 6], ([[1.5, 2], [3, 4]], [[5.5, 6]])),
        ([1.5, 2], [-5, 6], ([1.5, 2], [-5, 6])),
    ],
)
def test_near_and_far_may_be_lists(near, far, wanted):
    (found,) = read({"query": "q", "pos": near, "neg": far}, x="query", near="pos", far="neg")
    assert (found["near"], found["far"]) == wanted


@pytest.mark.parametrize(
    "time",
    [
        "2030-01-31T14:00:00Z",
        "2030-01-31 15:00:00+01:00",
        "2030-01-31T14:00",
        1896098400,
        "1896098400.0",
        1896098400000,
        1896098400 * 10**6,
    ],
)
def test_a_time_is_iso_8601_or_unix_time(time):
    click = {"page": "p", "click": "a"}
    assert read(click | {"time": time}, click | {"time": None}) == [
        click | {"time": 1896098400},
        click,
    ]


def test_the_messages_time_counts_where_no_field_gives_one():
    values = [text({"page": 7, "click": "a"} | own) for own in ({}, {"time": 5}, {"time": None})]
    batch = Decoder(mapping(), LIMIT).decode(values, times=np.array([1.0, 2.0, 3.0]))
    assert batch.time.tolist() == [1, 5, 3]


def test_a_whole_page_or_a_labelled_record_may_use_those_names_for_anything():
    page, point = {"x": "q", "shown": ["a"], "clicked": []}, {"page": 2, "click": 1, "time": 3}
    found = read(page | {"page": 2, "time": "noon"}, point | {"label": "a"})
    assert found == [page, {"x": point, "label": "a"}]


def test_one_schema_may_hold_pages_and_clicks():
    empty = {"page": "p", "x": None, "shown": [], "clicked": None, "click": None}
    batch = decode(empty | {"x": "q", "shown": ["a"]}, empty | {"click": "a"})
    assert (batch.kind.tolist(), len(set(batch.page))) == ([PAGE, CLICK], 1)


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"x": "q", "shown": ["a"]}, "but no clicked"),
        ({"x": "q", "clicked": [0]}, "but no shown"),
        ({"query": "q", "shown": ["a"], "clicked": [0]}, "but no x"),
        ({"click": "a"}, "but no page"),
        ({"x": "q", "near": "a"}, "but no far"),
        ({"x": [1], "d": 1}, "but no y"),
        ({"page": None, "click": "a"}, "page is empty"),
        ({"page": "p", "click": "a", "time": "noon"}, "ISO 8601"),
        ({"page": "p", "x": "q", "item": "a", "position": -2}, "position is not"),
        ({"x": "q", "shown": ["a", "b"], "clicked": [], "teams": ["base"]}, "teams has 1"),
        ({"x": "q", "shown": ["a"], "clicked": [], "teams": ["red"]}, '"learned" and "base"'),
    ],
)
def test_a_reject_names_the_role(record, said):
    good = {"x": "q", "shown": ["a", "b"], "clicked": [0], "teams": ["learned", "base"]}
    first, fault, last = in_order(decode(good, record, good))
    assert (first, said in fault.detail, last) == (good, True, good), fault


def test_no_reject_quotes_a_value():
    secret = "4111secret"
    records = [
        {"x": "q", "shown": ["a"], "clicked": [0], "teams": ["base"]},
        {"x": [1], "y": [2], "d": 1},
        {"x": [1], "y": [2], "similar": True},
        {"x0": 1, "y0": 2, "score": 1},
        {"page": "p", "x": "q", "item": "a", "position": 1, "clicked": 0, "time": 1},
    ]
    spoiled = [
        record | {name: value}
        for record in records
        for name in record
        for value in (secret, [secret], [1, secret], 4111.5, [[4111]], f"\ud800{secret}")
    ]
    details = [each.detail for each in read(*spoiled) if not isinstance(each, dict)]
    assert len(details) > 70
    assert not [detail for detail in details if "4111" in detail]
