"""Iceberg tables have the source's rows, for pyiceberg, DuckDB and Iceberg's Java library."""

import random

import pytest

import lake_types
from bank import Bank
from lakes import LARGE, QUICK, Directory, Lake, assert_balanced, resolved_at
from outputs import FileOutput
from rig import wait_until
from rig.lake import comparable
from store_bank import TABLES, StoreBank

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
THREE = "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')"


@pytest.mark.parametrize(
    ("warehouse", "format_version"),
    [("files", 2), ("s3", 3), ("rest", 3), ("rest-s3", 2)],
    indirect=["warehouse"],
)
def test_every_reader_reads_every_type(lake, warehouse, format_version, engine):
    lake_types.create(lake.source)
    lake_types.insert(lake.source, 0)
    lake.start(format_version=format_version).catch_up()
    lake_types.insert(lake.source, 100)
    lake.do("UPDATE t SET id = id + 200 WHERE id IN (1, 102)", "DELETE FROM t WHERE id = 5")
    wanted, table = lake_types.expected(lake.source), warehouse.table("t")
    assert lake.rows("t", "duckdb") == wanted
    # pyiceberg makes an empty list of any null list of structs.
    assert lake.rows("t", "pyiceberg") == [(*row[:-1], row[-1] or []) for row in wanted]
    assert comparable(engine.read(table)) == wanted
    kinds = [kind for _, kind in warehouse.fields("t").values()]
    kinds = [kind["type"] if isinstance(kind, dict) else kind for kind in kinds]
    assert kinds[1:] == [stored for _, stored, _ in lake_types.COLUMNS]
    deletes = {
        (f["content"], f["format"]) for f in lake.readers.files(table) if f["content"] != "data"
    }
    assert deletes == {("position_deletes", "parquet" if format_version == 2 else "puffin")}
    assert lake.verify().startswith("ok")

    # The feed reads each type back from what another engine has written.
    engine.rewrite(table)
    lake.do("UPDATE t SET c0 = NOT c0")
    assert lake.rows() == lake_types.expected(lake.source)
    engine.rewrite(table)
    assert lake.verify().startswith("ok")


def test_bounds_let_readers_skip_no_file_that_has_the_row(lake):
    lake.source.sql("CREATE TABLE t (k int PRIMARY KEY, s text, d numeric(20,2), at timestamptz)")
    lake.start().catch_up()
    for k, text in enumerate(["a" * 30 + "z", "é" * 30, "b", "z" * 15 + "\x7f\x7f"]):
        lake.do(f"INSERT INTO t VALUES ({k}, '{text}', {k * 1.28 - 1.29}, now())")
    for row in lake.source.sql("SELECT k, s, d, at::text FROM t"):
        for name, value in zip(["k", "s", "d", '"at"'], row, strict=True):
            found = lake.readers.sql(
                f"SELECT k FROM t WHERE {name} = '{value}'", t=lake.warehouse.table("t")
            )
            assert found == [row[:1]]
    assert all(file["lower_bounds"] for file in lake.readers.files(lake.warehouse.table("t")))


def test_a_uuid_has_no_bounds_since_java_would_compare_them_as_signed(lake, warehouse):
    lake.source.sql("CREATE TABLE t (k uuid PRIMARY KEY); INSERT INTO t VALUES (md5('a')::uuid)")
    [file] = lake.start().catch_up().readers.files(warehouse.table("t"))
    assert not file["lower_bounds"]
    assert lake.readers.parquet(file["path"].removeprefix("file://"))["columns"]["k"][
        "statistics"
    ] == [None]


def test_the_defaults_show_a_scan_at_once_and_leave_an_unchanged_table_alone(lake, warehouse):
    lake.source.sql(TABLE, THREE, "CREATE TABLE u (LIKE t INCLUDING ALL)")
    lake.statement = f"CREATE CHANGEFEED FOR t, u INTO '{warehouse.uri()}'"
    lake.restart().feed.wait_until(warehouse.resolved, "the first snapshot")
    lake.assert_equal("t", "u").stop()
    lake.start("t, u").do("UPDATE t SET s = 'x'").catch_up().catch_up().assert_equal("t", "u")
    assert [len(warehouse.snapshots(name)) for name in "tu"] == [2, 1]
    assert [one["summary"]["operation"] for one in warehouse.snapshots("t")] == [
        "append",
        "overwrite",
    ]


@pytest.mark.parametrize("warehouse", ["files", "rest"], indirect=True)
def test_a_bank_balances_at_every_snapshot(lake, warehouse):
    with Bank(lake.source, accounts=1000):
        lake.start("checking, savings").catch_up()
        lake.feed.wait_until(lambda: len(warehouse.snapshots("savings")) > 15, "snapshots")
    lake.catch_up().assert_equal("checking", "savings")
    assert assert_balanced(warehouse, lake.readers, 200_000) > 8
    tags = [set(warehouse.metadata(name)["refs"]) - {"main"} for name in ("checking", "savings")]
    if not isinstance(warehouse, Directory):
        assert tags == [set(), set()]
        return
    assert len(tags[0] & tags[1]) > 5
    for tag in sorted(tags[0] & tags[1])[-3:]:
        rows = lake.rows("checking", "pyiceberg", tag) + lake.rows("savings", "pyiceberg", tag)
        assert sum(row[1] for row in rows) == 200_000


def test_a_feed_of_the_store(store, tidemark, readers):
    lake = Lake(store, Directory(store.files / "lake"), tidemark, readers).define("SCHEMA public")
    with StoreBank(store, accounts=1000, pause=0.01):
        job = store.value(lake.statement)
        lake.catch_up()
        store.crash_and_restart()
        wait_until(lambda: len(lake.warehouse.snapshots("savings")) > 10, "snapshots")
    lake.do("ALTER TABLE ledger ADD n int DEFAULT 7", "ALTER TABLE ledger RENAME note TO words")
    lake.do("INSERT INTO ledger (id) VALUES (-1)").assert_equal(*TABLES)
    assert assert_balanced(lake.warehouse, readers, 200_000, TABLES) > 5
    assert lake.verify().startswith("ok")
    assert list(store.state.glob("spill/tidemark-cache-*"))
    store.sql(f"CANCEL JOB {job}")
    wait_until(lambda: not list(store.state.glob("spill/tidemark-cache-*")), "the index to go")


def test_an_unchanged_large_value_is_kept(lake):
    lake.source.sql("CREATE TABLE t (k int PRIMARY KEY, n int, a text, b text)")
    large = f"{LARGE.format('k')}, {LARGE.format('-k')}"
    lake.source.sql(f"INSERT INTO t SELECT k, 0, {large} FROM generate_series(1, 20) k")
    lake.start().catch_up()
    moves = "UPDATE t SET k = 21 WHERE k = 1; UPDATE t SET k = 1 WHERE k = 2"
    lake.do(f"UPDATE t SET a = {LARGE.format(0)}; {moves}; UPDATE t SET k = 2 WHERE k = 21")
    lake.assert_equal()
    dice = random.Random(1)
    steps = [
        "UPDATE t SET n = n + 1 WHERE k % 4 = {a} % 4",
        f"UPDATE t SET a = {LARGE.format('k + {b}')} WHERE k = {{a}}",
        "UPDATE t SET k = {b} WHERE k = {a} AND NOT EXISTS (SELECT FROM t WHERE k = {b})",
        "DELETE FROM t WHERE k = {a}",
        f"INSERT INTO t SELECT k, 0, {large} FROM (VALUES ({{a}})) v (k) ON CONFLICT DO NOTHING",
    ]
    for round_number in range(4):
        for _ in range(20):
            some = dice.choices(steps, [3, 2, 4, 1, 2], k=3)
            lake.source.sql(
                ";".join(s.format(a=dice.randrange(25), b=dice.randrange(25)) for s in some)
            )
        if round_number == 2:
            lake.feed.kill()
            lake.restart()
        lake.catch_up().assert_equal(readers=["duckdb"])


def test_a_large_value_that_the_table_lacks_stops_the_feed(lake):
    lake.source.sql("CREATE TABLE t (k int PRIMARY KEY, n int, s text)")
    lake.source.sql(f"INSERT INTO t VALUES (1, 0, {LARGE.format(1)})")
    lake.start("t", "initial_scan='no'").catch_up().source.sql("UPDATE t SET n = 1")
    assert "the table lacks the row, and the update leaves out a large value" in lake.failure()


def test_a_table_without_a_key_keeps_its_equal_rows(lake, engine):
    lake.source.sql("CREATE TABLE t (n int, s text); ALTER TABLE t REPLICA IDENTITY FULL")
    lake.source.sql("INSERT INTO t SELECT i % 3 FROM generate_series(1, 12) i")
    one = "ctid = (SELECT min(ctid) FROM t WHERE n = {})"
    lake.start().do(
        f"DELETE FROM t WHERE {one.format(0)}", f"INSERT INTO t VALUES (7, {LARGE.format(1)})"
    )
    lake.assert_equal().do(
        "ALTER TABLE t ADD more int", f"UPDATE t SET n = 2 WHERE {one.format(1)}"
    )
    engine.rewrite(lake.warehouse.table("t"))
    lake.do("UPDATE t SET n = 8 WHERE n = 7", f"DELETE FROM t WHERE {one.format(2)}").assert_equal()
    lake.do("ALTER TABLE t DROP s", f"DELETE FROM t WHERE {one.format(2)}").assert_equal()
    assert lake.verify().startswith("ok")


def test_keys_of_any_type(lake):
    lake.source.sql(
        "CREATE TABLE t (a text, b bigint, c uuid, d numeric, n int, PRIMARY KEY (b, a, c, d))"
    )
    lake.source.sql(
        "INSERT INTO t SELECT a, b, md5(a)::uuid, 1.50, 0 FROM unnest('{\"\",a,ab}'::text[]) a, "
        "unnest('{0,-1,1,255,256,-256,-257,9223372036854775807,-9223372036854775808}'::int8[]) b"
    )
    lake.start().catch_up().do("UPDATE t SET n = 1 WHERE b < 256", "DELETE FROM t WHERE a = 'a'")
    assert lake.rows() == comparable(lake.source.sql("SELECT a, b, c, d::text, n FROM t"))


def test_rules_hold_in_every_file(lake, warehouse):
    lake.source.sql("CREATE TABLE t (k int PRIMARY KEY, email text, pin text, shown bool)")
    lake.source.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    lake.source.sql(
        "INSERT INTO t SELECT i, 'a@secret', 'secret', i < 3 FROM generate_series(1, 4) i"
    )
    rules = "hash_columns='t.email, t.k', hash_key='a long random text', exclude_columns='t.pin'"
    lake.start("t WHERE (shown)", rules).catch_up().do("UPDATE t SET shown = k % 2 = 0")
    assert list(warehouse.fields("t")) == ["k", "email", "shown"]
    assert [(len(k), len(email)) for k, email, _ in lake.rows()] == [(64, 64)] * 2
    assert lake.verify().startswith("ok")
    for path in warehouse.root.rglob("*.parquet"):
        assert "secret" not in str(lake.readers.parquet(path)["rows"])


def test_a_new_mask_replaces_every_file_in_one_snapshot(db15, own_store, tidemark, readers):
    server = own_store(db15.uri)
    lake = Lake(db15, Directory(server.files / "lake"), tidemark, readers).define()
    db15.sql(TABLE, "INSERT INTO t VALUES (1, 'secret'), (2, 'secret')")
    job = server.value(lake.statement)
    lake.catch_up()
    server.sql(f"PAUSE JOB {job}")
    server.await_job(job, status="paused")
    server.sql(f"ALTER CHANGEFEED {job} SET exclude_columns='t.s'", f"RESUME JOB {job}")
    [file] = lake.catch_up().readers.files(lake.warehouse.table("t"))
    assert readers.parquet(file["path"].removeprefix("file://"))["rows"] == [(1,), (2,)]
    assert len(lake.warehouse.snapshots("t")) == 2


def test_a_table_with_rows_is_refused_unless_the_uri_says_otherwise(lake, warehouse):
    lake.source.sql(TABLE, THREE, "CREATE TABLE u (k int PRIMARY KEY)")
    lake.start().catch_up().end()
    lake.source.sql("DELETE FROM t WHERE k = 1; UPDATE t SET s = 'x'")
    assert "public.t has rows already" in lake.refusal("u, t")
    assert warehouse.names("public") == ["t"]
    assert lake.source.is_untouched()
    lake.start(existing_rows="keep").catch_up().end()
    assert lake.rows() == [(1, "a"), (2, "x"), (3, "x")]
    lake.source.sql("ALTER TABLE t DROP s, ADD n int DEFAULT 4")
    lake.start(existing_rows="replace").catch_up().assert_equal().end()
    assert len(warehouse.snapshots("t")) == 3
    lake.start("t", "initial_scan='no'").do("UPDATE t SET n = 5 WHERE k = 2").assert_equal()


def test_a_feed_of_one_scan_ends(lake):
    lake.source.sql(TABLE, THREE)
    lake.tidemark.call("run", *lake.sources, lake.define("t", "initial_scan='only'").statement)
    assert lake.assert_equal().verify("--wait=0").startswith("ok")


def test_a_value_without_a_form_stops_the_feed_or_is_a_dead_letter(lake):
    lake.source.sql(
        "CREATE TABLE t (k int PRIMARY KEY, n numeric(5,2)); INSERT INTO t VALUES (1, 1)"
    )
    lake.start().catch_up().source.sql("INSERT INTO t VALUES (2, 'NaN'), (3, 3)")
    assert "key [2] of t: Iceberg has no form for 'NaN'" in lake.failure()
    letters = FileOutput(lake.tidemark.files)
    lake.start("t", f"dead_letter='{letters.uri}'").catch_up()
    assert lake.rows() == [(1, 1), (3, 3)]
    assert [letter["key"] for letter in letters.values()] == [[2]]


def test_a_server_adds_and_rescans_tables(serve, tidemark, readers, engine):
    server = serve()
    warehouse = Directory(server.files / "lake")
    lake = Lake(server.db, warehouse, tidemark, readers).define()
    server.db.sql(TABLE, THREE, TABLE.replace(" t ", " u "), THREE.replace(" t ", " u "))
    job = server.value(lake.statement)
    lake.catch_up()

    def alter(clause):
        server.sql(f"PAUSE JOB {job}")
        server.await_job(job, status="paused")
        server.sql(f"ALTER CHANGEFEED {job} {clause}", f"RESUME JOB {job}")
        return lake.catch_up()

    alter("ADD u").assert_equal("u")
    alter("DROP u").source.sql("DELETE FROM u WHERE k = 1")
    assert len(lake.catch_up().rows("u")) == 3
    alter("ADD u").assert_equal("u")
    assert [one["summary"]["total-records"] for one in warehouse.snapshots("u")] == ["3", "2"]

    engine.delete(warehouse.table("t"), k=2)
    engine.append(warehouse.table("t"), [(3, "twice")])
    found = lake.verify(status=1)
    assert "[2]: the table has it, and the copy does not" in found
    assert "[3]: the copy has it twice" in found
    server.sql(f"ALTER CHANGEFEED {job} RESCAN t")
    wait_until(lambda: lake.rows() == [(1, "a"), (2, "b"), (3, "c")], "the rescan")


@pytest.mark.parametrize("warehouse", ["files", "rest"], indirect=True)
def test_names_stay_names(lake, warehouse):
    lake.source.sql('CREATE TABLE "../a b" ("x.y" int PRIMARY KEY, "é \'" text)')
    lake.source.sql('CREATE TABLE "é" (k int PRIMARY KEY)')
    lake.start("SCHEMA public").do("INSERT INTO \"../a b\" VALUES (1, 'a'), (2, 'b')")
    lake.do('DELETE FROM "../a b" WHERE "x.y" = 1', 'INSERT INTO "é" VALUES (1)')
    escaped = "_u002e__u002e__u002f_a_u0020_b"
    assert sorted(warehouse.names("public")) == [escaped, "é"]
    assert lake.rows(escaped) == [(2, "b")]
    assert lake.verify().startswith("ok")


def test_many_tables_in_little_memory(lake, warehouse):
    for number in range(40):
        lake.source.sql(f"CREATE TABLE t{number} (k int PRIMARY KEY, s text)")
    lake.define("SCHEMA public", "min_checkpoint_frequency='1s'").restart(
        "--max-memory=8MB", "--max-disk=0"
    )
    rows = "SELECT i, repeat(md5(i::text), 10) FROM generate_series(1, 700) i"
    lake.do(*(f"INSERT INTO t{number} {rows}" for number in range(40)))
    lake.do(*(f"UPDATE t{number} SET s = 'x' WHERE k % 2 = 0" for number in range(40)))
    assert lake.assert_equal("t0", "t39").verify().startswith("ok: 28000 rows")


@pytest.mark.parametrize(
    ("uri", "options", "message"),
    [
        ("iceberg-file://lake", QUICK, "with three slashes"),
        ("iceberg-file:///tmp/x?format_version=1", QUICK, "use 2 or 3"),
        ("iceberg-file:///tmp/x?token=a", QUICK, "token"),
        ("iceberg-file:///tmp/x", "format=parquet", "format cannot be used with an Iceberg sink"),
        ("iceberg-file:///tmp/x", "schema_change_policy='nobackfill'", "would come to differ"),
        ("iceberg-http://127.0.0.1:1?token=a&client_id=b", QUICK, "several ways to sign in"),
        ("iceberg-http://u:p@127.0.0.1:1", QUICK, "address is not valid"),
    ],
)
def test_refusals(uri, options, message, db15, tidemark):
    db15.sql(TABLE)
    text = f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH {options}"
    assert message in tidemark.call("run", db15.uri, text, status=2).log
    assert db15.is_untouched()


def test_a_snapshot_has_all_that_was_committed_by_its_timestamp(lake, warehouse):
    lake.source.sql("CREATE TABLE t (k int PRIMARY KEY, at numeric(30))")
    lake.start().catch_up()
    ends = []
    while len(warehouse.snapshots("t")) < 6:
        lake.source.sql(f"INSERT INTO t VALUES ({len(ends)}, extract(epoch FROM now()) * 1e9)")
        ends.append(lake.source.now())
    for snapshot in warehouse.snapshots("t")[1:6]:
        rows = lake.rows(at=snapshot["snapshot-id"])
        assert all(began <= resolved_at(snapshot) for _, began in rows)
        assert len(rows) >= sum(end <= resolved_at(snapshot) for end in ends)
