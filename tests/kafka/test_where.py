"""Where reading starts, and reading several topics."""

import signal
import socket
from datetime import UTC, datetime

import pytest

from oml.config.loading import load_settings
from oml.config.settings import Settings
from oml.errors import SettingsError, StateError
from tests.kafka.reading import numbered, poll_until, positions_of, read, values_of
from tests.streams import encoded, events, target_sum, write_lines
from tools.harness import wait_for


def test_the_latest_position_is_saved_at_once_and_two_topics_feed_one_model(oml, broker, topic):
    first, second, good = topic(), topic(2), events(90)
    broker.send(first, encoded(events(50, seed=1)))
    flags = "--topic", second, "--start-from", "latest"
    service = oml.run(broker, first, *flags)
    service.until(lambda: service.metric("oml_shards"))
    service.stop(signal.SIGKILL)

    broker.send(first, encoded(good[:40]))
    broker.send(second, encoded(good[40:]), partition=1)
    service = oml.run(broker, f"{second},{first}", "--start-from", "latest").until_events(90)
    service.until(lambda: f'oml_lag{{partition="{second}:1"}} 0' in service.get("/metrics")[1])
    assert service.stop() == 0
    assert oml.inspect()["models"]["default"]["target_sum"] == pytest.approx(target_sum(good))
    assert broker.commits("oml-" + "+".join(sorted([first, second])))[1] == 50


def test_a_time_starts_each_partition_at_its_first_record_since(broker, topic, source_of):
    name, now = topic(2), int(datetime.now(UTC).timestamp())
    with broker.producer() as producer:
        for age, partition in [(300, 0), (200, 0), (100, 0), (300, 1)]:
            producer.send(name, b"%d" % age, partition=partition, timestamp_ms=(now - age) * 1000)
    moment = datetime.fromtimestamp(now - 200, UTC).isoformat()
    source = source_of(broker.address, name, start_from=moment)
    assert [at["offset"] for at in source.resumed.values()] == [1, 1]
    assert values_of(read(source, 2)) == [b"200", b"100"]
    with pytest.raises(SettingsError, match="in the future"):
        source_of(broker.address, name, start_from="2999-01-01")


def test_a_saved_position_outranks_start_from_and_so_does_an_added_partition(
    broker, topic, source_of
):
    name = topic(2)
    broker.send(name, [b"a"], partition=0)
    broker.send(name, [b"b"], partition=1)
    stream, position = min(source_of(broker.address, name).resumed.items())
    del position["leader_epoch"]  # as the first release saved it
    source = source_of(broker.address, name, {stream: position}, start_from="latest")
    assert sorted(values_of(read(source, 2))) == [b"a", b"b"]


def test_a_topic_can_be_added_but_is_not_dropped_in_silence(broker, topic, source_of, reader):
    old, new = topic(), topic()
    broker.send(old, numbered(0, 10))
    saved = positions_of(read(source_of(broker.address, old, reader=reader), 10))
    broker.send(old, numbered(10, 200))
    broker.send(new, numbered(200, 400))
    chunks = read(source_of(broker.address, f"{old},{new}", saved, reader=reader), 390)
    assert values_of(c for c in chunks if old in c.stream) == numbered(10, 200)
    assert values_of(c for c in chunks if new in c.stream) == numbered(200, 400)

    with pytest.raises(StateError, match=f"{old}.*--accept-new-topic"):
        source_of(broker.address, new, positions_of(chunks))
    source = source_of(broker.address, new, positions_of(chunks), accept_new_topic=True)
    assert source.resumed == positions_of(c for c in chunks if new in c.stream)


def test_with_a_model_per_key_a_shard_is_one_partition_of_each_topic(broker, topic, source_of):
    names = [topic(3), topic(3)]
    for name in names:
        broker.send(name, [b"event"], key=b"tenant")
    source = source_of(broker.address, ",".join(names), model_per_key=True)
    assert len(source.assigned()) == 3
    assert len({chunk.shard for chunk in read(source, 2) if chunk.values}) == 1
    poll_until(source, lambda: len(source.status().lag) == 6)

    with pytest.raises(SettingsError, match="same number of partitions"):
        source_of(broker.address, f"{names[0]},{topic(2)}", model_per_key=True)


def test_topics_and_times_as_people_write_them(tmp_path):
    (tmp_path / "oml.toml").write_text('topic = ["b", "a"]\nstart_from = 2020-01-31T14:00:00+01:00')
    settings = load_settings({}, {}, str(tmp_path / "oml.toml"))
    assert (settings.topics, settings.consumer_group) == (("a", "b"), "oml-a+b")
    assert settings.start_time() == Settings(start_from="2020-01-31 13:00").start_time()
    assert load_settings({"topic": ["b, a", "a"]}, {}).topics == ("a", "b")
    assert Settings(topic="a").consumer_group == "oml-a"
    with pytest.raises(SettingsError, match="one --topic"):
        settings.one_topic()
    with pytest.raises(SettingsError, match="earliest, latest or a time"):
        Settings(start_from="yesterday")


def test_bootstrap_addresses_that_hang_are_no_obstacle(oml, broker, topic, source_of, tmp_path):
    name = topic()
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        silent = [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]
        brokers = ",".join([*silent, broker.address])
        path = write_lines(tmp_path / "events.jsonl", events(5))
        oml("produce", path, "--brokers", brokers, "--topic", name)
        wait_for(lambda: broker.end_offset(name) == 5)
        assert len(values_of(read(source_of(brokers, name), 5))) == 5
