"""From a table with text and empty cells to nearest neighbours, with no preprocessing."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from oml import load
from oml.errors import InputError
from tests.birds import birds
from tests.processes import Processes

pytestmark = pytest.mark.server

TRAIN, TEST = birds(340, seed=1), birds(1000, seed=2)
BIRD = TEST.drop(columns="species").dropna().iloc[0].to_dict()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("birds")
    TRAIN.to_csv(folder / "birds.csv", index=False)
    oml = Processes(folder)
    said = oml("replay", "birds.csv", "--label-column", "species", "--state", "state")
    assert "Learned 340 events" in said.stdout
    assert "bird_id" in said.stdout + said.stderr
    for name in ("metric.json", "metric.npz"):
        oml("export", "state", "--out", name)
    return folder


def accuracy(train, test):
    return KNeighborsClassifier(3).fit(train, TRAIN.species).score(test, TEST.species)


def test_it_beats_one_hot_standardised_euclidean_distance(folder):
    both = pd.get_dummies(
        pd.concat([TRAIN, TEST]).drop(columns=["species", "bird_id"]), dtype=float
    )
    both = both.astype(float).fillna(both.median())
    both = ((both - both.mean()) / both.std()).to_numpy()
    metric = load(folder / "metric.json")
    learned = accuracy(metric.transform(TRAIN), metric.transform(TEST))
    assert learned > accuracy(both[: len(TRAIN)], both[len(TRAIN) :]) + 0.03


@pytest.mark.parametrize("name", ["metric.json", "metric.npz"])
def test_an_export_maps_records_as_its_state_does(folder, name):
    wanted, metric = load(folder / "state").transform(TEST), load(folder / name)
    np.testing.assert_allclose(metric.transform(TEST), wanted, rtol=1e-12)
    records = json.loads(TEST.to_json(orient="records"))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(metric)).transform(records), wanted, 1e-9)


def test_an_unseen_category_is_no_known_one_and_a_missing_number_is_typical(folder):
    metric = load(folder / "metric.json")
    row = metric.encode(BIRD | {"island": "Atlantis", "flipper_mm": None})
    encoded = dict(zip(metric.features, row, strict=True))
    assert [value for name, value in encoded.items() if name.startswith("island=")] == [0, 0, 0]
    assert TRAIN.flipper_mm.quantile(0.3) < encoded["flipper_mm"] < TRAIN.flipper_mm.quantile(0.7)
    assert metric.distance(BIRD, BIRD | {"bird_id": "another"}) == 0


def test_a_record_that_does_not_fit_names_its_column(folder):
    metric = load(folder / "metric.json")
    with pytest.raises(ValueError, match=r"\[1\] has 'heavy' in 'body_mass_g'"):
        metric.transform([BIRD, BIRD | {"body_mass_g": "heavy"}])
    with pytest.raises(ValueError, match="lacks the feature 'island'"):
        metric.transform([{name: BIRD[name] for name in BIRD.keys() - {"island"}}])


def test_a_changed_encoding_is_noticed(folder, tmp_path):
    fields = json.loads((folder / "metric.json").read_text())
    fields["encoding"]["fill"][0] += 1
    (tmp_path / "changed.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match="encoding does not match"):
        load(tmp_path / "changed.json")


def test_the_commands_take_the_same_table(folder):
    TEST.to_csv(folder / "new.csv", index=False)
    oml, metric = Processes(folder), load(folder / "state")
    oml("transform", "metric.npz", "new.csv", "--out", "mapped.npz")
    mapped = np.load(folder / "mapped.npz")
    wanted = metric.transform(metric.encode(TEST) - metric.centre)
    np.testing.assert_allclose(mapped["vectors"], wanted, atol=1e-5 * np.abs(wanted).max())
    assert mapped["ids"].tolist() == TEST.bird_id.tolist()
    said = oml("evaluate", "state", "new.csv", "--label-column", "species", "--json").stdout
    assert json.loads(said)["verdict"] == "better"
