"""Single requests to chosen brokers, over kafka-python's connections.

The library's consumer and admin client fail as a whole when one broker does, and say nothing of
leader epochs. There is no thread here: the connections move only while their user waits.
"""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from kafka.errors import IncompatibleBrokerVersion, KafkaError, KafkaTimeoutError
from kafka.future import Future
from kafka.net import KafkaConnectionManager, NetworkSelector
from kafka.protocol.metadata import MetadataRequest

from oml.config.declare import split_address
from oml.errors import OmlError, SettingsError, TransientError

_RETRY_SECONDS = 0.2


class LoginRefused(TransientError):
    """By a broker that has let this client in before."""


class Connections:
    address: str
    """The bootstrap address that answered first."""

    def __init__(
        self,
        addresses: Sequence[str],
        config: Mapping[str, Any],
        explain: Callable[[BaseException], OmlError],
    ) -> None:
        self._explain = explain
        self._loop = NetworkSelector(**config)
        self._manager = KafkaConnectionManager(self._loop, bootstrap_servers=addresses, **config)
        try:
            self._greet(addresses, config["bootstrap_timeout_ms"] / 1000)
        except BaseException:
            self.close()
            raise

    def send(self, node: int | str | None, request: Any) -> Future:
        try:
            connection = self._manager.get_connection(node, refresh_metadata_on_err=False)
        except KafkaError as error:
            return Future().failure(error)
        return connection.send_request(request)

    def wait(
        self,
        futures: Collection[Future],
        seconds: float,
        until: Callable[[Iterable[bool]], bool] = all,
    ) -> None:
        """Until `all` or `any` are done. It looks at the network at least once."""
        deadline = time.monotonic() + seconds
        self._loop.poll(0)
        while not until(future.is_done for future in futures):
            if (left := deadline - time.monotonic()) <= 0:
                break
            self._loop.poll(left * 1000)

    def metadata(self, topics: Iterable[str], seconds: float) -> Any:
        future = self.send(self._manager.least_loaded_node(), _metadata_request(topics))
        self.wait([future], seconds)
        if not future.succeeded():
            raise self._explain(future.exception or KafkaTimeoutError())
        self._manager.cluster.update_metadata(future.value)
        return future.value

    def supports(self, request: type) -> bool:
        try:
            self._manager.broker_version_data.api_version(request)
        except IncompatibleBrokerVersion:
            return False
        return True

    def close(self) -> None:
        self._manager.close()
        self._loop.close()

    def _greet(self, addresses: Sequence[str], seconds: float) -> None:
        """Ask at all the addresses at once, so that one that hangs costs nothing."""
        named = {split_address(address, "--brokers"): address for address in addresses}
        nodes = {
            node.node_id: named[node.host, node.port]
            for node in self._manager.cluster.bootstrap_brokers()
        }
        asked: dict[str, Future] = {}
        problem = self._explain(KafkaTimeoutError())
        deadline, next_round = time.monotonic() + seconds, 0.0
        while (now := time.monotonic()) < deadline:
            if now >= next_round:
                next_round = now + _RETRY_SECONDS
                for node in nodes.keys() - asked.keys():
                    if not self._manager.connection_delay(node):
                        asked[node] = self.send(node, _metadata_request([]))
            self.wait(asked.values(), next_round - now, any)
            for node in [node for node, future in asked.items() if future.is_done]:
                answer = asked.pop(node)
                if answer.failed():
                    problem = self._explain(answer.exception)
                elif answer.value.brokers:
                    self.address = nodes[node]
                    self._manager.cluster.update_metadata(answer.value)
                    for each in nodes:
                        self._manager.close(each)
                    return
                if isinstance(problem, SettingsError | LoginRefused):
                    raise problem
        raise problem


def _metadata_request(topics: Iterable[str]) -> MetadataRequest:
    wanted = [MetadataRequest.MetadataRequestTopic(name=topic) for topic in topics]
    return MetadataRequest(topics=wanted, allow_auto_topic_creation=False)
