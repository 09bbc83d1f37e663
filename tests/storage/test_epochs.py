"""Epochs, fallback and pruning."""

import os
import shutil
import time

import pytest

from oml.errors import StateError
from oml.storage import snapshot
from oml.storage.epochs import Epoch, Fenced, highest_epoch
from oml.storage.saved import SavedShard
from oml.storage.shard import ShardState
from oml.storage.store import Folder
from tests.export.metrics import model


@pytest.fixture
def shard(tmp_path):
    return SavedShard(Folder(tmp_path), "all")


def owned(shard, *records):
    epoch = Epoch(shard, highest_epoch(shard) + 1)
    epoch.claim("me")
    for count in records:
        epoch.save(ShardState(records=count))
    return epoch


def ids(shard):
    return [snapshot.id for snapshot in shard.snapshots()]


def paths(shard):
    return [shard.store.path / snapshot.entry.name for snapshot in shard.snapshots()]


def loaded(shard):
    return shard.read(lambda snapshot: snapshot.state())[1]


def test_a_later_epoch_wins_although_it_has_read_less(shard):
    old = owned(shard, 0, 10, 20)
    owned(shard, 10)
    with pytest.raises(Fenced):
        old.save(ShardState(records=30))
    with pytest.raises(Fenced):
        old.prune(keep=1, keep_hours=0)
    assert (ids(shard), loaded(shard).records) == (["1-2", "2-0"], 10)


def test_an_owner_that_is_overtaken_in_mid_write_changes_nothing(shard):
    old = owned(shard, 0)

    create = shard.store.create

    def overtaken(name, data):
        del shard.store.create
        owned(shard, 0, 5).prune(keep=2, keep_hours=0)
        create(name, data)

    shard.store.create = overtaken
    with pytest.raises(Fenced):
        old.save(ShardState(records=1))
    assert (ids(shard), loaded(shard).records) == (["2-0", "2-1"], 5)


def test_of_two_claims_on_one_epoch_the_second_fails_even_after_pruning(shard):
    owned(shard, 1)
    with pytest.raises(Fenced):
        Epoch(shard, 1).claim("rival")
    owned(shard, 2, 3).remove_earlier_claims()
    with pytest.raises(Fenced):
        Epoch(shard, 1).claim("rival")
    assert loaded(shard).records == 3


def test_damaged_snapshots_are_passed_over_and_set_aside(shard, tmp_path):
    epoch = owned(shard, 0, 10, 20, 30)
    *_, flipped, cut = paths(shard)
    flipped.write_bytes(flipped.read_bytes().replace(b'"records": 20', b'"records": 21'))
    cut.write_bytes(cut.read_bytes()[:100])
    assert loaded(shard).records == 10
    epoch.set_aside_damaged()
    assert (ids(shard), len(list(tmp_path.rglob("*.damaged")))) == (["1-0", "1-1"], 2)


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_with_nothing_readable_it_never_starts_empty(shard, harm):
    owned(shard, 0, 10).prune(keep=2, keep_hours=0)
    for path in paths(shard):
        harm(path)
    assert shard.was_saved()
    with pytest.raises(StateError, match="backup"):
        loaded(shard)


def test_a_newer_format_stops_the_fallback(shard, monkeypatch):
    epoch = owned(shard, 0)
    with monkeypatch.context() as patched:
        patched.setattr(snapshot, "FORMAT", 99)
        epoch.save(ShardState(records=1))
    with pytest.raises(StateError, match="format is 99"):
        loaded(shard)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tree: tree.update(version=99), r"version.* 99"),
        (lambda tree: tree["learner"]["learner"]["update"].update(version=99), r"version.* 99"),
        (lambda tree: tree.pop("totals"), r"not damaged.*'totals'"),
    ],
)
def test_a_whole_model_that_cannot_be_understood_stops_the_fallback(shard, change, message):
    odd = model(10)
    change(tree := odd.state())
    odd.state = lambda: tree
    owned(shard, 0).save(ShardState(models={"default": odd}))
    with pytest.raises(StateError, match=message):
        loaded(shard)
    assert not shard.damaged


def test_pruning_keeps_the_newest_and_one_for_each_recent_hour(shard):
    epoch = owned(shard, *range(8))
    hour = time.time() // 3600 * 3600
    for path, hours_ago in zip(paths(shard), [30, 2, 2, 1, 1, 1, 0, 0], strict=True):
        os.utime(path, (hour, hour - 3600 * hours_ago))
    epoch.prune(keep=2, keep_hours=24)
    assert ids(shard) == ["1-1", "1-3", "1-6", "1-7"]


def test_an_owner_whose_state_was_deleted_saves_no_snapshot_without_its_packs(shard, tmp_path):
    epoch = owned(shard, 0)
    shutil.rmtree(tmp_path / "epochs")
    with pytest.raises(OSError, match="claim"):
        epoch.save(ShardState())
