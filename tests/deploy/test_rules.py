"""The Prometheus and Grafana files, without a service."""

import re
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.deploy.files import DEPLOY, ROOT, dashboard, load, rules
from tests.needs import program
from tools import alerts_page
from tools.dashboard import OUTPUT, render


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(arguments):
    command = [program("promtool", "install Debian's prometheus"), *arguments.split()]
    done = subprocess.run(command, cwd=DEPLOY / "prometheus", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", [rule["alert"] for rule in rules("alerts.yml")])
def test_each_alert_has_unit_tests_in_which_it_fires_and_does_not(name):
    cases = load("prometheus/alerts_test.yml")["tests"]
    outcomes = {
        any(f'"{name}"' in sample["labels"] for sample in check["exp_samples"])
        for case in cases
        if case["name"].startswith(f"{name}:")
        for check in case["promql_expr_test"]
    }
    assert outcomes == {True, False}


def test_each_alert_has_its_runbook_entry():
    page, alerts = (ROOT / "docs/troubleshooting.md").read_text(), rules("alerts.yml")
    served = alerts_page.OUTPUT.read_text()
    entries = re.findall(r"^- \*\*(Oml\w+)\*\*( \(critical\))?", page, re.MULTILINE)
    named = [(name, "critical" if critical else "warning") for name, critical in entries]
    assert named == [(rule["alert"], rule["labels"]["severity"]) for rule in alerts]
    for rule in alerts:
        anchor = rule["alert"].lower()
        assert rule["annotations"]["runbook"].endswith(f"/alerts#{anchor}")
        assert f'id="{anchor}"' in served


def test_the_served_page_of_alerts_is_what_its_generator_writes():
    assert alerts_page.OUTPUT.read_text() == alerts_page.render(), "Run python tools/alerts_page.py"


def test_the_committed_dashboard_is_what_its_generator_writes():
    assert OUTPUT.read_text() == render(), "Run python tools/dashboard.py"


def test_panels_have_ids_of_their_own_and_do_not_overlap():
    panels = dashboard()["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [
        (x, y)
        for at in (panel["gridPos"] for panel in panels)
        for x in range(at["x"], at["x"] + at["w"])
        for y in range(at["y"], at["y"] + at["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) == 23


def test_the_compose_stack_finds_its_own_parts():
    services, scraping = load("compose.yaml")["services"], load("prometheus/prometheus.yml")
    (source,) = load("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert source["jsonData"]["timeInterval"] == scraping["global"]["scrape_interval"]
    (scraped,) = scraping["scrape_configs"][0]["static_configs"][0]["targets"]
    for address in (scraped, urlsplit(source["url"]).netloc):
        host, port = address.split(":")
        assert services[host]["ports"][0].endswith(f":{port}")

    grafana = services["grafana"]
    mounts = {m.split(":")[1]: DEPLOY / m.split(":")[0] for m in grafana["volumes"]}
    assert all(path.is_dir() for path in mounts.values())
    (provider,) = load("grafana/provisioning/dashboards/oml.yml")["providers"]
    folder = provider["options"]["path"]
    assert mounts[folder] == OUTPUT.parent
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert home == f"{folder}/{OUTPUT.name}"
