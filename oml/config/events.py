"""How records become events."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from oml.config.declare import (
    EVENTS,
    MEGABYTE,
    Amount,
    Count,
    Group,
    Names,
    Text,
    setting,
)
from oml.core.limits import MAX_DIM
from oml.errors import SettingsError

POINTS = ("x", "y", "near", "far")
TARGETS = ("d", "d_t", "similar", "score")
_OF_VECTORS = ("id", "vector")
ROLES = (
    *(*POINTS, "d", "similar", "score", "shown", "clicked", "label", "key"),
    *("page", "click", "time", "teams", "item", "position", *_OF_VECTORS),
)
_ROLES = ", ".join(ROLES)


# fmt: off
@dataclass(frozen=True, kw_only=True)
class EventSettings(Group):
    plain_distances: bool = setting(
        EVENTS, False, "d is a plain distance: square it.")
    dim: Annotated[int, Meta(ge=1, le=MAX_DIM)] | None = setting(
        EVENTS, None, "The number of features. Default: that of the first valid event.")
    features: Names = setting(
        EVENTS, (), "The feature names, in order. Default: those of the first valid event.")
    model_per_key: bool = setting(
        EVENTS, False, "Learn one model for each message key.")
    key_format: Literal["text", "int", "long"] = setting(
        EVENTS, "text", "How message keys are written: as text, or by Java's number serializers.")
    record_path: Text | None = setting(
        EVENTS, None, "Where in a message the record is, such as payload.after.")
    field: Names = setting(
        EVENTS, (), f"The fields for a role, such as x=from.lat,from.lon. Roles: {_ROLES}.")
    clicked_as: Literal["positions", "positions-from-1", "ids", "mask"] | None = setting(
        EVENTS, None, "What clicked holds. Default: what the pages show, with positions from 0.")
    shape: Literal["ubi", "metarank"] | None = setting(
        EVENTS, None, "Records are those of User Behavior Insights, or Metarank's events.")
    join_seconds: Amount = setting(
        EVENTS, 120.0, "How long a page waits for its clicks, in the events' own time.")
    vector_type: Literal["float16", "float32", "float64"] | None = setting(
        EVENTS, None, "The numbers in a vector of raw bytes. Default: float32.")
    allow_feature_changes: bool = setting(
        EVENTS, False, "Let named features join and lapse, rather than reject events that differ.")
    schema_registry: Text | None = setting(
        EVENTS, None, "The URL of a schema registry, for Avro, Protobuf and JSON Schema.")
    schema_registry_username: Text | None = setting(
        EVENTS, None, "The user or API key for the registry's basic authentication.")
    schema_registry_password: Text | None = setting(
        EVENTS, None, "That user's password.", secret=True)
    schema_registry_password_file: Text | None = setting(
        EVENTS, None, "A file that holds that password.")
    schema_registry_ca_file: Text | None = setting(
        EVENTS, None, "The certificate that signed the registry's. Default: the system's.")
    max_message_bytes: Count = setting(
        EVENTS, 4 * MEGABYTE, "Reject longer messages and lines.")
    # fmt: on

    def check(self) -> None:
        if len(set(self.features)) != len(self.features):
            raise SettingsError("--features names a feature twice.")
        if self.features and self.dim not in (None, len(self.features)):
            raise SettingsError(f"--dim is {self.dim}, but --features names {len(self.features)}.")
        self._paths()

    def field_paths(self) -> dict[str, list[str]]:
        """The paths that `--field` gives each role in an event."""
        return {role: paths for role, paths in self._paths().items() if role not in _OF_VECTORS}

    def vector_fields(self) -> dict[str, list[str]]:
        """Those that it gives the id and the vector of an item."""
        return {role: paths for role, paths in self._paths().items() if role in _OF_VECTORS}

    def _paths(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        role = ""
        for part in ",".join(self.field).split(",") if self.field else ():
            path = part
            if "=" in part:
                role, path = part.split("=", 1)
                role = role.strip().lower().replace("d_t", "d")
                if role in paths:
                    raise SettingsError(f"--field names {role} twice. Write {role}=A,B.")
            if role not in ROLES or not path.strip():
                raise SettingsError(
                    f"--field takes ROLE=PATH, such as d=cost, not {part!r}. "
                    f"The roles are {_ROLES}."
                )
            paths.setdefault(role, []).append(path.strip())
        if several := [r for r in paths if r not in (*POINTS, "vector") and len(paths[r]) > 1]:
            raise SettingsError(f"--field takes one path for {several[0]}.")
        if len({len(paths[role]) for role in POINTS if role in paths}) > 1:
            raise SettingsError("--field must give every point the same number of paths.")
        return paths
