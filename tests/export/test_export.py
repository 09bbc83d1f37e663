import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oml
from oml.core.metric import Metric
from oml.errors import InputError, OmlError, SettingsError, StateError
from oml.export.formats import write_export
from oml.export.saved import SavedMetric
from tests.export.metrics import CENTRE, FEATURES, UNITS, exact_square, model, points, save, saved

KINDS = pytest.mark.parametrize("kind", ["json", "npz"])
RELEASED = Path(__file__).parents[1] / "fixtures/export-1"
"""Files that earlier releases wrote. Add to them, and never write one again."""


def written(metric, path):
    write_export(metric, path)
    return path


def edited(tmp_path, change):
    path = written(saved(), tmp_path / "m.json")
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))
    return path


@KINDS
@pytest.mark.parametrize("features", [FEATURES, None, ("<script>", "", "größe 😀")])
@pytest.mark.parametrize("name", ["default", 'a/"b"\n\0\0'])
def test_an_export_loads_as_the_same_metric(tmp_path, kind, features, name):
    metric = saved(name, features=features)
    loaded = oml.load(str(written(metric, tmp_path / f"m.{kind}")))
    for copy in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert isinstance(copy, Metric)
        assert (copy.name, copy.features, copy.version) == (name, features, 600)
        np.testing.assert_array_equal(copy.centre, metric.centre)
        np.testing.assert_array_equal(copy.components_, metric.components_)
        x, y = points(5), points(5, 1)
        np.testing.assert_array_equal(copy.distance(x, y), metric.distance(x, y))


@KINDS
def test_the_fields_can_be_used_without_oml(tmp_path, kind):
    path = written(saved(), tmp_path / f"m.{kind}")
    with path.open("rb") as file:
        fields = json.load(file) if kind == "json" else dict(np.load(file))
    a, factor, centre, point = (np.array(fields[n]) for n in ("A", "L", "centre", "test_point"))
    assert tuple(fields["features"]) == FEATURES
    assert (np.abs(centre - CENTRE) < 0.2 * UNITS).all()
    np.testing.assert_allclose(factor.T @ factor, a, rtol=1e-10)
    z = point - centre
    np.testing.assert_allclose(z @ factor.T, fields["test_transformed"])
    assert z @ a @ z == pytest.approx(float(fields["test_squared_distance"]))
    assert not np.allclose(z @ factor, fields["test_transformed"])


@KINDS
def test_accuracy_survives_a_matrix_that_float64_cannot_hold(tmp_path, kind):
    # Two features that nearly always move together: their difference weighs 1e16 times more.
    matrix, root = np.array([[2.0, 0.3], [0.3, 1.0]]), np.array([[1e8, -1e8], [1.0, 1.0]])
    about = {"name": "m", "features": None, "version": 1}
    metric = SavedMetric(matrix, root, centre=np.zeros(2), spread=np.ones(2), **about)
    loaded = oml.load(written(metric, tmp_path / f"m.{kind}"))
    z, origin = np.ones(2), np.zeros(2)
    wanted = exact_square(matrix, root, z, origin)
    assert loaded.squared_distance(z, origin) == pytest.approx(wanted, rel=1e-12)
    assert z @ loaded.get_mahalanobis_matrix() @ z != pytest.approx(wanted, rel=1e-3)


@KINDS
@pytest.mark.parametrize(
    "how",
    [
        {"units": np.array([1e-12, 1.0, 1e12]), "centre": 0.0},
        {"units": np.array([1e-3, 1.0, 1.0]), "centre": 1e15},
        {"units": np.array([1.0, 0.0, 1.0])},
        {"units": np.zeros(3)},
        {"events": 1},
        {"prior": "covariance"},
        {"rule": "paper", "units": np.full(3, 0.1)},
    ],
)
def test_awkward_models_keep_their_distances(tmp_path, kind, how):
    metric = saved(**how)
    loaded = oml.load(written(metric, tmp_path / f"m.{kind}"))
    x, y = np.random.default_rng(0).normal(size=(2, 3)) * how.get("units", UNITS)
    wanted = exact_square(**metric.state(), x=x, y=y)
    assert loaded.squared_distance(x, y) == pytest.approx(wanted, rel=1e-12)


@KINDS
def test_format_1_still_opens(kind):
    metric = oml.load(RELEASED / f"format-1.{kind}")
    assert (metric.name, metric.features, metric.version) == ("flats", ("area", "rooms"), 42)
    np.testing.assert_allclose(metric.get_mahalanobis_matrix(), [[0.02, 0.1], [0.1, 4.0]])
    np.testing.assert_array_equal(metric.centre, [80, 3])
    assert metric.squared_distance([90, 4], [80, 3]) == pytest.approx(2 + 2 + 4)


@KINDS
def test_format_1_with_an_encoding_still_takes_raw_records(kind):
    metric = oml.load(RELEASED.with_name("export-1-encoded") / f"mixed.{kind}")
    record = {"lat": 0, "lon": 0, "soil": "clay"}
    changes = {"lat": 1}, {"soil": "sand"}, {"soil": "peat"}, {"lon": None}
    found = [metric.squared_distance(record, record | change) for change in changes]
    assert found == pytest.approx([9.0917395, 1.0356582, 3.0095216, 0.0400633])


@KINDS
def test_no_damage_is_misread(tmp_path, kind):
    path = written(saved(), tmp_path / f"m.{kind}")
    data, good = path.read_bytes(), oml.load(path)
    flipped = (
        data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :] for i in range(0, len(data), 7)
    )
    for damaged in (*flipped, *(data[:end] for end in range(0, len(data) - 2, 97))):
        path.write_bytes(damaged)
        try:
            loaded = oml.load(path)
        except OmlError as error:
            assert str(path) in str(error)
        else:  # the bit meant nothing
            assert (loaded.name, loaded.features, loaded.version) == ("default", FEATURES, 600)
            np.testing.assert_equal(loaded.state(), good.state())
            np.testing.assert_equal([loaded.components_], [good.components_])
            np.testing.assert_equal(loaded.centre, good.centre)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f.update(oml_export=3), "format 3.*Upgrade"),
        (lambda f: f.pop("oml_export"), "not an export"),
        (lambda f: f.pop("W"), "'W' is missing"),
        (lambda f: f.update(L=np.transpose(f["L"]).tolist()), "test vector"),
        (lambda f: f.update(A=np.multiply(f["A"], 1.001).tolist()), "test vector"),
        (lambda f: f.update(W=np.eye(3).tolist()), "test vector"),
        (lambda f: f["features"].reverse(), "checksum"),
        (lambda f: f["features"].pop(), "names 2 features"),
        (lambda f: f["L"].pop(), "L has shape"),
        (lambda f: f.update(centre=[1, None, 2]), "centre holds"),
        (lambda f: f.update(centre=[1, 10**400, 2]), "damaged"),
        (lambda f: f.update(version="new"), "version"),
    ],
)
def test_a_changed_export_is_refused_with_the_cause(tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        oml.load(edited(tmp_path, change))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_may_be_laid_out_again_and_gain_fields(tmp_path, encoding):
    path = edited(tmp_path, lambda fields: fields.update(note="mine"))
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    path.write_text(text, encoding, newline="\r\n")
    assert oml.load(path).version == 600


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.savez(tmp_path / "a.npz", oml_export=1, A=np.array([Trap()]))
    (tmp_path / "b.npz").write_bytes(pickle.dumps(Trap()))
    (tmp_path / "c.json").write_text("[" * 100_000)
    for name in ("a.npz", "b.npz", "c.json"):
        with pytest.raises(InputError, match="not an export"):
            oml.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_a_failed_write_leaves_the_old_export(tmp_path):
    path = written(saved(), tmp_path / "m.npz")
    with pytest.raises(SettingsError, match="Use JSON"):
        write_export(saved(events=700, features=("a", "b", "c\0")), path)
    assert oml.load(path).version == 600
    assert list(tmp_path.iterdir()) == [path]


def test_a_state_directory_gives_the_newest_and_largest_copy(tmp_path):
    newest = model(300)
    save(tmp_path, {"a": model(200)}, "p0")
    save(tmp_path, {"a": newest, "b": model(50)}, "p0")
    save(tmp_path, {"a": model(100), "c": model(60)}, "p1")
    loaded = pickle.loads(pickle.dumps(oml.load(tmp_path, "a")))
    assert (loaded.name, loaded.version, loaded.features) == ("a", 300, FEATURES)
    np.testing.assert_equal(loaded.state(), newest.view().metric.state())
    with pytest.raises(StateError, match=r"no model 'default'. Choose from: 'a', 'b', 'c'\.$"):
        oml.load(tmp_path)


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(StateError, match="holds no snapshot"):
        oml.load(tmp_path)
    with pytest.raises(InputError, match=r"nowhere.*No such file"):
        oml.load(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"no model 'b'. Choose from: 'a'"):
        oml.load(written(saved("a"), tmp_path / "m.json"), "b")
    save(tmp_path, {f"k{i:02}": model(2) for i in range(25)})
    with pytest.raises(StateError, match="'k19' and 5 more"):
        oml.load(tmp_path)


def test_reading_an_export_needs_no_numba():
    code = "import oml, sys; oml.load(sys.argv[1]); assert not {'numba', 'scipy'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code, RELEASED / "format-1.npz"], check=True)


@pytest.mark.parametrize("name", ["terms.npz", "terms.json", "kernel.npz"])
def test_format_2_opens_with_its_terms_and_its_kernel(name):
    path = RELEASED.with_name("export-2") / name
    metric, saved = (
        oml.load(path),
        json.loads(path.with_name("expected.json").read_text())[path.stem],
    )
    asked = saved["query"], saved["candidates"]
    assert metric.rank(*asked, saved["ids"], saved["query_id"]).tolist() == saved["order"]
    np.testing.assert_allclose(metric.distance(*asked), saved["distances"], rtol=1e-9)
