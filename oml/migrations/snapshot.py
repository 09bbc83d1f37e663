"""Snapshots of earlier formats. The header and the body are read apart, so each has its steps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from oml.migrations.runner import Step, Tree

Summarise = Callable[[str, Tree], Sequence[Any]]
"""Gives a model's summary in today's form, with the model's bytes in place of a pack."""


def _header_from_1(header: Tree) -> Tree:
    return header | {"packs": [], "packed_bytes": 0, "rejected_keys": None}


def _header_from_2(header: Tree) -> Tree:
    return header | {"join": None, "inputs": None}


def _body_from_1(body: Tree) -> Tree:
    """Format 1 held its models itself. They move to packs when the shard is next saved."""
    unpacked = {model["name"]: model["state"] for model in body["models"]}
    return {"models": [], "unpacked": unpacked, "warmed": []}


def _body_from_2(summarise: Summarise, body: Tree) -> Tree:
    """In format 2 a model had one place in one pack, and no patches."""
    models = [
        (*about, status, [(pack, start, length)])
        for *about, pack, start, length, status in body["models"]
    ]
    models += [(name, *summarise(name, tree)) for name, tree in body.get("unpacked", {}).items()]
    return {"models": models, "warmed": body["warmed"]}


HEADER_STEPS = [_header_from_1, _header_from_2]


def body_steps(summarise: Summarise) -> list[Step]:
    return [_body_from_1, partial(_body_from_2, summarise)]
