import pickle

import numpy as np
import pytest
from river import checks

from oml.core.feedback import Feedback
from oml.core.learners import make_learner
from oml.river import MetricDistance, MetricKNNClassifier, MetricLearner
from tests.model.streams import KINDS, of_kind

POINT = {"a": 1.0, "b": 2.0}


def named(row):
    return dict(zip("abcdef", row.tolist(), strict=True))


def events(kind, feedback):
    for at in range(len(feedback)):
        one = feedback[at : at + 1]
        others, value = list(map(named, one.others)), one.value[0]
        if kind == "triplet":
            rest = {"near": others[0], "far": others[1]}
        elif kind == "clicks":
            rest = {"shown": others, "clicked": np.flatnonzero(one.chosen).tolist()}
        elif kind == "label":
            rest = {"label": value}
        else:
            rest = {"y": others[0], kind: one.kind[0] == 1 if kind == "similar" else value}
        yield {"x": named(one.x[0]), **rest}


def test_rivers_own_checks():
    checks.check_estimator(MetricLearner())


@pytest.mark.parametrize("kind", ["d", *KINDS])
def test_it_learns_each_kind_as_the_library_does(kind):
    feedback, model, learner = of_kind(kind, 500), MetricLearner(), make_learner(6)
    for event in events(kind, feedback):
        model.learn_one(event)
    learner.learn(Feedback.labelled(feedback.x, feedback.value) if kind == "label" else feedback)
    metric, points = learner.metric(), feedback.x[:20]
    assert model.get_mahalanobis_matrix() == pytest.approx(metric.get_mahalanobis_matrix())
    assert model.verdict() == learner.verdict()
    distances = metric.distance(points[0], points)
    assert model.rank(named(points[0]), list(map(named, points))) == distances.argsort().tolist()
    a, b = (np.array([*model.transform_one(named(row)).values()]) for row in points[:2])
    assert np.linalg.norm(a - b) == pytest.approx(distances[1])
    assert MetricDistance(model)(*map(named, points[:2])) == pytest.approx(distances[1])
    assert MetricKNNClassifier(prior=model, frozen=True).feature_names == list("abcdef")


def test_features_join_and_a_missing_one_counts_as_its_median():
    model = MetricLearner()
    assert (model.rank(POINT, [POINT, {}]), model.transform_one(POINT)) == ([0, 1], {})
    for at, event in enumerate(events("label", of_kind("label", 301))):
        late = {"late": 1000.0 + at % 3} if at > 99 else {}
        model.learn_one({"x": event["x"] | late, "label": event["label"]})
    assert model.feature_names == [*"abcdef", "late"]
    point = named(np.ones(6))
    assert model.transform_one(point) == model.transform_one(point | {"late": 1001})


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (POINT, "a dict of x and one of"),
        ({"x": POINT, "y": POINT, "d": 1, "score": 2}, "a dict of x and one of"),
        ({"x": {"new": 1}, "near": POINT, "far": {"a": "tall"}}, "far .*'a'"),
        ({"x": {"new": 1}, "shown": [POINT], "clicked": [1]}, "from 0 to 0"),
        ({"x": {"new": 1}, "y": POINT, "d": -1}, "d of pair"),
        ({"x": {"new": 1}, "label": None}, "The label"),
    ],
)
def test_a_bad_event_changes_nothing(event, message):
    model = MetricLearner()
    model.learn_one({"x": POINT, "label": "oak"})
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one(event)
    assert pickle.dumps(model) == before
