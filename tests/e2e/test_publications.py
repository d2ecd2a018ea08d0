"""Publications with a row filter or a column list, or through the partition root. Case D3."""

import pytest

from outputs import FileOutput, catch_up
from rig import wait_until
from validator import replay

PLAIN = "CREATE TABLE t (k int PRIMARY KEY, n int, big text, pin text)"
PARTITIONED = f"""{PLAIN} PARTITION BY RANGE (k);
    CREATE TABLE a (pin text, big text, n int, k int NOT NULL);
    ALTER TABLE t ATTACH PARTITION a FOR VALUES FROM (0) TO (10);
    CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20)"""


@pytest.mark.sanitized
@pytest.mark.parametrize("schema", [PLAIN, PARTITIONED], ids=["plain", "root"])
def test_scans_and_changes_have_only_what_is_published(db, tidemark, schema):
    db.sql(
        schema,
        "ALTER TABLE t ALTER big SET STORAGE EXTERNAL",
        "CREATE PUBLICATION p FOR TABLE t (k, n, big) WHERE (k % 2 = 1) "
        "WITH (publish_via_partition_root)",
        "INSERT INTO t VALUES (1, 0, repeat('x', 9000), 'SECRET'), (2, 0, 'SECRET', NULL)",
    )
    output = FileOutput(tidemark.files)
    statement = (
        f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, resolved='20ms', publication=p"
    )
    feed = tidemark.start("run", db.uri, statement).started()

    def held():
        catch_up(feed, db, output)
        assert "SECRET" not in str(output.values())
        return sorted(tuple(row.values()) for row in replay(output.partitions()[0])["t"].values())

    db.sql(
        "INSERT INTO t VALUES (11, 0, 'y', 'SECRET'), (12, 0, 'SECRET', NULL)", "UPDATE t SET n = 1"
    )
    assert held() == [("x" * 9000, 1, 1), ("y", 11, 1)]
    assert tidemark.call("verify", db.uri, statement).lines()[-1].startswith("ok: ")
    db.sql("ALTER PUBLICATION p SET TABLE t (k, n) WHERE (k > 10)")
    assert held() == [(11, 1), (12, 1)]
    db.sql(
        "INSERT INTO t VALUES (13)",
        "TRUNCATE " + ("t" if schema == PLAIN else "b"),
        "INSERT INTO t VALUES (14, 5)",
    )
    assert held() == [(14, 5)]


def test_a_dropped_column_through_the_root_loses_no_change(db15, tidemark):
    db15.sql(PARTITIONED, "CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)")
    feed = tidemark.feed(db15, "t", "publication=p, schema_change_policy=nobackfill")
    feed.catch_up(db15)
    db15.sql("ALTER TABLE t DROP big, DROP pin; INSERT INTO t VALUES (1, 1)", "TRUNCATE t")
    assert [row.get("after") for row in feed.catch_up(db15)[:2]] == [{"k": 1, "n": 1}, None]


@pytest.mark.parametrize(
    ("change", "target", "remedy"),
    [
        ("ALTER TABLE t REPLICA IDENTITY FULL", "t", "ALTER TABLE public.a REPLICA IDENTITY FULL"),
        ("SELECT", "a", "publish_via_partition_root = false"),
    ],
)
def test_what_the_root_would_hide_is_refused(db15, tidemark, change, target, remedy):
    db15.sql(
        PARTITIONED, change, "CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)"
    )
    assert remedy in tidemark.call("tail", db15.uri, target, "--with=publication=p", status=2).log


def test_a_filter_that_a_partition_gets_starts_its_table_over(db15, tidemark):
    db15.sql(PARTITIONED, "CREATE PUBLICATION p FOR TABLE t", "INSERT INTO t VALUES (1), (2)")
    feed = tidemark.feed(db15, "t", "publication=p")
    feed.catch_up(db15)
    db15.sql("ALTER PUBLICATION p ADD TABLE a WHERE (k > 1)")
    assert [row.get("key") for row in feed.catch_up(db15)[2:]] == [None, [2]]


def test_a_partition_that_stops_logging_old_rows_is_noticed_through_the_root(db15, tidemark):
    db15.sql(
        PARTITIONED,
        *(f"ALTER TABLE {name} REPLICA IDENTITY FULL" for name in "tab"),
        "CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root)",
    )
    feed = tidemark.feed(db15, "t", "publication=p, diff")
    feed.catch_up(db15)
    db15.sql("ALTER TABLE a REPLICA IDENTITY DEFAULT")
    feed.wait_for_log("ALTER TABLE public.a REPLICA IDENTITY FULL")


def test_a_rescan_brings_a_mirror_no_row_that_the_filter_leaves_out(db15, target, own_store):
    db15.sql(
        PLAIN,
        "CREATE PUBLICATION p FOR TABLE t WHERE (k > 1)",
        "INSERT INTO t VALUES (1, 0, 'SECRET'), (2, 0, NULL)",
    )
    server = own_store(db15.uri)
    job = server.value(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH publication=p")
    wait_until(lambda: target.sql("SELECT k FROM t") == [(2,)], "the scan")
    target.sql("INSERT INTO t VALUES (1, 5)")
    server.sql(f"ALTER CHANGEFEED {job} RESCAN t WHERE n = 5")
    wait_until(lambda: target.sql("SELECT k FROM t") == [(2,)], "the rescan")
