"""From stored bytes to text."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, count
from typing import Any

from oml.sources.files.reading import FileReading
from oml.sources.files.rows import Line

Blocks = Iterator[bytes]

PARQUET = rb"PAR1[\x00-\x1f]"
_PIECE = 1 << 16
_NOT_ASCII = re.compile(rb"[\x80-\xff]+")
_FOREIGN = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet (.xlsx, .xls, .ods) or a zip archive",
    rb"ARROW1\x00|\x93NUMPY|SQLite f": "an Arrow, NumPy or SQLite file",
    rb"\x28\xb5\x2f\xfd|BZh[1-9]1AY&|\xfd7zXZ|\x1f\x8b": "compressed, and not just with gzip",
    rb"(?s).{257}ustar[\x00 ]": "a tar archive",
}


class FileText:
    """A file's text, to be read once: by `lines` or by `pieces`."""

    def __init__(self, blocks: Blocks, reading: FileReading, *, piped: bool) -> None:
        self._reading = reading
        head, blocks = _peek(blocks, lambda head: len(head) > 1)
        if head.startswith(b"\x1f\x8b"):
            blocks = iter(partial(gzip.GzipFile(fileobj=_Stream(blocks)).read1, _PIECE), b"")
        with self._explained():
            head, self._blocks = _peek(blocks, partial(_is_sample, piped=piped))
        if re.match(PARQUET, head):
            raise reading.error("is Parquet, which is read from a file: not a pipe, nor gzip.")
        for magic, kind in _FOREIGN.items():
            if re.match(magic, head):
                raise reading.error(f"is {kind}. Unpack it, or save it as CSV, JSON or Parquet.")
        marked = json.detect_encoding(head)  # By a byte-order mark, or UTF-16's zeros.
        given = reading.settings.encoding if marked == "utf-8" else marked
        self._encoding = given or "utf-8"
        if not given:
            self._blocks = _as_utf8(self._blocks, reading)
        self.head = head[:_PIECE].decode(self._encoding, "replace").lstrip("\ufeff")

    def lines(self) -> Iterator[Line]:
        """Of a line over the size limit, only enough is kept to show that it is."""
        text = io.TextIOWrapper(_Stream(self._blocks), self._encoding, "surrogateescape")
        longest = self._reading.settings.max_message_bytes + 2
        with self._explained():
            for number, line in zip(count(1), iter(partial(text.readline, longest), "")):
                if len(line) == longest and line[-1] != "\n":
                    while text.readline(_PIECE)[-1:] not in "\n":
                        pass
                yield number, line.removeprefix("\ufeff")  # Files that were joined keep marks.

    def pieces(self) -> Iterator[str]:
        with self._explained():
            yield from codecs.iterdecode(self._blocks, self._encoding, "surrogateescape")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except EOFError:
            raise self._reading.error(
                "is a gzip file that was cut short. Its whole records have been read; "
                "replaying a complete copy adds the rest."
            ) from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise self._reading.error(f"is a damaged gzip file ({error}). Get a new one.") from None
        except UnicodeError:
            raise self._reading.error(f"is not {self._encoding} text. Check --encoding.") from None


def _as_utf8(blocks: Blocks, reading: FileReading) -> Blocks:
    """ASCII is the same in both candidates, so the first letters beyond it decide."""
    for block in blocks:
        if not block.isascii():
            break
        yield block
    else:
        return
    from charset_normalizer import from_bytes

    head, blocks = _peek(chain([block], blocks), _has_whole_letters)
    sample = _NOT_ASCII.findall(head)[0]
    # A few letters look like noise, so no candidate is ruled out for that.
    fits = from_bytes(sample, cp_isolation=["utf_8", "cp1252"], threshold=float("inf"))
    if [fit.encoding for fit in fits] == ["cp1252"]:
        reading.warn("the text is not UTF-8, and is read as Windows-1252; --encoding overrides")
        text = codecs.iterdecode(blocks, "cp1252", "surrogateescape")
        blocks = codecs.iterencode(text, "utf-8", "surrogateescape")
    yield from blocks


def _has_whole_letters(head: bytes) -> bool:
    found = _NOT_ASCII.search(head)
    return bool(found and (found.end() < len(head) or len(found[0]) > _PIECE))


def _is_sample(head: bytes, *, piped: bool) -> bool:
    """Whether the form can be judged. A pipe is not waited for past one record."""
    return len(head) >= _PIECE or (piped and (b"}" in head or head.count(b"\n") > 1))


def _peek(blocks: Blocks, enough: Callable[[bytes], bool]) -> tuple[bytes, Blocks]:
    """Read until there is `enough`. Returns that, and all the blocks again."""
    head = b""
    with suppress(EOFError):  # gzip raises it again, after the good part.
        while not enough(head) and (block := next(blocks, b"")):
            head += block
    return head, chain([head], blocks)


class _Stream(io.BytesIO):
    """Blocks as a file that hands on what has arrived before it waits for more."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks

    def read1(self, size: Any = -1, /) -> bytes:
        if data := super().read(size):
            return data
        super().__init__(next(self._blocks, b""))
        return super().read(size)

    read = read1
