"""HTTP over one kept connection, since the client shares its cores with what it measures."""

from __future__ import annotations

import http.client
import json
import time
from typing import Any
from urllib.parse import urlsplit

from devtools.common import SetupError
from devtools.http import HttpError

PATIENCE = 600
# Seconds. Buildbot hangs up on a connection that has been idle for a minute.
KEPT_FOR = 30


class Client:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.url, self.parts = url, urlsplit(url)
        self.headers = headers | {"Content-Type": "application/json"}
        self.connection = http.client.HTTPConnection(self.parts.netloc, timeout=PATIENCE)
        self.used = time.monotonic()

    def fetch(self, path: str, body: object = None) -> bytes:
        """A GET, or with a body a POST."""
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        if time.monotonic() - self.used > KEPT_FOR:
            self.close()
        try:
            self.connection.request(method, f"{self.parts.path}/{path}", content, self.headers)
            response = self.connection.getresponse()
            reply = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise SetupError(f"no answer from {self.url}/{path}: {error}") from error
        self.used = time.monotonic()
        if response.status >= 400:
            raise HttpError(f"{self.url}/{path}", response.status, reply.decode(errors="replace"))
        return reply

    def fetch_if_there(self, path: str) -> bytes:
        try:
            return self.fetch(path)
        except HttpError as error:
            if error.status != 404:
                raise
            return b""

    def json(self, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(path, body))

    def close(self) -> None:
        self.connection.close()
