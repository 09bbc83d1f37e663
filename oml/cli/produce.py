"""`oml produce`: a file's events to a topic."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

from oml.cli.files import progress_of
from oml.config.settings import Settings
from oml.errors import InputError, TransientError
from oml.events.batch import Batch
from oml.events.clicks import Clicks
from oml.events.decode import Decoder
from oml.events.mapping import Mapping
from oml.events.serialize import Format, join, serialize
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.sender import Sender
from oml.service.stop import Stop
from oml.sources.base import WHOLE, Chunk
from oml.sources.files import FileSource

log = logging.getLogger(__name__)

_LIST_SHARE = 0.85  # of the limit for one message; the rest is for its key and framing
_FAULTS_LOGGED = 10

_Record = tuple[int, bytes | None, bytes | None]
"""One that is to be sent: its index, its message if it is an event, and its key."""


def produce_file(
    path: str, settings: Settings, form: Format, per_message: int, partitions: int | None
) -> None:
    clients, topic = Clients(settings), settings.one_topic()
    source, stop = FileSource(path, settings, alone=False), Stop().on_signals()
    source.resume(WHOLE, {})
    if partitions:
        with closing(Cluster(clients)) as cluster:
            cluster.create_if_missing(topic, partitions)
    mapping = Mapping.from_settings(settings, file=True)
    decoder, clicks = Decoder(mapping, settings.max_message_bytes), Clicks()
    events = confirmed = broken = 0
    with (
        closing(source),
        closing(Sender(clients, topic, create=True)) as sender,
        progress_of(source, settings) as show,
    ):
        room = _LIST_SHARE * min(sender.max_bytes, settings.max_message_bytes)
        try:
            while not source.finished and not stop.requested:
                for chunk in source.poll(0.1):
                    for index, (_, why) in chunk.faults.items():
                        if (broken := broken + 1) <= _FAULTS_LOGGED:
                            log.warning("%s %d: %s", chunk.origin, chunk.offsets[index], why)
                    sender.too_large += [_place(chunk, i) for i in chunk.faults if _cut(chunk, i)]
                    batch = decoder.decode(chunk.values, chunk.table, chunk.faults, chunk.keys)
                    batch = clicks.settle(batch, settings.clicked_as)
                    as_written = not (chunk.table or settings.clicked_as)
                    records = list(_records(chunk, batch, mapping, form, as_written))
                    for key, value, first in _messages(chunk, records, form, per_message, room):
                        sender.send(value, key, _place(chunk, first))
                    events += len(records) + sum(_cut(chunk, i) for i in chunk.faults)
                sender.flush()
                confirmed = events
                show(events)
        except TransientError as error:
            raise TransientError(
                f"The first {confirmed:,} records reached {topic!r}; later ones may not have. "
                f"{error} If the topic is missing, --partitions creates it."
            ) from None
    print(f"Sent {events - len(sender.too_large):,} records to {topic!r}.")
    if broken:
        print(f"{broken:,} are not events. The service will keep them as dead letters.")
    if sender.too_large:
        raise InputError(
            f"{len(sender.too_large):,} messages were too large, first {sender.too_large[0]}. "
            "The limits are --max-message-bytes and the topic's max.message.bytes."
        )
    if not source.finished:
        raise TransientError(
            f"Stopped early, after the first {events:,} records. Sending the whole file again "
            "would repeat those."
        )
    if not events:
        raise InputError(f"{path!r} holds no events.")


def _records(
    chunk: Chunk, batch: Batch, mapping: Mapping, form: Format, as_written: bool
) -> Iterator[_Record]:
    messages = serialize(batch, form, mapping, chunk.values if as_written else None)
    keys = dict(zip(batch.record.tolist(), batch.column("key"), strict=True))
    for index, message in enumerate(messages):
        if message != b"" and not _cut(chunk, index):
            yield index, message, keys[index]


def _messages(
    chunk: Chunk, records: list[_Record], form: Format, most: int, room: float
) -> Iterator[tuple[bytes | None, bytes, int]]:
    """Key, value and first record of each message. Each key's events keep their order."""
    by_key = defaultdict(list)
    for index, event, key in records:
        by_key[key].append((index, event))
    for key, own in by_key.items():
        events: list[bytes] = []
        first = size = 0
        for index, event in own:
            if events and (not event or len(events) == most or size + len(event) > room):
                yield key, join(events, form), first
                events = []
            if not event:
                yield key, chunk.values[index] or b"", index
                continue
            first, size = (first, size + len(event)) if events else (index, len(event))
            events.append(event)
        if events:
            yield key, join(events, form), first


def _cut(chunk: Chunk, index: int) -> bool:
    return index in chunk.faults and chunk.faults[index][0] == "too_large"


def _place(chunk: Chunk, index: int) -> str:
    return f"{chunk.origin} {chunk.offsets[index]}"
