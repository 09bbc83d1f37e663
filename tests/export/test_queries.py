"""Ranking, interleaving and searching with a loaded metric, and exports of more than a matrix."""

import io
import json
import pickle
from collections import Counter

import faiss
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import oml
from oml.core.ids import id_codes
from oml.core.metric import Metric
from oml.core.rbf.features import Nystrom
from oml.core.search import ranked, team_draft
from oml.errors import InputError
from oml.export.formats import export_bytes
from oml.export.saved import SavedMetric
from oml.records.encoding import Encoding
from tests.core.test_metric import with_terms
from tests.export.metrics import FEATURES, points, saved

RNG = np.random.default_rng(0)
VECTORS = RNG.normal(0.5, 1, (300, 5)) * RNG.uniform(0.1, 7, (300, 1))
MIXING = RNG.normal(size=(5, 5))
FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "dicts": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "structured": lambda columns: pd.DataFrame(columns).to_records(index=False),
}


@pytest.fixture(scope="module")
def metric():
    return saved()


def made(kind):
    metric = Metric(MIXING.T @ MIXING, normalises=kind == "cosine")
    if kind == "kernel":
        features = Nystrom.fit(VECTORS, metric.components_, np.random.default_rng(0))
        metric = metric.with_kernel(features, Metric(np.eye(len(features) + 5)))
    about = {"name": "m", "version": 1, "centre": VECTORS.mean(axis=0), "spread": np.ones(5)}
    return SavedMetric.around(metric, Encoding(5), **about)


@pytest.mark.parametrize("form", FORMS)
def test_columns_go_by_name(metric, form):
    rows = points(20)
    columns = dict(zip(FEATURES, rows.T, strict=True))
    backwards = FORMS[form]({"note": ["a"] * 20} | dict(reversed(columns.items())))
    np.testing.assert_allclose(metric.transform(backwards), metric.transform(rows), rtol=1e-12)
    assert metric.rank(rows[3], backwards).tolist() == metric.rank(rows[3], rows).tolist()
    with pytest.raises(ValueError, match=r"X\[0\] lacks the feature 'price'"):
        metric.transform(FORMS[form]({name: columns[name] for name in FEATURES[1:]}))


def test_other_names_are_refused_and_numbered_columns_go_by_position(metric):
    rows = points(4)
    np.testing.assert_allclose(metric.transform(pd.DataFrame(rows)), metric.transform(rows))
    with pytest.raises(ValueError, match="none of the model's columns, such as 'price'"):
        metric.transform(pd.DataFrame(rows, columns=list("abc")))


def test_without_names_in_the_model_frames_follow_each_other():
    metric, frame = made("plain"), pd.DataFrame(VECTORS, columns=list("abcde"))
    backwards = pl.from_pandas(frame[list("edcba")])
    wanted = metric.distance(VECTORS[0], VECTORS)
    assert metric.distance(frame.iloc[0], backwards) == pytest.approx(wanted)
    assert metric.index(backwards).nearest(frame.iloc[7], 1).ids == [7]
    with pytest.raises(ValueError, match="takes arrays"):
        metric.transform({"a": 1})


def test_rank_is_the_order_of_the_distances(metric):
    query, rows = points(1, 1)[0], points(50)
    wanted = cdist([query], rows, "mahalanobis", VI=metric.get_mahalanobis_matrix())[0].argsort()
    assert metric.rank(query, rows).tolist() == wanted.tolist()
    assert metric.rank([query], rows, ids=range(50), query_id="q").tolist() == wanted.tolist()
    assert metric.rank(query, []).tolist() == metric.interleave(query, [])[1] == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ids": ["a"]}, "ids has 1 entries, but candidates has 3"),
        ({"ids": "abc"}, "must be a list"),
        ({"ids": ["a", None, "b"]}, r"ids\[1\]"),
        ({"query": points(2)}, "give one point"),
        ({"candidates": points(1)[0]}, "give rows"),
        ({"candidates": points(3) * np.nan}, "NaN"),
        ({"candidates": pl.DataFrame({"a": [1]}).lazy()}, "collect"),
    ],
)
def test_a_bad_request_is_named(metric, change, words):
    with pytest.raises(ValueError, match=words):
        metric.rank(**{"query": points(1)[0], "candidates": points(3)} | change)


def test_unknown_candidates_keep_their_positions():
    known = np.array([True, False, True, True, False])
    order = ranked(Metric(np.eye(1)), np.zeros(1), np.array([[3.0], [1.0], [2.0]]), known=known)
    assert order.tolist() == [2, 1, 3, 0, 4]


def test_each_team_picks_its_best_in_fair_turns():
    firsts = Counter()
    for seed in range(400):
        learned = np.random.default_rng(seed + 1000).permutation(7)
        order, teams = team_draft(learned, seed)
        wishes, left = {"learned": learned.tolist(), "base": range(7)}, set(range(7))
        for pick, team in zip(order.tolist(), teams, strict=True):
            assert pick == next(each for each in wishes[team] if each in left)
            left.remove(pick)
        assert all(teams[at] != teams[at + 1] for at in (0, 2, 4))
        firsts.update(at for at in (0, 2, 4, 6) if teams[at] == "learned")
    assert all(170 < firsts[at] < 230 for at in (0, 2, 4, 6))


@pytest.mark.parametrize("kind", ["plain", "cosine", "kernel"])
@pytest.mark.parametrize("k", [1, 10, 400])
def test_an_index_finds_exactly_the_nearest(kind, k):
    metric, rows = made(kind), np.vstack([VECTORS, VECTORS[:20], np.zeros(5), np.full(5, 1e12)])
    index = metric.index(rows, [f"p{at}" for at in range(len(rows))])
    for query in VECTORS[:5] + 0.01:
        distances = metric.distance(query, rows)
        found = index.nearest(query, k)
        assert found.distances == pytest.approx(np.sort(distances)[:k])
        assert found.distances == pytest.approx(distances[[int(each[1:]) for each in found.ids]])


def test_an_index_speaks_in_ids_and_keeps_its_own_points(metric):
    rows = points(30)
    index, order = metric.index(rows, np.arange(30) + 100), metric.rank(rows[0], rows[:4]) + 100
    rows[:] = 0
    assert index.nearest("105", 1).ids == [105]
    assert index.rank(100, [103, "gone", 102, 101, 100]) == [100, "gone", *order[1:]]
    with pytest.raises(ValueError, match="does not hold"):
        index.nearest("gone")
    with pytest.raises(ValueError, match="'7' twice"):
        metric.index(points(2), [7, "7"])


@pytest.mark.parametrize("suffix", ["json", "npz"])
@pytest.mark.parametrize("kind", ["plain", "cosine", "kernel"])
def test_an_export_keeps_all_of_a_metric_and_the_faiss_recipe_works(tmp_path, kind, suffix):
    made(kind).save(tmp_path / f"m.{suffix}")
    metric = oml.load(tmp_path / f"m.{suffix}")
    np.testing.assert_equal(metric.state(), made(kind).state())
    mapped = metric.transform(VECTORS - metric.centre).astype("float32")
    index = faiss.IndexFlatL2(mapped.shape[1])
    index.add(mapped)
    wanted = [made(kind).rank(query, VECTORS)[:5].tolist() for query in VECTORS[:10]]
    assert index.search(mapped[:10], 5)[1].tolist() == wanted


def test_another_language_is_told_to_normalise(tmp_path):
    made("cosine").save(tmp_path / "m.json")
    fields = json.loads((tmp_path / "m.json").read_text())
    point, other = (fields[n] / np.linalg.norm(fields[n]) for n in ("test_point", "test_other"))
    assert (fields["oml_export"], fields["normalises"], any(fields["centre"])) == (2, True, False)
    assert fields["L"] @ point == pytest.approx(fields["test_transformed"])
    z = point - other
    assert z @ fields["A"] @ z == pytest.approx(fields["test_squared_distance"])
    assert np.load(io.BytesIO(export_bytes(made("plain"))))["oml_export"] == 1


def test_a_changed_part_is_noticed(tmp_path):
    made("kernel").save(tmp_path / "m.json")
    fields = json.loads((tmp_path / "m.json").read_text())
    root = fields["parts.lifted_root"]
    root["base64"] = "B" + root["base64"][1:]
    with pytest.raises(InputError, match="checksum"):
        oml.load(json.dumps(fields).encode())


def test_bytes_load_and_a_tombstone_is_named(metric):
    assert oml.load(export_bytes(metric)).features == FEATURES
    with pytest.raises(InputError, match="deleted model"):
        oml.load(None)
    with pytest.raises(InputError, match="The message is damaged"):
        oml.load(export_bytes(metric)[:-9])


def test_a_kernel_counts_as_movement():
    assert made("kernel").moved_since(made("kernel")).neighbours_kept == 1
    new, old, rows = made("kernel"), made("plain"), VECTORS[:100]
    kept = [len({*new.rank(row, rows)[1:11]} & {*old.rank(row, rows)[1:11]}) for row in rows]
    assert new.moved_since(old, rows).neighbours_kept == pytest.approx(np.mean(kept) / 10)
    assert min(kept) < 10


@pytest.fixture(scope="module")
def with_memory():
    """A metric with terms for 3,000 items, its query, the items, and the order that they give."""
    points = np.random.default_rng(1).normal(size=(3001, 16))
    query, items, ids = points[0], points[1:], id_codes(range(3000))
    metric = with_terms(Metric(np.eye(16)), query, items, ids)[0]
    about = {"name": "m", "version": 1, "centre": np.zeros(16), "spread": np.ones(16)}
    order = metric.scores(query, items, ids, 7).argsort().tolist()
    return SavedMetric.around(metric, Encoding(16), **about), query, items, order


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_an_export_ranks_with_its_terms_and_measures_without(with_memory, tmp_path, suffix):
    metric, query, items, order = with_memory
    metric.save(tmp_path / f"m.{suffix}")
    loaded = pickle.loads(pickle.dumps(oml.load(tmp_path / f"m.{suffix}")))
    index, plain = loaded.index(items, range(3000)), cdist([query], items)[0].argsort().tolist()
    assert (
        loaded.rank(query, items, range(3000)).tolist() == index.rank(query, range(3000)) == order
    )
    assert loaded.rank(query, items).tolist() == plain != order
    assert index.nearest(query, 5).ids == plain[:5]


@pytest.mark.parametrize("limit", [20_000, 60_000, 100_000])
def test_terms_are_left_out_to_fit_a_limit(with_memory, limit):
    metric, query, items, _ = with_memory
    data = export_bytes(metric, limit)
    assert len(export_bytes(metric)) > limit >= len(data) > 0.8 * limit
    assert len(oml.load(data).rank(query, items, range(3000))) == 3000
