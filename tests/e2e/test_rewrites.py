"""An exact copy outlives a rewrite that keeps a column's type, which the stream does not show."""

import pytest

from lakes import LARGE
from mirrors import Mirror, assert_equal

SCHEMA = f"""CREATE TABLE other (k int PRIMARY KEY);
    CREATE TABLE t (k int PRIMARY KEY, n int, u int UNIQUE, body text);
    INSERT INTO t SELECT k, 0, k, CASE WHEN k > 2 THEN {LARGE.format("k")} END
    FROM generate_series(1, 40) k"""
REWRITE = "ALTER TABLE t ALTER k TYPE int USING k + 100; UPDATE t SET n = 1"
ENDS = {"t": "SELECT 1", "u": "ALTER TABLE t RENAME TO u", "other": "DROP TABLE t"}


@pytest.mark.parametrize("is_backlog", [False, True])
@pytest.mark.parametrize("kept", ENDS)
def test_iceberg_follows_a_rewritten_key(lake, kept, is_backlog):
    lake.source.sql(SCHEMA)
    lake.start("SCHEMA public").catch_up()
    if is_backlog:
        lake.stop()
    lake.source.sql(f"{REWRITE}; {ENDS[kept]}")
    if is_backlog:
        lake.restart()
    lake.catch_up().assert_equal(kept, readers=["duckdb"])


@pytest.mark.parametrize("parameters", ["", "?schema=full"])
@pytest.mark.parametrize("kept", ENDS)
def test_a_mirror_follows_a_rewritten_key(db15, target, tidemark, kept, parameters):
    db15.sql(SCHEMA)
    mirror = Mirror(db15, target, tidemark, parameters).start("SCHEMA public").catch_up()
    mirror.do(f"{REWRITE}; {ENDS[kept]}")
    assert_equal(db15, target, kept)


def test_a_mirror_holds_back_the_changes_that_follow_a_rewrite(db15, target, tidemark):
    db15.sql(SCHEMA)
    mirror = Mirror(db15, target, tidemark).start("t, other").catch_up()
    target.sql("""CREATE TABLE audit (rows int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
          AS 'BEGIN INSERT INTO audit SELECT count(*) FROM t; RETURN NULL; END';
        CREATE TRIGGER note AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
        ALTER TABLE t ENABLE ALWAYS TRIGGER note""")
    # After another table's change, the look at the catalog comes in the middle of the transaction.
    mirror.do("""INSERT INTO other VALUES (1); ALTER TABLE t ALTER k TYPE int USING k + 100;
        DELETE FROM t WHERE k = 101; INSERT INTO t VALUES (200)""")
    assert_equal(db15, target, "t")
    assert target.value("SELECT max(rows) FROM audit") == 40


class Leftover:
    """The copy of `t` in a lake or a mirror, beside a table without a key."""

    def __init__(self, source, follower, rows):
        self.source, self.follower, self.rows = source, follower, rows
        source.sql(
            SCHEMA,
            "CREATE TABLE bag (k int, n int); ALTER TABLE bag REPLICA IDENTITY FULL",
            "INSERT INTO bag SELECT k / 2, 0 FROM t; CREATE SCHEMA away",
        )

    def after(self, changes, end, *options):
        """Ends both tables in the transaction of `changes`. Returns each copy's `k` and `n`."""
        self.follower.start("SCHEMA public", *options).catch_up()
        self.follower.do("; ".join(sql.format(t) for t in TABLES for sql in (changes, end)))
        return [sorted(tuple(row[:2]) for row in self.rows(t)) for t in TABLES]


TABLES = ("t", "bag")
FIRST = [[(k, 0) for k in range(1, 41)], [(k // 2, 0) for k in range(1, 41)]]
DROP, RENAME = "DROP TABLE {0}", "ALTER TABLE {0} RENAME TO new_{0}"


@pytest.fixture(params=["lake", "mirror"])
def leftover(request):
    if request.param == "lake":
        lake = request.getfixturevalue("lake")
        return Leftover(lake.source, lake, lake.rows)
    source, target, tidemark = map(request.getfixturevalue, ("db15", "target", "tidemark"))
    return Leftover(source, Mirror(source, target, tidemark), lambda t: target.sql(f"TABLE {t}"))


@pytest.mark.parametrize("end", [DROP, "ALTER TABLE {0} SET SCHEMA away"])
def test_a_copy_that_outlasts_a_rewritten_table_has_no_row_twice(leftover, end):
    changes = "ALTER TABLE {0} ALTER k TYPE int USING k + 100; UPDATE {0} SET n = 1"
    assert leftover.after(f"{changes}; UPDATE {{0}} SET k = 200 WHERE k = 101", end) == FIRST


def test_the_copy_under_an_old_name_ends_at_a_rewrite_of_the_key(lake):
    changes = "ALTER TABLE {0} ALTER k TYPE int USING 41 - k; UPDATE {0} SET n = 1 WHERE k < 30"
    assert Leftover(lake.source, lake, lake.rows).after(changes, RENAME) == FIRST
    lake.assert_equal("new_t", "new_bag", readers=["duckdb"])


def test_a_copy_has_the_changes_between_a_wider_key_and_a_drop(leftover):
    changes = """ALTER TABLE IF EXISTS t ALTER k TYPE bigint;
        DELETE FROM {0} WHERE k NOT IN (3, 4); INSERT INTO {0} VALUES (50, 0);
        UPDATE {0} SET n = n + 1; UPDATE {0} SET n = n + 1;
        UPDATE {0} SET k = 60 WHERE k = 4; UPDATE {0} SET n = 9 WHERE k = 60"""
    assert leftover.after(changes, DROP) == [
        [(3, 2), (50, 2), (60, 9)],
        [(3, 2), (3, 2), (50, 2), (60, 9), (60, 9)],
    ]


def test_a_copy_that_began_without_a_scan_gains_the_rows_of_the_last_updates(leftover):
    options = "resolved='20ms', initial_scan='no'"
    found = leftover.after("UPDATE {0} SET n = 1 WHERE k = 1", DROP, options)
    assert found == [[(1, 1)], [(1, 1), (1, 1)]]


@pytest.mark.parametrize("column", ["k", "n"])
def test_a_copy_ends_before_a_type_that_would_empty_it(leftover, column):
    retype = f"ALTER {column} TYPE uuid USING md5(k::text)::uuid"
    changes = f"ALTER TABLE {{0}} {retype}; UPDATE {{0}} SET n = NULL"
    assert leftover.after(changes, DROP) == FIRST
    assert "public.t leaves before the scan" in leftover.follower.feed.log


@pytest.mark.parametrize("change", ["ALTER k TYPE bigint", "DROP n"])
def test_a_lake_ends_before_it_would_lose_track_of_rows_without_a_key(lake, change):
    changes = f"ALTER TABLE {{0}} {change}; INSERT INTO {{0}} VALUES (50)"
    assert Leftover(lake.source, lake, lake.rows).after(changes, DROP)[1] == FIRST[1]


def test_a_lake_keeps_the_values_of_a_field_that_no_scan_has_replaced(lake):
    lake.source.sql(
        "CREATE TABLE t (k int PRIMARY KEY, at timestamp); INSERT INTO t VALUES (1, '2026-01-01')"
    )
    before = lake.start("SCHEMA public").catch_up().rows()
    # In UTC this rewrites nothing, so the feed does not ask whether the table is about to leave.
    lake.do("""SET LOCAL TimeZone = 'UTC'; ALTER TABLE t ALTER at TYPE timestamptz;
        INSERT INTO t VALUES (2); ALTER TABLE t RENAME TO u""")
    assert lake.rows() == before
    lake.assert_equal("u", readers=["duckdb"])
