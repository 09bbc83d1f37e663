"""Fixtures for a real S3 server. Its keys and loopback address are always set."""

import uuid

import pytest

from tests.needs import program
from tools.object_store_harness import ObjectStoreProcess


@pytest.fixture(scope="session")
def object_store(tmp_path_factory):
    program("weed", "install SeaweedFS (on conda-forge, seaweedfs)")
    with ObjectStoreProcess(tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture
def bucket(object_store, monkeypatch):
    """A new s3:// location, which this process and those that it starts can reach."""
    for name, value in object_store.env.items():
        monkeypatch.setenv(name, value)
    return f"s3://oml/{uuid.uuid4().hex[:12]}/state"
