"""Where the vectors of ids come from."""

from dataclasses import dataclass

from oml.config.declare import VECTORS, Group, Text, Topic, setting
from oml.errors import SettingsError


# fmt: off
@dataclass(frozen=True, kw_only=True)
class VectorSettings(Group):
    vectors: Text | None = setting(
        VECTORS, None, "A file or folder of vectors. Any point may then be an id.")
    vectors_topic: Topic | None = setting(
        VECTORS, None, "In place of that, a compacted topic of vectors whose keys are their ids.")
    query_vectors: Text | None = setting(
        VECTORS, None, "A file of vectors for the ids of x, if queries are numbered apart.")
    # fmt: on

    def check(self) -> None:
        if self.vectors and self.vectors_topic:
            raise SettingsError(
                "Both --vectors and --vectors-topic are set. Keep one; a file of the queries' "
                "vectors is --query-vectors."
            )
        if self.query_vectors and not self.takes_ids:
            raise SettingsError("--query-vectors needs the items' vectors too: give --vectors.")

    @property
    def takes_ids(self) -> bool:
        return bool(self.vectors or self.vectors_topic)
