"""Iceberg tables follow DDL, and no snapshot shows a state that the source was never in."""

import random

import pytest

from lakes import Lake, resolved_at
from migrations import Migrator, in_order, rows_of, run_step
from rig import wait_until
from rig.lake import comparable

TABLE = """CREATE TABLE t (k int PRIMARY KEY, n int, d numeric(5,2), s text);
    INSERT INTO t SELECT i, i, i, 's' || i FROM generate_series(1, 5) i"""


def data_files(lake, name="t"):
    return {
        f["path"] for f in lake.readers.files(lake.warehouse.table(name)) if f["content"] == "data"
    }


@pytest.mark.parametrize("warehouse", ["files", "rest"], indirect=True)
def test_columns_change_by_field_id(lake, warehouse, engine):
    lake.source.sql(TABLE)
    before, files = lake.start().catch_up().warehouse.fields("t"), data_files(lake)
    lake.do("ALTER TABLE t RENAME s TO words").do("ALTER TABLE t DROP n").do(
        "ALTER TABLE t ADD n int"
    )
    lake.assert_equal()
    fields = warehouse.fields("t")
    assert (fields["words"], fields["d"]) == (before["s"], before["d"])
    assert fields["n"][0] != before["n"][0]
    assert data_files(lake) == files

    lake.do("ALTER TABLE t ALTER d TYPE numeric(30,2)", "UPDATE t SET d = 1e20, n = 1 WHERE k = 1")
    lake.do("ALTER TABLE t ALTER n TYPE bigint, ADD f real DEFAULT 0.5").assert_equal()
    assert warehouse.fields("t")["d"] == (before["d"][0], "decimal(30, 2)")
    assert warehouse.fields("t")["n"] == (fields["n"][0], "long")
    assert comparable(engine.read(warehouse.table("t"))) == lake.rows()
    first = warehouse.snapshots("t")[0]["snapshot-id"]
    assert lake.rows("t", "pyiceberg", first)[0] == (1, 1, 1, "s1")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER d TYPE numeric",  # PostgreSQL rewrites nothing for this one.
        "ALTER n TYPE text",
        "ALTER n TYPE int USING n * 2",
        "ALTER k TYPE int USING k + 10",
        "ALTER k TYPE text USING 'k' || k",
        "DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (s)",
    ],
)
def test_a_change_that_iceberg_lacks_appears_whole(change, lake, warehouse):
    def state():
        return sorted(tuple(map(str, row)) for row in lake.source.sql("TABLE t"))

    lake.source.sql(TABLE)
    states = [state()]
    lake.start().catch_up()
    lake.source.sql(f"ALTER TABLE t {change}; UPDATE t SET d = 9.50 WHERE s = 's2'")
    states.append(state())
    lake.catch_up()
    seen = [
        sorted(tuple(map(str, row)) for row in lake.rows("t", "pyiceberg", snapshot["snapshot-id"]))
        for snapshot in warehouse.snapshots("t")
    ]
    assert seen == states
    assert lake.verify().startswith("ok")


@pytest.mark.parametrize("key", ["k", "at"])
def test_a_type_that_is_changed_back_at_once_keeps_its_values(key, lake):
    lake.source.sql(f"CREATE TABLE t (k int, at timestamp, n int, PRIMARY KEY ({key}))")
    lake.source.sql("INSERT INTO t VALUES (1, '2026-01-01'), (2, '2026-01-02')")
    step = "ALTER TABLE t ALTER at TYPE {}; UPDATE t SET n = 1 WHERE k = 1;"
    lake.start().catch_up()
    lake.do("SET timezone = 'UTC';" + step.format("timestamptz") + step.format("timestamp"))
    lake.assert_equal()


def test_a_new_feed_does_not_bring_a_dropped_column_back(lake):
    lake.source.sql(TABLE)
    lake.start().catch_up().do("ALTER TABLE t DROP s").end()
    lake.start("t", "initial_scan='no'").catch_up().do("ALTER TABLE t ADD s text").assert_equal()


def test_truncates_drops_and_successors(lake, warehouse):
    lake.source.sql(TABLE)
    lake.start("SCHEMA public").catch_up().do("TRUNCATE t; INSERT INTO t VALUES (9)").assert_equal()
    assert len(warehouse.snapshots("t")) == 2
    lake.do("INSERT INTO t VALUES (10)", "DROP TABLE t")
    assert [row[0] for row in lake.rows()] == [9, 10]
    lake.do("CREATE TABLE t (id text PRIMARY KEY, k date); INSERT INTO t VALUES ('a', now())")
    lake.assert_equal().do("ALTER TABLE t RENAME TO u").do(
        "INSERT INTO u VALUES ('b')"
    ).assert_equal("u")
    assert len(lake.rows()) == 1


@pytest.mark.parametrize(
    "ddl", ["ADD n int DEFAULT 4", "DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (s)"]
)
def test_a_table_that_is_dropped_soon_after_a_scan_keeps_its_last_rows(lake, ddl):
    lake.source.sql("CREATE TABLE t (k int PRIMARY KEY, s text); INSERT INTO t VALUES (1, 'a')")
    # A second table in trouble holds every snapshot back, and no checkpoint.
    lake.source.sql("CREATE TABLE v (k int PRIMARY KEY)")
    lake.start("t, v").catch_up().source.sql("ALTER TABLE v DROP CONSTRAINT v_pkey")
    lake.feed.wait_for_log("public.v")
    lake.source.sql(f"ALTER TABLE t {ddl}")
    lake.feed.wait_until(lambda: "scanned 1 row" in lake.feed.log.split("public.v")[-1], "its scan")
    lake.source.sql("INSERT INTO t VALUES (2, 'b')", "DROP TABLE t")
    lake.feed.wait_for_log("has left the feed")
    lake.do("ALTER TABLE v ADD PRIMARY KEY (k)")
    assert [row[0] for row in lake.rows()] == [1, 2]


@pytest.mark.parametrize("warehouse", ["s3", "rest-s3"], indirect=True)
def test_a_table_that_never_had_a_snapshot_leaves_no_column_behind(store, warehouse, readers):
    statement = f"CREATE CHANGEFEED FOR SCHEMA public INTO '{warehouse.uri()}'"
    job = store.value(f"{statement} WITH min_checkpoint_frequency='2s'")
    store.sql(
        f"PAUSE JOB {job}",
        "CREATE TABLE t (k int PRIMARY KEY, gone int, v int); INSERT INTO t VALUES (1, 1, 1)",
        "BEGIN; DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY, v text); COMMIT",
        "INSERT INTO t VALUES (2, 'b')",
        f"RESUME JOB {job}",
    )
    now = store.now()
    wait_until(lambda: warehouse.resolved() >= now, "the snapshot")
    assert list(warehouse.fields("t")) == ["k", "v"]
    assert readers.read(warehouse.table("t")) == [(2, "b")]


def test_a_successor_may_keep_the_rows(lake):
    lake.source.sql(TABLE)
    lake.start("t", "on_drop='ignore'").catch_up()
    lake.do("DELETE FROM t WHERE k > 2", "DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY, n int)")
    lake.do("INSERT INTO t VALUES (2, 20), (7, 70)")
    assert [row[:2] for row in lake.rows()] == [(1, 1), (2, 20), (7, 70)]


@pytest.mark.parametrize(
    ("kind", "bounds", "values"),
    [
        ("int", ["FROM (MINVALUE) TO (-1)", "FROM (-1) TO (10)"], ["-7", "-1", "9", "10"]),
        ("numeric", ["FROM (0) TO (9.5)", "FROM (9.5) TO (100)"], ["2", "9.5", "10", "100"]),
        (
            "date",
            ["IN ('2026-01-01')", "IN ('2026-01-02')"],
            [f"'2026-01-0{d}'" for d in (1, 2, 3)],
        ),
    ],
)
def test_a_partition_takes_only_its_own_rows_with_it(kind, bounds, values, lake):
    method = "LIST" if kind == "date" else "RANGE"
    lake.source.sql(
        f"CREATE TABLE t (k {kind} PRIMARY KEY) PARTITION BY {method} (k)",
        *(f"CREATE TABLE p{n} PARTITION OF t FOR VALUES {text}" for n, text in enumerate(bounds)),
        "CREATE TABLE rest PARTITION OF t DEFAULT",
        f"INSERT INTO t VALUES ({'), ('.join(values)})",
    )
    lake.start().catch_up()
    for statement in "TRUNCATE p1", "TRUNCATE rest", "DROP TABLE p0":
        assert lake.do(statement).verify().startswith("ok")
    assert lake.rows() == []
    assert "starts over" not in lake.feed.log


@pytest.mark.parametrize("seed", [1, 2])
def test_random_ddl_and_crashes(seed, db, warehouse, tidemark, readers):
    dice = random.Random(seed)
    migrator, lake = Migrator(dice, True), Lake(db, warehouse, tidemark, readers)
    db.sql(";".join(migrator.create("t0", None)))
    states = {}  # Each table's rows, with a time before they were committed.

    def note(began):
        for name in migrator.tables:
            states.setdefault(name, []).append((began, rows_of(db, name)))

    note(0)
    lake.start("SCHEMA public")
    for _ in range(60):
        began = db.now()
        for name, rows in run_step(db, migrator.step()).items():
            if name not in migrator.tables:
                states.setdefault(name, []).append((began, rows))
        note(began)
        if dice.random() < 0.3:
            lake.catch_up()
        if dice.random() < 0.08:
            lake.feed.kill()
            lake.restart()
    lake.catch_up()
    for name in warehouse.names("public"):
        metadata = warehouse.metadata(name)
        columns = {s["schema-id"]: [f["name"] for f in s["fields"]] for s in metadata["schemas"]}
        for snapshot in warehouse.snapshots(name):
            found = readers.read(warehouse.table(name), "pyiceberg", snapshot["snapshot-id"])
            rows = in_order(
                dict(zip(columns[snapshot["schema-id"]], row, strict=True)) for row in found
            )
            earlier = [state for began, state in states[name] if began <= resolved_at(snapshot)]
            assert rows in earlier[-2:], (name, snapshot)
        assert name not in migrator.tables or rows == rows_of(db, name)


@pytest.mark.parametrize("warehouse", ["files", "rest"], indirect=True)
def test_shards_share_a_table(two_shards, warehouse, tidemark, readers, engine):
    def assert_equal(columns):
        table = warehouse.table("t")
        wanted = comparable(two_shards.sql(f"SELECT {columns}, $shard FROM t"))
        assert (
            comparable(readers.sql(f"SELECT {columns}, _tidemark_shard FROM t", t=table)) == wanted
        )
        assert comparable(engine.read(table)) == lake.rows("t", "pyiceberg") == lake.rows()

    two_shards.sql("CREATE TABLE t (k int PRIMARY KEY, n int, s text)")
    two_shards.sql("INSERT INTO t SELECT i + 10 * $shard, i FROM generate_series(1, 5) i")
    lake = Lake(two_shards, warehouse, tidemark, readers).start().catch_up()
    two_shards[1].sql("INSERT INTO t VALUES (1, 100)")
    lake.catch_up()
    two_shards[0].sql("DELETE FROM t WHERE k = 1")
    lake.catch_up()
    assert_equal("k, n")
    assert lake.verify().startswith("ok")

    for shard in two_shards.databases:
        shard.sql("ALTER TABLE t DROP s, ALTER n TYPE text, ADD m int", "UPDATE t SET m = k")
        lake.catch_up()
        is_last = shard is two_shards[1]
        assert len(warehouse.fields("t")) == (4 if is_last else 6)
    assert_equal("k, n, m")
    two_shards[1].sql("TRUNCATE t")
    lake.feed.kill()
    lake.restart().do("UPDATE t SET m = 0 WHERE k = 2")
    assert_equal("k, n, m")


def test_a_shard_joins_a_table_that_has_rows(two_shards, warehouse, tidemark, readers):
    two_shards.sql("CREATE TABLE t (k int PRIMARY KEY, n int)")
    two_shards.sql("INSERT INTO t SELECT i + 10 * $shard, i FROM generate_series(1, 5) i")
    Lake(two_shards[0], warehouse, tidemark, readers).start().catch_up().stop()
    lake = Lake(two_shards, warehouse, tidemark, readers).start().catch_up()
    lake.do("UPDATE t SET n = 0 WHERE k % 2 = 0")
    for reader in "duckdb", "pyiceberg":
        assert [row[:2] for row in lake.rows("t", reader)] == comparable(two_shards.sql("TABLE t"))


def test_a_shards_rows_are_not_doubled_when_its_float_key_widens(
    two_shards, warehouse, tidemark, readers
):
    two_shards.sql("CREATE TABLE t (k real PRIMARY KEY)", "INSERT INTO t VALUES (0.5 + $shard)")
    lake = Lake(two_shards, warehouse, tidemark, readers).start("t", "on_truncate=ignore")
    lake.catch_up().do("ALTER TABLE t ALTER k TYPE double precision")
    assert readers.sql("SELECT count(*) FROM t", t=warehouse.table("t")) == [(2,)]
