"""Records as producers write them, and the events that they mean."""

import json
import re
import shlex
import struct

import msgspec
import numpy as np
import pytest

from oml.config.settings import Settings
from oml.errors import SettingsError
from oml.events.batch import SKIPPED
from oml.events.decode import Decoder
from oml.events.layout import Mismatch, lay_out
from oml.events.mapping import Mapping
from oml.events.roles import MAX_SHOWN
from oml.events.serialize import serialize
from oml.events.table import Table
from tests.events.reading import LIMIT, decode, in_order, mapping, read, reasons, text

PAIR = {"x": [1.5, 2], "y": [3, 4], "d": 5}
NAMED = {"x": {"lat": 1.5, "lon": 2}, "y": {"lat": 3, "lon": 4}, "d": 5}
TRIP = {"from": NAMED["x"], "to": NAMED["y"], "cost": 5, "city": "Oslo"}
pack = msgspec.msgpack.encode


@pytest.mark.parametrize(
    "record",
    [
        {"schema": {"type": "struct"}, "payload": PAIR},
        {"schema": None, "payload": json.dumps(PAIR)},
        {"X": [1.5, 2], "Y": [3, 4], "D": 5},
        {"x1": 2, "x0": 1.5, "y0": 3, "y1": 4, "d": 5},
        {"x_10": 2, "x_9": 1.5, "y_9": 3, "y_10": 4, "d_t": 5},
        json.dumps(PAIR),
        {"x": ["1.5", "2"], "y": [3, "4e0"], "d": "5"},
        PAIR | {"x": {"type": 1, "size": None, "indices": None, "values": [1.5, 2]}},
        *(PAIR | {"x": x} for x in ("[1.5, 2]", "[1.5\n 2. ]", "{1.5,2}", "(1.5, 2)")),
        PAIR | {"x": "[np.float64(1.5), np.int64(2)]"},
        PAIR | {"x": "array([1.5, 2. ], dtype=float32)"},
        PAIR | {"x_id": 7, "y_id": 8, "X": "other", "D": -1, "label": [], "score": "high"},
        PAIR | {"near_miss": 1, "far_off": 2, "shown": 3, "clicked": "no", "similar": "perhaps"},
        PAIR | {"note": "\ud800", "big": 10**400, "nan": float("nan")},
        text(PAIR)[:-1] + b', "latin": "\xe9", "huge": 1e999, "long": %b}' % (b"9" * 5000),
        pack({7: 1, "X": [1.5, 2], "Y": [3, 4], "D": 5, "note": "ab"}).replace(b"ab", b"\xff\xff"),
        json.dumps(PAIR, indent=2).encode(),
    ],
    ids=lambda record: repr(record)[:60],
)
def test_what_is_unambiguous_needs_no_flags(record):
    assert read(record) == [PAIR]


def test_flat_fields_give_named_features_and_ids_are_not_among_them():
    flat = {"x_lat": 1.5, "X_Lon": 2, "y_lon": 4, "y_lat": 3, "d": 5, "x_id": 1, "y_id": 2}
    assert read(flat) == [NAMED]
    assert read(flat, ids=True) == [{"x": "1", "y": "2", "d": 5}]
    assert read({"x_id": 1, "y_id": "b", "d": 5}) == [{"x": "1", "y": "b", "d": 5}]
    assert read({"a_id": 1, "b_id": 2, "d": 5}, x="a_id", y="b_id") == [
        {"x": "1", "y": "2", "d": 5}
    ]


@pytest.mark.parametrize("no_d", [{}, {"d": None}, {"d": float("nan")}, {"d": ""}, {"d": "NaN"}])
def test_a_flag_stands_in_for_a_missing_d(no_d):
    points = {"x": [1], "y": [2]} | no_d
    found = read(*(points | {"similar": flag} for flag in (1, 0, "true", -1, 1.0, False)))
    assert [each["similar"] for each in found] == [True, False, True, False, True, False]


@pytest.mark.parametrize("dump", [text, pack])
@pytest.mark.parametrize(
    "record",
    [
        {"x": [1], "near": [2], "far": [3]},
        {"x": "q", "shown": ["a", "7", [1.5]], "clicked": [0, 2]},
        {"x": "q", "shown": ["a"], "clicked": []},
        {"x": [1], "y": [2], "score": -4.5},
        {"x": {"soil": "clay", "wet": True, "mass": None}, "label": "oak"},
    ],
)
def test_every_kind_of_feedback_reads_as_written(record, dump):
    assert read(dump(record)) == [record]
    assert read(dump({name.upper(): value for name, value in record.items()})) == [record]
    renamed = {"in": {f"my_{role}": value for role, value in record.items()}}
    assert read(dump(renamed), **{role: f"in.my_{role}" for role in record}) == [record]


@pytest.mark.parametrize(
    ("record", "reason", "said"),
    [
        ({"x": "q", "shown": ["a", "b"], "clicked": [2]}, "out_of_range", "positions 0 to 1"),
        ({"x": "q", "shown": ["a", "b"], "clicked": ["c"]}, "out_of_range", "nor in shown"),
        ({"x": "q", "shown": ["a", "b"], "clicked": [True]}, "out_of_range", "neither a position"),
        ({"x": "q", "shown": [], "clicked": []}, "wrong_length", "shown is empty"),
        ({"x": "q", "shown": ["a"] * (MAX_SHOWN + 1), "clicked": []}, "too_large", "1000"),
        ({"x": [1], "near": [1]}, "missing_field", "'x', 'near'"),
        ({"x": [1], "label": "NA"}, "no_target", "label"),
        ({"x": [1], "y": [2], "label": 1}, "no_target", "--field similar=label"),
        ({"x": [1], "y": [2], "similar": 2}, "wrong_type", "true or false"),
        ({"x": 1.5, "y": 2.5, "d": 1}, "wrong_type", "x holds a number"),
        (PAIR | {"x": "[1. 2. ... 9.]"}, "wrong_length", "cut short"),
        (
            PAIR | {"x": {"type": 0, "size": 2, "indices": [1], "values": [2]}},
            "wrong_type",
            "sparse",
        ),
        (PAIR | {"x": "(2,[0],[3.0])"}, "wrong_type", "sparse"),
        (PAIR | {"x": "{3,NULL}"}, "wrong_type", "x[1] holds text"),
        (
            {"ltable_id": 1, "rtable_id": 2, "label": 1},
            "no_target",
            "x=ltable_id --field y=rtable_id",
        ),
        ({"anchor": [1], "positive": [1], "negative": [2]}, "missing_field", "near=positive"),
        (PAIR | {"x": {"a": [1]}}, "wrong_type", "the feature 'a' of x"),
        ({"x0": 1, "x1": "a", "y0": 1, "y1": 1, "d": 1}, "wrong_type", "'x1' holds text"),
        (b"\0\0\0\0\7\2a", "malformed", "--schema-registry"),
    ],
)
def test_a_reject_names_its_cause(record, reason, said):
    (fault,) = read(record)
    assert (fault.reason, said in fault.detail) == (reason, True), fault


@pytest.mark.parametrize(
    "shown",
    [
        "['a', 'b, c', \"d's\"]",
        "['a' 'b, c'\n \"d's\"]",
        '{a,"b, c",d\'s}',
        "[np.str_('a'), np.str_('b, c'), 'd\\'s']",
    ],
)
def test_a_printed_list_is_not_cut_inside_quotes(shown):
    (page,) = read({"x": "q", "shown": shown, "clicked": "{}"})
    assert page == {"x": "q", "shown": ["a", "b, c", "d's"], "clicked": []}


@pytest.mark.parametrize(("x", "y"), [("id1", "id2"), ("qid1", "qid2"), ("id_left", "id_right")])
def test_a_pair_of_ids_is_not_learned_as_coordinates(x, y):
    assert read({x: 1, y: 2, "d": 5}, x=x, y=y) == [{"x": "1", "y": "2", "d": 5}]
    assert not lay_out([x, y, "d"], {"x": [x], "y": [y]}).spread


def test_a_path_into_a_tables_column_may_lead_to_a_vector():
    layout = lay_out(["a", "b", "d"], {"x": ["a.v"], "y": ["b.v"]})
    columns = {"a": [{"v": [1.5, 2]}], "b": [{"v": [3, 4]}], "d": [5]}
    assert in_order(Decoder(Mapping(), LIMIT).decode([b""], Table(layout, columns))) == [PAIR]


def test_flags_reach_into_a_captured_change_and_a_deletion_is_skipped():
    flags = mapping("after", x="from.lat,from.lon", y="TO.lat,to.LON", d="cost", key="city")
    changes = [{"after": TRIP}, {"before": TRIP, "after": None}, {"after": json.dumps(TRIP)}]
    changes.append({"schema": {}, "payload": changes[0]})
    decoded = Decoder(flags, LIMIT).decode(list(map(text, changes)))
    assert (in_order(decoded), sum(decoded.kind == SKIPPED)) == ([NAMED | {"key": b"Oslo"}] * 3, 1)


@pytest.mark.parametrize(
    "record",
    [
        {"op": "u", "before": TRIP | {"cost": 1}, "after": TRIP, "source": {"ts": 1}},
        {"schema": {}, "payload": {"before": None, "after": TRIP}},
        {"id": 9, "lat_start": 1.5, "lat_end": 3, "lon_start": 2, "lon_end": 4, "miles": 5},
        {"meta": {"at": 1}, "data": NAMED},
    ],
)
def test_the_flags_that_a_reject_suggests_work(record):
    (fault,) = read(record)
    words = shlex.split(fault.detail.split("Perhaps: ")[1])
    given = list(zip(words[::2], words[1::2], strict=True))
    fields = dict(value.split("=") for flag, value in given if flag == "--field")
    assert read(record, record_path=dict(given).get("--record-path"), **fields) == [NAMED]


@pytest.mark.parametrize("record", [{}, {"x": [1], "y": [2]}, PAIR | {"x": None}, PAIR | {"d": []}])
def test_a_reject_has_its_key_whatever_else_is_wrong(record):
    for path, holder in (("shop", {"Shop": 7}), ("at.shop", {"at": {"shop": "7"}})):
        batch = decode(record | holder, key=path)
        assert (list(batch.faults()), batch.key.tolist()) == ([0], [b"7"])


def test_a_misspelled_target_is_not_replaced_by_another():
    assert reasons(read(PAIR, score="rating")) == ["no_target"]


def test_a_log_of_matches_needs_no_flag_in_its_records():
    match = {"x": [1], "y": [2]}
    assert read(match, similar="true") == [match | {"similar": True}]


def test_a_message_may_hold_lines_and_a_broken_one_costs_only_itself():
    found = read(b"\r\n".join([b'{"x":', text(PAIR), b"", text(json.dumps(PAIR)), b""]))
    assert (reasons(found), found[1:]) == (["malformed", None, None], [PAIR, PAIR])


@pytest.mark.parametrize(("width", "code"), [("float16", "e"), ("float32", "f"), ("float64", "d")])
def test_raw_vectors_have_the_type_that_is_given(width, code):
    assert read(pack(PAIR | {"x": struct.pack(f"<2{code}", 1.5, 2)}), vector_type=width) == [PAIR]


def test_a_labelled_record_is_its_vector_or_else_its_other_fields():
    assert read({"id": 1, "text": "a", "embedding": [1], "label": 3.0}) == [
        {"x": [1], "label": "3"}
    ]
    flat = {"x": 1, "y": 2, "score": 3}
    assert read(flat | {"kind": "a"}, label="kind") == [{"x": flat, "label": "a"}]


@pytest.mark.parametrize(
    ("header", "said"),
    [
        ("Y_b,x_a,y_a,x_b,D,note", "x is 'x_a', 'x_b'; y is 'y_a', 'Y_b'; d is 'D'; the features"),
        ("x_id,y_id,score", "x is 'x_id'; y is 'y_id'; score is 'score'"),
        ("x0,near0,far0", "x is 'x0'; near is 'near0'; far is 'far0'"),
        ("Unnamed: 0.1,level_0,PassengerId,age,fare,label", "a point is 'age', 'fare'; the label"),
        ("rownames,x,y,score,label", "a point is 'x', 'y', 'score'; the label is 'label'; not"),
        ("sepal_length,sepal_width,petal_length,petal_width,label", "a point is 'sepal_length'"),
    ],
)
def test_a_header_says_how_it_is_read(header, said):
    assert lay_out(header.split(","), {}).describe().startswith(said)


def test_a_table_of_pairs_with_a_label_asks_which_is_meant():
    names = ["a_1", "b_1", "a_2", "b_2", "label"]
    flags = "--x-columns a_1,b_1 --y-columns a_2,b_2 --similar-column label"
    with pytest.raises(Mismatch, match=re.escape(flags)):
        lay_out(names, {})
    assert lay_out(names, {"label": ["label"]}).features == tuple(names[:4])


@pytest.mark.parametrize(
    "targets",
    [
        {"d": np.array([1.0, -2, 3])},
        {"d": [1.0, None, "far"], "similar": [None, "yes", None]},
        {"d": np.array([1.0, np.nan, np.nan]), "score": [0.0, 2.0, None]},
        {"near_a": np.ones(3), "far_a": np.zeros(3)},
    ],
)
def test_a_tables_arrays_give_what_its_cells_give(targets):
    columns = {"x_a": np.arange(3.0), "y_a": np.ones(3, np.float32), "k": ["a", 2, None]} | targets
    layout, decoder = lay_out(list(columns), {"key": ["k"]}), Decoder(Mapping(), LIMIT)
    fast = decoder.decode([b""] * 3, Table(layout, columns))
    cells = {
        name: [c if c == c else None for c in np.array(column, object)]
        for name, column in columns.items()
    }
    assert in_order(fast) == in_order(decoder.decode([b""] * 3, Table(layout, cells)))


@pytest.mark.parametrize(
    "field", [("x",), ("w=a",), ("d=a,b",), ("d=a", "d=b"), ("x=a,b", "y=c"), ("x=",)]
)
def test_a_wrong_field_flag_is_refused(field):
    with pytest.raises(SettingsError, match="--field"):
        Settings(field=field)


def test_flags_for_columns_apply_to_files_alone():
    settings = Settings(field=("x=a", "b", "y=c,d"), d_column="cost")
    points = {"x": ["a", "b"], "y": ["c", "d"]}
    assert Mapping.from_settings(settings, file=False).fields == points
    assert Mapping.from_settings(settings, file=True).fields == points | {"d": ["cost"]}


def test_a_labelled_point_may_have_features_that_are_called_as_a_pages_fields():
    point = {"page": 2, "shown": 40, "time": 3.5, "item": 7, "position": 1}
    assert read(point | {"label": "a"}) == [{"x": point, "label": "a"}]


def test_a_record_of_a_shape_is_sent_so_that_it_needs_no_flag():
    line = b'{"event": "interaction", "type": "click", "ranking": "r", "item": "a"}'
    shaped = Mapping(shape="metarank", ids=True)
    (sent,) = serialize(Decoder(shaped, LIMIT).decode([line]), "json", shaped, [line])
    assert json.loads(sent) == {"page": "r", "click": "a"}
