"""From the values in a record to the types of an event, however their producer wrote them."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import msgspec
import numpy as np

from oml.events.faults import Reject
from oml.events.names import is_id, quote
from oml.events.wire import ERRORS
from oml.records.values import MISSING

Named = dict[str, float | str | bool | None]
Point = list[float] | np.ndarray | Named | str | int
"""A vector, named features, or an id. An array has one axis and any float type."""

_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "+1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "-1"), False),
}
_WHOLE = re.compile(r"(-?\d+)[.,]0")
_PRINTED = re.compile(r"\s*(?:\w+\()?[\[{(]([^\[\]{}()]*)[\]})](?:[^\[\]{}()]*\))?\s*")
VECTOR_START = re.compile(r"\s*(?:\w+\()?[\[{(]\s*(?:np\.[fiu]\w+\()?[-+.\d]")
_NUMPY_SCALAR = re.compile(r"""\bnp\.\w{1,10}\(('[^']{0,999}'|[^()]{1,40})\)""")
_ITEM = r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^%s]*+)"""
_WITH_COMMAS = re.compile(r"(?:^|,)\s*+" + _ITEM % "," + r"\s*+(?=,|$)")
_WITH_SPACES = re.compile(r"(?=\S)" + _ITEM % r"\s" + r"(?!\S)")
_SPARSE = re.compile(r"\(\d+, ?\[[\d, ]*\], ?\[[^\]]*\]\)")
_LIST_START = re.compile(r"\s*(?:\w+\()?[\[{(]")
NUMBERS = (int, float, Decimal, np.number)
_CALLED = (
    (str, "text"),
    (bool, "true or false"),
    (NUMBERS, "a number"),
    (dict, "an object"),
    ((list, np.ndarray), "a list"),
    (bytes, "bytes"),
)


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and value != value)


def holds_vector(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], NUMBERS)
    if isinstance(value, str):
        return bool(VECTOR_START.match(value))
    return _is_spark(value) if isinstance(value, dict) else isinstance(value, np.ndarray)


def number(value: Any, name: str) -> float:
    if type(value) is float:
        return value
    if isinstance(value, NUMBERS) and not isinstance(value, bool):
        try:
            return float(value)
        except OverflowError:
            return math.inf
    if isinstance(value, str) and value.isascii() and "_" not in value:
        with suppress(ValueError):
            return float(value)
    raise wrong(name, value, "a number")


def flag(value: Any) -> bool | None:
    """True or false, in any of their usual spellings; None for anything else."""
    return value if isinstance(value, bool) else _TRUTH.get((_text(value) or "").lower())


def label(value: Any) -> str | None:
    """A class as text; None if it is missing."""
    text = _text(value)
    return None if text is None or text.lower() in MISSING else _valid(normalize("NFC", text))


def key(value: Any) -> bytes | None:
    if isinstance(value, bytes):
        return value
    text = value.strip() if isinstance(value, str) else _text(value)
    return text.encode(errors="surrogatepass") if text else None


def _text(value: Any) -> str | None:
    """A plain value, without the `.0` that a column of floats gives a whole number."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, (str, *NUMBERS)):
        return None
    text = str(value).strip()
    return match[1] if (match := _WHOLE.fullmatch(text)) else text


def _valid(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Reject("malformed", "its text is not valid Unicode") from None
    return text


def point(value: Any, name: str, raw: np.dtype, *, bare_numbers: bool = False) -> Point:
    if isinstance(value, list):
        return vector(value, name)
    if isinstance(value, dict):
        return _spark(value, name) if _is_spark(value) else named(value, name)
    if isinstance(value, bytes):
        return raw_vector(value, name, raw)
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return value if value.dtype.kind == "f" else vector(value.tolist(), name)
    if is_missing(value):
        raise Reject("missing_field", f"{name} is empty")
    if isinstance(value, str):
        return _point_in_text(value, name, raw, bare_numbers)
    if bare_numbers:
        return [number(value, name)]
    if isinstance(value, NUMBERS) and (text := _text(value) or "").lstrip("-").isdecimal():
        return int(text)
    raise wrong(name, value, "a vector, named features or an id")


def _point_in_text(text: str, name: str, raw: np.dtype, bare_numbers: bool) -> Point:
    if VECTOR_START.match(text) and (items := _printed(text)) is not None:
        if "..." in items:
            raise Reject("wrong_length", f"{name} was cut short with '...' when it was printed")
        if any(item.lower() in MISSING for item in items):  # as no id would have it
            return vector(items, name)
        with suppress(Reject):
            return vector(items, name)
    if _SPARSE.fullmatch(text):
        raise _sparse(name)
    if text.lstrip().startswith(("{", "[")):
        with suppress(*ERRORS):
            return point(msgspec.json.decode(text), name, raw)
    return [number(text, name)] if bare_numbers else _valid(text)


def _printed(text: str) -> list[str] | None:
    """The items of a list as JSON, NumPy, PostgreSQL or Python print one."""
    if not (match := _PRINTED.fullmatch(_NUMPY_SCALAR.sub(r"\1", text))):
        return None
    inner = match[1].strip()
    if '"' not in inner and "'" not in inner:
        return list(map(str.strip, inner.split(","))) if "," in inner else inner.split()
    spaced = _WITH_SPACES.findall(inner)
    is_spaced = all(item[0] in "\"'" and item[0] == item[-1] and item[1:] for item in spaced)
    return list(map(_unquoted, spaced if is_spaced else _WITH_COMMAS.findall(inner)))


def _unquoted(item: str) -> str:
    if item[:1] not in "\"'" or item[:1] != item[-1:]:
        return item.strip()
    return re.sub(r"""\\(["'\\])""", r"\1", item[1:-1])


def vector(values: list[Any], name: str) -> list[float]:
    try:
        return msgspec.convert(values, list[float])
    except ERRORS:
        return [number(value, f"{name}[{at}]") for at, value in enumerate(values)]


def raw_vector(value: bytes, name: str, raw: np.dtype) -> np.ndarray:
    if len(value) % raw.itemsize:
        detail = f"{name} has {len(value)} bytes, which is not {raw.name}; see --vector-type"
        raise Reject("wrong_length", detail)
    return np.frombuffer(value, raw)


def named(values: dict[Any, Any], name: str) -> Named:
    features: Named = {}
    for feature, value in values.items():
        if not isinstance(feature, str):
            raise wrong(f"a name in {name}", feature, "text")
        if isinstance(value, str):
            _valid(value)
        elif not (type(value) is float or value is None or isinstance(value, bool)):
            value = number(value, f"the feature {quote(feature)} of {name}")
        features[feature] = value
    _valid("".join(features))
    return features


def _is_spark(value: dict[Any, Any]) -> bool:
    is_dense = isinstance(value.get("values"), list | np.ndarray)
    return is_dense and value.keys() <= {"type", "size", "indices", "values"}


def _spark(value: dict[str, Any], name: str) -> list[float]:
    if value.get("type") == 0:
        raise _sparse(name)
    return vector(list(value["values"]), name)


def _sparse(name: str) -> Reject:
    return Reject("wrong_type", f"{name} is sparse; Spark's vector_to_array makes it dense")


def items(value: Any, name: str) -> list[Any]:
    """A list, which a table may hold as text."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, str) and value.strip() != "{}":  # PostgreSQL's empty array
        with suppress(*ERRORS):
            value = msgspec.json.decode(value)
    if isinstance(value, str) and (printed := _printed(value)) is not None:
        return printed
    if not isinstance(value, list):
        raise wrong(name, value, "a list")
    return value


def is_empty(value: Any) -> bool:
    """Formats with a schema send an empty list for one that is absent."""
    return not value if isinstance(value, list) else is_missing(value)


def is_list(value: Any) -> bool:
    return isinstance(value, list | np.ndarray) or (
        isinstance(value, str) and bool(_LIST_START.match(value))
    )


def one_or_more(value: Any, name: str) -> list[Any]:
    """A list, or one value that stands alone, or nothing."""
    if is_missing(value):
        return []
    return items(value, name) if is_list(value) else [value]


def id_of(value: Any, name: str) -> str:
    """Text or a whole number; or an object with such a field, as search engines list results."""
    value = inner_id(value)
    if is_missing(value):
        raise Reject("missing_field", f"{name} is empty")
    if isinstance(value, str):
        return _valid(value)
    if isinstance(value, NUMBERS) and (text := _text(value) or "").lstrip("-").isdecimal():
        return text
    raise wrong(name, value, "an id")


def inner_id(value: Any) -> Any:
    """An object's id, if it has one; else the value as it is."""
    if not isinstance(value, dict):
        return value
    names = [name for name in value if isinstance(name, str) and is_id(name)]
    names = [name for name in ("id", "_id") if name in value][:1] or names
    return value[names[0]] if len(names) == 1 else value


def seconds(value: Any) -> float:
    """A time as Unix seconds, or NaN if it is missing. One with no zone is in UTC.

    >>> {seconds(each) for each in ("2030-01-31T14:00:00Z", 1896098400, "1896098400000")}
    {1896098400.0}
    """
    if is_missing(value):
        return math.nan
    with suppress(Reject):
        return float(in_seconds(np.array(number(value, "time"))))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise wrong("time", value, "a time in ISO 8601, or in Unix seconds or milliseconds")


def in_seconds(times: np.ndarray) -> np.ndarray:
    """Unix times in seconds, or in milli-, micro- or nanoseconds: any between 1973 and 5138."""
    return times / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], times)


def wrong(name: str, value: Any, wanted: str) -> Reject:
    if is_missing(value):
        return Reject("wrong_type", f"{name} is empty, not {wanted}")
    held = next((said for kind, said in _CALLED if isinstance(value, kind)), "something else")
    return Reject("wrong_type", f"{name} holds {held}, not {wanted}")
