"""How `oml forget` reaches a shard's owner: a file, which the owner removes once it has saved."""

import uuid
from contextlib import suppress
from typing import NamedTuple

from oml.storage.base import Store


class Request(NamedTuple):
    file: str
    shard: str
    model: str


def ask_to_forget(store: Store, shard: str, model: str) -> str:
    """Returns the file's name."""
    store.create(name := f"requests/{shard}.{uuid.uuid4().hex}.forget", model.encode())
    return name


def requests_in(store: Store) -> list[Request]:
    found = []
    for name, _, _ in store.entries("requests"):
        if name.endswith(".forget"):
            with suppress(FileNotFoundError):
                shard = name.removeprefix("requests/").partition(".")[0]
                found.append(Request(name, shard, store.get(name).decode(errors="replace")))
    return found
