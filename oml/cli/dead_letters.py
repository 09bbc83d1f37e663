"""`oml dead-letters`: reading rejected records, and sending them again."""

import hashlib
import io
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from oml.config.settings import Settings
from oml.errors import InputError, SettingsError, StateError
from oml.events.faults import REASONS
from oml.kafka.client import Clients
from oml.kafka.sender import Sender, read_with_headers
from oml.storage.base import Store
from oml.storage.dead_letters import DeadLetter, read_dead_letters
from oml.storage.saved import shards_in
from oml.storage.snapshot import DamagedSnapshot
from oml.storage.store import Location, is_url, open_store

log = logging.getLogger(__name__)


def handle_dead_letters(
    path: Location | None, settings: Settings, reason: str | None, resend: bool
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


def _letters(path: Location | None, settings: Settings) -> Iterator[DeadLetter]:
    if path and not is_url(path) and not Path(path).is_dir():
        yield from _edited(Path(path))
        return
    if path:
        store = open_store(path)
        if not shards_in(store):
            log.warning("%s holds no snapshot. Is it the --state of the service?", store)
        yield from read_dead_letters(store)
        for topic in _topics_of(store) - {settings.dead_letter_topic}:
            log.warning(
                "The service also sent dead letters to the topic %r. To include them, add "
                "--dead-letter-topic %s --brokers HOST:PORT.",
                *(topic, topic),
            )
    else:
        log.warning(
            "Dead letters that the topic did not take, being too large or while it was away, are "
            "in the state. To include them, name the --state of `oml run` as well."
        )
    if settings.dead_letter_topic:
        for key, value, about in read_with_headers(Clients(settings), settings.dead_letter_topic):
            yield DeadLetter(**about, key=key, value=value)


def _topics_of(store: Store) -> set[str]:
    topics = set()
    for shard in shards_in(store):
        for snapshot in shard.snapshots():
            with suppress(DamagedSnapshot, StateError, FileNotFoundError):
                topics.add(snapshot.header.origin.dead_letter_topic or "")
    return topics - {""}


def _edited(path: Path) -> list[DeadLetter]:
    """All or none, so that a slip of the editor does not leave half of them sent."""
    try:
        data = path.read_bytes()
        lines = io.StringIO(data.decode(json.detect_encoding(data)), newline=None)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not Unicode text. Save it as UTF-8.") from None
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
            if letter.cut_from:
                log.warning("Not sent, as only its beginning was kept: %s", letter.describe())
                continue
            sender.send(letter.value, letter.key, letter)
            count += 1
        sender.flush()
    print(f"Sent {count - len(sender.too_large):,} records to {topic!r}.")
    if sender.too_large:
        raise InputError(f"{len(sender.too_large):,} were over the topic's max.message.bytes.")
