"""Where state is kept, and how much of it."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from oml.config.declare import CONSUMER, STATE, Amount, Count, Group, Text, Topic, setting
from oml.errors import SettingsError


# fmt: off
@dataclass(frozen=True, kw_only=True)
class StateSettings(Group):
    state: Text | None = setting(
        STATE, None, "A directory, or s3://, gs:// or az://BUCKET/PREFIX. One group shares it.")
    snapshot_every_seconds: Amount = setting(
        STATE, 30.0, "Save this long after the first unsaved record.")
    snapshot_every_events: Count = setting(
        STATE, 1_000_000, "Save after this many events.")
    snapshot_keep: Annotated[int, Meta(ge=2, le=100_000)] = setting(
        STATE, 5, "Keep this many of the newest snapshots.")
    snapshot_keep_hours: Annotated[int, Meta(ge=0, le=100_000)] = setting(
        STATE, 24, "Also keep the first snapshot of each of this many recent hours.")
    dead_letter_mb: Amount = setting(
        STATE, 64.0, "The cap on dead letters; with a model per key, on each partition's.")
    max_models: Count = setting(
        STATE, 2000, "Reject events with a new key once an instance has this many models.")
    max_memory_mb: Amount = setting(
        STATE, 4096.0, "Reject events with a new key while the models hold this much.")
    forget_idle_hours: Amount | None = setting(
        CONSUMER, None, "With a model per key, remove a model that has had no event for this long.")
    model_topic: Topic | None = setting(
        CONSUMER, None, "Publish each saved metric to this compacted topic, keyed by its name.")
    # fmt: on

    def check(self) -> None:
        given = vars(self)
        if self.forget_idle_hours and not given["model_per_key"]:
            raise SettingsError("--forget-idle-hours needs --model-per-key.")
        others = [*(given["topic"] or "").split(","), given["dead_letter_topic"]]
        if self.model_topic and self.model_topic in others:
            raise SettingsError("--model-topic must differ from --topic and --dead-letter-topic.")
