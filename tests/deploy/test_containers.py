"""The Dockerfile, the compose file and the Kubernetes manifests: checked, and run."""

import json
import re
import runpy
import socket
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager

import kubernetes_validate
import pytest
import yaml

from oml.config.declare import MEGABYTE
from tests.deploy.files import DEPLOY, ROOT, dockerfile, free_addresses, load, manifests, moved
from tests.deploy.image import (
    LISTEN,
    STATE,
    Image,
    bare_environment,
    get,
    running,
    until,
    until_metric,
)
from tests.needs import program
from tests.streams import encoded, events

# Imports all that the service and its worker do, and names the kernels among it.
KERNELS = """
import inspect, sys, oml.cli.serve, oml.cli.wiring, oml.core.itml.projections
from oml.core.native.jit import Deferred
for name, module in list(sys.modules.items()):
    for kernel in vars(module).values() if name.startswith("oml.") else ():
        if isinstance(kernel, Deferred) and kernel._make.__qualname__.startswith("cached_jit"):
            function = inspect.getclosurevars(kernel._make).nonlocals["function"]
            print(function.__module__.rpartition(".")[2], function.__name__, sep=".")
"""


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("The image's scripts are for Linux.")
    return Image(tmp_path_factory.mktemp("image"))


def manifest(kind):
    return next(each for each in manifests() if each["kind"] == kind)


def compiled(directory):
    return {path.name: path.read_bytes() for path in directory.rglob("*.nb[ic]")}


def test_the_warm_up_compiles_every_kernel_of_the_service_and_its_worker(image):
    kernels = subprocess.check_output([sys.executable, "-c", KERNELS], text=True).split()
    assert kernels
    assert set(kernels) <= {name.partition("-")[0] for name in compiled(image.home / "compiled")}


def test_the_image_says_so_when_it_has_nowhere_to_write(image, tmp_path):
    env = image.environment(tmp_path, {}, {}) | {"TMPDIR": str(tmp_path / "missing")}
    done = subprocess.run([*image.entrypoint, "--version"], env=env, capture_output=True, text=True)
    assert done.returncode == 2
    assert "Mount a tmpfs" in done.stderr


def test_the_build_context_holds_what_the_build_reads():
    kept = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    assert {"pyproject.toml", "constraints.txt", "README.md", "oml", "deploy/image"} <= kept


def test_the_image_installs_the_extras_that_a_service_may_need():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (extras,) = re.findall(r"'\.\[(.*)]'", " ".join(dockerfile("RUN")))
    wanted = declared["optional-dependencies"].keys() - {"river", "sklearn", "dev"}
    assert set(extras.split(",")) == wanted


def test_compose_accepts_its_file_and_publishes_on_loopback_only():
    plugin = subprocess.run("docker compose version", shell=True, capture_output=True)
    command = ["docker", "compose"]
    if plugin.returncode:
        command = [program("docker-compose", "install Debian's docker-compose")]
    done = subprocess.run([*command, "config"], cwd=DEPLOY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert services.keys() == {"kafka", "producer", "oml", "prometheus", "grafana"}
    for port in (port for service in services.values() for port in service.get("ports", ())):
        host = port["host_ip"] if isinstance(port, dict) else port.partition(":")[0]
        assert host == "127.0.0.1"


@contextmanager
def compose_kafka(service, home, places):
    """Start Kafka as its image does: KafkaDockerWrapper turns the variables into properties."""
    program("java", "install Java 17 or newer (default-jre-headless)")
    program("mvn", "install Maven")
    tool = runpy.run_path(str(ROOT / "tools/kafka"))
    assert service["image"] == f"apache/kafka:{tool['KAFKA']}"
    java = [*tool["JAVA"], "-cp", f"{tool['fetch_jars']()}/*"]
    env = bare_environment() | {k: moved(v, places) for k, v in service["environment"].items()}
    setup = [*java, "kafka.docker.KafkaDockerWrapper", "setup"]
    for name in ("default", "mounted", "final"):
        (home / name).mkdir(parents=True)
        setup += [f"--{name}-configs-dir", home / name]
    for name in ("log4j2.yaml", "tools-log4j2.yaml"):
        (home / "default" / name).write_text("Configuration: {Loggers: {Root: {}, Logger: []}}\n")
    subprocess.run(setup, env=env, check=True)
    with running([*java, "kafka.Kafka", home / "final/server.properties"], home, env) as process:
        until(process, lambda: tool["READY"] in (home / "log").read_text(), "Kafka started")
        yield


def test_the_compose_stack_learns_from_its_own_producer_and_kafka(image, tmp_path):
    services = load("compose.yaml")["services"]
    outside, inside, controller, http = free_addresses(4)
    places = {
        **{"://:9092": f"://{outside}", "127.0.0.1:9092": outside},
        **{"://:19092": f"://{inside}", "kafka:19092": inside},
        **{"://:29093": f"://{controller}", "kafka:29093": controller},
        "/var/lib/kafka/data": tmp_path / "kafka/data",
        LISTEN: http,
    }

    def start(name):
        service = services[name]
        command = service.get("entrypoint", image.entrypoint) + service.get(
            "command", image.command
        )
        return image.start(tmp_path / name, command, service["environment"], places)

    assert services["oml"]["volumes"] == [f"state:{STATE}"]
    assert image.healthcheck(http) == 1
    with ExitStack() as stack:
        oml = stack.enter_context(start("oml"))
        stack.enter_context(compose_kafka(services["kafka"], tmp_path / "kafka", places))
        stack.enter_context(start("producer"))
        until_metric(oml, http, "oml_events_total", 200)
        assert image.healthcheck(http) == 0
        oml.terminate()
        assert oml.wait(60) == 0


@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_the_manifests_fit_the_kubernetes_schemas(version):
    for each in manifests():
        kubernetes_validate.validate(each, version, strict=True)


def test_the_manifests_fit_each_other_and_the_image():
    template = manifest("Deployment")["spec"]["template"]
    pod = template["spec"]
    (container,) = pod["containers"]
    (port,) = container["ports"]
    assert LISTEN.endswith(f":{port['containerPort']}")
    for service in (each["spec"] for each in manifests() if each["kind"] == "Service"):
        assert service["selector"] == template["metadata"]["labels"]
        assert service["ports"][0]["targetPort"] == port["name"]

    user = pod["securityContext"]
    assert user["runAsUser"] != 0
    assert dockerfile("USER") == [f"{user['runAsUser']}:{user['fsGroup']}"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    assert list(mounted) == ["/tmp"]  # so that pods can run on any nodes
    assert "emptyDir" in mounted["/tmp"]

    settings = manifest("ConfigMap")
    assert container["envFrom"][0]["configMapRef"]["name"] == settings["metadata"]["name"]
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 30
    assert int(settings["data"]["OML_MAX_MEMORY_MB"]) * MEGABYTE <= limit / 2


@contextmanager
def pod(image, directory, brokers, bucket, topic="events"):
    """The container, its address, and a function that gives a probe's status."""
    (container,) = manifest("Deployment")["spec"]["template"]["spec"]["containers"]
    (http,) = free_addresses(1)
    places = {"kafka:9092": brokers, "events": topic, LISTEN: http, "s3://your-bucket/oml": bucket}
    command = image.entrypoint + container["args"]
    with image.start(directory, command, manifest("ConfigMap")["data"], places) as process:

        def probe(name):
            return get(http, container[f"{name}Probe"]["httpGet"]["path"]).status_code

        until(process, lambda: probe("startup") == 200, "its start")
        yield process, http, probe


def test_a_pod_without_its_broker_is_alive_and_not_ready(image, tmp_path, bucket):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        brokers = f"127.0.0.1:{refusing.getsockname()[1]}"
        with pod(image, tmp_path, brokers, bucket) as (process, _, probe):
            log = tmp_path / "log"
            until(process, lambda: "Trying again" in log.read_text(), "a failed connection")
            assert (probe("liveness"), probe("readiness")) == (200, 503)


def test_a_pod_learns_and_refits_without_compiling_and_saves_at_its_end(
    image, tmp_path, broker, topic, bucket, oml
):
    name = topic()
    broker.send(name, encoded(events(1000)))
    with pod(image, tmp_path, broker.address, bucket, name) as (process, http, probe):
        until_metric(process, http, "oml_events_total", 1000)
        until_metric(process, http, "oml_last_refit_timestamp_seconds", 1)
        until(process, lambda: probe("readiness") == 200, "readiness")
        process.terminate()
        assert process.wait(60) == 0
    assert compiled(tmp_path / "tmp") == compiled(image.home / "compiled")
    assert oml.inspect(bucket)["models"]["default"]["events"] == 1000
    assert all(json.loads(line) for line in (tmp_path / "log").read_text().splitlines())
