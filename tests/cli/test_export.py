import re

import numpy as np
import pytest
import scipy.linalg

from oml import load
from oml.cli.export import export_model
from oml.errors import SettingsError, StateError, TransientError
from tests.export.metrics import model, save


def test_it_compares_with_the_old_export_before_replacing_it(oml, tmp_path):
    old, new = model(100), model(600, seed=1)
    save(tmp_path / "state", {"a/b": old})
    export_model(tmp_path / "state", tmp_path / "m.json", "a/b", None)
    save(tmp_path / "state", {"a/b": new})
    said = oml("export", "state", "--model", "a/b", "--out", "m.json", "--since", "m.json").stdout
    assert "From model 'a/b' at version 100 to model 'a/b' at version 600" in said
    matrices = [each.view().metric.get_mahalanobis_matrix() for each in (new, old)]
    ratios = np.sqrt(scipy.linalg.eigvalsh(*matrices))
    distortion = float(re.search(r"distortion +([\d.]+)", said)[1])
    assert distortion == pytest.approx(ratios[-1] / ratios[0], abs=1e-3)
    assert load(tmp_path / "m.json").version == 600


@pytest.mark.parametrize(
    ("out", "name", "error", "words"),
    [
        (None, "default", SettingsError, "--out FILE.json"),
        ("m.pkl", "default", SettingsError, "ends in .json or .npz"),
        ("missing/m.json", "default", TransientError, "Cannot write .*its folder exists"),
        ("m.json", "other", StateError, "Choose from: 'default'"),
    ],
)
def test_mistakes_are_named_and_write_nothing(tmp_path, out, name, error, words):
    save(tmp_path / "state", {"default": model(10)})
    with pytest.raises(error, match=words):
        export_model(tmp_path / "state", out and tmp_path / out, name, None)
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
