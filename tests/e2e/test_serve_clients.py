"""tidemark serve, as psql, pgbench and drivers use it."""

import asyncio
import datetime
import json
import os
import subprocess
import uuid
from decimal import Decimal

import asyncpg
import psycopg
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus

from raw_client import (
    FLUSH,
    PROTOCOL,
    SYNC,
    RawClient,
    bind,
    describe,
    execute,
    logged_in,
    message,
    parse,
    query,
)

TABLE = "CREATE TABLE t(k int PRIMARY KEY, v text)"
ENDLESS = "SELECT count(*) FROM generate_series(1, 9000000000000000000)"
SAMPLES = {
    "bool": True,
    "int2": -7,
    "int8": 2**62,
    "float8": 0.1,
    "numeric": Decimal("-12345.678900"),
    "text": "naïve 🌊",
    "bytea": b"\0\xff\\",
    "uuid": uuid.UUID(int=2**100),
    "date": datetime.date(1999, 12, 31),
    "time": datetime.time(23, 59, 59, 1),
    "timestamp": datetime.datetime(1969, 7, 20, 20, 17),
    "timestamptz": datetime.datetime(2024, 2, 29, tzinfo=datetime.UTC),
    "interval": datetime.timedelta(days=3, microseconds=5),
    "text[]": ["a,b", '"', ""],
    "int4[]": [1, None, 3],
}
COLUMNS = ", ".join(f"c{number} {name}" for number, name in enumerate(SAMPLES))
WIDE_TABLE = f"CREATE TABLE wide(k int PRIMARY KEY, {COLUMNS})"


def run(program, *arguments, **how):
    command = [f"/usr/lib/postgresql/15/bin/{program}", *arguments]
    env = {**os.environ, "LC_ALL": "C.UTF-8"}
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=env, **how)


def psql(store, *commands, **how):
    return run("psql", "-XAt", *(f"--command={each}" for each in commands), store.uri, **how)


def with_asyncpg(store, use):
    async def main():
        connection = await asyncpg.connect(store.uri)
        try:
            await use(connection)
        finally:
            await connection.close()

    asyncio.run(main())


def test_psql_runs_a_script_as_one_transaction(store):
    assert psql(store, "SELECT 1").stdout == "1\n"
    done = psql(store, f"{TABLE}; INSERT INTO t VALUES (1, 'é'); SELECT * FROM t")
    assert done.stdout == "CREATE TABLE\nINSERT 0 1\n1|é\n"
    failed = psql(store, "INSERT INTO t VALUES (2); SELECT 1 / 0", "SELECT count(*) FROM t")
    assert "division by zero" in failed.stderr
    assert failed.stdout.endswith("\n1\n")


def test_psql_shows_hints(store):
    assert "HINT:  did you mean SELECT?" in psql(store, "SELEC 1").stderr
    assert "HINT:  use SHOW TABLES" in psql(store, r"\dt").stderr


def test_psql_copies_in_and_out(store, tmp_path):
    text = 'k,v\n1,"a,""b""\nc"\n2,\n3,""\n'
    (tmp_path / "in.csv").write_text(text)
    copies = [r"\copy t FROM in.csv CSV HEADER", r"\copy t TO out.csv CSV HEADER"]
    assert psql(store, TABLE, *copies, cwd=tmp_path).stdout.count("COPY 3") == 2
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
def test_pgbench_loses_no_update(store, tmp_path, mode):
    store.sql(
        "CREATE TABLE counts(k int PRIMARY KEY, n int)",
        "INSERT INTO counts SELECT k, 0 FROM generate_series(1, 3) k",
    )
    script = tmp_path / "script.sql"
    script.write_text(
        "\\set k random(1, 3)\n"
        "BEGIN;\n"
        "SELECT n FROM counts WHERE k = :k \\gset\n"
        "UPDATE counts SET n = :n + 1 WHERE k = :k;\n"
        "COMMIT;\n"
    )
    alone = tmp_path / "alone.sql"
    alone.write_text("UPDATE counts SET n = n + 1 WHERE k = 1;\n")
    flags = ["-n", "-c4", "-t50", f"-M{mode}", store.uri]
    for arguments in [["--max-tries=10000", f"-f{script}"], [f"-f{alone}"]]:
        done = run("pgbench", *arguments, *flags)
        assert "actually processed: 200/200" in done.stdout, done.stderr
    assert store.value("SELECT sum(n) FROM counts") == 400


@pytest.mark.parametrize(("mark", "binary"), [("%t", False), ("%b", True)])
def test_psycopg_keeps_values(store, mark, binary):
    row = (1, *SAMPLES.values())
    with store.connect() as connection:
        connection.execute(WIDE_TABLE)
        connection.execute(f"INSERT INTO wide VALUES ({', '.join([mark] * len(row))})", row)
        select = f"SELECT * FROM wide WHERE k = {mark}"
        for prepare in [False, True, True]:
            assert connection.execute(select, [1], binary=binary, prepare=prepare).fetchone() == row


def test_psycopg_batches_and_copies(store):
    store.sql(TABLE)
    rows = [(k, f"tab\t{k}") for k in range(3000)]
    with store.connect(autocommit=False) as connection, connection.cursor() as cursor:
        cursor.executemany("INSERT INTO t VALUES (%s, %s)", rows[:500])
        assert cursor.rowcount == 500
        with cursor.copy("COPY t FROM STDIN") as copy:
            for row in rows[500:]:
                copy.write_row(row)
        assert store.value("SELECT count(*) FROM t") == 0
    with store.connect() as connection, connection.cursor().copy("COPY t TO STDOUT") as copy:
        copy.set_types(["int4", "text"])
        assert list(copy.rows()) == rows


def test_a_pipeline_is_one_transaction(store):
    def insert(*keys):
        with connection.pipeline():
            for key in keys:
                connection.execute("INSERT INTO t VALUES (%s)", [key])

    store.sql(TABLE)
    with store.connect() as connection:
        insert(1, 2)
        with pytest.raises(errors.UniqueViolation):
            insert(3, 1, 4)
        insert(5)
    assert store.sql("SELECT k FROM t") == [(1,), (2,), (5,)]


def test_a_failed_transaction_commits_nothing(store):
    store.sql(TABLE)
    with store.connect(autocommit=False) as connection:
        connection.execute("INSERT INTO t VALUES (1)")
        with pytest.raises(errors.DivisionByZero):
            connection.execute("SELECT 1 / 0")
        assert connection.info.transaction_status == TransactionStatus.INERROR
        with pytest.raises(errors.InFailedSqlTransaction):
            connection.execute("SELECT %s", [1])
        assert connection.execute("COMMIT").statusmessage == "ROLLBACK"
        assert connection.execute("SELECT count(*) FROM t").fetchone() == (0,)


def test_a_conflict_at_sync_is_an_error(store):
    store.sql(TABLE, "INSERT INTO t VALUES (1, '')")
    with logged_in(store) as client:
        client.ask(parse("UPDATE t SET v = v || 'a'"), bind(), execute(), FLUSH, until="C")
        store.sql("UPDATE t SET v = v || 'b'")
        assert client.ask(SYNC).code == "40001"
    assert store.value("SELECT v FROM t") == "b"


@pytest.mark.parametrize(
    "start",
    ["BEGIN READ ONLY", "BEGIN READ ONLY; RESET ALL", "SET default_transaction_read_only = on"],
)
def test_read_only_refuses_writes(store, start):
    store.sql(TABLE)
    feed = "CREATE CHANGEFEED FOR t INTO 'null://'"
    for write in ["INSERT INTO t VALUES (1)", "DROP TABLE t", "COPY t FROM STDIN", feed]:
        with logged_in(store) as client:
            client.sql(start)
            assert client.ask(query(write), until="GZ").code == "25006"


def test_settings_follow_transactions(store):
    with store.connect() as connection:
        for statement, name in [
            ("SET application_name = 'kept'", "kept"),
            ("BEGIN; SET application_name = 'undone'", "undone"),
            ("ROLLBACK", "kept"),
            ("BEGIN; SET LOCAL application_name = 'local'", "local"),
            ("COMMIT", "kept"),
            ("DISCARD ALL", ""),
        ]:
            connection.execute(statement)
            assert connection.execute("SHOW application_name").fetchone() == (name,)
            assert connection.info.parameter_status("application_name") == name


def test_a_setting_that_would_have_no_effect_is_refused(store):
    with logged_in(store) as client:
        for statement, hint in [
            ("SET statement_timeout = 5", 'leave it at "0"'),
            ("SET TIME ZONE 'Asia/Tokyo'", 'leave it at "UTC"'),
            ("BEGIN ISOLATION LEVEL SERIALIZABLE", 'leave it at "repeatable read"'),
            ("SET client_min_messages = 'warning|error'", "use one of debug, log, notice"),
            ("SET default_transaction_read_only = 'maybe'", "use one of on, off"),
            ("SET serch_path = public", "did you mean search_path?"),
        ]:
            assert client.sql(statement).error["H"].startswith(hint)


def test_a_job_in_a_transaction_says_that_it_stays(store):
    store.sql(TABLE)
    with logged_in(store) as client:
        (notice,) = client.sql("BEGIN; CREATE CHANGEFEED FOR t INTO 'null://'").bodies("N")
        assert b"a ROLLBACK does not undo" in notice


def test_asyncpg_describes_and_keeps_values(store):
    async def use(connection):
        await connection.execute(WIDE_TABLE)
        row = (1, *SAMPLES.values())[:-1]  # For the last, asyncpg would read the system catalogs.
        names = [f"c{number}" for number in range(len(row) - 1)]
        marks = ", ".join(f"${number + 1}" for number in range(len(row)))
        columns = ", ".join(["k", *names])
        insert = await connection.prepare(f"INSERT INTO wide({columns}) VALUES ({marks})")
        assert [each.name for each in insert.get_parameters()][:3] == ["int4", "bool", "int2"]
        await insert.fetch(*row)
        assert tuple(await connection.fetchrow(f"SELECT {columns} FROM wide")) == row

    with_asyncpg(store, use)


def test_asyncpg_reads_cursors_in_pieces(store):
    async def use(connection):
        await connection.executemany("INSERT INTO t VALUES ($1)", [[k] for k in range(100)])
        async with connection.transaction():
            up = await connection.cursor("SELECT k FROM t ORDER BY k")
            assert [row["k"] for row in await up.fetch(3)] == [0, 1, 2]
            down = connection.cursor("SELECT k FROM t ORDER BY k DESC", prefetch=10)
            assert [row["k"] async for row in down] == list(range(99, -1, -1))
            assert [row["k"] for row in await up.fetch(1000)] == list(range(3, 100))

    store.sql(TABLE)
    with_asyncpg(store, use)


def test_asyncpgs_pool_resets_a_connection_and_uses_it_again(store):
    async def main():
        async with asyncpg.create_pool(store.uri, min_size=1, max_size=1) as pool:
            await pool.execute("SET application_name = 'left over'")
            return await pool.fetchval("SHOW application_name")

    assert asyncio.run(main()) == ""


def test_asyncpg_prepares_again_after_a_change_of_columns(store):
    async def use(connection):
        assert len(await connection.fetchrow("SELECT * FROM t")) == 2
        store.sql("ALTER TABLE t ADD COLUMN w int")
        assert len(await connection.fetchrow("SELECT * FROM t")) == 3

    store.sql(TABLE, "INSERT INTO t VALUES (1)")
    with_asyncpg(store, use)


def test_what_drivers_send_on_connecting(store):
    with RawClient(store) as client:
        greeting = client.log_in(
            database="tidemark",
            client_encoding="UTF8",
            DateStyle="ISO",
            TimeZone="Europe/Berlin",
            extra_float_digits="2",
            options=r"-c application_name=my\ shop --default-transaction-read-only=on -cjit=off",
        )
        assert b"Europe/Berlin" in greeting.bodies("N")[0]
        told = greeting.settings
        assert (told["TimeZone"], told["application_name"]) == ("UTC", "my shop")
        assert told["default_transaction_read_only"] == told["integer_datetimes"] == "on"
        for text in ["SET extra_float_digits = 3", "SET application_name = 'JDBC'", "DISCARD ALL"]:
            assert client.ask(parse(text), bind(), execute(rows=1), SYNC).kinds[:3] == "12C"
        assert client.ask(parse(""), bind(), describe("P"), execute(), SYNC).kinds == "12nIZ"
        for ping in ["", ";", "-- ping"]:
            assert client.sql(ping).kinds == "IZ"
        assert client.sql("SHOW TRANSACTION ISOLATION LEVEL").values == ["repeatable read"]
        assert client.sql("SELECT version()").values[0].startswith("PostgreSQL 15")


@pytest.mark.parametrize("options", ["-c statement_timeout=5", "-c nothing=1", "-c lock_timeout"])
def test_a_bad_startup_option_is_named(store, options):
    with pytest.raises(psycopg.OperationalError, match=options[3:].split("=")[0]):
        psycopg.connect(store.uri, options=options)


def test_a_newer_protocol_is_negotiated_down(store):
    with RawClient(store) as client:
        greeting = client.log_in(PROTOCOL + 2, **{"_pq_.new": "1"})
        assert greeting[0] == ("v", b"\0\3\0\0\0\0\0\1_pq_.new\0")
        assert client.sql("SELECT 1").values == ["1"]


def test_the_unnamed_statement_outlives_a_named_one(store):
    with logged_in(store) as client:
        answer = client.ask(parse("SELECT 1"), parse("SELECT 2", "two"), bind(), execute(), SYNC)
        assert answer.values == ["1"]


def test_a_portal_does_not_claim_to_write_twice(store):
    store.sql(TABLE)
    with logged_in(store) as client:
        answer = client.ask(parse("INSERT INTO t VALUES (1)"), bind(), execute(), execute(), SYNC)
        assert answer.kinds == "12CEZ"


@pytest.mark.parametrize("statement", [ENDLESS, "SELECT pg_sleep(1000)"])
def test_cancel_ends_a_query(store, statement):
    with logged_in(store) as client:
        client.send(parse(statement), bind(), FLUSH, execute(), SYNC)
        client.read(until="2")
        client.cancel_until_answered()
        assert client.read().code == "57014"
        assert client.sql("SELECT 1").values == ["1"]


@pytest.mark.parametrize(
    ("form", "start", "row"), [("{}", "T", "D"), ("COPY ({}) TO STDOUT", "H", "d")]
)
def test_only_the_right_key_cancels_a_feed(store, form, start, row):
    store.sql(TABLE)
    with logged_in(store) as client:
        client.cancel()  # While it is idle.
        client.ask(query(form.format("CREATE CHANGEFEED FOR t")), until=start)
        client.cancel(client.key[:-1] + bytes([client.key[-1] ^ 1]))
        store.sql("INSERT INTO t VALUES (1)")
        assert client.read(until=row + "E").kinds == row
        client.cancel()
        assert client.read().code == "57014"
        assert client.sql("SELECT 1").values == ["1"]


def test_psycopg_streams_a_feed_and_cancels_it(store):
    store.sql(TABLE, "INSERT INTO t VALUES (1, 'a')")
    with store.connect() as connection:
        stream = connection.cursor().stream("CREATE CHANGEFEED FOR t")
        table, key, value = next(stream)
        assert (table, key, json.loads(value)) == ("t", b"[1]", {"after": {"k": 1, "v": "a"}})
        connection.cancel()
        with pytest.raises(errors.QueryCanceled):
            next(stream)


def test_cancel_ends_a_copy(store):
    store.sql(TABLE)
    with logged_in(store) as client:
        client.ask(query("COPY t FROM STDIN"), until="G")
        line = message("d", b"2\tb\n")
        client.send(message("d", b"1\ta\n"), line[:7])
        client.cancel()
        assert client.read().code == "57014"
        client.send(line[7:], message("c"))
        assert client.sql("SELECT count(*) FROM t").values == ["0"]
