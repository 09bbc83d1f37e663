import uuid
from contextlib import ExitStack, closing

import pytest

from oml.config.settings import Settings
from oml.kafka.source import KafkaSource
from tests.kafka.reading import READERS, poll_until


@pytest.fixture(params=READERS)
def reader(request):
    return request.param


@pytest.fixture
def source_of():
    """Call with brokers, topics and settings to get a source that has resumed all its shards.

    What `resume` returned is in its `resumed`.
    """
    with ExitStack() as stack:

        def start(brokers, topic, positions=None, **given):
            given = {"group": uuid.uuid4().hex, **given}
            settings = Settings(brokers=brokers, topic=topic, **given)
            source = stack.enter_context(closing(KafkaSource(settings)))
            source.resumed = {}
            for shard in sorted(poll_until(source, source.assigned)):
                source.resumed |= source.resume(shard, positions or {})
            return source

        yield start
