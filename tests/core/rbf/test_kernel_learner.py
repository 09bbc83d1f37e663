import pickle
from dataclasses import replace

import numpy as np
import pytest

import oml as library
from oml.core.feedback import Feedback
from oml.core.kinds import DISSIMILAR, EXACT, SCORE, SIMILAR
from oml.core.learners import make_learner
from oml.core.options import LearnerOptions
from oml.model.model import Model
from oml.model.options import ModelOptions
from tests.model.streams import KINDS, assert_same_state, of_kind, planted, shuffled

RBF = LearnerOptions(kernel="rbf")
UNITS = np.array([1000.0, 0.01])


def true_distance(x, y):
    """Only the distance from the origin counts, which no linear map can express."""
    return np.abs(np.linalg.norm(x / UNITS, axis=-1) - np.linalg.norm(y / UNITS, axis=-1))


def rings(kind, count, seed=0):
    rng = np.random.default_rng(seed)
    x, *others = rng.normal(size=(5, count, 2)) * UNITS
    gaps = true_distance(x, np.array(others))
    if kind == "label":
        return Feedback.labelled(x, np.digitize(true_distance(x, 0), [0.6, 0.9, 1.2, 1.5, 1.9]) % 2)
    if kind == "clicks":
        clicked = (gaps == gaps.min(axis=0)).T
        return Feedback.join(list(map(Feedback.page, x, np.stack(others, axis=1), clicked)))
    if kind == "triplet":
        return Feedback.triplets(
            x, *np.where((gaps[0] < gaps[1])[:, None], others[:2], others[1::-1])
        )
    if kind == "matches":
        nearest = np.array(others)[gaps.argmin(axis=0), np.arange(count)]
        return Feedback(x, nearest, np.full(count, SIMILAR, np.int8), np.zeros(count))
    kinds, values = {
        "d": (np.full(count, EXACT), gaps[0] ** 2 * rng.lognormal(0, 0.1, count)),
        "similar": (np.where(gaps[0] < 0.5, SIMILAR, DISSIMILAR), np.zeros(count)),
        "score": (np.full(count, SCORE), -gaps[0]),
    }[kind]
    return Feedback(x, others[0], kinds.astype(np.int8), values)


def learned(feedback, options=RBF):
    learner = make_learner(feedback.dim, options)
    learner.learn(feedback)
    return learner


def share_in_order(metric):
    new = rings("triplet", 2000, seed=9)
    near, far = metric.squared_distance(new.x[new.owners], new.others).reshape(-1, 2).T
    return (near < far).mean()


@pytest.mark.parametrize("kind", ["d", "matches", *KINDS[:-1]])
def test_it_learns_what_no_linear_map_can_from_each_kind_of_feedback(kind):
    feedback = rings(kind, 3000)
    kernel, linear = learned(feedback), learned(feedback, None)
    assert share_in_order(kernel.metric()) > share_in_order(linear.metric()) + 0.15
    assert kernel.verdict().name == "better"
    assert kernel.verdict().base == linear.verdict().base
    matrices = (each.metric().get_mahalanobis_matrix() for each in (kernel, linear))
    np.testing.assert_array_equal(*matrices)


def test_labels_that_no_linear_map_helps_with_get_better_neighbours():
    def accuracy(metric):
        return (known.value[metric.pairwise(new.x, known.x).argmin(axis=1)] == new.value).mean()

    rng = np.random.default_rng(0)
    points = rng.normal(size=(5000, 5))
    stream = Feedback.labelled(points, np.linalg.norm(points, axis=1) > 2.1)
    stream, new, known = stream[:4000], stream[4000:], stream[:300]
    assert accuracy(learned(stream).metric()) > accuracy(learned(stream, None).metric()) + 0.05


@pytest.mark.parametrize("kind", ["d", "label", "score"])
def test_it_is_the_linear_learner_where_the_truth_is_linear_or_the_feedback_is_noise(kind):
    feedback = planted(4, 2500).feedback() if kind == "d" else of_kind(kind, 2500)
    if kind != "d":
        feedback = replace(feedback, value=np.random.default_rng(0).permutation(feedback.value))
    kernel, linear = learned(feedback), learned(feedback, None)
    assert_same_state(kernel.metric().state(), linear.metric().state())
    assert kernel.verdict() == linear.verdict()


def test_noise_that_is_sent_again_and_again_is_no_evidence():
    noise = replace(rings("d", 200), value=np.random.default_rng(1).exponential(size=200))
    assert learned(shuffled(*[noise] * 15)).metric().kernel is None


def test_it_follows_the_truth_from_linear_to_curved_and_back():
    flat = rings("d", 3000, seed=1)
    flat = replace(flat, value=((flat.z / UNITS) ** 2).sum(axis=1))
    learner, uses_kernel = make_learner(2, RBF), []
    for feedback in (flat[:1000], rings("d", 3000), flat[1000:], rings("d", 0)):
        learner.learn(feedback)
        uses_kernel.append(learner.metric().kernel is not None)
    assert uses_kernel == [False, True, False, False]


def test_what_it_reports_is_what_it_served():
    stream = rings("d", 1100)
    learner, predicted = learned(stream[:1088]), np.empty(12)
    served = learner.metric().squared_distance(stream.x[1088:], stream.others[1088:])
    scores = learner.learn(stream[1088:], predicted).scores
    assert learner.metric().kernel
    assert predicted == pytest.approx(served)
    assert scores[0] == pytest.approx(served)


@pytest.mark.parametrize(
    "kinds", [["d"], ["d", "d", "similar", "triplet"], ["clicks"] * 5 + ["label"]]
)
def test_batches_and_restarts_leave_no_trace(kinds):
    stream = shuffled(*(rings(kind, 1500 // len(kinds), seed) for seed, kind in enumerate(kinds)))
    options = ModelOptions(kernel="rbf", refit=False)
    whole, parts = Model(2, options), Model(2, options)
    whole.learn(stream)
    for rows in np.split(np.arange(len(stream)), [1, 90, 127, 128, 129, 700, 701, 1400]):
        parts.learn(stream[rows])
        parts = Model.from_state(parts.state())
    assert whole.view().metric.kernel
    assert_same_state(whole.state()["learner"], parts.state()["learner"])
    assert whole.view().loss == pytest.approx(parts.view().loss)


def test_a_model_that_was_saved_without_a_kernel_can_be_given_one():
    model = Model(2, ModelOptions(refit=False))
    model.learn(rings("d", 500))
    model = Model.from_state(model.state(), ModelOptions(kernel="rbf", refit=False))
    model.learn(rings("d", 800, seed=1))
    assert model.view().metric.kernel


def test_a_bot_that_clicks_one_item_makes_no_lead():
    rng = np.random.default_rng(0)
    queries, shown = rng.normal(size=(2000, 3)), rng.normal(size=(2000, 5, 3))
    clicked = np.eye(5, dtype=bool)[rng.integers(5, size=2000)]
    shown[clicked] = [2.5, 0, 0]
    learner = learned(Feedback.join(list(map(Feedback.page, queries, shown, clicked))))
    assert learner.metric().kernel is None
    assert learner.state()["lead"]["total"] == 0


def test_embeddings_of_any_length_keep_cosine_as_their_base():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1500, 3))
    height = np.abs(x[:, 0] / np.linalg.norm(x, axis=1)) - np.abs(
        y[:, 0] / np.linalg.norm(y, axis=1)
    )
    y[::97] = 0
    scores = Feedback(x, 7 * y, np.full(1500, SCORE, np.int8), -np.abs(height))
    learner = learned(scores, LearnerOptions(base="cosine", kernel="rbf"))
    metric = learner.metric()
    assert metric.kernel
    assert (learner.verdict().name, learner.verdict().base) == ("better", "cosine")
    assert metric.distance(x[:9], 3 * x[:9]) == pytest.approx(0, abs=1e-6)
    assert metric.distance(x[1], np.zeros(3)) > metric.distance(x[1], x).max()


def test_features_join_at_any_time():
    stream, learner = rings("d", 2000), make_learner(2, RBF)
    for added, part in enumerate([stream[:50], stream[50:1001], stream[1001:]]):
        rng = np.random.default_rng(added)
        x, y = (np.c_[a, rng.normal(500, 1, (len(part), added))] for a in (part.x, part.others))
        learner.learn(replace(part, x=x, others=y))
        learner = pickle.loads(pickle.dumps(learner))
    error = learner.metric().distance(x, y) - true_distance(part.x, part.others)
    assert np.abs(error).mean() < 0.15


def test_points_that_are_all_alike_give_no_kernel_until_they_differ():
    same = rings("d", 200)
    learner = learned(replace(same, x=0 * same.x, others=0 * same.x))
    assert learner.metric().kernel is None
    learner.learn(rings("d", 1500))
    assert learner.metric().kernel


@pytest.mark.parametrize("options", [{"kernel": "poly"}, {"kernel": "rbf", "rule": "paper"}])
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match="kernel"):
        LearnerOptions(**options)


def test_the_service_keeps_the_kernel_through_a_restart_and_in_its_exports(oml, tmp_path):
    stream = rings("d", 1500)
    for name, part in ("a.csv", stream[:700]), ("b.csv", stream[700:]):
        rows = np.c_[part.x, part.others, part.value]
        np.savetxt(tmp_path / name, rows, delimiter=",", header="x_u,x_v,y_u,y_v,d", comments="")
    oml("replay", "a.csv", "--state", "state", "--kernel", "rbf", "--no-refit")
    oml("replay", "b.csv", "--state", "state", "--no-refit")
    expected = learned(stream).metric()
    assert expected.kernel
    for name in "m.json", "m.npz":
        oml("export", "state", "--out", name)
        loaded = library.load(tmp_path / name)
        x, y = stream.x[:50], stream.others[:50]
        assert loaded.distance(x, y) == pytest.approx(expected.distance(x, y))
        mapped = loaded.transform(x - loaded.centre) - loaded.transform(y - loaded.centre)
        assert np.linalg.norm(mapped, axis=1) == pytest.approx(expected.distance(x, y))
