"""postgres://...?mode=mirror keeps a copy of the tables in another database."""

import pytest

from harness import Database
from jobs import refusal
from mirrors import Mirror, assert_equal
from outputs import FileOutput
from samples import table_of_samples
from test_values import ODD_SETTINGS, TYPES, VALUES

TABLE = "CREATE TABLE t(k int PRIMARY KEY, s text); INSERT INTO t VALUES (1, 'a'), (2, 'b')"


@pytest.fixture
def mirror(db15, target, tidemark):
    return Mirror(db15, target, tidemark)


def test_every_type_arrives_equal_by_scan_and_by_stream(db, target, tidemark):
    target.sql(
        TYPES, *(f"ALTER DATABASE {target.name} SET {n} = '{v}'" for n, v in ODD_SETTINGS.items())
    )
    columns = ", ".join(f"c{n} {value[0]}" for n, value in enumerate(VALUES))
    texts = ", ".join("$q$" + value[1] + "$q$" for value in VALUES)
    db.sql(TYPES, f"CREATE TABLE t(k int PRIMARY KEY, {columns})")
    db.sql(f"INSERT INTO t SELECT k, {texts} FROM generate_series(1, 300) k")
    mirror = Mirror(db, target, tidemark).start("t")
    db.sql(f"INSERT INTO t VALUES (1001, {texts})", "INSERT INTO t VALUES (1002)")
    db.sql("UPDATE t SET k = -k WHERE k = 1", "UPDATE t SET c0 = false WHERE k > 200")
    mirror.catch_up()
    target.sql(f"ALTER DATABASE {target.name} RESET ALL")
    assert_equal(db, target, "t")
    types = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = 't'::regclass ORDER BY attnum"""
    assert target.sql(types) == db.sql(types)


def test_the_store_is_a_source_too(store, db15, target, tidemark):
    create, fill = table_of_samples()
    store.sql(create)
    store.sql(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'")
    for db in [store, db15]:
        db.sql(*([create] if db is db15 else []), fill, "DELETE FROM t WHERE id = 3")
    Mirror(store, target, tidemark).catch_up()
    assert_equal(db15, target, "t")
    assert store.job(1)["format"] is None


def test_json_strings_and_nulls_stay_apart(mirror):
    mirror.source.sql("CREATE TABLE t(k int PRIMARY KEY, j jsonb)")
    fill = """INSERT INTO t VALUES ({0}1,'"amber"'),({0}2,'"12"'),({0}3,'null'),({0}4,NULL)"""
    mirror.source.sql(fill.format(1))
    mirror.start("t").do(fill.format(2))
    kinds = mirror.target.sql("SELECT jsonb_typeof(j) FROM t ORDER BY k")
    assert kinds == [("string",), ("string",), ("null",), (None,)] * 2


def test_odd_names_and_missing_types(mirror):
    mirror.source.sql(
        TYPES,
        'CREATE SCHEMA "East-Wing"; CREATE TABLE "East-Wing"."Or""der; --"('
        '"Id" int, "group" text, m mood, p prices, PRIMARY KEY ("group", "Id"))',
        "CREATE TABLE excluded(k int PRIMARY KEY, n int)",
        "CREATE EXTENSION citext; CREATE TABLE empty(k int PRIMARY KEY, c citext)",
    )
    table = '"East-Wing"."Or""der; --"'
    mirror.start(f"{table}, excluded, empty").do(
        f"INSERT INTO {table} SELECT n, 'x', 'fine', '{{1.5}}' FROM generate_series(1, 50) n",
        f'DELETE FROM {table} WHERE "Id" > 3; INSERT INTO excluded VALUES (1, 1)',
        "UPDATE excluded SET n = 2",
    )
    assert_equal(mirror.source, mirror.target, table, "excluded", "empty")
    assert mirror.target.value(f"SELECT pg_typeof(m)::text FROM {table}") == "mood"
    assert "has no type public.citext" in mirror.feed.log


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_an_unchanged_large_value_is_kept_through_a_key_change(mirror, identity):
    mirror.source.sql(
        "CREATE TABLE t(k int PRIMARY KEY, n int, body text)",
        f"ALTER TABLE t ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY {identity}",
        "INSERT INTO t VALUES (3, 0, repeat('w', 40000))",
    )
    mirror.start("t").do("UPDATE t SET n = 1", "UPDATE t SET k = 8")
    assert mirror.target.sql("SELECT k, n, length(body) FROM t") == [(8, 1, 40000)]


def test_changes_keep_their_order_for_unique_indexes_and_foreign_keys(mirror):
    schema = """
        CREATE TABLE parent(k int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE,
                            size int GENERATED ALWAYS AS (length(name)) STORED);
        CREATE TABLE child(k int PRIMARY KEY REFERENCES parent ON DELETE CASCADE)"""
    mirror.target.sql(schema, "ALTER TABLE parent ADD own text DEFAULT 'kept'")
    mirror.source.sql(
        schema,
        "INSERT INTO parent(name) SELECT n FROM generate_series(1, 100) n",
        "INSERT INTO child SELECT k FROM parent",
    )
    mirror.start("child, parent").do(
        "UPDATE parent SET name = 'x' WHERE k = 1; UPDATE parent SET name = '1' WHERE k = 2;"
        "UPDATE parent SET name = '2' WHERE k = 1; DELETE FROM parent WHERE k > 60",
    )
    assert mirror.target.sql("SELECT DISTINCT own FROM parent") == [("kept",)]
    mirror.target.sql("ALTER TABLE parent DROP own")
    assert_equal(mirror.source, mirror.target, "parent", "child")


def test_rows_that_the_target_has_already_are_overwritten(mirror):
    fill = "INSERT INTO t SELECT n, '{}' FROM generate_series(3, 2000) n"
    mirror.source.sql(TABLE, fill.format("new"))
    mirror.target.sql(TABLE, fill.format("old"))
    mirror.target.uri += "?existing_rows=keep"
    mirror.start("t").catch_up()
    assert_equal(mirror.source, mirror.target, "t")


def test_an_update_brings_a_row_that_the_target_lacks(mirror):
    mirror.source.sql(TABLE)
    mirror.target.sql(TABLE, "DELETE FROM t WHERE k = 2")
    mirror.start("t", "no_initial_scan, resolved='20ms'").do("UPDATE t SET s = 'c'")
    assert_equal(mirror.source, mirror.target, "t")


def test_a_scan_alone_needs_no_slot(mirror):
    mirror.source.sql(TABLE)
    assert mirror.start("t", "initial_scan='only'").feed.wait() == 0
    assert_equal(mirror.source, mirror.target, "t")
    assert mirror.source.is_untouched()


def test_a_new_column_that_the_role_may_not_add_stops_the_feed_until_the_target_has_it(mirror):
    mirror.source.sql(TABLE)
    mirror.target.sql(TABLE, "TRUNCATE t")
    role, mirror.target.uri = mirror.target.add_role("")
    mirror.target.sql(f"GRANT ALL ON t TO {role}; GRANT CREATE ON SCHEMA public TO {role}")
    mirror.start("t").catch_up()
    mirror.source.sql("ALTER TABLE t ADD n numeric(4, 1); INSERT INTO t VALUES (3, 'c', 1)")
    assert mirror.feed.wait() == 1
    mending = 'ALTER TABLE "public"."t" ADD "n" numeric(4,1)'
    assert mending in mirror.feed.log
    mirror.target.sql(mending)
    mirror.start("t").catch_up()
    assert_equal(mirror.source, mirror.target, "t")


@pytest.mark.parametrize("stage", ["scan", "stream"])
def test_a_row_that_the_target_refuses(mirror, tidemark, stage):
    fill = """INSERT INTO t SELECT n, repeat('x', CASE n WHEN 701 THEN 9 ELSE 1 END)
        FROM generate_series(1, 900) n"""
    mirror.source.sql("CREATE TABLE t(k int PRIMARY KEY, s text)", *([fill] * (stage == "scan")))
    mirror.target.sql("CREATE TABLE t(k int PRIMARY KEY, s varchar(5))")
    mirror.start("t")
    if stage == "stream":
        mirror.source.sql(fill)
    assert mirror.feed.wait() == 1
    assert "key [701] of t" in mirror.feed.log
    assert mirror.target.value("SELECT count(*) FROM t") == 0

    letters = FileOutput(tidemark.files)
    mirror.start("t", f"resolved='20ms', dead_letter='{letters.uri}'").catch_up()
    assert mirror.target.value("SELECT count(*) FROM t") == 899
    [letter] = letters.values()
    assert letter["value"]["after"] == {"k": 701, "s": "x" * 9}
    assert "too long" in letter["reason"]


def test_targets_that_would_lose_or_loop_are_refused(mirror, tidemark):
    source, target = mirror.source, mirror.target
    source.sql(TABLE)
    role, as_role = target.add_role("", password="hunter2")
    target.sql(f"GRANT ALL ON SCHEMA public TO {role}")
    for schema, uri, options, message in [
        ("", source.uri, "resolved", "would read back what it writes"),
        ("", target.uri, "format=avro", "cannot be used with a mirror"),
        ("", target.uri + "?mode=copy", "resolved", "has no mode 'copy'"),
        ("", target.uri + "?sslmod=hunter2", "resolved", "not a valid PostgreSQL URI"),
        ("", as_role.replace("hunter2", "hunter22"), "resolved", "password authentication failed"),
        ("", as_role.replace("hunter2", "1?hunter2=x"), "resolved", "not a valid PostgreSQL URI"),
        ("k int PRIMARY KEY", target.uri, "resolved", 'has no column "s"'),
        ("k int, s text", target.uri, "resolved", "ADD PRIMARY KEY"),
        ("k int PRIMARY KEY REFERENCES t, s text", as_role, "resolved", "session_replication_role"),
        ("k int PRIMARY KEY, s text", as_role, "resolved", "permission denied"),
    ]:
        target.sql("DROP TABLE IF EXISTS t", *([f"CREATE TABLE t({schema})"] if schema else []))
        statement = f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH {options}"
        log = tidemark.call("run", source.uri, statement, status=2).log
        assert message in log
        assert "hunter2" not in log
        assert source.is_untouched()
        assert target.value("SELECT to_regclass('tidemark_mirror')") is None


def test_a_target_that_has_gone_back_in_time_is_refused(mirror, shared_postgres):
    mirror.source.sql(TABLE)
    mirror.start("t").catch_up()
    mirror.target.sql("CREATE TABLE backup AS TABLE tidemark_mirror")
    mirror.do("DELETE FROM t").feed.stop()
    mirror.target.sql("DELETE FROM tidemark_mirror; INSERT INTO tidemark_mirror TABLE backup")
    assert "has lost changes" in mirror.refusal("t")
    with Database(shared_postgres(15)) as mirror.target:
        assert "no checkpoint of this feed" in mirror.refusal("t")


def test_a_table_can_be_added_in_a_server(serve, target, tidemark):
    server = serve()
    server.db.sql(TABLE, TABLE.replace(" t", " u").replace("uext", "text"))
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'")
    mirror = Mirror(server.db, target, tidemark).catch_up()
    server.sql("PAUSE JOB 1", "ALTER CHANGEFEED 1 ADD u WITH initial_scan='yes'", "RESUME JOB 1")
    mirror.do("INSERT INTO u VALUES (3, 'c')")
    assert target.sql("SELECT k FROM u ORDER BY k") == [(1,), (2,), (3,)]


def test_a_table_that_has_gone_is_not_made_again_empty(mirror):
    mirror.source.sql(TABLE)
    mirror.start("t").catch_up().feed.stop()
    mirror.target.sql("DROP TABLE t")
    assert "is gone" in mirror.refusal("t")


def test_heirs_keep_their_rows_and_partitions_get_theirs(mirror):
    heir = "CREATE TABLE heir(PRIMARY KEY (k)) INHERITS (t)"
    mirror.source.sql(TABLE, heir, "INSERT INTO heir TABLE t")
    mirror.target.sql(
        "CREATE TABLE t(k int PRIMARY KEY, s text)",
        heir,
        "CREATE TABLE u(k int PRIMARY KEY) PARTITION BY HASH (k)",
        "CREATE TABLE u_0 PARTITION OF u FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
    )
    mirror.source.sql("CREATE TABLE u(k int PRIMARY KEY); INSERT INTO u VALUES (1), (2)")
    mirror.start("t, heir, u").do(
        "DELETE FROM ONLY t WHERE k = 1; UPDATE ONLY t SET k = 5",
        "DELETE FROM u WHERE k = 1; UPDATE u SET k = 5",
    )
    assert_equal(mirror.source, mirror.target, "ONLY t", "heir", "u")


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("numeric(10,2)", "numeric(12,4)", "1.2345"),
        ("date", "timestamp without time zone", "2020-01-01 12:34:56"),
        ("real[]", "double precision[]", "{1.23456789012}"),
        ("time(0)", "time without time zone", "01:02:03.4"),
    ],
)
def test_a_widened_column_is_never_rounded(mirror, old, new, value):
    mirror.source.sql(f"CREATE TABLE t(k int PRIMARY KEY, v {old})")
    mirror.start("t").catch_up()
    widen = f'ALTER TABLE "public"."t" ALTER "v" TYPE {new};'
    mirror.do(f"INSERT INTO t VALUES (1); {widen} INSERT INTO t VALUES (2, '{value}')")
    assert_equal(mirror.source, mirror.target, "t")


def test_keys_of_the_users_own_types(mirror):
    schema = f"""{TYPES}; CREATE DOMAIN temper AS mood; CREATE TYPE pair AS (a int, b text);
        CREATE TABLE t(k pair PRIMARY KEY); CREATE TABLE u(m temper, k int, PRIMARY KEY (m, k))"""
    mirror.target.sql(schema)
    mirror.source.sql(schema, "INSERT INTO t SELECT (n, 'x')::pair FROM generate_series(1, 9) n")
    mirror.start("t, u").do(
        "INSERT INTO u SELECT 'fine', generate_series(1, 9)",
        "DELETE FROM t WHERE (k).a > 2; UPDATE t SET k.b = 'y'",
        "DELETE FROM u WHERE k > 2; UPDATE u SET k = -k",
    )
    assert_equal(mirror.source, mirror.target, "t", "u")


def test_no_update_vanishes_and_no_old_key_lingers(mirror, tidemark):
    schema = "CREATE TABLE t(k int PRIMARY KEY, n int {}, body text)"
    mirror.source.sql(
        schema.format(""),
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES (1, 0, repeat('w', 9000))",
    )
    mirror.target.sql(schema.format("CHECK (n < 9)"))
    letters = FileOutput(tidemark.files)
    mirror.start("t", f"no_initial_scan, resolved='20ms', dead_letter='{letters.uri}'").do(
        "UPDATE t SET n = 1", "INSERT INTO t VALUES (3, 0)", "UPDATE t SET k = 4, n = 9 WHERE k = 3"
    )
    lacking, moved = letters.values()
    assert "lacks the row" in lacking["reason"]
    assert (moved["key"], moved["value"]["before"]) == ([4], {"k": 3})
    assert mirror.target.sql("TABLE t") == []


def test_a_mirror_of_the_store_takes_no_second_unique_index(store, target):
    store.sql(TABLE)
    target.sql("CREATE TABLE t(k int PRIMARY KEY, s text UNIQUE)")
    assert "second unique index" in refusal(store, f"CREATE CHANGEFEED FOR t INTO '{target.uri}'")
