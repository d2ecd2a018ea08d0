"""A feed that runs in the background while a benchmark watches its sink."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from rig import PROGRAM, wait_until


class FeedProcess:
    """It stops at the end of a `with`. The benchmark ends if it fails, or exits before that."""

    def __init__(self, source: str, statement: str, directory: Path) -> None:
        self._log = directory / "log"
        self._start = time.monotonic()
        with self._log.open("ab") as log:
            command = [str(PROGRAM), "run", source, statement]
            self._process = subprocess.Popen(command, cwd=directory, stderr=log)
        self.pid = self._process.pid

    def __enter__(self) -> "FeedProcess":
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        self._process.terminate()
        if self._process.wait() != 0 and raised is None:
            self._fail()

    def wait(
        self, condition: Callable[[], object], what: str, patience: float, pause: float
    ) -> float:
        """Returns the seconds since the feed's start."""
        wait_until(lambda: self._process.poll() is not None or condition(), what, patience, pause)
        if self._process.returncode is not None:
            self._fail()
        return time.monotonic() - self._start

    def _fail(self) -> None:
        log = self._log.read_text()[-3000:]
        sys.exit(f"the feed has ended with status {self._process.returncode}:\n{log}")
