"""Databases, schemas and patterns as targets, and the tables that come and go under them."""

import threading

import pytest

from harness import afters
from jobs import Feed, refusal
from mirrors import Mirror
from rig import wait_until


def create(*names):
    return [f"CREATE TABLE {n}(k int PRIMARY KEY); INSERT INTO {n} VALUES (1)" for n in names]


def topics(rows):
    return sorted(row["topic"] for row in rows)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (["DATABASE", "{db}"], ["order_a", "order_b", "other", "sales.a", "sales.order_c"]),
        (["FOR DATABASE {db} EXCLUDE TABLES order_*, sales.a"], ["other", "sales.order_c"]),
        (["DATABASE {db}", "INCLUDE TABLES other, sales.a, later"], ["other", "sales.a"]),
        (["SCHEMA", "sales", "EXCLUDE", "TABLES", "a"], ["sales.order_c"]),
        (["sales.*", "other"], ["other", "sales.a", "sales.order_c"]),
        (["order_*", "order_a"], ["order_a", "order_b"]),
        (["*.order_*", "EXCLUDE TABLES order_b"], ["order_a", "sales.order_c"]),
    ],
)
def test_tail_and_check_take_patterns(db15, tidemark, targets, expected):
    db15.sql(
        "CREATE SCHEMA sales", *create("order_a", "order_b", "other", "sales.a", "sales.order_c")
    )
    targets = [target.format(db=db15.name) for target in targets]
    assert topics(tidemark.scan(db15, *targets)) == expected
    assert "ok: nothing stands" in tidemark.call("check", db15.uri, *targets).output


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ("DATABASE other", "a feed reads only one"),
        ("SCHEMA sales", "the schema sales does not exist"),
        ("t FAMILY f", "embedded store only"),
        ("t*, t_a", "named twice"),
    ],
)
def test_refused_targets(db15, tidemark, targets, message):
    db15.sql(
        "CREATE TABLE t(k int PRIMARY KEY) PARTITION BY RANGE (k)",
        "CREATE TABLE t_a PARTITION OF t DEFAULT",
    )
    assert message in tidemark.call("tail", db15.uri, targets, status=2).log
    assert db15.is_untouched()


def test_a_table_joins_when_it_is_created_or_renamed_and_leaves_with_its_name(serve):
    server = serve()
    server.db.sql(*create("order_a", "staged"))
    feed = Feed(server, "order_* EXCLUDE TABLES order_secret")
    for statement in [
        *create("order_b", "order_secret"),
        "ALTER TABLE staged RENAME TO order_c",
        "INSERT INTO order_c VALUES (2)",
        "ALTER TABLE order_a RENAME TO archive",
        "INSERT INTO archive VALUES (3); ALTER TABLE order_b RENAME TO order_d",
    ]:
        server.db.sql(statement)
        story = feed.story()
    assert story == [
        ("order_a", {"k": 1}),
        ("order_b", {"k": 1}),
        ("order_c", {"k": 1}),
        ("order_c", {"k": 2}),
        ("order_a", "drop"),
        ("order_b", "drop"),
        ("order_d", {"k": 1}),
    ]
    names = sorted(name.split(".")[-1] for name in feed.row()["full_table_names"])
    assert names == ["order_c", "order_d"]
    if server.has_slots:
        published = server.db.sql("SELECT tablename FROM pg_publication_tables ORDER BY 1")
        assert published == [("order_c",), ("order_d",)]


def test_tail_follows_a_new_table_with_no_resolved_timestamps(db, tidemark):
    tail = tidemark.start("tail", db.uri, "SCHEMA public").started()
    assert "no table matches" in tail.log
    db.sql(*create("t"))
    assert afters(tail.wait_for_rows(1)) == [{"k": 1}]


def test_a_table_that_is_written_while_it_joins_loses_no_row(db, tidemark):
    feed = tidemark.feed(db, "t*")
    done = threading.Event()

    def write():
        with db.connect() as connection:
            connection.execute("CREATE TABLE t(k serial PRIMARY KEY, n int DEFAULT 0)")
            while not done.is_set():
                connection.execute("INSERT INTO t DEFAULT VALUES")
                connection.execute("DELETE FROM t WHERE k % 7 = 0; UPDATE t SET n = k WHERE n = 0")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        feed.wait_for_log("scanned")
        feed.catch_up(db)
    finally:
        done.set()
        writer.join()
    copy = {tuple(row["key"]): row["after"] for row in feed.catch_up(db)}
    assert {key: row for key, row in copy.items() if row} == db.table("t", "k")


def test_a_keyless_table_is_skipped_and_reported_until_it_has_a_key(db, tidemark, own_store):
    db.sql("CREATE TABLE old(s text); INSERT INTO old VALUES ('x')", *create("t"))
    checked = tidemark.call("check", db.uri, "SCHEMA public").output
    assert "warning: a table is skipped: public.old has no primary key" in checked
    server = own_store(db.uri)
    server.db = db
    feed = Feed(server, f"DATABASE {db.name}")
    db.sql("CREATE TABLE new(k int); INSERT INTO new VALUES (1)")
    assert feed.story() == [("t", {"k": 1})]
    assert "public.new has no primary key" in feed.row()["running_status"]
    assert server.log.count("public.old has no primary key") == 1
    db.sql("UPDATE old SET s = 'y'; UPDATE new SET k = 2; DELETE FROM old")
    db.sql("ALTER TABLE new ADD PRIMARY KEY (k); DROP TABLE old")
    assert feed.story() == [("t", {"k": 1}), ("new", {"k": 2})]
    assert "warning" not in feed.row()["running_status"]


def test_a_pattern_does_not_skip_what_only_rights_keep_from_it(db15, tidemark):
    db15.sql(*create("t"))
    role, uri = db15.add_role("REPLICATION")
    db15.sql(f"GRANT CREATE ON DATABASE {db15.name} TO {role}")
    assert "does not own public.t" in tidemark.call("tail", uri, "t*", status=2).log


def test_a_pattern_takes_what_a_ready_made_publication_has(db, tidemark):
    db.sql(*create("a", "b"), "CREATE PUBLICATION chosen FOR TABLE a")
    feed = tidemark.feed(db, "SCHEMA public", "publication=chosen")
    assert topics(feed.catch_up(db)) == ["a"]
    assert "public.b is not in the publication" in feed.log
    db.sql("ALTER PUBLICATION chosen ADD TABLE b")
    assert topics(feed.catch_up(db)) == ["a", "b"]


def test_a_locked_newcomer_holds_resolved_back_and_not_the_rows(db15, tidemark):
    db15.sql(*create("staged", "t_a"))
    tidemark.feed(db15, "t*").kill()
    db15.sql("ALTER TABLE staged RENAME TO t_b")
    renamed = db15.now()
    with db15.connect() as connection, connection.transaction():
        connection.execute("LOCK t_b IN SHARE MODE")
        feed = tidemark.feed(db15, "t*").wait_for_log("cannot be published yet")
        db15.sql("INSERT INTO t_a VALUES (2)")
        feed.wait_until(lambda: {"k": 2} in afters(feed.rows()), "the row")
        assert tidemark.record()["checkpoint"]["frontier"]["wall_nanos"] < renamed
    assert topics(feed.catch_up(db15))[-1] == "t_b"


def test_a_table_that_becomes_a_partition_moves_to_its_parent_and_back(db, tidemark):
    db.sql("CREATE TABLE p(k int PRIMARY KEY) PARTITION BY RANGE (k)", *create("part"))
    feed = tidemark.feed(db, "SCHEMA public")
    for statement in ["SELECT", "ALTER TABLE p ATTACH PARTITION part DEFAULT"]:
        db.sql(statement)
        feed.catch_up(db)
    db.sql("ALTER TABLE p DETACH PARTITION part")
    assert [row.get("drop") or row["topic"] for row in feed.catch_up(db)] == [
        "part",
        {"table": "part"},
        "p",
        {"bounds": [{"outside": []}], "partition": "part", "table": "p"},
        "part",
    ]


def test_alter_narrows_and_widens_a_pattern(serve):
    server = serve()
    server.db.sql(*create("t_a", "t_b", "other"))
    feed = Feed(server, "t_*")
    feed.catch_up()
    ((_, description),) = feed.do("PAUSE").alter("DROP t_b ADD other WITH initial_scan='yes'")
    assert "TABLE t_*, TABLE " in description
    assert ".public.other EXCLUDE TABLES " in description
    feed.do("RESUME")
    server.db.sql("ALTER TABLE t_b ADD n int; INSERT INTO t_b VALUES (2)", *create("t_c"))
    assert [feed.keys(name) for name in ("t_b", "t_c", "other")] == [[1], [1], [1]]
    feed.do("PAUSE").alter("ADD t_b WITH initial_scan='yes'")
    assert feed.do("RESUME").keys("t_b") == [1, 2]


def test_the_store_has_one_database_and_one_schema(store):
    store.sql(*create("t"))
    for targets in ("DATABASE shop", "SCHEMA sales", "sales.t*"):
        assert "tidemark.public" in refusal(
            store, f"CREATE CHANGEFEED FOR {targets} INTO 'null://'"
        )
    rows = store.sql("CREATE CHANGEFEED FOR DATABASE tidemark WITH initial_scan='only'")
    assert rows == [("t", b"[1]", b'{"after": {"k": 1}}')]


def test_a_sinkless_feed_hears_of_a_new_table_at_once(store, tidemark):
    tail = tidemark.start(
        "tail", store.uri, "t*", "--with", "min_checkpoint_frequency=1h"
    ).started()
    store.sql(*create("t"), "TRUNCATE t")
    wait_until(lambda: len(tail.rows()) == 2, "both messages")
    assert [row.get("after") or row["truncate"] for row in tail.rows()] == [
        {"k": 1},
        {"table": "t"},
    ]


@pytest.mark.parametrize("mode", ["log", "mirror"])
def test_a_pattern_may_not_come_to_watch_its_own_sink(db15, tidemark, mode):
    statement = (
        f"CREATE CHANGEFEED FOR {'s*' if mode == 'log' else 'x*'} INTO '{db15.uri}?mode={mode}'"
    )
    assert "read back what it writes" in tidemark.call("run", db15.uri, statement, status=2).log


def test_a_renamed_table_can_be_dropped_and_added_under_its_new_name(serve):
    server = serve()
    server.db.sql(*create("a", "b"))
    feed = Feed(server, "a, b")
    feed.catch_up()
    feed.do("PAUSE")
    server.db.sql("ALTER TABLE b RENAME TO z")
    feed.alter("DROP b ADD z WITH initial_scan='yes'")
    feed.do("RESUME").catch_up()
    server.db.sql(*create("b"))
    feed.catch_up()
    server.db.sql("INSERT INTO z VALUES (2)")
    assert feed.story()[2:] == [("z", {"k": 1}), ("z", {"k": 2})]


def test_alter_excludes_a_table_that_has_not_joined_yet(serve):
    server = serve()
    feed = Feed(server, "a*").do("PAUSE")
    assert "no table matches" in server.log
    server.db.sql(*create("a1", "a2"))
    assert "does not name one of" in refusal(server, f"ALTER CHANGEFEED {feed.id} DROP b")
    feed.alter("DROP a1")
    assert feed.do("RESUME").story() == [("a2", {"k": 1})]


def test_a_mirrors_checkpoints_are_not_mirrored(db15, target, tidemark):
    db15.sql(*create("tidemark_mirror"))
    assert "EXCLUDE TABLES" in Mirror(db15, target, tidemark).refusal("SCHEMA public")
