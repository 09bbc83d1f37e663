"""`oml produce-vectors`: a file of vectors to the vectors topic."""

from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from oml.config.settings import Settings
from oml.core.ids import id_texts
from oml.errors import InputError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.sender import Sender
from oml.sources.files.points import read_points


def produce_vectors(path: Path, settings: Settings) -> None:
    """Sending a file again does no harm, since the topic keeps each id's latest vector."""
    clients, topic, count = Clients(settings), settings.required("vectors_topic"), 0
    with closing(Cluster(clients)) as cluster:
        cluster.create_if_missing(topic, 1, {"cleanup.policy": "compact"})
    with closing(Sender(clients, topic)) as sender:
        for points in read_points(path, settings, named=False):
            vectors = np.asarray(points.values).tolist()
            for name, vector in zip(id_texts(points.ids or ()), vectors, strict=True):
                sender.send(msgspec.json.encode(vector), name.encode(), name)
            count += len(vectors)
        sender.flush()
    print(f"Sent {count - len(sender.too_large):,} vectors to {topic!r}.")
    if sender.too_large:
        raise InputError(
            f"{len(sender.too_large):,} were too large, first that of {sender.too_large[0]!r:.80}. "
            "Raise the topic's max.message.bytes."
        )
