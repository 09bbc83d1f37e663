"""A vectors topic that is still empty at the start. Real topics are in tests/kafka."""

import time
from collections import deque

import pytest

from oml.errors import StateError
from oml.kafka.cluster import Partition
from oml.kafka.reader import Messages, Offset
from tests.service.searches import Searches, messages
from tools.harness import wait_for

SEARCHES = Searches(50)


class Follower:
    problem, caught_up = None, True

    def __init__(self):
        self.unread = deque()

    def publish(self, pairs):
        keys, values = zip(*pairs, strict=True)
        place = Partition("items", 0), Offset(len(keys), 0)
        self.unread.extend([[Messages(*place, values, keys, range(len(keys)))], []])
        wait_for(lambda: not self.unread)

    def poll(self, timeout):
        return self.unread.popleft() if self.unread else time.sleep(0.001) or []

    def catch_up(self):
        pass

    def close(self):
        pass


@pytest.fixture
def items(monkeypatch):
    follower = Follower()
    monkeypatch.setattr("oml.service.vectors.topic.Clients", lambda settings: None)
    monkeypatch.setattr("oml.service.vectors.topic.Follower", lambda clients, topic: follower)
    return follower


def test_events_wait_for_the_first_vectors(site, items):
    site.topic.send(messages(SEARCHES.whole))
    instance = site.start(vectors_topic="items")
    instance.run_for(1)
    assert "holds no vectors yet" in instance.view.problem
    items.publish(SEARCHES.vector_messages())
    instance.run_for(1)
    assert (instance.view.models["default"].events, instance.view.problem) == (50, None)


def test_another_embedding_is_noticed_as_it_fills_the_topic(site, items, tmp_path):
    site.topic.send(messages(SEARCHES.whole))
    first = site.start(vectors=SEARCHES.save_vectors(tmp_path))
    first.run_for(1)
    first.stop()
    instance, vectors = site.start(vectors_topic="items"), Searches(0, seed=1).vector_messages()

    def fill():
        for part in (vectors[:1], vectors[1:10], vectors[10:]):
            instance.run_for(1)
            items.publish(part)
        instance.run_for(1)

    with pytest.raises(StateError, match="another embedding"):
        fill()
