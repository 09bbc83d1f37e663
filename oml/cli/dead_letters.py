"""`oml dead-letters`: reading rejected records, and sending them again."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from oml.config.settings import Settings
from oml.errors import InputError, SettingsError
from oml.events.faults import REASONS
from oml.kafka.client import Clients
from oml.kafka.sender import Sender, read_with_headers
from oml.storage.dead_letters import DeadLetter, read_dead_letters


def handle_dead_letters(
    path: Path | None, settings: Settings, reason: str | None, resend: bool
) -> None:
    if reason not in (None, *REASONS):
        raise SettingsError(f"--reason takes one of {', '.join(REASONS)}.")
    if path is None and not settings.dead_letter_topic:
        raise SettingsError("Name a state directory, or --dead-letter-topic with --brokers.")
    letters = (x for x in _once_each(_letters(path, settings)) if reason in (None, x.reason))
    if resend:
        _resend(letters, settings)
    else:
        for letter in letters:
            print(json.dumps(letter.to_json()))


def _letters(path: Path | None, settings: Settings) -> Iterator[DeadLetter]:
    if path and not path.is_dir():
        yield from _edited(path)
        return
    if path:
        yield from read_dead_letters(path)
    if settings.dead_letter_topic:
        for key, value, about in read_with_headers(Clients(settings), settings.dead_letter_topic):
            yield DeadLetter(**about, key=key, value=value)


def _edited(path: Path) -> list[DeadLetter]:
    """All or none, so that a slip of the editor does not leave half of them sent."""
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    letters = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                letters.append(DeadLetter.from_json(json.loads(line)))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} line {number} is not a dead letter ({error!r}). Keep every field that "
                "`oml dead-letters` printed, with the event as a string in `value`."
            ) from None
    return letters


def _once_each(letters: Iterable[DeadLetter]) -> Iterator[DeadLetter]:
    """A record that was read again after a crash was also kept again."""
    seen = set()
    for letter in letters:
        record = letter.origin, letter.offset, letter.element, letter.key, letter.value
        digest = hashlib.blake2b(repr(record).encode(), digest_size=16).digest()
        if digest not in seen:
            seen.add(digest)
            yield letter


def _resend(letters: Iterable[DeadLetter], settings: Settings) -> None:
    clients, topic, count = Clients(settings), settings.required("topic"), 0
    with closing(Sender(clients, topic)) as sender:
        for letter in letters:
            sender.send(letter.value, letter.key, letter)
            count += 1
        sender.flush()
    print(f"Sent {count - len(sender.too_large):,} records to {topic!r}.")
    if sender.too_large:
        raise InputError(f"{len(sender.too_large):,} were over the topic's max.message.bytes.")
