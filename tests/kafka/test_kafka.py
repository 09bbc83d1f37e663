"""`oml run` on a real broker: what goes in is learned, exactly once."""

import json
import random
import signal
import subprocess
import threading
import time

import msgspec
import numpy as np
import pytest
from kafka import KafkaConsumer

from oml import OnlineMetric, load
from oml.config.settings import Settings
from oml.errors import TransientError
from oml.kafka.client import Clients
from oml.kafka.sender import Sender
from tests.broker import Broker
from tests.kafka.reading import READERS
from tests.streams import encoded, events, target_sum, write_lines
from tools.harness import OML, wait_for

BROKEN = [
    b"not json",
    b'{"x": [1], "y": [2], "d": 1}',
    b'{"x": [1,2,3,4], "y": [1,2,3,4]}',
    b"\xff",
]


def matrix_of(some):
    metric = OnlineMetric(len(some[0]["x"]))
    metric.learn_pairs(*([event[name] for event in some] for name in "xyd"))
    return metric.get_mahalanobis_matrix()


def test_every_partition_and_codec_is_learned_and_bad_records_are_kept(oml, broker, topic):
    name, good = topic(3), events(5000)
    for index, codec in enumerate([None, "gzip", "snappy", "lz4", "zstd"]):
        broker.send(name, encoded(good[index::5]), partition=index % 3, compression_type=codec)
    service = oml.run(broker, name, "--regret-every-seconds", 0.1).until_events(5000)
    broker.send(name, [*BROKEN, None], key=b"k")
    service.until(lambda: service.metric("oml_records_total") == 5005)
    service.until(lambda: service.metric("oml_regret_events") == 5000)

    assert service.get("/livez")[0] == service.get("/readyz")[0] == 200
    assert service.metric("oml_events_total") == 5000
    assert service.metric("oml_rejected_total", reason="malformed") == 2
    assert 0 < service.metric("oml_loss_total") < service.metric("oml_baseline_loss_total")
    assert service.metric("oml_regret", bound="lower") == service.metric(
        "oml_regret", bound="upper"
    )
    assert service.metric("oml_lag") == 0
    assert service.stop() == 0

    report = oml.inspect()
    assert (report["records"], report["rejected"], report["skipped"]) == (5005, 4, 1)
    assert report["models"]["default"]["events"] == 5000
    assert report["models"]["default"]["target_sum"] == pytest.approx(target_sum(good), rel=1e-12)
    letters = [json.loads(line) for line in oml("dead-letters", "state").stdout.splitlines()]
    assert [letter.get("value") for letter in letters] == [*map(bytes.decode, BROKEN[:3]), None]
    assert sum(broker.commits(f"oml-{name}").values()) == 5005


@pytest.mark.parametrize(("partitions", "flags"), [(1, ["--no-refit"]), (3, [])])
def test_sigkill_in_mid_stream_loses_and_repeats_nothing(
    oml, broker, topic, tmp_path, partitions, flags
):
    name, good, rng = topic(partitions), events(16_000), random.Random(partitions)
    flags = [*flags, "--snapshot-every-events", 700]
    for start, reader in zip(range(0, 16_000, 4000), 2 * READERS, strict=True):
        service = oml.run(broker, name, *flags, "--reader", reader).until_ready()
        service.until(lambda service=service: service.metric("oml_shards"))

        def trickle(start=start):
            with broker.producer() as producer:
                for index, value in enumerate(encoded(good[start : start + 4000])):
                    producer.send(name, value)
                    time.sleep(0.02 * (index % 100 == 0))

        feeder = threading.Thread(target=trickle)
        feeder.start()
        service.until_events(start + rng.randint(1000, 2500))
        assert service.stop(signal.SIGKILL) == -signal.SIGKILL
        feeder.join()
    assert oml.run(broker, name, *flags).until_events(16_000).stop(signal.SIGINT) == 0

    model = oml.inspect()["models"]["default"]
    assert model["events"] == 16_000
    assert model["target_sum"] == pytest.approx(target_sum(good), rel=1e-12)
    if partitions == 1:
        found = load(tmp_path / "state").get_mahalanobis_matrix()
        np.testing.assert_allclose(found, matrix_of(good), rtol=1e-9)


def test_produce_writes_every_format_and_one_topic_holds_them_all(oml, broker, topic, tmp_path):
    name, good = topic(), events(900)
    for event in good:  # so that float32 holds them exactly
        event["x"], event["y"] = (np.float32(event[point]).tolist() for point in "xy")
    for part, form in enumerate(["json", "msgpack", "msgpack-raw"]):
        path = write_lines(tmp_path / form, [*good[300 * part :][:300], {"x": "broken"}])
        flags = "--format", form, "--events-per-message", 100
        oml("produce", path, "--brokers", broker.address, "--topic", name, *flags)
    service = oml.run(broker, name, "--no-refit").until_events(900)
    service.until(lambda: service.metric("oml_rejected_total") == 3)
    assert service.stop() == 0

    assert oml.inspect()["records"] == 12
    found = load(tmp_path / "state").get_mahalanobis_matrix()
    np.testing.assert_allclose(found, matrix_of(good), rtol=1e-9)


def test_produce_creates_a_topic_and_names_what_is_too_large(oml, broker, tmp_path):
    huge = {"x": [0.123456789] * 60_000, "y": [0.123456789] * 60_000, "d": 1}
    path = write_lines(tmp_path / "events.jsonl", [*events(3), huge, *events(3)])
    where = "--brokers", broker.address, "--topic", "made-by-produce"
    done = oml("produce", path, *where, "--partitions", 2, status=4)
    assert "Sent 6 records" in done.stdout
    assert "events.jsonl line 4" in done.stderr
    with broker.admin() as admin:
        assert len(admin.describe_topics(["made-by-produce"])[0]["partitions"]) == 2


@pytest.mark.parametrize("per_message", [1, 1000])
def test_produce_keeps_to_a_topics_own_limit_and_goes_on(oml, broker, topic, tmp_path, per_message):
    name, good = topic(max_message_bytes="10000"), events(6000)
    large = good[0] | {"note": "x" * 12_000}
    path = write_lines(tmp_path / "events.jsonl", [*good[:10], large, *good[10:]])
    flags = "--brokers", broker.address, "--topic", name, "--events-per-message", per_message
    assert "1 messages were too large" in oml("produce", path, *flags, status=4).stderr
    assert oml.run(broker, name).until_events(6000).stop() == 0
    assert oml.inspect()["models"]["default"]["target_sum"] == pytest.approx(target_sum(good))


def test_an_interrupted_produce_says_how_far_it_got(broker, topic):
    name = topic()
    command = [*OML, "produce", "-", "--brokers", broker.address, "--topic", name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as produce:
        produce.stdin.write(b"\n".join(encoded(events(100))) + b"\n")
        produce.stdin.flush()
        wait_for(lambda: broker.end_offset(name) == 100)
        produce.terminate()
        assert produce.wait() == 75
        assert b"Stopped early, after the first 100 records" in produce.stderr.read()


def test_a_sender_closes_when_its_broker_is_gone(tmp_path):
    with Broker(tmp_path / "kafka") as broker:
        broker.create_topic("letters")
        before = set(threading.enumerate())
        sender = Sender(Clients(Settings(brokers=broker.address)), "letters", 1)
        sender.send(b"first", None, None)
        sender.flush()
    sender.send(b"second", None, None)
    with pytest.raises(TransientError):
        sender.flush()
    sender.close()
    wait_for(lambda: set(threading.enumerate()) <= before, "its threads to end", 20)


def test_dead_letters_go_to_a_topic_and_can_be_mended_and_sent_again(oml, broker, topic, tmp_path):
    name, letters, good = topic(), topic(), events(3)
    bad = good[1] | {"d": -5}
    broker.send(name, [json.dumps([good[0], bad, good[2]]).encode()], key=b"tenant")
    service = oml.run(broker, name, "--dead-letter-topic", letters).until_events(2)

    where = "--brokers", broker.address
    listed = wait_for(lambda: oml("dead-letters", *where, "--dead-letter-topic", letters).stdout)
    letter = json.loads(listed)
    assert (letter["reason"], letter["key"], letter["element"]) == ("negative_target", "tenant", 1)
    consumer = KafkaConsumer(
        letters, bootstrap_servers=broker.address, auto_offset_reset="earliest"
    )
    with consumer:
        assert msgspec.json.decode(next(consumer).value) == bad

    (tmp_path / "mended").write_text(json.dumps(letter | {"value": json.dumps(good[1])}))
    oml("dead-letters", "mended", "--resend", *where, "--topic", name)
    assert service.until_events(3).stop() == 0
    assert oml.inspect()["models"]["default"]["target_sum"] == pytest.approx(target_sum(good))
    assert not (tmp_path / "state" / "dead-letters").exists()


def test_a_static_member_does_everything_with_kafka_python_alone(oml, broker, topic, tmp_path):
    name, letters, models = topic(), topic(), topic()
    (tmp_path / "without").mkdir()
    (tmp_path / "without/confluent_kafka.py").write_text("raise ImportError('not installed')")
    env = {"PYTHONPATH": str(tmp_path / "without"), "OML_KAFKA_OPTIONS": "group_instance_id=pod-0"}
    where = "--brokers", broker.address
    path = write_lines(tmp_path / "events.jsonl", [{"x": "broken"}, *events(50)])
    oml("produce", path, *where, "--topic", name, env=env)
    outputs = "--dead-letter-topic", letters, "--model-topic", models
    service = oml.run(broker, name, *outputs, env=env).until_events(50)
    assert service.stop() == 0
    assert "with kafka-python" in service.log
    assert broker.end_offset(models) > 0
    assert "broken" in oml("dead-letters", *where, *outputs[:2], env=env).stdout


def test_dead_letters_fall_back_to_the_directory_when_their_topic_is_missing(oml, broker, topic):
    name = topic()
    broker.send(name, [b"broken", *encoded(events(1))])
    service = oml.run(broker, name, "--dead-letter-topic", "never-created").until_events(1)
    assert service.stop() == 0
    assert json.loads(oml("dead-letters", "state").stdout)["value"] == "broken"


def test_a_replay_warms_up_the_model_that_the_service_continues(oml, broker, topic, tmp_path):
    name, good = topic(), events(600)
    oml("replay", write_lines(tmp_path / "old.jsonl", good[:400]), "--state", "state", "--no-refit")
    broker.send(name, encoded(good[400:]))
    assert oml.run(broker, name, "--no-refit").until_events(600).stop() == 0
    found = load(tmp_path / "state").get_mahalanobis_matrix()
    np.testing.assert_allclose(found, matrix_of(good), rtol=1e-9)

    snapshots = oml.inspect()["shards"]["all"]["snapshots"]
    replayed = next(each["id"] for each in snapshots if each["events"] == 400)
    oml("rollback", "state", "--to", replayed)
    assert oml.run(broker, name, "--no-refit").until_events(600).stop() == 0
    assert oml.inspect()["models"]["default"]["target_sum"] == pytest.approx(target_sum(good))


def test_rollback_relearns_or_skips_under_a_running_service(oml, broker, topic):
    name, good, poison = topic(), events(1000), events(500, seed=1)
    flags = "--no-refit", "--snapshot-every-seconds", 0.2, "--snapshot-keep", 100
    service = oml.run(broker, name, *flags)

    def learn(some, total):
        broker.send(name, encoded(some))
        service.until_events(total).until(lambda: not service.metric("oml_unsaved_events"))

    learn(good[:500], 500)
    clean = oml.inspect()["shards"]["all"]["snapshot"]
    learn(poison, 1000)
    assert "undoing 500 events" in oml("rollback", "state", "--to", clean).stdout
    service.until(lambda: service.metric("oml_events_total") == 1500)
    service.until(lambda: not service.metric("oml_unsaved_events"))
    assert oml.inspect()["models"]["default"]["events"] == 1000

    broker.delete_before(name, 700)
    assert "--skip" in oml("rollback", "state", "--to", clean, status=3).stderr
    oml("rollback", "state", "--to", clean, "--skip")
    service.until(lambda: service.metric("oml_takeovers_total") == 3)
    learn(good[500:], 1000)
    assert service.stop() == 0
    assert oml.inspect()["models"]["default"]["target_sum"] == pytest.approx(target_sum(good))
