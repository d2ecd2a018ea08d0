"""Applies one backlog to a second server, with a mirror and with CREATE SUBSCRIPTION in turn."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

from workloads import ROWS, ROWS_PER_TRANSACTION, TABLE

from rig import PROGRAM, wait_until
from rig.postgres import Postgres

RATIO_MIN = 0.8
END = "CREATE TABLE done (id int PRIMARY KEY)"


@dataclass
class Workload:
    name: str
    tables: list[str]
    prepare: Callable[[Postgres], None]
    run: Callable[[Postgres], None]
    changes: int


def execute(server: Postgres, *statements: str, database: str = "bench") -> list[object]:
    with server.connect(database) as connection:
        for statement in statements:
            cursor = connection.execute(statement.encode())
        return list(cursor.fetchall()) if cursor.description else []


def workloads(rows: int) -> list[Workload]:
    def insert(server: Postgres) -> None:
        with server.connect("bench") as connection:
            for first in range(1, rows + 1, ROWS_PER_TRANSACTION):
                connection.execute(ROWS, [first, min(first + ROWS_PER_TRANSACTION - 1, rows)])

    def create(server: Postgres) -> None:
        execute(server, TABLE)

    def fill(server: Postgres) -> None:
        create(server)
        insert(server)

    def update(server: Postgres) -> None:
        change = "UPDATE wide SET quantity = quantity + 1 WHERE id > {} AND id <= {}"
        step = ROWS_PER_TRANSACTION
        execute(server, *(change.format(at, at + step) for at in range(0, rows, step)))

    def pgbench(server: Postgres, *flags: str) -> None:
        command = [str(server.binaries / "pgbench"), *flags, server.uri("bench")]
        subprocess.run(command, check=True, capture_output=True)

    def open_bank(server: Postgres) -> None:
        pgbench(server, "--initialize", "--scale=10")
        execute(server, "ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY")

    def pay(server: Postgres) -> None:
        pgbench(server, "--no-vacuum", "--protocol=prepared", f"--transactions={rows // 10}")

    bank = [f"pgbench_{name}" for name in ["accounts", "branches", "tellers", "history"]]
    return [
        Workload("bulk inserts", ["wide"], create, insert, rows),
        Workload("bulk updates", ["wide"], fill, update, rows),
        Workload("pgbench", bank, open_bank, pay, rows // 10 * 4),
    ]


def load(source: Postgres, target: Postgres, workload: Workload) -> None:
    """Leaves the backlog in the slot `origin`, and the tables before it in the target's `bench`."""
    for server in [source, target]:
        execute(
            server, "DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench", database="postgres"
        )
    workload.prepare(source)
    execute(source, END)
    dump = [str(source.binaries / "pg_dump"), source.uri("bench")]
    restore = [str(target.binaries / "psql"), "--quiet", target.uri("bench")]
    contents = subprocess.run(dump, check=True, capture_output=True).stdout
    subprocess.run(restore, input=contents, check=True, capture_output=True)
    execute(target, "VACUUM ANALYZE")
    execute(
        source,
        f"CREATE PUBLICATION bench FOR TABLE done, {', '.join(workload.tables)}",
        "SELECT pg_create_logical_replication_slot('origin', 'pgoutput')",
    )
    workload.run(source)
    execute(source, "INSERT INTO done VALUES (1)", "CHECKPOINT")


def await_end(target: Postgres, has_failed: Callable[[], object] = bool) -> None:
    with target.connect("copy") as connection:
        wait_until(
            lambda: has_failed() or connection.execute("TABLE done").fetchall(),
            "the last change",
            3600,
        )


def subscribe(source: Postgres, target: Postgres, workload: Workload) -> float:
    execute(
        target,
        f"CREATE SUBSCRIPTION bench CONNECTION '{source.uri('bench')}' PUBLICATION bench "
        "WITH (slot_name = 'copy', create_slot = false, copy_data = false)",
        database="copy",
    )
    # The launcher may sleep for seconds before it starts the worker, which is not its speed.
    with source.connect() as connection:
        active = "SELECT FROM pg_replication_slots WHERE active"
        wait_until(lambda: connection.execute(active).fetchall(), "the worker")
    start = time.monotonic()
    await_end(target)
    seconds = time.monotonic() - start
    execute(target, "DROP SUBSCRIPTION bench", database="copy")
    return seconds


def mirror(source: Postgres, target: Postgres, workload: Workload) -> float:
    statement = (
        f"CREATE CHANGEFEED FOR done, {', '.join(workload.tables)} INTO '{target.uri('copy')}' "
        "WITH slot='copy', publication='bench'"
    )
    with tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory:
        start = time.monotonic()
        command = [str(PROGRAM), "run", source.uri("bench"), statement]
        with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE) as feed:
            try:
                await_end(target, feed.poll)
                seconds = time.monotonic() - start
            finally:
                feed.terminate()
            log = feed.communicate()[1].decode()
        if feed.returncode != 0:
            sys.exit(log)
    stop = "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots"
    execute(source, stop, "SELECT pg_drop_replication_slot('copy')")
    return seconds


def digest(server: Postgres, database: str, workload: Workload) -> list[object]:
    sums = (f"(SELECT sum(hashtext(whole::text)) FROM {name} whole)" for name in workload.tables)
    return execute(server, f"SELECT {', '.join(sums)}", database=database)


def compare(source: Postgres, target: Postgres, workload: Workload, rounds: int) -> bool:
    print(f"loading {workload.name}", file=sys.stderr)
    load(source, target, workload)
    wanted = digest(source, "bench", workload)
    rates: dict[str, list[float]] = {"subscribe": [], "mirror": []}
    for _ in range(rounds):
        for apply in [subscribe, mirror]:
            execute(
                target, "CREATE DATABASE copy TEMPLATE bench", "CHECKPOINT", database="postgres"
            )
            execute(source, "SELECT pg_copy_logical_replication_slot('origin', 'copy')")
            rates[apply.__name__].append(workload.changes / apply(source, target, workload) / 1000)
            if digest(target, "copy", workload) != wanted:
                sys.exit(f"after {apply.__name__}, the target differs")
            execute(target, "DROP DATABASE copy WITH (FORCE)", database="postgres")
    execute(source, "SELECT pg_drop_replication_slot('origin')")
    peer, ours = (statistics.median(each) for each in rates.values())
    print(
        f"{workload.name:13} subscription {peer:4.0f}k changes/s, mirror {ours:4.0f}k: "
        f"{ours / peer:.2f} times; the target of {RATIO_MIN} is "
        f"{'met' if ours / peer >= RATIO_MIN else 'MISSED'}"
    )
    return ours / peer >= RATIO_MIN


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench mirror", description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with (
        Postgres(autovacuum="off") as source,
        Postgres(autovacuum="off", fsync="on", wal_level="replica") as target,
    ):
        met = [
            compare(source, target, each, arguments.rounds) for each in workloads(arguments.rows)
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
