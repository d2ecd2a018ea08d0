"""What each kind of change becomes."""

from decimal import Decimal

import pytest

from harness import afters, parse, replay, resolved_of

LONG = "w" * 40_000
TOASTED = """CREATE TABLE t(k int PRIMARY KEY, n int, body text);
    ALTER TABLE t ALTER body SET STORAGE EXTERNAL"""


def changes(rows):
    return [(row["key"], row["after"]) for row in rows]


def test_a_key_update_is_a_delete_and_an_insert(db, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY, s text); INSERT INTO t VALUES (3, 'x')")
    feed = tidemark.feed(db, "t")
    db.sql("UPDATE t SET k = 8")
    rows = feed.catch_up(db)
    assert changes(rows[1:]) == [([3], None), ([8], {"k": 8, "s": "x"})]
    assert rows[0]["updated"] < rows[1]["updated"] == rows[2]["updated"]


def test_one_state_per_key_and_transaction_with_the_first_before(db, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL")
    db.sql("INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)")
    feed = tidemark.feed(db, "t", "diff, initial_scan='no'")
    db.sql(
        "BEGIN; INSERT INTO t VALUES (9, 9); ROLLBACK",
        """UPDATE t SET k = 0 WHERE k = 1; UPDATE t SET k = 1 WHERE k = 2;
           UPDATE t SET k = 2 WHERE k = 0;
           UPDATE t SET n = 31 WHERE k = 3; DELETE FROM t WHERE k = 3;
           INSERT INTO t VALUES (4, 40); UPDATE t SET n = 41 WHERE k = 4""",
    )
    rows = sorted(feed.catch_up(db), key=lambda row: row["key"])
    assert [(row["before"], row["after"]) for row in rows] == [
        (None, None),
        ({"k": 1, "n": 10}, {"k": 1, "n": 20}),
        ({"k": 2, "n": 20}, {"k": 2, "n": 10}),
        ({"k": 3, "n": 30}, None),
        (None, {"k": 4, "n": 41}),
    ]


@pytest.mark.parametrize("identity", ["FULL", "DEFAULT"])
def test_an_unchanged_toast_value_arrives_whole(db, tidemark, identity):
    db.sql(TOASTED, f"ALTER TABLE t REPLICA IDENTITY {identity}")
    feed = tidemark.feed(db, "t")
    db.sql(f"INSERT INTO t VALUES (1, 0, '{LONG}')", "UPDATE t SET n = 1")
    assert afters(feed.catch_up(db))[-1] == {"k": 1, "n": 1, "body": LONG}
    db.sql("UPDATE t SET k = 2")
    assert replay(feed.catch_up(db)) == {(2,): {"k": 2, "n": 1, "body": LONG}}


def test_fetches_are_batched_in_order_and_a_row_that_is_gone_is_marked(db, tidemark):
    db.sql(
        TOASTED, "INSERT INTO t SELECT i, 0, repeat(i || ' ', 2000) FROM generate_series(1, 600) i"
    )
    feed = tidemark.feed(db, "t", "initial_scan='no'")
    assert feed.stop() == 0
    db.sql("UPDATE t SET n = 1", "DELETE FROM t WHERE k = 300", "INSERT INTO t VALUES (0, 0, '')")
    rows = tidemark.feed(db, "t", "initial_scan='no'").catch_up(db)
    assert [row["key"][0] for row in rows] == [*range(1, 601), 300, 0]
    assert (rows[299]["after"], rows[299]["unavailable"]) == ({"k": 300, "n": 1}, ["body"])
    assert replay(rows) == db.table("t", "k")


def test_fetch_with_a_toasted_key_of_an_extension_type(db15, tidemark):
    db15.sql(
        "CREATE EXTENSION ltree",
        "CREATE TABLE t(path ltree, k text, n int, body text, PRIMARY KEY (path, k))",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL, ALTER k SET STORAGE EXTERNAL",
        f"INSERT INTO t VALUES ('a.b', repeat('k', 2300), 0, '{LONG}')",
    )
    feed = tidemark.feed(db15, "t")
    db15.sql("UPDATE t SET n = 1")
    assert changes(feed.catch_up(db15))[1:] == [
        (["a.b", "k" * 2300], {"path": "a.b", "k": "k" * 2300, "n": 1, "body": LONG})
    ]


def test_unchanged_values_fail_then_omit(db, tidemark):
    db.sql(TOASTED)
    feed = tidemark.feed(db, "t", "unchanged_values='fail'")
    db.sql(f"INSERT INTO t VALUES (1, 0, '{LONG}'); UPDATE t SET n = 1", "UPDATE t SET n = 2")
    assert feed.wait() == 1
    assert afters(feed.rows()) == [{"k": 1, "n": 1, "body": LONG}]
    assert "at key (1) left the unchanged column body" in feed.log

    (row,) = tidemark.feed(db, "t", "unchanged_values='omit'").catch_up(db)
    assert (row["after"], row["unavailable"]) == ({"k": 1, "n": 2}, ["body"])


def test_an_identity_index_is_the_key(db, tidemark):
    db.sql(
        "CREATE TABLE t(k int PRIMARY KEY, code text NOT NULL UNIQUE)",
        "ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key",
    )
    feed = tidemark.feed(db, "t")
    db.sql("INSERT INTO t VALUES (1, 'a')", "UPDATE t SET k = 2", "DELETE FROM t")
    assert changes(feed.catch_up(db)) == [
        (["a"], {"k": 1, "code": "a"}),
        (["a"], {"k": 2, "code": "a"}),
        (["a"], None),
    ]


PARTITIONED = """
    CREATE TABLE t(k int PRIMARY KEY, s text) PARTITION BY RANGE (k);
    CREATE TABLE t_a PARTITION OF t FOR VALUES FROM (0) TO (10)"""


def test_partitions_arrive_under_their_root_whatever_their_column_order(db, tidemark):
    db.sql(
        PARTITIONED,
        "CREATE TABLE t_b(s text, k int PRIMARY KEY); INSERT INTO t_b VALUES ('b', 15)",
        "ALTER TABLE t ATTACH PARTITION t_b FOR VALUES FROM (10) TO (20)",
    )
    feed = tidemark.feed(db, "t")
    db.sql(
        "INSERT INTO t VALUES (4, 'a')",
        "UPDATE t SET k = 14 WHERE k = 4",
        "DELETE FROM t_b WHERE k = 15",
    )
    rows = feed.catch_up(db)
    assert {row["topic"] for row in rows} == {"t"}
    assert changes(rows) == [
        ([15], {"k": 15, "s": "b"}),
        ([4], {"k": 4, "s": "a"}),
        ([4], None),
        ([14], {"k": 14, "s": "a"}),
        ([15], None),
    ]
    assert db.sql("SELECT prrelid::regclass::text FROM pg_publication_rel ORDER BY 1") == [
        ("t",),
        ("t_a",),
        ("t_b",),
    ]


@pytest.mark.parametrize("how", ["run", "tail", "publication", "while stopped"])
def test_a_new_partition_joins_before_resolved_passes_its_rows(db, tidemark, how):
    db.sql(PARTITIONED, "CREATE PUBLICATION ready FOR TABLE t")
    if how == "tail":
        feed = tidemark.start("tail", db.uri, "t", "--with", "resolved=20ms").started()
    else:
        feed = tidemark.feed(db, "t", "publication=ready" if how == "publication" else "")
    if how == "while stopped":
        feed.kill()
    db.sql("CREATE TABLE t_b PARTITION OF t DEFAULT", "INSERT INTO t VALUES (4, 'a'), (40, 'b')")
    written = db.now()
    if how == "while stopped":
        feed = tidemark.feed(db, "t")
    feed.catch_up(db)

    values = [parse(line) for line in feed.lines()]
    covering = next(n for n, value in enumerate(values) if (resolved_of(value) or 0) >= written)
    rows = [value for value in values[:covering] if "after" in value]
    assert replay(rows) == db.table("t", "k")
    assert {row["topic"] for row in rows} == {"t"}
    db.sql("DELETE FROM t WHERE k = 40")
    assert changes(feed.catch_up(db))[-1] == ([40], None)


def test_resolved_comes_when_idle_and_keeps_its_distance(db, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY)")
    options = ["--with", "resolved=100ms", "--with", "min_checkpoint_frequency=10ms"]
    feed = tidemark.start("tail", db.uri, "t", *options)
    feed.wait_until(lambda: len(feed.lines()) >= 4, "resolved timestamps")
    stamps = [resolved_of(parse(line)) for line in feed.lines()]
    assert all(b - a >= 100_000_000 for a, b in zip(stamps, stamps[1:], strict=False))


def test_end_time_is_exclusive_and_the_feed_cleans_up(db, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t VALUES (1)")
    end = int(db.now()) + 6_000_000_000
    options = f"end_time='{end}'"
    feed = tidemark.feed(db, "t", options)
    db.sql("INSERT INTO t VALUES (2)")
    feed.catch_up(db)
    assert feed.stop() == 1
    db.sql("INSERT INTO t VALUES (3)", f"SELECT pg_sleep_until(to_timestamp({end} / 1e9))")
    db.sql("INSERT INTO t VALUES (4)")

    feed = tidemark.feed(db, "t", options)
    assert feed.wait() == 0
    assert afters(feed.rows()) == [{"k": 3}]
    assert resolved_of(parse(feed.lines()[-1])) == Decimal(f"{end - 1}.2147483647")
    assert db.is_untouched()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            "envelope=wrapped",
            [
                '{"after": {"id": 7, "item": "rope"}, "key": [7], "topic": "t"}',
                '{"after": null, "key": [7], "topic": "t"}',
            ],
        ),
        (
            "envelope=bare",
            [
                '{"__crdb__": {"key": [7], "topic": "t"}, "id": 7, "item": "rope"}',
                '{"__crdb__": {"deleted": true, "key": [7], "topic": "t"}, "id": 7, "item": null}',
            ],
        ),
        (
            "envelope=row",
            [
                '{"key": [7], "topic": "t", "value": {"id": 7, "item": "rope"}}',
                '{"key": [7], "topic": "t", "value": null}',
            ],
        ),
        ("envelope=key_only", ['{"key": [7], "topic": "t", "value": null}'] * 2),
    ],
)
def test_envelopes_on_stdout(db15, tidemark, options, expected):
    db15.sql("CREATE TABLE t(id int PRIMARY KEY, item text); INSERT INTO t VALUES (7, 'rope')")
    feed = tidemark.start("run", db15.uri, f"CREATE CHANGEFEED FOR t WITH {options}").started()
    db15.sql("DELETE FROM t")
    feed.wait_for_rows(2)
    assert feed.lines() == expected


def test_fetch_of_values_too_large_for_one_round_trip_by_a_domain_over_an_enum(db15, tidemark):
    db15.sql(
        "CREATE TYPE kind AS ENUM ('a'); CREATE DOMAIN label AS kind",
        "CREATE TABLE t(l label, k int, n int, body text, PRIMARY KEY (l, k))",
        "INSERT INTO t SELECT 'a', i, 0, repeat(i::text, 3000000) FROM generate_series(1, 9) i",
    )
    feed = tidemark.feed(db15, "t", "initial_scan='no'")
    db15.sql("UPDATE t SET n = 1")
    assert replay(feed.catch_up(db15)) == db15.table("t", "l, k")
