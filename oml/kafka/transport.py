"""A repair to kafka-python 3.0, which drops the bytes that arrive together with a disconnect.

A broker that refuses a login says why and hangs up at once. Without this, wrong credentials often
look like a network fault, and are tried again for ever. The group's member and the senders use
kafka-python whichever reader fetches, and it has no public way to give a connection a transport.
"""

from functools import cache
from typing import Any

from kafka.net import KafkaSSLTransport, KafkaTCPTransport


@cache
def keep_last_bytes() -> None:
    """Have the transports deliver what they read. Their next read meets the disconnect again."""
    for transport in (KafkaTCPTransport, KafkaSSLTransport):

        def receive(self: Any, original: Any = transport._sock_recv) -> tuple[bytes, Any]:
            data, error = original(self)
            return data, None if data else error

        transport._sock_recv = receive
