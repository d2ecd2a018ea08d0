"""Changes to columns, types and keys: what is sent again, and what the mirror makes of them."""

import re
from decimal import Decimal

import pytest

from harness import afters, parse
from jobs import Feed
from mirrors import Mirror, assert_equal
from outputs import catch_up
from sink_outputs import AvroKafkaOutput

TABLE = "CREATE TABLE t(k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10)"


def sent_again(feed, db, statement):
    """The messages that `statement` causes by itself."""
    count = len(feed.catch_up(db))
    db.sql(statement)
    return [row.get("after", "truncate") for row in feed.catch_up(db)[count:]]


@pytest.mark.parametrize(
    ("ddl", "row", "is_default_event"),
    [
        ("ADD zone int DEFAULT 5", {"k": 1, "n": 10, "zone": 5}, True),
        ("DROP n", {"k": 1}, True),
        ("DROP n, ADD n int", {"k": 1, "n": None}, True),
        ("ADD zone int", {"k": 1, "n": 10, "zone": None}, False),
        ("RENAME n TO m", {"k": 1, "m": 10}, False),
    ],
)
def test_which_changes_are_events_with_no_row_after_them(serve, ddl, row, is_default_event):
    server = serve()
    server.db.sql(TABLE)
    options = ["", "schema_change_events='column_changes'", "schema_change_policy='nobackfill'"]
    feeds = [Feed(server, "t", option) for option in options]
    for feed in feeds:
        feed.catch_up()
    server.db.sql(f"ALTER TABLE t {ddl}")
    assert [feed.story()[1:] for feed in feeds] == [
        [("t", row)] * is_default_event,
        [("t", row)],
        [],
    ]


def test_a_backfill_in_the_store_has_the_time_of_its_schema_change(store):
    store.db = store
    store.sql(TABLE, "INSERT INTO t VALUES (2, 20), (3, 30)")
    feed = Feed(store, "t", "diff, initial_scan='no'")
    store.sql(
        "ALTER TABLE t ADD z int DEFAULT 5; UPDATE t SET n = 0 WHERE k = 2; "
        "DELETE FROM t WHERE k = 3"
    )
    assert len({event.updated for event in feed.catch_up()}) == 1
    assert sorted((v["key"], v["before"], v["after"]) for v in feed.output.values()) == [
        ([1], None, {"k": 1, "n": 10, "z": 5}),
        ([2], {"k": 2, "n": 20}, {"k": 2, "n": 0, "z": 5}),
        ([3], {"k": 3, "n": 30}, None),
    ]


@pytest.mark.parametrize("then", ["SELECT 1", "INSERT INTO t VALUES (3, 30, 6)"])
def test_stop_resolves_to_just_before_the_change_and_can_be_resumed(serve, then):
    server = serve()
    server.db.sql(TABLE)
    feed = Feed(server, "t", "schema_change_policy='stop'")
    feed.catch_up()
    feed.do("PAUSE")
    server.db.sql("INSERT INTO t VALUES (2, 20)", "ALTER TABLE t ADD zone int DEFAULT 5", then)
    error = feed.do("RESUME").wait(status="failed")["error"]
    at = Decimal(re.search(r"schema change occurred at ([\d.]+\d)", error)[1])
    assert at - 1 < feed.output.resolved() < at
    assert afters(feed.output.values()) == [{"k": 1, "n": 10}, {"k": 2, "n": 20}]
    feed.alter("UNSET schema_change_policy")
    assert ("t", {"k": 1, "n": 10, "zone": 5}) in feed.do("RESUME").story()


def test_stop_goes_on_at_a_change_that_is_no_event(serve):
    server = serve()
    server.db.sql(TABLE)
    feed = Feed(server, "t", "schema_change_policy='stop'")
    feed.catch_up()
    server.db.sql("ALTER TABLE t ADD zone int", "INSERT INTO t VALUES (2, 20, 5)")
    assert feed.story()[1:] == [("t", {"k": 2, "n": 20, "zone": 5})]


def test_what_postgres_changes_with_no_event_is_backfilled(db, tidemark):
    db.sql(TABLE, "CREATE DOMAIN zone AS int DEFAULT 7")
    feed = tidemark.feed(db, "t")
    for ddl, row in [
        ("ALTER n TYPE int USING n + 1", {"k": 1, "n": 11}),
        ("ALTER n TYPE text", {"k": 1, "n": "11"}),
        ("DROP n, ADD s serial", {"k": 1, "s": 1}),
        ("DROP s, ADD z zone", {"k": 1, "z": 7}),
        ("DROP z, ADD t timestamp DEFAULT '2031-01-02'", {"k": 1, "t": "2031-01-02T00:00:00"}),
    ]:
        assert sent_again(feed, db, f"ALTER TABLE t {ddl}") == [row]
    ddl = "SET TimeZone = 'UTC'; ALTER TABLE t ALTER t TYPE timestamptz"
    assert sent_again(feed, db, ddl) == [{"k": 1, "t": "2031-01-02T00:00:00Z"}]


def test_what_changes_no_row_is_not(db, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY, s varchar(5)); INSERT INTO t VALUES (1, 'a')")
    feed = tidemark.feed(db, "t")
    for ddl in [
        "ALTER TABLE t ALTER s TYPE text",
        "ALTER TABLE t ALTER s SET DEFAULT 'b', ALTER s SET NOT NULL",
        "VACUUM FULL t",
        "CLUSTER t USING t_pkey",
        "ALTER TABLE t ADD CHECK (k > 0); CREATE INDEX ON t (s); ANALYZE t",
    ]:
        assert sent_again(feed, db, ddl) == []


def test_a_default_on_a_partitioned_table_is_backfilled(db, tidemark):
    db.sql(
        "CREATE TABLE t(k int PRIMARY KEY, n int) PARTITION BY RANGE (k)",
        "CREATE TABLE t_a(n int, k int NOT NULL); ALTER TABLE t ATTACH PARTITION t_a DEFAULT",
        "INSERT INTO t VALUES (1, 10)",
    )
    feed = tidemark.feed(db, "t")
    assert sent_again(feed, db, "ALTER TABLE t ADD z int DEFAULT 5") == [{"k": 1, "n": 10, "z": 5}]


def test_a_second_backfill_does_not_take_the_first_ones_pieces_for_its_own(db, proxy, tidemark):
    db.sql(TABLE, "INSERT INTO t SELECT generate_series(2, 300000)")
    statement = "CREATE CHANGEFEED FOR t WITH updated, resolved='20ms', no_initial_scan"
    tidemark.start("run", proxy.uri(db), statement).started().kill()
    db.sql("ALTER TABLE t ADD a int DEFAULT 1")
    proxy.allow(2_000_000)
    feed = tidemark.start("run", proxy.uri(db), statement)
    feed.wait_until(lambda: proxy.stalled and tidemark.scan_places(), "a finished piece")
    feed.kill()
    proxy.cut()
    db.sql("ALTER TABLE t ADD b int DEFAULT 2")
    rows = tidemark.start("run", proxy.uri(db), statement).catch_up(db)
    assert len({after["k"] for after in afters(rows) if "b" in after}) == 300000


def test_changed_types_are_picked_up(db, tidemark):
    db.sql(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (a int, m mood)",
        "CREATE DOMAIN pairs AS pair[]; CREATE TABLE t(k int PRIMARY KEY, p pairs)",
        "INSERT INTO t VALUES (1, ARRAY[(1, 'sad')::pair])",
    )
    feed = tidemark.feed(db, "t")
    assert sent_again(feed, db, "ALTER TYPE mood ADD VALUE 'glad'") == []
    for ddl, pair in [
        ("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", {"a": 1, "m": "blue"}),
        ("ALTER TYPE pair RENAME ATTRIBUTE a TO b", {"b": 1, "m": "blue"}),
        ("ALTER TYPE pair DROP ATTRIBUTE m", {"b": 1}),
    ]:
        assert sent_again(feed, db, ddl) == [{"k": 1, "p": [pair]}]
    # This row comes before the feed has looked at the catalog.
    ddl = "ALTER TYPE pair ADD ATTRIBUTE c bool; INSERT INTO t VALUES (2, ARRAY[(2, true)::pair])"
    rows = sent_again(feed, db, ddl)
    assert rows[0] == {"k": 2, "p": [{"b": 2, "c": True}]}
    assert {"k": 1, "p": [{"b": 1, "c": None}]} in rows


def test_a_backlog_keeps_a_type_that_has_been_dropped_since(db15, tidemark):
    db15.sql("CREATE DOMAIN amount AS int; CREATE TABLE t(k int PRIMARY KEY, n amount)")
    tidemark.feed(db15, "t").kill()
    db15.sql("INSERT INTO t VALUES (1, 5)", "DROP DOMAIN amount CASCADE")
    assert afters(tidemark.feed(db15, "t").catch_up(db15)) == [{"k": 1, "n": 5}, {"k": 1}]


def test_a_large_value_is_fetched_under_its_new_name(db15, tidemark):
    db15.sql(
        "CREATE TABLE t(k int PRIMARY KEY, n int, s text)",
        "ALTER TABLE t ALTER s SET STORAGE EXTERNAL",
    )
    db15.sql("INSERT INTO t VALUES (1, 1, repeat('w', 9000))")
    feed = tidemark.feed(db15, "t")
    feed.catch_up(db15)
    feed.stop()
    db15.sql("UPDATE t SET n = 2", "ALTER TABLE t RENAME s TO body")
    assert afters(tidemark.feed(db15, "t").catch_up(db15)) == [{"k": 1, "n": 2, "s": "w" * 9000}]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
@pytest.mark.parametrize(
    ("ddl", "key"),
    [
        ("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n)", [10]),
        ("ALTER TABLE t ALTER k TYPE bigint USING k + 5", [6]),
        (
            "ALTER TABLE t ALTER n SET NOT NULL; CREATE UNIQUE INDEX i ON t (n, k); "
            "ALTER TABLE t REPLICA IDENTITY USING INDEX i",
            [10, 1],
        ),
    ],
)
def test_a_table_with_a_new_key_starts_over(db, target, tidemark, ddl, key, identity):
    db.sql(TABLE, f"ALTER TABLE t REPLICA IDENTITY {identity}")
    mirror = Mirror(db, target, tidemark).start("t").catch_up()
    feed = tidemark.feed(db, "t", "", "--state", "other")
    feed.catch_up(db)
    mirror.do(f"{ddl}; INSERT INTO t VALUES (2, 20); DELETE FROM t WHERE n = 20")
    assert [row.get("truncate") or row["key"] for row in feed.catch_up(db)[-2:]] == [
        {"table": "t"},
        key,
    ]
    mirror.do("INSERT INTO t VALUES (3, 30)", "UPDATE t SET n = n + 1")
    assert_equal(db, target, "t")


@pytest.mark.parametrize(
    ("breaks", "message", "mends"),
    [
        (
            "ALTER TABLE t DROP CONSTRAINT t_pkey",
            "no primary key",
            "ALTER TABLE t ADD PRIMARY KEY (k)",
        ),
        (
            "ALTER TABLE t REPLICA IDENTITY NOTHING",
            "NOTHING",
            "ALTER TABLE t REPLICA IDENTITY FULL",
        ),
        ("ALTER PUBLICATION {0} DROP TABLE t", "taken out", None),
        (
            "ALTER PUBLICATION {0} DROP TABLE t; ALTER PUBLICATION {0} ADD TABLE t",
            "taken out",
            None,
        ),
    ],
)
def test_a_feed_that_cannot_see_its_table_makes_up_for_it(db, tidemark, breaks, message, mends):
    db.sql(TABLE)
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    db.sql("INSERT INTO t VALUES (2, 20)", breaks.format(*db.publications()))
    broken = db.now()
    feed.wait_for_log(message)
    feed.wait_until(
        lambda: [2] in [row.get("key") for row in feed.rows()], "the row before the gap"
    )
    if mends:
        feed.wait_for_log("waiting for the table public.t")
        assert tidemark.record()["checkpoint"]["frontier"]["wall_nanos"] < broken
        db.sql(f"INSERT INTO t VALUES (3, 30); {mends}; DELETE FROM t WHERE k = 3")
    sent = [row.get("after", "truncate") for row in feed.catch_up(db)]
    assert sent[sent.index("truncate") + 1 :] == [{"k": 1, "n": 10}, {"k": 2, "n": 20}]
    db.sql("DELETE FROM t WHERE k = 1")
    assert sent_again(feed, db, "UPDATE t SET n = 0") == [{"k": 2, "n": 0}]


def test_avro_registers_each_new_shape(db15, tidemark, kafka, registry):
    db15.sql(TABLE)
    output = AvroKafkaOutput(kafka, registry, "t")
    options = f"resolved='20ms', {output.options}, confluent_schema_registry='{registry.url}'"
    statement = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH {options}"
    feed = tidemark.start("run", db15.uri, statement).started()
    for ddl in ["ADD zone int DEFAULT 5", "ALTER zone TYPE bigint, DROP n"]:
        catch_up(feed, db15, output)
        db15.sql(f"ALTER TABLE t {ddl}")
    catch_up(feed, db15, output)
    keys, values = zip(*output.records(), strict=True)
    assert [output.decode(value)["after"] for value in values] == [
        {"k": 1, "n": 10},
        {"k": 1, "n": 10, "zone": 5},
        {"k": 1, "zone": 5},
    ]
    assert len(set(keys)) == 1


def columns_of(db):
    return db.sql(
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
        "WHERE attrelid = 't'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    )


@pytest.mark.parametrize("is_behind", [False, True])
def test_the_mirror_alters_its_table(db, target, tidemark, is_behind):
    db.sql(TABLE)
    mirror = Mirror(db, target, tidemark).start("t").catch_up()
    if is_behind:
        mirror.feed.kill()
    for key, ddl in enumerate(
        [
            "ADD zone int DEFAULT 5",
            'ADD "a b" varchar(3)',
            'ALTER "a b" TYPE varchar(9)',
            "RENAME n TO m",
            "RENAME k TO id",
            "ALTER m TYPE date USING date '2031-01-01' + m",
            "DROP zone",
            "ALTER m TYPE text",
        ],
        2,
    ):
        for statement in [f"ALTER TABLE t {ddl}", f"INSERT INTO t VALUES ({key})"]:
            db.sql(statement)
            if not is_behind:
                mirror.catch_up()
                assert columns_of(target) == columns_of(db)
                assert_equal(db, target, "t")
    (mirror.start("t") if is_behind else mirror).catch_up()
    assert sorted(columns_of(target)) == sorted(columns_of(db))
    assert target.table("t", "id") == db.table("t", "id")


def test_the_mirror_gets_a_new_columns_default_for_its_old_rows(db, target, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t VALUES (1)")
    mirror = Mirror(db, target, tidemark).start("t").catch_up()
    mirror.do("ALTER TABLE t ADD zone int DEFAULT 5; INSERT INTO t VALUES (2, 6)")
    assert target.sql("TABLE t ORDER BY k") == [(1, 5), (2, 6)]


def test_the_mirror_tells_columns_that_trade_names_with_no_backfill(serve, target):
    server = serve()
    db = server.db
    db.sql("CREATE TABLE t(k int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 10, 20)")
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'")
    mirror = Mirror(db, target, None).catch_up()
    renames = (f"ALTER TABLE t RENAME {pair}" for pair in ("a TO x", "b TO a", "x TO b"))
    mirror.do("; ".join([*renames, "INSERT INTO t (k, a, b) VALUES (2, 30, 40)"]))
    assert target.sql("SELECT k, a, b FROM t ORDER BY k") == [(1, 20, 10), (2, 30, 40)]
    assert "sent again" not in server.log


def test_the_mirror_leaves_what_the_targets_owner_has_chosen(db15, target, tidemark):
    db15.sql(TABLE)
    target.sql("CREATE TABLE t(k int PRIMARY KEY, n numeric, own text DEFAULT 'x', zone int)")
    mirror = Mirror(db15, target, tidemark).start("t").catch_up()
    mirror.do("ALTER TABLE t ADD zone int DEFAULT 5, ALTER n TYPE bigint")
    assert [kind for _, kind in columns_of(target)] == ["integer", "numeric", "text", "integer"]
    assert target.sql("TABLE t") == [(1, 10, "x", 5)]


def test_the_mirror_stops_resumably_where_it_cannot_alter(db15, target, tidemark):
    db15.sql(TABLE)
    mirror = Mirror(db15, target, tidemark).start("t").catch_up()
    target.sql("CREATE VIEW v AS SELECT n FROM t")
    db15.sql("ALTER TABLE t DROP n", "INSERT INTO t VALUES (2)")
    assert mirror.feed.wait() == 1
    assert 'cannot run ALTER TABLE "public"."t" DROP "n"' in mirror.feed.log
    target.sql("ALTER TABLE t DROP n CASCADE")
    mirror.start("t").catch_up()
    assert_equal(db15, target, "t")


def test_a_bounded_feed_ends_although_a_table_is_dropped_after_its_end(db15, tidemark):
    db15.sql(TABLE)
    statement = f"CREATE CHANGEFEED FOR t WITH end_time='{int(db15.now()) + 2 * 10**9}'"
    feed = tidemark.start("run", db15.uri, statement)
    feed.wait_for_log("scanned")
    feed.wait_until(lambda: tidemark.record()["checkpoint"]["frontier"]["wall_nanos"], "resolved")
    feed.kill()
    db15.sql("INSERT INTO t VALUES (2, 20)", "SELECT pg_sleep(2)", "DROP TABLE t")
    feed = tidemark.call("run", db15.uri, statement)
    assert [parse(line)["key"] for line in feed.lines()] == [[2]]
