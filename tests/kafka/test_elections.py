"""A partition whose leaders come and go, on two further nodes beside the shared broker."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from oml.config.settings import Settings
from oml.errors import StateError
from oml.kafka.positions import Cursor, GapRules
from tests.broker import Broker
from tests.kafka.reading import READERS, numbered, poll_until, positions_of, read, values_of
from tools.harness import wait_for

NAME = f"elections-{uuid.uuid4().hex[:6]}"
BY_RACK = "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector"


@pytest.fixture
def nodes(broker, tmp_path):
    broker.commits("any")  # so that the groups' topic is not put on a node that goes away
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        further = [
            Broker(tmp_path / rack, [f"broker.rack={rack}", BY_RACK], beside=broker)
            for rack in "ab"
        ]
        yield list(pool.map(stack.enter_context, further))


def test_a_lost_leader_stops_only_its_partition_and_an_unclean_election_is_noticed(
    broker, nodes, source_of, caplog
):
    first, second = nodes

    def partition():
        with broker.admin() as admin:
            found = admin.describe_topics([NAME])[0]["partitions"]
        return next(each for each in found if each["partition_index"] == 1)

    def elected(node):
        wait_for(lambda: partition()["leader_id"] == node)

    def all_read(values, partition):
        broker.send(NAME, values, partition=partition)
        chunks = [read(source, len(values)) for source in sources]
        assert [values_of(each) for each in chunks] == [values, values]
        return positions_of(chunks[0])

    with broker.admin() as admin:
        shape = {
            "assignments": {0: [1, second.node], 1: [first.node, second.node]},
            "configs": {"unclean.leader.election.enable": "true"},
        }
        admin.create_topics({NAME: shape}, wait_for_metadata=True)
    sources = [source_of(broker.address, NAME, reader=reader) for reader in READERS]
    all_read(numbered(0, 100), partition=1)
    nearby = source_of(broker.address, NAME, reader=READERS[0], kafka_options=("client_rack=b",))
    assert values_of(read(nearby, 100)) == numbered(0, 100)
    fetching = nearby._consumer._fetcher._reader._consumer._subscription.assignment[NAME, 1]
    poll_until(nearby, lambda: fetching.preferred_read_replica() == second.node)  # a follower
    wait_for(lambda: len(partition()["isr_nodes"]) == 2)
    first.stop()  # a clean election, which loses nothing
    elected(second.node)
    saved = all_read(numbered(100, 200), partition=1)

    second.stop()
    elected(-1)
    for source in sources:
        poll_until(source, lambda source=source: source.status().offline_partitions == 1)
    poll_until(sources[0], lambda: f"No leader answers for partition 1 of {NAME!r}" in caplog.text)
    saved |= all_read([b"from the other partition"], partition=0)
    assert all(f"kafka:{NAME}:1" in source.status().behind for source in sources)
    assert [source.status().problem for source in sources] == [None, None]
    latecomer = source_of(broker.address, NAME)
    assert values_of(read(latecomer, 1)) == [b"from the other partition"]

    first.start()
    elected(first.node)
    broker.send(NAME, numbered(1000, 1150), partition=1)  # so that offset 200 exists again
    truncated = "offset 200 of partition 1 .* truncated to offset 100.*--skip-gaps"
    for source, reader in zip(sources, READERS, strict=True):
        with pytest.raises(StateError, match=truncated):
            read(source, 1)
        with pytest.raises(StateError, match=truncated):
            source_of(broker.address, NAME, saved, reader=reader)
        lenient = source_of(broker.address, NAME, saved, reader=reader, skip_gaps=True)
        assert values_of(read(lenient, 150)) == numbered(1000, 1150)
    assert values_of(read(latecomer, 250)) == numbered(0, 100) + numbered(1000, 1150)


@pytest.mark.parametrize(
    ("epoch", "end", "goes_on_at", "truncated"),
    [(5, 200, 200, False), (5, 260, 200, False), (5, 150, 150, True), (4, 260, 200, True)],
)
def test_where_a_cursor_goes_on_after_an_election(epoch, end, goes_on_at, truncated, caplog):
    cursor = Cursor("t", None, 1, 0, offset=200, leader_epoch=5)
    GapRules(Settings(skip_gaps=True)).follow_election(cursor, epoch, end)
    assert (cursor.offset, "truncated" in caplog.text) == (goes_on_at, truncated)
