"""Embeddings have cosine as their base at any length, and raw features do not."""

from dataclasses import replace

import numpy as np
import pytest

from oml.core.ranking import Ranker
from tests.core.ranking.store import DIM, Store, taught
from tests.core.ranking.test_guards import as_triplets


def base_for(points, **options):
    ranker = Ranker(points.shape[1], **options)
    ranker.calibrate(points)
    return ranker.verdict().base


def lengths(rng, vectors, spread):
    return vectors * rng.lognormal(0, spread, (len(vectors), 1))


EMBEDDINGS = {
    "length one": lambda v, rng: v,
    "float16": lambda v, rng: v.astype("f2").astype("f4"),
    "seven times as long": lambda v, rng: 7 * v,
    "some seven times as long": lambda v, rng: v * rng.choice([1, 7], (len(v), 1)),
    "lengths that vary": lambda v, rng: lengths(rng, v, 0.15),
    "lengths that vary widely": lambda v, rng: lengths(rng, v, 1),
    "int8": lambda v, rng: np.rint(127 * v / np.abs(v).max(axis=1, keepdims=True)),
    "signs": lambda v, rng: np.sign(v),
    "in a narrow cone": lambda v, rng: lengths(rng, v + 0.3 * rng.normal(size=DIM), 0.2),
    "with zeros": lambda v, rng: lengths(rng, v, 0.15) * (rng.random((len(v), 1)) > 0.1),
}
RAW = {
    "units": lambda x, rng: x * np.logspace(0, 2, 40),
    "one large column": lambda x, rng: x * np.r_[50, np.full(39, 3)],
    "standardised": lambda x, rng: x,
    "positive": lambda x, rng: np.exp(x / 3),
    "offset": lambda x, rng: x + 100 * rng.normal(size=40),
    "heavy tails": lambda x, rng: 3 * rng.standard_t(3, x.shape),
    "uniform": lambda x, rng: rng.uniform(-5, 5, x.shape),
    "counts": lambda x, rng: 1.0 * rng.poisson(3, x.shape),
    "narrow": lambda x, rng: 3 * x[:, :6],
}


@pytest.mark.parametrize("count", [60, 1000])
@pytest.mark.parametrize("name", EMBEDDINGS)
def test_embeddings_get_cosine(name, count):
    store = Store()
    assert base_for(EMBEDDINGS[name](store.queries[:count], store.rng)) == "cosine"


@pytest.mark.parametrize("name", RAW)
def test_raw_features_are_standardised(name):
    rng = np.random.default_rng(0)
    assert base_for(RAW[name](rng.normal(size=(500, 40)), rng)) == "standardised"


def test_the_base_can_be_named():
    vectors, raw = Store().items, np.random.default_rng(0).random((100, 3))
    assert base_for(vectors, base="standardised") == "standardised"
    assert base_for(raw, base="cosine") == "cosine"
    assert base_for(vectors, prior=np.eye(DIM)) == "prior"


@pytest.mark.parametrize("form", [lambda pages: pages, as_triplets])
def test_lengths_and_zero_vectors_do_not_spoil_what_is_learned(form):
    store = Store()
    pages = store.pages(1500)
    pages = pages[np.add.reduceat(pages.chosen, pages.starts[:-1]) > 0]
    clean = store.precision(taught(form(pages)).metric(), with_ids=False)
    others = lengths(store.rng, pages.others, 0.2) * (pages.other_id % 100 > 1)[:, None]
    ranker = taught(form(replace(pages, x=7.0 * pages.x.astype(float), others=others)))
    assert ranker.metric().normalises and ranker.verdict().base == "cosine"
    assert store.precision(ranker.metric(), with_ids=False) > clean - 0.02


def test_raw_features_take_their_deviations_from_the_catalogue():
    rng, store = np.random.default_rng(0), Store()
    catalogue = rng.lognormal(0, np.linspace(0.2, 2, DIM), (3000, DIM))
    store.items = store.queries = catalogue[catalogue.max(axis=1).argsort()]  # the crowded places
    ranker = Ranker(DIM)
    ranker.calibrate(catalogue)
    ranker.learn(store.pages(1000, "chance"))
    np.testing.assert_allclose(
        ranker.metric().get_mahalanobis_matrix(), np.diag(1 / catalogue.var(axis=0))
    )
