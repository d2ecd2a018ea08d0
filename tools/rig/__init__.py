"""Throwaway servers on loopback, for the tests, the demo and the benchmark."""

import contextlib
import itertools
import os
import random
import socket
import subprocess
import time
import urllib.parse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("TIDEMARK_PROGRAM", ROOT / "build/release/tidemark"))
CACHE = Path(os.environ["TIDEMARK_CACHE"])  # ./dev sets it.

T = TypeVar("T")


class Unavailable(Exception):
    """This machine lacks a server. The message says why."""


def leave_aws() -> None:
    """Hides this machine's AWS credentials from this process and from all that it starts."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    for name in ["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"]:
        os.environ[name] = os.devnull
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


leave_aws()


def environment(changes: Mapping[str, str] | None = None) -> dict[str, str]:
    """A new process's variables. Refuses those that could lead it to a real metadata service."""
    variables = {**os.environ, **(changes or {})}
    if "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI" in variables:
        raise ValueError("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI always names a real service")
    endpoints = []
    if variables.get("AWS_EC2_METADATA_DISABLED") != "true":
        endpoints.append("AWS_EC2_METADATA_SERVICE_ENDPOINT")
    if variables.get("AWS_CONTAINER_CREDENTIALS_FULL_URI"):
        endpoints.append("AWS_CONTAINER_CREDENTIALS_FULL_URI")
    for name in endpoints:
        if urllib.parse.urlsplit(variables.get(name, "")).hostname != "127.0.0.1":
            raise ValueError(f"{name} must be a URL at 127.0.0.1")
    return variables


def own_ports() -> list[int]:
    """This pytest worker's share, since a port looks free until its server has started.

    They lie below the range for outgoing connections, which could take one during a restart.
    """
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    ports = range(12000 + worker, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    return random.sample(ports, len(ports))


PORTS = itertools.cycle(own_ports())


def free_port() -> int:
    while True:
        port = next(PORTS)
        with socket.socket() as listener, contextlib.suppress(OSError):
            listener.bind(("127.0.0.1", port))
            return port


def wait_until(
    condition: Callable[[], T | None], what: str, seconds: float = 60, pause: float = 0.01
) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        now = time.monotonic()
        if now > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        # A costly condition is asked less often, to leave the cores to what it waits for.
        time.sleep(max(pause, min(3 * (now - asked), 0.25)))


def make_certificate(directory: Path) -> tuple[Path, Path]:
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = directory / "tls.crt", directory / "tls.key"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = [*request.split(), *names, "-out", str(certificate), "-keyout", str(key)]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
