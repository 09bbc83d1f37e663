"""Tables of every kind of feedback, with every kind of cell."""

import logging
import re

import numpy as np
import pyarrow as pa
import pytest

from oml.records.values import Category, number_of
from oml.sources.files.csv_numbers import Numbers
from oml.sources.files.csv_table import CsvTable
from oml.sources.files.numbers import readings
from tests.sources.files.reader import chunks


@pytest.mark.parametrize(
    ("text", "event"),
    [
        ("x0,near0,far0\n1,2,3", {"x": [1], "near": [2], "far": [3]}),
        ("far_a,x_a,near_a\n3,1,2", {"x": {"a": 1}, "near": {"a": 2}, "far": {"a": 3}}),
        ('x0;y0;score\n1;2;"4,5"', {"x": [1], "y": [2], "score": 4.5}),
        ("x_id,y_id,similar\n007,12,yes", {"x": "007", "y": "12", "similar": True}),
        (
            'x_id,shown,clicked\nq,"[""a"", ""b""]",[1]',
            {"x": "q", "shown": ["a", "b"], "clicked": [1]},
        ),
        ('x_id,shown,clicked\nq,"{a,b}",', {"x": "q", "shown": ["a", "b"], "clicked": []}),
    ],
)
def test_each_kind_of_feedback_has_its_columns(replay, text, event):
    result = replay(text + "\n")
    assert (result.events, result.faults, result.error) == ([event], [], None)
    again = replay(text + "\n", result.positions)
    assert (again.events, again.already_read) == ([], 1)


def test_pairs_with_no_target_are_matches_if_the_user_says_so(replay):
    result = replay("x0,y0\n1,2\n", field=("similar=true",))
    assert result.events == [{"x": [1], "y": [2], "similar": True}]


def test_a_cell_may_hold_named_features_as_json(replay):
    result = replay('x;y;d\n{"a": 1, "soil": "loam"};{"a": 2, "soil": null};3\n')
    assert result.events == [{"x": {"a": 1, "soil": "loam"}, "y": {"a": 2, "soil": None}, "d": 3}]


def test_a_path_leads_into_json_and_such_rows_are_learned_once(replay):
    text, field = 'x0;y0;vote\n1;2;{"same": true}\n', ("similar=vote.same",)
    result = replay(text, field=field)
    assert result.events == [{"x": [1], "y": [2], "similar": True}]
    assert replay(text, result.positions, field=field).already_read == 1


@pytest.mark.parametrize("gap", ["", "NA", "\\N"])
def test_a_page_with_a_gap_for_its_clicks_has_none(replay, gap):
    assert replay(f"x_id,shown,clicked\nq,[1 2],{gap}\n").events[0]["clicked"] == []


def test_a_column_may_hold_the_record_as_json(replay, caplog):
    caplog.set_level(logging.INFO)
    body = '{"X": [1], "Y": [2], "score": 3}'
    assert replay(f"at;body\n1;{body}\n\n", record_path="body").events == [{"body": body}]
    assert "x is 'X'; y is 'Y'; score is 'score'" in caplog.text


@pytest.mark.parametrize("index", ["", "rownames", "Unnamed: 0", "index", "TreeId", "X", "X.1"])
def test_mixed_cells_keep_their_types_and_row_numbers_are_left_out(replay, index):
    rows = ["2.5,north,TRUE,fir", "NA,,false,elm", "4,NA,,fir", "1,south,True,NA"]
    text = "".join(f"{number},{row}\n" for number, row in enumerate(rows))
    result = replay(f"{index},height,slope,wet,label\n{text}")
    assert result.events == [
        {"x": {"height": 2.5, "slope": "north", "wet": True}, "label": "fir"},
        {"x": {"height": None, "slope": "", "wet": False}, "label": "elm"},
        {"x": {"height": 4, "slope": "", "wet": None}, "label": "fir"},
    ]
    assert [fault[:2] for fault in result.faults] == [(5, "no_target")]


@pytest.mark.parametrize("at", [0, 5, 299])
@pytest.mark.parametrize("word", ["about 3", "#DIV/0!", "true"])
def test_a_stray_word_among_numbers_is_a_reject_that_names_its_column(
    replay, small_blocks, at, word
):
    rows = [f"{word if row == at else row},{row % 2}\n" for row in range(300)]
    result = replay("age,label\n" + "".join(rows))
    [(line, reason, explanation, _)] = result.faults
    assert (line, reason, len(result.events)) == (at + 2, "wrong_type", 299)
    assert "column 'age' holds text" in explanation and word not in explanation


def test_numbers_among_many_words_are_categories(tmp_path):
    seats = [f"B{row}" if row % 4 == 3 else str(row) for row in range(40)]
    (path := tmp_path / "a").write_text(
        "seat,label\n" + "".join(f"{seat},{len(seat)}\n" for seat in seats)
    )
    column = chunks(path)[0].table.columns["seat"]
    assert column == seats
    assert all(isinstance(cell, Category) for cell in column)


@pytest.mark.parametrize(
    "printed",
    ["[1.0, -2.5e3]", "[ 1.0e+00\n -2.5e+03]", "{1,-2500}", "(1, -2500)", "array([1., -2500.])"],
)
def test_a_cell_may_hold_a_vector(replay, printed):
    text = f'x,y,d\n"{printed}","{printed}",3\n'
    result = replay(text)
    assert result.events == [{"x": [1, -2500], "y": [1, -2500], "d": 3}]
    assert replay("x0,x1,y0,y1,d\n1,-2500,1,-2500,3\n", result.positions).already_read == 1


def test_a_bad_vector_costs_only_its_row(replay):
    result = replay("v,label\n[1 2],a\n[1 ... 2],a\n,b\n[3 4],b\n")
    assert [each["x"] for each in result.events] == [[1, 2], [3, 4]]
    assert [fault[0] for fault in result.faults] == [3, 4]


def test_a_key_may_be_called_total_unless_its_row_holds_the_sums(replay):
    result = replay("k,x,y,d\nTotal,1,2,3\nb,2,2,2\nTotal,4,1,1\nTotal,7,5,6\n", key_field="k")
    assert result.keys == [b"Total", b"b", b"Total"]
    assert [fault[0] for fault in result.faults] == [5]


def test_a_key_called_total_may_repeat_its_row(replay):
    assert replay("k,x,y,d\nTotal,1,2,3\nTotal,1,2,3\n", key_field="k").keys == [b"Total"] * 2


def test_pairs_with_a_label_are_not_taken_for_points(replay):
    assert "--similar-column label" in replay("u_1,v_1,u_2,v_2,label\n1,2,3,4,1\n").error


def test_flags_are_suggested_for_names_that_pair_off(replay):
    error = replay("lon_start,lon_end,lat_start,lat_end,km\n1,2,3,4,5\n").error
    assert "--x-columns lon_start,lat_start --y-columns lon_end,lat_end --d-column km" in error


def labelled(labels):
    return "row,label\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels))


def test_row_numbers_under_another_name_are_pointed_out(replay, caplog):
    replay(labelled("ab" * 10))
    assert "column 'row' is a feature, but looks like row numbers" in caplog.text


@pytest.mark.parametrize("text", ["X,Y,label\n1,5,a\n2,3,a\n", "X,b,label\n2,5,a\n1,3,a\n"])
def test_a_coordinate_may_be_called_x(replay, text):
    assert "x" in replay(text).events[0]["x"]


def test_categories_are_named_and_so_are_numbers_with_units(replay, caplog):
    caplog.set_level(logging.INFO)
    replay("mass,price,deck,age,label\n12 kg,$5,2B,4,a\n9.5 kg,$7.50,1A,5,a\n")
    assert "read as categories: 'mass', 'price', 'deck'\n" in caplog.text
    assert re.findall(r"column '(\w+)' holds text such as", caplog.text) == ["mass", "price"]


@pytest.mark.parametrize("labels", ["aaaa", "abcd"])
def test_labels_that_give_no_pairs_are_an_error(replay, labels):
    assert "gives no pairs" in replay(labelled(labels)).error


def test_labels_that_look_alike_are_pointed_out(replay, caplog):
    replay(labelled(["cat", "dog", "cat", "Cat."]))
    assert "'cat' and 'Cat.' are two classes" in caplog.text


def test_keys_and_categories_that_look_alike_are_pointed_out(replay, caplog):
    replay("k,soil,label\nOslo,clay,a\noslo,CLAY,a\n", key_field="k")
    assert "'Oslo' and 'oslo' are two keys" in caplog.text
    assert "in 'soil', 'clay' and 'CLAY' are two categories" in caplog.text


ODD = ["", "NA", "nan", "inf", "1_0", "x", " 7 ", "-0", "1e400", "1,5", "٣", "+.5", "0x1", '"4"']
QUOTED = ['""', '"a;b,c"', '"a""b"', 'a"b"', '"1"2', '" 3"', '"Total"', '"a\nb"']


@pytest.mark.parametrize(
    "header", ["k,x0,y0,d", "k,x_a,y_a,similar", "k,a,b,label", "x0,k,y0,score"]
)
@pytest.mark.parametrize(("delimiter", "mark", "quote"), [",. ", ';."', ";, "])
def test_plain_lines_give_exactly_what_a_closer_look_gives(
    replay, small_blocks, monkeypatch, header, delimiter, mark, quote
):
    rng = np.random.default_rng(0)
    rows = [[*map(repr, rng.normal(size=3).tolist()), str(row % 2)] for row in range(1500)]
    rows = [[f"{quote}{cell}{quote}".strip().replace(".", mark) for cell in row] for row in rows]
    for cell in 3 * (ODD + QUOTED) + ["Total"] * 8:
        rows[rng.integers(300, 1500)][rng.integers(4)] = cell
    text = "\n".join(map(delimiter.join, [header.split(","), *rows]))
    plain, at_once = [], CsvTable._split_at_once
    monkeypatch.setattr(
        CsvTable, "_split_at_once", lambda *args: plain.append(at_once(*args)) or plain[-1]
    )
    fast = replay(text, key_field="k")
    assert quote == '"' or sum(grid is not None for grid in plain) > 50
    monkeypatch.setattr(CsvTable, "_split_at_once", lambda *args: None)
    assert fast == replay(text, key_field="k")


@pytest.mark.parametrize("mark", ".,")
def test_arrow_reads_a_number_as_the_grammar_does(mark):
    rng = np.random.default_rng(0)
    cells = ["".join(rng.choice(list("0112379.,-+e "), rng.integers(7))) for _ in range(1500)]
    for cell in cells + ODD:
        [found], _ = Numbers(mark, ";").read(pa.array([cell]))
        np.testing.assert_equal(found, readings(cell).get(mark, np.nan), cell)


def test_scores_that_are_all_equal_are_an_error_that_names_the_remedy(replay, piped, small_blocks):
    text, sides = "query-id\tcorpus-id\tscore\nq\ta\t1\nr\tb\t1\n", ("x=query-id", "y=corpus-id")
    first = replay(text, field=sides)
    assert "same score, 1, in every row" in first.error and "similar=true" in first.error
    assert (first.values, first.positions) == ([], {})
    assert "same score" in piped(text, field=sides).error
    matches = replay(text, first.positions, field=(*sides, "similar=true"))
    assert [each["similar"] for each in matches.events] == [True, True]
    assert replay(text + "r\tb\t1\n" * 500 + "r\tc\t0\n", field=sides).error is None


def test_a_word_that_fills_the_first_rows_does_not_declare_a_column_text(tmp_path):
    ages = ["unknown"] * 300 + ["41"]
    (path := tmp_path / "a").write_text("age,label\n" + "".join(f"{a},{len(a)}\n" for a in ages))
    assert number_of(chunks(path)[0].table.columns["age"][-1]) == 41


def test_a_continuous_label_stops_the_table_before_any_row_is_learned(replay, caplog):
    result = replay(labelled(number / 7 for number in range(50)))
    assert "has measurements in 'label', not classes" in result.error and not result.values
    assert replay(labelled([1, 1.5, 2, 2.5] * 30)).error is None and "class" not in caplog.text
    assert len(replay(labelled([*range(100)] * 2)).values) == 200
    assert "each number in 'label' is taken for a class" in caplog.text


def test_equal_scores_are_noticed_in_json_too(replay):
    line = '{"x": [1], "y": [2], "score": 5}\n'
    assert "same score, 5," in replay("\nbroken\n" + line * 100).error
    assert replay(line * 100 + '{"x": [1], "y": [2], "similar": false}\n').error is None
