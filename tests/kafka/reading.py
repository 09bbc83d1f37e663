"""Driving a source in process, as the loop would."""

from tools.harness import wait_for

READERS = ["kafka-python", "librdkafka"]


def read(source, count):
    """The chunks that hold the next `count` records."""
    chunks = []

    def enough():
        polled = source.poll(0.05)
        assert len(values_of(polled)) <= source.max_records
        chunks.extend(polled)
        return len(values_of(chunks)) >= count

    wait_for(enough, f"{count} records", 60)
    return chunks


def poll_until(source, condition):
    """Poll a source that has no records to give."""

    def checked():
        assert not values_of(source.poll(0.05))
        return condition()

    return wait_for(checked, seconds=60)


def until_caught_up(follower):
    polled = []

    def caught_up():
        polled.extend(latest := follower.poll(0.05))
        assert not (latest and follower.caught_up)
        return follower.caught_up

    wait_for(caught_up, "the topic's end", 60)
    return polled


def values_of(chunks):
    return [value for chunk in chunks for value in chunk.values]


def positions_of(chunks):
    return {chunk.stream: chunk.position for chunk in chunks}


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]
