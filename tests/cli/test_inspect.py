import re

import numpy as np
import pytest

from tests.streams import events, write_lines


def test_a_replay_names_each_problem_with_its_key_and_column(oml, tmp_path):
    def named(event, **changes):
        return event | {
            side: dict(zip("abcd", event[side], strict=True)) | changes for side in "xy"
        }

    lines, targets = [], np.random.default_rng(0).permutation([e["d"] for e in events(3500)])
    for place, event in enumerate(events(3500)):
        broken = place >= 2000
        by_key = {
            "fine": named(event),
            "stuck": named(event, c=0) if broken else named(event),
            "garbage": named(event) | {"d": targets[place] if broken else event["d"]},
            "refused": named(event) | {"d": -1 if broken else event["d"]},
            "no\nmodel": named(event) | {"d": -1},
        }
        lines += [each | {"key": key} for key, each in by_key.items()]
    path = write_lines(tmp_path / "e.jsonl", lines)
    oml("replay", path, "--state", "state", "--model-per-key", "--key-field", "key")
    report = oml.inspect()
    models = report["models"]
    assert (models["fine"]["problems"], models["fine"]["verdict"]) == ([], "better")
    assert models["garbage"]["problems"] == ["degraded"]
    assert models["refused"]["problems"] == ["rejecting"]
    assert models["stuck"]["problem_details"][0]["feature"] == "c"
    assert report["rejected_keys"]["no\nmodel"]["rejected_by_reason"] == {"negative_target": 3500}
    text = oml("inspect", "state").stdout
    assert re.search(r"(?m)^stuck +stuck_feature +event 2,0\d\d +'c' stopped varying$", text)
    assert re.search(r"^no\\nmodel +rejecting .* mostly as negative_target$", text, re.MULTILINE)


def test_importance_is_by_the_users_column(oml, tmp_path):
    rng = np.random.default_rng(0)

    def point():
        return {"soil": str(rng.choice(["clay", "sand", "loam"])), "mass": rng.normal(0, 1000)}

    pairs = [{"x": point(), "y": point()} for _ in range(3000)]
    for pair in pairs:
        x, y = pair.values()
        pair["d"] = 9 * (x["soil"] != y["soil"]) + ((x["mass"] - y["mass"]) / 1000) ** 2
    oml("replay", write_lines(tmp_path / "e.jsonl", pairs), "--state", "state")
    model = oml.inspect()["models"]["default"]
    assert list(model["importance"]) == ["soil", "mass"]
    assert 0.6 < model["importance"]["soil"] < 0.9
    text = oml("inspect", "state").stdout
    assert model["verdict_sentence"] in text
    assert re.search(r"^soil +\d\d\.\d%$", text, re.MULTILINE)


@pytest.mark.parametrize("kind", ["distances", "clicks"])
def test_it_loads_no_compiler(oml, tmp_path, kind):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "v.npz", ids=np.arange(300), vectors=rng.normal(size=(300, 8)))
    drawn = (rng.choice(300, 6, replace=False) for _ in range(3000))
    pages = (
        {"x": str(x), "shown": [*map(str, shown)], "clicked": [shown.index(min(shown))]}
        for x, *shown in drawn
    )
    path = write_lines(tmp_path / "e.jsonl", events(400) if kind == "distances" else pages)
    oml("replay", path, "--state", "state", *["--vectors", "v.npz"] * (kind == "clicks"))
    done = oml("inspect", "state", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "oml.model" in done.stderr
    assert not re.search("numba|llvmlite|scipy|pyarrow", done.stderr)
    assert bool(re.search(r"items that rose most.*\n\d\d? ", done.stdout)) == (kind == "clicks")
