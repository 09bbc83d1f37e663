"""A real Prometheus with the committed settings and rules, in which a minute lasts a second."""

import re
import subprocess
import time

import httpx
import yaml

from tests.deploy.files import DEPLOY, free_addresses, load
from tests.needs import program
from tools.harness import wait_for


def quickened(text):
    def seconds(found):
        return f"{found[1]}{int(found[2]) * (60 if found[3] == 'h' else 1)}s"

    return re.sub(r"(\[|offset |for: )(\d+)([mh])\b", seconds, text)


class Prometheus:
    def __init__(self, directory, jobs):
        """`jobs` maps each job's name to its instances."""
        config = load("prometheus/prometheus.yml")
        config["global"] = {name: "1s" for name in config["global"] if name != "external_labels"}
        (job,) = config["scrape_configs"]
        config["scrape_configs"] = [
            job | {"job_name": name, "static_configs": [{"targets": list(map(target, instances))}]}
            for name, instances in jobs.items()
        ]
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        for name in config["rule_files"]:
            (directory / name).write_text(quickened((DEPLOY / "prometheus" / name).read_text()))
        (address,) = free_addresses(1)
        self._http = httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False, timeout=30)
        command = [program("prometheus", "install Debian's prometheus")]
        command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with (directory / "prometheus.log").open("w") as log:
            self._process = subprocess.Popen(
                [*command, f"--web.listen-address={address}"], cwd=directory, stderr=log
            )
        self.started = time.time()

    def get(self, path, **parameters):
        answer = self._http.get(path, params=parameters)
        assert answer.status_code == 200, f"{parameters}: {answer.text}"
        return answer.json()["data"]

    def now(self, query):
        """Each series' labels and value."""
        found = self.get("/query", query=query)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def since_start(self, query):
        span = {"start": self.started, "end": time.time(), "step": 1}
        found = self.get("/query_range", query=query, **span)["result"]
        return [(s["metric"], float(value)) for s in found for _, value in s["values"]]

    def alerts(self, job):
        """The pending and firing alerts, by name."""
        found = self.get("/alerts")["alerts"]
        return {a["labels"]["alertname"]: a for a in found if a["labels"].get("job") == job}

    def until(self, query):
        return wait_for(lambda: self.now(query), query)

    def until_ready(self):
        def ready():
            assert self._process.poll() is None, "Prometheus exited: see prometheus.log"
            try:
                return self._http.get("/query?query=up").status_code == 200
            except httpx.TransportError:
                return False

        wait_for(ready, "Prometheus")

    def close(self):
        self._http.close()
        self._process.kill()
        self._process.wait()


def target(instance):
    return instance.url.removeprefix("http://")
