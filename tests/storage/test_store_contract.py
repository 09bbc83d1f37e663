"""What every store must do."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from oml.storage.store import Folder, open_store


@pytest.fixture(
    params=["folder", "folder without hard links", pytest.param("s3", marks=pytest.mark.server)]
)
def store(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "s3":
        return open_store(request.getfixturevalue("bucket"))
    if request.param == "folder without hard links":
        monkeypatch.setattr(os, "link", refuse)
    return Folder(tmp_path / "not yet")


def test_what_was_created_is_read_whole_or_in_part(store):
    store.create("a/b/c", b"0123456789")
    store.create("a/empty", b"")
    assert (store.get("a/b/c"), store.get("a/empty")) == (b"0123456789", b"")
    assert store.get("a/b/c", 2, 3) == b"234"
    assert (store.get("a/b/c", 8, 5), store.get("a/b/c", 20, 5)) == (b"89", b"")
    with store.open("a/b/c") as file:
        assert file.read() == b"0123456789"
    with pytest.raises(FileNotFoundError):
        store.get("a/b/d")


def test_a_folder_lists_all_below_it_and_nothing_beside_it(store):
    assert store.entries("a") == []
    for name in ("a/z", "a/b/c", "ab/c", "b/a"):
        store.create(name, name.encode())
    assert [entry[:2] for entry in store.entries("a")] == [("a/b/c", 5), ("a/z", 3)]
    assert store.entries("a")[0].modified == pytest.approx(time.time(), abs=600)


def test_of_rivals_for_a_name_exactly_one_wins(store):
    def tries(name, data):
        try:
            store.create(name, data)
        except FileExistsError:
            return None
        return data

    races = 20 if isinstance(store, Folder) else 3  # SeaweedFS makes the losers wait for seconds
    with ThreadPoolExecutor(6) as threads:
        for name in (f"races/{number}" for number in range(races)):
            results = threads.map(tries, [name] * 6, [b"%d" % n * 999 for n in range(6)])
            assert [data for data in results if data] == [store.get(name)]
    assert len(store.entries("races")) == races


def test_deleting_twice_is_no_fault_and_frees_the_name(store):
    store.create("a/b/c", b"old")
    store.delete(["a/b/c", "a/b/c", "never/there"])
    store.delete([])
    assert store.entries("a") == []
    store.create("a/b/c", b"new")
    assert store.get("a/b/c") == b"new"
