"""`cursor` on PostgreSQL: a feed that starts in the change log's past."""

import re

import pytest

from bank import Bank
from captures import TABLES, in_time, insert_noise, segments
from jobs import Feed, refusal
from rig import wait_until

LARGE = "(SELECT string_agg(md5(n || '{}'), '') FROM generate_series(1, 400) n)"
PARTS = """CREATE TABLE p (k int PRIMARY KEY) PARTITION BY RANGE (k);
    CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (10)"""


@pytest.fixture
def server(db, own_store):
    db.sql(TABLES, PARTS)
    server = own_store(db.uri)
    server.db = db
    return server


def replay(server, targets, cursor, options=""):
    """The events of a job that reads from the cursor up to now."""
    end = int(server.db.now())
    feed = Feed(server, targets, f"cursor='{cursor}', end_time='{end}'{options and ', '}{options}")
    feed.wait(status="succeeded")
    return [event for event in feed.output.partitions()[0] if hasattr(event, "topic")]


def create(options, targets="t"):
    return f"CREATE CHANGEFEED FOR {targets} INTO 'null://' WITH {options}"


@pytest.mark.sanitized
def test_a_replay_has_the_messages_of_a_feed_that_ran_through_the_schema_changes(server):
    db, options = server.db, "schema_change_policy='nobackfill'"
    db.sql("CREATE TYPE pair AS (a int, b int)", "ALTER TABLE t ADD c pair")
    live = Feed(server, "t, u, p", options)
    db.sql("INSERT INTO t VALUES (0, 'before')")
    cursor = live.settle().resolved()
    for step in [
        f"INSERT INTO t VALUES (1, {LARGE.format('a')}, (1, 2))",
        "UPDATE t SET c = (3, 4) WHERE k = 1",
        f"UPDATE t SET v = {LARGE.format('b')} WHERE k = 1",
        "ALTER TABLE t ADD n int; UPDATE t SET n = 1 WHERE k = 1",
        "ALTER TABLE t RENAME v TO body; UPDATE t SET n = 2",
        "ALTER TYPE pair ADD ATTRIBUTE z int; INSERT INTO t VALUES (2, 'x', (1, 2, 3))",
        "ALTER TYPE pair DROP ATTRIBUTE a; UPDATE t SET c = (5, 6) WHERE k = 2",
        "ALTER TABLE t ALTER n TYPE text; UPDATE t SET n = 'three' WHERE k = 2",
        "ALTER TABLE t DROP body; INSERT INTO t (k) VALUES (3)",
        "INSERT INTO u VALUES (1); INSERT INTO p VALUES (1)",
        "DROP TABLE u",
        "DROP TABLE p0",
        "TRUNCATE t",
        "ALTER TABLE t RENAME TO renamed; INSERT INTO renamed (k) VALUES (4)",
    ]:
        db.sql(step)
        live.settle()
    seen = live.catch_up()[1:]
    assert len(seen[1].after["v"]) == 12800
    server.crash_and_restart()
    assert replay(server, "t, u, p", cursor, options) == seen


def test_any_timestamp_is_a_place_to_go_on_from(server):
    with Bank(server.db, accounts=100) as bank:
        live = Feed(server, "checking, savings", "initial_scan='no'")
        wait_until(lambda: bank.commits > 300, "commits")
    seen = in_time(live.catch_up())
    for row in seen[:: len(seen) // 3]:
        later = [other for other in seen if other.updated > row.updated]
        assert in_time(replay(server, "checking, savings", f"{row.updated:f}")) == later


@pytest.mark.sanitized
def test_tail_against_a_server_replays_and_then_follows_with_no_slot_of_its_own(server, tidemark):
    db = server.db
    job = Feed(server, "t")
    cursor = job.settle().resolved()
    db.sql("INSERT INTO t VALUES (1)")
    tail = tidemark.start("tail", server.uri, "t", "--with", f"cursor={cursor}")
    tail.wait_for_rows(1)
    db.sql("INSERT INTO t VALUES (2)")
    assert [row["key"] for row in tail.wait_for_rows(2)] == [[1], [2]]
    assert len(db.slots()) == 1
    job.do("CANCEL")
    assert tail.wait() == 1
    assert "the capture has ended" in tail.log
    assert db.is_untouched()


def test_a_partition_that_was_made_since_is_replayed_from_its_first_row(server):
    live = Feed(server, "p")
    cursor = live.settle().resolved()
    server.db.sql("CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (10) TO (20)")
    live.settle()
    server.db.sql("INSERT INTO p VALUES (11)", "DELETE FROM p")
    assert replay(server, "p", cursor) == live.catch_up()[-2:]


def test_a_backfill_cannot_be_replayed_so_it_sends_the_rows_of_now(server):
    db = server.db
    cursor = Feed(server, "t").settle().resolved()
    db.sql("INSERT INTO t VALUES (1)", "ALTER TABLE t ADD n int DEFAULT 7")
    bounded = Feed(server, "t", f"cursor='{cursor}', end_time='{int(db.now())}'")
    assert "nobackfill" in bounded.wait(status="failed")["error"]
    story = Feed(server, "t", f"cursor='{cursor}'").story()
    assert [row.get("n") for _, row in story] == [None, 7]


def test_a_pattern_replays_the_tables_that_it_matched(server):
    db = server.db
    live = Feed(server, "SCHEMA public")
    cursor = live.settle().resolved()
    db.sql("INSERT INTO t VALUES (1)", "DROP TABLE t", "CREATE TABLE n (k int PRIMARY KEY)")
    db.sql("INSERT INTO n VALUES (2)")
    assert Feed(server, "SCHEMA public", f"cursor='{cursor}'").story() == live.story()


def test_a_refusal_names_the_oldest_cursor_that_would_do(server):
    db = server.db
    assert "only of the tables that its other jobs watch" in refusal(server, create("cursor='-1s'"))
    assert db.is_untouched()
    cursor = Feed(server, "t").settle().resolved()
    for options, targets, said in [
        (f"cursor='{cursor}'", "u", "does not have u"),
        (f"cursor='{cursor}'", "SCHEMA public", "does not have public."),
        (f"cursor='{cursor}'", "nothing", "does not exist"),
        (f"cursor='{cursor}', initial_scan", "t", "cannot scan"),
        (f"cursor='{cursor}', diff", "t", "REPLICA IDENTITY FULL"),
        (f"cursor='{cursor}', end_time='{cursor}'", "t", "not after the cursor"),
        ("cursor='2200-01-01'", "t", "in the future"),
    ]:
        assert said in refusal(server, create(options, targets))
    Feed(server, "u")
    db.sql("INSERT INTO u VALUES (1)")
    for old in ["-1h", cursor]:
        said = refusal(server, create(f"cursor='{old}'", "t, u"))
        assert "older than what the change log has of u" in said
        (oldest,) = re.findall("cursor='(.*?)'", said)
        assert [row.key for row in replay(server, "t, u", oldest)] == [(1,)]


def test_history_lasts_for_the_retention_time(db15, own_store):
    db15.sql(TABLES)
    server = own_store(db15.uri, "--retention=1s")
    server.db = db15
    live = Feed(server, "t")
    cursor = live.settle().resolved()
    insert_noise(db15, "t", 1)
    live.settle()
    first = wait_until(lambda: segments(server.state), "a segment")[0]
    wait_until(lambda: not first.exists(), "the history to go")
    assert "older than the change log" in refusal(server, create(f"cursor='{cursor}'"))
