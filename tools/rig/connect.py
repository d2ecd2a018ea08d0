"""A Kafka Connect worker with Debezium's PostgreSQL and JDBC connectors, and an Avro converter."""

import contextlib
import json
import tempfile
import urllib.request
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rig import free_port, wait_until
from rig.java import fetched, serving

WORKER = "org.apache.kafka.connect.cli.ConnectStandalone"


class Connect:
    """It runs standalone, with Connect's own defaults but for shorter timers."""

    def __init__(self, broker: str) -> None:
        self._broker = broker
        self._classes = ":".join(f"{fetched(name)}/*" for name in ["debezium", "jdbc", "converter"])
        self.url = f"http://127.0.0.1:{free_port()}"

    def __enter__(self) -> "Connect":
        with contextlib.ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory("", "tidemark-connect-")))
            self.log = home / "log"
            arguments = ["-cp", self._classes, WORKER, self._configure(home)]
            stack.enter_context(serving(arguments, self.log, "Kafka Connect started"))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def _configure(self, home: Path) -> str:
        (home / "worker.properties").write_text(f"""
            bootstrap.servers={self._broker}
            listeners={self.url}
            plugin.discovery=service_load
            key.converter=org.apache.kafka.connect.json.JsonConverter
            value.converter=org.apache.kafka.connect.json.JsonConverter
            offset.storage.file.filename={home / "offsets"}
            offset.flush.interval.ms=200
        """)
        return str(home / "worker.properties")

    def start(self, name: str, config: Mapping[str, str]) -> None:
        self._call("POST", "", {"name": name, "config": config})
        wait_until(lambda: self.is_running(name), "the connector to start")

    @contextlib.contextmanager
    def running(self, config: Mapping[str, str]) -> Iterator[str]:
        """Yields the connector's name."""
        name = uuid.uuid4().hex
        try:
            self.start(name, config)
            yield name
        finally:
            self._call("DELETE", name)

    def is_running(self, name: str) -> bool:
        """Raises the connector's error, if it has failed."""
        status = self._call("GET", f"{name}/status")
        for part in [status["connector"], *status["tasks"]]:
            if part["state"] == "FAILED":
                raise RuntimeError(part["trace"])
        return [task["state"] for task in status["tasks"]] == ["RUNNING"]

    def _call(self, method: str, route: str, body: object = None) -> Any:
        request = urllib.request.Request(
            f"{self.url}/connectors/{route}",
            None if body is None else json.dumps(body).encode(),
            {"Content-Type": "application/json"},
            method=method,
        )
        with urllib.request.urlopen(request, timeout=120) as response:
            return json.loads(response.read() or "null")
