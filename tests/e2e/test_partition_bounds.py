"""A notice about a partition tells a consumer which rows to remove."""

import importlib.util
import json

import pytest

from rig import ROOT

spec = importlib.util.spec_from_file_location("consume", ROOT / "examples/consume.py")
consume = importlib.util.module_from_spec(spec)
spec.loader.exec_module(consume)


def keys_of_consumer(feed):
    """What examples/consume.py holds after the feed's output."""
    copy = consume.Copy([0])
    for line in feed.lines():
        key = json.loads(line).get("key")
        copy.take(0, json.dumps(key) if key else "", line.encode())
    return sorted(json.loads(key)[0] for key in copy.rows)


def notices(rows):
    return [row.get("drop") or row["truncate"] for row in rows if "key" not in row]


@pytest.mark.parametrize(
    ("kind", "by", "bound", "inside", "outside", "bounds"),
    [
        ("int", "RANGE", "FROM (-5) TO (10)", -5, 10, {"from": -5, "to": 10}),
        ("numeric", "RANGE", "FROM (MINVALUE) TO (9.5)", 9.25, 10, {"to": 9.5}),
        (
            "timestamptz",
            "RANGE",
            "FROM ('2025-01-01 01:00+01') TO (MAXVALUE)",
            "'2025-01-01 00:00:00.5+00'",
            "'2024-12-31 23:59:59+00'",
            {"from": "2025-01-01T00:00:00Z"},
        ),
        ("text", "LIST", r"IN ('it''s\', 'in', NULL)", "'in'", "'eu'", {"in": ["it's\\", "in"]}),
        ("bool", "LIST", "IN (true)", "true", "false", {"in": [True]}),
    ],
    ids=["int", "numeric", "time", "text", "bool"],
)
def test_a_notice_has_bounds_that_the_example_applies(
    db, tidemark, kind, by, bound, inside, outside, bounds
):
    db.sql(
        f"CREATE TABLE t (k int, p {kind}, PRIMARY KEY (k, p)) PARTITION BY {by} (p)",
        f"CREATE TABLE part PARTITION OF t FOR VALUES {bound}",
        "CREATE TABLE rest PARTITION OF t DEFAULT",
        f"INSERT INTO t VALUES (1, {inside}), (2, {outside})",
    )
    feed = tidemark.feed(db, "t")
    own = [{"column": "p", "key": 1, **bounds}]
    for statements, keys, expected in [
        (["TRUNCATE rest", f"INSERT INTO t VALUES (3, {outside})"], [1, 3], [{"outside": [own]}]),
        (
            ["ALTER TABLE t DETACH PARTITION part", f"INSERT INTO t VALUES (4, {inside})"],
            [3, 4],
            own,
        ),
    ]:
        feed.catch_up(db)
        db.sql("; ".join(statements))
        assert notices(feed.catch_up(db))[-1]["bounds"] == expected
        assert keys_of_consumer(feed) == keys


def test_each_level_of_partitions_has_its_test(db, tidemark):
    db.sql("""CREATE TABLE t (k int, p text, PRIMARY KEY (k, p)) PARTITION BY LIST (p);
        CREATE TABLE eu PARTITION OF t FOR VALUES IN ('eu') PARTITION BY RANGE (k);
        CREATE TABLE eu_0 PARTITION OF eu FOR VALUES FROM (0) TO (5);
        CREATE TABLE eu_5 PARTITION OF eu FOR VALUES FROM (5) TO (9);
        CREATE TABLE us PARTITION OF t FOR VALUES IN ('us');
        INSERT INTO t VALUES (1, 'eu'), (2, 'us'), (6, 'eu')""")
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    db.sql("DROP TABLE eu_0")
    assert [test["column"] for test in notices(feed.catch_up(db))[0]["bounds"]] == ["p", "k"]
    assert keys_of_consumer(feed) == [2, 6]


@pytest.mark.parametrize("removal", ["ALTER TABLE t DETACH PARTITION t_0", "TRUNCATE t_0"])
def test_without_bounds_the_table_starts_over(db, tidemark, removal):
    db.sql("""CREATE TABLE t (k int PRIMARY KEY) PARTITION BY HASH (k);
        CREATE TABLE t_0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t_1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO t SELECT generate_series(1, 20)""")
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    db.sql(removal)
    assert notices(feed.catch_up(db)) == [{"table": "t"}]
    assert keys_of_consumer(feed) == sorted(k for (k,) in db.table("t", "k"))


def test_dropping_a_partition_sends_none_of_the_default_ones_other_rows(db, tidemark):
    db.sql("""CREATE TABLE t (k int PRIMARY KEY) PARTITION BY RANGE (k);
        CREATE TABLE empty PARTITION OF t FOR VALUES FROM (-9) TO (0);
        CREATE TABLE rest PARTITION OF t DEFAULT;
        INSERT INTO t SELECT generate_series(1, 300000)""")
    feed = tidemark.feed(db, "t", "initial_scan='no'")
    feed.catch_up(db)
    db.sql("DROP TABLE empty")
    assert [row["drop"]["partition"] for row in feed.catch_up(db)] == ["empty"]


@pytest.mark.parametrize("is_behind", [False, True], ids=["live", "behind"])
@pytest.mark.parametrize(
    ("leaf", "own", "leaving", "afterwards"),
    [
        ("t1", 15, "t1", "SELECT"),
        (
            "t1",
            15,
            "t1",
            "TRUNCATE t1; ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (10) TO (19)",
        ),
        ("deep", 25, "t2", "SELECT"),
        ("rest", 99, "rest", "SELECT"),
    ],
    ids=["plain", "back again", "below", "default"],
)
def test_a_detached_partition_does_not_touch_the_others_rows(
    db, tidemark, leaf, own, leaving, afterwards, is_behind
):
    db.sql("""CREATE TABLE t (k int PRIMARY KEY, n int) PARTITION BY RANGE (k);
        CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);
        CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (20) TO (30) PARTITION BY RANGE (k);
        CREATE TABLE deep PARTITION OF t2 FOR VALUES FROM (MINVALUE) TO (MAXVALUE);
        CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 0)""")
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    if is_behind:
        feed.stop()
    db.sql(
        f"INSERT INTO t VALUES ({own}, 1)",
        f"ALTER TABLE t DETACH PARTITION {leaving}",
        f"INSERT INTO {leaf} VALUES (1, 5), (2, 5)",
        f"DELETE FROM {leaf} WHERE k = 1",
        f"UPDATE {leaf} SET k = 3 WHERE k = {own}",
        afterwards,
    )
    rows = (tidemark.feed(db, "t") if is_behind else feed).catch_up(db)
    changes = [row["after"] for row in rows if "key" in row]
    assert [after for after in changes if after != {"k": 1, "n": 0}] == [{"k": own, "n": 1}]
    assert [notice["partition"] for notice in notices(rows)][-1] == leaf
