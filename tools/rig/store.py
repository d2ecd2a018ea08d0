"""A `tidemark serve` with a state directory of its own."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.rows import dict_row

from rig import PROGRAM, environment, free_port, wait_until

PASSWORD = "loopback-only"


class Store:
    """At every start, `program` gets `flags` and `env`, and runs under `wrapper`."""

    def __init__(
        self,
        directory: Path,
        *flags: str,
        env: dict[str, str] | None = None,
        wrapper: Sequence[str] = (),
        state: Path | None = None,
        program: Path = PROGRAM,
    ) -> None:
        self.program = program
        self.port, self.http = free_port(), free_port()
        self.state = state or directory / f"state-{self.port}"
        self.files = self.state / "files"
        self.uri = f"postgres://tidemark:{PASSWORD}@127.0.0.1:{self.port}/tidemark"
        self.flags = list(flags)
        self.wrapper = wrapper
        self.env = {
            "TIDEMARK_PASSWORD": PASSWORD,
            "TIDEMARK_HTTP": f"127.0.0.1:{self.http}",
            **(env or {}),
        }
        self._log = directory / f"serve-{self.port}.log"

    def __enter__(self) -> "Store":
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        """Fails unless it was still running, and stops cleanly."""
        status = self.stop()
        if status != 0:
            raise RuntimeError(f"the server ended with {status}:\n{self.log}")

    @property
    def log(self) -> str:
        return self._log.read_text()

    def start(self) -> None:
        command = [*self.wrapper, str(self.program), "serve", f"--state={self.state}"]
        command += [f"--listen=127.0.0.1:{self.port}", *self.flags]
        with self._log.open("ab") as log:
            starts = self.log.count(" ready; ")
            self.process = subprocess.Popen(command, stderr=log, env=environment(self.env))

        def is_ready() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"the server did not start:\n{self.log}")
            return self.log.count(" ready; ") > starts

        wait_until(is_ready, "the server")

    def stop(self, number: int = signal.SIGTERM) -> int:
        self.process.send_signal(number)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def crash_and_restart(self) -> None:
        if self.stop(signal.SIGKILL) != -signal.SIGKILL:
            raise RuntimeError(f"the server had ended with {self.process.returncode}:\n{self.log}")
        self.start()

    def connect(self, autocommit: bool = True) -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(self.uri, autocommit=autocommit)

    def sql(self, *statements: str) -> list[tuple[Any, ...]]:
        """Runs each statement as its own transaction, and returns the last one's rows."""
        with self.connect() as connection:
            for statement in statements:
                cursor = connection.execute(statement.encode())
            return cursor.fetchall() if cursor.description else []

    def value(self, query: str) -> Any:
        return self.sql(query)[0][0]

    def job(self, number: int) -> dict[str, Any]:
        """One row of the listing, by column."""
        with self.connect() as connection:
            cursor = connection.cursor(row_factory=dict_row)
            return cursor.execute("SHOW CHANGEFEED JOB %s", [number]).fetchall()[0]

    def await_job(self, number: int, **wanted: str) -> dict[str, Any]:
        """Waits until each named column of the job's row holds its text."""

        def matching() -> dict[str, Any] | None:
            job = self.job(number)
            holds = all(
                job[name] == text if name == "status" else text in (job[name] or "")
                for name, text in wanted.items()
            )
            return job if holds else None

        return wait_until(matching, f"job {number} to have {wanted}")

    def now(self) -> Any:
        """A timestamp at or above every commit so far, and below every later one."""
        return self.value("SELECT cluster_logical_timestamp()")
