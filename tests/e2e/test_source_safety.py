"""A feed does no harm to its source, however that is set up, and its remedies work."""

import re

import pytest

from conftest import available
from harness import Database, afters
from jobs import Feed
from mirrors import Mirror, assert_equal
from rig import wait_until
from rig.pgbouncer import PgBouncer
from rig.postgres import Postgres

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
SETTINGS = "SELECT name, setting FROM pg_settings WHERE name <> 'application_name' ORDER BY 1"


class Pooled(Database):
    """The same database, through a pool."""

    def __init__(self, db, pool):
        self.server, self.name, self.uri = pool, db.name, pool.uri(db.name)

    def leftovers(self):
        locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
        locks += " AND pid = pg_backend_pid()"
        prepared = "SELECT count(*) FROM pg_prepared_statements"
        return self.sql(SETTINGS), self.value(locks), self.value(prepared)


def remedies(text):
    return re.findall(r"\b(?:GRANT|ALTER (?:SYSTEM|ROLE)|SELECT pg_reload)[^;]*;", text)


def test_a_pool_in_front_of_the_source_keeps_nothing_of_ours(db15, tidemark):
    db15.sql(TABLE, "INSERT INTO t VALUES (1)")
    with available(lambda: PgBouncer(db15.server)) as pool:
        pooled = Pooled(db15, pool)
        before = pooled.leftovers()
        check = tidemark.call("check", pooled.uri, "t", status=1)
        assert "connection pooler" in check.output
        assert check.lines()[-1].startswith("not ready: ")
        refused = tidemark.call("run", pooled.uri, "CREATE CHANGEFEED FOR t", status=2)
        assert "give the address of PostgreSQL itself" in refused.log
        assert pooled.leftovers() == before
        assert pooled.value("SELECT k FROM t") == 1
    assert db15.is_untouched()
    assert afters(tidemark.feed(db15, "t").catch_up(db15)) == [{"k": 1, "s": None}]


def test_a_mirror_works_through_a_pool_and_leaves_nothing_in_it(db15, target, tidemark):
    db15.sql(TABLE, "INSERT INTO t SELECT k, 'a' FROM generate_series(1, 100) k")
    with available(lambda: PgBouncer(target.server)) as pool:
        pooled = Pooled(target, pool)
        before = pooled.leftovers()
        mirror = Mirror(db15, pooled, tidemark).start("t").catch_up()
        mirror.do(
            "UPDATE t SET s = 'b' WHERE k < 9",
            "ALTER TABLE t ADD n int",
            "DELETE FROM t WHERE k = 5",
        )
        assert pooled.leftovers() == before
        assert tidemark.call("verify", *mirror.command("t")[1:]).output.startswith("ok: ")
        assert pooled.leftovers() == before
    assert_equal(db15, target, "t")


def test_a_feed_is_never_the_synchronous_standby(own_db, version, tidemark):
    db = own_db()
    db.sql(TABLE)

    def match_all():
        db.sql("ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()")
        wait_until(lambda: db.value("SHOW synchronous_standby_names") == "*", "the setting")

    def streams():
        return db.value("SELECT count(*) FROM pg_stat_replication")

    with Postgres(version, copy_of=db.server):
        wait_until(lambda: streams() == 1, "the standby")
        match_all()
        log = tidemark.call("run", db.uri, "CREATE CHANGEFEED FOR t", status=2).log
        assert db.is_untouched()
        db.sql(*remedies(log))
        wait_until(lambda: "walreceiver" in db.value("SHOW synchronous_standby_names"), "the list")
        feed = tidemark.feed(db, "t")
        db.sql("BEGIN; ALTER TABLE t ADD x int; INSERT INTO t VALUES (1); COMMIT")
        assert {row["key"][0] for row in feed.catch_up(db)} == {1}

        match_all()
        feed.wait_for_log("for a synchronous standby")
        wait_until(lambda: streams() == 1, "the feed to let go")
        db.sql("INSERT INTO t VALUES (2)", *remedies(log))
        assert {row["key"][0] for row in feed.catch_up(db)} == {1, 2}


def test_a_backlog_never_fills_a_temporary_file_past_its_bound(tidemark):
    with available(lambda: Postgres(15, log_temp_files=0)) as server:
        db = Database(server)
        db.sql(TABLE, "ALTER TABLE t ALTER s SET COMPRESSION lz4, ADD ballast text")
        db.sql("ALTER TABLE t ALTER ballast SET DEFAULT repeat('b', 1200)")
        statement = "CREATE CHANGEFEED FOR t INTO 'null://' WITH resolved='50ms', no_initial_scan"
        assert tidemark.start("run", db.uri, statement).started().stop() == 0
        rows = "INSERT INTO t SELECT k, repeat('x', 100000) FROM generate_series({}, {} + 999) k"
        # The first rows are small, so that the feed does not foresee how large the rest come out.
        small = "INSERT INTO t SELECT -k, '' FROM generate_series({}, {} + 999) k"
        db.sql(*(small.format(at, at) for at in range(1, 7000, 1000)))
        db.sql(*(rows.format(at, at) for at in range(0, 25000, 1000)))
        end = db.now() + 10**9
        tidemark.start("run", db.uri, statement).wait_for_log("catching up in bulk")
        # The rows have 2.5GB of text, which takes a busy machine a minute.
        wait_until(
            lambda: tidemark.record()["checkpoint"]["frontier"]["wall_nanos"] > end, "the end", 240
        )
        sizes = re.findall(r"temporary file: .* size (\d+)", (server.directory / "log").read_text())
        assert sizes
        assert max(map(int, sizes)) <= 2**29
        assert sum(size == str(2**29) for size in sizes) <= 2  # Once for each worker.
        assert sum(map(int, sizes)) < 2 * 2**30


def test_a_feed_of_more_tables_than_the_lock_table_holds_can_be_dropped(tidemark):
    few_locks = {"max_locks_per_transaction": 10, "max_connections": 12, "max_wal_senders": 2}
    with available(lambda: Postgres(15, **few_locks)) as server:
        db = Database(server)
        db.sql(*(f"CREATE TABLE t{number} (k int PRIMARY KEY)" for number in range(3000)))
        assert tidemark.feed(db, "SCHEMA public", "no_initial_scan").stop() == 0
        tidemark.call("drop", db.uri)
        assert db.is_untouched()


def test_a_paused_jobs_slot_is_named_as_such_and_cannot_be_dropped(db15, own_store, tidemark):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    server.db = db15
    feed = Feed(server).do("PAUSE")
    db15.sql("INSERT INTO t VALUES (1)")
    [slot] = db15.slots()
    assert "--slot" not in tidemark.call("check", db15.uri, "t").output
    assert "RESUME JOB 1" in tidemark.call("drop", db15.uri, "--slot", slot, status=2).log
    assert feed.do("RESUME").keys() == [1]

    assert server.stop() == 0
    db15.wait_for_idle_slots()
    assert "to lose every change since" in tidemark.call("check", db15.uri, "t").output
    server.start()


@pytest.mark.parametrize(
    "right",
    [
        "EXECUTE ON FUNCTION pg_logical_emit_message({})",
        "EXECUTE ON FUNCTION pg_drop_replication_slot",
        "EXECUTE ON FUNCTION pg_export_snapshot",
        "SELECT ON pg_publication_rel",
    ],
)
def test_a_missing_right_is_found_before_anything_is_made(db, version, tidemark, right):
    role, uri = db.add_role("REPLICATION")
    right = right.format("bool, text, text" + ", bool" * (version > 16))
    db.sql(TABLE, f"ALTER TABLE t OWNER TO {role}", f"GRANT CREATE ON DATABASE {db.name} TO {role}")
    db.sql(f"REVOKE {right} FROM PUBLIC")
    report = tidemark.call("check", uri, "t", status=1).output
    tidemark.call("run", uri, "CREATE CHANGEFEED FOR t", status=2)
    assert db.is_untouched()

    db.sql(*remedies(report))
    assert tidemark.call("check", uri, "t").lines()[-1].startswith("ok: ")
    feed = tidemark.start("run", uri, "CREATE CHANGEFEED FOR t WITH resolved='20ms'").started()
    db.sql("INSERT INTO t VALUES (1)")
    assert len(feed.catch_up(db)) == 1
    assert feed.stop() == 0
    tidemark.call("drop", uri)
    assert db.is_untouched()
