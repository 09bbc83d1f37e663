"""Dead letters in the state."""

import json
from dataclasses import replace

import pytest

from oml.storage.dead_letters import (
    DeadLetter,
    DeadLetterFiles,
    latest_dead_letters,
    read_dead_letters,
)
from oml.storage.store import Folder

LETTERS = [DeadLetter(1.0, "t", n, 0, "malformed", "", b"k", b"\xff\n%d" % n) for n in range(99)]


@pytest.fixture
def store(tmp_path):
    return Folder(tmp_path)


def used(store):
    return sum(entry.size for entry in store.entries("dead-letters"))


@pytest.mark.parametrize("at_a_time", [1, 7, 99])
def test_the_oldest_give_way_at_the_cap(store, at_a_time):
    for start in range(0, 99, at_a_time):
        DeadLetterFiles(store, 4000).store("all", LETTERS[start : start + at_a_time])
        assert used(store) <= 4000
    kept = list(read_dead_letters(store))
    assert len(kept) > 20
    assert kept == LETTERS[-len(kept) :]
    assert len(store.entries("dead-letters")) <= 9


@pytest.mark.parametrize("value", [b"x" * (3 << 20), b"\0" * (200 << 10), b"\xff" * (1 << 20)])
def test_huge_messages_are_cut_and_push_nothing_out(store, value):
    huge = replace(LETTERS[1], value=value)
    DeadLetterFiles(store, 1 << 20).store("all", [LETTERS[0], huge, huge])
    first, *cut = read_dead_letters(store)
    assert first == LETTERS[0]
    assert [(letter.cut_from, letter.key) for letter in cut] == [(len(value), b"k")] * 2
    assert cut[0].value[:999] == value[:999]
    assert used(store) <= 1 << 20


def test_the_released_files_are_read_first_and_count_towards_the_cap(store):
    lines = [json.dumps(letter.to_json()).encode() + b"\n" for letter in LETTERS]
    store.create("dead-letters/all.1.jsonl", lines[0])
    store.create("dead-letters/all.jsonl", lines[1] + b'{"torn')
    files = DeadLetterFiles(store, 4000)
    files.store("all", LETTERS[2:4])
    assert list(read_dead_letters(store)) == LETTERS[:4]
    files.store("all", LETTERS[4:])
    assert all(".part-" in entry.name for entry in store.entries("dead-letters"))


def test_a_reader_misses_none_while_the_service_adds_more(store):
    files = DeadLetterFiles(store, 8000)
    files.store("all", LETTERS[:10])
    reading = read_dead_letters(store)
    first = next(reading)
    files.store("all", LETTERS[10:11])
    assert [first, *reading] == LETTERS[:11]


def test_a_letter_describes_itself_without_its_key_or_value():
    said = replace(LETTERS[0], key=b"secret", value=b"secret").describe()
    assert said.startswith("t 0 (") and "secret" not in said


def test_the_latest_are_found_without_reading_all(store):
    letters = [replace(letter, time=letter.offset) for letter in LETTERS]
    DeadLetterFiles(store, 16_000).store("all", letters)
    latest = latest_dead_letters(store)
    assert 10 < len(latest) < len(list(read_dead_letters(store)))
    assert latest == letters[-len(latest) :]
