"""Wiring a source, the loop and HTTP together."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from oml.cli.logs import set_up_logs
from oml.clock import SYSTEM
from oml.config.settings import Settings
from oml.kafka.client import Clients
from oml.kafka.compacted import CompactedTopic
from oml.kafka.source import KafkaSource
from oml.model.model import warm_up
from oml.service.assembly import assembled
from oml.service.executor import StoreExecutor
from oml.service.http.process import serving_apart
from oml.service.loop import Service
from oml.service.model_topic import ModelTopic
from oml.service.publisher import Publisher
from oml.service.rejects import DeadLetterTopic
from oml.service.stop import Stop
from oml.service.vectors import open_vectors
from oml.sources.base import Source
from oml.storage.store import open_store

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@contextmanager
def started(settings: Settings, source: Source, stop: Stop) -> Iterator[Service]:
    executor = StoreExecutor(open_store(settings.required("state")), stop, SYSTEM)
    vectors, letters, models = open_vectors(settings), None, None
    publisher = Publisher(settings.max_model_labels, vectors=vectors)
    if source.is_shared and settings.dead_letter_topic:
        letters = DeadLetterTopic(Clients(settings), settings.dead_letter_topic)
    if source.is_shared and settings.model_topic:
        connect = partial(CompactedTopic, Clients(settings), settings.model_topic)
        models = ModelTopic(connect, executor.store, publisher.counts, settings.consumer_group)
    with ExitStack() as stack:
        if source.is_live or settings.listen:
            publisher.url = stack.enter_context(serving_apart(publisher, settings, set_up_logs))
        service = stack.enter_context(
            assembled(
                settings,
                source,
                publisher,
                executor,
                dead_letters=letters,
                models=models,
                vectors=vectors,
            )
        )
        with stop.at_once():
            warm_up()
        if models:
            models.start()
            stack.callback(models.close)
        # A poll makes many short-lived objects; do not scan the libraries' for each batch of them.
        gc.freeze()
        gc.set_threshold(100_000)
        if vectors:
            _keep_large_arrays()
        yield service


def run_on_kafka(settings: Settings, stop: Stop) -> None:
    with started(settings, KafkaSource(settings), stop) as service:
        service.run(stop)


def _keep_large_arrays() -> None:
    """Or glibc gives each batch's vectors back to the system, which clears the memory again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 96 << 20)
