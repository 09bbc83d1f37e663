"""`oml forget`."""

import time
from contextlib import closing

from oml.errors import StateError
from oml.export.load import available
from oml.storage.epochs import Epoch, amend, highest_epoch
from oml.storage.presence import VISITOR, Presence, announce
from oml.storage.requests import ask_to_forget
from oml.storage.saved import SavedShard, copies_in, saved_shards
from oml.storage.shard import Checkpoint

_OWNER_SECONDS = 20.0
"""How long a shard's owner gets. After that the shard is taken from it, as by a rollback."""


def forget_model(state: str, model: str) -> None:
    shards = saved_shards(state)
    newest = [shard.newest() for shard in shards]
    if model not in (copies := copies_in(newest)):
        raise StateError(f"{state} has saved no model {model!r}. {available(copies)}")
    with closing(announce(shards[0].store, VISITOR, shareable=True)) as presence:
        # A replay's shard sorts first, so no partition can take the model from it afterwards.
        for shard, snapshot in zip(shards, newest, strict=True):
            if model in snapshot.summaries and not _owner_forgets(shard, model, presence):
                amend(shard, presence.id, lambda saved: _without(saved, model))
    print(f"Forgot model {model!r}. If its events go on, it starts again from nothing.")


def _owner_forgets(shard: SavedShard, model: str, presence: Presence) -> bool:
    """The owner loses none of its unsaved work that way, and does not have to load again."""
    if Epoch(shard, highest_epoch(shard)).owner() not in presence.others():
        return False
    request = ask_to_forget(shard.store, shard.name, model)
    deadline = time.monotonic() + _OWNER_SECONDS
    try:
        while time.monotonic() < deadline:
            time.sleep(0.2)
            if all(entry.name != request for entry in shard.store.entries("requests")):
                return True
    finally:
        shard.store.delete([request])
    return False


def _without(shard: SavedShard, model: str) -> Checkpoint:
    checkpoint = shard.newest().checkpoint()
    checkpoint.kept.pop(model, None)
    checkpoint.rest.rejected_keys.pop(model)
    return checkpoint
