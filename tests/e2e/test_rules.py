"""Column lists, filters and masks, from both sources."""

import json
import re
import shlex
import signal
import time

import pytest

from jobs import Feed, refusal
from mirrors import Mirror
from outputs import FileOutput, KafkaOutput, catch_up
from rig import ROOT, wait_until
from rules import (
    EXCLUDED,
    HASH_KEY,
    KEY,
    SHOP,
    hashed,
    held,
    log_old_rows,
    open_shop,
    query_feed,
    swap,
    text_of,
)
from web import api


@pytest.fixture
def shop(serve):
    return open_shop(serve)


@pytest.mark.sanitized
def test_lists_filters_and_masks_hold_in_the_scan_and_in_changes(shop):
    feed = Feed(
        shop,
        "staff (id, name, email), orders WHERE (store = 1)",
        f"hash_columns='*.email', {HASH_KEY}, exclude_columns='orders.store'",
    )
    shop.db.sql(
        "INSERT INTO staff VALUES (3, 'cy', 'cy@a', 'SECRET')",
        "INSERT INTO orders VALUES (4, 1, 'cap'), (5, NULL, 'SECRET')",
    )
    assert held(feed, "staff") == [
        {"id": 1, "name": "ann", "email": hashed("ann@a")},
        {"id": 2, "name": "bob", "email": None},
        {"id": 3, "name": "cy", "email": hashed("cy@a")},
    ]
    assert held(feed, "orders") == [
        {"id": key, "item": item} for key, item in [(1, "pen"), (2, "ink"), (4, "cap")]
    ]
    assert "hash_key = 'redacted'" in feed.row()["description"]
    assert KEY not in shop.log + str(feed.row())


@pytest.mark.parametrize("how", ["target", "query", "cdc_prev"])
def test_a_row_that_is_deleted_or_stops_matching_is_a_delete(shop, how):
    """Case D6."""
    outputs = "*, (cdc_prev).item AS was" if how == "cdc_prev" else "*"
    feed = (
        Feed(shop, "orders WHERE (store = 1)", "diff")
        if how == "target"
        else query_feed(shop, f"SELECT {outputs} FROM orders WHERE store = 1")
    )
    feed.settle()
    shop.db.sql(
        "DELETE FROM orders WHERE id = 1",
        "UPDATE orders SET store = 2, item = 'SECRET' WHERE id = 2",
        "UPDATE orders SET item = 'SECRET too' WHERE id = 2",
        "DELETE FROM orders WHERE id = 2",
        "INSERT INTO orders VALUES (9, 2, 'SECRET'); DELETE FROM orders WHERE id = 9",
        "UPDATE orders SET store = 1, item = 'cap' WHERE id = 3",
    )
    entered = {"id": 3, "store": 1, "item": "cap"} | ({"was": None} if how == "cdc_prev" else {})
    assert feed.story()[2:] == [("orders", 1), ("orders", 2), ("orders", entered)]
    assert "SECRET" not in text_of(feed.output)
    if how == "target":
        befores = [value["before"] for value in feed.output.values()[2:]]
        assert [before and before["item"] for before in befores] == ["pen", "ink", None]


def test_a_filter_of_events_only_drops_what_does_not_match(shop):
    stated = Feed(shop, "orders WHERE (store = 1)", "filter=events, no_initial_scan")
    implied = Feed(shop, "orders WHERE (event_op() = 'delete')", "no_initial_scan")
    shop.db.sql(
        "UPDATE orders SET store = 3 - store WHERE id > 1", "DELETE FROM orders WHERE id = 1"
    )
    assert stated.story() == [("orders", {"id": 3, "store": 1, "item": "SECRET"})]
    assert implied.story() == [("orders", 1)]


def test_a_filter_on_the_key_needs_no_old_rows(shop):
    feed = Feed(shop, "staff (id) WHERE (id < 2 OR id = 9)")
    feed.settle()
    shop.db.sql("UPDATE staff SET id = 5 WHERE id = 1", "UPDATE staff SET id = 9 WHERE id = 2")
    assert feed.story() == [("staff", {"id": 1}), ("staff", 1), ("staff", {"id": 9})]


def test_a_filter_without_old_rows_is_refused_with_both_remedies(db15, tidemark):
    db15.sql(SHOP)
    for what in ["FOR orders WHERE (store = 1)", "AS SELECT id FROM orders WHERE store = 1"]:
        log = tidemark.call("run", db15.uri, f"CREATE CHANGEFEED {what}", status=2).log
        assert "ALTER TABLE public.orders REPLICA IDENTITY FULL; or add filter='events'" in log
    assert db15.is_untouched()


@pytest.mark.parametrize(
    ("what", "options", "cause"),
    [
        ("staff (id, nme)", "", 'did you mean "name"'),
        ("staff (name)", "", "it lacks id, which is in the table's key"),
        ("orders WHERE (shop = 1)", "", '"shop" does not exist'),
        ("orders WHERE (now() > '2020-01-01')", "", "cannot have now"),
        ("orders WHERE store = 1", "", "in parentheses"),
        ("staff", "exclude_columns='staff.id'", "id is in the table's key"),
        ("*", "exclude_columns='*.id'", "id is in the table's key"),
        ("staff", "exclude_columns='staff.pasword'", 'did you mean "password"'),
        ("*", "exclude_columns='*.ssn'", "*.ssn in exclude_columns matches no column"),
        ("staff", "exclude_columns='orders.item'", "matches no column"),
        ("staff", "exclude_columns='password'", "*.password for every table"),
        ("staff", "hash_columns='staff.email'", "needs hash_key"),
        ("* EXCLUDE TABLES staf", "", "staf in EXCLUDE TABLES is no table, and public.staff"),
        ("staff (id, name), public.staff (id)", "", "twice"),
        ("staff", "hash_key='k'", "needs hash_columns"),
        ("staff", "hash_columns='*.email', hash_key='${KEY}'", "would be no secret"),
        ("staff", "filter=events", "filter needs a WHERE"),
        ("orders WHERE (event_op() = 'delete')", "filter=view", "cannot be used with"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(shop, what, options, cause):
    statement = (
        f"CREATE CHANGEFEED FOR {what} INTO 'null://' WITH updated{options and ', '}{options}"
    )
    assert cause in refusal(shop, statement)


def test_a_pattern_skips_a_table_until_it_has_the_filters_column(shop):
    feed = Feed(shop, "* WHERE (store = 1)")
    assert held(feed, "staff") == []
    feed.wait(running_status='does not fit staff: the column "store" does not exist')
    log_old_rows(shop, "staff")
    shop.db.sql("ALTER TABLE staff ADD store int", "UPDATE staff SET store = id, password = NULL")
    wait_until(lambda: feed.keys("staff") == [1], "the table to join")
    assert "SECRET" not in text_of(feed.output)


def test_masks_follow_a_table_while_it_is_skipped(shop):
    shop.db.sql("ALTER TABLE orders ADD password text")
    log_old_rows(shop, "staff")
    feed = Feed(shop, "* WHERE (store = 1)", "exclude_columns='*.password'")
    feed.settle()
    feed.wait(running_status="does not fit staff")
    shop.db.sql(
        "ALTER TABLE staff RENAME password TO pw", "ALTER TABLE staff ADD store int DEFAULT 1"
    )
    wait_until(lambda: feed.keys("staff") == [1, 2], "the table to join")
    assert "SECRET" not in text_of(feed.output)


def test_an_old_row_that_the_filter_fails_on_is_not_disclosed(shop):
    feed = Feed(shop, "orders WHERE (2 / (2 - store) = 2)", "diff, no_initial_scan")
    shop.db.sql("DELETE FROM orders WHERE id = 3")
    assert feed.story() == [("orders", 3)]
    assert "SECRET" not in text_of(feed.output)


def test_a_condition_on_the_changes_time_is_a_filter_of_events(shop):
    feed = Feed(shop, "staff WHERE (name = 'ann' AND statement_timestamp() > '2020-01-01')")
    assert feed.keys("staff") == [1]


def test_a_named_table_keeps_the_patterns_filter_unless_it_has_its_own(shop):
    statement = "CREATE CHANGEFEED FOR staff, * WHERE (store = 1) INTO 'null://'"
    assert "does not fit staff" in refusal(shop, statement)
    feed = Feed(shop, "staff (id) WHERE (true), orders (id), * WHERE (store = 1)")
    assert feed.keys("staff") == feed.keys("orders") == [1, 2]


@pytest.mark.parametrize("is_down", [False, True])
def test_rules_follow_a_column_and_a_table_whatever_they_are_called(shop, is_down):
    shop.db.sql("DROP TABLE orders")
    feeds = [
        Feed(shop, "*", f"{EXCLUDED}, hash_columns='staff.email', {HASH_KEY}"),
        Feed(shop, "staff (id, name), * WHERE (id > 0)"),
        query_feed(shop, "SELECT id, name FROM staff"),
    ]
    for feed in feeds:
        feed.settle()
        feed.do("PAUSE" if is_down else "RESUME")
    shop.db.sql(
        *swap("staff", "name", "password"),
        "INSERT INTO staff VALUES (3, 'cy', 'cy@a', 'SECRET')",
        "ALTER TABLE staff RENAME email TO mail",
        "ALTER TABLE staff RENAME TO people",
        "INSERT INTO people VALUES (4, 'di', 'di@a', 'SECRET')",
    )
    for feed in feeds:
        feed.do("RESUME")
    wait_until(lambda: len(held(feeds[0], "people")) == len(held(feeds[1], "people")) == 4, "joins")
    # A column that takes a name in exclude_columns is held back too.
    assert held(feeds[0], "people")[3] == {"id": 4, "mail": hashed("di@a")}
    assert held(feeds[1], "people")[3] == {"id": 4, "password": "di"}
    assert held(feeds[2], "staff")[3] == {"id": 4, "name": "di"}
    for feed in feeds:
        assert "SECRET" not in text_of(feed.output)


@pytest.mark.parametrize("rules", [("staff (id, name, email)", ""), ("staff", EXCLUDED)])
def test_a_held_column_cannot_slip_into_anothers_place_unseen(db15, tidemark, rules):
    """The stream shows the same names and types before and after."""
    db15.sql(SHOP)
    feed = tidemark.feed(db15, *rules)
    feed.catch_up(db15)
    assert feed.stop() == 0
    db15.sql(
        "ALTER TABLE staff DROP email",
        "ALTER TABLE staff RENAME password TO email",
        "ALTER TABLE staff ADD password text",
        "INSERT INTO staff VALUES (3, 'cy', 'SECRET', NULL)",
    )
    feed = tidemark.feed(db15, *rules)
    if rules[1]:
        assert feed.catch_up(db15)[-1]["after"] == {"id": 3, "name": "cy"}
    else:
        feed.wait_for_log('the column "email" is no longer the one that it meant')
    assert "SECRET" not in feed.output


def test_a_successor_has_its_predecessors_rules_under_their_last_names(shop):
    feed = Feed(shop, "staff", EXCLUDED)
    shop.db.sql("ALTER TABLE staff RENAME password TO pw", "UPDATE staff SET email = NULL")
    feed.settle()
    shop.db.sql(
        "CREATE TABLE copy (id int PRIMARY KEY, pw text); INSERT INTO copy VALUES (7, 'SECRET')",
        "ALTER TABLE staff RENAME TO old; ALTER TABLE copy RENAME TO staff",
    )
    wait_until(lambda: held(feed, "staff") == [{"id": 7}], "the successor")


@pytest.mark.sanitized
def test_a_rule_that_no_longer_fits_holds_only_its_table_back(shop):
    feed = Feed(shop, "staff (id), orders WHERE (store = 1)")
    feed.settle()
    shop.db.sql("ALTER TABLE orders DROP store", "INSERT INTO orders VALUES (4, 'SECRET')")
    feed.wait(running_status='WHERE (store = 1) does not fit orders: the column "store"')
    held_since = time.time_ns()
    shop.crash_and_restart()
    shop.db.sql("INSERT INTO staff VALUES (3)")
    wait_until(lambda: {"id": 3} in [v.get("after") for v in feed.output.values()], "other tables")
    assert feed.row()["high_water_timestamp"] < held_since
    shop.db.sql("ALTER TABLE orders ADD store int", "UPDATE orders SET store = 1 WHERE id = 2")
    assert held(feed, "orders") == [{"id": 2, "item": "ink", "store": 1}]
    assert "SECRET" not in text_of(feed.output)


def test_a_rewrite_of_the_filters_column_starts_the_table_over(db15, own_store):
    db15.sql(SHOP, "ALTER TABLE orders REPLICA IDENTITY FULL")
    server = own_store(db15.uri)
    server.db = db15
    feed = Feed(server, "orders (id) WHERE (store = 1)")
    feed.settle()
    db15.sql("ALTER TABLE orders ALTER item TYPE int USING 0, ADD note int DEFAULT 5")
    assert len(feed.story()) == 2, "columns that are held back cause no backfill"
    db15.sql("ALTER TABLE orders ALTER store TYPE bigint USING store - 1")
    assert feed.keys("orders") == [3]


@pytest.mark.parametrize("is_down", [False, True])
def test_an_excluded_table_stays_excluded_under_any_name(shop, is_down):
    """Case D7."""
    feed = Feed(shop, "o*, p* EXCLUDE TABLES staff")
    feed.settle()
    feed.do("PAUSE" if is_down else "RESUME")
    shop.db.sql("ALTER TABLE staff RENAME TO elsewhere")
    shop.crash_and_restart()
    shop.db.sql("ALTER TABLE elsewhere RENAME TO people", "INSERT INTO people VALUES (3)")
    feed.do("RESUME").wait(running_status="people stays excluded")
    assert feed.keys("people") == []
    feed.do("PAUSE").alter("ADD people (id) WITH initial_scan")
    assert held(feed.do("RESUME"), "people") == [{"id": 1}, {"id": 2}, {"id": 3}]


def test_a_detached_partition_keeps_its_tables_rules(db, tidemark):
    """Case D7."""
    for table in ["vault", "log"]:
        db.sql(
            f"CREATE TABLE {table} (k int PRIMARY KEY, a text, b text) PARTITION BY RANGE (k)",
            f"CREATE TABLE {table}1 (b text, k int NOT NULL, a text)",
            f"ALTER TABLE {table} ATTACH PARTITION {table}1 FOR VALUES FROM (0) TO (10)",
        )
    what = "* EXCLUDE TABLES vault", "exclude_columns='log.b'"
    feed = tidemark.feed(db, *what)
    for table in ["vault", "log"]:
        db.sql(f"CREATE TABLE {table}2 PARTITION OF {table} FOR VALUES FROM (10) TO (20)")
    db.sql(
        "INSERT INTO vault VALUES (1, 'SECRET'), (11, 'SECRET')",
        "INSERT INTO log VALUES (1, 'open', 'SECRET'), (11, 'open', 'SECRET')",
    )
    assert {row["topic"] for row in feed.catch_up(db)} == {"log"}
    assert feed.stop() == 0
    for table in ["vault1", "vault2", "log1", "log2"]:
        db.sql(f"ALTER TABLE {table[:-1]} DETACH PARTITION {table}")
        db.sql(f"ALTER TABLE {table} RENAME a TO c", f"ALTER TABLE {table} RENAME b TO a")
    feed = tidemark.feed(db, *what)
    rows = {row["topic"]: row["after"] for row in feed.catch_up(db) if "after" in row}
    assert rows == {"log1": {"k": 1, "c": "open"}, "log2": {"k": 11, "c": "open"}}


def test_a_replay_holds_back_the_columns_that_have_the_names_today(shop):
    Feed(shop, "staff").settle()
    cursor = shop.db.now()
    shop.db.sql("UPDATE staff SET name = 'Ann' WHERE id = 1", *swap("staff", "name", "password"))
    feed = Feed(shop, "staff (id, password)", f"cursor='{cursor}'")
    assert held(feed, "staff") == [{"id": 1, "name": "Ann"}]


def test_a_hashed_key_is_hashed_in_keys_headers_and_old_rows(db15, tidemark, kafka):
    db15.sql(
        "CREATE TABLE t (mail text PRIMARY KEY, pin text); ALTER TABLE t REPLICA IDENTITY FULL"
    )
    output = KafkaOutput(kafka, "public.t")
    rules = f"hash_columns='t.mail', {HASH_KEY}, exclude_columns='t.pin', envelope=debezium"
    statement = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH {rules}"
    feed = tidemark.start("run", db15.uri, statement).started()
    db15.sql("INSERT INTO t VALUES ('SECRET1', 'SECRET')", "UPDATE t SET mail = 'SECRET2'")
    feed.wait_until(lambda: len(output.records()) == 4, "the messages")
    messages = [message for part in output.messages().values() for message in part]
    assert b"SECRET" not in b"".join(m.key() + (m.value() or b"") for m in messages)
    headers = {name: json.loads(value) for m in messages for name, value in m.headers() or []}
    assert headers == {
        "__debezium.newkey": {"mail": hashed("SECRET2")},
        "__debezium.oldkey": {"mail": hashed("SECRET1")},
    }


@pytest.mark.parametrize(
    ("target", "options", "key"),
    [
        ("t", f"hash_columns='t.k', {HASH_KEY}", hashed("open")),
        ("t WHERE (k = 'open')", "", "open"),
    ],
)
def test_a_partitions_bounds_do_not_give_a_key_away(db15, tidemark, target, options, key):
    db15.sql(
        "CREATE TABLE t (k text PRIMARY KEY) PARTITION BY LIST (k)",
        "CREATE TABLE a PARTITION OF t FOR VALUES IN ('SECRET')",
        "CREATE TABLE b PARTITION OF t FOR VALUES IN ('open')",
        "INSERT INTO t VALUES ('SECRET'), ('open')",
    )
    feed = tidemark.feed(db15, target, options)
    feed.catch_up(db15)
    db15.sql("DROP TABLE a")
    truncate, row = feed.catch_up(db15)[-2:]
    assert (truncate["truncate"], row["key"]) == ({"table": "t"}, [key])


def test_bounds_on_a_plain_part_of_a_hashed_key_are_sent(db15, tidemark):
    db15.sql(
        "CREATE TABLE t (who text, day int, PRIMARY KEY (who, day)) PARTITION BY RANGE (day)",
        "CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20)",
    )
    feed = tidemark.feed(db15, "t", f"hash_columns='t.who', {HASH_KEY}")
    feed.catch_up(db15)
    db15.sql("DROP TABLE a")
    assert feed.catch_up(db15)[-1]["drop"]["bounds"] == [
        {"column": "day", "key": 1, "from": 0, "to": 10}
    ]


def test_a_mirror_loses_a_partition_whose_bounds_are_hidden(db15, target, tidemark):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY) PARTITION BY RANGE (k)",
        "CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20)",
        "INSERT INTO t VALUES (1), (11), (12)",
    )
    what = "t WHERE (k <> 12)", f"resolved='20ms', hash_columns='t.k', {HASH_KEY}"
    Mirror(db15, target, tidemark).start(*what).catch_up().do("DROP TABLE a")
    assert target.sql("SELECT * FROM t") == [(hashed(11),)]


def test_a_partition_that_has_left_keeps_its_last_changes_after_a_new_column(db15, tidemark):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY, pin text) PARTITION BY RANGE (k)",
        "CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20)",
    )
    what = "t", "exclude_columns='t.pin'"
    feed = tidemark.feed(db15, *what)
    feed.catch_up(db15)
    assert feed.stop() == 0
    db15.sql("ALTER TABLE t ADD n int", "INSERT INTO t VALUES (1, 'SECRET', 5)", "DROP TABLE a")
    assert tidemark.feed(db15, *what).catch_up(db15)[0]["after"] == {"k": 1, "n": 5}


def test_a_scan_asks_only_for_the_columns_and_rows_that_it_needs(db15, tidemark):
    db15.sql(SHOP, f"ALTER DATABASE {db15.name} SET log_statement = 'all'")
    db15.sql("INSERT INTO orders SELECT i, 2, 'x' FROM generate_series(4, 1000) i")
    target = "orders (id) WHERE (store IN (1, 7) AND id % 2 = 0)"
    scan = tidemark.call("tail", db15.uri, target, "--with", "initial_scan=only")
    assert [row["after"] for row in scan.rows()] == [{"id": 2}]
    assert "scanned 2 rows" in scan.log
    assert 'COPY (SELECT "id", "store", NULL FROM' in (db15.server.directory / "log").read_text()


def test_a_scan_of_the_store_reads_only_the_keys_that_the_filter_can_match(store):
    store.db = store
    store.sql(
        "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t SELECT * FROM generate_series(1, 9000)"
    )
    feed = Feed(store, "t WHERE (k IN (5, 7000) OR k > 8999)")
    assert feed.keys() == [5, 7000, 9000]


@pytest.mark.parametrize(
    "condition",
    [
        "n IN (1, 3) AND s <> 'b'",
        "n >= 2.5 OR s IS NULL",
        "NOT (n = 2) AND flag",
        "NOT flag OR d < '2020-01-02'",
        "mood = 'sad' OR mood = 'unknown'",
        "s = 'it''s \\' OR s = 'é'",
        "n = 99999999999 OR at > '2020-01-01 12:00+05'",
        "1 < n AND s NOT IN ('a', 'b')",
    ],
)
def test_a_scan_finds_the_rows_that_postgres_does(db15, tidemark, condition):
    db15.sql(
        """CREATE TYPE mood AS ENUM ('sad', 'glad', 'unknown');
        CREATE TABLE t (k serial PRIMARY KEY, n smallint, s varchar(9), flag bool, d date,
          at timestamptz, mood mood);
        INSERT INTO t (n, s, flag, d, at, mood)
          SELECT n, s, flag, date '2020-01-01' + n,
            '2020-01-01 06:00Z'::timestamptz + n * interval '1h',
            CASE WHEN flag THEN 'sad' ELSE 'glad' END::mood
          FROM unnest(ARRAY[0, 1, 2, 3, NULL]) n, unnest(ARRAY['a', 'b', 'é', 'it''s \\', NULL]) s,
            unnest(ARRAY[true, false, NULL]) flag"""
    )
    found = sorted(row["key"][0] for row in tidemark.scan(db15, f"t (k) WHERE ({condition})"))
    assert found == [k for (k,) in db15.sql(f"SELECT k FROM t WHERE {condition} ORDER BY k")]


def test_a_held_large_value_is_neither_fetched_nor_missed(db15, tidemark):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY, n int, big text)",
        "ALTER TABLE t ALTER big SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES (1, 1, repeat('SECRET', 9000))",
    )
    feed = tidemark.feed(db15, "t (k, n)", "unchanged_values='fail'")
    db15.sql("UPDATE t SET n = 2")
    assert [row["after"] for row in feed.catch_up(db15)] == [{"k": 1, "n": 1}, {"k": 1, "n": 2}]


def test_a_mirror_is_the_filtered_and_masked_table(db, target, tidemark):
    db.sql(SHOP, "ALTER TABLE orders REPLICA IDENTITY FULL")
    db.sql(
        "CREATE TABLE docs (k int PRIMARY KEY, big text)",
        "ALTER TABLE docs ALTER big SET STORAGE EXTERNAL",
        "INSERT INTO docs VALUES (1, repeat('a', 9000)), (20, repeat('b', 9000))",
    )
    what = (
        "staff, orders WHERE (store = 1), docs WHERE (k < 10)",
        f"resolved='20ms', {EXCLUDED}, hash_columns='staff.id', {HASH_KEY}",
    )
    mirror = Mirror(db, target, tidemark).start(*what).catch_up()
    mirror.do(
        "UPDATE staff SET id = 7 WHERE id = 1",
        "UPDATE orders SET id = 11, store = 2 WHERE id = 1",
        "UPDATE orders SET id = 12 WHERE id = 2",
        "UPDATE orders SET id = 13, store = 1, item = 'cap' WHERE id = 3",
        "UPDATE docs SET k = CASE k WHEN 1 THEN 30 ELSE 2 END",
    )
    mirror.feed.stop(signal.SIGKILL)
    mirror.start(*what).do("DELETE FROM staff WHERE id = 2")
    assert target.sql("SELECT * FROM staff") == [(hashed(7), "ann", "ann@a")]
    assert target.sql("SELECT * FROM orders ORDER BY 1") == [(12, 1, "ink"), (13, 1, "cap")]
    assert target.sql("SELECT * FROM docs") == [(2, "b" * 9000)]
    assert "password" not in target.value("SELECT m::text FROM tidemark_mirror m")
    assert tidemark.call("verify", *mirror.command(*what)[1:]).lines()[-1].startswith("ok: 4 rows")
    target.sql("INSERT INTO orders VALUES (11, 2, 'pen')")
    assert tidemark.call("verify", *mirror.command(*what)[1:], status=1).lines()[0] == (
        "orders [11]: the mirror has it, and the table does not"
    )


@pytest.mark.parametrize("form", ["json", "avro"])
@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("FOR staff (id, email), orders WHERE (store = 1)", ""),
        ("", " AS SELECT upper(email) AS mail, event_op() AS op FROM staff WHERE id <> 2"),
    ],
)
def test_verify_compares_what_the_rules_let_out(shop, tidemark, head, tail, form):
    output = FileOutput(shop.files / "out")
    options = f"updated, resolved='20ms', format={form}, hash_columns='*.email', {HASH_KEY}"
    statement = f"CREATE CHANGEFEED {head} INTO '{output.uri}' WITH {options}{tail}"
    job = shop.value(statement)
    shop.db.sql("UPDATE orders SET store = 3 - store", "INSERT INTO staff VALUES (3, 'cy', 'c@a')")
    assert tidemark.call("verify", shop.db.uri, statement).lines()[-1].startswith("ok: ")
    shop.sql(f"PAUSE JOB {job}")
    shop.db.sql("UPDATE staff SET name = 'Ann', email = 'a@b' WHERE id = 1")
    finding, _ = tidemark.call("verify", shop.db.uri, statement, "--wait=0", status=1).lines()
    assert finding.startswith("staff ")
    assert finding.endswith(
        f"it differs from the table in the column {'mail' if tail else 'email'}"
    )


def test_the_manuals_example(db15, tidemark):
    db15.sql("CREATE TABLE orders (id int PRIMARY KEY, item text)")
    command, printed = re.findall(
        r"```\w*\n(.*?)```", (ROOT / "docs/reference/rules.md").read_text(), re.S
    )[:2]
    command = command.replace("\\\n", "").replace("postgres://localhost/shop", db15.uri)
    assert tidemark.call(*shlex.split(command)[1:]).output.startswith(printed)


def test_check_prints_what_would_leave(db15, tidemark):
    db15.sql(SHOP, "CREATE TABLE vault (k int PRIMARY KEY)")
    targets = "orders WHERE (id > 1)", "*", "EXCLUDE TABLES vault"
    options = f"--with={EXCLUDED}, hash_columns='*.email, *.item', hash_key=${{KEY}}"
    lines = tidemark.call("check", db15.uri, *targets, options, env={"KEY": KEY}).lines()
    assert lines[:8] == [
        "table public.orders WHERE (id > 1)",
        "  sent: id, store",
        "  hashed: item",
        "table public.staff",
        "  sent: id, name",
        "  hashed: email",
        "  held back: password",
        "table public.vault: held back",
    ]


def test_the_api_says_what_would_leave(shop):
    statement = "CREATE CHANGEFEED FOR staff (id, name) INTO 'null://'"
    assert api(shop, "check", statement)["tables"] == [
        {
            "table": "public.staff",
            "where": "",
            "sent": ["id", "name"],
            "hashed": [],
            "held_back": ["email", "password"],
        }
    ]


def test_masks_hold_in_each_family(store):
    store.db = store
    store.sql(
        "CREATE TABLE t (k int PRIMARY KEY, a text, b text, FAMILY hot (k, a), FAMILY cold (b))",
        "INSERT INTO t VALUES (1, 'SECRET', 'x')",
    )
    options = f"split_column_families, exclude_columns='t.a', hash_columns='t.k, t.b', {HASH_KEY}"
    values = Feed(store, "t", options).settle().values()
    assert sorted(str(value["after"]) for value in values) == [
        str({"b": hashed("x")}),
        str({"k": hashed(1)}),
    ]
    assert [value["key"] for value in values] == [[hashed(1)]] * 2


def test_run_starts_its_hashed_tables_over_under_a_new_key(db15, tidemark):
    db15.sql(SHOP)
    output = FileOutput(tidemark.files)
    options = "updated, resolved='20ms', hash_columns='staff.id', hash_key='${KEY}'"
    statement = f"CREATE CHANGEFEED FOR staff, orders INTO '{output.uri}' WITH {options}"
    for key in ["one", "one", "k" * 100]:
        feed = tidemark.start("run", db15.uri, statement, env={"KEY": key}).started()
        catch_up(feed, db15, output)
        assert feed.stop() == 0
    story = [value.get("key", "truncate") for value in output.values()]
    assert story[5:] == ["truncate", [hashed(1, "k" * 100)], [hashed(2, "k" * 100)]]
    other = statement.replace("staff.id", "staff.email")
    assert "another feed" in tidemark.call("run", db15.uri, other, status=2, env={"KEY": "one"}).log


def test_a_row_that_moves_and_fails_the_filter_leaves_no_old_row_in_a_mirror(
    db15, target, tidemark
):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    options = f"resolved='20ms', dead_letter='file://{tidemark.files}'"
    mirror = Mirror(db15, target, tidemark).start("t WHERE (10 / k > 0)", options).catch_up()
    mirror.do("UPDATE t SET k = 0 WHERE k = 1")
    assert target.sql("TABLE t") == [(2,)]
