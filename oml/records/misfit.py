"""Why a point does not fit a model."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from oml.core.limits import MAX_VALUE

_ALLOW = " --allow-feature-changes lets features join and lapse."
_LEAVE = " If it holds codes, leave it out with --field, or for a file with --ignore-columns."


class Misfit(ValueError):
    """The message reads on from the point's name. `discreet` is the same without the value."""

    word: str | None = None
    """The text that stood where a number should."""

    def __init__(self, reason: str, column: Hashable, text: str, discreet: str = "") -> None:
        super().__init__(text)
        self.reason, self.column, self._discreet = reason, str(column), discreet or text

    def detail(self, point: str) -> str:
        """For an event's reject, which may go into the log."""
        if self.reason in ("unknown_feature", "missing_feature"):
            return f"{point} {self._discreet}.{_ALLOW}"
        if self.reason == "wrong_type" and self.column:
            return f"{point} {self._discreet}.{_LEAVE}"
        return f"{point} {self._discreet}"


def lacking(column: str) -> Misfit:
    return Misfit("missing_feature", column, f"lacks the feature {column!r:.80}")


def wrong_type(column: str, cell: Any, wanted: str) -> Misfit:
    kind = "text" if isinstance(cell, str) else f"a {type(cell).__name__}"
    misfit = Misfit(
        "wrong_type",
        column,
        f"has {cell!r:.80} in {column!r:.80}, a feature of {wanted}",
        f"has {kind} in the feature {column!r:.80}, which holds {wanted}",
    )
    misfit.word = cell if isinstance(cell, str) else None
    return misfit


def out_of_range(
    rows: np.ndarray, features: Sequence[str] | None, *, gaps: bool
) -> dict[int, Misfit]:
    """For each row with a number beyond the limit, or with NaN unless there may be `gaps`."""
    if not rows.size or (rows.min() >= -MAX_VALUE and rows.max() <= MAX_VALUE):
        return {}
    wrong = np.abs(rows) > MAX_VALUE if gaps else ~(np.abs(rows) <= MAX_VALUE)
    found = {}
    for row in np.flatnonzero(wrong.any(axis=1)).tolist():
        at = int(wrong[row].argmax())
        column, number = features[at] if features else "", rows[row, at]
        where = f"the feature {column!r:.80}" if features else f"feature {at}"
        if math.isfinite(number):
            rest = f"in {where}; the limit is ±{MAX_VALUE:g}"
            texts = f"has {number:g} {rest}", f"has too large a number {rest}"
            found[row] = Misfit("out_of_range", column, *texts)
        else:
            what = "has infinity" if gaps else "holds NaN or infinity"
            found[row] = Misfit("not_finite", column, f"{what} in {where}")
    return found
