"""Every setting, once: its type, default and help. Flags, variables and TOML keys follow from it.

Plain dataclasses checked by msgspec, so that the command line can list the flags without
importing anything slow.
"""

from dataclasses import dataclass, fields
from typing import Any, Literal, get_origin

from oml.config.declare import LOGS, Group, setting
from oml.config.events import EventSettings
from oml.config.files import FileSettings
from oml.config.http import HttpSettings
from oml.config.kafka import KafkaSettings
from oml.config.learning import LearningSettings
from oml.config.state import StateSettings
from oml.config.vectors import VectorSettings


@dataclass(frozen=True, kw_only=True)
class Settings(
    HttpSettings,
    StateSettings,
    LearningSettings,
    FileSettings,
    VectorSettings,
    EventSettings,
    KafkaSettings,
):
    """`snapshot_keep` is `--snapshot-keep`, `OML_SNAPSHOT_KEEP`, or that key in a TOML file."""

    log_format: Literal["text", "json"] = setting(LOGS, "text", "The form of log lines.")
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        LOGS, "info", "The least level that is logged."
    )

    def __post_init__(self) -> None:
        for group in Group.__subclasses__():
            group.check(self)


FIELDS = {each.name: each for each in fields(Settings)}


def choices(name: str) -> tuple[str, ...]:
    """The values that a setting is limited to, if it is."""
    kind: Any = FIELDS[name].type
    for option in (kind, *getattr(kind, "__args__", ())):
        if get_origin(option) is Literal:
            return option.__args__
    return ()
