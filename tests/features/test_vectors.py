"""Ids, and the file of vectors that they stand for."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oml.core.kinds import CLICKS
from oml.errors import InputError
from oml.events.event import Event
from oml.events.faults import Fault
from oml.features.ids import Ids

VECTORS = np.arange(6, dtype="f2").reshape(3, 2)


def page(query, *shown):
    return Event(query, shown, CLICKS)


def looked_up(ids, *names):
    (event,) = ids.resolve([page(*names)])
    return event if isinstance(event, Fault) else np.array([event.x, *event.others]).tolist()


@pytest.mark.parametrize("form", ["npz", "bytes", "npy", "parquet"])
def test_each_form_of_file_gives_the_same_vectors(tmp_path, form):
    path = tmp_path / f"v.{'npz' if form == 'bytes' else form}"
    if form == "npy":
        np.save(path, VECTORS[::-1])
    elif form == "parquet":
        columns = {"title": list("abc"), "item_id": [2, 1, 0], "emb": list(VECTORS.astype("f4"))}
        pq.write_table(pa.table(columns), path)
    else:
        np.savez(
            path, ids=np.array([2, 1, 0]).astype("S" if form == "bytes" else "U"), vectors=VECTORS
        )
    assert looked_up(Ids(str(path)), "0.0", 2, [9.0, 9.0]) == [[4, 5], [0, 1], [9, 9]]


def test_an_unknown_id_is_named_and_shifts_no_neighbour(tmp_path):
    np.savez(tmp_path / "v.npz", ids=list("abc"), vectors=VECTORS)
    bad, good = Ids(str(tmp_path / "v.npz")).resolve([page("a", "z", "b"), page("c", "a")])
    assert bad == Fault("unknown_id", "shown[0] is the id 'z', which --vectors does not hold")
    assert (good.x.tolist(), good.others[0].tolist()) == ([4, 5], [0, 1])


def test_a_replaced_file_is_read_at_once_and_a_bad_one_is_not(tmp_path, caplog):
    path = tmp_path / "v.npz"
    np.savez(path, ids=list("abc"), vectors=VECTORS)
    ids = Ids(str(path))
    np.savez(path, ids=["new"], vectors=[[7.0, 8.0]])
    assert looked_up(ids, "new") == [[7, 8]]
    for spoil in (
        lambda: path.write_bytes(path.read_bytes()[:100]),
        path.unlink,
        lambda: np.savez(path, ids=["new"], vectors=[[1.0, 2.0, 3.0]]),
    ):
        spoil()
        assert looked_up(ids, "new") == looked_up(ids, "new") == [[7, 8]]
    assert caplog.text.count("read before stay in use") == 3
    assert "now has 3 features, not 2" in caplog.text


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"ids": list("aba"), "vectors": VECTORS}, "rows 0 and 2, from 0, have the same id"),
        ({"ids": list("ab"), "vectors": VECTORS}, "2 ids and 3 vectors"),
        ({"ids": list("ab"), "vectors": [1.0, 2.0]}, r"shape \(2,\)"),
        ({"names": list("abc"), "vectors": VECTORS}, "ids is not a file.*arrays ids and vectors"),
        ({"ids": np.array(list("abc"), object), "vectors": VECTORS}, r"np.array\(ids, str\)"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, arrays, words):
    np.savez(tmp_path / "v.npz", **arrays)
    with pytest.raises(InputError, match=words):
        Ids(str(tmp_path / "v.npz"))


def test_vectors_take_little_more_memory_than_their_bytes(tmp_path):
    vectors = np.zeros((30_000, 384), "f2")
    np.savez(tmp_path / "v.npz", ids=[f"item-{i}" for i in range(len(vectors))], vectors=vectors)
    tracemalloc.start()
    try:
        ids = Ids(str(tmp_path / "v.npz"))
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert looked_up(ids, "item-29999") == [[0] * 384]
    assert held < 1.03 * vectors.nbytes
    assert peak < 1.15 * vectors.nbytes
