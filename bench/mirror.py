"""A mirror's first copy beside pg_dump | pg_restore, and its stream beside CREATE SUBSCRIPTION."""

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

RATIO_MIN = 1
END = "CREATE TABLE done (id int PRIMARY KEY)"
INDEXES = [
    "CREATE INDEX ON wide (customer)",
    "CREATE UNIQUE INDEX ON wide (token)",
    "ALTER TABLE pgbench_accounts ADD FOREIGN KEY (bid) REFERENCES pgbench_branches",
]
BUILT = """SELECT count(*) FROM pg_class c WHERE relnamespace = 2200 AND relname !~ '^tidemark'
    AND oid IN (SELECT indexrelid FROM pg_index WHERE indisvalid UNION ALL
                SELECT conrelid FROM pg_constraint WHERE contype = 'f' AND convalidated)"""
RELEASE = [
    "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots",
    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots",
    """DO $$ BEGIN EXECUTE (SELECT 'DROP PUBLICATION ' || pubname FROM pg_publication); END $$""",
]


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
    figures = f"{workload.name:13} subscription {peer:4.0f}k changes/s, mirror {ours:4.0f}k"
    return report(figures, ours / peer)


def restore(source: Postgres, target: Postgres) -> None:
    dump = [
        str(source.binaries / "pg_dump"),
        "--format=custom",
        "--compress=0",
        source.uri("bench"),
    ]
    with subprocess.Popen(dump, stdout=subprocess.PIPE) as dumping:
        command = [str(target.binaries / "pg_restore"), f"--dbname={target.uri('copy')}"]
        subprocess.run(command, stdin=dumping.stdout, check=True)


def move(source: Postgres, target: Postgres) -> None:
    """Returns once the target has every index and constraint."""
    wanted = execute(source, BUILT)
    statement = f"CREATE CHANGEFEED FOR DATABASE bench INTO '{target.uri('copy')}?schema=full'"
    with tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory:
        command = [str(PROGRAM), "run", source.uri("bench"), statement]
        with (
            subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as feed,
            target.connect("copy") as connection,
        ):
            wait_until(
                lambda: feed.poll() or connection.execute(BUILT).fetchall() == wanted,
                "the last constraint",
                3600,
                0.05,
            )
            feed.kill()


def compare_first_copy(source: Postgres, target: Postgres, rows: int, rounds: int) -> bool:
    print("loading the first copy", file=sys.stderr)
    execute(source, "DROP DATABASE IF EXISTS bench", "CREATE DATABASE bench", database="postgres")
    _, wide, bank = workloads(rows * 2)
    wide.prepare(source)
    bank.prepare(source)
    execute(source, *INDEXES, "VACUUM", "CHECKPOINT")
    whole = Workload("", wide.tables + bank.tables, wide.prepare, wide.run, 0)
    seconds: dict[str, list[float]] = {"restore": [], "move": []}
    for _ in range(rounds):
        for copy in [restore, move]:
            execute(target, "CREATE DATABASE copy", "CHECKPOINT", database="postgres")
            start = time.monotonic()
            copy(source, target)
            seconds[copy.__name__].append(time.monotonic() - start)
            if digest(target, "copy", whole) != digest(source, "bench", whole):
                sys.exit(f"after {copy.__name__}, the target differs")
            execute(target, "DROP DATABASE copy WITH (FORCE)", database="postgres")
        execute(source, *RELEASE)
    peer, ours = (statistics.median(each) for each in seconds.values())
    return report(f"first copy    pg_restore {peer:.1f} s, mirror {ours:.1f} s", peer / ours)


def report(figures: str, ratio: float) -> bool:
    verdict = "met" if ratio >= RATIO_MIN else "MISSED"
    print(f"{figures}: {ratio:.2f} times; the target of {RATIO_MIN} is {verdict}", flush=True)
    return ratio >= RATIO_MIN


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench mirror", description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of a workload's name")
    arguments = parser.parse_args()
    with (
        Postgres(autovacuum="off") as source,
        Postgres(autovacuum="off", fsync="on", wal_level="replica") as target,
    ):
        met = [
            compare(source, target, each, arguments.rounds)
            for each in workloads(arguments.rows)
            if arguments.only in each.name
        ]
        if arguments.only in "first copy":
            met.append(compare_first_copy(source, target, arguments.rows, arguments.rounds))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
