"""A large model is saved as the rows that changed, and comes back bit for bit."""

import copy
import io

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.ids import id_codes
from oml.core.kinds import CLICKS
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.storage import epochs, patches
from oml.storage.epochs import amend
from oml.storage.packs import Summary
from oml.storage.patches import digests_of, patch_of, patched
from oml.storage.snapshot import encode_snapshot, read_snapshot
from tests.storage.test_packs import Memory, Owner

ITEMS, DIM = 20_000, 16


class Shop:
    """Has terms for many items, of which each batch moves fifty and adds one."""

    dim = DIM

    def __init__(self, tree=None, options=None):
        terms = {"offsets": np.zeros((ITEMS, DIM), "f4"), "stamps": np.zeros(ITEMS, int)}
        self.tree, self.changes = tree or {"events": 0, "terms": terms}, 0

    events = version = property(lambda self: self.tree["events"])

    def learn(self):
        self.changes += 1
        self.tree["events"] += 1
        rng, terms = np.random.default_rng(self.events), self.tree["terms"]
        terms.update({name: np.concatenate([each, each[-1:]]) for name, each in terms.items()})
        rows = rng.integers(ITEMS, size=50)
        terms["offsets"][rows], terms["stamps"][rows] = rng.normal(size=(50, DIM)), self.events

    def state(self):
        return copy.deepcopy(self.tree)


@pytest.fixture
def owner(monkeypatch):
    monkeypatch.setattr("oml.storage.shard.Model.from_state", Shop)
    monkeypatch.setattr(epochs, "summary_of", lambda x, now: Summary(x.events, x.events, 1, now))
    return Owner(Memory(), count=1, make=Shop)


def written_by(owner, *, load=True):
    store, before = owner.shard.store, owner.shard.store.written
    owner.save(0)
    if load:
        np.testing.assert_equal(owner.shard.model("0")[1].tree, owner.state.models["0"].tree)
    return store.written - before


def test_a_snapshot_writes_the_terms_that_changed_also_after_a_takeover(owner):
    whole = owner.shard.store.written
    assert written_by(owner) < whole / 100
    assert written_by(Owner(owner.shard.store)) < whole / 100


def test_patches_do_not_pile_up(owner):
    store = owner.shard.store
    whole, written = store.written, [written_by(owner, load=n % 10 == 0) for n in range(70)]
    assert sum(each > whole / 100 for each in written) == 2
    assert len(owner.shard.newest().header.packs) <= 32
    assert sum(map(len, store.files.values())) < 1.2 * whole


@pytest.mark.parametrize("request_number", range(4))
def test_the_changes_of_a_save_that_failed_are_in_the_next(owner, request_number):
    def fail():
        raise OSError

    owner.shard.store.at_request(request_number, fail)
    with pytest.raises(OSError):
        owner.save(0)
    written_by(owner)


def test_a_rollback_returns_to_the_terms_as_they_were_and_goes_on_from_them(owner):
    owner.save(0)
    before = owner.state.models["0"].state()
    owner.save(0)
    amend(owner.shard, "", lambda shard: shard.snapshots()[0].checkpoint())
    successor = Owner(owner.shard.store)
    np.testing.assert_equal(successor.state.models["0"].tree, before)
    for _ in range(3):
        written_by(successor)


def test_a_new_model_under_an_old_name_inherits_nothing(owner):
    owner.save(0, 0, 0)
    owner.state.models["0"] = Shop()
    written_by(owner)


def test_a_model_whose_first_part_is_removed_is_written_whole_again(owner):
    owner.save(0)
    del owner.shard.store.files[min(x for x in owner.shard.store.files if x.endswith(".models"))]
    owner.save(0)
    written_by(owner)


def test_a_real_ranker_writes_little_for_a_few_pages_and_comes_back_whole():
    rng, names = np.random.default_rng(0), np.array([f"i{n}" for n in range(8000)], object)
    vectors, codes = rng.normal(size=(8000, 32)), id_codes(names.tolist())

    def pages(count):
        x, shown = rng.integers(8000, size=count), rng.integers(8000, size=10 * count)
        kinds, starts = np.full(count, CLICKS, np.int8), 10 * np.arange(count + 1)
        rest = starts, rng.random(len(shown)) < 0.2, codes[x], codes[shown], names[shown]
        return Feedback(vectors[x], vectors[shown], kinds, np.zeros(count), *rest)

    model = Model(32, ModelOptions(buffer_bytes=1 << 20))
    model.learn(pages(2500))
    owner = Owner(store := Memory(), count=1, make=lambda: model)
    whole, store.written = store.written, 0
    model.learn(pages(50))
    owner.save()
    assert store.written < whole / 3
    np.testing.assert_equal(owner.shard.model("0")[1].state(), model.state())


def stored(tree):
    return read_snapshot(io.BytesIO(encode_snapshot({}, tree)))[1]


@pytest.mark.parametrize("seed", range(5))
def test_any_run_of_changes_comes_back_bit_for_bit(monkeypatch, seed):
    monkeypatch.setattr(patches, "_LARGE_BYTES", 64)
    monkeypatch.setattr(patches, "_LEAST_SPARED", 1)
    rng, patches_made = np.random.default_rng(seed), 0

    def fresh():
        shape = (rng.integers(200), *rng.integers(1, 4, rng.integers(3)))
        return rng.integers(2, size=shape).astype(rng.choice(["f8", "f2", "u1", "?", "i4"]))

    def changed(array):
        array = array[rng.integers(3) :]
        array = np.resize(array, (max(len(array) + rng.integers(-3, 4), 0), *array.shape[1:]))
        if array.size:  # bits, so that -0 and each NaN count too
            bits = 1 if array.dtype == bool else 128
            array.view("u1").reshape(-1)[rng.integers(array.nbytes, size=2)] ^= bits
        return np.asfortranarray(array) if rng.random() < 0.3 else array

    arrays = [fresh() for _ in range(3)]
    loaded = tree = {}
    for _ in range(60):
        before = digests_of(tree)
        arrays = [fresh() if rng.random() < 0.1 else changed(each) for each in arrays]
        tree = {"a": arrays[0], "b": {"c": arrays[1], "d": arrays[2]} if rng.random() < 0.9 else 1}
        patch = patch_of(tree, before, digests_of(tree))
        patches_made += patch is not None
        loaded = patched(loaded, stored(patch or tree))
        np.testing.assert_equal(loaded, tree)
        for key, found in patches._large_arrays(loaded, ()):
            wanted = tree[key[0]] if len(key) == 1 else tree[key[0]][key[1]]
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            assert found.tobytes() == wanted.tobytes()
    assert patches_made > 20
