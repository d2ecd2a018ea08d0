"""PgBouncer in transaction mode, with one connection for each database of a PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import psycopg

from rig import Unavailable, free_port, wait_until
from rig.postgres import AS_SERVER_USER, Postgres

BINARY = Path("/usr/sbin/pgbouncer")


class PgBouncer:
    def __init__(self, server: Postgres, pool_size: int = 1) -> None:
        if not BINARY.exists():
            raise Unavailable("PgBouncer is not installed; ./dev test says why")
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="tidemark-pgbouncer-"))
        self.directory.chmod(0o755)
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            f"unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            f"default_pool_size = {pool_size}\n"
        )

    def __enter__(self) -> "PgBouncer":
        command = [*(AS_SERVER_USER if os.geteuid() == 0 else []), str(BINARY), "pgbouncer.ini"]
        log = self.directory / "log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, cwd=self.directory, stderr=output)
        wait_until(lambda: "process up" in log.read_text(), "PgBouncer")
        return self

    def __exit__(self, *error: object) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.directory)

    def uri(self, database: str) -> str:
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def connect(self, database: str) -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(self.uri(database), autocommit=True, prepare_threshold=None)
