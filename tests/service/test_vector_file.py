"""A file of vectors that is replaced while it is in use."""

import numpy as np
import pytest

from oml.config.loading import load_settings
from oml.config.settings import Settings
from oml.core.ids import id_codes
from oml.errors import InputError, SettingsError, StateError
from oml.service.vectors import open_vectors
from tests.clock import FakeClock
from tests.service.searches import messages

RNG = np.random.default_rng(0)
IDS, EMBEDDING = np.arange(1000), RNG.normal(size=(1000, 48))


class File:
    def __init__(self, path):
        self.path, self.clock = path, FakeClock()

    def write(self, ids=IDS, vectors=EMBEDDING):
        np.savez(self.path.with_stem("new"), ids=ids, vectors=vectors)
        self.path.with_stem("new").replace(self.path)
        return self

    def open(self, **settings):
        vectors = open_vectors(Settings(vectors=str(self.path), **settings), self.clock)
        vectors.load()
        return vectors


@pytest.fixture
def file(tmp_path):
    return File(tmp_path / "v.npz")


def looked_up(vectors, *ids):
    vectors.refresh()
    rows = vectors.items.rows(id_codes(ids))
    return [vectors.items.take(row).tolist() if row >= 0 else None for row in rows]


def test_a_replaced_file_is_read_at_once_and_a_bad_one_is_not(file, caplog):
    vectors = file.write(list("ab"), np.eye(2, dtype="f2")).open()
    file.write(["b", "new"], [[0.1, 0.2], [7.0, 8.0]])
    assert looked_up(vectors, "a", "b", "new") == [None, [0.1, 0.2], [7, 8]]
    for spoil in (
        lambda: file.path.write_bytes(file.path.read_bytes()[:100]),
        file.path.unlink,
        lambda: file.write(["new"], [[1.0, 2.0, 3.0]]),
        lambda: file.write(["new", "new"], np.eye(2)),
    ):
        spoil()
        assert looked_up(vectors, "new") == looked_up(vectors, "new") == [[7, 8]]
    assert caplog.text.count("read before stay in use") == vectors.failures == 4
    assert "have 3 features, not 2" in caplog.text


def test_a_file_that_could_not_be_read_is_tried_again(file, monkeypatch):
    vectors = file.write(["a"], [[1.0]]).open()
    file.write(["b"], [[2.0]])
    with monkeypatch.context() as patch:
        patch.setattr("builtins.open", lambda *_, **__: (_ for _ in ()).throw(OSError("stale")))
        patch.setattr("io.open", lambda *_, **__: (_ for _ in ()).throw(OSError("stale")))
        assert looked_up(vectors, "b") == [None]
    assert "stale" in vectors.problem
    file.clock.sleep(6)
    assert (looked_up(vectors, "b"), vectors.problem, vectors.failures) == ([[2]], None, 1)


def corrected(share):
    return np.where(RNG.random((1000, 1)) < share, RNG.normal(size=(1000, 48)), EMBEDDING)


UNIT = EMBEDDING / np.linalg.norm(EMBEDDING, axis=1, keepdims=True)
SAME = {
    "corrected": (IDS, corrected(0.3)),
    "lost most": (IDS[:200], EMBEDDING[:200]),
    "gained": (np.arange(9000), np.r_[EMBEDDING, RNG.normal(size=(8000, 48))]),
    "normalised": (IDS, UNIT),
    "int8": (IDS, (UNIT * 200).round().clip(-127, 127).astype("i1")),
    "a few features changed": (IDS, np.c_[EMBEDDING[:, :40], RNG.normal(size=(1000, 8))]),
}
OTHER = {
    "retrained": (IDS, RNG.normal(size=(1000, 48))),
    "rotated": (IDS, EMBEDDING @ np.linalg.qr(RNG.normal(size=(48, 48)))[0]),
    "renumbered": (IDS, np.roll(EMBEDDING, 1, axis=0)),
    "retrained and grown": (np.arange(9000), RNG.normal(size=(9000, 48))),
    "wider": (IDS, RNG.normal(size=(1000, 49))),
}


@pytest.mark.parametrize("change", SAME)
def test_a_catalogue_may_gain_lose_and_correct_items(file, change):
    running = file.write().open()
    saved = running.fingerprints()
    file.write(*SAME[change]).open().resume(saved)
    assert (looked_up(running, 5), running.problem) == ([SAME[change][1][5].tolist()], None)


@pytest.mark.parametrize("change", OTHER)
def test_another_embedding_is_refused_at_a_start_and_while_running(file, change):
    running = file.write().open()
    with pytest.raises(StateError, match=r"another embedding.*new --state"):
        file.write(*OTHER[change]).open().resume(running.fingerprints())
    assert looked_up(running, 5) == [EMBEDDING[5].tolist()]
    assert "another embedding" in running.problem


def test_another_sparse_embedding_is_refused(file):
    one, other = (RNG.random((1000, 48)) * (RNG.random((1000, 48)) < 0.1) for _ in "ab")
    saved = file.write(IDS, one).open().fingerprints()
    with pytest.raises(StateError, match="another embedding"):
        file.write(IDS, other).open().resume(saved)


def test_vectors_of_nan_and_of_zeros_are_reported(file, caplog):
    vectors = file.write(list("abc"), [[0.0, 0], [np.nan, 1], [1, 1]]).open()
    assert (looked_up(vectors, *"abc"), vectors.items.zeros) == ([[0, 0], None, [1, 1]], 1)
    assert "1 vectors with NaN or infinity, such as 'b'" in caplog.text
    assert "1 vectors that are all zero" in caplog.text


def test_an_id_that_comes_twice_is_refused(file):
    with pytest.raises(InputError, match="rows 0 and 2, from 0, have the same id"):
        file.write(list("aba"), np.eye(3)).open()


def test_queries_may_be_numbered_apart_but_not_differ_in_width(file, tmp_path):
    np.save(queries := str(tmp_path / "queries.npy"), np.ones((1, 48)))
    vectors = file.write().open(query_vectors=queries)
    assert (len(vectors.items), len(vectors.queries)) == (1000, 1)
    with pytest.raises(StateError, match="of 48 features, but the items have 2"):
        file.write([0], np.ones((1, 2))).open(query_vectors=queries)
    with pytest.raises(SettingsError, match="--query-vectors"):
        load_settings({"vectors": ["items.npy", "queries.npy"]}, {})


@pytest.mark.parametrize(
    ("change", "words"), [("retrained", "another embedding"), ("wider", "of 49 features")]
)
def test_a_state_refuses_other_vectors_before_it_reads_anything(site, file, change, words):
    pages = messages([{"x": 1, "shown": [2, 3], "clicked": [1]}] * 5)
    site.topic.send(pages)
    first = site.start(vectors=str(file.write().path))
    first.run_for(1)
    first.stop()
    site.topic.send(pages)
    with pytest.raises(StateError, match=words):
        site.start(vectors=str(file.write(*OTHER[change]).path))
    again = site.start(vectors=str(file.write(*SAME["corrected"]).path))
    again.run_for(1)
    assert (again.view.models["default"].events, again.view.counts.recent_rejects) == (10, ())


def test_vectors_must_have_the_width_that_the_settings_give(site, file):
    with pytest.raises(StateError, match="of 48 features, but the settings' models have 3"):
        site.start(vectors=str(file.write().path), dim=3)


def test_over_many_starts_corrections_do_not_add_up_and_new_items_are_known(file):
    vectors, saved = EMBEDDING.copy(), file.write().open().fingerprints()

    def start(ids):
        file.clock.sleep(86_400)
        opened = file.write(ids, vectors).open()
        opened.resume(saved)
        return opened.fingerprints()

    for day in range(5):
        vectors[day::5] = RNG.normal(size=(200, 48))
        saved = start(IDS)
    saved = start(IDS + 1000)
    vectors = RNG.normal(size=(1000, 48))
    with pytest.raises(StateError, match="another embedding"):
        start(IDS + 1000)


def test_reading_a_large_file_again_is_no_stall(file):
    vectors, beats = file.write(np.arange(9000), np.ones((9000, 1))).open(), []
    vectors.load(lambda: beats.append(1))
    blocks = len(beats)
    file.write(np.arange(9000), np.ones((9000, 1)))
    vectors.refresh()
    assert len(beats) == 3 * blocks > 3
