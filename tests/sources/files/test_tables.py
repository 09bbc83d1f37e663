import logging

import pytest

from oml.config.settings import Settings
from oml.errors import SettingsError
from tests.sources.files.reader import as_table, events

CLEAN = "x_lat,x_größe,y_lat,y_größe,d\n1.125,1234.5,-3.25,12000,0.83\n41.5,2,3,4,5\n"
EVENTS = [
    {"x": {"lat": 1.125, "größe": 1234.5}, "y": {"lat": -3.25, "größe": 12000}, "d": 0.83},
    {"x": {"lat": 41.5, "größe": 2}, "y": {"lat": 3, "größe": 4}, "d": 5},
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [line.split(",") for line in CLEAN.splitlines()]
FORMS = {
    "clean": CLEAN,
    "tabs, utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "bars": CLEAN.replace(",", "|"),
    "cp1252, crlf": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "bom, cr": "\ufeff" + CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "decimal commas": GERMAN,
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "empty sep line": "sep=\n" + CLEAN,
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("12000", '"12,000"'),
    "thousands points": GERMAN.replace("1234", "1.234").replace("12000", "12.000"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234").replace("12000", "12 000"),
    "other minus signs": CLEAN.replace("-", "−"),
    "accounting": CLEAN.replace("-3.25", "(3.25)"),
    "header words": CLEAN.replace("x_lat", " X Lat ").replace(",d", ",D_T"),
    "commented header": "# " + CLEAN,
    "titles": '[Draft] Trips; "May,,\n,,,,\n# by: me\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "fenced": f"```csv\n{CLEAN}```",
    "quoted": "".join(", ".join(f'"{cell}" ' for cell in row) + "\n" for row in ROWS),
    "reversed columns": "".join(",".join(row[::-1]) + "\n" for row in ROWS),
    "notes over lines": "note," + CLEAN.replace("\n", '\n"a, ""b""\nc",', 2),
    "joined in another order": "\n".join(
        ",".join(row) for row in (ROWS[0], ROWS[1], ROWS[0][::-1], ROWS[2][::-1])
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(replay, any_block_size, form):
    result = replay(FORMS[form])
    assert (result.events, result.faults, result.error) == (EVENTS, [], None)


def test_numbered_columns_are_arrays_in_numeric_order(replay):
    result = replay("y10,x2,d,x10,y2\n1,2,3,4,5\n")
    assert result.events == [{"x": [2, 4], "y": [5, 1], "d": 3}]


def test_flags_name_columns_and_features_take_what_the_names_share(replay, caplog):
    caplog.set_level(logging.INFO)
    result = replay(
        "City,Pickup Lat,L1,Dropoff Lat,L2,miles\nOslo,1,2,3,4,5\n,1,2,3,4,5\n",
        x_columns=("pickup_lat", "L1"),
        y_columns=("dropoff_lat", "L2"),
        d_column="Miles",
        key_field="city",
    )
    assert result.events[0] == {"x": {"lat": 1, "l": 2}, "y": {"lat": 3, "l": 4}, "d": 5}
    assert result.keys == [b"Oslo", None]
    assert "the features are called 'lat', 'l'" in caplog.text


def test_a_row_has_a_distance_or_says_whether_it_is_similar(replay):
    result = replay("x,y,d,similar\n1,2,3,\n1,2,,TRUE\n1,2,,0.0\n1,2,,-1\n1,2,,maybe\n1,2,,\n")
    assert [each.get("d", each.get("similar")) for each in result.events] == [3, True, False, False]
    assert [fault[1] for fault in result.faults] == ["wrong_type", "no_target"]


@pytest.mark.parametrize(
    ("row", "reason", "explanation"),
    [
        ("1,n/a,3,4,5", "wrong_type", "column 'x1' holds text"),
        ("1,1_0,3,4,5", "wrong_type", "column 'x1' holds text"),
        ("1,10²,3,4,5", "wrong_type", "column 'x1' holds text"),
        ("1,2,,4,5", "wrong_type", "column 'y0' is empty"),
        ("1,2,3,NaN,5", "not_finite", "column 'y1' holds NaN or infinity"),
        ("1,2,3,4,1e999", "not_finite", "column 'd' holds NaN or infinity"),
        ("1,2,3,4,", "no_target", "column 'd' is empty"),
        ("1,2,3,4", "wrong_length", "4 cells"),
        ("1,2,3,4,5,5", "wrong_length", "6 cells"),
        ('1,"2"2,3,4,5', "malformed", "cannot be split"),
    ],
)
def test_a_bad_row_costs_only_itself(replay, any_block_size, row, reason, explanation):
    lines = as_table(range(3)).splitlines()
    result = replay("\n".join([*lines[:2], row, *lines[2:]]))
    assert (result.events, result.offsets) == (events(range(3)), [2, 4, 5])
    [fault] = result.faults
    assert (fault[0], fault[1], fault[3]) == (3, reason, row.encode())
    assert explanation in fault[2]


@pytest.mark.parametrize("rest", ["", '4,4,4,"a, b"\n'])
def test_a_quote_that_is_not_closed_stops_a_table_until_it_is_corrected(replay, rest):
    text = 'x,y,d,note\n1,1,1,a\n2,2,2,"six\n3,3,3,b\n' + rest
    result = replay(text)
    assert [each["d"] for each in result.events] == [1]
    assert "line 3 has a quote that is not closed" in result.error
    corrected = replay(text.replace('"six', "six"), result.positions)
    assert [each["d"] for each in corrected.events][:2] == [2, 3]


def test_the_lines_of_a_quoted_cell_are_never_rows(replay, caplog):
    result = replay('x,y,d,note\n1,1,1,"' + "9,9,9,b\n" * 1500 + '"\n2,2,2,c\n')
    assert ([each["d"] for each in result.events], result.offsets) == ([1, 2], [2, 1503])
    assert "inside quoted cells" in caplog.text


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_cell_may_be_as_long_as_the_size_limit_allows(replay, quote):
    result = replay(f"x,y,d,note\n1,1,1,{quote}{'a' * 200_000}{quote}\n2,2,2,c\n")
    assert ([each["d"] for each in result.events], result.faults) == ([1, 2], [])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("x,y,d", "1,2,3"),
        ("x,y,d", "[1 2],[3 4],5"),
        ("x_id,y_id,similar", "a,b,true"),
        ("height,soil,wet,mass,label", "3.5,loam,True,,elm"),
        ("colour,size,label", "red,big,apple"),
    ],
)
def test_rows_above_the_header_are_named_and_titles_are_not(replay, header, row):
    table = f"{header}\n{row}\n"
    assert "2 rows of data, from line 1" in replay(f"{row}\n{row}\n{table}").error
    title = "Survey" + "," * header.count(",")
    assert replay(f"{title}\nYear,2024\n{table}").offsets == [4]


def test_a_header_at_the_bottom_names_the_rows_above_it(replay):
    assert "1 row of data, from line 1" in replay("1,2,3\nx,y,d\n").error


def test_a_row_of_group_names_may_stand_above_the_header(replay):
    assert replay("From,To,Cost\nx,y,d\n1,2,3\n").events == [{"x": [1], "y": [2], "d": 3}]


@pytest.mark.parametrize("names", [("1", "3"), ('"fir"', '"elm"')])
def test_row_names_may_have_no_place_in_the_header(replay, names):
    result = replay("x\ty\td\n{}\t1\t2\t3\n{}\t4\t5\t6\n".format(*names))
    assert result.events == [{"x": [1], "y": [2], "d": 3}, {"x": [4], "y": [5], "d": 6}]


def test_an_unquoted_decimal_comma_is_not_taken_for_row_names(replay):
    result = replay("x,y,d\n4,2,3,5\n1,2,3,5\n")
    assert [fault[1] for fault in result.faults] == ["wrong_length"] * 2


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_however_late(replay, encoding):
    filler = f"Oslo,1,1,1,{'a' * 100_000}\n" * 12
    result = replay(f"k,x,y,d,note\n{filler}Zürich,2,2,2,\n".encode(encoding), key_field="k")
    assert (result.keys[-1], result.faults) == ("Zürich".encode(), [])


def test_a_key_in_another_encoding_than_the_first_lines_names_the_flag(replay):
    text = "k,x,y,d\né,1,1,1\n".encode() + "é,2,2,2\n".encode("cp1252")
    result = replay(text, key_field="k")
    assert result.keys == ["é".encode()]
    assert "--encoding" in result.faults[0][2]


def test_a_row_of_totals_is_not_learned(replay):
    result = replay("id,x,y,d\n1,1,2,3\nTotal,1,2,3\n")
    assert len(result.events) == 1
    assert "totals" in result.faults[0][2]


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [("x;y;d\n1;2;3\n1,234;2;3\n", 1234, 1.234), ('x,y,d\n1,2,3\n"1,234",2,3\n', 1234, 1.234)],
)
def test_an_ambiguous_number_stops_until_a_flag_settles_it(replay, text, point, comma):
    result = replay(text)
    assert len(result.events) == 1
    assert all(part in result.error for part in ("line 3", "'1,234'", "--decimal"))
    assert replay(text, decimal=".").events[1]["x"] == [point]
    assert replay(text, decimal=",").events[1]["x"] == [comma]


@pytest.mark.parametrize(("later", "value"), [("0,5", 1234), ("0.5", 1.234)])
def test_later_rows_settle_the_decimal_mark(replay, any_block_size, later, value):
    result = replay("x;y;d\n1.234;2;3\n" + "1;2;3\n" * 5 + f"1;2;{later}\n")
    assert result.events[0]["x"] == [value]


def test_one_stray_comma_does_not_change_the_decimal_mark(replay):
    result = replay("x;y;d\n1,5;2;3\n1.234;2;3\n" + "0.5;2;3\n" * 10)
    assert [each["x"] for each in result.events[:2]] == [[1.5], [1.234]]


def test_a_file_with_both_marks_is_ambiguous(replay):
    assert "--decimal" in replay("x;y;d\n1,5;2.5;3\n1.234;2;3\n").error


def test_flags_give_the_delimiter_and_encoding(replay):
    text = "x_вес   y_вес d\n  1 2   3\n".encode("cp1251")
    result = replay(text, delimiter=" ", encoding="cp1251")
    assert result.events == [{"x": {"вес": 1}, "y": {"вес": 2}, "d": 3}]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "Trips\nfrom_a,from_b,to_a,to_b,miles\n1,2,3,4,5\n",
            {},
            "--x-columns from_a,from_b --y-columns to_a,to_b --d-column miles --plain-distances",
        ),
        ("a,b\x1b,c\n1,2,3\n", {}, r"line 1 has the columns 'a', 'b\x1b', 'c'"),
        ("x,y,miles\n1,2,3\n", {"d_column": "mile"}, "Did you mean 'miles'?"),
        ("x_a,x_b,y_a,d\n1,2,3,4\n", {}, "nothing to match 'x_b'"),
        ("x_a,X_A,y_a,d\n1,2,3,4\n", {}, "More than one stands for 'x_a'"),
        ("x1,y1,x2,y2,d\n1,2,3,4,5\n", {}, "(x1, y1) or (x1, x2)"),
        ("x_a,y_a,label\n1,2,1\n", {}, "--similar-column"),
        ("1,2,3\n4,5,6\n", {}, "no row of column names"),
        ("x y d\n1 2 3\n", {}, "--delimiter"),
        ("x,y,d\n\n", {}, "no rows"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(replay, text, options, message):
    result = replay(text, **options)
    assert message in result.error
    assert not result.values


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "ab"},
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"x_columns": ("a",), "y_columns": ("b", "c")},
        {"label_column": "a", "d_column": "b"},
    ],
)
def test_wrong_options_name_their_flag(options):
    with pytest.raises(SettingsError, match="--" + next(iter(options)).replace("_", "-")):
        Settings(**options).check_file_flags()


@pytest.mark.parametrize(
    ("delimiter", "flag"), [(" ", " "), ("  ", None), ("\t", None), (",", None), (":", ":")]
)
def test_a_flag_names_the_columns_of_a_table_with_no_header(replay, delimiter, flag):
    text = "q1 0 doc7 2\nq1 0 doc9 0\n".replace(" ", delimiter)
    result = replay(text, columns=("x_id", "iteration", "y_id", "score"), delimiter=flag)
    assert result.events == [
        {"x": "q1", "y": "doc7", "score": 2},
        {"x": "q1", "y": "doc9", "score": 0},
    ]
    assert result.offsets == [1, 2]


def test_columns_and_cells_must_be_as_many(replay):
    assert "--columns" in replay("q1 0 doc7 2\n").error
    assert "--columns" in replay("q1 0 doc7 2\n", delimiter=" ").error
    error = replay("q1 0 doc7 2\n", columns=("x", "y", "score")).error
    assert "4 cells in its first line, and --columns names 3" in error


def test_a_row_for_each_result_gets_one_piece_of_advice(replay):
    error = replay("page_id,query_id,item_id,position,clicked\np,q,i,1,0\n").error
    assert "--field item=item_id" in error and "shown=" not in error
