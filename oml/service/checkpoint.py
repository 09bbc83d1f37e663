"""Making a moment of a shard durable, in the one order that a crash cannot spoil."""

import logging
from dataclasses import dataclass

from oml.config.settings import Settings
from oml.service.rejects import Rejects
from oml.sources.base import Source
from oml.storage.epochs import Epoch
from oml.storage.shard import ShardState

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoints:
    settings: Settings
    source: Source
    rejects: Rejects

    def commit(self, epoch: Epoch, state: ShardState) -> None:
        """Raises Fenced, or an OSError after which the older snapshots stand."""
        self.rejects.flush(epoch.shard.name)  # first: a restart will not meet these records again
        epoch.save(state)
        self.source.commit(state.positions)
        try:
            epoch.prune(self.settings.snapshot_keep, self.settings.snapshot_keep_hours)
        except OSError as error:
            log.warning("Cannot remove old snapshots of %s: %s", epoch.shard.name, error)
