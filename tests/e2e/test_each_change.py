"""changes=each, and what else Debezium's envelopes do that Debezium itself does not show."""

import json
import signal

import pytest

from harness import parse
from jobs import Feed, refusal
from outputs import FileOutput, KafkaOutput, catch_up

TABLE = """CREATE TABLE t (k int PRIMARY KEY, n int, big text);
    ALTER TABLE t ALTER big SET STORAGE EXTERNAL"""
PLACEHOLDER = "__debezium_unavailable_value"


def values(feed, db):
    return [row["value"] for row in feed.catch_up(db) if row.get("value")]


def test_a_row_that_comes_and_goes_in_one_transaction_is_sent(db, tidemark):
    """Case D1."""
    db.sql(TABLE)
    feed = tidemark.feed(db, "t", "envelope=debezium")
    db.sql("BEGIN; INSERT INTO t VALUES (1); DELETE FROM t; COMMIT")
    assert [row["value"] and row["value"]["op"] for row in feed.catch_up(db)] == ["c", "d", None]


def test_seq_orders_the_changes_and_a_truncate_of_one_transaction(db15, tidemark):
    db15.sql(TABLE)
    feed = tidemark.feed(db15, "t", "changes=each")
    feed.catch_up(db15)
    db15.sql(
        "INSERT INTO t VALUES (1, 1); UPDATE t SET n = 2; TRUNCATE t; INSERT INTO t VALUES (1, 3)"
    )
    rows = feed.catch_up(db15)
    assert [(row["seq"], row.get("after", {}).get("n")) for row in rows] == [
        (0, 1),
        (1, 2),
        (2, None),
        (3, 3),
    ]
    assert len({row["updated"] for row in rows}) == 1


def test_no_change_gets_a_large_value_from_later_in_its_transaction(db15, tidemark):
    db15.sql(TABLE, "INSERT INTO t VALUES (1, 0, repeat('a', 9000))")
    feed = tidemark.feed(db15, "t", "envelope=debezium, no_initial_scan")
    db15.sql(
        "UPDATE t SET n = 1; UPDATE t SET big = repeat('b', 9000); "
        "UPDATE t SET n = 2; UPDATE t SET n = 3"
    )
    db15.sql("UPDATE t SET n = 4")
    assert [value["after"]["big"] for value in values(feed, db15)] == [PLACEHOLDER] + [
        "b" * 9000
    ] * 4


def test_a_long_transaction_on_one_row_spills_and_stays_in_order(db15, tidemark):
    db15.sql(TABLE, "INSERT INTO t SELECT k, 0, repeat('a', 3000) FROM generate_series(1, 50) k")
    feed = tidemark.feed(db15, "t", "changes=each, no_initial_scan", "--max-memory=8MB")
    db15.sql("DO $$ BEGIN FOR i IN 1..600 LOOP UPDATE t SET n = i; END LOOP; END $$")
    rows = feed.catch_up(db15)
    assert [row["seq"] for row in rows] == list(range(30000))
    assert [row["after"] for row in rows if row["key"] == [7]][-1] == {
        "k": 7,
        "n": 600,
        "big": "a" * 3000,
    }


@pytest.mark.parametrize(
    "options", ["changes=each", "envelope=debezium, connect_schemas, transaction_topic"]
)
def test_exactly_once_and_verify_hold_for_each_change(db15, tidemark, kafka, options):
    db15.sql(TABLE, "INSERT INTO t SELECT k, 0 FROM generate_series(1, 100) k")
    output = KafkaOutput(kafka, "public.t" if "debezium" in options else "t")
    statement = (
        f"CREATE CHANGEFEED FOR t INTO '{output.uri}' "
        f"WITH updated, resolved='20ms', delivery=exactly_once, {options}"
    )
    feed = tidemark.start("run", db15.uri, statement).started()
    for _ in range(3):
        before = len(output.records())
        db15.sql("DO $$ BEGIN FOR i IN 1..30 LOOP UPDATE t SET n = n + 1; END LOOP; END $$")
        feed.wait_until(lambda before=before: len(output.records()) > before, "some rows")
        feed.stop(signal.SIGKILL)
        feed = tidemark.start("run", db15.uri, statement).started()
    catch_up(feed, db15, output)
    assert len(output.records()) == 100 + 3 * 3000
    assert tidemark.call("verify", db15.uri, statement).lines()[-1].startswith("ok: ")


@pytest.mark.sanitized
@pytest.mark.parametrize("options", ["changes=each", "envelope=debezium"])
def test_verify_follows_each_change_in_avro_files(db15, tidemark, options):
    db15.sql(TABLE, "ALTER TABLE t ADD f float4 DEFAULT 1.5, ADD d numeric DEFAULT 2")
    uri = FileOutput(tidemark.files).uri
    options = f"updated, resolved='20ms', format=avro, {options}"
    statement = f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH {options}"
    feed = tidemark.start("run", db15.uri, statement).started()
    db15.sql(
        "INSERT INTO t VALUES (1, 1); TRUNCATE t; "
        "INSERT INTO t VALUES (2, 1, repeat('a', 9000)), (3, 1, NULL)",
        "UPDATE t SET n = 2; UPDATE t SET n = 3; DELETE FROM t WHERE k = 3",
    )
    assert tidemark.call("verify", db15.uri, statement).lines()[-1].startswith("ok: ")
    assert feed.stop() == 0
    db15.sql("UPDATE t SET n = 2")
    assert (
        "in the column n"
        in tidemark.call("verify", db15.uri, statement, "--wait=0", status=1).output
    )


def test_a_schema_follows_not_null_defaults_and_labels(db15, tidemark):
    db15.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (k int PRIMARY KEY, m mood NOT NULL)")
    options = "envelope=debezium, connect_schemas, schema_change_policy=nobackfill"
    feed = tidemark.feed(db15, "t", options)
    db15.sql("INSERT INTO t VALUES (1, 'ok')")
    feed.catch_up(db15)
    db15.sql("ALTER TABLE t ALTER m DROP NOT NULL; INSERT INTO t VALUES (2, NULL)")
    db15.sql("ALTER TABLE t ADD n int NOT NULL DEFAULT 5; INSERT INTO t VALUES (3, 'ok')")
    db15.sql("ALTER TYPE mood ADD VALUE 'sad'")
    feed.catch_up(db15)
    db15.sql("INSERT INTO t VALUES (4, 'sad')")
    sent = values(feed, db15)
    fields = [value["schema"]["fields"][1]["fields"] for value in sent]
    assert sent[1]["payload"]["after"] == {"k": 2, "m": None}
    assert [one[1]["optional"] for one in [fields[0], fields[1], fields[3]]] == [False, True, True]
    assert fields[2][2] == {"type": "int32", "optional": False, "default": 5, "field": "n"}
    assert fields[3][1]["parameters"] == {"allowed": "ok,sad"}


@pytest.mark.sanitized
def test_each_partition_has_its_topic_in_scans_changes_and_truncates(db15, tidemark):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY) PARTITION BY HASH (k)",
        *(
            f"CREATE TABLE t{n} PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER {n})"
            for n in range(2)
        ),
        "INSERT INTO t VALUES (1)",
    )
    feed = tidemark.feed(db15, "t", "envelope=debezium, partition_topics, transaction_topic")
    feed.catch_up(db15)
    db15.sql("INSERT INTO t VALUES (3)", "TRUNCATE t1", "TRUNCATE t")
    rows = [row.get("value", row) for row in feed.catch_up(db15)]
    story = [(row["op"], row["source"]["table"]) for row in rows if "op" in row]
    assert story == [("r", "t0"), ("c", "t1"), ("t", "t1"), ("t", "t0"), ("t", "t1")]
    assert rows[3]["data_collections"] == [{"data_collection": "public.t1", "event_count": 1}]


@pytest.mark.sanitized
def test_the_store_has_old_rows_and_no_log_positions(store, tidemark):
    store.sql("CREATE TABLE t(id int PRIMARY KEY, price numeric(6, 2))")
    feed = tidemark.start("tail", store.uri, "t", "--with", "envelope=debezium").started()
    store.sql("INSERT INTO t VALUES (7, 12.5)", "DELETE FROM t")
    feed.wait_until(lambda: len(feed.lines()) == 3, "the tombstone")
    created, deleted, tombstone = map(parse, feed.lines())
    assert created["value"]["after"] == deleted["value"]["before"] == {"id": 7, "price": "BOI="}
    assert created["value"]["source"]["lsn"] is None
    assert tombstone == {"key": {"id": 7}, "topic": "tidemark.public.t", "value": None}


def test_before_has_a_null_for_an_array_whose_elements_were_of_another_type(db15, tidemark):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY, n int, a text[]); ALTER TABLE t REPLICA IDENTITY FULL",
        "INSERT INTO t VALUES (1, 0, '{x}')",
    )
    options = "envelope=debezium, changes=net, no_initial_scan, schema_change_policy=nobackfill"
    feed = tidemark.feed(db15, "t", options)
    db15.sql("UPDATE t SET n = 1; ALTER TABLE t ALTER a TYPE int[] USING '{7}'; UPDATE t SET n = 2")
    last = values(feed, db15)[-1]
    assert last["before"] == {"k": 1, "n": 0, "a": None}
    assert last["after"] == {"k": 1, "n": 2, "a": [7]}


@pytest.mark.sanitized
def test_flat_records_in_files_mark_a_delete(serve):
    server = serve()
    server.db.sql("CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 2)")
    feed = Feed(server, "t", "envelope=debezium_flat, flat_fields='op'")
    server.db.sql("DELETE FROM t")
    assert [(v["k"], v["__deleted"], v["__op"]) for v in feed.settle().values()] == [
        (1, "false", "r"),
        (1, "true", "d"),
    ]


@pytest.mark.sanitized
def test_an_outboxs_payload_keeps_its_digits_and_a_row_with_no_route_is_set_aside(db15, tidemark):
    db15.sql(
        "CREATE TABLE o (id int PRIMARY KEY, aggregatetype text, aggregateid int, payload text)"
    )
    letters = FileOutput(tidemark.files)
    config = json.dumps(
        {"table.expand.json.payload": True, "route.topic.replacement": "e.${routedByValue}"}
    )
    options = (
        f"envelope=outbox, resolved='20ms', outbox_config='{config}', dead_letter='{letters.uri}'"
    )
    feed = tidemark.start("run", db15.uri, f"CREATE CHANGEFEED FOR o WITH {options}").started()
    payload = '{"a": null, "n": 123456789012345678901234, "s": ":null", "z": null}'
    db15.sql(
        f"INSERT INTO o VALUES (1, 'a', 7, '{payload}'), (2, NULL, 7, ''), (3, 'b', 7, '{{oops')"
    )
    feed.catch_up(db15)
    assert [line for line in feed.lines() if "topic" in line] == [
        '{"key": 7, "topic": "e.a", "value": {"n":123456789012345678901234,"s":":null"}}',
        '{"key": 7, "topic": "e.b", "value": "{oops"}',
    ]
    assert [letter["key"] for letter in letters.values()] == [[2]]


OUTBOX = """CREATE TABLE o (id int PRIMARY KEY, aggregatetype text, aggregateid text,
    payload bytea NOT NULL)"""


def test_an_outboxs_empty_texts_are_no_nulls_and_its_letters_reach_kafka(db15, tidemark, kafka):
    db15.sql(OUTBOX, "INSERT INTO o VALUES (1, 'a b', '', ''), (2, NULL, 'k', 'x')")
    output, letters = KafkaOutput(kafka, "a_b"), KafkaOutput(kafka, f"{db15.name}.public.o")
    config = json.dumps({"raw": True, "route.topic.replacement": "${routedByValue}"})
    config = config.replace("${", output.prefix + "${")
    options = f"outbox_config='{config}', key_format=string, dead_letter='{letters.uri}'"
    into = f"INTO 'kafka://{kafka.address}' WITH envelope=outbox, {options}"
    tidemark.call("run", db15.uri, f"CREATE CHANGEFEED FOR o {into}, initial_scan='only'")
    events = [(one.key(), one.value()) for part in output.messages().values() for one in part]
    assert (events, len(letters.records())) == ([(b"", b"")], 1)


def test_an_outboxs_bytes_have_no_length_in_avro(db15, tidemark, kafka, registry):
    output = KafkaOutput(kafka, "a")
    db15.sql(OUTBOX, f"INSERT INTO o VALUES (1, '{output.prefix}a', 'k', 'bytes')")
    options = """outbox_config='{"route.topic.replacement": "${routedByValue}"}', format=avro"""
    options += f", confluent_schema_registry='{registry.url}'"
    into = f"INTO 'kafka://{kafka.address}' WITH envelope=outbox, {options}"
    tidemark.call("run", db15.uri, f"CREATE CHANGEFEED FOR o {into}, initial_scan='only'")
    assert [value[5:] for _, value in output.records()] == [b"bytes"]


def test_an_outbox_needs_a_key(db15, tidemark):
    db15.sql(OUTBOX.replace("PRIMARY KEY", ""), "ALTER TABLE o REPLICA IDENTITY FULL")
    log = tidemark.call(
        "run", db15.uri, "CREATE CHANGEFEED FOR o WITH envelope=outbox", status=2
    ).log
    assert "has no primary key, which envelope=outbox needs" in log


def test_a_nan_never_passes_for_a_zero(db15, tidemark):
    db15.sql("CREATE TABLE t (k numeric(5) PRIMARY KEY, x numeric(5) NOT NULL)")
    db15.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    feed = tidemark.feed(db15, "t", "envelope=debezium")
    db15.sql("INSERT INTO t VALUES ('NaN', 'NaN'); UPDATE t SET x = 1; DELETE FROM t")
    rows = feed.catch_up(db15)
    assert [row["key"] for row in rows] == [{"k": None}] * 4
    assert rows[1]["value"]["before"] == {"k": None, "x": None}


def test_a_missing_array_never_passes_for_an_empty_one(db15, tidemark):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY, n int, a float8[] NOT NULL)",
        "INSERT INTO t SELECT 1, 1, array_agg(random()) FROM generate_series(1, 2000)",
    )
    options = "envelope=debezium, connect_schemas, no_initial_scan, unchanged_values=omit"
    feed = tidemark.feed(db15, "t", options)
    db15.sql("UPDATE t SET n = 2")
    assert values(feed, db15)[0]["payload"]["after"] == {"k": 1, "n": 2, "a": None}


@pytest.mark.parametrize("form", ["json", "avro"])
def test_key_column_replaces_the_messages_key_alone(db15, tidemark, kafka, registry, form):
    db15.sql(TABLE, "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1, 7), (2, 7)")
    output = KafkaOutput(kafka, "t")
    avro = f"confluent_schema_registry='{registry.url}', avro_schema_prefix='{output.prefix}'"
    more = "key_in_value" if form == "json" else avro
    options = f"key_column=n, unordered, format={form}, {more}"
    statement = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH {options}"
    feed = tidemark.start("run", db15.uri, statement).started()
    db15.sql("DELETE FROM t WHERE k = 1")
    feed.wait_until(lambda: len(output.records()) == 3, "the delete")
    assert len({key for key, _ in output.records()}) == 1
    if form == "json":
        assert [(key, parse(value)["key"]) for key, value in output.records()] == [
            (b"[7]", [k]) for k in (1, 2, 1)
        ]
    else:
        schema = registry.call(f"/subjects/{output.topics[0]}-key/versions/latest")["schema"]
        assert [field["name"] for field in json.loads(schema)["fields"]] == ["n"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("changes=each", "keeps only a transaction's last version"),
        ("envelope=outbox", "would lose events"),
        ("key_column=n", "add the option unordered"),
        ("key_column=m, unordered", "sends no column m"),
        ("unordered, resolved", "resolved cannot be used with unordered"),
        ("connect_schemas", "an envelope other than Debezium's"),
        ("envelope=debezium, flat_deletes=drop", "other than debezium_flat"),
        ("envelope=debezium_flat, flat_fields='opp'", "no field opp"),
        ("envelope=debezium_flat, on_truncate=emit", "no message for a truncate"),
        ("""envelope=outbox, outbox_config='{"route": 1}'""", "there is no setting route"),
    ],
)
def test_options_that_cannot_hold_are_refused(store, options, cause):
    store.sql("CREATE TABLE t (k int PRIMARY KEY, n int)")
    assert cause in refusal(store, f"CREATE CHANGEFEED FOR t INTO 'null://' WITH {options}")
