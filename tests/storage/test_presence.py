"""Who may write in a state together."""

from contextlib import closing

import pytest

from oml.errors import TransientError
from oml.storage import presence
from oml.storage.presence import VISITOR, announce
from oml.storage.store import open_store


@pytest.fixture(params=["folder", "s3"])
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
