"""The recipe in docs/using.md, and each mistake that the page warns of."""

import faiss
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import oml
from oml.export.formats import write_export
from tests.export.metrics import saved

PLACE, BLOCK = np.array([40.75, -73.98, 1.8e9]), np.array([2e-5, 3e-5, 600.0])
"""Latitude, longitude and a Unix time."""


@pytest.mark.parametrize(
    ("recipe", "right"),
    [
        (lambda m, x: (x - m.centre) @ m.components_.T, True),
        (lambda m, x: x @ m.components_.T, False),
        (lambda m, x: (x.astype("f4") - m.centre) @ m.components_.T, False),
        (lambda m, x: (x - m.centre) @ m.components_, False),
        (lambda m, x: (v := m.transform(x - m.centre)) / np.linalg.norm(v, axis=1)[:, None], False),
    ],
    ids=["the recipe", "no centre", "float32 too early", "L for its transpose", "cosine"],
)
def test_only_the_recipe_finds_the_neighbours_far_from_the_origin(tmp_path, recipe, right):
    write_export(saved(units=BLOCK, centre=PLACE), tmp_path / "m.npz")
    metric = oml.load(tmp_path / "m.npz")
    rows = PLACE + BLOCK * np.random.default_rng(0).normal(size=(3100, 3))
    queries, rows = rows[:100], rows[100:]
    index = faiss.IndexFlatL2(3)
    index.add(recipe(metric, rows).astype("f4"))
    _, found = index.search(recipe(metric, queries).astype("f4"), 10)

    true = cdist(queries, rows, "mahalanobis", VI=metric.get_mahalanobis_matrix())
    near_enough = np.take_along_axis(true, found, 1) <= np.sort(true)[:, 9:10] * (1 + 1e-4)
    assert near_enough.all() if right else near_enough.mean() < 0.7
