"""Refits and regret solves around the loop, in process."""

import numpy as np
import pytest

from oml import load
from oml.config.settings import Settings
from oml.service.stop import Stop
from oml.service.worker import WorkerError
from oml.sources.files import FileSource
from tests.clock import FakeClock
from tests.service.inline import InlineWorker, Instance, Site
from tests.streams import encoded, events, write_lines


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "state") as made:
        yield made


def test_a_live_service_learns_on_while_a_refit_runs_or_fails(site):
    instance = site.start()
    instance.worker.held = True
    site.topic.send(encoded(events(300)))
    instance.run_for(1)
    site.topic.send(encoded(events(20, seed=1)))
    instance.run_for(1)
    assert (len(instance.worker.jobs), instance.view.models["default"].events) == (1, 320)
    instance.worker.finish(WorkerError("The worker died."))
    instance.run_for(1)
    assert instance.view.counts.refits["failed"] == 1


def test_regret_is_solved_no_more_often_than_asked(site):
    instance = site.start(refit=False, regret_every_seconds=10)
    for second in range(25):
        site.topic.send(encoded(events(10, seed=second)))
        instance.run_for(1)
    assert len(instance.worker.jobs) == 3
    assert instance.view.models["default"].regret.events > 150


def test_a_rankers_regret_is_solved_too(site):
    instance = site.start(refit=False)
    flags = [{"x": e["x"], "y": e["y"], "similar": e["d"] < 5} for e in events(300)]
    site.topic.send(encoded(flags))
    instance.run_for(2)
    assert instance.view.models["default"].regret.events > 150


def test_advice_names_its_model_and_is_given_once(site, caplog):
    instance = site.start(refit=False)
    for seed in range(3):
        site.topic.send(encoded([e | {"d": 1 / e["d"]} for e in events(500, seed=seed)]))
        instance.run_for(1)
    assert caplog.text.count("In model 'default', d falls as points move apart") == 1


def as_ranking(event, form):
    x, y, d = event["x"], event["y"], event["d"]
    return [
        {"x": x, "y": y, "score": -d},
        {"x": x, "y": y, "similar": d < 5},
        {"x": x, "near": y, "far": y[::-1]},
        {"x": x, "shown": [y, y[::-1]], "clicked": [0] * (d < 5)},
        {"x": x, "label": int(x[0] > 0)},
    ][form % 5]


@pytest.mark.parametrize("ranks", [False, True])
def test_a_replay_stopped_among_slow_refits_ends_like_an_unbroken_one(tmp_path, ranks):
    some = list(map(as_ranking, events(3000), range(3000))) if ranks else events(3000)
    path = str(write_lines(tmp_path / "events.jsonl", some))

    def replay(state, interrupted):
        settings = Settings(state=str(tmp_path / state), snapshot_every_events=1000)
        stop, clock = Stop(), FakeClock()

        class Slow(InlineWorker):
            def submit(self, job):
                if interrupted:
                    stop.request()
                    clock.sleep(60)
                return super().submit(job)

        with Instance(FileSource(path, settings), clock, settings, Slow()) as instance:
            instance.service.run(stop)
        return instance.view.models["default"]

    assert replay("stopped", interrupted=True).events == 1000
    resumed, unbroken = replay("stopped", False), replay("unbroken", False)
    assert sum(unbroken.refits.values()) >= 8
    assert (unbroken.ranks, unbroken.events) == (ranks, 3000)
    for name in ("refits", "loss", "kinds", "verdict"):
        assert getattr(resumed, name) == getattr(unbroken, name)
    matrices = (load(tmp_path / name).get_mahalanobis_matrix() for name in ("stopped", "unbroken"))
    np.testing.assert_array_equal(*matrices)
