"""Measures resident memory under 2 GB of changes, and what 100 idle feeds cost."""

import argparse
import fcntl
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from rig import PROGRAM, wait_until
from rig.postgres import Postgres
from rig.store import Store

ROW_BYTES = 500
SMALL_ROWS = 100
BUSY_MEGABYTES_MAX = 128
IDLE_FEEDS = 100
IDLE_MEGABYTES_MAX = 150
IDLE_PERCENT_MAX = 5
PATIENCE_SECONDS = 1200

TABLE = "CREATE TABLE t (k int PRIMARY KEY, v text)"
INSERT = f"INSERT INTO t SELECT i, repeat('m', {ROW_BYTES}) FROM generate_series(%s::int, %s) i"


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    """Of the threads that live, to the nanosecond, where clock ticks would miss short wakes."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def bytes_in(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*"))


def read_lines(output: IO[bytes], count: int) -> None:
    while count > 0:
        if not (chunk := os.read(output.fileno(), 1 << 20)):
            sys.exit(f"the feed ended {count} rows short")
        count -= chunk.count(b"\n")
    if count < 0:
        sys.exit("the feed sent too many rows")


def report(name: str, figures: str, met: bool) -> bool:
    print(f"{name:42} {figures}; the target is {'met' if met else 'MISSED'}", flush=True)
    return met


def measure_feed(name: str, rows: int, load: Callable[[Postgres, Path], None]) -> bool:
    """The sink is a pipe, which nobody reads until `load` returns."""
    with (
        Postgres(autovacuum="off", max_wal_size="8GB") as postgres,
        tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory,
    ):
        with postgres.connect() as connection:
            connection.execute(TABLE)
        state, log = Path(directory, "state"), Path(directory, "log")
        command = [str(PROGRAM), "run", postgres.uri(), "CREATE CHANGEFEED FOR t WITH updated"]
        command += [f"--state={state}", "--max-memory=64MB"]
        with (
            log.open("wb") as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as feed,
        ):
            try:
                assert feed.stdout is not None
                fcntl.fcntl(feed.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
                wait_until(lambda: "scanned" in log.read_text(), "the feed")
                load(postgres, state / "spill")
                spilled = bytes_in(state) / 2**30
                start = time.monotonic()
                read_lines(feed.stdout, rows)
                seconds = time.monotonic() - start
                megabytes = peak_megabytes(feed.pid)
            finally:
                feed.terminate()
    figures = f"{megabytes:3.0f} MB at most, {spilled:.1f} GB on disk, drained in {seconds:.0f} s"
    return report(name, figures, megabytes <= BUSY_MEGABYTES_MAX)


def await_spill(spill: Path, rows: int) -> None:
    """All but what memory may hold."""
    wanted = rows * ROW_BYTES - 64 * 2**20
    wait_until(lambda: bytes_in(spill) >= wanted, "the spill files", PATIENCE_SECONDS)


def large_transaction(rows: int) -> bool:
    def load(postgres: Postgres, spill: Path) -> None:
        with postgres.connect() as connection, connection.transaction():
            connection.execute(INSERT, [1, rows])
            # Keys that recur are what makes the feed sort.
            connection.execute("UPDATE t SET v = upper(v) WHERE k % 10 = 0")
        await_spill(spill, rows)

    return measure_feed("one transaction", rows, load)


def small_transactions(rows: int) -> bool:
    def load(postgres: Postgres, _: Path) -> None:
        with postgres.connect() as connection:
            for first in range(1, rows + 1, SMALL_ROWS):
                connection.execute(INSERT, [first, min(first + SMALL_ROWS - 1, rows)])
            lag = """SELECT FROM pg_replication_slots
                WHERE pg_current_wal_lsn() - confirmed_flush_lsn > 2^27"""
            wait_until(lambda: not connection.execute(lag).fetchall(), "the log", PATIENCE_SECONDS)

    return measure_feed("small transactions, with the sink down", rows, load)


def idle_feeds(name: str, sink: str, options: str, seconds: float) -> bool:
    with (
        tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory,
        Store(Path(directory)) as store,
    ):
        for number in range(IDLE_FEEDS):
            table = f"t{number}"
            store.sql(
                f"CREATE TABLE {table} (k int PRIMARY KEY)",
                f"INSERT INTO {table} VALUES (1)",
                f"CREATE CHANGEFEED FOR {table} INTO '{sink.format(table)}' {options}",
            )
        time.sleep(2)
        before, start = cpu_seconds(store.process.pid), time.monotonic()
        time.sleep(seconds)
        percent = 100 * (cpu_seconds(store.process.pid) - before) / (time.monotonic() - start)
        megabytes = peak_megabytes(store.process.pid)
        moving = "SELECT count(*) FROM [SHOW JOBS] WHERE status = 'running' AND lag < '15s'"
        if store.value(moving) != IDLE_FEEDS:
            sys.exit(f"not all feeds are moving:\n{store.log}")
    met = megabytes <= IDLE_MEGABYTES_MAX and percent <= IDLE_PERCENT_MAX
    return report(name, f"{megabytes:3.0f} MB at most, {percent:.1f}% of a core", met)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench budgets", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--idle-seconds", type=float, default=20)
    arguments = parser.parse_args()
    rows, seconds = int(arguments.gigabytes * 2**30 / ROW_BYTES), arguments.idle_seconds

    print(f"{IDLE_FEEDS} idle store feeds: within {IDLE_MEGABYTES_MAX} MB and {IDLE_PERCENT_MAX}%")
    results = [
        idle_feeds("to files, resolved every 10 s", "nodelocal://1/{}", "WITH resolved", seconds),
        idle_feeds("to null://, resolved every second", "null://", "WITH resolved", seconds),
    ]
    if rows:
        print(f"{arguments.gigabytes:g} GB under --max-memory 64MB: within {BUSY_MEGABYTES_MAX} MB")
        results += [large_transaction(rows), small_transactions(rows)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
