"""A PostgreSQL cluster in a temporary directory."""

import os
import pwd
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg

from rig import CACHE, Unavailable, free_port, make_certificate

BINARIES = {15: Path("/usr/lib/postgresql/15/bin"), 18: CACHE / "postgresql-18/bin"}

# The superuser needs no password, and every other role needs one.
ACCESS = """
host all,replication postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""

# PostgreSQL refuses to run as root.
AS_SERVER_USER = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]


class Postgres:
    """With `copy_of`, it starts as a standby of that server, through a slot named standby."""

    def __init__(
        self,
        version: int = 15,
        tls: bool = False,
        copy_of: "Postgres | None" = None,
        **settings: object,
    ) -> None:
        self._copy_of = copy_of
        self.wrapper: Sequence[str] = ()  # Its programs run under this command.
        self.version = version
        self.binaries = BINARIES[version]
        if not (self.binaries / "postgres").exists():
            raise Unavailable(f"PostgreSQL {version} is not installed; ./dev test says why")
        self.port = free_port()
        self.directory = Path(tempfile.mkdtemp(prefix="tidemark-postgres-"))
        self.data = self.directory / "data"
        self.certificate, self.key = make_certificate(self.directory) if tls else (None, None)
        self.settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "wal_level": "logical",
            "max_replication_slots": 20,
            "max_wal_senders": 20,
            "max_slot_wal_keep_size": "10GB",
            "fsync": "off",
            **({"ssl": "on", "ssl_cert_file": self.certificate} if tls else {}),
            **({"ssl_key_file": self.key} if tls else {}),
            **settings,
        }

    def __enter__(self) -> "Postgres":
        if os.geteuid() == 0:
            owner = pwd.getpwnam("postgres")
            for path in [self.directory, *self.directory.iterdir()]:
                os.chown(path, owner.pw_uid, owner.pw_gid)
        if self._copy_of:
            standby = ["--write-recovery-conf", "--create-slot", "--slot=standby"]
            self._run("pg_basebackup", "-Ncfast", f"--dbname={self._copy_of.uri()}", *standby)
        else:
            self._run("initdb", "--no-sync", "--username=postgres", "--encoding=UTF8", "--locale=C")
        (self.data / "pg_hba.conf").write_text(ACCESS)
        with (self.data / "postgresql.conf").open("a") as configuration:
            configuration.writelines(f"{name} = '{to}'\n" for name, to in self.settings.items())
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        if (self.data / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.directory)

    def start(self) -> None:
        self._run("pg_ctl", "start", f"--log={self.directory / 'log'}")

    def stop(self, mode: str = "fast", seconds: int = 30) -> None:
        self._run("pg_ctl", "stop", f"--mode={mode}", f"--timeout={seconds}")

    def promote(self) -> None:
        self._run("pg_ctl", "promote")

    def uri(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}"

    def connect(self, database: str = "postgres") -> psycopg.Connection[tuple[Any, ...]]:
        return psycopg.connect(self.uri(database), autocommit=True, prepare_threshold=None)

    def _run(self, program: str, *arguments: str) -> None:
        command = [*self.wrapper, str(self.binaries / program), "-D", str(self.data), *arguments]
        if os.geteuid() == 0:
            command = AS_SERVER_USER + command
        done = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        if done.returncode != 0:
            log = self.directory / "log"
            ending = log.read_text()[-2000:] if log.exists() else ""
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}{ending}")
