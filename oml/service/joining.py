"""The loop's side of the join: which streams hold pages back, and when closed pages are learned.

A stream holds them back while it has a backlog, and for a few seconds after each of its records.
Those are seconds of reading: none pass while the broker is away or the process is frozen.
"""

import logging
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from oml.clock import Clock
from oml.config.settings import Settings
from oml.events.batch import Batch
from oml.features.vectors import Vectors
from oml.join.join import BUDGET, Rules, is_for_join
from oml.join.splits import Splits
from oml.service.backlog import in_turns
from oml.service.ownership import Ownership
from oml.service.shard import Shard
from oml.sources.base import Source
from oml.sources.chunk import Chunk

log = logging.getLogger(__name__)

_IDLE_SECONDS = 10.0
_LONGEST_TICK = 0.5
_ALIGN_SECONDS = 1.0


@dataclass
class _Heard:
    """When a shard's records came."""

    woke: float
    """The first after a silence. Streams that have not spoken yet get the time to."""
    last: float
    streams: dict[str, float] = field(default_factory=dict)


class Joining:
    def __init__(
        self,
        settings: Settings,
        source: Source,
        ownership: Ownership,
        vectors: Vectors | None,
        clock: Clock,
    ) -> None:
        self._settings, self._source, self._ownership = settings, source, ownership
        self._clock, self._idle = clock, min(_IDLE_SECONDS, 2 * settings.join_seconds)
        self._heard: WeakKeyDictionary[Shard, _Heard] = WeakKeyDictionary()
        self._now, self._ticked, self._aligned = 0.0, clock.monotonic(), 0.0
        self._vectors, self._said_early, self._splits = vectors, False, Splits()

    @property
    def rules(self) -> Rules:
        budget = BUDGET // max(len(self._ownership.shards), 1)
        return Rules(self._settings.join_seconds, budget, self._settings.model_per_key)

    @property
    def is_busy(self) -> bool:
        """Whether closed pages wait to be learned."""
        return any(len(shard.state.inputs.closed) for shard in self._ownership.shards.values())

    def add(self, shard: Shard, batch: Batch, chunk: Chunk) -> Batch:
        """What there is to learn now."""
        if not is_for_join(batch).any():
            return batch
        inputs = shard.state.inputs
        early = inputs.join.closed_early
        if self._source.is_live:
            heard = self._heard_of(shard)
            if self._now - heard.last >= self._idle:
                heard.woke = self._now
            heard.last = heard.streams[chunk.stream] = self._now
            out = inputs.join.add(
                batch, self.rules, chunk.stream, self._holding(shard, chunk.behind)
            )
        else:
            out = inputs.join.add(batch, self.rules)
        if inputs.join.closed_early > early and not self._said_early:
            self._said_early = True
            log.warning(
                "The join's memory is full, so pages close early and may miss clicks. %s",
                "A shorter --join-seconds, or more instances with a model per key, leave it room."
                if self._source.is_live
                else "Sort the log by time, or replay the clicks before the pages.",
            )
        if self._splits.have_begun(batch, out):
            log.warning(
                "Rows come for pages that have closed, so those pages are learned in pieces. Sort "
                "the log by page or by time, or give a longer --join-seconds."
            )
        # A jump in time can close far more pages than a turn has room for.
        turn = len(next(in_turns(out, self._vectors), ()))
        if len(inputs.closed) or len(out) > max(2 * len(batch), turn):
            is_page = out.record < 0
            inputs.closed, out = Batch.concat([inputs.closed, out[is_page]]), out[~is_page]
        return out

    def closed_pages(self) -> tuple[Shard, Batch] | None:
        """A turn's worth of those that wait to be learned. They go before anything new."""
        for shard in list(self._ownership.shards.values()):
            if len(closed := shard.state.inputs.closed):
                pages = next(in_turns(closed, self._vectors))
                shard.state.inputs.closed = Batch.concat([closed[len(pages) :]])
                return shard, pages
        return None

    def tick(self, behind: frozenset[str], *, reading: bool) -> None:
        """Close what only the passing of time closes. `behind` holds the streams with a backlog."""
        before, self._ticked = self._ticked, self._clock.monotonic()
        if not (reading and self._source.is_live):
            return
        self._now += min(self._ticked - before, _LONGEST_TICK)
        shards = [
            shard
            for shard in self._ownership.shards.values()
            if shard.state.inputs.join.nbytes and not shard.state.inputs.provisional
        ]
        for shard in shards:
            self._close(shard, behind & shard.state.positions.keys())
        if self._now - self._aligned >= _ALIGN_SECONDS:
            self._aligned = self._now
            self._source.pause([each for shard in shards for each in self._ahead(shard, behind)])

    def _close(self, shard: Shard, behind: frozenset[str]) -> None:
        heard, inputs, rules = self._heard_of(shard), shard.state.inputs, self.rules
        size = inputs.join.nbytes
        if behind:
            heard.last = self._now
        if self._now - heard.last >= rules.seconds + self._idle:  # no later time is going to come
            pages = inputs.join.flush(rules)
        else:
            pages = inputs.join.advance(rules, self._holding(shard, behind))
        if inputs.join.nbytes != size:
            inputs.closed = Batch.concat([inputs.closed, pages])
            self._ownership.changed(shard)

    def _heard_of(self, shard: Shard) -> _Heard:
        return self._heard.setdefault(shard, _Heard(self._now, self._now))

    def _holding(self, shard: Shard, behind: frozenset[str]) -> set[str]:
        heard, since = self._heard_of(shard), self._now - self._idle
        lately = {stream for stream, at in heard.streams.items() if at > since}
        return lately | behind | set(shard.state.positions if heard.woke > since else ())

    def _ahead(self, shard: Shard, behind: frozenset[str]) -> list[str]:
        """Streams that would fill the join while a slower one works off its backlog."""
        join, rules = shard.state.inputs.join, self.rules
        time_of = join.watermark.time_of
        slowest = min(map(time_of, behind & shard.state.positions.keys()), default=np.inf)
        if join.nbytes < rules.budget / 2:
            return []
        return [each for each in shard.state.positions if time_of(each) > slowest + rules.seconds]
