"""A feed that is far behind reads in bulk, and sends the very same messages."""

import random
import signal
import subprocess
import threading
import time

import pytest

from bank import Bank
from harness import afters
from outputs import FileOutput, catch_up
from rig import wait_until

BULK, BACK = "catching up in bulk", "back on the stream"
TABLE = """CREATE TABLE t(k int PRIMARY KEY, n int, s text); CREATE TABLE ballast(s text);
    ALTER TABLE t ALTER s SET STORAGE EXTERNAL; ALTER TABLE ballast ALTER s SET STORAGE PLAIN"""


def fall_behind(db, megabytes, first=0):
    """Each megabyte of log has 1,000 rows of t, and for the rest is another table's."""
    db.sql(
        *(
            "INSERT INTO t SELECT i, 0, repeat('s', 200) "
            f"FROM generate_series({at}, {at + 999}) i; "
            "INSERT INTO ballast SELECT repeat('b', 7000) FROM generate_series(1, 100)"
            for at in range(first, first + megabytes * 1000, 1000)
        ),
        "SELECT pg_sleep(0.2)",
    )


def assert_counts_up(feed, db, count):
    rows = afters(feed.catch_up(db))
    assert len(rows) == count
    assert all(row["k"] == place for place, row in enumerate(rows))


def before_each_chunk(db, statement):
    """Has the server run PL/pgSQL, which may read `upto`, before it decodes for a slot's copy."""
    arguments = "name, pg_lsn, int, VARIADIC text[]"
    db.sql(f"""
        ALTER FUNCTION pg_logical_slot_get_binary_changes({arguments}) RENAME TO real_changes;
        CREATE FUNCTION pg_catalog.pg_logical_slot_get_binary_changes(
            slot name, upto pg_lsn, most int, VARIADIC options text[])
        RETURNS TABLE (lsn pg_lsn, xid xid, data bytea) LANGUAGE plpgsql AS $$ BEGIN
            {statement};
            RETURN QUERY SELECT * FROM real_changes(slot, upto, most, VARIADIC options);
        END $$""")


def slow_down(_stream):
    """For a proxy, so that no feed prefers the stream."""
    time.sleep(0.05)


def behind_by(db, tidemark, megabytes):
    db.sql(TABLE)
    tidemark.feed(db, "t", "no_initial_scan").stop()
    fall_behind(db, megabytes)


@pytest.mark.parametrize(("envelope", "workers"), [("wrapped", 5), ("debezium", 2)])
def test_both_paths_send_the_same(db, proxy, tidemark, envelope, workers):
    db.sql(TABLE, "CREATE PUBLICATION own FOR TABLE t")
    slots = {path: f"{db.name}_{path}" for path in ["auto", "stream"]}
    db.sql(
        f"SELECT pg_create_logical_replication_slot('{slots['auto']}', 'pgoutput')",
        "SELECT pg_copy_logical_replication_slot('{auto}', '{stream}')".format(**slots),
    )
    for turn, script in enumerate(
        [
            "UPDATE t SET s = repeat('é', 50000) WHERE k = 1; UPDATE t SET k = -k WHERE k < 3",
            "SELECT pg_logical_emit_message(true, 'tidemark', 'another feed')",
            "SELECT pg_logical_emit_message(false, 'other', 'x'); UPDATE t SET n = 1 WHERE k = -1",
            "ALTER TABLE t ADD z date; DELETE FROM t WHERE k % 100 = 0",
            "TRUNCATE t",
        ]
    ):
        fall_behind(db, 22, turn * 22_000)
        db.sql(script)
    options = f"updated, envelope={envelope}, publication=own, end_time='{int(db.now())}'"
    db.sql("ALTER TABLE t DROP z")
    sent = {}
    proxy.before_streaming = slow_down
    for path, slot in slots.items():
        statement = f"CREATE CHANGEFEED FOR t WITH {options}, slot={slot}, catch_up={path}"
        statement += f", catch_up_workers={workers}" if path == "auto" else ""
        uri = proxy.uri(db) if path == "auto" else db.uri
        feed = tidemark.call(
            "run", uri, f"{statement}, schema_change_policy=nobackfill", f"--state={path}"
        )
        assert (BULK in feed.log, "failed" in feed.log) == (path == "auto", False)
        sent[path] = feed.rows()
        for row in sent[path] if envelope == "debezium" else []:
            for unit in ["ms", "us", "ns"]:
                (row.get("value") or row).pop(f"ts_{unit}", None)  # When the message was made.
    assert len(sent["auto"]) > 110_000
    for in_bulk, streamed in zip(sent["auto"], sent["stream"], strict=True):
        assert in_bulk == streamed


@pytest.mark.sanitized
def test_it_starts_in_mid_run_and_leaves_no_slot(db15, tidemark):
    db15.sql(TABLE)
    feed = tidemark.feed(db15, "t")
    feed.catch_up(db15)
    feed.popen.send_signal(signal.SIGSTOP)
    fall_behind(db15, 60)
    feed.popen.send_signal(signal.SIGCONT)
    feed.wait_for_log(BULK).wait_for_log(BACK)
    db15.sql("INSERT INTO t VALUES (60000)")
    assert_counts_up(feed, db15, 60_001)
    assert "failed" not in feed.log
    assert "retrying" not in feed.log
    wait_until(lambda: len(db15.slots()) == 1, "the copy to go")


@pytest.mark.parametrize(
    ("settings", "flags", "said"),
    [
        ({"max_replication_slots": 2}, [], None),
        ({"max_slot_wal_keep_size": "1GB"}, [], None),
        ({"temp_file_limit": "1MB", "work_mem": "64kB"}, [], "temp_file_limit"),
        ({}, ["--max-disk=0", "--max-memory=8MB"], "--max-disk"),
    ],
)
def test_without_room_it_stays_on_the_stream(own_db, tidemark, settings, flags, said):
    db = own_db(**settings)
    behind_by(db, tidemark, 50)
    feed = tidemark.feed(db, "t", "no_initial_scan", *flags)
    assert_counts_up(feed, db, 50_000)
    assert feed.log.count(BULK) == feed.log.count(BACK) == bool(said)
    assert (said or "") in feed.log
    assert "retrying" not in feed.log


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"max_replication_slots": 3}, "with 1 worker"),
        ({"max_replication_slots": 5}, "with 3 workers"),
        ({"max_replication_slots": 20}, "with 6 workers"),
        ({"max_connections": 11}, "with 1 worker"),
    ],
)
def test_workers_leave_the_server_a_slot_and_connections(own_db, tidemark, settings, said):
    db = own_db(**settings)
    behind_by(db, tidemark, 70)
    feed = tidemark.feed(db, "t", "no_initial_scan, catch_up_workers=6")
    assert_counts_up(feed, db, 70_000)
    assert said in feed.log
    assert "failed" not in feed.log
    wait_until(lambda: len(db.slots()) == 1, "the copies to go")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("catch_up_workers=0", "from 1 to 16"),
        ("catch_up_workers=17", "from 1 to 16"),
        ("catch_up_workers=2, catch_up='stream'", "catch_up='stream'"),
    ],
)
def test_a_count_of_workers_that_cannot_hold_is_refused(db, tidemark, options, said):
    db.sql(TABLE)
    process = tidemark.start("run", db.uri, f"CREATE CHANGEFEED FOR t WITH {options}")
    assert process.popen.wait() != 0
    assert said in process.log


def test_it_returns_to_a_stream_that_is_faster(db15, tidemark):
    behind_by(db15, tidemark, 60)
    before_each_chunk(db15, "PERFORM pg_sleep(4)")
    feed = tidemark.feed(db15, "t", "no_initial_scan, catch_up_workers=1")
    assert_counts_up(feed, db15, 60_000)
    assert "which is faster here" in feed.log


@pytest.mark.sanitized
def test_a_range_that_fails_leaves_no_hole_before_those_that_are_done(db15, tidemark):
    behind_by(db15, tidemark, 90)
    # Only the first range starts with a small chunk.
    start = "(SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = slot)"
    fault = "PERFORM pg_sleep(2); RAISE 'no room'"
    before_each_chunk(db15, f"IF upto - {start} < 9e6 THEN {fault}; END IF")
    feed = tidemark.feed(db15, "t", "no_initial_scan, catch_up_workers=3")
    assert_counts_up(feed, db15, 90_000)
    assert "bulk reading has failed" in feed.log
    assert "retrying" not in feed.log


@pytest.mark.sanitized
def test_rows_flow_until_the_stream_takes_over_and_none_comes_twice(db, proxy, tidemark):
    db.sql(TABLE)
    statement = "CREATE CHANGEFEED FOR t WITH no_initial_scan, resolved='50ms'"
    tidemark.start("run", db.uri, statement).started().stop()
    fall_behind(db, 50)
    is_silent, may_go_on, earlier = threading.Event(), threading.Event(), set()

    def hold_up(stream):
        slow_down(stream)
        if BULK not in feed.log:
            earlier.add(stream)
        elif stream not in earlier:
            is_silent.set()
            may_go_on.wait()

    proxy.before_streaming = hold_up
    feed = tidemark.start("run", proxy.uri(db), statement)
    try:
        wait_until(is_silent.is_set, "the next stream")
        db.sql("INSERT INTO t VALUES (50000)", "ALTER TABLE t ADD z int")
        db.sql("INSERT INTO t (k, z) VALUES (50001, 1)")
        assert_counts_up(feed, db, 50_002)
        assert BACK not in feed.log
    finally:
        may_go_on.set()
    feed.wait_for_log(BACK)
    db.sql("INSERT INTO t (k, z) VALUES (50002, 2)")
    assert_counts_up(feed, db, 50_003)
    assert afters(feed.rows())[-1]["z"] == 2
    assert "warning" not in feed.log
    wait_until(lambda: len(db.slots()) == 1, "the copies to go")


def test_a_stream_that_stutters_is_still_behind(db, proxy, tidemark):
    db.sql(TABLE)
    command = ["run", proxy.uri(db), "CREATE CHANGEFEED FOR t WITH no_initial_scan"]
    tidemark.start(*command).started().stop()
    fall_behind(db, 50)
    proxy.pause = 0.01
    tidemark.start(*command).wait_for_log(BULK)


def test_a_stalled_sink_keeps_no_snapshot_open(db15, tidemark):
    db15.sql(TABLE)
    command = ["run", db15.uri, "CREATE CHANGEFEED FOR t WITH resolved='20ms'", "--max-memory=8MB"]
    tidemark.start(*command).started().stop()
    fall_behind(db15, 200)
    feed = tidemark.start(*command, "--max-disk=48MB", "--max-log=0", stdout=subprocess.PIPE)
    feed.wait_for_log(BULK).wait_for_log("the change log is full")
    sessions = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'COPY%'"
    wait_until(lambda: not db15.sql(f"SELECT {sessions} AND backend_xmin IS NOT NULL"), "its end")


def test_the_guarantees_hold_through_kills_at_each_handover(db, tidemark):
    db.sql(TABLE)
    output, dice = FileOutput(tidemark.files), random.Random(7)
    statement = (
        f"CREATE CHANGEFEED FOR checking, savings INTO '{output.uri}' WITH updated, resolved='30ms'"
    )

    def start():
        return tidemark.start("run", db.uri, statement)

    with Bank(db) as bank:
        feed = start()
        catch_up(feed, db, output)
        for moment in [BULK, BACK] * 2:
            feed.kill()
            for _ in range(50):
                first = dice.randrange(100, 19_000)
                db.sql(
                    "UPDATE checking SET note = md5(random()::text) "
                    f"WHERE id BETWEEN {first} AND {first + 600}",
                    "INSERT INTO ballast SELECT repeat('b', 7000) FROM generate_series(1, 130)",
                )
            feed = start().wait_for_log(moment)
            assert "failed" not in feed.log
        feed.kill()
        feed = start()
    catch_up(feed, db, output)
    bank.validate(output)
    wait_until(lambda: len(db.slots()) == 1, "the copies to go")
