"""JSON over HTTP, to servers on loopback."""

from __future__ import annotations

import json
import urllib.error
import urllib.request
from typing import Any

from .common import SetupError

WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class HttpError(SetupError):
    def __init__(self, url: str, status: int, reply: str) -> None:
        super().__init__(f"{url} answered {status}: {reply}")
        self.status = status


def call(url: str, body: object = None, authorization: str | None = None) -> Any:
    """A GET, or with a body a POST."""
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    if authorization:
        request.add_header("Authorization", authorization)
    try:
        with WITHOUT_PROXY.open(request, timeout=300) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        raise HttpError(url, error.code, error.read().decode(errors="replace")) from error
    except OSError as error:
        raise SetupError(f"cannot reach {url}: {error}") from error


def answers(url: str) -> bool:
    try:
        WITHOUT_PROXY.open(url, timeout=2).close()
    except OSError:
        return False
    return True
