"""Tables through `oml replay`, to a saved metric."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from oml import load
from tests.streams import events, write_lines


def test_every_form_of_a_table_gives_the_same_matrix(oml, tmp_path):
    frame = pd.DataFrame(events(600))[["x", "y", "d"]]
    lines = "".join(json.dumps(row) + "\n" for row in frame.to_dict("records"))
    (tmp_path / "lines").write_text(lines)
    frame.to_csv(tmp_path / "csv")
    frame.to_parquet(tmp_path / "parquet")
    matrices = []
    for form in ("lines", "csv", "parquet"):
        assert "Learned 600 events" in oml("replay", form, "--state", f"{form}-state").stdout
        matrices.append(load(tmp_path / f"{form}-state").get_mahalanobis_matrix())
    np.testing.assert_allclose(matrices[1:], [matrices[0]] * 2, rtol=1e-9)


@pytest.mark.parametrize("by_id", [True, False])
def test_a_table_of_pages_is_learned_as_its_json_is(oml, tmp_path, by_id):
    rng = np.random.default_rng(0)
    vectors, shown = rng.normal(size=(50, 3)), rng.integers(50, size=(200, 4))
    np.save(tmp_path / "vectors.npy", vectors)
    x, shown = shown[:, 0], shown[:, 1:]
    clicked = abs(vectors[shown, 0] - vectors[x, :1]).argmin(axis=1)[:, None].tolist()
    if by_id:
        pages = {"x": x.tolist(), "shown": shown.tolist(), "clicked": clicked}
        pd.DataFrame({"x_id": x, "shown": list(shown), "clicked": clicked}).to_csv(tmp_path / "a")
    else:
        pages = {"x": vectors[x].tolist(), "shown": vectors[shown].tolist(), "clicked": clicked}
        pd.DataFrame(pages).to_parquet(tmp_path / "a")
    write_lines(tmp_path / "b", pd.DataFrame(pages).to_dict("records"))
    for name in "ab":
        oml("replay", name, "--state", f"{name}-state", *["--vectors", "vectors.npy"] * by_id)
    table, lines = (load(tmp_path / f"{name}-state").get_mahalanobis_matrix() for name in "ab")
    np.testing.assert_allclose(table, lines, rtol=1e-9)
    assert table[0, 0] > 2 * max(table[1, 1], table[2, 2])


def test_a_table_with_text_and_gaps_is_learned_as_it_is(oml, tmp_path):
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=200)
    frame = pd.DataFrame(
        {
            "Height": np.where(rng.random(200) < 0.1, np.nan, kind + rng.normal(size=200)),
            "Slope": np.array(["north", "south"])[kind],
            "Wet": rng.random(200) < 0.5,
            "label": np.array(["fir", "elm"])[kind],
        }
    )
    frame.to_csv(tmp_path / "trees.csv")
    replay = oml("replay", "trees.csv", "--state", "state")
    assert "Learned 200 events; rejected 0" in replay.stdout
    assert "a point is 'Height', 'Slope', 'Wet'" in replay.stderr
    features = load(tmp_path / "state").encoding.features
    assert set(features) == {"height", "wet", "slope=north", "slope=south"}


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_gap_in_the_first_row_leaves_the_features_in_their_order(oml, tmp_path, form):
    frame = pd.DataFrame({"a": range(2, 82, 2), "soil": "clay", "b": 0.5, "label": [*"pq" * 20]})
    frame.loc[0, ["a", "soil"]] = None
    getattr(frame, f"to_{form}")(tmp_path / "table", index=False)
    oml("replay", "table", "--state", "state")
    assert load(tmp_path / "state").encoding.features == ("a", "b", "soil=clay")


def test_rejected_values_reach_the_dead_letters_and_not_the_log(oml, tmp_path):
    rows = ["1,2,3,a"] * 20 + ["secret,2,3,secret", "1,2,-987,b", "1,2,secret", '"secret"1,2,3,c']
    (tmp_path / "table").write_text("\n".join(["x,y,d,k", *rows, ""]))
    done = oml("replay", "table", "--state", "state", "--key-field", "k")
    assert done.stderr.count("Rejected table line") == 4
    assert not re.search("secret|987", done.stdout + done.stderr)
    assert len(re.findall('"value": .*(secret|987)', oml("dead-letters", "state").stdout)) == 4
