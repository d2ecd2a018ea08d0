"""Drains one backlog into files, with Tidemark and with pg_recvlogical in turn."""

import argparse
import statistics
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rig import PROGRAM
from rig.postgres import Postgres

RATIO_MIN = 1.0
MEGABYTES_MAX = 100
ROWS_PER_TRANSACTION = 1000

TABLE = """
    CREATE TABLE wide (
        id bigint PRIMARY KEY, customer int, quantity int, price numeric(12, 2), weight float8,
        paid bool, placed timestamptz, token uuid, status text, note text)"""
ROWS = """
    INSERT INTO wide
    SELECT i, i %% 100000, i %% 50, i / 100.0, i / 7.0, i %% 2 = 0, now(), md5(i::text)::uuid,
           'status-' || i %% 5, repeat(md5(i::text), 3)
    FROM generate_series(%s::bigint, %s) i"""


@dataclass
class Backlog:
    rows: int
    table_oid: int
    end_lsn: str
    end_nanos: int


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float


def load(postgres: Postgres, rows: int) -> Backlog:
    with postgres.connect() as connection:
        connection.execute(TABLE)
        connection.execute("CREATE PUBLICATION bench FOR TABLE wide")
        connection.execute("SELECT pg_create_logical_replication_slot('origin', 'pgoutput')")
        for first in range(1, rows + 1, ROWS_PER_TRANSACTION):
            connection.execute(ROWS, [first, min(first + ROWS_PER_TRANSACTION - 1, rows)])
        ((oid, lsn, nanos),) = connection.execute(
            "SELECT 'wide'::regclass::oid, pg_current_wal_lsn()::text, "
            "(extract(epoch FROM clock_timestamp()) * 1e9)::bigint"
        )
        connection.execute("CHECKPOINT")
    return Backlog(rows, oid, lsn, nanos)


def measure(postgres: Postgres, command: list[str], directory: Path) -> Run:
    """Runs `command` on a fresh copy of the slot, from its start to its exit."""
    with postgres.connect() as connection:
        connection.execute("SELECT pg_copy_logical_replication_slot('origin', 'copy')")
        usage = directory / "usage"
        timed = ["/usr/bin/time", "--format=%e %U %S %M", f"--output={usage}", *command]
        done = subprocess.run(timed, cwd=directory, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)
        connection.execute(
            "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots"
        )
        connection.execute("SELECT pg_drop_replication_slot('copy')")
    elapsed, user, system, kilobytes = map(float, usage.read_text().split())
    return Run(elapsed, user + system, kilobytes / 1024)


def drain_with_tidemark(postgres: Postgres, backlog: Backlog, directory: Path) -> tuple[Run, int]:
    statement = (
        f"CREATE CHANGEFEED FOR wide INTO 'file://{directory}/files' WITH updated, resolved, "
        f"slot='copy', publication='bench', end_time='{backlog.end_nanos}'"
    )
    run = measure(postgres, [str(PROGRAM), "run", postgres.uri(), statement], directory)
    return run, sum(path.read_bytes().count(b"\n") for path in directory.rglob("*.ndjson"))


def drain_with_peer(postgres: Postgres, backlog: Backlog, directory: Path) -> tuple[Run, int]:
    command = [str(postgres.binaries / "pg_recvlogical"), f"--dbname={postgres.uri()}"]
    command += ["--slot=copy", "--start", f"--endpos={backlog.end_lsn}", "--file=changes"]
    command += ["--option=proto_version=1", "--option=publication_names=bench"]
    run = measure(postgres, command, directory)
    insert = b"\nI" + struct.pack(">I", backlog.table_oid) + b"N"
    return run, (directory / "changes").read_bytes().count(insert)


def report(name: str, runs: list[Run], rows: int) -> float:
    rates = [rows / run.seconds / 1000 for run in runs]
    cpu = statistics.median(run.cpu_seconds for run in runs)
    print(
        f"{name:15} {statistics.median(rates):5.0f}k rows/s ({min(rates):.0f} to {max(rates):.0f})"
        f"  {cpu:5.2f} s of CPU  {max(run.megabytes for run in runs):4.0f} MB at most"
    )
    return statistics.median(rates)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench postgres", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    readers = {"pg_recvlogical": drain_with_peer, "tidemark": drain_with_tidemark}
    runs: dict[str, list[Run]] = {name: [] for name in readers}
    with Postgres(autovacuum="off") as postgres:
        print(f"loading {arguments.rows} rows into PostgreSQL {postgres.version}", file=sys.stderr)
        backlog = load(postgres, arguments.rows)
        for _ in range(arguments.rounds):
            for name, drain in readers.items():
                with tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory:
                    run, delivered = drain(postgres, backlog, Path(directory))
                if delivered != backlog.rows:
                    sys.exit(f"{name} delivered {delivered} of {backlog.rows} rows")
                runs[name].append(run)

    peer, ours = (report(name, runs[name], backlog.rows) for name in readers)
    megabytes = max(run.megabytes for run in runs["tidemark"])
    met = ours / peer >= RATIO_MIN and megabytes <= MEGABYTES_MAX
    print(
        f"{ours / peer:.2f} times pg_recvlogical's rate, in {megabytes:.0f} MB; the target of "
        f"{RATIO_MIN} times in {MEGABYTES_MAX} MB is {'met' if met else 'MISSED'}"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
