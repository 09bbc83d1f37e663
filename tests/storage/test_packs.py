"""Snapshots that share packs: what they cost, and that pruning never takes what one needs."""

import itertools
import random
import time
from contextlib import suppress

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.errors import StateError
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.storage import epochs, packs, patches
from oml.storage.base import Entry, Store
from oml.storage.epochs import Epoch, Fenced, amend, highest_epoch
from oml.storage.packs import Summary
from oml.storage.saved import SavedShard
from oml.storage.shard import ShardState, summary_of
from tests.export.metrics import model


class Memory(Store):
    """Calls `before` ahead of each request, where a test can freeze or kill the caller."""

    location = "memory"

    def __init__(self):
        self.files, self.written, self.before = {}, 0, lambda: None

    def get(self, name, start=0, length=None):
        self.before()
        if name not in self.files:
            raise FileNotFoundError(name)
        return self.files[name][start:][:length]

    def entries(self, folder):
        self.before()
        found = (name for name in self.files if name.startswith(f"{folder}/"))
        return sorted(Entry(name, len(self.files[name]), 0) for name in found)

    def create(self, name, data):
        self.before()
        if self.files.setdefault(name, data) is not data:
            raise FileExistsError(name)
        self.written += len(data)

    def delete(self, names):
        for name in names:
            self.before()
            self.files.pop(name, None)

    def at_request(self, number, then):
        """Returns a list that is filled if that request comes."""
        counter, reached = itertools.count(), []

        def before():
            if next(counter) == number:
                reached.append(True)
                then()

        self.before = before
        return reached


class Stub:
    """All that saving asks of a model."""

    dim = 1

    def __init__(self):
        self.events = self.version = self.changes = 0

    def learn(self):
        self.events = self.version = self.changes = self.events + 1

    def state(self):
        return {"events": self.events, "terms": {"weights": 1.0 * (np.arange(200) < self.events)}}


@pytest.fixture(params=["whole", "patched"])
def stubs(request, monkeypatch):
    def from_state(tree, options):
        made = Stub()
        made.events = made.version = tree["events"]
        np.testing.assert_equal(tree, made.state())
        return made

    if request.param == "patched":
        monkeypatch.setattr(patches, "_LARGE_BYTES", 100)
        monkeypatch.setattr(patches, "_LEAST_SPARED", 100)

    monkeypatch.setattr("oml.storage.shard.Model.from_state", from_state)
    monkeypatch.setattr(epochs, "summary_of", lambda x, now: Summary(x.events, x.events, 1, now))
    return request.param


class Owner:
    """Takes the shard over as the service does. `records` is the sum of the models' events."""

    def __init__(self, store, count=4, make=Stub):
        self.shard = SavedShard(store, "all")
        while True:
            self.epoch = Epoch(self.shard, highest_epoch(self.shard) + 1)
            self.state, loaded = ShardState(models={str(n): make() for n in range(count)}), None
            if self.shard.was_saved():
                loaded, self.state = self.shard.read(lambda snapshot: snapshot.state())
                self.epoch.inherit(loaded, self.state.models)
            self.epoch.claim("me")
            if self.shard.snapshots()[-1:] == ([loaded] if loaded else []):
                break
        self.save()

    def save(self, *learners):
        for name in learners:
            self.state.models[str(name)].learn()
            self.state.records += 1
        self.epoch.save(self.state)
        self.epoch.prune(keep=2, keep_hours=0)

    def save_until_fenced(self, *rounds):
        with suppress(Fenced):
            for learners in rounds:
                self.save(*learners)


def assert_all_whole(store):
    store.before = lambda: None
    for snapshot in SavedShard(store, "all").snapshots():
        state = snapshot.state()
        assert state.records == sum(each.events for each in state.models.values())


def with_history(store):
    owner = Owner(store)
    for learners in ([0, 1], [2], [0, 3]):
        owner.save(*learners)
    return owner


def roll_back(store):
    amend(SavedShard(store, "all"), "", lambda shard: shard.snapshots()[0].checkpoint())


def take_over(store):
    Owner(store).save_until_fenced([0], [1], [0])


def test_a_snapshot_costs_what_changed_and_a_takeover_writes_no_model(stubs):
    store = Memory()
    owner = Owner(store, count=300)
    whole, store.written = store.written, 0
    owner.save(5, 17, 17)
    assert store.written < whole * 0.06
    before = set(store.files)
    assert Owner(store).state.models["17"].events == 2
    assert not [name for name in store.files.keys() - before if name.endswith(".models")]


def test_twenty_events_in_a_thousand_full_models_write_under_six_megabytes(monkeypatch):
    full, (x, y) = (
        Model(16, ModelOptions.for_many()),
        np.random.default_rng(0).random((2, 5000, 16)),
    )
    full.learn(Feedback(x, y, np.zeros(len(x), np.int8), ((x - y) ** 2).sum(axis=1)))
    tree, summary = full.state(), summary_of(full, time.time())
    monkeypatch.setattr(Stub, "state", lambda _: tree)
    monkeypatch.setattr(epochs, "summary_of", lambda *_: summary)
    owner, rng, written = Owner(store := Memory(), count=1000), random.Random(0), []
    for _ in range(80):  # long enough for packs to become sparse, and be emptied
        store.written = 0
        owner.save(*rng.sample(range(1000), 20))
        written.append(store.written)
    assert min(written) * 1.1 < max(written) < 6e6


@pytest.mark.parametrize("skew", [1, 4])
def test_space_stays_in_proportion_however_the_changes_fall(stubs, monkeypatch, skew):
    monkeypatch.setattr(packs, "PACK_BYTES", 100_000)
    store, rng = Memory(), random.Random(skew)
    owner = Owner(store, count=200)
    whole = store.written
    for _ in range(150):
        owner.save(*(int(200 * rng.random() ** skew) for _ in range(20)))
        assert sum(map(len, store.files.values())) < {"whole": 3.5, "patched": 5}[stubs] * whole
    assert_all_whole(store)


@pytest.mark.parametrize("successor", [roll_back, take_over])
def test_an_owner_may_freeze_before_any_request_and_wake_after_its_successor(stubs, successor):
    for number in itertools.count():
        owner = with_history(store := Memory())
        reached = store.at_request(number, lambda: successor(store))
        owner.save_until_fenced([0, 1, 2, 3], [1, 2])
        assert_all_whole(store)
        if not reached:
            assert number > {"whole": 15, "patched": 12}[stubs]
            break
        assert owner.shard.newest().epoch == 2


@pytest.mark.parametrize("successor", [roll_back, take_over])
def test_a_successor_may_freeze_before_any_request_while_the_owner_prunes(stubs, successor):
    for number in itertools.count():
        owner = with_history(store := Memory())
        rounds = [[0, 1, 2, 3]] * 3
        reached = store.at_request(number, lambda: owner.save_until_fenced(*rounds))  # noqa: B023
        successor(store)
        assert_all_whole(store)
        if not reached:
            assert number > 5
            break


def test_keys_that_come_one_at_a_time_do_not_leave_a_pack_each(stubs):
    owner = Owner(store := Memory(), count=0)
    for name in map(str, range(300)):
        owner.state.models[name] = Stub()
        owner.save(name)
    assert len(owner.shard.newest().header.packs) <= 35
    assert_all_whole(store)


def test_a_kill_before_any_request_leaves_the_old_snapshot_or_the_new_and_no_litter(stubs):
    def kill():
        store.before = kill
        raise SystemExit

    for number in itertools.count():
        owner = with_history(store := Memory())
        reached = store.at_request(number, kill)
        with suppress(SystemExit):
            owner.save(0, 1, 2, 3)
        assert_all_whole(store)
        assert Owner(store).state.records in (5, 9)
        needed = {pack for each in owner.shard.snapshots() for pack in each.header.packs}
        assert sum(name.endswith(".models") for name in store.files) == len(needed)
        if not reached:
            break


def test_a_reader_is_not_disturbed_by_pruning_before_any_request(stubs):
    for number in range(6):
        owner = with_history(store := Memory())
        store.at_request(number, lambda: owner.save_until_fenced(*[[0, 1, 2, 3]] * 3))  # noqa: B023
        snapshot, state = SavedShard(store, "all").read(lambda found: found.state())
        assert state.records == snapshot.header.events in (5, 17)


def test_a_damaged_model_falls_back_to_a_snapshot_that_does_not_need_it(stubs):
    owner = with_history(store := Memory())
    newest = max(name for name in store.files if name.endswith(".models"))
    store.files[newest] = store.files[newest].replace(b'"events": 2', b'"events": 7')
    assert owner.shard.read(lambda found: found.state())[1].records == 3
    assert "model '0' in" in owner.shard.damaged[0][1]


def test_damage_that_all_snapshots_share_names_the_model_and_the_way_out(stubs):
    store = Memory()
    Owner(store).save(1)
    oldest = min(name for name in store.files if name.endswith(".models"))
    store.files[oldest] = store.files[oldest][:-30]
    with pytest.raises(StateError, match=r"model '3' in.*oml forget"):
        Owner(store)


def test_a_pack_that_is_removed_under_its_owner_is_written_again(stubs):
    store = Memory()
    owner = Owner(store)
    del store.files[min(name for name in store.files if name.endswith(".models"))]
    for _ in range(2):
        owner.save(0)
    assert_all_whole(store)


def test_real_models_come_back_bit_for_bit_from_several_packs(monkeypatch):
    monkeypatch.setattr(packs, "PACK_BYTES", 1)
    seeds = itertools.count()
    first = Owner(store := Memory(), make=lambda: model(50, seed=next(seeds)))
    trees = [
        {name: each.state() for name, each in owner.state.models.items()}
        for owner in (first, Owner(store))
    ]
    np.testing.assert_equal(*trees)
    assert len(first.shard.newest().header.packs) == 4


def test_inputs_are_kept_apart_for_the_next_owner_through_a_rollback_and_pruning(stubs):
    owner = Owner(store := Memory())
    for number in range(5):
        owner.state.inputs.fingerprints = {"waiting": np.full(10_000, number)}
        owner.save(0)
    assert sum(name.endswith(".inputs") for name in store.files) == 2
    assert owner.shard.newest().entry.size < 5000
    roll_back(store)
    np.testing.assert_equal(Owner(store).state.inputs.fingerprints, {"waiting": np.full(10_000, 3)})
    del store.files[max(name for name in store.files if name.endswith(".inputs"))]
    assert owner.shard.read(lambda found: found.state())[1].inputs.fingerprints["waiting"][0] == 3
    assert len(owner.shard.damaged) == 1
