"""Amazon S3, Google Cloud Storage, Azure Blob Storage and their like, through obstore."""

import errno
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from oml.errors import SettingsError
from oml.extras import import_extra
from oml.storage.base import Entry, Store

PREFIXES = {"s3": "AWS", "gs": "GOOGLE", "az": "AZURE"}
"""Of each scheme's environment variables."""
_CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "http1_only", "http2_only"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "user_agent"),
)
"""Given any one option, the library no longer takes these from the environment."""
_RETRIES = {"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
"""The library would try for three minutes in silence. oml says what is wrong, and tries again."""
_TIMEOUT_SECONDS = 30
"""The library's limit on a whole request. A download instead has it between two reads."""
_CONFLICT_PAUSES = (0.1, 0.5, 2.0)
_imported_by: int | None = None


def is_usable_here() -> bool:
    """Only if oml imported obstore in this very process can no fork have come in between."""
    return "obstore" not in sys.modules or _imported_by == os.getpid()


class ObjectStore(Store):
    poll_seconds = 2.0
    slowest_rate = 32 << 10

    def __init__(self, url: str) -> None:
        global _imported_by
        if is_usable_here():
            _imported_by = os.getpid()
        self._stores = import_extra("obstore.store", "object-store")
        self._errors = import_extra("obstore.exceptions", "object-store")
        self.location = url.rstrip("/")
        self._client = self._connect()
        self._reader = self._connect(timeout="1day", read_timeout=f"{_TIMEOUT_SECONDS}s")
        self._uploaders: dict[int, Any] = {}

    def _connect(self, **options: str) -> Any:
        scheme = self.location.partition(":")[0]
        variables = {name: f"{PREFIXES[scheme]}_{name.upper()}" for name in _CLIENT_OPTIONS}
        given = {name: os.environ[each] for name, each in variables.items() if each in os.environ}
        try:
            return self._stores.from_url(
                self.location,
                # oml deletes one file at a time, and not every S3 server takes a list.
                config={"disable_bulk_delete": True} if scheme == "s3" else {},
                client_options=given | options if options else None,
                retry_config=_RETRIES,
            )
        except (self._errors.BaseError, ValueError) as error:
            raise SettingsError(
                f"Cannot use {self.location}: {_reason(error)}. Write it like s3://BUCKET/PREFIX, "
                "and check the store's environment variables."
            ) from None

    def _uploader(self, size: int) -> Any:
        """An upload cannot be watched for progress, so its limit grows with its size."""
        if not (doublings := int(size / self.slowest_rate / _TIMEOUT_SECONDS).bit_length()):
            return self._client
        if doublings not in self._uploaders:
            self._uploaders[doublings] = self._connect(timeout=f"{_TIMEOUT_SECONDS << doublings}s")
        return self._uploaders[doublings]

    def get(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        with self._as_os_errors(name):
            if length is None:
                return bytes(self._reader.get(name).bytes())[start:]
            try:
                return bytes(self._reader.get_range(name, start=start, length=length))
            except self._errors.GenericError as error:
                if "Range Not Satisfiable" not in str(error):
                    raise
                return b""

    def entries(self, folder: str) -> list[Entry]:
        with self._as_os_errors(folder):
            found = self._client.list(folder).collect()
        return sorted(Entry(x["path"], x["size"], x["last_modified"].timestamp()) for x in found)

    def create(self, name: str, data: bytes) -> None:
        """The library reports a name that is taken (412) and a conflict to retry (409) alike."""
        for pause in (0, *_CONFLICT_PAUSES):
            time.sleep(pause)
            try:
                with self._as_os_errors(name):
                    self._uploader(len(data)).put(name, data, mode="create", use_multipart=False)
                return
            except FileExistsError:
                with suppress(FileNotFoundError):
                    if self.get(name) != data:
                        raise
                    return  # an answer was lost, and the library sent it twice
        text = "The store keeps reporting a conflict with another request"
        raise OSError(errno.EBUSY, text, f"{self.location}/{name}")

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError), self._as_os_errors(name):
                self._client.delete(name)

    @contextmanager
    def _as_os_errors(self, name: str) -> Iterator[None]:
        errors = self._errors
        try:
            yield
        except (errors.BaseError, OSError) as error:
            number, text = errno.EIO, _reason(error)
            if isinstance(error, FileNotFoundError | errors.NotFoundError):
                number = errno.ENOENT
            elif isinstance(error, errors.AlreadyExistsError | errors.PreconditionError):
                number = errno.EEXIST
            elif isinstance(error, errors.PermissionDeniedError | errors.UnauthenticatedError):
                number, text = errno.EACCES, f"The store refuses these credentials ({text})"
            elif "BadScheme" in str(error):
                text = "The endpoint is not HTTPS; set AWS_ALLOW_HTTP=true if that is meant"
            raise OSError(number, text, f"{self.location}/{name}") from None


def _reason(error: Exception) -> str:
    """Without the library's debugging, its timings, or a query, which can hold a token."""
    text = " ".join(str(error).partition("Debug source")[0].split())
    if answer := re.search(r"<Code>(.*?)</Code>\s*<Message>(.*?)</Message>", text):
        return f"{answer[1]}: {answer[2].rstrip('.')}"
    return re.sub(r"\?\S*| in [0-9.]+\S?s\b.*?(?= - )", "", text)[:500]
