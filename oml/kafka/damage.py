"""Finding the record batch that a reader failed at. Neither library says where it ends."""

from collections import deque
from typing import Any

from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecords


def damaged_batch(stored: Any, offset: int) -> tuple[int, str] | None:
    """If the first batch of this fetch from `offset` is damaged: the offset after it, and how."""
    if stored.error_code == CorruptRecordError.errno:
        return offset + 1, "the broker cannot read it"
    batches, after = MemoryRecords(stored.records or b""), offset + 1
    try:
        for batch in batches:
            after = max(batch.next_offset if batch.magic >= 2 else 0, after)
            if not batch.validate_crc():
                raise CorruptRecordError("its checksum is wrong")
            deque(batch, maxlen=0)
            if batch.magic < 2 or not batch.is_control_batch:
                break
    except CorruptRecordError as error:
        return min(after, _next_start(batches, after, offset)), error.args[0]
    return None


def _next_start(batches: MemoryRecords, default: int, offset: int) -> int:
    """The damage may be in the count of offsets that a batch claims."""
    try:
        start = next(batches).base_offset
    except (StopIteration, CorruptRecordError):
        return default
    return max(start, offset + 1)
