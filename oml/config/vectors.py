"""Where the vectors of ids come from."""

from dataclasses import dataclass

from oml.config.declare import VECTORS, Group, Text, setting
from oml.errors import SettingsError


# fmt: off
@dataclass(frozen=True, kw_only=True)
class VectorSettings(Group):
    vectors: Text | None = setting(
        VECTORS, None, "A file or folder of vectors. Any point may then be an id.")
    query_vectors: Text | None = setting(
        VECTORS, None, "A file of vectors for the ids of x, if queries are numbered apart.")
    # fmt: on

    def check(self) -> None:
        if self.query_vectors and not self.takes_ids:
            raise SettingsError("--query-vectors needs the items' vectors too: give --vectors.")

    @property
    def takes_ids(self) -> bool:
        return bool(self.vectors)
