"""What the benchmarks write into PostgreSQL."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rig import wait_until
from rig.postgres import Postgres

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
DOCUMENTS = """
    INSERT INTO documents
    SELECT i, (SELECT jsonb_agg(jsonb_build_object('line', n, 'sku', md5((i * 100 + n)::text),
                                                   'note', repeat('"on time" ', 4)))
               FROM generate_series(1, 90) n)
    FROM generate_series(%s::bigint, %s) i"""


@dataclass
class Backlog:
    """The slot `origin` has it, through the publication `bench`."""

    postgres: Postgres
    tables: list[str]
    rows: int
    end_lsn: str
    end_nanos: int

    @contextmanager
    def copy(self) -> Iterator[None]:
        """The slot `copy` has it too, for one reader."""
        with self.postgres.connect() as connection:
            connection.execute("SELECT pg_copy_logical_replication_slot('origin', 'copy')")
            yield
            read = "SELECT FROM pg_replication_slots WHERE active"
            wait_until(lambda: not connection.execute(read).fetchall(), "the slots' release")
            connection.execute("SELECT pg_drop_replication_slot('copy')")


def execute(postgres: Postgres, *statements: str) -> None:
    with postgres.connect() as connection:
        for statement in statements:
            connection.execute(statement)


def pgbench(postgres: Postgres, *flags: str) -> None:
    command = [str(postgres.binaries / "pgbench"), *flags, postgres.uri()]
    subprocess.run(command, check=True, capture_output=True)


def record(postgres: Postgres, tables: list[str], rows: int, write: Callable[[], None]) -> Backlog:
    execute(
        postgres,
        f"CREATE PUBLICATION bench FOR TABLE {', '.join(tables)}",
        "SELECT pg_create_logical_replication_slot('origin', 'pgoutput')",
    )
    write()
    with postgres.connect() as connection:
        ((lsn, nanos),) = connection.execute(
            "SELECT pg_current_wal_lsn()::text, "
            "(extract(epoch FROM clock_timestamp()) * 1e9)::bigint"
        )
    execute(postgres, "VACUUM ANALYZE", "CHECKPOINT")
    return Backlog(postgres, tables, rows, lsn, nanos)


def insert(postgres: Postgres, statement: str, rows: int, step: int) -> None:
    execute(postgres, *(statement % (n + 1, min(n + step, rows)) for n in range(0, rows, step)))


def wide(postgres: Postgres, rows: int) -> Backlog:
    execute(postgres, TABLE)
    return record(
        postgres, ["wide"], rows, lambda: insert(postgres, ROWS, rows, ROWS_PER_TRANSACTION)
    )


def pgbench_tables(postgres: Postgres) -> list[str]:
    pgbench(postgres, "--initialize", "--scale=10")
    execute(postgres, "ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY")
    return [f"pgbench_{name}" for name in ["accounts", "branches", "tellers", "history"]]


def small(postgres: Postgres, rows: int) -> Backlog:
    tables = pgbench_tables(postgres)
    flags = ["--no-vacuum", "--protocol=prepared", f"--transactions={rows // 4}"]
    return record(postgres, tables, rows // 4 * 4, lambda: pgbench(postgres, *flags))


def documents(postgres: Postgres, rows: int) -> Backlog:
    execute(postgres, "CREATE TABLE documents (id bigint PRIMARY KEY, body jsonb)")
    return record(postgres, ["documents"], rows, lambda: insert(postgres, DOCUMENTS, rows, 10))
