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
