import datetime
import decimal
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oml.config.settings import Settings
from oml.records.values import Category, Code
from oml.sources.chunk import WHOLE
from oml.sources.files import FileSource, parquet
from tests.sources.files.reader import as_table, chunks, events, read


@pytest.fixture
def save(tmp_path):
    def save(table, **options):
        table = pa.Table.from_pylist(table) if isinstance(table, list) else pa.table(table)
        pq.write_table(table, tmp_path / "table", **options)
        return tmp_path / "table"

    return save


def dense(values):
    return {"type": 1, "size": None, "indices": None, "values": values}


@pytest.mark.parametrize(
    "column",
    [
        lambda rows: pa.array(rows, pa.list_(pa.float32())),
        lambda rows: pa.array(rows, pa.large_list(pa.float64())),
        lambda rows: pa.array(rows, pa.list_(pa.float64(), 2)),
        lambda rows: pa.array(map(dense, rows)),
    ],
    ids=["list", "large list", "fixed list", "Spark"],
)
def test_lists_go_straight_to_arrays(save, column):
    wanted = events(range(5))
    points = {role: column([each[role] for each in wanted]) for role in "xy"}
    path = save({**points, "d": [each["d"] for each in wanted]}, row_group_size=3)
    result = read(path)
    assert (result.events, result.offsets) == (wanted, [1, 2, 3, 4, 5])
    assert chunks(path)[0].table.role("x").tolist() == [[0, 0.5], [1, 0.5], [2, 0.5]]


def test_text_may_hold_a_vector(save):
    result = read(save({"x": ["[1, 2]"], "y": ["[3. 4.]"], "d": [5]}))
    assert result.events == [{"x": [1, 2], "y": [3, 4], "d": 5}]


def test_bytes_are_vectors_if_their_type_is_given(save):
    raw = [np.array([1, 2], "<f4").tobytes()]
    path = save({"x": raw, "y": raw, "d": [5]})
    assert chunks(path, vector_type="float32")[0].table.record(0)["x"] == raw[0]


def test_sparks_sparse_vectors_cost_only_their_rows(save):
    sparse = {"type": 0, "size": 2, "indices": [1], "values": [7.0]}
    result = read(save({"features": [dense([1.0, 2.0]), sparse] * 2, "label": [0.0, 1.0] * 2}))
    assert result.events == [{"x": [1, 2], "label": "0"}] * 2
    assert ["vector_to_array" in fault[2] for fault in result.faults] == [True, True]


def test_a_bad_row_costs_only_itself_and_is_kept_as_json(save):
    x = [[1.0, 2.0], None, [1.0, None], [3.0, 4.0], [5.0, 6.0]]
    result = read(save({"x": x, "y": [[0.0, 0.0]] * 5, "d": [1, 2, 3, None, 5]}))
    assert [each["d"] for each in result.events] == [1, 5]
    assert [fault[0] for fault in result.faults] == [2, 3, 4]
    assert json.loads(result.faults[2][3]) == {"x": [3, 4], "y": [0, 0], "d": None}


def test_mixed_columns_keep_their_types(save):
    table = {
        "age": [3, None, 5],
        "price": [decimal.Decimal("1.5")] * 3,
        "zip": ["01", None, "02"],
        "wet": [True, False, None],
        "day": [datetime.date(2020, 1, 2)] * 3,
        "__index_level_0__": [7, 8, 9],
        "label": ["a", "b", "a"],
    }
    first, second, _ = (each["x"] for each in read(save(table)).events)
    assert first == {"age": 3, "price": 1.5, "zip": "01", "wet": True, "day": "2020-01-02"}
    assert (second["age"], second["zip"], second["wet"]) == (None, "", False)


def test_numbers_may_be_stored_as_text(save):
    def categories(**columns):
        cells = chunks(save({**columns, "label": ["a", "a", "b"]}))[0].table.record(0)
        return {name for name, cell in cells.items() if isinstance(cell, Category)}

    whole, decimals = ["10", "20", None], ["1.5", "NA", "2"]
    assert categories(mass=whole, height=decimals) == set()
    assert categories(zip=whole, height=decimals, age=[1, 2, 3]) == {"zip"}


def test_a_categorical_column_of_pandas_holds_codes_and_is_known_as_the_same_rows(save):
    frame = pd.DataFrame({"zone": [10, 20, 10], "age": [1, 2, 3], "label": ["a", "a", "b"]})
    positions = read(save(frame)).positions
    path = save(frame.astype({"zone": "category"}))
    cells = chunks(path)[0].table.record(0)
    assert (type(cells["zone"]), cells["zone"], cells["age"]) == (Code, "10", 1)
    assert read(path, positions).already_read == 3


def test_a_struct_holds_named_features(save):
    pair = {"x": {"a": 1.0, "soil": "loam"}, "y": {"a": None, "soil": "silt"}, "d": 3.0}
    assert read(save([pair])).events == [pair]


def test_rows_whose_target_is_in_a_struct_are_learned_once(save):
    path, field = save([{"x0": 1.0, "y0": 2.0, "vote": {"same": True}}]), ("similar=vote.same",)
    assert read(path, read(path, field=field).positions, field=field).already_read == 1


def test_pages_of_ids_and_paths_into_structs(save):
    page = {"x": 7, "shown": [2**60 + 1, 4], "clicked": [1]}
    assert read(save([page])).events == [page | {"x": "7", "shown": [str(2**60 + 1), "4"]}]
    trip = {"a": {"lat": 1.0, "lon": 2.0}, "b": {"lat": 3.0, "lon": 4.0}, "km": 5}
    result = read(save([trip]), field=("x=a.lat,a.lon", "y=b.lat,b.lon", "d=km"))
    assert result.events == [{"x": trip["a"], "y": trip["b"], "d": 5}]
    assert read(save([{"after": trip}]), record_path="after").events == [{"after": trip}]


def test_every_row_is_learned_once_however_the_file_is_cut(save, replay, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 16)
    first = read(save(events(range(100)), row_group_size=40), stop_after=30)
    assert len(first.events) == 32
    second = read(save(events(range(120)), row_group_size=7), first.positions)
    assert first.events + second.events == events(range(120))
    assert replay(as_table(range(121)), second.positions).events == events([120])


def test_memory_does_not_grow_with_a_row_group(save, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 500)
    peaks = []
    for count in (20_000, 200_000):
        numbers = np.random.default_rng(0).random((3, count))
        path = save(dict(zip(["x0", "y0", "d"], numbers, strict=True)), use_dictionary=False)
        source, before, peak = FileSource(str(path), Settings()), pa.total_allocated_bytes(), 0
        source.resume(WHOLE, {})
        while not source.finished:
            source.poll(0)
            peak = max(peak, pa.total_allocated_bytes() - before)
        source.close()
        peaks.append(peak)
    assert peaks[1] < 1.5 * peaks[0]


def test_the_size_limit_counts_unpacked_bytes(save):
    huge = {"x": [[0.0] * 100_000], "y": [[0.0]], "d": [1.0]}
    path = save(huge, compression="zstd")
    assert path.stat().st_size < 5000
    assert "--max-message-bytes" in read(path, max_message_bytes=5000).error
    for long, short in (([0.0] * 1000, [0.0]), ("a" * 8000, "a")):
        table = {"x": [short] * 99 + [long], "y": [short] * 100, "similar": [True] * 100}
        result = read(save(table), vectors="unread.npz", max_message_bytes=5000)
        assert (len(result.events), [f[:2] for f in result.faults]) == (99, [(100, "too_large")])


def test_deep_nesting_is_refused(save):
    cell = 1.0
    for _ in range(110):
        cell = {"a": cell}
    assert "100 levels" in read(save({"x": [cell]}, store_schema=False)).error


def test_a_file_that_cannot_be_used_says_why(save):
    assert "has the columns 'a', 'b'" in read(save({"a": [1], "b": [2]})).error
    assert "no rows" in read(save(pa.Table.from_pylist(events([1])).slice(0, 0))).error
    path = save(events(range(50)))
    whole = path.read_bytes()
    path.write_bytes(whole[:-10])
    assert "not completely written" in read(path).error


def test_damage_anywhere_gives_the_right_rows_or_a_message(save):
    path = save([{**each, "k": "shop"} for each in events(range(20))], write_page_checksum=True)
    whole, rng, noticed = path.read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(len(whole), size=150):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        result = read(path, key_field="k")
        assert result.events == events(offset - 1 for offset in result.offsets), at
        assert result.keys == [b"shop"] * len(result.events), at
        assert result.error or len(result.events) + len(result.faults) == 20, at
        noticed += bool(result.error)
    assert noticed > 50


def test_gaps_have_the_digest_that_the_second_version_saved(save):
    table = {"soil": ["clay", None, ""], "a": [1.5, None, 2.0], "label": ["p", "q", "p"]}
    assert read(save(table)).positions["file:1"]["digest"] == "15e7f1caef95e7fb"
