"""A mirror follows whatever in its source's schema would refuse or alter a row. Cases C1 to C8."""

import re
import signal

import pytest

from mirrors import Mirror, assert_same_database, load_schema
from rig import wait_until

PARTITIONED = """CREATE TABLE t (k int PRIMARY KEY, n int) PARTITION BY RANGE (k);
    CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1)"""
HASHED = "CREATE TABLE h{0}_{1} PARTITION OF t FOR VALUES WITH (MODULUS {0}, REMAINDER {1})"
PLAIN = "CREATE TABLE t (k int PRIMARY KEY, {}); INSERT INTO t VALUES (1, 1)"
LABELLED = """CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE t (k int PRIMARY KEY, s e);
    INSERT INTO t VALUES (1, 'a'), (2, 'b')"""
RELABEL = "ALTER TYPE e RENAME VALUE"

# A schema, and the transactions that follow once the mirror runs.
CASES = {
    "C1 dropped expression": (
        PLAIN.format("net int, gross int GENERATED ALWAYS AS (net * 2) STORED"),
        ["ALTER TABLE t ALTER gross DROP EXPRESSION; UPDATE t SET gross = 77"],
    ),
    "C2 labels": (
        "CREATE TYPE stage AS ENUM ('new', 'paid'); CREATE TABLE t (k int PRIMARY KEY, s stage[]);"
        "INSERT INTO t VALUES (1, '{new}')",
        [
            "ALTER TYPE stage ADD VALUE 'returned' BEFORE 'paid'",
            "INSERT INTO t VALUES (2, '{returned,new}')",
            "ALTER TYPE stage RENAME VALUE 'new' TO 'fresh'; INSERT INTO t VALUES (3, '{fresh}')",
        ],
    ),
    "labels that trade names": (
        LABELLED,
        [
            f"{RELABEL} 'a' TO 'x'; {RELABEL} 'b' TO 'a'; {RELABEL} 'x' TO 'b'",
            "INSERT INTO t VALUES (3, 'a')",
        ],
    ),
    "a label's name is used again": (
        LABELLED,
        [
            f"{RELABEL} 'b' TO 'c'; {RELABEL} 'a' TO 'b'; ALTER TYPE e ADD VALUE 'a'",
            "INSERT INTO t VALUES (3, 'c'), (4, 'a')",
        ],
    ),
    "labels move on after a new column": (
        LABELLED,
        [
            "ALTER TABLE t ADD other e; INSERT INTO t VALUES (3, 'a')",
            f"{RELABEL} 'b' TO 'c'; {RELABEL} 'a' TO 'b'",
        ],
    ),
    "replaced enum": (
        "CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE t (k int PRIMARY KEY, s e DEFAULT 'a');"
        "INSERT INTO t VALUES (1)",
        [
            "ALTER TYPE e RENAME TO old; CREATE TYPE e AS ENUM ('a', 'c');"
            "ALTER TABLE t ALTER s DROP DEFAULT, ALTER s TYPE e USING s::text::e; DROP TYPE old",
            "INSERT INTO t VALUES (2, 'c')",
        ],
    ),
    "composite": (
        "CREATE TYPE c AS (a int); CREATE TABLE t (k int PRIMARY KEY, v c);"
        "INSERT INTO t VALUES (1, ROW(1))",
        ["ALTER TYPE c ADD ATTRIBUTE b text", "INSERT INTO t VALUES (2, ROW(2, 'x'))"],
    ),
    "C3 rolling partitions": (
        PARTITIONED,
        [
            "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);INSERT INTO t VALUES (11)",
            "DROP TABLE t0",
            "CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (5); INSERT INTO t VALUES (2)",
        ],
    ),
    "split default": (
        f"{PARTITIONED}; CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (11), (21)",
        [
            "DELETE FROM t WHERE k = 11;"
            "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);"
            "INSERT INTO t VALUES (11), (12)",
            "TRUNCATE rest",
            "INSERT INTO t VALUES (22)",
        ],
    ),
    "detached and written to": (
        f"{PARTITIONED}; CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20)",
        [
            "ALTER TABLE t DETACH PARTITION t1",
            "INSERT INTO t1 VALUES (1, 5), (2, 5)",
        ],
    ),
    "a partition becomes a table": (
        f"{PARTITIONED}; CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (11)",
        [
            "ALTER TABLE t DETACH PARTITION rest; INSERT INTO rest VALUES (2);"
            "ALTER TABLE t ALTER n TYPE text; TRUNCATE t0;"
            "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n, k)"
        ],
    ),
    "tables take the names of others": (
        f"{PARTITIONED}; CREATE VIEW v AS TABLE t; CREATE SEQUENCE s OWNED BY t.n;"
        "CREATE INDEX i ON t (n)",
        [
            "DROP VIEW v; DROP SEQUENCE s; DROP INDEX i; ALTER TABLE t0 RENAME TO other;"
            + "".join(
                f"CREATE TABLE {name} (k int PRIMARY KEY); INSERT INTO {name} VALUES (99);"
                for name in ["v", "s", "i", "t0"]
            )
        ],
    ),
    "replaced table": (
        PLAIN.format("n int") + "; CREATE TABLE next (k serial PRIMARY KEY, s text UNIQUE);"
        "INSERT INTO next (s) VALUES ('x'); CREATE VIEW v AS TABLE t",
        [
            "DROP VIEW v; DROP TABLE t; ALTER TABLE next RENAME TO t; CREATE VIEW v AS TABLE t",
            "INSERT INTO t (s) VALUES ('y')",
        ],
    ),
    "tables that trade names": (
        PLAIN.format("n int") + "; CREATE TABLE u (k int PRIMARY KEY REFERENCES t, s text)",
        [
            "ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u",
            "INSERT INTO t VALUES (1, 'x')",
        ],
    ),
    "renamed and altered": (
        PLAIN.format("n int") + "; ALTER TABLE t RENAME TO old",
        [
            "ALTER TABLE old RENAME TO t; CREATE TYPE e AS ENUM ('a'); ALTER TABLE t "
            "ADD g int GENERATED ALWAYS AS (n + 1) STORED, ADD s e; UPDATE t SET s = 'a'"
        ],
    ),
    "split hash": (
        "CREATE TABLE t (k int PRIMARY KEY) PARTITION BY HASH (k);"
        f"{HASHED.format(2, 0)}; {HASHED.format(2, 1)};"
        "INSERT INTO t SELECT generate_series(1, 20)",
        [
            f"ALTER TABLE t DETACH PARTITION h2_0; {HASHED.format(4, 0)}; {HASHED.format(4, 2)};"
            "INSERT INTO t TABLE h2_0; DROP TABLE h2_0",
            "INSERT INTO t SELECT generate_series(21, 40)",
        ],
    ),
    "renamed and truncated": (
        "CREATE TABLE t (k int PRIMARY KEY) PARTITION BY HASH (k);"
        f"{HASHED.format(2, 0)}; {HASHED.format(2, 1)}; INSERT INTO t VALUES (1), (3)",
        ["ALTER TABLE h2_0 RENAME TO other", "INSERT INTO t VALUES (2)", "TRUNCATE other"],
    ),
    "two composites": (
        "CREATE TYPE c AS (a int); CREATE TYPE d AS (a int);"
        "CREATE TABLE t (k int PRIMARY KEY, v c); CREATE TABLE u (k int PRIMARY KEY, v d)",
        [
            "ALTER TYPE d ADD ATTRIBUTE b int; INSERT INTO u VALUES (1, ROW(1, 1))",
            "INSERT INTO t VALUES (1, ROW(1))",
            "ALTER TYPE c ADD ATTRIBUTE b int",
        ],
    ),
    "C5 generated": (
        PLAIN.format("g int GENERATED ALWAYS AS (10 / k) STORED, n int").replace("1, 1", "1"),
        [
            "ALTER TABLE t DROP g; INSERT INTO t VALUES (0)",
            "ALTER TABLE t ADD h int GENERATED ALWAYS AS (k + 1) STORED; ALTER TABLE t ADD m int",
            "INSERT INTO t VALUES (2)",
        ],
    ),
    "identity": (
        "CREATE TABLE t (k int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int,"
        "i int GENERATED ALWAYS AS IDENTITY); INSERT INTO t (n) VALUES (1)",
        ["UPDATE t SET n = 2", "UPDATE t SET k = DEFAULT, i = DEFAULT"],
    ),
    "C7 row type": (
        PLAIN.format("n int") + "; CREATE TABLE b (k int PRIMARY KEY, r t);"
        "INSERT INTO b SELECT 1, t FROM t",
        ["DROP TABLE b", "ALTER TABLE t ALTER n TYPE bigint", "INSERT INTO t VALUES (2, 3e9)"],
    ),
    "C8 loosened": (
        "CREATE DOMAIN d AS int NOT NULL DEFAULT 1 CONSTRAINT small CHECK (VALUE < 9);"
        + PLAIN.format(
            "n int NOT NULL CONSTRAINT c CHECK (n > 0), u int DEFAULT 1 UNIQUE, v d,"
            "r int4range DEFAULT '[1,2)', CONSTRAINT x EXCLUDE USING gist (r WITH &&)"
        )
        + "; CREATE INDEX i ON t ((1 / k))",
        [
            "ALTER TABLE t RENAME n TO m",
            "ALTER TABLE t ALTER m DROP NOT NULL, DROP CONSTRAINT c, DROP CONSTRAINT t_u_key,"
            "DROP CONSTRAINT x; ALTER DOMAIN d DROP NOT NULL; ALTER DOMAIN d DROP CONSTRAINT small;"
            "DROP INDEX i; INSERT INTO t (k, m, v) VALUES (0, NULL, 10), (2, -1, NULL)",
        ],
    ),
    "C8 loosened for a moment": (
        PLAIN.format("n int CONSTRAINT c CHECK (n > 0)"),
        [
            "ALTER TABLE t DROP CONSTRAINT c; INSERT INTO t VALUES (2, -1); UPDATE t SET n = 1;"
            "ALTER TABLE t ADD CONSTRAINT c CHECK (n > 0)"
        ],
    ),
    "C8 not valid": (PLAIN.format("n int") + "; ALTER TABLE t ADD CHECK (n > 5) NOT VALID", []),
    "C8 deferrable": (
        "CREATE TABLE t (k int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL;"
        "INSERT INTO t VALUES (1), (2)",
        ["UPDATE t SET k = k + 1"],
    ),
    "C8 trigger and rule": (
        PLAIN.format("n int") + "; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN NEW.n = NEW.n + 1; RETURN NEW; END';"
        "CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();"
        "ALTER TABLE t ENABLE ALWAYS TRIGGER f; CREATE RULE r AS ON UPDATE TO t DO ALSO NOTIFY t",
        ["INSERT INTO t VALUES (2, 2)"],
    ),
    "columns under views": (
        PLAIN.format("n int DEFAULT 1 CHECK (n > 0), m int") + "; CREATE VIEW v AS TABLE t;"
        "CREATE VIEW w AS TABLE v",
        [
            "DROP VIEW w, v; ALTER TABLE t DROP m, DROP CONSTRAINT t_n_check, ALTER n DROP DEFAULT,"
            "ALTER n TYPE uuid USING md5(n::text)::uuid; CREATE VIEW v AS TABLE t",
            "INSERT INTO t VALUES (2, gen_random_uuid())",
        ],
    ),
    "changed key": (
        PLAIN.format("n int NOT NULL") + "; CREATE TABLE u (k int PRIMARY KEY REFERENCES t)",
        [
            "ALTER TABLE t DROP CONSTRAINT t_pkey CASCADE, ADD PRIMARY KEY (n)",
            "INSERT INTO t VALUES (1, 2)",
        ],
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("version", "target_is", "is_behind"),
    [
        (15, "empty", False),
        (15, "dumped", True),
        (18, "dumped", False),
        (15, "full", False),
        (18, "full", True),
    ],
)
def test_the_target_comes_to_equal_the_source(db, target18, tidemark, case, target_is, is_behind):
    schema, transactions = CASES[case]
    db.sql(schema)
    if target_is == "dumped":
        load_schema(db, target18)
    mirror = Mirror(db, target18, tidemark, "?schema=full" * (target_is == "full"))
    mirror.start("*").catch_up()
    if is_behind:
        mirror.feed.stop(signal.SIGKILL)
    db.sql("SELECT", *transactions)
    if is_behind:
        mirror.start("*")
    mirror.catch_up().cut_over()
    rows = "SELECT to_jsonb(t) FROM t ORDER BY k"
    assert target18.sql(rows) == db.sql(rows)
    if target_is == "full":
        assert_same_database(db, target18)


@pytest.mark.sanitized
def test_what_was_lifted_comes_back_and_the_users_own_stays(db15, target, tidemark):
    schema, transactions = CASES["C8 loosened for a moment"]
    db15.sql(schema, "CREATE INDEX gone ON t (n)")
    load_schema(db15, target)
    target.sql("ALTER TABLE t ADD CONSTRAINT own CHECK (n < 9); CREATE INDEX mine ON t (n)")
    mirror = Mirror(db15, target, tidemark).start("t").do(*transactions, "DROP INDEX gone")
    names = """SELECT array_agg(name::text ORDER BY name) FROM (SELECT conname FROM pg_constraint
        WHERE conrelid = 't'::regclass UNION SELECT indexname FROM pg_indexes WHERE tablename = 't')
        found(name)"""
    mirror.feed.wait_until(lambda: target.value(names) == ["c", "mine", "own", "t_pkey"], "the DDL")
    db15.sql("INSERT INTO t VALUES (3, 9)")
    assert mirror.feed.popen.wait(60) == 1
    assert '"own"' in mirror.feed.log


def test_sequences_stay_at_or_ahead_of_the_sources(db, target18, tidemark):
    """Case C4."""
    db.sql("CREATE TABLE t (k serial PRIMARY KEY); CREATE SEQUENCE down INCREMENT -1")
    db.sql("CREATE SEQUENCE ahead; SELECT nextval('ahead'); INSERT INTO t DEFAULT VALUES")
    load_schema(db, target18)
    target18.sql("SELECT setval('ahead', 50)")
    mirror = Mirror(db, target18, tidemark).start("t")
    mirror.do("INSERT INTO t DEFAULT VALUES; SELECT nextval('down'), nextval('down')")
    mirror.feed.stop(signal.SIGKILL)
    target18.sql("INSERT INTO t DEFAULT VALUES")
    assert target18.sql("SELECT nextval('down'), nextval('ahead'), max(k) FROM t") == [(-3, 51, 3)]


@pytest.mark.parametrize("schema", [PLAIN.format("n int"), PARTITIONED], ids=["plain", "parts"])
def test_ddl_that_needs_no_rows_sends_none(db, target18, tidemark, schema):
    """Case C6."""
    db.sql(schema)
    mirror = Mirror(db, target18, tidemark).start("t").catch_up()
    written = target18.sql("SELECT xmin FROM t")
    mirror.do("ALTER TABLE t DROP n")
    mirror.do(
        r"ALTER TABLE t ADD s text NOT NULL DEFAULT 'it''s \', ADD a int[] DEFAULT '{1,NULL}';"
        "ALTER TABLE t ALTER s SET DEFAULT 'other'; INSERT INTO t VALUES (2)"
    )
    assert target18.sql("TABLE t ORDER BY k") == db.sql("TABLE t ORDER BY k")
    assert target18.sql("SELECT xmin FROM t WHERE k = 1") == written


@pytest.mark.parametrize("parameters", ["", "?schema=full"])
@pytest.mark.parametrize("schema", [PLAIN.format("n int"), PARTITIONED], ids=["plain", "parts"])
def test_a_renamed_table_keeps_its_rows(db, target18, tidemark, schema, parameters):
    db.sql(schema)
    mirror = Mirror(db, target18, tidemark, parameters).start("*.*").catch_up()
    written = target18.sql("SELECT xmin FROM t")
    mirror.do("ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (2)")
    mirror.feed.kill()
    db.sql("CREATE SCHEMA s; ALTER TABLE u SET SCHEMA s; ALTER TABLE s.u RENAME TO v")
    mirror.start("*.*").do("INSERT INTO s.v VALUES (3)")
    assert target18.sql("TABLE s.v ORDER BY k") == db.sql("TABLE s.v ORDER BY k")
    assert target18.sql("SELECT xmin FROM s.v WHERE k = 1") == written
    assert target18.sql("SELECT to_regclass('t'), to_regclass('u')") == [(None, None)]
    mirror.cut_over()


def test_tables_trade_schemas(db15, target, tidemark):
    db15.sql(PLAIN.format("n int"), "CREATE SCHEMA s; CREATE TABLE s.t (k serial PRIMARY KEY)")
    mirror = Mirror(db15, target, tidemark, "?schema=full").start("*.*").catch_up()
    mirror.do(
        "CREATE SCHEMA x; ALTER TABLE t SET SCHEMA x; ALTER TABLE s.t SET SCHEMA public;"
        "ALTER TABLE x.t SET SCHEMA s; DROP SCHEMA x"
    )
    mirror.cut_over()
    assert_same_database(db15, target)


def test_indexes_are_built_with_their_functions_new_body(db15, target, tidemark):
    function = "CREATE OR REPLACE FUNCTION f(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS "
    db15.sql(PLAIN.format("n int"), function + "'BEGIN RETURN n; END'")
    mirror = Mirror(db15, target, tidemark, "?schema=full").start("*").catch_up()
    mirror.do(function + "'BEGIN RETURN -n; END'; CREATE INDEX ON t (f(n)); CREATE INDEX ON t (n)")
    indexes = "SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass AND indisvalid"
    wait_until(lambda: target.value(indexes) == 3, "the indexes")
    mirror.cut_over()
    assert target.sql("SET enable_seqscan = off", "SELECT k FROM t WHERE f(n) = -1") == [(1,)]


def test_the_users_view_stays_with_a_name_that_stays_in_use(db15, target, tidemark):
    db15.sql(PLAIN.format("n int"), "CREATE TABLE next (k int PRIMARY KEY, n int)")
    mirror = Mirror(db15, target, tidemark).start("*").catch_up()
    target.sql("CREATE VIEW report AS SELECT k FROM t")
    mirror.do("ALTER TABLE t RENAME TO old; ALTER TABLE next RENAME TO t; INSERT INTO t VALUES (7)")
    assert target.sql("TABLE report") == [(7,)]
    assert target.sql("TABLE old") == [(1, 1)]


def test_a_row_that_is_refused_late_in_a_long_copy_loses_none(db15, target, tidemark):
    db15.sql(PLAIN.format("n int CONSTRAINT c CHECK (n < 30000)"))
    mirror = Mirror(db15, target, tidemark, "?schema=full").start("*").catch_up()
    wait_until(lambda: target.sql("SELECT FROM pg_constraint WHERE conname = 'c'"), "the check")
    mirror.do(
        "ALTER TABLE t DROP CONSTRAINT c;INSERT INTO t SELECT i, i FROM generate_series(2, 30000) i"
    )
    assert target.value("SELECT count(*) FROM t") == 30000


def test_a_row_may_break_an_index_and_then_a_constraint(db15, target, tidemark):
    db15.sql(PLAIN.format("n int"), "CREATE INDEX i ON t ((1 / k)); CREATE UNIQUE INDEX j ON t (n)")
    load_schema(db15, target)
    mirror = Mirror(db15, target, tidemark).start("t").catch_up()
    mirror.do("DROP INDEX i, j; INSERT INTO t VALUES (0, 1)")
    assert target.sql("TABLE t ORDER BY k") == [(0, 1), (1, 1)]


@pytest.mark.parametrize("is_stopped", [False, True], ids=["live", "stopped"])
@pytest.mark.parametrize("other_user", ["none", "the_targets_own", "mirrored", "made_ahead"])
def test_labels_move_on_before_a_new_table_uses_them(
    db15, target, tidemark, other_user, is_stopped
):
    db15.sql(PLAIN.format("n int"), "CREATE TYPE e AS ENUM ('a', 'b')")
    if other_user == "mirrored":
        db15.sql("CREATE TABLE v (k int PRIMARY KEY, s e); INSERT INTO v VALUES (1, 'a')")
    mirror = Mirror(db15, target, tidemark, "?schema=full").start("*").catch_up()
    creation = "CREATE TABLE u (k int PRIMARY KEY, s e)"
    if other_user == "the_targets_own":
        target.sql("CREATE TABLE v (k int PRIMARY KEY, s e); INSERT INTO v VALUES (1, 'a')")
    if other_user == "made_ahead":
        target.sql(creation)
    if is_stopped:
        mirror.feed.stop()
    if other_user == "mirrored":
        db15.sql("INSERT INTO v VALUES (2, 'b'), (3, 'a')")
    db15.sql(
        f"{RELABEL} 'b' TO 'c'; {RELABEL} 'a' TO 'b'", creation, "INSERT INTO u VALUES (1, 'b')"
    )
    if is_stopped:
        mirror.start("*")
    mirror.catch_up()
    labels = "SELECT enum_range(NULL::e)::text"
    wait_until(lambda: target.value(labels) == "{b,c}", "the labels")
    mirror.catch_up()
    assert target.sql("TABLE u") == [(1, "b")]
    if other_user == "mirrored":
        assert target.sql("TABLE v ORDER BY k") == [(1, "b"), (2, "c"), (3, "b")]


def test_no_definition_gives_away_what_rules_hold_back(db15, target, tidemark):
    db15.sql(PLAIN.format("n int, twin text GENERATED ALWAYS AS (n || 'SECRET') STORED"))
    mirror = Mirror(db15, target, tidemark, "?schema=full")
    assert "no filter, list, mask or query" in mirror.refusal("t (k)")
    options = "resolved='20ms', hash_columns='t.*n', hash_key='k'"
    mirror = Mirror(db15, target, tidemark).start("t", options).catch_up()
    mirror.do("ALTER TABLE t ADD pin text DEFAULT 'SECRET'")
    assert "SECRET" not in str(target.sql("TABLE t")) + mirror.feed.log


def test_an_index_build_does_not_hold_up_the_stream(db15, target, tidemark):
    """The target's build of the index waits for a lock that the test holds."""
    db15.sql(
        PLAIN.format("n int"),
        "CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN "
        "WHILE n = 1 AND NOT pg_try_advisory_xact_lock_shared(7) LOOP PERFORM pg_sleep(0.01); "
        "END LOOP; RETURN n; END $$",
    )
    mirror = Mirror(db15, target, tidemark, "?schema=full").start("*").catch_up()
    building = "SELECT FROM pg_stat_progress_create_index WHERE datname = current_database()"
    with target.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(7)")
        db15.sql("CREATE INDEX i ON t (slow(n)); CREATE INDEX j ON t (k, slow(n))")
        for statement in ["INSERT INTO t VALUES (2, 2)", "ALTER TABLE t ADD m int DEFAULT 1"]:
            wait_until(lambda: target.sql(building), "the build")
            mirror.do(statement)
    mirror.cut_over()
    assert "retrying" not in mirror.feed.log
    assert_same_database(db15, target)


def test_reading_the_schema_makes_no_deadlock_with_a_migration(db15, target, tidemark):
    """The reading locks t for the first view, and then finds the second locked."""
    db15.sql(PLAIN.format("n int"), "CREATE VIEW v AS TABLE t", "CREATE VIEW w AS TABLE t")
    mirror = Mirror(db15, target, tidemark).start("t").catch_up()
    log = db15.server.directory / "log"

    def readings_given_up():
        return len(re.findall(r"lock timeout\n.*STATEMENT: *\n\s*WITH RECURSIVE", log.read_text()))

    with db15.connect() as migration:
        migration.execute("SET deadlock_timeout = '200ms'")
        migration.execute("BEGIN; DROP VIEW w; SAVEPOINT unlocked")
        before = readings_given_up()
        db15.sql("CREATE SEQUENCE news")

        def is_given_up():
            migration.execute("LOCK t; ROLLBACK TO unlocked")
            return readings_given_up() > before

        wait_until(is_given_up, "a reading to give up")
    mirror.do("INSERT INTO t VALUES (2)")
