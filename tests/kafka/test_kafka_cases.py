"""What a topic can do to its reader, and what the reader says and does about it."""

import socket

import pytest
from kafka import KafkaConsumer, TopicPartition

from oml.config.settings import Settings
from oml.kafka.client import Clients
from oml.kafka.compacted import Follower
from tests.broker import Broker
from tests.kafka.reading import until_caught_up, values_of
from tests.streams import encoded, events, target_sum
from tools.harness import wait_for


def test_a_retention_gap_stops_the_start_unless_skipping_is_allowed(oml, broker, topic):
    name, good = topic(), encoded(events(300))
    broker.send(name, good[:100])
    assert oml.run(broker, name).until_events(100).stop() == 0
    broker.send(name, good[100:])
    broker.delete_before(name, 250)

    refused = oml.run(broker, name)
    assert refused.wait() == 3
    assert "offsets 100 to 249" in refused.log
    assert "--skip-gaps" in refused.log

    service = oml.run(broker, name, "--skip-gaps").until_events(150)
    assert service.metric("oml_gap_offsets_total") == 150
    assert service.stop() == 0
    assert oml.inspect()["shards"]["all"]["positions"][f"kafka:{name}:0"]["skipped"] == 150


@pytest.mark.parametrize("allowed", [False, True])
def test_a_gap_that_opens_under_a_paused_service(oml, broker, topic, allowed):
    name, good = topic(), encoded(events(300))
    broker.send(name, good[:100])
    flags = "--session-timeout-seconds", 60, *["--skip-gaps"] * allowed
    service = oml.run(broker, name, *flags).until_events(100)
    with service.frozen():
        broker.send(name, good[100:101])  # a fetch that was waiting may still bring this one
        broker.send(name, good[101:])
        broker.delete_before(name, 250)
    if allowed:
        service.until_events(150)
        assert service.metric("oml_gap_offsets_total") + service.metric("oml_events_total") == 300
    else:
        assert service.wait() == 3
        assert "Retention removed" in service.log
        assert oml.inspect()["models"]["default"]["events"] in (100, 101)


def test_what_a_paused_service_has_not_learned_is_lag(oml, broker, topic):
    name, framed = topic(), b"\0\0\0\0\1{}"
    broker.send(name, [framed, *encoded(events(28))])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        registry = f"http://127.0.0.1:{closed.getsockname()[1]}"
        service = oml.run(broker, name, "--schema-registry", registry)
        service.until(lambda: "Paused" in service.get("/readyz")[1])
        broker.send(name, encoded(events(5000)))
        service.until(lambda: service.metric("oml_lag") == 5029)


def recreate(broker, name, values, noticed=lambda: True):
    with broker.admin() as admin:
        admin.delete_topics([name])
        wait_for(lambda: name not in admin.list_topics() and noticed())
    broker.create_topic(name)  # fails if a client has had it created automatically
    broker.send(name, values)


def test_a_recreated_topic_is_noticed_although_its_offsets_look_valid(oml, broker, topic):
    name, old, new = topic(), events(100), events(300, seed=1)
    broker.send(name, encoded(old))
    service = oml.run(broker, name, "--session-timeout-seconds", 60).until_events(100)
    with service.frozen():
        recreate(broker, name, encoded(new))
    assert service.wait() == 3
    assert "deleted and created again" in service.log
    assert oml.inspect()["models"]["default"]["events"] == 100

    refused = oml.run(broker, name)
    assert refused.wait() == 3
    assert "--accept-new-topic" in refused.log

    service = oml.run(broker, name, "--accept-new-topic").until_events(400)
    recreate(broker, name, encoded(old), lambda: "does not exist" in service.get("/readyz")[1])
    assert service.until_events(500).stop() == 0
    expected = target_sum(old + new + old)
    assert oml.inspect()["models"]["default"]["target_sum"] == pytest.approx(expected)


def add_partitions(broker, name, total):
    with broker.admin() as admin:
        admin.create_partitions({name: total})
        wait_for(lambda: len(admin.describe_topics([name])[0]["partitions"]) == total)


def test_one_model_reads_added_partitions_from_their_start(oml, broker, topic):
    name = topic()
    broker.send(name, encoded(events(100)))
    service = oml.run(broker, name).until_events(100)
    add_partitions(broker, name, 3)
    broker.send(name, encoded(events(50)), partition=2)
    assert service.until_events(150).stop() == 0
    assert len(oml.inspect()["shards"]["all"]["positions"]) == 3


def test_added_partitions_stop_a_model_per_key_until_accepted(oml, broker, topic):
    name = topic()
    broker.send(name, encoded(events(100)), key=b"a")
    service = oml.run(broker, name, "--model-per-key").until_events(100)
    add_partitions(broker, name, 2)
    assert service.wait() == 3
    assert "--accept-new-partitions" in service.log

    broker.send(name, encoded(events(30)), key=b"a", partition=1)
    service = oml.run(broker, name, "--model-per-key", "--accept-new-partitions")
    service.until(lambda: service.metric("oml_split_keys") == 1)
    assert "is in both" in service.log
    assert service.stop() == 0
    report = oml.inspect()
    assert report["models"]["a"]["events"] == 100
    assert report["split_keys"] == {"a": {"partition-0000": 100, "partition-0001": 30}}
    assert oml.run(broker, name, "--model-per-key").until_events(100).stop() == 0


def test_aborted_transactions_are_not_learned_and_markers_are_not_lag(oml, broker, topic):
    name, kept = topic(), events(200)
    parts = [(kept[:100], True), (events(70, seed=1), False), (kept[100:], True)]
    broker.transact(name, [(encoded(some), commit) for some, commit in parts])
    service = oml.run(broker, name, "--snapshot-every-seconds", 0.1).until_events(200)
    service.until(lambda: broker.commits(f"oml-{name}") == {0: 273})
    assert service.metric("oml_lag") == 0
    assert service.stop() == 0
    assert oml.inspect()["models"]["default"]["target_sum"] == pytest.approx(target_sum(kept))


def test_a_compacted_topic_is_read_across_its_holes(oml, broker, topic):
    name = topic(cleanup_policy="compact", segment_ms="100", min_cleanable_dirty_ratio="0.01")
    good = encoded(events(100))
    broker.send(name, good[:10], key=b"same")
    assert oml.run(broker, name).until_events(10).stop() == 0
    broker.send(name, good[10:], key=b"same")

    def remaining():
        broker.send(name, [b""], key=b"roll the segment")
        at = TopicPartition(name, 0)
        with KafkaConsumer(bootstrap_servers=broker.address) as consumer:
            consumer.assign([at])
            consumer.seek(at, 0)
            return next(consumer).offset == 99

    wait_for(remaining, "compaction")
    assert oml.run(broker, name).until_events(11).stop() == 0
    assert oml.inspect()["models"]["default"]["events"] == 11


def test_commits_without_a_snapshot_are_refused_every_time(oml, broker, topic):
    name = topic()
    broker.send(name, encoded(events(100)))
    assert oml.run(broker, name).until_events(100).stop() == 0
    for _ in range(2):
        refused = oml.run(broker, name, state="not-shared")
        assert refused.wait() == 3
        assert "--start-empty" in refused.log
    assert oml.run(broker, name, "--start-empty", state="not-shared").until_events(100).stop() == 0


def test_the_service_waits_for_its_broker_and_topic_and_outlives_a_restart(oml, tmp_path):
    good = encoded(events(200))
    with Broker(tmp_path / "kafka") as broker:
        broker.stop()
        service = oml.run(broker, "late")
        service.until(lambda: "No answer from Kafka" in service.get("/readyz")[1])
        assert service.get("/livez")[0] == 200
        broker.start()
        service.until(lambda: "does not exist" in service.get("/readyz")[1])
        broker.create_topic("late")
        broker.send("late", good[:100])
        service.until_events(100).until_ready()
        follower = Follower(Clients(Settings(brokers=broker.address)), "late")
        assert values_of(until_caught_up(follower)) == good[:100]

        broker.stop()
        follower.catch_up()
        assert (follower.poll(0), follower.caught_up) == ([], False)
        assert "No answer from Kafka" in follower.problem
        service.until(lambda: service.get("/readyz")[0] == 503)
        assert (service.get("/livez")[0], service.metric("oml_broker_up")) == (200, 0)
        broker.start()
        broker.send("late", good[100:])
        service.until_events(200)
        assert values_of(until_caught_up(follower)) == good[100:]
        follower.close()
    assert service.stop() == 0
    assert oml.inspect()["models"]["default"]["events"] == 200
