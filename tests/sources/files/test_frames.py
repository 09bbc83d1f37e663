import json

import pandas as pd
import pytest

ROWS = [{"x_a": n + 0.5, "y_a": -n, "d": 2.0 * n} for n in range(3)]


@pytest.mark.parametrize("index", [None, ["p", "q", "r"]])
@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_pandas_orients_give_the_rows(replay, orient, indent, index):
    result = replay(pd.DataFrame(ROWS, index=index).to_json(orient=orient, indent=indent))
    rows = [{name: row[name] for name in ROWS[0]} for row in result.events]
    assert (rows, result.offsets, result.error) == (ROWS, [1, 2, 3], None)


def test_values_alone_lack_names(replay):
    assert "column names" in replay(pd.DataFrame(ROWS).to_json(orient="values")).error


@pytest.mark.parametrize(("name", "count"), [("a", 1), ("0", 2)])
def test_events_with_named_features_are_not_taken_for_a_table(replay, name, count):
    triplet = {"x": {name: 1}, "near": {name: 2}, "far": {name: 3}}
    assert replay((json.dumps(triplet) + "\n") * count).events == [triplet] * count


def test_a_table_over_the_size_limit_names_the_remedy(replay):
    assert "lines=True" in replay(pd.DataFrame(ROWS).to_json(), max_message_bytes=50).error
