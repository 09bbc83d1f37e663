"""The catalogue against a dict, and from another process."""

import subprocess
import sys

import numpy as np
import psutil
import pytest

from oml.core.ids import id_codes
from oml.features.catalogue import Catalogue
from oml.features.fingerprint import Fingerprint


def contents(catalogue):
    return {
        name: vector
        for rows, vectors in catalogue.blocks()
        for name, vector in zip(catalogue.names(rows), vectors.tolist(), strict=True)
    }


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_a_dict_through_any_changes(seed):
    rng, catalogue, wanted = np.random.default_rng(seed), Catalogue(), {}
    everyone = [f"é{'x' * (number % 9)}{number}" for number in range(4000)]
    for _ in range(60):
        ids = rng.choice(everyone, rng.integers(1500)).tolist()
        if rng.random() < 0.4:
            catalogue.delete(catalogue.rows(id_codes(ids)))
            wanted = {name: wanted[name] for name in wanted.keys() - set(ids)}
        else:
            vectors = rng.integers(3, size=(len(ids), 2)).astype("f4")
            catalogue.put(ids, vectors)
            wanted |= zip(ids, vectors.tolist(), strict=True)
        rows = catalogue.rows(id_codes(everyone))
        assert (rows >= 0).tolist() == [name in wanted for name in everyone]
        assert catalogue.take(rows[rows >= 0]).tolist() == [
            wanted[name] for name in everyone if name in wanted
        ]
        assert (len(catalogue), catalogue.zeros) == (len(wanted), [*wanted.values()].count([0, 0]))
    assert contents(catalogue) == wanted
    assert catalogue.rows(np.zeros(1, np.uint64)).tolist() == [-1]


def test_items_that_come_and_go_take_no_more_room():
    catalogue = Catalogue()
    for start in range(0, 50_000, 500):
        ids = range(start, start + 500)
        catalogue.put(ids, np.ones((500, 2)))
        catalogue.delete(catalogue.rows(id_codes(ids)))
    assert catalogue.capacity < 2000


def test_a_stamp_changes_with_the_vector_alone():
    catalogue, both = Catalogue(), np.arange(2)
    catalogue.put("ab", np.eye(2))
    before = catalogue.stamps(both)
    catalogue.put("ab", np.array([[1.0, 0], [5, 5]]))
    assert (catalogue.stamps(both) != before).tolist() == [False, True]


def test_wider_numbers_lose_nothing():
    catalogue = Catalogue()
    catalogue.put(["a"], np.array([[-128, 127]], "i1"))
    assert catalogue.take(np.zeros(1, int)).dtype == np.float32
    catalogue.put(["b"], np.array([[0.1, 1e100]]))
    assert contents(catalogue) == {"a": [-128, 127], "b": [0.1, 1e100]}


def test_a_sample_does_not_depend_on_the_order_of_the_items():
    one, other, vectors = Catalogue(), Catalogue(), np.arange(500.0)[:, None]
    one.put(range(500), vectors)
    other.put(range(500)[::-1], vectors[::-1])
    assert one.sample(100).tolist() == other.sample(100).tolist()
    assert 200 < one.sample(100).mean() < 300


READER = """
import sys
from oml.core.ids import id_codes
from oml.features.catalogue import Catalogue
catalogue = Catalogue.attach([int(fd) for fd in sys.argv[1:]])
for line in sys.stdin:
    rows = catalogue.rows(id_codes(line.split()))
    print(catalogue.names(rows[rows >= 0]), catalogue.take(rows[rows >= 0]).tolist(), flush=True)
"""


def test_another_process_sees_it_grow():
    catalogue = Catalogue()
    command = [sys.executable, "-c", READER, *map(str, catalogue.fds)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, pass_fds=catalogue.fds, **pipes) as reader:

        def asked(line):
            print(line, file=reader.stdin, flush=True)
            return reader.stdout.readline().strip()

        assert asked("1") == "[] []"
        catalogue.put([1], np.ones((1, 1), "f2"))
        assert asked("1 99999") == "['1'] [[1.0]]"
        catalogue.put(range(100_000), np.arange(100_000.0)[:, None])
        assert asked("1 99999") == "['1', '99999'] [[1.0], [99999.0]]"


def test_vectors_take_little_more_memory_than_their_bytes():
    catalogue, block, process = Catalogue(), np.ones((1000, 384), "f4"), psutil.Process()
    before = process.memory_info().rss
    for start in range(0, 100_000, 1000):
        catalogue.put([f"item-{number}" for number in range(start, start + 1000)], block)
    assert sum(vectors.sum() for _, vectors in catalogue.blocks()) == 100 * block.size
    assert process.memory_info().rss - before < 1.2 * 100 * block.nbytes


def test_a_catalogue_that_grows_while_items_are_corrected_stays_the_same_embedding():
    rng, catalogue = np.random.default_rng(0), Catalogue()
    catalogue.put(range(50), rng.normal(size=(50, 8)))
    fingerprint = Fingerprint.of(catalogue, 0.0)
    for size in range(50, 1500, 2):
        catalogue.put([size, size + 1, int(rng.integers(size))], rng.normal(size=(3, 8)))
        assert fingerprint.difference(catalogue) is None
        fingerprint = fingerprint.topped_up(catalogue)
    catalogue.put(range(1500), rng.normal(size=(1500, 8)))
    assert "quite different" in fingerprint.difference(catalogue)
