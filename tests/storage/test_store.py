"""Epochs, fallback and pruning."""

import os
import time

import pytest

from oml.errors import StateError, TransientError
from oml.storage import snapshot
from oml.storage.dead_letters import DeadLetter, DeadLetterFiles, read_dead_letters
from oml.storage.epochs import Fenced, ShardStore
from oml.storage.presence import Presence
from oml.storage.shard import ShardState


@pytest.fixture
def store(tmp_path):
    return ShardStore(tmp_path, "all")


def owned(store, *records):
    epoch = store.open_epoch(store.highest_epoch() + 1, ShardState(records=records[0]), "me")
    for count in records[1:]:
        epoch.save(ShardState(records=count))
    return epoch


def ids(store):
    return [file.id for file in store.snapshots()]


def test_a_later_epoch_wins_although_it_has_read_less(store):
    old = owned(store, 0, 10, 20)
    owned(store, 10)
    with pytest.raises(Fenced):
        old.save(ShardState(records=30))
    old.prune(keep=1, keep_hours=0)
    assert (ids(store), store.load().state.records) == (["1-2", "2-0"], 10)


def test_an_owner_that_is_overtaken_in_mid_write_changes_nothing(store):
    old = owned(store, 0)

    class Slow(ShardState):
        def write(self, file):
            owned(store, 0, 5).prune(keep=2, keep_hours=0)
            super().write(file)

    with pytest.raises(Fenced):
        old.save(Slow(records=1))
    assert store.load().state.records == 5


def test_of_two_claims_on_one_epoch_the_second_fails_even_after_pruning(store):
    owned(store, 1)
    with pytest.raises(Fenced):
        store.open_epoch(1, ShardState(), "rival")
    owned(store, 2, 3).prune(keep=2, keep_hours=0)
    with pytest.raises(Fenced):
        store.open_epoch(1, ShardState(), "rival")
    assert store.load().state.records == 3


def test_damaged_snapshots_are_passed_over_and_set_aside(store):
    owned(store, 0, 10, 20, 30)
    *_, flipped, cut = (file.path for file in store.snapshots())
    flipped.write_bytes(flipped.read_bytes().replace(b'"records": 20', b'"records": 21'))
    cut.write_bytes(cut.read_bytes()[:100])
    loaded = store.load()
    assert loaded.state.records == 10
    store.set_aside(loaded)
    assert (ids(store), len(list(store.path.rglob("*.damaged")))) == (["1-0", "1-1"], 2)


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_with_nothing_readable_it_never_starts_empty(store, harm):
    owned(store, 0, 10)
    for file in store.snapshots():
        harm(file.path)
    with pytest.raises(StateError, match="backup"):
        store.load()


def test_a_newer_format_stops_the_fallback(store, monkeypatch):
    epoch = owned(store, 0)
    with monkeypatch.context() as patched:
        patched.setattr(snapshot, "FORMAT", 99)
        epoch.save(ShardState(records=1))
    with pytest.raises(StateError, match="format is 99"):
        store.load()


def test_pruning_keeps_the_newest_and_one_for_each_recent_hour(store):
    epoch = owned(store, *range(8))
    hour = time.time() // 3600 * 3600
    for file, hours_ago in zip(store.snapshots(), [30, 2, 2, 1, 1, 1, 0, 0], strict=True):
        os.utime(file.path, (hour, hour - 3600 * hours_ago))
    epoch.prune(keep=2, keep_hours=24)
    assert ids(store) == ["1-1", "1-3", "1-6", "1-7"]


def test_only_writers_of_one_shareable_role_run_together(tmp_path):
    with Presence(tmp_path, "g", shareable=True) as a, Presence(tmp_path, "g", shareable=True) as b:
        assert a.is_alive(b.id)
        with pytest.raises(TransientError, match="in use by g"):
            Presence(tmp_path, "h", shareable=True)
    with Presence(tmp_path, "replay", shareable=False), pytest.raises(TransientError):
        Presence(tmp_path, "replay", shareable=False)


def test_dead_letters_are_capped_whole_and_survive_a_torn_line(tmp_path):
    letters = [
        DeadLetter(1.0, "t", n, 0, "malformed", "", b"k", b"\xff\n%d" % n) for n in range(99)
    ]
    files = DeadLetterFiles(tmp_path, 4000)
    files.store("all", letters[:-1])
    with (tmp_path / "dead-letters" / "all.jsonl").open("ab") as file:
        file.write(b'{"torn')
    files.store("all", letters[-1:])
    kept = list(read_dead_letters(tmp_path))
    assert len(kept) > 10
    assert kept == letters[-len(kept) :]
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.jsonl")) <= 4010
