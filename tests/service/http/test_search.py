"""/v1/rank and /v1/nearest by id, against Python's own answers and against SciPy."""

from dataclasses import replace

import httpx
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from oml import load
from oml.core.ids import id_codes
from oml.core.metric import Metric
from oml.export.saved import SavedMetric
from oml.service.http import items as prepared_items
from oml.service.http.items import Items
from tests.core.test_metric import with_terms
from tests.export.metrics import model
from tests.service.http.items import held
from tests.streams import encoded, write_lines

DIM = 16
POINTS = np.random.default_rng(0).normal(size=(300, DIM)).astype("f4")
IDS = [f"i{row}" for row in range(len(POINTS))]


def random_metric(seed, dim=DIM, **options):
    root = np.random.default_rng(seed).normal(size=(dim, dim))
    return Metric(root @ root.T + np.eye(dim), **options)


@pytest.fixture
def shop(serve):
    """A site whose metric has terms for the query i0, its vectors, and the metric in Python."""
    metric = random_metric(0, normalises=True)
    metric = with_terms(metric, POINTS[0], POINTS[1:], id_codes(IDS[1:]))[0]
    view = replace(model(1, features=None, units=np.ones(DIM), centre=0.0).view(), metric=metric)
    site = serve(vectors=(vectors := held(POINTS)))
    site.publisher.view = replace(site.publisher.view, models={"default": view})
    return site, vectors.items, SavedMetric.of("default", view)


def ask(site, route, **body):
    answer = site.post(f"/v1/{route}", json=body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def test_items_that_are_nearly_the_same_are_ranked_as_in_python(shop):
    site, catalogue, metric = shop
    rng, ids = np.random.default_rng(1), [f"twin-{number}" for number in range(100)]
    twins = (POINTS[1:21].repeat(5, axis=0) + rng.normal(0, 1e-6, (100, DIM))).astype("f4")
    catalogue.put(ids, twins)
    answer = ask(site, "rank", query="i0", candidates=ids)
    assert answer["indices"] == metric.rank(POINTS[0], twins, ids, "i0").tolist()


def test_ids_points_and_a_mix_are_ranked_as_in_python(shop):
    site, _, metric = shop
    ids, points = IDS[1:41], POINTS[1:41].tolist()
    order = metric.rank(POINTS[0], points, ids, "i0").tolist()
    assert order != metric.rank(POINTS[0], points).tolist()
    for body in (
        {"query": "i0", "candidates": ids},
        {"query": "i0", "candidates": ids},  # now prepared
        {"query": POINTS[0].tolist(), "query_id": "i0", "candidates": points, "ids": ids},
        {"query": "i0", "candidates": ids[:20] + points[20:], "ids": ids},
    ):
        answer = ask(site, "rank", **body)
        assert (answer["indices"], answer["unknown"]) == (order, [])
        assert answer["ids"] == [ids[at] for at in order] and "teams" not in answer
        assert answer["distances"] == pytest.approx(metric.distance(POINTS[0], points)[order])
    mixed, teams = metric.interleave(POINTS[0], points, ids, "i0", seed=3)
    answer = ask(site, "rank", query="i0", candidates=ids, interleave=True, seed=3, k=9)
    assert (answer["indices"], answer["teams"]) == (mixed[:9].tolist(), teams[:9])
    assert "ids" not in ask(site, "rank", query="i0", candidates=points)


def test_unknown_ids_keep_their_positions_and_are_counted(shop):
    site, _, metric = shop
    ids = ["new", *IDS[1:9], 7, *IDS[9:20], "", "i3"]
    answer = ask(site, "rank", query="i0", candidates=ids)
    assert answer["ids"] == metric.index(POINTS, IDS).rank("i0", ids) != ids
    assert answer["unknown"] == ["new", 7, ""]
    assert [at for at, each in enumerate(answer["distances"]) if each is None] == [0, 9, 21]
    answer = ask(site, "rank", query="nobody", candidates=ids[:3], interleave=True)
    assert (answer["ids"], answer["unknown"]) == (ids[:3], ["nobody", "new"])
    answer = ask(site, "rank", query="i0", candidates=["new", POINTS[5].tolist(), "i0"])
    assert (answer["ids"], answer["unknown"]) == (["new", "i0", None], ["new"])
    answer = ask(site, "nearest", query="nobody")
    assert (answer["ids"], answer["unknown"]) == ([], ["nobody"])
    assert 'oml_unknown_ids_total{where="queries"} 7.0' in site.get("/metrics").text


def test_queries_that_are_numbered_apart_have_their_own_vectors(serve):
    vectors = held(POINTS)
    vectors.queries = held(POINTS[::-1]).items
    site = serve(vectors=vectors)
    assert ask(site, "rank", query="i0", candidates=["i0", "i299"])["ids"] == ["i299", "i0"]
    assert ask(site, "nearest", query="i1", k=1)["ids"] == ["i298"]


def test_answers_follow_the_catalogue(shop):
    site, items, metric = shop
    wanted = metric.index(POINTS, IDS).nearest("i0", 5)
    answer = ask(site, "nearest", query="i0", k=5)
    assert (answer["ids"], answer["distances"]) == (wanted.ids, pytest.approx(wanted.distances))
    items.put(
        ["i7", "new", "zero"], np.array([POINTS[0] + 0.02, POINTS[0] + 0.01, [0] * DIM], "f4")
    )
    items.delete(items.rows(id_codes(["i0"])))
    query = POINTS[0].tolist()
    found = ask(site, "nearest", query=query, k=1000)["ids"]
    assert found[:3] == ["new", "i7", wanted.ids[1]] and len(found) == 300 and "zero" not in found
    ranked = ask(site, "rank", query=query, candidates=["zero", "i0", "i9", "i7"])
    assert (ranked["ids"], ranked["unknown"]) == (["i7", "i0", "i9", "zero"], ["i0"])
    assert ask(site, "nearest", query=[0] * DIM)["ids"] == []


@pytest.mark.parametrize("normalises", [True, False])
def test_a_new_version_finds_the_nearest_without_mapping_every_item(monkeypatch, normalises):
    monkeypatch.setattr(prepared_items, "_RENEWED_WORK", 0)
    rng, mapped, prepare = np.random.default_rng(1), [], Metric.prepare
    monkeypatch.setattr(Metric, "prepare", lambda m, x: mapped.append(len(x)) or prepare(m, x))
    points = rng.normal(size=(9000, DIM)).astype("f4")
    placed = points / np.linalg.norm(points, axis=1)[:, None] if normalises else points
    vectors, matrix = held(points), random_metric(0).get_mahalanobis_matrix()
    items = Items(vectors.items, vectors.queries)
    for step, size in enumerate([0, 0.01, 0.01, 0.01, 30, 0.01]):  # one step changes everything
        matrix = matrix + size * random_metric(step + 1).get_mahalanobis_matrix()
        mapped.clear()
        rows, squares = items.under("m", Metric(matrix, normalises=normalises)).nearest(
            points[step], 10
        )
        true = cdist(placed[step : step + 1], placed, "mahalanobis", VI=matrix)[0]
        assert rows.tolist() == true.argsort()[:10].tolist()
        assert np.sqrt(squares) == pytest.approx(true[rows], abs=1e-4)
        assert size != 0.01 or sum(mapped) < 900


def test_a_search_works_before_the_first_event_but_not_for_a_misspelt_model(serve):
    site = serve(vectors=held(POINTS / np.linalg.norm(POINTS, axis=1)[:, None]))
    answer = ask(site, "rank", query="i0", candidates=["i1", "i0"])
    assert (answer["ids"], answer["version"]) == (["i0", "i1"], 0)
    assert ask(site, "nearest", query="i4", k=1)["ids"] == ["i4"]
    assert site.post("/v1/rank?model=defualt", json={}).status_code == 404
    empty = serve(vectors=held(POINTS[:0]), model_per_key=True)
    answer = empty.post("/v1/rank?model=new", json={"query": "q", "candidates": [2, 1]}).json()
    assert (answer["ids"], answer["unknown"]) == ([2, 1], ["q", 2, 1])


@pytest.mark.parametrize("command", ["run", "serve"])
def test_a_real_instance_ranks_by_id_and_follows_its_file(oml, tmp_path, command, request):
    rng = np.random.default_rng(2)
    np.savez(tmp_path / "v.npz", ids=IDS, vectors=POINTS)
    pages = [
        {"x": "i0", "shown": rng.choice(IDS, 5).tolist(), "clicked": [n % 2]} for n in range(99)
    ]
    oml("replay", write_lines(tmp_path / "e.jsonl", pages), "--state", "s", "--vectors", "v.npz")
    index = load(tmp_path / "s").index(POINTS, IDS)
    if command == "serve":
        instance = oml.start("serve", "s", "--vectors", "v.npz")
    else:
        broker, topic = map(request.getfixturevalue, ["broker", "topic"])
        instance = oml.run(broker, name := topic(), "--vectors", "v.npz", state="s")
    with httpx.Client(base_url=instance.until_ready().url, trust_env=False) as site:
        assert ask(site, "rank", query="i0", candidates=IDS)["ids"] == index.rank("i0", IDS)
        assert ask(site, "nearest", query="i1")["ids"] == index.nearest("i1").ids
        np.savez(
            tmp_path / "w.npz", ids=[*IDS, "new", 0], vectors=[*POINTS, POINTS[0] + 1, [0] * DIM]
        )
        (tmp_path / "w.npz").rename(tmp_path / "v.npz")
        instance.until(lambda: ask(site, "nearest", query="new", k=1)["ids"] == ["new"])

        (tmp_path / "v.npz").write_bytes(b"torn")
        instance.until(lambda: instance.metric("oml_problem", problem="stale_vectors"))
        assert instance.metric("oml_vector_failures_total") and instance.metric("oml_zero_vectors")
        listed = site.get("/v1/models").json()
        assert "v.npz" in listed["problems"]["stale_vectors"]
        assert (listed["vectors"]["items"], listed["vectors"]["zero"]) == (302, 1)
        assert ask(site, "nearest", query="new", k=1)["ids"] == ["new"]
        if command == "run":
            page = {"x": "i0", "shown": ["i1", "gone", "i2"], "clicked": [2]}
            broker.send(name, encoded([page]))
            instance.until(lambda: instance.metric("oml_unknown_ids_total", where="events") == 1)
