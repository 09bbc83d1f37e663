"""Decoding ahead of learning, and turns that are bounded by work."""

import threading

import numpy as np
import psutil
import pytest

from oml import load
from oml.errors import TransientError
from oml.events.reading import Reading
from oml.service.ingest import Ingest
from oml.service.jobs import Jobs
from tests.events.reading import text
from tests.service.inline import Site
from tests.streams import encoded, events


def matrix_after(folder, values, **settings):
    with Site(folder) as site:
        site.topic.send(values)
        instance = site.start(refit=False, **settings)
        instance.run_for(1)
        instance.stop()
    return load(folder).get_mahalanobis_matrix()


def turns(instance, count):
    """The seconds and the records of each, until so many records have been learned."""
    found, counts = [], instance.publisher.counts
    while counts.records < count:
        started, before = instance.clock.monotonic(), counts.records
        instance.service.step()
        found.append((instance.clock.monotonic() - started, counts.records - before))
    return found


def test_short_messages_that_are_much_work_take_several_turns(site, monkeypatch):
    monkeypatch.setattr(Jobs, "learn", lambda *_: None)
    page = {"x": [1] * 600, "shown": [[1] * 600] * 10, "clicked": [0]}
    site.topic.send([text(page), *[text({"x": [1] * 600, "label": "a"})] * 3000])
    assert [records < 1500 for _, records in turns(site.start(), 3001)] == [True] * 3


def test_a_slow_machine_gets_shorter_turns_and_a_crash_between_them_loses_nothing(
    site, tmp_path, monkeypatch
):
    learn, values = Jobs.learn, encoded(events(3000))
    values[1500] = b"broken"
    wanted = matrix_after(tmp_path / "unbroken", values)

    def slowly(jobs, shard, name, model, feedback):
        site.clock.sleep(0.01 * len(feedback))
        learn(jobs, shard, name, model, feedback)

    monkeypatch.setattr(Jobs, "learn", slowly)
    site.topic.send(values[:200])
    with site.start(refit=False, snapshot_every_seconds=5) as crashing:
        turns(crashing, 200)
        site.topic.send(values[200:])
        assert max(seconds for seconds, _ in turns(crashing, 2000)) < 1
        (letter,) = crashing.publisher.counts.recent_rejects
    assert (letter.offset, letter.value) == (1500, b"broken")
    assert 1000 < site.topic.commits[0] < 2100
    after = site.start(refit=False)
    after.run_for(30)
    after.stop()
    np.testing.assert_array_equal(load(site.state).get_mahalanobis_matrix(), wanted)


def test_the_next_poll_is_decoded_while_this_one_is_learned_and_no_more(site, monkeypatch):
    decode, learn = Ingest.decode, Jobs.learn
    decoded, seen = {first: threading.Event() for first in range(0, 500, 100)}, []

    def noting(ingest, chunk):
        decoded[chunk.offsets[0]].set()
        return decode(ingest, chunk)

    def waiting(jobs, shard, name, model, feedback):
        ahead = decoded.get(model.events + 100)
        assert ahead is None or ahead.wait(60)
        seen.append(sum(each.is_set() for each in decoded.values()))
        learn(jobs, shard, name, model, feedback)

    monkeypatch.setattr(Ingest, "decode", noting)
    monkeypatch.setattr(Jobs, "learn", waiting)
    site.topic.send(encoded(events(500)))
    turns(site.start(refit=False, snapshot_every_events=100), 500)
    assert seen == [2, 3, 4, 5, 5]


def test_a_backlog_is_decoded_in_another_process_whose_death_loses_nothing(
    site, tmp_path, monkeypatch, caplog
):
    rng, run, read_here = np.random.default_rng(0), Reading.run, []
    points = rng.normal(size=(6000, 4, 8)).tolist()
    values = [text({"x": x, "shown": shown, "clicked": [1]}) for x, *shown in points]
    values[2500], values[4500] = b'{"x": ', text({"x": [1], "shown": "none", "clicked": [0]})
    wanted = matrix_after(tmp_path / "in small polls", values, snapshot_every_events=200)

    def noting(reading):
        read_here.append(len(reading.values))
        return run(reading)

    monkeypatch.setattr(Reading, "run", noting)
    others, instance = set(psutil.Process().children()), site.start(refit=False)
    for start in (0, 2000, 4000):
        site.topic.send(values[start : start + 2000])
        turns(instance, start + 2000)
        if start == 2000:
            (decoding,) = set(psutil.Process().children()) - others
            assert sum(read_here) <= 2000
            decoding.suspend()
            threading.Timer(0.2, decoding.kill).start()
    assert [letter.offset for letter in instance.publisher.counts.recent_rejects] == [2500, 4500]
    assert caplog.text.count("The decoding process failed") == 1
    instance.stop()
    np.testing.assert_array_equal(load(site.state).get_mahalanobis_matrix(), wanted)


def test_the_loop_turns_while_the_decoder_waits(site, monkeypatch):
    decode, answered = Ingest.decode, threading.Event()
    monkeypatch.setattr("oml.service.backlog._DECODING_SECONDS", 0.01)
    monkeypatch.setattr(Ingest, "decode", lambda *given: answered.wait(60) and decode(*given))
    site.topic.send(encoded(events(10)))
    instance = site.start()
    for _ in range(3):
        instance.service.step()
    assert instance.publisher.counts.records == 0
    answered.set()
    assert turns(instance, 10)[-1][1] == 10


@pytest.mark.parametrize("failing", [0, 100, 200])
def test_a_chunk_that_cannot_be_decoded_yet_keeps_its_place(tmp_path, monkeypatch, failing):
    values, decode, failures = encoded(events(300)), Ingest.decode, [failing] * 3
    wanted = matrix_after(tmp_path / "unbroken", values)

    def away(ingest, chunk):
        if chunk.offsets[0] in failures:
            raise TransientError(f"The registry is away at {failures.pop()}.")
        return decode(ingest, chunk)

    monkeypatch.setattr(Ingest, "decode", away)
    found = matrix_after(tmp_path / "paused", values, snapshot_every_events=100)
    np.testing.assert_array_equal(found, wanted)
    assert not failures
