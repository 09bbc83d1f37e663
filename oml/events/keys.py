"""From a message's key to a model's name."""

from oml.events.faults import Fault

DEFAULT_MODEL = "default"
MAX_KEY_BYTES = 256

_NUMBER_BYTES = {"int": 4, "long": 8}
_NUMBER_FORMATS = {size: name for name, size in _NUMBER_BYTES.items()}


def model_name(key: bytes | None, key_format: str = "text") -> str | Fault:
    if not key:
        detail = "--model-per-key needs a key on every message, or in the field of --field key=NAME"
        return Fault("missing_key", detail)
    if len(key) > MAX_KEY_BYTES:
        return Fault("bad_key", f"a key of {len(key)} bytes; the limit is {MAX_KEY_BYTES}")
    if size := _NUMBER_BYTES.get(key_format):
        if len(key) == size:
            return str(int.from_bytes(key, signed=True))
        return Fault(
            "bad_key", f"a key of {len(key)} bytes; --key-format {key_format} takes {size}"
        )
    number = _NUMBER_FORMATS.get(len(key))
    try:
        if not (number and key.startswith(b"\0")):
            return key.decode()
    except UnicodeDecodeError:
        pass
    remedy = f"--key-format {number} reads a number" if number else "see --field key=NAME"
    return Fault("bad_key", f"the key is not UTF-8 text; {remedy}")
