"""Faults of the disk and of the worker, under a real process."""

import json
import resource
import signal

import psutil
import pytest

from oml.cli.dead_letters import handle_dead_letters
from oml.config.settings import Settings
from oml.storage.dead_letters import DeadLetter
from tests.streams import encoded, events, target_sum, write_lines
from tools.harness import wait_for


def test_a_kill_during_a_snapshot_write_costs_only_that_snapshot(oml, tmp_path):
    good = events(6000, dim=48)
    path = write_lines(tmp_path / "events.jsonl", good)
    command = "replay", path, "--state", "state", "--no-refit", "--snapshot-every-events", 100
    replay = oml.start(*command)
    replay.until(lambda: list(tmp_path.glob("state/shards/all/0*/*.snapshot")))

    def drafts():
        return list(tmp_path.glob("state/shards/all/0*/.*.tmp"))

    while True:
        assert replay.process.poll() is None, "it finished before a write was caught"
        if drafts():
            with replay.frozen():
                if drafts():
                    replay.stop(signal.SIGKILL)
                    break
    assert oml.inspect()["records"] < 6000
    oml(*command)
    model = oml.inspect()["models"]["default"]
    assert (model["events"], model["target_sum"]) == (6000, pytest.approx(target_sum(good)))
    assert not drafts()


def test_a_full_disk_keeps_older_snapshots_and_commits_nothing(oml, broker, topic, tmp_path):
    name, good = topic(), events(3000)
    broker.send(name, encoded(good[:1000]))
    service = oml.run(broker, name, "--snapshot-every-seconds", 0.2).until_events(1000)
    service.until(lambda: broker.commits(f"oml-{name}") == {0: 1000})

    # The kernel now fails any write that would make a file longer than this.
    process, unlimited = psutil.Process(service.process.pid), resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, (40_000, unlimited))
    broker.send(name, encoded(good[1000:2000]))
    service.until(lambda: service.metric("oml_snapshots_total", result="failed") >= 2)
    broker.send(name, encoded(good[2000:]))
    service.until_events(3000)
    assert service.metric("oml_unsaved_events") == 2000
    assert broker.commits(f"oml-{name}") == {0: 1000}
    assert oml.inspect()["models"]["default"]["events"] == 1000

    process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    service.until(lambda: broker.commits(f"oml-{name}") == {0: 3000})
    assert oml.inspect()["models"]["default"]["target_sum"] == pytest.approx(target_sum(good))
    assert not list((tmp_path / "state").rglob("*.tmp"))


def test_dead_letters_in_the_state_point_to_those_in_the_topic(site, capsys, caplog):
    instance = site.start(dead_letter_topic="rejected")  # which this instance cannot reach
    site.topic.send([b"broken"], b"shop-7")
    instance.run_for(2)
    assert "offset 0 (malformed)" in caplog.text
    assert "shop-7" not in caplog.text
    handle_dead_letters(str(site.state), Settings(), None, False)
    letter = json.loads(capsys.readouterr().out)
    assert (letter["key"], letter["value"]) == ("shop-7", "broken")
    assert "add --dead-letter-topic rejected" in caplog.text


def test_dead_letters_in_the_topic_point_to_those_in_the_state(broker, topic, caplog):
    settings = Settings(brokers=broker.address, dead_letter_topic=topic())
    handle_dead_letters(None, settings, None, False)
    assert "name the --state" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_edited_dead_letters_are_read_as_editors_and_shells_save_them(tmp_path, capsys, encoding):
    letter = DeadLetter(1.0, "events/0", 7, 0, "malformed", "why", None, "żółć\u2028".encode())
    line = json.dumps(letter.to_json(), ensure_ascii=False)
    (path := tmp_path / "letters.jsonl").write_bytes(f"{line}\r\n\r\n".encode(encoding))
    handle_dead_letters(path, Settings(), None, False)
    assert json.loads(capsys.readouterr().out) == letter.to_json()


def test_a_place_with_no_state_is_not_taken_for_one_with_no_dead_letters(tmp_path, caplog):
    handle_dead_letters(tmp_path, Settings(), None, False)
    assert "holds no snapshot" in caplog.text


def test_huge_messages_stay_under_the_cap_and_are_not_resent(site, broker, topic, capsys):
    instance = site.start(dead_letter_mb=8)
    site.topic.send([b"broken", b"x" * (20 << 20), b"y" * (20 << 20)])
    instance.run_for(3)
    assert sum(path.stat().st_size for path in site.state.glob("dead-letters/*")) < 8 << 20
    settings = Settings(brokers=broker.address, topic=topic())
    handle_dead_letters(str(site.state), settings, None, True)
    assert "Sent 1 records" in capsys.readouterr().out


@pytest.fixture
def mid_refit(oml, broker, topic):
    """A service, its topic, and its worker, which is frozen with a refit in hand."""

    def start(*flags):
        name = topic()
        broker.send(name, encoded(events(100)))
        service = oml.run(broker, name, "--regret-every-seconds", 1e6, *flags)
        service.until(lambda: service.metric("oml_regret_events"))
        children = psutil.Process(service.process.pid).children(recursive=True)
        (worker,) = (child for child in children if "service.worker" in str(child.cmdline()))
        worker.suspend()
        broker.send(name, encoded(events(2900, seed=1)))
        service.until_events(3000).until(lambda: "Refit of model 'default' started" in service.log)
        return service, name, worker

    return lambda *flags: start("--log-level", "debug", *flags)


@pytest.mark.parametrize("fault", ["killed", "hung"])
def test_a_worker_that_dies_or_hangs_costs_one_refit(broker, mid_refit, fault):
    service, name, worker = mid_refit("--worker-timeout-seconds", 15 if fault == "hung" else 300)
    if fault == "killed":
        worker.kill()
    service.until(lambda: service.metric("oml_refits_total", result="failed") == 1)
    assert ("--worker-timeout-seconds" if fault == "hung" else "died") in service.log
    assert not worker.is_running()
    broker.send(name, encoded(events(5000, seed=2)))
    service.until_events(8000)
    if fault == "killed":
        service.until(lambda: service.metric("oml_refits_total") > 1)
        assert service.metric("oml_refits_total", result="failed") == 1


def test_sigterm_during_a_refit_saves_everything_and_leaves_no_process(oml, mid_refit):
    service, _, worker = mid_refit()
    assert service.stop(seconds=10) == 0
    assert not worker.is_running()
    assert oml.inspect()["models"]["default"]["events"] == 3000


def test_the_worker_follows_a_parent_that_is_killed(mid_refit):
    service, _, worker = mid_refit()
    service.stop(signal.SIGKILL)
    worker.resume()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_for(gone, "the worker to end")
