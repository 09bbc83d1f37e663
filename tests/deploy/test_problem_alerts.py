"""Each problem, from the events to a real Prometheus's alert and the page that it links to."""

from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urldefrag

import httpx
import numpy as np
import pytest

from oml.config.settings import Settings
from oml.model.health import PROBLEMS
from oml.service.http.server import serving
from tests.deploy.prometheus import Prometheus
from tests.needs import program
from tests.service.inline import Site
from tests.streams import encoded, events
from tools.harness import wait_for

pytestmark = pytest.mark.server


def test_each_problem_fires_with_its_models_name_and_idleness_does_not(tmp_path):
    program("prometheus", "install Debian's prometheus")
    good, later = events(2400), events(1600, seed=1)
    faults = {
        "rejecting": lambda e, _: e | {"d": -1},
        "stuck_feature": lambda e, _: e | {side: [0, *e[side][1:]] for side in "xy"},
        "shifted_feature": lambda e, _: e | {s: [e[s][0] + 1, *e[s][1:]] for s in "xy"},
        "degraded": lambda e, other: e | {"d": other["d"]},
        "healthy": lambda e, _: e,
    }
    rng = np.random.default_rng(0)
    tracking = {"no_clicks": [], "first_clicks_only": [0]}

    def pages(clicked):
        drawn = rng.normal(size=(20, 4, 3)).tolist()
        return encoded({"x": x, "shown": shown, "clicked": clicked} for x, *shown in drawn)

    with Site(tmp_path / "busy", 1) as site, Site(tmp_path / "idle", 1) as idle_site:
        busy = site.start(model_per_key=True, max_model_labels=1, refit=False)
        for start in range(0, 2400, 60):
            for key in (*faults, "silent"):
                site.topic.send(encoded(good[start : start + 60]), key.encode())
            for key in tracking:
                site.topic.send(pages([start // 60 % 3]), key.encode())
            busy.run_for(1)
        for start in range(0, 1600, 20):
            for key, fault in faults.items():
                broken = map(fault, later[start : start + 20], good[start:])
                site.topic.send(encoded(broken), key.encode())
            for key, clicked in tracking.items():
                site.topic.send(pages(clicked), key.encode())
            busy.run_for(1)
        idle = idle_site.start(refit=False)
        idle_site.topic.send(encoded(good))
        idle.run_for(600)

        jobs = {
            job: [SimpleNamespace(url=site.enter_context(serving(each.publisher, anywhere())))]
            for job, each in {"oml": busy, "oml-idle": idle}.items()
        }
        with closing(Prometheus(tmp_path, jobs)) as prometheus:
            prometheus.until_ready()

            def firing():
                alerts = prometheus.get("/alerts")["alerts"]
                found = [a for a in alerts if a["state"] == "firing" and "problem" in a["labels"]]
                return len({a["labels"]["alertname"] for a in found}) == len(PROBLEMS) and found

            alerts = wait_for(firing, "an alert for each problem")
            assert prometheus.now('oml_events_total{job="oml-idle"} == 2400')
            assert prometheus.alerts("oml-idle") == {}
        named = {(a["labels"]["model"], a["labels"]["problem"]) for a in alerts}
        assert named - {("stuck_feature", "degraded")} == {(name, name) for name in PROBLEMS}
        for alert in alerts:
            notes = alert["annotations"]
            assert f'"{alert["labels"]["model"]}"' in notes["summary"]
            url, anchor = urldefrag(notes["runbook"])
            assert f'id="{anchor}"' in httpx.get(url, trust_env=False).text
            assert httpx.get(notes["page"], trust_env=False).status_code == 200


def anywhere():
    return Settings(listen="127.0.0.1:0")
