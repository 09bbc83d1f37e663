"""State in a real S3 server, and what is said about locations that will not do."""

import json
import re
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from oml import load
from oml.errors import InputError, SettingsError, TransientError
from oml.storage.objects import ObjectStore
from oml.storage.presence import announce
from oml.storage.store import open_store
from tests.export.metrics import model, save
from tests.streams import events, write_lines
from tools.object_store_harness import Link


@pytest.fixture
def link(object_store, bucket, monkeypatch):
    with closing(Link(object_store)) as made:
        monkeypatch.setenv("AWS_ENDPOINT_URL", made.env["AWS_ENDPOINT_URL"])
        yield made


def test_the_commands_work_on_a_bucket_and_write_nothing_here(oml, bucket, tmp_path):
    keyed = [event | {"key": "ab"[n % 2]} for n, event in enumerate(events(300))]
    path = write_lines(tmp_path / "events.jsonl", [*keyed, {"key": "a", "d": 1}])
    replay = "replay", path, "--state", bucket, "--model-per-key", "--key-field", "key"
    oml(*replay, "--no-refit", "--snapshot-every-events", 200)
    oml("export", bucket, "--model", "a", "--out", "a.npz")
    np.testing.assert_equal(load(tmp_path / "a.npz").components_, load(bucket, "a").components_)
    assert json.loads(oml("dead-letters", bucket).stdout)["key"] == "a"
    oml("forget", bucket, "--model", "b")
    assert list(oml.inspect(bucket)["models"]) == ["a"]
    oml("rollback", bucket, "--to", "1-1")
    server = oml.start("serve", bucket).until_ready()
    assert [m["events"] for m in json.loads(server.get("/v1/models")[1])["models"]] == [100, 100]
    assert not list(tmp_path.glob("s3*"))


@pytest.mark.parametrize(
    "location", ["ftp://host/x", "hdfs://a/b", "s3a://b/p", "s3://", "file:///x"]
)
def test_an_unknown_scheme_is_an_error_and_no_folder(location):
    with pytest.raises(SettingsError, match="s3://, gs:// or az://"):
        load(location)


@pytest.mark.parametrize("location", ["state", "./s3:/x", "C:/state", "C:\\state", "run:2"])
def test_other_text_is_a_folder(location):
    assert open_store(location).path


def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    with pytest.raises(SettingsError, match=r"pip install .*object-store"):
        open_store("s3://bucket/prefix")


def test_a_store_that_ignores_the_condition_is_refused_at_the_start(bucket):
    store = ObjectStore(bucket)
    put = store._client.put

    class Careless:
        def __init__(self, client):
            self.delete, self.put = client.delete, lambda name, data, **_: put(name, data)

    store._client = Careless(store._client)
    with pytest.raises(SettingsError, match="conditional writes"):
        announce(store, "replay", shareable=False)
    assert open_store(bucket).entries("owners") == []


def test_a_write_whose_answer_was_lost_is_not_mistaken_for_a_rival(bucket):
    store = open_store(bucket)
    for _ in range(2):
        store.create("epochs/all.00000001", b"me")
    with pytest.raises(FileExistsError):
        store.create("epochs/all.00000001", b"another")


def test_each_fault_of_the_store_is_named_in_a_line(link, bucket, monkeypatch):
    with pytest.raises(InputError, match="NoSuchBucket"):
        load("s3://missing/state")
    with monkeypatch.context() as wrong:
        wrong.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(TransientError, match="refuses these credentials"):
            announce(open_store(bucket), "replay", shareable=False)
        wrong.delenv("AWS_ALLOW_HTTP")
        with pytest.raises(InputError, match="AWS_ALLOW_HTTP"):
            load(bucket)
    link.away = True
    with pytest.raises(InputError, match="error sending request") as away:
        load(bucket)
    assert not re.search(r"[?\n]", str(away.value))


def test_a_forked_worker_loads_from_a_bucket_as_its_parent_did(bucket, tmp_path):
    save(tmp_path / "state", {"default": model(30)})
    for entry in (folder := open_store(tmp_path / "state")).entries("shards"):
        open_store(bucket).create(entry.name, folder.get(entry.name))
    program = f"""
import multiprocessing, oml
def version():
    return oml.load({bucket!r}).version
first = version()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(first, pool.apply_async(version).get(60))
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"30 30\n"


def test_the_library_works_where_there_is_no_fcntl(tmp_path):
    save(tmp_path / "state", {"default": model(30)})
    program = """
import sys
sys.modules["fcntl"] = None
import oml, oml.river, oml.sklearn, oml.cli.main, oml.cli.rollback, oml.cli.forget
from pathlib import Path
from oml.export.formats import write_export
oml.OnlineMetric
write_export(oml.load("state"), Path("metric.npz"))
print(oml.load("metric.npz").version)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"30\n"
