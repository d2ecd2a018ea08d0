"""PostgreSQL's DDL that a feed finds only after it has read the changes that follow it."""

import pytest

from harness import afters, replay
from mirrors import Mirror

PARTITIONED = """CREATE TABLE t(k int PRIMARY KEY, n int) PARTITION BY RANGE (k);
    CREATE TABLE t_a PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE t_b PARTITION OF t DEFAULT"""
DETACH = "ALTER TABLE t DETACH PARTITION t_a"


def assert_mirrored(mirror):
    assert mirror.target.table("t", "k") == mirror.source.table("t", "k")


def follow(db, target, tidemark, schema, rows, statements, is_behind=False):
    db.sql(schema, f"INSERT INTO t VALUES {rows}")
    target.sql(schema)
    mirror = Mirror(db, target, tidemark).start("t").catch_up()
    if is_behind:
        mirror.feed.kill()
    db.sql(*statements)
    return (mirror.start("t") if is_behind else mirror).catch_up()


@pytest.mark.parametrize("is_behind", [False, True])
@pytest.mark.parametrize(
    "statements",
    [
        ["INSERT INTO t VALUES (2, 20)", DETACH, "ALTER TABLE t RENAME n TO m"],
        [f"{DETACH}; ALTER TABLE t_a DROP n; DELETE FROM t_a"],
        [f"{DETACH}; INSERT INTO t TABLE t_a; DELETE FROM t_a"],
        ["DROP TABLE t_a", "INSERT INTO t VALUES (2, 20)"],
    ],
)
def test_a_partition_that_leaves_takes_nothing_else_along(
    db15, target, tidemark, statements, is_behind
):
    mirror = follow(db15, target, tidemark, PARTITIONED, "(1, 1), (20, 2)", statements, is_behind)
    assert_mirrored(mirror)
    assert 'DROP "n"' not in mirror.feed.log


def test_the_mirror_keeps_a_column_that_was_renamed_before_its_table_was_dropped(
    db15, target, tidemark
):
    statements = ["ALTER TABLE t RENAME n TO m", "INSERT INTO t VALUES (2, 20)", "DROP TABLE t"]
    table = "CREATE TABLE t(k int PRIMARY KEY, n int)"
    follow(db15, target, tidemark, table, "(1, 10)", statements, is_behind=True)
    assert target.sql("SELECT k, m FROM t ORDER BY k") == [(1, 10), (2, 20)]


def test_a_slots_backlog_may_be_older_than_a_column(db15, target, tidemark):
    db15.sql(
        "CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t VALUES (1)",
        "CREATE PUBLICATION own FOR TABLE t",
        "SELECT pg_create_logical_replication_slot('older', 'pgoutput')",
        "INSERT INTO t VALUES (2)",
        "ALTER TABLE t ADD z int DEFAULT 5",
    )
    target.sql("CREATE TABLE t(k int PRIMARY KEY, z int); INSERT INTO t VALUES (1, 5)")
    options = "resolved='20ms', slot=older, publication=own"
    assert_mirrored(Mirror(db15, target, tidemark).start("t", options).catch_up())


def test_a_column_that_takes_a_dropped_ones_name_keeps_its_index(db15, target, tidemark):
    table = "CREATE TABLE t(k int PRIMARY KEY, a int, b int); CREATE UNIQUE INDEX i ON t (b)"
    swap = "ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a; INSERT INTO t VALUES (2, 200)"
    assert_mirrored(follow(db15, target, tidemark, table, "(1, 1, 100)", [swap]))
    assert target.value("SELECT to_regclass('i')")


def test_a_renamed_type_is_renamed_in_the_target(db15, target, tidemark):
    table = "CREATE TYPE e AS ENUM ('a'); CREATE TABLE t(k int PRIMARY KEY, v e)"
    statements = ["ALTER TYPE e RENAME TO f", "ALTER TABLE t ADD z int"]
    assert_mirrored(follow(db15, target, tidemark, table, "(1, 'a')", statements))
    assert target.value("SELECT pg_typeof(v)::text FROM t") == "f"


@pytest.mark.parametrize(
    "ddl", ["ALTER k TYPE bigint USING k + 100", "ALTER n TYPE bigint USING n + 1"]
)
def test_rows_with_rewritten_keys_do_not_stop_the_mirror(db15, target, tidemark, ddl):
    table = """CREATE TABLE t(k int PRIMARY KEY, n int UNIQUE, s text);
        ALTER TABLE t ALTER s SET STORAGE EXTERNAL"""
    rows = "(1, 1, repeat('w', 9000)), (2, 2, '')"
    statements = [f"ALTER TABLE t {ddl}; UPDATE t SET n = n WHERE s <> ''"]
    assert_mirrored(follow(db15, target, tidemark, table, rows, statements))


def test_a_mirror_that_is_behind_passes_by_the_rows_without_its_old_key(db15, target, tidemark):
    table = "CREATE TABLE t(k int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL"
    statements = [
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n), ALTER k DROP NOT NULL",
        "INSERT INTO t VALUES (NULL, 2)",
    ]
    assert_mirrored(follow(db15, target, tidemark, table, "(1, 1)", statements, is_behind=True))


def test_a_mirror_starts_over_though_it_ignores_truncates(db15, target, tidemark):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t VALUES (1)")
    mirror = Mirror(db15, target, tidemark).start("t", "resolved='20ms', on_truncate='ignore'")
    assert_mirrored(mirror.catch_up().do("ALTER TABLE t ALTER k TYPE bigint USING k + 100"))


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 5); "
        "DELETE FROM t WHERE n = 1; ALTER TABLE t ADD PRIMARY KEY (k)",
        "ALTER TYPE e RENAME VALUE 'x' TO 'y'; INSERT INTO t VALUES (2, 2, 'y'); "
        "ALTER TYPE e RENAME VALUE 'y' TO 'x'",
        "ALTER TABLE t REPLICA IDENTITY DEFAULT; "
        "INSERT INTO t VALUES (2, 2, 'x', repeat('a', 9000), repeat('b', 9000)); "
        "ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b; "
        "UPDATE t SET n = 3",
    ],
    ids=["key", "label", "names"],
)
def test_what_is_undone_or_traded_between_two_looks(db15, tidemark, script):
    db15.sql(
        "CREATE TYPE e AS ENUM ('x')",
        "CREATE TABLE t(k int PRIMARY KEY, n int, v e, a text, b text)",
        "ALTER TABLE t REPLICA IDENTITY FULL, ALTER a SET STORAGE EXTERNAL, "
        "ALTER b SET STORAGE EXTERNAL; INSERT INTO t VALUES (1, 1)",
    )
    feed = tidemark.feed(db15, "t")
    feed.catch_up(db15)
    db15.sql(script)
    assert replay(feed.catch_up(db15)) == db15.table("t", "k")


def test_a_skipped_table_joins_once_its_schema_is_published(db15, tidemark):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE PUBLICATION own")
    feed = tidemark.feed(db15, "SCHEMA public", "publication=own")
    feed.catch_up(db15)
    db15.sql("ALTER PUBLICATION own ADD TABLES IN SCHEMA public")
    assert afters(feed.wait_for_rows(1)) == [{"k": 1}]
