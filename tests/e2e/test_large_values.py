"""A large value that an update leaves out of the log is that of its timestamp, or unavailable."""

import time

import pytest

from harness import replay
from rig import wait_until

TABLE = "CREATE TABLE t (k int PRIMARY KEY, tenant text, n int, body text)"


def large(seed, digests=400):
    return f"(SELECT string_agg(md5({seed}::text || j), '') FROM generate_series(1, {digests}) j)"


def stopped_feed(db, tidemark, options=""):
    """Creates a feed, and returns what resumes it."""
    feed = tidemark.feed(db, "t", options)
    feed.catch_up(db)
    feed.stop()
    return lambda: tidemark.feed(db, "t", options)


def test_a_filtered_feed_never_gets_another_tenants_value(db, tidemark):
    db.sql(TABLE, f"INSERT INTO t VALUES (1, 'a', 0, {large(1)})")
    command = (
        "run",
        db.uri,
        "CREATE CHANGEFEED WITH resolved='20ms', filter=events "
        "AS SELECT * FROM t WHERE tenant = 'a'",
    )
    feed = tidemark.start(*command).started()
    feed.catch_up(db)
    feed.stop()
    db.sql("UPDATE t SET n = 1", f"UPDATE t SET tenant = 'b', body = {large(2)}")
    (row,) = tidemark.start(*command).catch_up(db)
    assert (row["n"], row["__crdb__"]["unavailable"]) == (1, ["body"])
    assert "body" not in row


@pytest.mark.parametrize(
    "later",
    [
        f"UPDATE t SET body = {large(2)} WHERE k = 1",
        "BEGIN; DELETE FROM t WHERE k = 1; UPDATE t SET k = 1 WHERE k = 2; COMMIT",
        f"TRUNCATE t; INSERT INTO t VALUES (1, 'a', 1, {large(2)})",
        "ALTER TABLE t ALTER body TYPE text USING reverse(body)",
        f"ALTER PUBLICATION {{0}} DROP TABLE t; UPDATE t SET body = {large(2)}",
    ],
    ids=["write", "move", "truncate", "rewrite", "gap"],
)
def test_a_later_value_is_not_taken_for_an_earlier_one(db, tidemark, later):
    db.sql(TABLE, f"INSERT INTO t VALUES (1, 'a', 0, {large(1)}), (2, 'a', 1, {large(2)})")
    resume = stopped_feed(db, tidemark)
    db.sql("UPDATE t SET n = 1 WHERE k = 1", later.format(*db.publications()))
    rows = resume().catch_up(db)
    assert rows[0]["unavailable"] == ["body"]
    last = [row["after"] for row in rows if row.get("key") == [1]][-1]
    assert last == db.table("t", "k")[1,]


def test_a_backlog_of_one_keys_updates_is_served_by_few_reads(db, tidemark):
    db.sql(
        TABLE, f"INSERT INTO t SELECT i, 'a', 0, {large('i', 1000)} FROM generate_series(0, 9) i"
    )
    resume = stopped_feed(db, tidemark)
    updates = (f"UPDATE t SET n = {n} WHERE k = {n % 10}" for n in range(1000))
    db.sql(*updates, "SELECT pg_stat_force_next_flush()")
    reads = "SELECT idx_scan + seq_scan FROM pg_stat_user_tables WHERE relname = 't'"
    before = db.value(reads)
    feed = resume()
    rows = feed.catch_up(db)
    bodies = {key: row["body"] for key, row in db.table("t", "k").items()}
    assert [row["after"]["body"] for row in rows] == [bodies[n % 10,] for n in range(1000)]
    feed.stop()
    others = """SELECT FROM pg_stat_activity
        WHERE application_name = 'tidemark' AND datname = current_database()"""
    wait_until(lambda: not db.sql(others), "the feed's sessions to end")
    assert 0 < db.value(reads) - before < 200


@pytest.mark.sanitized
def test_a_hot_row_has_its_own_value_in_nearly_every_message(db, tidemark):
    db.sql(TABLE, f"INSERT INTO t VALUES (1, 'a', 0, {large(0)})")
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    with db.connect() as writer:
        for n in range(1, 401):
            # A savepoint hides whose version the row has, so that the stream must give the proof.
            with writer.transaction(), writer.transaction():
                writer.execute(f"UPDATE t SET n = {n}" + f", body = {large(n)}" * (n % 200 == 0))
            time.sleep(0.01)
    rows = [row["after"] for row in feed.catch_up(db)]
    bodies = [db.value(f"SELECT {large(n)}") for n in (0, 200, 400)]
    whole = [row for row in rows if "body" in row]
    assert all(row["body"] == bodies[row["n"] // 200] for row in whole)
    assert {row["n"] for row in rows} == set(range(401))
    assert len(whole) > 300  # ./dev bench has the share for a feed that keeps up.


@pytest.mark.parametrize(("rows", "is_scanned"), [(1500, False), (60_000, True)])
def test_a_last_message_is_whole_though_the_backlog_is_too_long_for_a_proof(
    db15, tidemark, rows, is_scanned
):
    db15.sql(
        """CREATE TABLE t (k int PRIMARY KEY, n int, pad text, body text)
           WITH (toast_tuple_target = 128)""",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL, ALTER pad SET STORAGE PLAIN",
        f"""INSERT INTO t SELECT i, 0, repeat('p', 10000000 / {rows}), repeat('b', 2100)
            FROM generate_series(1, {rows}) i""",
    )
    resume = stopped_feed(db15, tidemark, "initial_scan='no'")
    db15.sql("BEGIN; SAVEPOINT s; UPDATE t SET n = 1; COMMIT")
    feed = resume()
    messages = feed.catch_up(db15)
    assert "unavailable" in messages[0]
    assert replay(messages) == db15.table("t", "k")
    assert ("scanned again" in feed.log) == is_scanned


def test_a_key_that_is_respelled_while_its_value_is_owed_holds_nothing_back(db15, tidemark):
    db15.sql(TABLE.replace("k int", "k numeric"), f"INSERT INTO t VALUES (1.0, 'a', 0, {large(1)})")
    resume = stopped_feed(db15, tidemark)
    db15.sql("UPDATE t SET n = 1")
    with db15.connect() as migration, migration.transaction():
        migration.execute("LOCK t")
        feed = resume()
        assert "unavailable" in feed.wait_for_rows(1)[0]
        migration.execute("UPDATE t SET k = 1.00")
    assert feed.catch_up(db15)[-1]["after"]["body"] == db15.value("SELECT body FROM t")
