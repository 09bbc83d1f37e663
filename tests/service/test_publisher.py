import numpy as np

from oml.core.feedback import Feedback
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.service.publisher import Publisher
from oml.sources.base import SourceStatus


def test_labels_are_capped_and_pass_on_from_models_that_have_left():
    publisher = Publisher(max_labels=2)

    def learn(shard, name, count):
        model, points = Model(2, ModelOptions()), np.ones((count, 2))
        publisher.add(shard, name, model)
        model.learn(Feedback(points, 0 * points, np.zeros(count, np.int8), np.ones(count)))
        publisher.changed(shard, name, model)
        publisher.publish(None, SourceStatus(), {})
        return {label: tally.events for label, tally in publisher.view.tallies.items()}

    learn("0", "a", 1)
    learn("1", "b", 2)
    learn("1", "c", 3)
    assert learn("1", "d", 4) == {"a": 1, "b": 2, "(other)": 7}
    publisher.remove("0")
    assert learn("0", "a", 1) == {"a": 2, "b": 2, "(other)": 7}
    publisher.remove("0")
    assert learn("2", "e", 5) == {"e": 5, "b": 2, "(other)": 7}
    assert set(publisher.view.models) == set("bcde")
