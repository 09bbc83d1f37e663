"""Serving HTTP."""

from dataclasses import dataclass

from oml.config.declare import HTTP, Count, Group, Text, setting, split_address

DEFAULT_LISTEN = "127.0.0.1:9464"


# fmt: off
@dataclass(frozen=True, kw_only=True)
class HttpSettings(Group):
    listen: Text | None = setting(
        HTTP, None, f"HOST:PORT for HTTP. Default: {DEFAULT_LISTEN}, and none for replay.")
    api_token: Text | None = setting(
        HTTP, None, "A bearer token that /v1 requires.", secret=True)
    api_token_file: Text | None = setting(
        HTTP, None, "A file that holds a bearer token for /v1 to require.")
    max_model_labels: Count = setting(
        HTTP, 100, "How many models get Prometheus series of their own.")
    # fmt: on

    def check(self) -> None:
        if self.listen:
            split_address(self.listen, "--listen")
