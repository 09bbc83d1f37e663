"""What a setting is declared with, and what every group of settings can do."""

import codecs
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from oml.errors import SettingsError

Count = Annotated[int, Meta(ge=1, le=2**53)]
Amount = Annotated[float, Meta(gt=0, le=1e9)]
Text = Annotated[str, Meta(min_length=1)]
Topic = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
Names = tuple[Text, ...]

KAFKA, SECURITY, CONSUMER = "Kafka", "Kafka security", "Consuming"
EVENTS, FILES, LEARNING, STATE = "Events", "Files", "Learning", "State"
VECTORS, HTTP, LOGS = "Vectors", "HTTP", "Logs"

MEGABYTE = 1 << 20


def setting(group: str, default: Any, text: str, *, secret: bool = False) -> Any:
    about = {"group": group, "help": text, "secret": secret}
    return field(default=default, repr=not secret, metadata=about)


class Group:
    def check(self) -> None:
        """Raise if the group's settings contradict each other."""

    def required(self, name: str) -> str:
        """A setting that has no default."""
        if value := getattr(self, name):
            return value
        raise SettingsError(f"{flag(name)} is required (or OML_{name.upper()}, or a TOML key).")

    def secret(self, name: str) -> str | None:
        """A secret, given directly or in the file that `NAME_file` names."""
        value, path = getattr(self, name), getattr(self, f"{name}_file")
        if path is None:
            return value
        if value is not None:
            raise SettingsError(f"Both {name} and {name}_file are set. Keep one.")
        if text := read_text(Path(path), flag(f"{name}_file")).strip("\r\n"):
            return text
        raise SettingsError(f"{flag(f'{name}_file')}: {path!r} is empty.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def split_address(text: str, setting: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise SettingsError(f"{setting} takes HOST:PORT, such as 127.0.0.1:9092, not {text!r}.")
    return host.strip("[]"), int(port)


def read_text(path: Path, setting: str) -> str:
    try:
        data = path.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if wide else "utf-8-sig")
    except OSError as error:
        raise SettingsError(f"{setting}: cannot read {str(path)!r}: {error.strerror}.") from None
    except UnicodeError:
        raise SettingsError(f"{setting}: {str(path)!r} is not UTF-8. Save it as UTF-8.") from None
