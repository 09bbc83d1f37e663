"""A real Prometheus scrapes real services on a real broker: one scene, which the tests share."""

import math
import re
import subprocess
import uuid
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.files import ROOT, dashboard, rules
from tests.deploy.prometheus import Prometheus, quickened, target
from tests.needs import program
from tests.processes import Processes
from tests.streams import encoded, events
from tools.harness import wait_for

ODD_KEYS = ['say "hi"', "it's", "c:\\dir\\", "a.*|(b", "ab", "two\nlines", "$job/é{x}", "<script>"]
UNSELECTABLE = "back`tick"
QUICK = "--snapshot-every-seconds", 0.5, "--regret-every-seconds", 0.5, "--regret-window", 500
# The broker holds back every fetch until there is more to send than there will ever be.
NEVER_FETCH = "fetch_min_bytes=9000000,fetch_max_wait_ms=280000,request_timeout_ms=290000"


@pytest.fixture(scope="module")
def scene(broker, tmp_path_factory):
    """Three groups: an owner with a standby, a stuck consumer, and one whose topic is missing."""
    program("prometheus", "install Debian's prometheus")
    home = tmp_path_factory.mktemp("watching")
    keyed, waiting, missing = (f"t-{uuid.uuid4().hex[:12]}" for _ in range(3))
    broker.create_topic(keyed)
    broker.create_topic(waiting)
    broker.send(waiting, encoded(events(20)))
    with Processes(home) as oml:
        flags = "--model-per-key", "--refit-every-events", 3000, *QUICK
        pair = [oml.run(broker, keyed, *flags) for _ in range(2)]
        stuck = oml.run(broker, waiting, state="stuck", env={"OML_KAFKA_OPTIONS": NEVER_FETCH})
        paper = oml.run(broker, missing, "--rule", "paper", "--no-refit", *QUICK, state="paper")
        jobs = {"oml": pair, "oml-stuck": [stuck], "oml-paper": [paper]}
        with closing(Prometheus(home, jobs)) as prometheus:
            prometheus.until_ready()
            prometheus.until('sum(oml_ready{job="oml"}) == 2 and sum(oml_shards{job="oml"}) == 1')

            def send(some, key="main"):
                broker.send(keyed, encoded(some), key.encode())

            for key in (*ODD_KEYS, UNSELECTABLE):
                send(events(3, dim=1), key)
            send([*events(6000), {"x": [1], "y": [2]}])
            prometheus.until('oml_lifetime_events{model="main"} == 6000')
            yield SimpleNamespace(
                prometheus=prometheus, pair=pair, paper=paper, missing=missing, send=send
            )


def interpolated(expr, job, models=None):
    """What Grafana sends. With `:regex` it escapes each choice, but not the value for All."""
    chosen = variable("model")["allValue"]
    if models:
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", model) for model in models]
        chosen = escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"
    expr = quickened(expr).replace("$job", job).replace("$__rate_interval", "4s")
    assert "$" not in expr.replace("${model:regex}", "")
    return expr.replace("${model:regex}", chosen)


def variable(name):
    return next(each for each in dashboard()["templating"]["list"] if each["name"] == name)


def choices(prometheus, name):
    found = re.fullmatch(r"label_values\((.+), (\w+)\)", variable(name)["query"])
    series = {"match[]": interpolated(found[1], "oml")}
    values = prometheus.get(f"/label/{found[2]}/values", **series)
    return [v for v in values if re.search(variable(name).get("regex", "//")[1:-1], v)]


def queries():
    return {
        (panel["title"], query.get("legendFormat")): query
        for panel in dashboard()["panels"]
        for query in panel.get("targets", ())
    }


def shown(prometheus, title, legend=None, models=("main",)):
    return prometheus.now(interpolated(queries()[title, legend]["expr"], "oml", models))


def until_firing(prometheus, job, name):
    wait_for(lambda: prometheus.alerts(job).get(name, {}).get("state") == "firing", name)
    return prometheus.alerts(job)[name]["annotations"]["summary"]


def test_the_selectors_offer_every_job_and_select_exactly_the_chosen_keys(scene):
    prometheus = scene.prometheus
    assert choices(prometheus, "job") == ["oml", "oml-paper", "oml-stuck"]
    assert set(choices(prometheus, "model")) == {"main", *ODD_KEYS}

    def selected(models):
        found = shown(prometheus, "Recent loss", "{{model}}", models)
        return {labels["model"] for labels, _ in found}

    for key in ODD_KEYS:
        assert selected([key]) == {key}
    assert selected(ODD_KEYS) == set(ODD_KEYS)
    assert selected(None) == {"main", UNSELECTABLE, *ODD_KEYS}
    for query in queries().values():
        prometheus.now(interpolated(query["expr"], "oml", ODD_KEYS))


def test_the_metrics_pass_promtool_and_match_their_page(scene):
    text = max((instance.get("/metrics")[1] for instance in scene.pair), key=len)
    command = [program("promtool", "install Debian's prometheus"), "check", "metrics"]
    checked = subprocess.run(command, input=text, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr

    page = (ROOT / "docs/metrics.md").read_text()
    manual = "".join(each.read_text() for each in ROOT.glob("docs/*.md"))
    rows = re.findall(r"^\| `(oml_\w+)(?:\{(.*)\})?` \| (\w+) \|", page, re.MULTILINE)
    exposed = re.findall(r"^# TYPE (oml_\w+) (\w+)$", text, re.MULTILINE)
    assert sorted((name, kind) for name, _, kind in rows) == sorted(exposed)
    documented = {name: set(re.findall(r"\w+", labels)) for name, labels, _ in rows}
    for family in text_string_to_metric_families(text):
        name = family.name + "_total" * (family.type == "counter")
        for sample in family.samples if name in documented else ():
            assert sample.labels.keys() - {"le"} == documented[name], name
            for label in sample.labels.keys() & {"reason", "result", "bound"}:
                assert f"`{sample.labels[label]}`" in manual


@pytest.fixture(scope="module")
def wild(scene):
    """The figures about current health: before one wild target, and 3,000 events after it."""
    prometheus = scene.prometheus
    panels = {
        "loss": ("Recent loss", "{{model}}"),
        "baseline": ("Recent loss", "{{model}} baseline"),
        "ratio": ("Recent loss / baseline", "{{model}}"),
        "regret": ("Recent regret per event", "{{model}}"),
    }

    def figures(covering):
        prometheus.until(f'oml_regret_events{{model="main"}} == {covering}')
        return {name: shown(prometheus, *panel)[0][1] for name, panel in panels.items()}

    before = figures(6000)
    scene.send([events(1, seed=1)[0] | {"d": 1e30}, *events(3000, seed=2)])
    after = figures(9001)
    assert prometheus.now('oml_loss_total{model="main"} > 1e59')
    return before, after


def test_loss_and_regret_recover_from_one_wild_target(wild):
    before, after = wild
    assert after["loss"] == pytest.approx(before["loss"], rel=0.9)
    assert abs(after["regret"]) < before["loss"]
    assert after["ratio"] < 1


def test_the_baseline_recovers_from_one_wild_target(wild):
    before, after = wild
    assert after["baseline"] == pytest.approx(before["baseline"], rel=0.9)
    assert after["ratio"] == pytest.approx(before["ratio"], rel=0.9)


def test_a_stuck_consumer_fires(scene):
    summary = until_firing(scene.prometheus, "oml-stuck", "OmlStalled")
    assert "is 20 offsets behind" in summary
    assert scene.prometheus.now('oml_ready{job="oml-stuck"} == 1')


def test_a_group_with_no_owner_fires_until_it_has_one(scene, broker):
    prometheus = scene.prometheus
    assert "oml-paper" in until_firing(prometheus, "oml-paper", "OmlNoOwner")
    assert target(scene.paper) in until_firing(prometheus, "oml-paper", "OmlNotReady")
    broker.create_topic(scene.missing)
    wait_for(lambda: not prometheus.alerts("oml-paper"), "the alerts to clear")


def test_an_idle_owner_and_its_standby_fire_nothing(scene):
    prometheus = scene.prometheus
    assert sorted(value for _, value in prometheus.now('oml_shards{job="oml"}')) == [0, 1]
    # Not even pending, over a stretch longer than the window in which the rules see records.
    prometheus.until(
        'sum(changes(oml_records_total{job="oml"}[7s])) == 0'
        ' and sum(count_over_time(oml_ready{job="oml"}[7s])) >= 12'
        ' unless on () count_over_time(ALERTS{job="oml"}[2s])'
    )
    assert shown(prometheus, "Alerts firing") == [({}, 0)]
    assert shown(prometheus, "Instances ready") == [({}, 1)]
    assert shown(prometheus, "Oldest unsaved change") == [({}, 0)]


def test_every_query_of_every_panel_has_data(scene, broker):
    prometheus = scene.prometheus
    with broker.admin() as admin:
        if scene.missing not in admin.list_topics():
            broker.create_topic(scene.missing)
    # Events that meet the premises of Theorem 2, whose bound is otherwise absent.
    points = np.random.default_rng(0).uniform(0, 0.5, (200, 2)).tolist()
    gentle = [{"x": x, "y": [0, 0], "d": 0.7 * x[0] ** 2 + 0.2 * x[1] ** 2} for x in points]
    broker.send(scene.missing, encoded(gentle))
    scene.send([*events(100, seed=3), *[{"x": [1], "y": [2]}] * 30])  # enough for a problem
    empty = queries()

    def all_have_data():
        for (title, legend), query in list(empty.items()):
            job = "oml-paper" if "oml_loss_bound" in query["expr"] else "oml"
            ask = prometheus.now if query["instant"] else prometheus.since_start
            if any(math.isfinite(value) for _, value in ask(interpolated(query["expr"], job))):
                del empty[title, legend]
        return not empty

    try:
        wait_for(all_have_data)
    except TimeoutError:
        pytest.fail(f"No data for {list(empty)}")
    finally:
        scene.send(events(300, seed=4))  # which ends the problem


def test_every_rule_runs_and_reads_series_that_exist(scene):
    prometheus = scene.prometheus
    committed = rules("rules.yml") + rules("alerts.yml")

    def health():
        groups = prometheus.get("/rules")["groups"]
        return [rule["health"] for group in groups for rule in group["rules"]]

    wait_for(lambda: "unknown" not in health(), "each rule's first run")
    assert health() == ["ok"] * len(committed)
    names = {
        name
        for rule in committed
        for name in re.findall(r"\b(?:job:|oml_|process_)[\w:]+", rule["expr"])
    }

    def unseen():
        scene.send(events(1))  # one series exists only while something is unsaved
        return names - set(prometheus.get("/label/__name__/values"))

    wait_for(lambda: not unseen(), f"all of {unseen()}")
