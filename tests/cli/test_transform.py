import json

import numpy as np
import pandas as pd
import pytest

from oml import load
from oml.cli.transform import transform_file
from oml.config.settings import Settings
from oml.errors import OmlError
from tests.export.metrics import FEATURES, model, points, save

POINTS = points(5000, seed=3)
IDS = [f"flat, no. {number}" for number in range(len(POINTS))]
TABLE = pd.DataFrame(POINTS, columns=FEATURES).assign(id=IDS)


@pytest.fixture
def transform(tmp_path):
    save(tmp_path / "state", {"default": model(), "bare": model(features=None)})

    def run(name, out="out.npz", model="default"):
        state, file = str(tmp_path / "state"), str(tmp_path / name)
        transform_file(state, file, Settings(), model, tmp_path / out)
        return tmp_path / out

    return run


def assert_keeps_distances(vectors, tmp_path):
    wanted = load(tmp_path / "state").distance(POINTS[1:], POINTS[:-1])
    np.testing.assert_allclose(np.linalg.norm(np.diff(vectors, axis=0), axis=1), wanted, 1e-4)


@pytest.mark.parametrize("name", ["in.npz", "in.csv", "in.jsonl", "in.parquet", "lists.parquet"])
def test_each_kind_of_file_is_mapped_with_its_ids(transform, tmp_path, name):
    path, shuffled = tmp_path / name, TABLE[["latitude", "id", "price", "rooms"]]
    {
        "in.npz": lambda: np.savez(path, ids=IDS, vectors=POINTS),
        "in.csv": lambda: shuffled.to_csv(path, index=False),
        "in.jsonl": lambda: shuffled.to_json(path, orient="records", lines=True),
        "in.parquet": lambda: shuffled.to_parquet(path),
        "lists.parquet": lambda: TABLE[["id"]].assign(emb=list(POINTS)).to_parquet(path),
    }[name]()
    mapped = np.load(transform(name))
    assert (mapped["ids"].tolist(), mapped["vectors"].dtype) == (IDS, np.float32)
    assert_keeps_distances(mapped["vectors"], tmp_path)


@pytest.mark.parametrize("out", ["out.npy", "out.csv", "out.jsonl", "out.parquet"])
def test_each_kind_of_result_holds_the_same_vectors(transform, tmp_path, out):
    np.savez(tmp_path / "in.npz", ids=IDS, vectors=POINTS)
    path = transform("in.npz", out)
    if out == "out.npy":
        ids, vectors = IDS, np.load(path)
    elif out == "out.csv":
        table = pd.read_csv(path)
        ids, vectors = table.id.tolist(), table.drop(columns="id").to_numpy()
    elif out == "out.jsonl":
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        ids, vectors = [row["id"] for row in rows], np.array([row["x"] for row in rows])
    else:
        table = pd.read_parquet(path)
        ids, vectors = table.id.tolist(), np.stack(table.vector)
    assert ids == IDS
    assert_keeps_distances(vectors, tmp_path)


def test_a_model_without_names_goes_by_the_order_of_the_columns(transform, tmp_path):
    TABLE[list(FEATURES)].to_csv(tmp_path / "in.csv", index=False)
    mapped = np.load(transform("in.csv", model="bare"))
    assert mapped["ids"].tolist() == list(range(len(POINTS)))
    assert_keeps_distances(mapped["vectors"], tmp_path)


@pytest.mark.parametrize(
    ("text", "out", "words"),
    [
        (
            "price,rooms,latitude\n1,2,3\n1,many,3\n",
            "out.npz",
            "line 3: column 'rooms' holds text",
        ),
        ("price,rooms\n1,2\n", "out.npz", "line 2.*lacks the feature 'latitude'"),
        ("price,rooms,latitude\n", "out.npz", "no rows"),
        ("price,rooms,latitude\n1,2,3\n", "out.txt", "--out ends in one of .npz"),
        ("price,rooms,latitude\n1,2,3\n", "no/out.npz", "Cannot write"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(transform, tmp_path, text, out, words):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(OmlError, match=words):
        transform("in.csv", out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "state"]
