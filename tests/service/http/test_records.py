import httpx
import numpy as np
import pytest

from oml import load
from tests.streams import write_lines


def test_queries_take_records_as_the_events_have_them(oml, tmp_path):
    rng = np.random.default_rng(0)

    def point():
        soil = str(rng.choice(["clay", "sand"]))
        return {"soil": soil, "wet": bool(rng.integers(2)), "mass": rng.normal(50, 5)}

    pairs = [{"x": point(), "y": point(), "d": rng.uniform(1, 2)} for _ in range(300)]
    oml("replay", write_lines(tmp_path / "e.jsonl", pairs), "--state", "state")
    records = [point(), point() | {"mass": None}, point() | {"soil": "peat"}]
    with httpx.Client(base_url=oml.start("serve", "state").url, trust_env=False) as site:

        def transformed(points):
            return site.post("/v1/transform", json={"points": points}).json()

        wanted = load(tmp_path / "state").transform(records)
        assert np.array(transformed(records)["points"]) == pytest.approx(wanted)
        assert transformed([point() | {"mass": "heavy"}])["field"] == "points[0].mass"
        assert "Send a record" in transformed([[1, 2, 3]])["error"]
        assert len(transformed(site.get("/internal/example").json()["points"])["points"]) == 3
