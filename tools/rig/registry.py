"""Apicurio Registry, in memory, through its API in Confluent's style."""

import json
import subprocess
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from rig import free_port
from rig.java import QUICK_START, fetched, wait_for_log


class Registry:
    """It refuses a schema that is not backward compatible, as Confluent's does by default."""

    def __init__(self) -> None:
        self._jar = next(fetched("registry").glob("*-runner.jar"))
        self.port = free_port()
        self.path = "/apis/ccompat/v7"
        self.url = f"http://127.0.0.1:{self.port}{self.path}"

    def __enter__(self) -> "Registry":
        self._directory = tempfile.TemporaryDirectory(prefix="tidemark-registry-")
        log = Path(self._directory.name) / "log"
        settings = ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={self.port}"]
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [*QUICK_START, *settings, "-jar", self._jar],
                stdout=output,
                stderr=output,
                cwd=self._directory.name,
            )
        try:
            wait_for_log(self._process, log, "Listening on")
            self.call("/config", {"compatibility": "BACKWARD"})
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.wait()
        self._directory.cleanup()

    def call(self, route: str, to_put: object = None) -> Any:
        request = urllib.request.Request(self.url + route)
        if to_put is not None:
            request.method, request.data = "PUT", json.dumps(to_put).encode()
            request.add_header("Content-Type", "application/json")
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)
