"""Raw bytes do not say what numbers they hold. This notices when float32 is the wrong guess."""

import numpy as np

from oml.events.batch import Batch
from oml.events.faults import Fault

_FEWEST_NUMBERS = 8
_WIDE_SPREAD = 4.0
"""Of the binary exponents. Numbers read at the wrong width scatter far more than data does."""


def raw_bytes(batch: Batch) -> bytes:
    """Those of its points that came as raw float32, which no other form gives."""
    blocks = (values for points in (batch.x, batch.others) for _, values in points.groups())
    has_ids = batch.x.ids().any() or batch.others.ids().any()
    raw = (each for each in blocks if isinstance(each, np.ndarray) and each.dtype == np.float32)
    return b"" if has_ids else b"".join(each.tobytes() for each in raw)


def misread(data: bytes) -> Fault | None:
    """For an event's `raw_bytes`, whether another width makes much more sense."""
    words = np.frombuffer(data, "<u4")
    if len(words) < _FEWEST_NUMBERS:
        return None
    spread = _spread(np.frombuffer(data, "<f4"))
    likely = []
    if len(words) % 2 == 0:
        round_numbers = words[1::2].all() and not words[::2].any()
        if round_numbers or spread > max(_WIDE_SPREAD, 2 * _spread(np.frombuffer(data, "<f8"))):
            likely.append("float64")
    halves = np.frombuffer(data, "<f2")
    if 2 * np.count_nonzero(halves[::2]) > len(words) and spread > max(
        _WIDE_SPREAD, 2 * _spread(halves)
    ):
        likely.append("float16")
    if not likely:
        return None
    detail = (
        f"the raw bytes of x look like {likely[0]}, not float32. Give --vector-type {likely[0]}, "
        "or --vector-type float32 if they are"
    )
    return Fault("wrong_type", detail)


def _spread(numbers: np.ndarray) -> float:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        if not np.isfinite(numbers).all():
            return np.inf
        exponents = np.frexp(numbers[numbers != 0])[1]
    return float(exponents.std()) if len(exponents) else 0.0
