"""`oml rollback`."""

from contextlib import ExitStack
from datetime import UTC, datetime

from oml.config.settings import Settings
from oml.errors import SettingsError
from oml.service.rollback import Target, plan_rollback
from oml.storage.presence import VISITOR, announce
from oml.storage.saved import saved_shards
from oml.storage.store import Location


def roll_back(
    state: Location,
    settings: Settings,
    to: str | None,
    before: str | None,
    partition: int | None,
    skip: bool,
    skip_to: str | None,
    dry_run: bool,
) -> None:
    if to and before:
        raise SettingsError("--to and --before both choose the snapshot. Keep one.")
    target = Target(to, _moment(before) if before else None, partition, skip, skip_to)
    then = "All that came after it will be learned again, even if it was skipped before."
    if skip or skip_to:
        then = f"What was read up to {f'snapshot {skip_to}' if skip_to else 'now'} is skipped."
    shards = saved_shards(state)
    with ExitStack() as stack:
        if not dry_run:
            presence = announce(shards[0].store, VISITOR, shareable=True)
            stack.callback(presence.close)
        for plan in plan_rollback(shards, target, settings):
            if not dry_run:
                plan.carry_out(presence)
            verb = "would return" if dry_run else "returned"
            undone = f"undoing {plan.undone:,} events"
            print(f"{plan.shard.name} {verb} to snapshot {plan.snapshot.id}, {undone}. {then}")


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise SettingsError(
            f"--before takes a time like 2030-01-31T14:00Z, not {text!r}."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
