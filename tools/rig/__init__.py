"""Throwaway servers on loopback, for the tests, the demo and the benchmark."""

import contextlib
import os
import random
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("TIDEMARK_PROGRAM", ROOT / "build/release/tidemark"))
CACHE = Path(os.environ["TIDEMARK_CACHE"])  # ./dev sets it.

T = TypeVar("T")


class Unavailable(Exception):
    """This machine lacks a server. The message says why."""


def free_port() -> int:
    """Below the range for outgoing connections, which could take it while its server restarts."""
    while True:
        port = random.randrange(12000, 32000)
        with socket.socket() as listener, contextlib.suppress(OSError):
            listener.bind(("127.0.0.1", port))
            return port


def wait_until(condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return value


def make_certificate(directory: Path) -> tuple[Path, Path]:
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = directory / "tls.crt", directory / "tls.key"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    command = [*request.split(), *names, "-out", str(certificate), "-keyout", str(key)]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
