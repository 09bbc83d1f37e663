import os
import uuid

# Two test processes and the services that they start share the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from tests.broker import Broker
from tests.object_store import bucket, object_store  # noqa: F401
from tests.processes import Processes

settings.register_profile("oml", derandomize=True, deadline=None, database=None)
settings.load_profile("oml")

_SERVERS = {"broker", "browser", "image", "object_store", "oml", "registry_url"}
"""Fixtures that start a server, or oml's own processes. Other such tests are marked by hand."""


def pytest_collection_modifyitems(items):
    for item in items:
        if _SERVERS.intersection(getattr(item, "fixturenames", ())):
            item.add_marker("server")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real broker that tests share, each with topics and groups of its own."""
    with Broker(tmp_path_factory.mktemp("kafka")) as started:
        yield started


@pytest.fixture
def topic(broker):
    """Call with a number of partitions to get the name of a new topic."""

    def create(partitions=1, **configs):
        name = f"t-{uuid.uuid4().hex[:12]}"
        broker.create_topic(name, partitions, **configs)
        return name

    return create


@pytest.fixture
def oml(tmp_path):
    """Runs the command line as real processes in `tmp_path`, and kills those left over."""
    with Processes(tmp_path) as processes:
        yield processes
