"""Truncates and drops, from both sources and in every format and sink."""

import re

import pytest

from harness import afters, parse
from jobs import Feed
from mirrors import Mirror, assert_equal
from outputs import DATA_FILE, FileOutput, KafkaOutput, catch_up
from receiver import Answer, Receiver
from rig import wait_until
from sink_outputs import AvroKafkaOutput, LogOutput, S3Output, WebhookOutput, avro_file
from validator import Notice, Resolved, first_deliveries, replay

TABLE = "CREATE TABLE t(k int PRIMARY KEY)"
PARTITIONED = f"""{TABLE} PARTITION BY RANGE (k);
    CREATE TABLE t_a PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE t_b PARTITION OF t DEFAULT"""
BOUNDS_A = [{"column": "k", "from": 0, "key": 0, "to": 10}]
T_A = {"bounds": BOUNDS_A, "partition": "t_a", "table": "t"}
T_B = {"bounds": [{"outside": [BOUNDS_A]}], "partition": "t_b", "table": "t"}
TS = r'"\d{19}\.\d{10}"'


def test_a_truncate_comes_in_order_and_cancels_its_own_transactions_rows(serve):
    server = serve()
    server.db.sql(TABLE, "CREATE TABLE u(k int PRIMARY KEY)")
    feed = Feed(server, "t, u")
    feed.settle()
    server.db.sql(
        "INSERT INTO t VALUES (1)",
        "INSERT INTO t VALUES (2); INSERT INTO u VALUES (9); TRUNCATE t; INSERT INTO t VALUES (3); "
        "TRUNCATE t; INSERT INTO t VALUES (1)",
    )
    assert [what for topic, what in feed.story() if topic == "t"] == [
        {"k": 1},
        "truncate",
        {"k": 1},
    ]
    assert feed.keys("u") == [9]
    assert len({event.updated for event in feed.catch_up()[1:]}) == 1


@pytest.mark.parametrize("word", ["truncate", "drop"])
def test_ignore_passes_it_by_and_fail_stops_before_it(serve, word):
    server = serve()
    server.db.sql(TABLE)
    ignoring, failing = (Feed(server, "t", f"on_{word}='{how}'") for how in ("ignore", "fail"))
    # A first scan that the truncate overtook would send the later row too.
    ignoring.settle()
    failing.settle()
    server.db.sql("INSERT INTO t VALUES (1)", f"{word} TABLE t")
    server.db.sql(*([TABLE] if word == "drop" else []), "INSERT INTO t VALUES (2)")
    assert ignoring.story() == [("t", {"k": 1}), ("t", {"k": 2})]
    for _ in range(2):
        failing.wait(status="failed", error=f"resume with on_{word}='emit' or 'ignore'")
        assert afters(failing.output.values()) == [{"k": 1}]
        failing.do("RESUME")
    failing.wait(status="failed")
    failing.alter(f"UNSET on_{word}")
    assert failing.do("RESUME").story() == [("t", {"k": 1}), ("t", word), ("t", {"k": 2})]


SWAPS = {
    "drop": ["DROP TABLE t; ALTER TABLE shadow RENAME TO t"],
    "rename": ["ALTER TABLE t RENAME TO old; ALTER TABLE shadow RENAME TO t", "DROP TABLE old"],
    "steps": ["DROP TABLE t", "ALTER TABLE shadow RENAME TO t"],
}


@pytest.mark.parametrize("swap", SWAPS)
def test_a_swapped_table_is_followed(serve, target, swap):
    server = serve()
    db = server.db
    db.sql("CREATE TABLE t(k int PRIMARY KEY, gone int); INSERT INTO t VALUES (1, 1), (2, 2)")
    feed = Feed(server)
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'")
    db.sql("CREATE TABLE shadow(k bigint PRIMARY KEY, s text); INSERT INTO shadow VALUES (2, 'b')")
    for statement in SWAPS[swap]:
        feed.catch_up()
        db.sql(statement)
    feed.catch_up()
    db.sql("INSERT INTO t VALUES (3, 'c')")
    assert feed.story()[2:] == [("t", "drop"), ("t", {"k": 2, "s": "b"}), ("t", {"k": 3, "s": "c"})]
    versions = [int(DATA_FILE.fullmatch(p.name)["schema"], 16) for p in feed.output.data_files()]
    assert versions == sorted(versions)
    assert versions[0] < versions[-1]
    Mirror(db, target, None).catch_up()
    assert target.sql("SELECT * FROM t ORDER BY k") == [(2, "b"), (3, "c")]


def test_a_feed_whose_table_is_gone_says_so_through_a_restart(serve):
    server = serve()
    server.db.sql(TABLE)
    feed = Feed(server)
    server.db.sql("DROP TABLE t")
    feed.wait(status="running", running_status="t is gone")
    feed.catch_up()
    server.crash_and_restart()
    assert feed.wait(status="running", running_status="t is gone")["full_table_names"] == []
    server.db.sql(f"{TABLE}; INSERT INTO t VALUES (1)")
    assert feed.story() == [("t", "drop"), ("t", {"k": 1})]
    assert "warning" not in feed.row()["running_status"]


def test_a_replay_finds_a_drop_in_the_same_place(db, tidemark):
    db.sql(TABLE)
    output = WebhookOutput()
    is_refusing = [True]

    def respond(request):
        output(request)
        return Answer(503 if is_refusing[0] and b'"drop"' in request.body else 200)

    def drops():
        return [value["updated"] for value in output.values() if "drop" in value]

    with Receiver(respond) as receiver:
        statement = f"CREATE CHANGEFEED FOR t INTO 'webhook-{receiver.url}' WITH resolved='20ms'"
        feed = tidemark.start("run", db.uri, statement).started()
        db.sql("DROP TABLE t")
        feed.wait_until(drops, "the drop")
        feed.kill()
        count, is_refusing[0] = len(drops()), False
        catch_up(tidemark.start("run", db.uri, statement).started(), db, output)
    assert len(drops()) > count
    assert len(set(drops())) == 1


def test_a_keyless_successor_is_waited_for_until_it_has_a_key(db, tidemark):
    db.sql(TABLE)
    feed = tidemark.feed(db, "t")
    db.sql("DROP TABLE t; CREATE TABLE t(k int); INSERT INTO t VALUES (1)")
    feed.wait_for_log("ADD PRIMARY KEY")
    db.sql("UPDATE t SET k = 2; ALTER TABLE t ADD PRIMARY KEY (k)")
    rows = feed.catch_up(db)
    assert [row.get("drop") or row["after"] for row in rows] == [{"table": "t"}, {"k": 2}]


@pytest.mark.parametrize("envelope", ["wrapped", "bare", "row", "key_only", "enriched"])
def test_the_json_envelopes_share_one_message(db15, tidemark, envelope):
    db15.sql(TABLE)
    tail = tidemark.start("tail", db15.uri, "t", "--with", f"envelope={envelope}").started()
    db15.sql("TRUNCATE t", "DROP TABLE t")
    tail.wait_for_rows(2)
    for word, line in zip(["truncate", "drop"], tail.lines(), strict=True):
        assert re.fullmatch(rf'{{"{word}": {{"table": "t"}}, "updated": {TS}}}', line)


def test_the_debezium_envelope_has_its_own(db15, tidemark, kafka):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "public.t")
    statement = (
        f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH envelope=debezium, resolved='20ms'"
    )
    feed = tidemark.start("run", db15.uri, statement).started()
    db15.sql("TRUNCATE t", "DROP TABLE t")

    def notices():
        every = output.messages().values()
        found = [[m for m in messages if b'"op"' in m.value()] for messages in every]
        return all(len(messages) == 2 for messages in found) and found

    for messages in feed.wait_until(notices, "both on every partition"):
        assert [message.key() for message in messages] == [None, None]
        values = [parse(message.value()) for message in messages]
        assert [(v["op"], v["source"]["table"], v.get("dropped")) for v in values] == [
            ("t", "t", None),
            ("t", "t", True),
        ]


@pytest.mark.parametrize("sink", ["kafka", "avro", "webhook", "s3", "log"])
def test_every_partition_of_every_sink_gets_them_in_order(serve, request, tmp_path, sink):
    server = serve()
    db, get, options = server.db, request.getfixturevalue, ""
    db.sql(TABLE)
    webhook = WebhookOutput()
    with Receiver(webhook) as receiver:
        webhook.uri = f"webhook-{receiver.url}"
        output = {
            "kafka": lambda: KafkaOutput(get("kafka"), "t", "t2"),
            "avro": lambda: AvroKafkaOutput(get("kafka"), get("registry"), "t", "t2"),
            "webhook": lambda: webhook,
            "s3": lambda: S3Output(get("minio"), tmp_path / "copy"),
            "log": lambda: LogOutput(get("target")),
        }[sink]()
        if sink == "avro":
            registry = get("registry")
            options = f", {output.options}, confluent_schema_registry='{registry.url}'"
        job = server.value(
            f"CREATE CHANGEFEED FOR t* INTO '{output.uri}' WITH updated, resolved='50ms'{options}"
        )

        def fill(table, first):
            return f"INSERT INTO {table} SELECT i FROM generate_series({first}, {first + 199}) i"

        def catch_up_with(*statements):
            db.sql(*statements)
            now = db.now()
            wait_until(lambda: (server.job(job)["high_water_timestamp"] or 0) >= now, "the job")
            wait_until(lambda: output.resolved() >= now, "the sink")

        catch_up_with(
            "CREATE TABLE t2(k int PRIMARY KEY)", fill("t", 0), "TRUNCATE t", fill("t", 100)
        )
        catch_up_with(f"DROP TABLE t; {TABLE}", fill("t", 200), fill("t2", 0))
    partitions = output.partitions()
    copy = {"t": {}, "t2": {}}
    for events in partitions:
        first = first_deliveries(events)
        if any(event.topic == "t" for event in first):
            assert [event.kind for event in first if isinstance(event, Notice)] == [
                "truncate",
                "drop",
            ]
        assert isinstance(events[-1], Resolved)
        for topic, rows in replay(events).items():
            copy[topic] |= rows
    assert sorted(copy["t"]) == [(key,) for key in range(200, 400)]
    assert len(copy["t2"]) == 200


def test_an_avro_file_of_its_own_holds_one(db15, tidemark):
    db15.sql(TABLE)
    output = FileOutput(tidemark.files)
    statement = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH format=avro, resolved='20ms'"
    feed = tidemark.start("run", db15.uri, statement).wait_for_log("scanned 0 rows")
    db15.sql("INSERT INTO t VALUES (1)", "TRUNCATE t; INSERT INTO t VALUES (2)")
    catch_up(feed, db15, output)
    records = [record for path in output.data_files() for record in avro_file(path)]
    assert [record.get("after") or record["truncate"] for record in records] == [
        {"k": 1},
        {"table": "t", "partition": None},
        {"k": 2},
    ]


def test_a_webhook_that_refuses_one_stops_the_feed(db15, tidemark):
    db15.sql(TABLE)
    with Receiver(lambda request: Answer(400 if b"truncate" in request.body else 200)) as receiver:
        options = f"dead_letter='file://{tidemark.files}'"
        statement = f"CREATE CHANGEFEED FOR t INTO 'webhook-{receiver.url}' WITH {options}"
        feed = tidemark.start("run", db15.uri, statement).started()
        db15.sql("TRUNCATE t")
        assert feed.wait() == 1
    assert "on_truncate='ignore'" in feed.log


def test_one_that_hits_a_single_partition_names_it(db, tidemark):
    db.sql(PARTITIONED)
    feed = tidemark.feed(db, "t")
    db.sql("INSERT INTO t VALUES (1), (11); TRUNCATE t_a; INSERT INTO t VALUES (2)", "TRUNCATE t")
    feed.catch_up(db)
    db.sql("DROP TABLE t_b")
    assert [row.get("truncate") or row.get("drop") or row["key"] for row in feed.catch_up(db)] == [
        [11],
        T_A,
        [2],
        {"table": "t"},
        T_B,
    ]
    assert "drop" in feed.rows()[-1]


def test_a_partition_that_comes_back_is_scanned_again(db, tidemark):
    db.sql(PARTITIONED, "INSERT INTO t VALUES (11)")
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    db.sql(
        "ALTER TABLE t DETACH PARTITION t_b; UPDATE t_b SET k = 12; "
        "ALTER TABLE t ATTACH PARTITION t_b DEFAULT"
    )
    last = feed.catch_up(db)[-2:]
    assert [last[0]["drop"], last[1]["after"]] == [T_B, {"k": 12}]


def test_debezium_cannot_name_a_partition_and_stops_resumably(db15, tidemark):
    db15.sql(PARTITIONED)
    statement = "CREATE CHANGEFEED FOR t WITH envelope=debezium"
    feed = tidemark.start("run", db15.uri, statement).started()
    db15.sql("TRUNCATE t_a", "INSERT INTO t VALUES (1)")
    assert feed.wait() == 1
    assert "resume with on_truncate='ignore'" in feed.log
    feed = tidemark.start("run", db15.uri, f"{statement}, on_truncate='ignore'")
    assert feed.wait_for_rows(1)[0]["value"]["after"] == {"k": 1}


def test_the_mirror_applies_a_truncate_and_keeps_a_dropped_table(db, target, tidemark):
    db.sql(TABLE, "CREATE TABLE child(k int PRIMARY KEY)")
    target.sql(TABLE, "CREATE TABLE child(k int PRIMARY KEY REFERENCES t)")
    mirror = Mirror(db, target, tidemark).start("t, child")
    mirror.do("INSERT INTO t VALUES (1)", "TRUNCATE t, child", "INSERT INTO t VALUES (2)")
    assert target.sql("TABLE t") == [(2,)]
    mirror.do("DROP TABLE t")
    assert target.sql("TABLE t") == [(2,)]
    mirror.feed.kill()
    db.sql(TABLE, "INSERT INTO t VALUES (3)")
    mirror.start("t, child").catch_up()
    assert target.sql("TABLE t") == [(3,)]


def test_the_mirror_empties_a_partition_that_it_has_too(db, target, tidemark):
    db.sql(PARTITIONED, "INSERT INTO t VALUES (1), (11)")
    target.sql(PARTITIONED)
    mirror = Mirror(db, target, tidemark).start("t").catch_up()
    for statement in ["TRUNCATE t_a", "INSERT INTO t VALUES (2)", "DROP TABLE t_b"]:
        mirror.do(statement)
        assert_equal(db, target, "t")


def test_the_mirror_removes_the_rows_of_a_partition_that_it_lacks(db15, target, tidemark):
    db15.sql(PARTITIONED, "INSERT INTO t VALUES (1), (11)")
    mirror = Mirror(db15, target, tidemark).start("t").catch_up()
    mirror.do("TRUNCATE t_a", "INSERT INTO t VALUES (2)")
    assert_equal(db15, target, "t")
    assert "starts over" not in mirror.feed.log


def test_a_mirror_that_ignores_drops_keeps_rows_and_columns_for_a_successor(db15, target, tidemark):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 10)")
    mirror = Mirror(db15, target, tidemark).start("t", "resolved='20ms', on_drop='ignore'")
    mirror.catch_up().do("DROP TABLE t; CREATE TABLE t(k int PRIMARY KEY, z int)")
    mirror.do("INSERT INTO t VALUES (2, 20)")
    assert target.sql("SELECT k, a, z FROM t ORDER BY k") == [(1, 10, None), (2, None, 20)]
