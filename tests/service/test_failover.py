"""Several instances on one state directory."""

import signal

import pytest

from tests.streams import encoded, events, target_sum, write_lines
from tools.chaos.run import run_chaos

pytestmark = pytest.mark.server


def standby_of(oml, broker, name, *flags):
    standby = oml.run(broker, name, *flags).until_ready()
    assert standby.get("/readyz") == (200, "standby\n")
    return standby


def test_a_standby_waits_and_takes_over_from_a_killed_owner(oml, broker, topic):
    name, good = topic(3), events(3000)
    broker.send(name, encoded(good[:2000]))
    owner = oml.run(broker, name, "--snapshot-every-events", 700).until_events(2000)
    standby = standby_of(oml, broker, name)
    assert owner.metric("oml_takeovers_total") == 1

    owner.stop(signal.SIGKILL)
    broker.send(name, encoded(good[2000:]))
    assert standby.until_events(3000).stop() == 0
    model = oml.inspect()["models"]["default"]
    assert (model["events"], model["target_sum"]) == (3000, pytest.approx(target_sum(good)))


def test_a_frozen_owner_that_wakes_cannot_roll_the_state_back(oml, broker, topic):
    name, good = topic(), events(2000)
    broker.send(name, encoded(good[:1000]))
    owner = oml.run(broker, name).until_events(1000)
    standby = standby_of(oml, broker, name, "--snapshot-every-seconds", 0.1)
    with owner.frozen():
        broker.send(name, encoded(good[1000:]))
        standby.until_events(2000).until(lambda: not standby.metric("oml_unsaved_events"))
        before = oml.inspect()["shards"]["all"]["snapshot"]
        owner.process.terminate()  # so that it tries to save as soon as it wakes
    assert owner.wait() == 0
    assert "has taken shard" in owner.log
    report = oml.inspect()
    assert report["shards"]["all"]["snapshot"] == before
    assert report["models"]["default"]["events"] == 2000


def test_a_directory_in_use_refuses_other_groups_and_replays(oml, broker, topic, tmp_path):
    name = topic()
    owner = oml.run(broker, name).until_ready()
    path = write_lines(tmp_path / "events.jsonl", events(10))
    refused = oml("replay", path, "--state", "state", status=75)
    assert f"process {owner.process.pid}" in refused.stderr
    other = oml.run(broker, name, "--group", "other")
    assert other.wait() == 75
    assert f"oml-{name}" in other.log

    owner.stop(signal.SIGKILL)
    oml("replay", path, "--state", "state")


@pytest.mark.parametrize(
    ("store", "plan"),
    [
        ("folder", ["kill in mid-save", "rollback", "sigterm", "broker restart", "join"]),
        ("s3", ["store slow", "freeze in mid-save", "store away", "kill in mid-save"]),
    ],
)
def test_models_stay_exact_through_a_short_run_of_chaos(broker, tmp_path, request, store, plan):
    server = request.getfixturevalue("object_store") if store == "s3" else None
    outcome = run_chaos(broker, server, tmp_path, len(plan), plan)
    assert outcome.problems == []
    assert outcome.models == 49


def test_every_page_and_click_counts_once_through_a_short_run_of_chaos(broker, tmp_path):
    plan = ["kill in mid-save", "freeze in mid-save", "rollback", "sigkill all"]
    outcome = run_chaos(broker, None, tmp_path, 0, plan, "search")
    assert (outcome.problems, outcome.faults) == ([], plan)
