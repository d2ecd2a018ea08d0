"""Apicurio Registry, in memory, through its API in Confluent's style."""

import contextlib
import json
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from rig import free_port
from rig.java import fetched, serving


class Registry:
    """It refuses a schema that is not backward compatible, as Confluent's does by default."""

    def __init__(self) -> None:
        self._jar = next(fetched("registry").glob("*-runner.jar"))
        self.port = free_port()
        self.path = "/apis/ccompat/v7"
        self.url = f"http://127.0.0.1:{self.port}{self.path}"

    def __enter__(self) -> "Registry":
        settings = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self.port}"]
        with contextlib.ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory("", "tidemark-registry-")))
            stack.enter_context(
                serving([*settings, "-jar", self._jar], home / "log", "Listening on")
            )
            self.call("/config", {"compatibility": "BACKWARD"})
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def call(self, route: str, to_put: object = None) -> Any:
        request = urllib.request.Request(self.url + route)
        if to_put is not None:
            request.method, request.data = "PUT", json.dumps(to_put).encode()
            request.add_header("Content-Type", "application/json")
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)
