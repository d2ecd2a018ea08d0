"""Partitions that are created and dropped while the server is down, under tables that are alike."""

import shutil
import signal

import pytest

from captures import published
from jobs import Feed
from rig import wait_until

COLUMNS = "(k int PRIMARY KEY, v text)"


def partition(name, table, low):
    return f"CREATE TABLE {name} PARTITION OF {table} FOR VALUES FROM ({low}) TO ({low + 10})"


def come_and_go(db, name, table, key):
    db.sql(partition(name, table, key), f"INSERT INTO {table} VALUES ({key})", f"DROP TABLE {name}")


def inserted(feed):
    return [row["k"] for _, row in feed.story() if isinstance(row, dict)]


@pytest.fixture
def feeds_on(db15, own_store):
    """Starts a feed for each partitioned table, which has the one partition given."""

    def start(tables, options=""):
        for table, first in tables.items():
            db15.sql(f"CREATE TABLE {table} {COLUMNS} PARTITION BY RANGE (k)")
            db15.sql(partition(first, table, 0))
        server = own_store(db15.uri)
        server.db = db15
        feeds = [Feed(server, table, options) for table in tables]
        for feed in feeds:
            feed.settle()
        return server, *feeds

    return start


@pytest.mark.parametrize(("a", "b"), [("t1", "t2"), ("t", "t_old"), ("one.t", "two.t")])
def test_each_goes_to_the_table_that_it_is_named_after(db15, feeds_on, a, b):
    db15.sql("CREATE SCHEMA one; CREATE SCHEMA two")
    server, of_a, of_b = feeds_on({a: f"{a}_0", b: f"{b}_0"})
    assert server.stop() == 0
    come_and_go(db15, f"{a}_1", a, 10)
    come_and_go(db15, f"{b}_1", b, 20)
    db15.sql(f"DROP TABLE {a}_0")  # As a job does that keeps only the latest partitions.
    server.start()
    assert (inserted(of_a), inserted(of_b)) == ([10], [20])


def test_one_that_has_columns_which_its_table_had_only_meanwhile(db15, feeds_on):
    server, feed = feeds_on({"t": "first"})
    assert server.stop() == 0
    db15.sql("ALTER TABLE t ADD x int")
    come_and_go(db15, "second", "t", 10)
    db15.sql("ALTER TABLE t ADD y int")
    server.start()
    assert inserted(feed) == [10]


@pytest.mark.parametrize(("first", "gone"), [("b_0", "second"), ("a_0b", "a_1")])
def test_one_that_names_cannot_place_is_a_gap_and_no_leak(db15, feeds_on, first, gone):
    server, of_a, of_b = feeds_on({"a": "a_0", "b": first})
    db15.sql("CREATE TABLE other (k int PRIMARY KEY)")
    other = Feed(server, "other")
    other.settle()
    assert server.stop() == 0
    come_and_go(db15, gone, "b", 10)
    db15.sql("INSERT INTO a VALUES (1); INSERT INTO other VALUES (2)")
    server.start()
    for feed in of_a, of_b:
        error = feed.wait(status="failed")["error"]
        assert f"public.{gone} is gone" in error
        assert "changes may be missing" in error
    assert inserted(other) == [2]

    of_a.alter("SET on_gap = 'rescan'")
    assert of_a.do("RESUME").story() == [("a", "truncate"), ("a", {"k": 1, "v": None})]


def test_a_cancelled_feeds_table_is_taken_for_none(db15, feeds_on, tmp_path):
    server, feed = feeds_on({"t": "t_0"})
    feed.do("PAUSE")
    assert server.stop() == 0
    shutil.copytree(server.state / "log", tmp_path / "log")
    server.start()
    db15.sql(f"CREATE TABLE secret {COLUMNS}")
    cancelled = Feed(server, "secret")
    db15.sql("INSERT INTO secret VALUES (1)")
    cancelled.settle()
    cancelled.do("CANCEL").wait(status="canceled")
    wait_until(lambda: "secret" not in published(db15), "the table to be unpublished")
    server.stop(signal.SIGKILL)
    # The crash has taken the log's end, with every look that saw the table.
    shutil.rmtree(server.state / "log")
    shutil.copytree(tmp_path / "log", server.state / "log")
    server.start()
    assert feed.do("RESUME").story() == []
