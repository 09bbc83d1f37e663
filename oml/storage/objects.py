"""Amazon S3, Google Cloud Storage, Azure Blob Storage and their like, through obstore."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from oml.errors import SettingsError
from oml.extras import import_extra
from oml.storage.base import Entry, Store

_RETRIES = {"max_retries": 3, "retry_timeout": timedelta(seconds=10)}
"""The library would try for three minutes in silence. oml says what is wrong, and tries again."""


class ObjectStore(Store):
    poll_seconds = 2.0

    def __init__(self, url: str) -> None:
        stores = import_extra("obstore.store", "object-store")
        self._errors = import_extra("obstore.exceptions", "object-store")
        self.location = url.rstrip("/")
        try:
            self._client = stores.from_url(self.location, retry_config=_RETRIES)
        except (self._errors.BaseError, ValueError) as error:
            raise SettingsError(
                f"Cannot use {url}: {_reason(error)}. Write it like s3://BUCKET/PREFIX, and "
                "check the store's environment variables."
            ) from None

    def get(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        with self._as_os_errors(name):
            if length is None:
                return bytes(self._client.get(name).bytes())[start:]
            try:
                return bytes(self._client.get_range(name, start=start, length=length))
            except self._errors.GenericError as error:
                if "Range Not Satisfiable" not in str(error):
                    raise
                return b""

    def entries(self, folder: str) -> list[Entry]:
        with self._as_os_errors(folder):
            found = self._client.list(folder).collect()
        return sorted(Entry(x["path"], x["size"], x["last_modified"].timestamp()) for x in found)

    def create(self, name: str, data: bytes) -> None:
        try:
            with self._as_os_errors(name):
                self._client.put(name, data, mode="create", use_multipart=False)
        except FileExistsError:
            if self.get(name) != data:  # else an answer was lost, and the library sent it twice
                raise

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
