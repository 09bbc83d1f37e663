"""The query process: that it follows the loop, tells the truth about it, and ends with it."""

import json
import signal
import socket
import threading

import numpy as np
import psutil

from oml.service.http.changes import changes, packed, patched, receive, send
from oml.service.publisher import Publisher
from oml.sources.base import SourceStatus
from tests.export.metrics import model
from tools.harness import wait_for


def query_process(instance):
    children = psutil.Process(instance.process.pid).children()
    return next((each for each in children if "http.process" in str(each.cmdline())), None)


def test_only_what_changed_is_sent_and_the_copy_is_the_same():
    publisher, wide = Publisher(10), {"features": None, "units": np.ones(200), "centre": 0.0}
    ours, theirs = socket.socketpair()
    sent = copy = None

    def follow():
        nonlocal sent, copy
        publisher.publish(None, SourceStatus(), {})
        message, sent = packed(changes(sent, publisher.view)), publisher.view
        threading.Thread(target=send, args=(ours, message)).start()
        copy = patched(copy, receive(theirs))
        assert copy.counts == sent.counts and copy.tallies == sent.tallies
        assert copy.models.keys() == sent.models.keys()
        for name, view in sent.models.items():
            assert copy.models[name].health.rejections == view.health.rejections
            np.testing.assert_equal(copy.models[name].metric.state(), view.metric.state())
        return sum(map(len, message))

    with ours, theirs:
        publisher.add("p0", "a", first := model(50, **wide))
        publisher.add("p1", "b", model(50))
        assert follow() > 8 * 200**2
        assert follow() < 1000
        metric = copy.models["a"].metric
        first.note_rejects(["no_target"], [50])
        publisher.changed("p0", "a", first)
        assert follow() < 8 * 200**2 and copy.models["a"].metric is metric
        publisher.changed("p0", "a", model(60, seed=1, **wide))
        publisher.remove("p1")
        follow()
        assert list(copy.models) == ["a"]


def test_it_outlasts_a_frozen_loop_is_replaced_if_it_dies_and_ends_with_the_loop(oml):
    instance = oml.start("demo", "--rate", 100).until_events(1)
    loop = psutil.Process(instance.process.pid)
    assert abs(instance.metric("process_start_time_seconds") - loop.create_time()) < 0.1

    with instance.frozen():
        assert json.loads(instance.get("/v1/models")[1])["models"][0]["source"] == "live"
        wait_for(lambda: instance.get("/livez")[0] == 503)
        assert instance.get("/readyz")[0] == 503 and instance.metric("oml_alive") == 0
        events = instance.metric("oml_lifetime_events")
    instance.until_ready()

    query_process(instance).kill()
    instance.until_events(events + 1)
    assert "The query process ended with status -9" in instance.log

    second = query_process(instance)
    instance.stop(signal.SIGKILL)
    wait_for(lambda: not second.is_running() or second.status() == "zombie", seconds=20)
    assert instance.get("/livez")[0] == 0 and "Traceback" not in instance.log
