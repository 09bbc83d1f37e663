"""Opening the store that --state names, and the local folder as one kind of store."""

import os
import re
import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from oml.errors import SettingsError
from oml.storage.base import Entry, Store
from oml.storage.durable import make_directory, sync_directory, write_new
from oml.storage.forks import open_object_store
from oml.storage.objects import PREFIXES

Location = str | os.PathLike[str]


class Folder(Store):
    def __init__(self, path: Location) -> None:
        self.path, self.location = Path(path), os.fspath(path)

    def open(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def get(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        with self.open(name) as file:
            file.seek(start)
            return file.read(-1 if length is None else length)

    def entries(self, folder: str) -> list[Entry]:
        found = []
        with suppress(FileNotFoundError, NotADirectoryError):
            for child in list(os.scandir(self.path / folder)):
                if child.is_dir():
                    found += self.entries(f"{folder}/{child.name}")
                    continue
                with suppress(FileNotFoundError):
                    about = child.stat()
                    found.append(Entry(f"{folder}/{child.name}", about.st_size, about.st_mtime))
        return sorted(found)

    def create(self, name: str, data: bytes) -> None:
        path = self.path / name
        draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
        make_directory(path.parent)
        try:
            write_new(draft, data)
            try:
                os.link(draft, path)
            except PermissionError:  # no hard links here, so take the name and then fill it
                write_new(path, b"")
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        sync_directory(path.parent)

    def make_private(self) -> None:
        """Shut others out of records in a state that was copied or restored with open modes."""
        for folder in (self.path / "shards", self.path / "dead-letters"):
            with suppress(OSError):
                folder.chmod(folder.stat().st_mode & ~stat.S_IRWXO)

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)
            if name.count("/") > 1:  # writers share the top folders, so those stay
                with suppress(OSError):
                    (self.path / name).parent.rmdir()


def is_url(location: Location) -> bool:
    """One slash counts too: `Path` and some shells fold the two."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", os.fspath(location)))


def open_store(location: Location) -> Store:
    if not is_url(location):
        return Folder(location)
    scheme, _, rest = os.fspath(location).partition(":")
    if scheme.lower() not in PREFIXES or not rest.strip("/"):
        raise SettingsError(
            f"A state is a folder, or BUCKET/PREFIX after s3://, gs:// or az://, not {location}."
        )
    return open_object_store(f"{scheme.lower()}://{rest.lstrip('/')}")


def check_fencing(store: Store) -> None:
    """Some stores accept the condition on a write, and ignore it."""
    name = f"owners/{uuid.uuid4().hex}.probe"
    store.create(name, b"first")
    try:
        store.create(name, b"second")
    except FileExistsError:
        return
    finally:
        store.delete([name])
    raise SettingsError(
        f"{store} let one name be created twice, so two owners could overwrite each other's work. "
        "Use a store that honours conditional writes (If-None-Match), or a folder."
    )
