"""Getting an export from a running service."""

import json
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlencode, urlsplit
from urllib.request import Request, urlopen

from oml.errors import InputError, TransientError
from oml.events.keys import DEFAULT_MODEL

_ROUTE = "/v1/metric"
_SECONDS = 120.0  # a wide matrix has to be factored first


def download(url: str, model: str, token: str | None) -> bytes:
    """`url` is the service's address, or that of its route for the metric."""
    try:
        parts = urlsplit(url)
        if parts.username:
            raise ValueError("it holds a user name; pass the API token as token=")
        query = dict(parse_qsl(parts.query)) | {"format": "npz"}
        if model != DEFAULT_MODEL:
            query["model"] = model
        path = parts.path.rstrip("/").removesuffix(_ROUTE) + _ROUTE
        request = Request(parts._replace(path=path, query=urlencode(query)).geturl())
        if token is not None:  # never to where a redirect leads
            request.add_unredirected_header("Authorization", f"Bearer {token.strip()}")
        with urlopen(request, timeout=_SECONDS) as answer:
            return answer.read()
    except HTTPError as error:
        with error:
            raise _refusal(url, error) from None
    except (OSError, HTTPException) as error:
        why = getattr(error, "reason", error)
        raise TransientError(f"Cannot reach {url}: {why}. Check the service's --listen.") from None
    except ValueError as error:
        raise InputError(f"Cannot use that address or token: {error}.") from None


def _refusal(url: str, error: HTTPError) -> Exception:
    why = "Is that the address of an oml service?"
    with suppress(OSError, ValueError, LookupError, TypeError):
        why = f"{json.loads(error.read(10_000))['error']}"
    if error.code == 401:
        why = "Pass its API token as token=."
    kind = TransientError if error.code == 429 or error.code >= 500 else InputError
    return kind(f"{url} answered {error.code}. {why}")
