"""Pages, clicks and vectors on real topics."""

import json
import signal
import time
from urllib.request import urlopen

import numpy as np
import pytest

from oml import load
from tests.service.searches import Searches, messages
from tests.streams import write_lines


def publish(broker, topic, pairs):
    with broker.producer() as producer:
        for key, value in pairs:
            producer.send(topic, value, key)
        producer.flush()


def ranked(instance, *candidates):
    body = json.dumps({"query": "i300", "candidates": candidates}).encode()
    return json.load(urlopen(f"{instance.url}/v1/rank", body, timeout=30))


@pytest.fixture
def items(topic):
    return topic(2, cleanup_policy="compact")


def test_every_page_and_click_counts_once_through_kills(oml, broker, topic, items, tmp_path):
    searches, events = Searches(20_000, apart=0.1), topic(3)
    publish(broker, items, searches.vector_messages())
    broker.send(events, messages(searches.pages), partition=0)
    broker.send(events, messages(searches.clicks), partition=1)
    flags = "--vectors-topic", items, "--snapshot-every-events", 1500, "--no-refit"
    for reached in (3000, 9000, 15_000):
        oml.run(broker, events, *flags).until_events(reached).stop(signal.SIGKILL)
    last = oml.run(broker, events, *flags).until_ready()
    later = {"page": "later", "click": "i1", "time": 2e9}
    broker.send(events, messages([later] * 20), partition=2)
    assert last.until_events(20_000).stop() == 0

    report = oml.inspect()
    assert report["join"] == {
        "waiting": 0,
        "matched": len(searches.clicks),
        "unmatched": 0,
        "closed_early": 0,
    }
    log = write_lines(tmp_path / "whole.jsonl", searches.whole)
    oml(
        "replay",
        log,
        "--vectors",
        searches.save_vectors(tmp_path),
        "--state",
        "clean",
        "--no-refit",
    )
    ours, clean = (load(tmp_path / state) for state in ("state", "clean"))
    assert ours.version == 20_000
    assert np.array_equal(ours.get_mahalanobis_matrix(), clean.get_mahalanobis_matrix())


def test_the_catalogue_is_followed_and_another_embedding_stops_it(
    oml, broker, topic, items, tmp_path
):
    searches, events = Searches(300), topic()
    where = "--brokers", broker.address, "--vectors-topic", items
    oml("produce-vectors", searches.save_vectors(tmp_path), *where)
    publish(broker, items, [(b"short", b"[1, 2]"), (b"i499", None)])
    broker.send(events, messages(page for page in searches.whole if page["x"] != "i499"))
    owner = oml.run(broker, events, "--vectors-topic", items, "--snapshot-every-seconds", 0.5)
    owner.until(lambda: owner.metric("oml_snapshots_total") and owner.metric("oml_lifetime_events"))
    standby = oml.run(broker, events, "--vectors-topic", items).until_ready()
    server = oml.start("serve", "state", *where).until_ready()

    everyone, learned = (owner, standby, server), owner.metric("oml_lifetime_events")
    assert [ranked(each, "new", "i1", "i499")["unknown"] for each in everyone] == [
        ["new", "i499"]
    ] * 3
    publish(
        broker,
        items,
        [(b"new", json.dumps(searches.vectors[300].tolist()).encode()), (b"i1", None)],
    )
    broker.send(events, messages([{"x": "new", "shown": ["i2", "i3"], "clicked": [0]}]))
    for each in everyone:
        each.until(lambda each=each: ranked(each, "i2", "i1", "new")["ids"] == ["new", "i1", "i2"])
    owner.until_events(learned + 1)

    assert owner.stop() == 0
    standby.until(lambda: "Resumed" in standby.log)
    time.sleep(1.5)
    (letter,) = map(json.loads, oml("dead-letters", "state").stdout.splitlines())
    assert (letter["key"], letter["reason"]) == ("short", "wrong_length")

    publish(broker, items, Searches(0, seed=1).vector_messages())
    for each in (standby, server):
        assert each.wait() == 3
        assert "another embedding" in each.log
    again = oml.run(broker, events, "--vectors-topic", items)
    assert (again.wait(), "another embedding" in again.log) == (3, True)
