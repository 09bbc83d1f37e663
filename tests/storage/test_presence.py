"""Who may write in a state together."""

import os
from contextlib import closing

import pytest

from oml.errors import TransientError
from oml.storage import presence
from oml.storage.presence import VISITOR, announce
from oml.storage.store import open_store


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.server)])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(presence, "RENEW_SECONDS", 0.4)
    return open_store(request.getfixturevalue("bucket") if request.param == "s3" else tmp_path)


def test_only_writers_of_one_shareable_role_run_together(store):
    a, b = (announce(store, "g", shareable=True) for _ in "ab")
    with closing(a), closing(b):
        assert list(a.others()) == [b.id]
        with pytest.raises(TransientError, match="in use by g"):
            announce(store, "h", shareable=True)
        announce(store, VISITOR, shareable=True).close()
    with closing(announce(store, "replay", shareable=False)):
        for role, shareable in [("replay", False), (VISITOR, True)]:
            with pytest.raises(TransientError, match="in use by replay"):
                announce(store, role, shareable=shareable)
    assert store.entries("owners") == []


def test_a_writer_that_died_holds_nobody_up(store):
    store.create("owners/dead.0.json", b'{"role": "replay", "shareable": false}')
    announce(store, "replay", shareable=False).close()
    assert store.entries("owners") == []


def test_a_state_is_private_to_its_owner_and_group_whatever_the_umask(tmp_path):
    def open_to_others():
        return [path.name for path in (state, *state.rglob("*")) if path.stat().st_mode & 0o007]

    before, store = os.umask(0), open_store(state := tmp_path / "state")
    try:
        with closing(announce(store, "replay", shareable=False)):
            store.create("dead-letters/all.part-1.jsonl", b"secret")
            assert open_to_others() == []
    finally:
        os.umask(before)
    assert (state / "dead-letters/all.part-1.jsonl").stat().st_mode & 0o660 == 0o660
    (state / "dead-letters").chmod(0o755)  # as earlier releases left it
    announce(store, "replay", shareable=False).close()
    assert open_to_others() == []
