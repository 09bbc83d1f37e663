"""The one reader of files of points."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oml.config.settings import Settings
from oml.errors import InputError
from oml.records.values import is_gap
from oml.sources.files.points import read_points

VECTORS = [[1, 2.5], [3, 4]]
WIDE = [[1, 2, 3, 4.5], [5, 6, 7, 8]]
SPARK = [{"type": 1, "size": None, "indices": None, "values": each} for each in VECTORS]


@pytest.fixture
def points(tmp_path):
    def points(content, named=False, **settings):
        path = tmp_path / "points"
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        elif isinstance(content, str):
            path.write_text(content)
        found = list(
            read_points(path if path.exists() else content, Settings(**settings), named=named)
        )
        values = [each.values for each in found]
        rows = [v.tolist() if isinstance(v, np.ndarray) else list(v.dicts()) for v in values]
        return [i for each in found for i in each.ids], [row for some in rows for row in some]

    return points


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("Export\n\nid;A;B;label\np;1;2,5;u\n\nq;3;4;v\n", ["p", "q"]),
        ("x1,x0\n2.5,1\n4,3\n", [0, 1]),
        (",0,1\n0,1,2.5\n1,3,4\n", [0, 1]),
        ('embedding\n"[1, 2.5]"\n"[3, 4]"\n', [0, 1]),
        ('id,embedding\n007,"[1,2.5]"\n08,"[3,4]"\n', ["007", "08"]),
        ('name\tembedding\np\t"{1,2.5}"\nq\t"{3,4}"\n', ["p", "q"]),
        (lines(*VECTORS), [0, 1]),
        (lines({"id": 7, "x": [1, 2.5]}, {"x": [3, 4], "id": 8, "tags": ["new"]}), [7, 8]),
        (
            lines(*({"_id": i, "embedding": v, "sizes": [38]} for i, v in enumerate(VECTORS))),
            [0, 1],
        ),
        ({"item_id": [7, 8], "title": ["u", "v"], "vector": VECTORS}, [7, 8]),
        ({"id": [7, 8], "shop_id": [1, 1], "features": SPARK}, [7, 8]),
        ({"title": ["u", "v"], "sku": ["p", "q"], "tags": [["a"], []], "e": VECTORS}, ["p", "q"]),
        ({"id": [2**60 + 1, 2], "at": [pd.Timestamp(0)] * 2, "e": VECTORS}, [2**60 + 1, 2]),
    ],
)
def test_vectors_as_people_keep_them(points, content, ids):
    assert points(content) == (ids, VECTORS)


@pytest.mark.parametrize("names", [("e_0", "e_1", "e_2", "e_10"), "0123"])
def test_a_column_for_each_feature_beside_others(points, names):
    series = dict(list(zip(names, map(list, zip(*WIDE, strict=True)), strict=True))[::-1])
    table = {"title": ["u", "v"], "id": ["p", "q"], "price": [9.5, 3.0], **series}
    assert points(table) == (["p", "q"], WIDE)


def test_flags_settle_the_id_and_the_vector(points):
    table = {"code": ["p", "q"], "title": ["u", "v"], "text": VECTORS, "image": WIDE}
    with pytest.raises(InputError, match=r"'text', 'image' hold lists.*--field vector=NAME"):
        points(table)
    with pytest.raises(InputError, match=r"could be the id.*--field id=NAME"):
        points({name: table[name] for name in ("code", "title", "text")})
    assert points(table, field=("id=code", "vector=image", "x=query")) == (["p", "q"], WIDE)


def test_a_folder_of_parts_is_one_file(points, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    for name in ("_SUCCESS", ".part-0.parquet.crc"):
        (folder / name).write_bytes(b"\0")
    for number, vector in enumerate(VECTORS):
        pq.write_table(
            pa.table({"id": [f"i{number}"], "e": [vector]}), folder / f"part-{number}.parquet"
        )
    pq.write_table(pq.read_table(folder / "part-0.parquet")[:0], folder / "part-2.parquet")
    assert points(folder) == (["i0", "i1"], VECTORS)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["<f2", ">f4", "i1"])
def test_numpys_files(points, tmp_path, order, kind):
    vectors = np.array(np.arange(15_000).reshape(-1, 3) % 100, kind, order=order)
    np.save(tmp_path / "v.npy", vectors)
    assert points(tmp_path / "v.npy") == (list(range(5000)), vectors.tolist())
    np.savez_compressed(tmp_path / "v.npz", ids=np.arange(5000)[::-1], vectors=vectors)
    assert points(tmp_path / "v.npz") == (list(range(5000))[::-1], vectors.tolist())


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"ids": list("abc"), "vectors": VECTORS}, "3 ids and 2 vectors"),
        ({"ids": list("ab"), "vectors": [1.0, 2.0]}, r"shape \(2,\)"),
        ({"names": list("ab"), "vectors": VECTORS}, "no array ids.*arrays ids and vectors"),
        ({"ids": np.array(list("ab"), object), "vectors": VECTORS}, r"np.array\(ids, str\)"),
    ],
)
def test_a_wrong_npz_is_refused_with_the_cause(points, tmp_path, arrays, words):
    np.savez(tmp_path / "v.npz", **arrays)
    with pytest.raises(InputError, match=words):
        points(tmp_path / "v.npz")


@pytest.mark.parametrize(
    "content",
    ["a,b\n,u\n", '{"a": null, "b": "u"}\n', '[{"x": {"a": null, "b": "u"}}]'],
)
def test_points_with_mixed_features(points, content):
    ids, [point] = points(content, named=True)
    assert (ids, [*point], is_gap(point["a"]), point["b"]) == ([0], ["a", "b"], True, "u")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4\nfive,6\n", "line 4: .*'a'"),
        ('{"x": [1]}\n{"x": [\n', "line 2: not valid JSON"),
        ("1,2\n3,4\n", "no row of column names"),
        ({"id": list("pqr"), "e": [[1.0], None, [2.0]]}, "row 2: 'e' is empty"),
        ('id,e\np,"[1,2]"\nq,\nr,"[1,2]"\n', "line 3: 'e' is empty"),
        (lines({"id": 1, "vector": [1]}, {"id": 2, "vector": None}), "line 2: 'vector' is empty"),
        ({"id": list("pq"), "e": [[1.0], [1.0, 2.0]]}, "row 2: it has 2 features, not 1"),
        ({"id": ["p", None], "e": VECTORS}, "row 2: its id is empty"),
        ("id,title,a\np,Boots,1\nq,Hat,2\n", "line 2: 'title' holds no number.*--field vector="),
    ],
)
def test_a_bad_record_stops_with_its_place(points, content, message):
    with pytest.raises(InputError, match=message):
        points(content)
