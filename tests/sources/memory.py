"""A topic in memory, for tests of the loop that need no broker."""

from oml.sources.base import Source, SourceStatus
from oml.sources.chunk import WHOLE, Chunk


class MemoryTopic:
    def __init__(self, partitions=1):
        self.partitions = [[] for _ in range(partitions)]
        self.commits = {}

    def send(self, values, key=None, partition=0):
        self.partitions[partition] += [(key, value) for value in values]


class MemorySource(Source):
    """One member of a group. A test rebalances by setting `held`."""

    is_live = is_shared = True

    def __init__(self, topic, clock, model_per_key=False):
        self.topic, self._clock, self._by_partition = topic, clock, model_per_key
        self.held = set(range(len(topic.partitions)))
        self._offsets, self._paused = {}, set()

    def assigned(self):
        if self._by_partition:
            return frozenset(map(self._shard, self.held))
        return frozenset({WHOLE} if 0 in self.held else ())

    def resume(self, shard, positions):
        kept = dict(positions)
        for partition in self._partitions_of(shard):
            position = kept.setdefault(f"memory:{partition}", {"offset": 0})
            self._offsets[partition] = position["offset"]
        return kept

    def release(self, shard, *, fenced=False):
        for partition in self._partitions_of(shard):
            self._offsets.pop(partition, None)
            if fenced:
                self.held.discard(partition)

    def poll(self, timeout):
        chunks, room = [], self.max_records
        for partition, first in self._offsets.items():
            records = self.topic.partitions[partition][first : first + room]
            if records and f"memory:{partition}" not in self._paused:
                room -= len(records)
                end = self._offsets[partition] = first + len(records)
                chunks.append(
                    Chunk(
                        stream=f"memory:{partition}",
                        origin=f"memory partition {partition} offset",
                        values=[value for _, value in records],
                        offsets=range(first, end),
                        position={"offset": end},
                        keys=[key for key, _ in records],
                        shard=self._shard(partition),
                        behind=self._behind(self._shard(partition)),
                        position_after=lambda count, first=first: {"offset": first + count},
                    )
                )
        if not chunks:
            self._clock.sleep(timeout)
        return chunks

    def pause(self, streams):
        self._paused = set(streams)

    def status(self, held=()):
        return SourceStatus(behind=self._behind() | {chunk.stream for chunk in held})

    def _behind(self, shard=None):
        return frozenset(
            f"memory:{partition}"
            for partition, offset in self._offsets.items()
            if offset < len(self.topic.partitions[partition])
            and shard in (None, self._shard(partition))
        )

    def commit(self, positions):
        for stream, at in positions.items():
            if stream.startswith("memory:"):
                self.topic.commits[int(stream.removeprefix("memory:"))] = at["offset"]

    def _shard(self, partition):
        return f"partition-{partition:04}" if self._by_partition else WHOLE

    def _partitions_of(self, shard):
        return [p for p in range(len(self.topic.partitions)) if self._shard(p) == shard]
