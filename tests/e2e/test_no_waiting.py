"""Whatever one table waits for, another table's changes flow.

Each test has a table `other`. A change of it must arrive while the hindrance lasts, so no test
depends on how fast that is.
"""

import contextlib
import itertools
import json
import threading

import pytest

from jobs import Feed
from receiver import Answer, Receiver
from rig import wait_until
from web import api, metric

OTHER = "CREATE TABLE other (k int PRIMARY KEY)"
PARTED = """CREATE TABLE t (k int PRIMARY KEY, s text) PARTITION BY RANGE (k);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (10)"""
NEW_PARTITION = "CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (10) TO (20)"
LARGE = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 400))"
NUMBERS = itertools.count()


@pytest.fixture
def server(db, own_store):
    db.sql(OTHER)
    started = own_store(db.uri)
    started.db = db
    return started


def assert_other_flows(feed):
    key = next(NUMBERS)
    feed.server.db.sql(f"INSERT INTO other VALUES ({key})")
    wait_until(
        lambda: any(value.get("after") == {"k": key} for value in feed.output.values()),
        "the other table's row",
    )


def assert_waits(feed, table, reason, blocker=None):
    """The listing tells of the trouble, rows flow, and resolved timestamps do not."""
    row = feed.wait(waiting_table=table, waiting_reason=reason)
    assert row["status"] == "running"
    assert f"waiting for the table public.{table}: " in row["running_status"]
    if blocker:
        pid = blocker.info.backend_pid
        wait_until(lambda: feed.row()["blocking_pid"] == pid, "the blocker")
        assert f"session {pid}" in feed.row()["running_status"]
    since = feed.server.db.now()
    assert_other_flows(feed)
    assert_other_flows(feed)
    assert feed.output.resolved() < since


@contextlib.contextmanager
def open_transaction(db, statement):
    with db.connect() as connection, connection.transaction():
        connection.execute(statement)
        yield connection


def test_changes_pass_a_backfill_that_its_sink_holds_up(serve):
    server = serve()
    rows, arrived, turnstile, waiting = 60_000, [], threading.Semaphore(0), []
    server.db.sql(OTHER, "CREATE TABLE t (k int PRIMARY KEY)")
    server.db.sql(f"INSERT INTO t SELECT i FROM generate_series(1, {rows}) i")

    def respond(request):
        payload = json.loads(request.body).get("payload", [])
        if any(message["topic"] == "t" for message in payload):
            waiting.append(None)
            turnstile.acquire()
        arrived.extend(message["topic"] for message in payload)
        return Answer()

    def let_through(condition):
        if waiting and not condition():
            waiting.pop()
            turnstile.release()
        return condition()

    with Receiver(respond) as receiver:
        job = server.value(
            f"CREATE CHANGEFEED FOR t, other INTO 'webhook-{receiver.url}' "
            "WITH initial_scan='no', resolved='50ms', webhook_client_timeout='1m'"
        )
        server.db.sql("ALTER TABLE t ADD flag bool DEFAULT false")
        wait_until(lambda: let_through(lambda: len(arrived) > 30_000), "half of the backfill")
        server.await_job(job, running_status="scanning")
        server.db.sql("INSERT INTO other VALUES (1)")
        wait_until(lambda: let_through(lambda: "other" in arrived), "the other table's row")
        assert arrived.index("other") < rows - 10_000
        turnstile.release(rows)
        wait_until(lambda: len(arrived) == rows + 1, "the rest")


def test_open_writers_elsewhere_hold_nothing_back(server, db):
    db.sql(PARTED, "CREATE TABLE unwatched (k int)")
    feed = Feed(server, "t, other")
    with (
        open_transaction(db.server, "CREATE TEMP TABLE elsewhere (k int)"),
        open_transaction(db, "INSERT INTO unwatched VALUES (1)"),
        open_transaction(db, "INSERT INTO other VALUES (-1)"),
    ):
        db.sql(NEW_PARTITION, "INSERT INTO t VALUES (1), (11)", "ALTER TABLE t ADD n int DEFAULT 1")
        assert feed.keys() == [1, 11]
        server.crash_and_restart()
        db.sql("ALTER TABLE t ADD m int DEFAULT 2")
        assert feed.story()[-1][1]["m"] == 2


def test_a_scan_does_not_wait_for_a_writer_of_its_own_table(server, db):
    db.sql("CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)")
    feed = Feed(server)
    with open_transaction(db, "UPDATE t SET n = 1 WHERE k = 2"):
        feed.alter("RESCAN t")
        wait_until(lambda: len(feed.story()) == 4, "the rescan")
    assert [row["n"] for _, row in feed.story()] == [0, 0, 0, 0, 1]


def test_a_new_table_waits_for_a_writer_from_before_it_was_published(server, db):
    feed = Feed(server, "SCHEMA public").do("PAUSE")
    db.sql("CREATE TABLE t (k int PRIMARY KEY)")
    with open_transaction(db, "INSERT INTO t VALUES (1)") as writer:
        feed.do("RESUME")
        assert_waits(feed, "t", "before it joined", writer)
    assert feed.keys() == [1]


def test_a_table_in_trouble_is_not_given_up_for_its_age(server, db):
    db.sql("CREATE TABLE t (k int PRIMARY KEY)")
    feed = Feed(server, "t, other", "gc_protect_expires_after='3s', max_retained_wal='1GB'")
    feed.settle()
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert_waits(feed, "t", "no primary key")
    wait_until(lambda: (feed.row()["lag"] or 0).total_seconds() > 6, "twice the limit")
    db.sql("INSERT INTO t VALUES (1)", "ALTER TABLE t ADD PRIMARY KEY (k)")
    assert feed.keys() == [1]
    assert feed.row()["waiting_table"] is None


def test_a_scan_needs_no_slot(own_db, own_store):
    db = own_db(max_replication_slots="1", max_wal_senders="1")
    db.sql(OTHER)
    server = own_store(db.uri)
    server.db = db
    feed = Feed(server, "SCHEMA public")
    db.sql("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1)")
    assert feed.keys() == [1]


def test_a_locked_table_keeps_its_large_value_for_later(server, db):
    db.sql("CREATE TABLE t (k int PRIMARY KEY, n int, body text)")
    db.sql(f"INSERT INTO t VALUES (1, 0, {LARGE})")
    feed = Feed(server, "t, other")
    feed.settle()
    assert server.stop() == 0
    db.sql("UPDATE t SET n = 1")
    with open_transaction(db, "LOCK t") as locker:
        server.start()
        assert_waits(feed, "t", "locked", locker)
        (waiting,) = api(server, f"jobs/{feed.id}")["waiting_tables"]
        assert (waiting["table"], waiting["blocking_pid"]) == ("public.t", locker.info.backend_pid)
        assert metric(server.http, "tidemark_job_waiting_tables", job_id="1", scope="default") == 1
        server.crash_and_restart()
        assert_waits(feed, "t", "locked", locker)
    rows = [row for topic, row in feed.story() if topic == "t"]
    assert rows[1:] == [{"k": 1, "n": 1}, db.table("t", "k")[1,]]


def test_a_locked_table_holds_back_no_other_scan(server, db):
    db.sql("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1)")
    feed = Feed(server, "SCHEMA public").do("PAUSE")
    db.sql("ALTER TABLE t ADD n int DEFAULT 1", "CREATE TABLE u (k int PRIMARY KEY)")
    db.sql("CREATE TABLE w (k int PRIMARY KEY, s text); INSERT INTO w VALUES (1, 'w')")
    with open_transaction(db, "LOCK t, u") as locker:
        feed.do("RESUME")
        wait_until(lambda: len(api(server, "jobs/1")["waiting_tables"]) == 2, "both tables")
        assert_waits(feed, "u", "locked", locker)
        wait_until(
            lambda: {"k": 1, "s": "w"} in [v.get("after") for v in feed.output.values()], "w"
        )
    assert feed.story()[-1] == ("t", {"k": 1, "n": 1})


def test_a_table_that_cannot_be_read_goes_on_once_it_can(db, own_store):
    role, uri = db.add_role("REPLICATION")
    db.sql(OTHER, "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1)")
    db.sql("CREATE PUBLICATION p FOR TABLE t, other", f"GRANT SELECT ON t, other TO {role}")
    server = own_store(uri)
    server.db = db
    feed = Feed(server, "t, other", "publication='p'")
    feed.settle()
    db.sql(f"REVOKE SELECT ON t FROM {role}; ALTER TABLE t ADD n int DEFAULT 1")
    assert_waits(feed, "t", "permission denied")
    db.sql(f"GRANT SELECT ON t TO {role}")
    assert feed.story()[-1] == ("t", {"k": 1, "n": 1})


def test_a_key_is_replaced_by_an_index_that_is_built_concurrently(server, db):
    db.sql("CREATE TABLE t (k int PRIMARY KEY, id int NOT NULL); INSERT INTO t VALUES (1, 7)")
    feed = Feed(server, f"DATABASE {db.name}")
    feed.settle()
    with db.connect() as builder:
        # The build waits for this writer, with its lock on the table.
        with open_transaction(db, "SELECT") as writer:
            builder.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")
            writer.execute("INSERT INTO t VALUES (2, 8)")
            build = "CREATE UNIQUE INDEX CONCURRENTLY by_id ON t (id)"
            building = threading.Thread(target=builder.execute, args=[build])
            building.start()
            assert_waits(feed, "t", "no primary key", builder)
        building.join()
    db.sql("ALTER TABLE t ADD PRIMARY KEY USING INDEX by_id")
    assert feed.keys() == [7, 8]


def test_under_a_pattern_a_table_without_a_key_leaves_after_a_minute(db15, own_store):
    db15.sql(OTHER, "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1)")
    server = own_store(db15.uri)
    server.db = db15
    feed = Feed(server, "SCHEMA public", "min_checkpoint_frequency='1s'")
    feed.settle()
    db15.sql("ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert_waits(feed, "t", "no primary key")
    wait_until(lambda: "skipped" in feed.row()["running_status"], "the table to leave", 120, 1)
    assert [what for topic, what in feed.story() if topic == "t"] == [{"k": 1}, "drop"]
    db15.sql("ALTER TABLE t ADD PRIMARY KEY (k)")
    assert feed.keys() == [1]


def test_a_partition_without_old_rows_holds_back_only_at_a_change_that_needs_them(server, db):
    db.sql(PARTED, *(f"ALTER TABLE {name} REPLICA IDENTITY FULL" for name in ("t_0", "other")))
    feed = Feed(server, "t, other", "diff")
    db.sql(NEW_PARTITION, "INSERT INTO t VALUES (11, 'a')")
    assert feed.keys() == [11]
    assert (
        "whole old rows, which public.t_1" in feed.wait(running_status="warning")["running_status"]
    )
    db.sql("UPDATE t SET s = 'b'")
    assert_waits(feed, "t", "REPLICA IDENTITY FULL")
    db.sql("ALTER TABLE t_1 REPLICA IDENTITY FULL")
    assert feed.story()[-2:] == [("t", "truncate"), ("t", {"k": 11, "s": "b"})]


def test_a_scan_waits_for_a_streamed_commit_that_a_standby_keeps_invisible(own_db, own_store):
    db = own_db(synchronous_standby_names="away", synchronous_commit="local")
    db.sql(OTHER, "CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0)")
    server = own_store(db.uri)
    server.db = db
    feed = Feed(server, "t, other")
    feed.settle()
    with db.connect() as writer:
        writer.execute("SET synchronous_commit = on")
        commit = threading.Thread(target=writer.execute, args=["UPDATE t SET n = 1"])
        commit.start()
        wait_until(lambda: len(feed.story()) == 2, "the streamed update")
        server.crash_and_restart()
        feed.alter("RESCAN t")
        assert feed.wait(waiting_reason="visible")["blocking_pid"] == writer.info.backend_pid
        assert_other_flows(feed)
        writer.cancel()
        commit.join()
    wait_until(lambda: feed.row()["scan_progress"] is None, "the rescan")
    assert [row["n"] for topic, row in feed.story() if topic == "t"] == [0, 1, 1]


def test_the_first_scan_keeps_its_slot_active(db, proxy, tidemark):
    db.sql(
        "CREATE TABLE t (k int PRIMARY KEY, s text)",
        "INSERT INTO t SELECT i, repeat('x', 500) FROM generate_series(1, 20000) i",
    )
    proxy.allow(2_000_000)
    feed = tidemark.start("run", proxy.uri(db), "CREATE CHANGEFEED FOR t INTO 'null://'")
    feed.wait_until(lambda: proxy.stalled, "the scan")
    assert db.sql(
        "SELECT active FROM pg_replication_slots WHERE database = current_database()"
    ) == [(True,)]
