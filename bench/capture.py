"""Measures what many feeds, a dead sink and a replay cost PostgreSQL and one server."""

import argparse
import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from budgets import cpu_seconds, peak_megabytes, report
from readers import pgoutput
from workloads import ROWS, ROWS_PER_TRANSACTION, TABLE, execute, insert, record

from rig import wait_until
from rig.postgres import Postgres
from rig.store import Store

FEEDS = 30
IDLE_FEEDS = 100
PATIENCE_SECONDS = 1200


@contextmanager
def servers() -> Iterator[tuple[Postgres, Store]]:
    with (
        Postgres(autovacuum="off", max_wal_size="8GB", max_replication_slots=10) as postgres,
        tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory,
        Store(Path(directory), postgres.uri()) as store,
    ):
        execute(postgres, TABLE)
        yield postgres, store


def number(postgres: Postgres, query: str) -> int:
    with postgres.connect() as connection:
        return int(connection.execute(query).fetchall()[0][0])


def now(postgres: Postgres) -> int:
    return number(postgres, "SELECT extract(epoch FROM clock_timestamp()) * 1e9")


def server_cpu_seconds(postgres: Postgres) -> float:
    """Of all its processes, those that have ended too."""
    postmaster = int((postgres.data / "postmaster.pid").read_text().split()[0])
    children = Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split()
    ended = Path(f"/proc/{postmaster}/stat").read_text().rpartition(")")[2].split()[13:15]
    alive = sum(cpu_seconds(pid) for pid in [postmaster, *map(int, children)])
    return alive + sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")


def create(store: Store, table: str, options: str = "resolved", sink: str = "null://") -> int:
    return int(store.value(f"CREATE CHANGEFEED FOR {table} INTO '{sink}' WITH {options}"))


def await_frontier(store: Store, nanos: int) -> None:
    behind = f"SELECT FROM [SHOW JOBS] WHERE coalesce(high_water_timestamp, 0) < {nanos}"
    count = behind.replace("SELECT", "SELECT count(*)")
    wait_until(lambda: not store.value(count), "the feeds", PATIENCE_SECONDS, 0.05)


def backlog_cost(feeds: int, rows: int) -> tuple[float, int, int]:
    """The server's CPU seconds for a backlog, and the slots and connections at rest."""
    with servers() as (postgres, store):
        for _ in range(feeds):
            create(store, "wide")
        await_frontier(store, now(postgres))
        store.stop()
        insert(postgres, ROWS, rows, ROWS_PER_TRANSACTION)
        execute(postgres, "CHECKPOINT")
        end, before = now(postgres), server_cpu_seconds(postgres)
        store.start()
        await_frontier(store, end)
        time.sleep(3)  # The walsender rereads the log, perhaps after the feeds have caught up.
        seconds = server_cpu_seconds(postgres) - before
        ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tidemark'"
        slots = number(postgres, "SELECT count(*) FROM pg_replication_slots")
        return seconds, slots, number(postgres, ours)


def many_feeds(rows: int) -> list[bool]:
    rounds = [(backlog_cost(1, rows), backlog_cost(FEEDS, rows)) for _ in range(3)]
    (one, _, _), (many, slots, connections) = (
        sorted(runs)[1] for runs in zip(*rounds, strict=True)
    )
    return [
        report(
            f"{FEEDS} feeds at rest",
            f"{slots} slot, {connections} connections",
            slots == 1 and connections <= 8,
        ),
        report(
            f"the server's CPU, {FEEDS} feeds against one",
            f"{many:.1f} s against {one:.1f} s, {many / one:.2f} times",
            many <= 1.2 * one,
        ),
    ]


def backlog_seconds(feeds: int, rows: int) -> float:
    """The median of three backlogs, each from the server's start until all feeds are resolved."""
    times = []
    with servers() as (postgres, store):
        for _ in range(feeds):
            create(store, "wide", "updated, resolved='100ms'")
        for _ in range(3):
            execute(postgres, "TRUNCATE wide", "CHECKPOINT")
            await_frontier(store, now(postgres))
            store.stop()
            insert(postgres, ROWS, rows, ROWS_PER_TRANSACTION)
            execute(postgres, "CHECKPOINT")
            os.sync()
            end, began = now(postgres), time.monotonic()
            store.start()
            await_frontier(store, end)
            times.append(time.monotonic() - began)
    return sorted(times)[1]


def ten_feeds(rows: int) -> bool:
    one, ten = backlog_seconds(1, rows), backlog_seconds(10, rows)
    figures = f"{10 * rows / ten:,.0f} rows a second against {rows / one:,.0f}, "
    figures += f"{10 * one / ten:.2f} times"
    return report("ten feeds of one backlog, beside one", figures, 10 * one / ten >= 4)


def dead_sink(gigabytes: float) -> bool:
    lag = "SELECT pg_current_wal_lsn() - confirmed_flush_lsn FROM pg_replication_slots"
    with servers() as (postgres, store):
        with socket.create_server(("127.0.0.1", 0)) as sink:
            create(store, "wide", "updated", f"webhook-http://127.0.0.1:{sink.getsockname()[1]}")
        written = "SELECT pg_current_wal_lsn() - '0/0'"
        start, first = number(postgres, written), 1
        while number(postgres, written) - start < gigabytes * 2**30:
            firsts = range(first, first + 100 * ROWS_PER_TRANSACTION, ROWS_PER_TRANSACTION)
            execute(postgres, *(ROWS % (n, n + ROWS_PER_TRANSACTION - 1) for n in firsts))
            first = firsts.stop
        end, began = now(postgres), time.monotonic()
        newest = "SELECT extract(epoch FROM newest) * 1e9 FROM [SHOW CAPTURES]"
        wait_until(
            lambda: int(store.value(newest)) >= end - 1e9, "the capture", PATIENCE_SECONDS, 0.2
        )
        seconds = time.monotonic() - began
        time.sleep(1)
        behind = number(postgres, lag) / 2**20
        logged = store.value("SELECT log_bytes FROM [SHOW CAPTURES]") / 2**20
        figures = f"{behind:.0f} MB behind, {seconds + 1:.0f} s after the last write, with "
        figures += (
            f"{logged:.0f} MB of log and {peak_megabytes(store.process.pid):.0f} MB of memory"
        )
    return report(f"the slot, after {gigabytes:g} GB with the sink down", figures, behind < 128)


def replay(rows: int) -> bool:
    with servers() as (postgres, store):
        create(store, "wide")
        cursor = now(postgres)
        backlog = record(
            postgres, ["wide"], rows, lambda: insert(postgres, ROWS, rows, ROWS_PER_TRANSACTION)
        )
        await_frontier(store, now(postgres))
        times = []
        for _ in range(3):
            began = time.monotonic()
            job = create(
                store, "wide", f"updated, cursor='{cursor}', end_time='{backlog.end_nanos}'"
            )
            store.await_job(job, status="succeeded")
            times.append(time.monotonic() - began)
        if store.log.count(f"discarded {rows} ") != len(times):
            sys.exit(f"a replay has missed rows:\n{store.log}")
        store.sql("CANCEL JOB 1")
        peer, ours = pgoutput(backlog).seconds, sorted(times)[1]
    figures = f"{rows / ours / 1e6:.2f} million rows a second, {peer / ours:.1f} times"
    return report("a replay to null://, beside pg_recvlogical", figures, peer >= 10 * ours)


def idle_feeds(seconds: float) -> bool:
    with servers() as (postgres, store):
        for table in (f"t{index}" for index in range(IDLE_FEEDS)):
            execute(postgres, f"CREATE TABLE {table} (k int PRIMARY KEY)")
            create(store, table)
        time.sleep(3)
        before = server_cpu_seconds(postgres), cpu_seconds(store.process.pid)
        time.sleep(seconds)
        theirs = 100 * (server_cpu_seconds(postgres) - before[0]) / seconds
        ours = 100 * (cpu_seconds(store.process.pid) - before[1]) / seconds
        await_frontier(store, now(postgres))
        megabytes = peak_megabytes(store.process.pid)
    figures = f"{theirs:.1f}% of a core in PostgreSQL and {ours:.1f}% here, in {megabytes:.0f} MB"
    return report(f"{IDLE_FEEDS} idle feeds", figures, theirs + ours <= 10)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench capture", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--idle-seconds", type=float, default=20)
    arguments = parser.parse_args()
    results = [*many_feeds(arguments.rows), ten_feeds(arguments.rows), replay(arguments.rows)]
    results += [idle_feeds(arguments.idle_seconds), dead_sink(arguments.gigabytes)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
