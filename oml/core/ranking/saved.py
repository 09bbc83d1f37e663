"""State for the small parts of a ranker, whose attributes are all arrays and plain values."""

from copy import deepcopy
from typing import Any, Self


class Saved:
    """Its state is its attributes, so renaming one changes the stored format."""

    def state(self) -> dict[str, Any]:
        """What `from_state` takes, as copies."""
        return deepcopy(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The part that gave this state."""
        part = cls.__new__(cls)
        vars(part).update(deepcopy(state))
        return part
