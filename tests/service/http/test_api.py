import httpx
import jsonschema
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import oml
from oml.service.http import schemas
from tests.export.metrics import FEATURES, exact_square, model, points
from tests.service.http.items import held

NAMES = [
    "a/b",
    "..",
    "../x",
    "<script>",
    "100%",
    "%2F",
    "a+b c",
    "a&b=c#d?",
    "größe😀",
    " ",
    "\0\n",
]


def named(rows):
    return [dict(zip(FEATURES[::-1], row[::-1], strict=True)) for row in rows.tolist()]


def test_distances_take_arrays_and_names_in_any_order(serve):
    learned = model()
    x, y = points(6), points(6, 1)
    pairs = [{"x": a, "y": b} for a, b in zip(x.tolist(), named(y), strict=True)]
    answer = serve({"default": learned}).post("/v1/distances", json={"pairs": pairs}).json()
    state = learned.view().metric.state()
    wanted = [exact_square(**state, x=a, y=b) for a, b in zip(x, y, strict=True)]
    assert answer == {
        **{"model": "default", "version": 600, "source": "live", "saved_at": None},
        "squared_distances": pytest.approx(wanted, rel=1e-12),
        "distances": pytest.approx(np.sqrt(wanted), rel=1e-12),
    }


def test_transformed_points_have_the_learned_distances(serve):
    learned, rows = model(), points(8)
    answer = serve({"default": learned}).post("/v1/transform", json={"points": named(rows)}).json()
    matrix = learned.view().metric.get_mahalanobis_matrix()
    assert pdist(answer["points"]) == pytest.approx(pdist(rows, "mahalanobis", VI=matrix))


@pytest.mark.parametrize("k", [None, 5, 10**30])
def test_rank_is_nearest_first_and_ties_keep_their_order(serve, k):
    learned, query, rows = model(), points(1, 1), np.repeat(points(20), 2, axis=0)
    body = {"query": named(query)[0], "candidates": rows.tolist(), "k": k}
    answer = serve({"default": learned}).post("/v1/rank", json=body).json()
    matrix = learned.view().metric.get_mahalanobis_matrix()
    true = cdist(query, rows, "mahalanobis", VI=matrix)[0]
    assert answer["indices"] == sorted(range(40), key=true.__getitem__)[:k]
    assert answer["distances"] == pytest.approx(true[answer["indices"]])


def test_empty_lists_and_a_single_feature(serve):
    site = serve({"default": model(features=("a",), units=np.ones(1), centre=0.0)})
    assert site.post("/v1/distances", json={"pairs": []}).json()["distances"] == []
    assert site.post("/v1/transform", json={"points": []}).json()["points"] == []
    assert site.post("/v1/rank", json={"query": [0], "candidates": []}).json()["indices"] == []
    body = b'\xef\xbb\xbf{"query": {"a": 0}, "candidates": [{"a": 2}, [-1]]}'
    assert site.post("/v1/rank", content=body).json()["indices"] == [1, 0]


@pytest.mark.parametrize("form", ["json", "npz"])
def test_a_metric_is_an_export(serve, tmp_path, form):
    learned = model()
    answer = serve({"m": learned}).get("/v1/metric", params={"model": "m", "format": form})
    (tmp_path / "got").write_bytes(answer.content)
    loaded = oml.load(tmp_path / "got")
    assert (loaded.name, loaded.version, loaded.features) == ("m", 600, FEATURES)
    np.testing.assert_equal(loaded.state(), learned.view().metric.state())


def test_a_wide_metric_is_served_as_npz_only(serve, tmp_path):
    dim = schemas.MAX_JSON_DIM + 1
    site = serve({"default": model(3, features=None, units=np.ones(dim), centre=0.0)})
    assert "format=npz" in site.get("/v1/metric").json()["error"]
    (tmp_path / "got").write_bytes(site.get("/v1/metric?format=npz").content)
    assert oml.load(tmp_path / "got").dim == dim


def test_any_text_names_a_model(serve):
    site = serve({name: model(10 + i) for i, name in enumerate(NAMES)})
    listed = site.get("/v1/models").json()["models"]
    assert [entry["model"] for entry in listed] == sorted(NAMES)
    for i, name in enumerate(NAMES):
        answer = site.post("/v1/transform", params={"model": name}, json={"points": []}).json()
        assert (answer["model"], answer["version"]) == (name, 10 + i)


def test_the_openapi_document_describes_the_real_answers(serve):
    learned = model(features=None, units=np.ones(2), centre=0.0)
    site = serve({"default": learned}, vectors=held(np.eye(2)))
    spec = site.get("/openapi.json").json()

    def check(value, part):
        schema = part["content"]["application/json"]["schema"]
        jsonschema.validate(value, schema | {"components": spec["components"]})

    frozen = ["distances", "metric", "models", "nearest", "rank", "transform"]
    assert sorted(spec["paths"]) == [f"/v1/{name}" for name in frozen]
    for path, methods in spec["paths"].items():
        ((method, operation),) = methods.items()
        example = None
        if body := operation.get("requestBody"):
            example = body["content"]["application/json"]["example"]
            check(example, body)
        for query, status in (("", 200), ("?unknown=1", 422)):
            answer = site.request(method, path + query, json=example)
            assert answer.status_code == status
            check(answer.json(), operation["responses"][str(status)])


def test_the_running_service_answers(oml):
    instance = oml.start("demo", env={"OML_API_TOKEN": "sesame"}).until_events(100)
    assert instance.get("/v1/models")[0] == 401
    with httpx.Client(trust_env=False, headers={"Authorization": "Bearer sesame"}) as client:
        metric = client.get(f"{instance.url}/v1/metric").json()
    assert (metric["source"], metric["features"][0]) == ("live", "price_eur")
    assert instance.stop() == 0
    assert "sesame" not in instance.log and "Traceback" not in instance.log
