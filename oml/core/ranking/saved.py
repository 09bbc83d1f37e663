"""State for the parts of a ranker, whose attributes are arrays, plain values and other parts."""

from copy import deepcopy
from typing import Any, ClassVar, Self


class Saved:
    """Its state is its attributes, so renaming one changes the stored format.

    Those that begin with an underscore can be worked out again, and are left out.
    """

    PARTS: ClassVar[dict[str, Any]] = {}
    """The attributes that are None or have a state of their own, with their types."""

    def state(self) -> dict[str, Any]:
        """What `from_state` takes, as copies."""
        return {
            name: value.state() if name in self.PARTS and value is not None else deepcopy(value)
            for name, value in vars(self).items()
            if not name.startswith("_")
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The part that gave this state."""
        part = cls.__new__(cls)
        for name, value in state.items():
            is_part = name in cls.PARTS and value is not None
            setattr(part, name, cls.PARTS[name].from_state(value) if is_part else deepcopy(value))
        return part
