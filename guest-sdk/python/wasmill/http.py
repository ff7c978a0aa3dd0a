"""HTTP requests, to the origins that the operator has granted with `--allow-http`."""

import json as json_format
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._context import Retryable


class HttpError(Exception):
    """A request that was refused, or a status that sending it again will not change."""


@dataclass(frozen=True)
class Response:
    status: int
    #: Names are in lower case. The values of a repeated header are joined by commas.
    headers: dict[str, str]
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json_format.loads(self.body)

    def raise_for_status(self) -> "Response":
        """Raises `Retryable` for 408, 429 and 5xx, and `HttpError` for any other but 2xx."""
        if 200 <= self.status < 300:
            return self
        error = Retryable if self.status in (408, 429) or self.status >= 500 else HttpError
        raise error(f"the server answered {self.status}: {self.text[:200]}")


def request(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes | str = b"",
    json: Any = None,
) -> Response:
    """Every status is a response. A lost connection or a time-out raises `Retryable`."""
    # These exist only inside a component, and the package must import outside one too.
    from componentize_py_types import Err
    from wit_world.imports import host, types

    fields = {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body = json_format.dumps(json, default=str)
        fields.setdefault("content-type", "application/json")
    # A value of the wrong type would trap in the bindings, without a traceback.
    if not all(isinstance(text, str) for text in (method, url, *fields.values())):
        raise TypeError("the method, the URL and the headers' values must be str")
    content = body.encode() if isinstance(body, str) else bytes(memoryview(body))
    try:
        response = host.fetch(types.Request(method, url, list(fields.items()), content))
    except Err as error:
        raise (Retryable if error.value.retryable else HttpError)(error.value.message) from None
    received: dict[str, str] = {}
    for name, value in response.headers:
        received[name] = f"{received[name]}, {value}" if name in received else value
    return Response(response.status, received, response.body)


def get(url: str, *, headers: Mapping[str, str] | None = None) -> Response:
    return request("GET", url, headers=headers)


def post(
    url: str, *, headers: Mapping[str, str] | None = None, body: bytes | str = b"", json: Any = None
) -> Response:
    return request("POST", url, headers=headers, body=body, json=json)
