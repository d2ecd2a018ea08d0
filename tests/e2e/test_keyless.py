"""Tables without a key, with a deferrable one, or with keys on their partitions alone."""

import signal
import threading
from collections import Counter
from random import Random

import pytest

from jobs import Feed
from mirrors import Mirror, assert_equal
from outputs import FileOutput, KafkaOutput, catch_up
from rig import wait_until

BAG = "CREATE TABLE bag (n int, s text); ALTER TABLE bag REPLICA IDENTITY FULL"


def replay_bag(rows):
    """Fails on a delete of a row that it lacks. A change that has come before is passed by."""
    bag, seen = Counter(), set()
    for row in rows:
        if "truncate" in row:
            bag, seen = Counter(), set()
        elif (row["updated"], row["seq"]) not in seen:
            seen.add((row["updated"], row["seq"]))
            assert row["key"] is None
            for side, step in [("before", -1), ("after", 1)]:
                if row[side]:
                    bag[row[side]["n"], row[side]["s"]] += step
                    assert bag[row[side]["n"], row[side]["s"]] >= 0
    return +bag


def table_of(db):
    return Counter(db.sql("SELECT n, s FROM bag"))


@pytest.mark.sanitized
def test_equal_rows_are_never_merged(db, tidemark):
    db.sql(BAG, "INSERT INTO bag VALUES (1, 'a'), (1, 'a')")
    feed = tidemark.feed(db, "bag")
    feed.catch_up(db)
    db.sql(
        "INSERT INTO bag VALUES (1, 'a'), (2, NULL); "
        "UPDATE bag SET n = n + 1; DELETE FROM bag WHERE n = 3",
        "INSERT INTO bag VALUES (5, repeat(md5('x'), 90000)); UPDATE bag SET n = 6 WHERE n = 5",
    )
    rows = feed.catch_up(db)
    assert (len(rows), replay_bag(rows)) == (11, table_of(db))


@pytest.mark.sanitized
@pytest.mark.parametrize("partitioned", [False, True])
def test_scans_under_writes_and_crashes_double_nothing(db15, tidemark, partitioned):
    db15.sql("CREATE TABLE bag (n int, s text)" + " PARTITION BY HASH (n)" * partitioned)
    for part in range(2 * partitioned):
        db15.sql(
            f"CREATE TABLE bag{part} PARTITION OF bag FOR VALUES WITH (MODULUS 2, REMAINDER {part})"
        )
    for name in ["bag0", "bag1"] if partitioned else ["bag"]:
        db15.sql(f"ALTER TABLE {name} REPLICA IDENTITY FULL")
    db15.sql("INSERT INTO bag SELECT i % 9000, 'a' FROM generate_series(1, 30000) i")
    is_done = threading.Event()

    def write():
        random = Random(1)
        while not is_done.wait(0.01):
            n = random.randrange(9000)
            db15.sql(
                f"UPDATE bag SET s = s || 'b' WHERE n = {n}; "
                f"INSERT INTO bag VALUES ({n}, 'a'); DELETE FROM bag WHERE n = {n + 1}"
            )

    writer = threading.Thread(target=write)
    writer.start()
    try:
        first = tidemark.feed(db15, "bag", "on_truncate=ignore")
        first.wait_until(lambda: '"after"' in first.output, "the scan to begin")
        first.stop(signal.SIGKILL)
        feed = tidemark.feed(db15, "bag", "on_truncate=ignore")
        feed.catch_up(db15)
    finally:
        is_done.set()
        writer.join()
    assert replay_bag(first.rows() + feed.catch_up(db15)) == table_of(db15)


def test_a_backfill_or_a_key_starts_the_table_over(db15, tidemark):
    db15.sql(BAG, "INSERT INTO bag VALUES (1, 'a')")
    feed = tidemark.feed(db15, "bag")
    feed.catch_up(db15)
    db15.sql("ALTER TABLE bag ADD more int DEFAULT 5")
    assert [row.get("after") for row in feed.catch_up(db15)[1:]] == [
        None,
        {"n": 1, "s": "a", "more": 5},
    ]
    db15.sql("ALTER TABLE bag ADD PRIMARY KEY (n)")
    assert [row.get("key") for row in feed.catch_up(db15)[3:]] == [None, [1]]


def test_a_filter_and_a_mask_hold_without_a_key(db15, tidemark):
    db15.sql(
        BAG,
        "ALTER TABLE bag ADD pin text DEFAULT 'SECRET'",
        "INSERT INTO bag VALUES (1, 'a'), (2, 'SECRET')",
    )
    feed = tidemark.feed(db15, "bag (n, s) WHERE (n = 1)")
    feed.catch_up(db15)
    db15.sql("UPDATE bag SET n = 3 - n, s = CASE n WHEN 1 THEN 'SECRET' ELSE 'b' END")
    assert replay_bag(feed.catch_up(db15)) == {(1, "b"): 1}
    assert "SECRET" not in feed.output


@pytest.mark.sanitized
def test_a_mirror_keeps_equal_rows(db, target, tidemark):
    db.sql(BAG, "ALTER TABLE bag ADD j json DEFAULT '{}', ADD d numeric(5, 2) DEFAULT 1")
    db.sql("INSERT INTO bag SELECT i % 3, NULL FROM generate_series(1, 600) i")
    mirror = Mirror(db, target, tidemark).start("bag").catch_up()
    mirror.do(
        "DELETE FROM bag WHERE ctid < '(0,9)'",
        "INSERT INTO bag VALUES (7), (7); UPDATE bag SET s = 'x' WHERE n <> 1",
    )
    assert_equal(db, target, "bag")
    mirror.do("ALTER TABLE bag ADD more int DEFAULT 5", "DELETE FROM bag WHERE n = 7")
    assert_equal(db, target, "bag")


def test_kafka_has_null_keys_in_one_partition_and_avro_has_before(db15, tidemark, kafka, registry):
    db15.sql(BAG)
    output = KafkaOutput(kafka, "bag")
    options = f"format=avro, confluent_schema_registry='{registry.url}'"
    options += f", avro_schema_prefix='{output.prefix}'"
    feed = tidemark.start(
        "run", db15.uri, f"CREATE CHANGEFEED FOR bag INTO '{output.uri}' WITH {options}"
    ).started()
    db15.sql("INSERT INTO bag SELECT generate_series(1, 50)")
    first = (output.topics[0], 0)
    feed.wait_until(lambda: len(output.messages()[first]) == 50, "the rows")
    assert {message.key() for message in output.messages()[first]} == {None}
    assert (
        '"before"' in registry.call(f"/subjects/{output.topics[0]}-value/versions/latest")["schema"]
    )


@pytest.mark.parametrize("envelope", ["bare", "row", "key_only", "debezium_flat"])
def test_an_envelope_with_no_old_row_refuses_by_name(db15, tidemark, envelope):
    db15.sql(BAG)
    log = tidemark.call(
        "run", db15.uri, f"CREATE CHANGEFEED FOR bag WITH envelope={envelope}", status=2
    ).log
    assert f"public.bag has no primary key, which envelope={envelope} needs" in log


def test_the_inserts_of_any_table_are_followed_and_its_updates_still_work(db, own_store, tidemark):
    db.sql(
        "CREATE TABLE bag (n int, s text); CREATE TABLE t (k int PRIMARY KEY); "
        "INSERT INTO bag VALUES (1, 'a')"
    )
    assert "keyless='inserts'" in tidemark.call("tail", db.uri, "bag", status=2).log
    server = own_store(db.uri)
    server.wait_until = wait_until
    other = server.value("CREATE CHANGEFEED FOR t INTO 'null://'")
    output = FileOutput(server.files / "out")
    job = server.value(
        f"CREATE CHANGEFEED FOR * INTO '{output.uri}' "
        "WITH updated, resolved='20ms', keyless=inserts"
    )
    catch_up(server, db, output)
    db.sql(
        "INSERT INTO bag VALUES (1, 'a'), (2, 'b')",
        "UPDATE bag SET s = 'c'",
        "DELETE FROM bag WHERE n = 1",
    )
    catch_up(server, db, output)
    assert replay_bag(output.values()) == {(1, "a"): 2, (2, "b"): 1}
    db.sql("ALTER TABLE bag ADD PRIMARY KEY (n)")
    catch_up(server, db, output)
    db.sql("UPDATE bag SET s = 'd'")
    catch_up(server, db, output)
    assert output.values()[-1]["after"] == {"n": 2, "s": "d"}
    server.sql(f"CANCEL JOB {job}", f"CANCEL JOB {other}")
    server.wait_until(db.is_untouched, "the publications to go")


@pytest.mark.sanitized
@pytest.mark.parametrize("options", ["diff", "changes=each"])
def test_a_replay_of_a_deferrable_key_equals_the_table(db15, target, tidemark, own_store, options):
    """Case D4."""
    db15.sql("CREATE TABLE t (k int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, s text)")
    assert "REPLICA IDENTITY FULL" in tidemark.call("tail", db15.uri, "t", status=2).log
    db15.sql(
        "ALTER TABLE t REPLICA IDENTITY FULL",
        "INSERT INTO t SELECT k, 's' || k FROM generate_series(1, 9) k",
    )
    feed = tidemark.feed(db15, "t", options)
    own_store(db15.uri).sql(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'")
    random = Random(1)
    for _ in range(30):
        k = random.randrange(12)
        steps = [
            "UPDATE t SET k = k + 1",
            "UPDATE t SET k = 12 - k",
            f"INSERT INTO t VALUES ({k}, 'twin'); DELETE FROM t WHERE s = 'twin'",
            f"INSERT INTO t VALUES ({k}, 'new'); DELETE FROM t WHERE k = {k} AND s <> 'new'; "
            "UPDATE t SET s = 'n' WHERE s = 'new'",
            f"DELETE FROM t WHERE k = {k}",
        ]
        db15.sql("; ".join(random.sample(steps, 3)))
    held = {row["key"][0]: row["after"] for row in feed.catch_up(db15)}
    assert sorted((row["k"], row["s"]) for row in held.values() if row) == db15.sql(
        "SELECT * FROM t ORDER BY k"
    )
    Mirror(db15, target, tidemark).catch_up()
    assert_equal(db15, target, "t")


def test_partitions_lend_their_key_to_a_table_that_has_none(db, tidemark):
    """Case D5."""
    db.sql(
        "CREATE TABLE t (id int, day int, n int) PARTITION BY RANGE (day)",
        "CREATE TABLE a PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE b PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (10) TO (20)",
        "INSERT INTO t VALUES (1, 1)",
    )
    feed = tidemark.feed(db, "t")
    db.sql("INSERT INTO t VALUES (1, 11)")
    assert [(row["topic"], row["key"]) for row in feed.catch_up(db)] == [
        ("t", [1, 1]),
        ("t", [1, 11]),
    ]
    assert "ALTER TABLE public.a REPLICA IDENTITY FULL" in feed.log
    db.sql("UPDATE t SET day = 2 WHERE day = 1")
    feed.wait_for_log("will start over")
    db.sql("ALTER TABLE a REPLICA IDENTITY FULL; ALTER TABLE b REPLICA IDENTITY FULL")
    assert "truncate" in feed.catch_up(db)[2]
    db.sql("UPDATE t SET day = 12 WHERE day = 11", "DELETE FROM t WHERE day = 2")
    assert [(row["key"], bool(row["after"])) for row in feed.catch_up(db)[5:]] == [
        ([1, 11], False),
        ([1, 12], True),
        ([1, 2], False),
    ]


@pytest.mark.parametrize("how", ["altered", "renamed"])
def test_a_table_that_comes_back_is_not_doubled(db15, own_store, how):
    db15.sql("CREATE TABLE b0 (k int PRIMARY KEY)", BAG, "INSERT INTO bag VALUES (1, 'a')")
    server = own_store(db15.uri)
    server.db = db15
    feed = Feed(server, "b0, bag" if how == "altered" else "b*", "on_drop=ignore")
    feed.settle()
    if how == "altered":
        feed.do("PAUSE").alter("DROP bag")
        feed.alter("ADD bag WITH initial_scan")
        feed.do("RESUME")
    else:
        db15.sql("ALTER TABLE bag RENAME TO away")
        feed.settle()
        db15.sql("ALTER TABLE away RENAME TO bag")
    assert replay_bag(feed.settle().values()) == {(1, "a"): 1}


def test_a_mirror_keeps_the_default_partitions_rows_at_a_drop(db15, target, tidemark):
    for db in db15, target:
        db.sql(
            "CREATE TABLE bag (n int, s text) PARTITION BY RANGE (n)",
            "CREATE TABLE low PARTITION OF bag FOR VALUES FROM (0) TO (10)",
            "CREATE TABLE rest PARTITION OF bag DEFAULT",
            *(f"ALTER TABLE {name} REPLICA IDENTITY FULL" for name in ["bag", "low", "rest"]),
        )
    mirror = Mirror(db15, target, tidemark).start("bag", "resolved='20ms', on_drop=emit")
    mirror.do("INSERT INTO bag VALUES (1)").do("DROP TABLE low; INSERT INTO bag VALUES (2)")
    assert table_of(target) == {(2, None): 1}


def test_a_mirror_uses_an_index_and_keeps_no_rows_that_it_would_double(db15, target, tidemark):
    db15.sql(BAG, "INSERT INTO bag SELECT generate_series(1, 20000)")
    target.sql(BAG, "CREATE INDEX by_n ON bag (n); INSERT INTO bag VALUES (1)")
    keeping = f"CREATE CHANGEFEED FOR bag INTO '{target.uri}?existing_rows=keep'"
    assert "would double" in tidemark.call("run", db15.uri, keeping, status=2).log
    target.sql("TRUNCATE bag")
    mirror = Mirror(db15, target, tidemark).start("bag").catch_up()
    mirror.do("DELETE FROM bag WHERE n > 19980").feed.stop()
    assert table_of(target) == table_of(db15)
    scans = "SELECT idx_scan >= 20 FROM pg_stat_user_indexes WHERE indexrelname = 'by_n'"
    wait_until(lambda: target.value(scans), "the index's statistics")


def test_a_table_that_is_larger_than_the_disk_budget_names_the_limit(db15, own_store):
    db15.sql("CREATE TABLE b0 (k int PRIMARY KEY)")
    server = own_store(db15.uri, "--max-memory=8MB", "--max-disk=8MB")
    server.db = db15
    feed = Feed(server, "b*")
    feed.settle()
    db15.sql(f"{BAG}; INSERT INTO bag SELECT generate_series(1, 30000), repeat('x', 1000)")
    wait_until(lambda: "--max-disk" in feed.row()["running_status"], "the trouble")
    db15.sql("INSERT INTO b0 VALUES (1)", "TRUNCATE bag")
    assert feed.keys("b0") == [1]


def test_a_partitions_truncate_among_deferred_twins_loses_no_row(db15, tidemark):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, s text) "
        "PARTITION BY RANGE (k)",
        "CREATE TABLE a PARTITION OF t FOR VALUES FROM (10) TO (20)",
        "CREATE TABLE b PARTITION OF t FOR VALUES FROM (0) TO (10)",
        *(f"ALTER TABLE {name} REPLICA IDENTITY FULL" for name in "tab"),
        "INSERT INTO t VALUES (1, 'old')",
    )
    feed = tidemark.feed(db15, "t")
    feed.catch_up(db15)
    db15.sql("INSERT INTO t VALUES (1, 'new'); TRUNCATE a; DELETE FROM t WHERE s = 'old'")
    assert feed.catch_up(db15)[-1]["after"] == {"k": 1, "s": "new"}


def test_a_scan_keeps_a_row_whose_deferred_changes_cancel_out(db15, tidemark):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY DEFERRABLE, s text)",
        "ALTER TABLE t REPLICA IDENTITY FULL",
        "INSERT INTO t SELECT generate_series(1, 2000)",
    )
    feed = tidemark.feed(db15, "t", "no_initial_scan")
    db15.sql("ALTER TABLE t ADD n int DEFAULT 1")
    feed.wait_until(
        lambda: db15.sql("UPDATE t SET s = s WHERE k < 50") or "scanned" in feed.log, "the scan"
    )
    assert len({row["key"][0] for row in feed.catch_up(db15)}) == 2000


def test_a_dead_letter_has_a_null_key(db15, tidemark):
    db15.sql(BAG, "ALTER TABLE bag ADD a int[]", "INSERT INTO bag VALUES (1, 'a', '{{1}}')")
    letters = FileOutput(tidemark.files)
    options = f"envelope=debezium, connect_schemas, dead_letter='{letters.uri}'"
    tidemark.feed(db15, "bag", options).catch_up(db15)
    assert [letter["key"] for letter in letters.values()] == [None]
