"""Snapshots of earlier formats. The header and the body are read apart, so each has its steps."""

from oml.migrations.runner import Tree


def _header_from_1(header: Tree) -> Tree:
    return header | {"packs": [], "packed_bytes": 0, "rejected_keys": None}


def _body_from_1(body: Tree) -> Tree:
    """Format 1 held its models itself. They move to packs when the shard is next saved."""
    unpacked = {model["name"]: model["state"] for model in body["models"]}
    return {"models": [], "unpacked": unpacked, "warmed": []}


HEADER_STEPS = [_header_from_1]
BODY_STEPS = [_body_from_1]
