import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oml.config.settings import Settings
from oml.errors import InputError
from oml.sources.files import read_points


@pytest.fixture
def points(tmp_path):
    def points(content):
        path = tmp_path / "points"
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_text(content)
        [batch] = read_points(str(path), Settings())
        is_list = isinstance(batch.points, list)
        return batch.ids, batch.points if is_list else batch.points.tolist(), batch.names

    return points


@pytest.mark.parametrize(
    ("content", "ids", "names"),
    [
        ("Export\n\nid;A;B;label\np;1;2,5;u\n\nq;3;4;v\n", ["p", "q"], ("a", "b")),
        ("x1,x0\n2.5,1\n4,3\n", None, None),
        (",0,1\n0,1,2.5\n1,3,4\n", None, ("0", "1")),
        ('embedding\n"[1, 2.5]"\n"[3, 4]"\n', None, None),
        ("[1, 2.5]\n[3, 4]\n", None, None),
        ('{"id": 7, "x": [1, 2.5]}\n{"id": 8, "x": [3, 4]}\n', [7, 8], None),
        ({"item_id": [7, 8], "title": ["u", "v"], "vector": [[1, 2.5], [3, 4]]}, [7, 8], None),
    ],
)
def test_points_of_numbers(points, content, ids, names):
    assert points(content) == (ids, [[1, 2.5], [3, 4]], names)


@pytest.mark.parametrize(
    "content",
    ["a,b\n,u\n", '{"a": null, "b": "u"}\n', '[{"x": {"a": null, "b": "u"}}]'],
)
def test_points_with_mixed_features(points, content):
    assert points(content) == (None, [{"a": None, "b": "u"}], None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4\nfive,6\n", "line 4: column 'a' holds 'five'"),
        ('{"x": [1]}\n{"x": [\n', "line 2: not valid JSON"),
        ("1,2\n3,4\n", "no row of column names"),
    ],
)
def test_a_bad_record_stops_with_its_place(points, content, message):
    with pytest.raises(InputError, match=message):
        points(content)
