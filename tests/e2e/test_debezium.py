"""envelope=debezium says what Debezium itself says about the same changes."""

import itertools

import pytest
from confluent_kafka import Producer

from conftest import available
from harness import parse
from outputs import KafkaOutput, catch_up
from rig import wait_until
from rig.debezium import Debezium

SAME = {
    "bool": ["t", "f"],
    "int2": ["-3"],
    "int8": ["9007199254740993"],
    "oid": ["7"],
    "float4": ["0.1", "NaN", "1e10"],
    "float8": ["100", "-Infinity", "1e-7"],
    "numeric": ["12.50", "NaN", "-100", "0.000", f"{'9' * 60}.5"],
    "numeric(8,2)": ["12.50", "NaN", "0", "-1.28"],
    "numeric(5)": ["-128", "128", "-129", "32768"],
    "money": ["12.34", "-1234.5"],
    "text": ["", 'é😀 "q"\n'],
    "char(3)": ["a"],
    "bytea": ["\\x00ff", "", "\\x010203"],
    "uuid": ["a0eebc999c0b4ef8bb6d6bb9bd380a11"],
    "date": ["2026-05-28", "1600-02-29"],
    "time": ["20:26:40.25", "24:00"],
    "time(3)": ["20:26:40.25"],
    "timetz": ["20:26:40.25+02", "01:00+02", "01:00:00.123456-03:30"],
    "timestamp": ["2026-05-28 20:26:40.25", "infinity", "-infinity"],
    "timestamp(3)": ["2026-05-28 20:26:40.25", "infinity", "1960-01-01 00:00:00.5"],
    "timestamp(0)": ["2026-05-28 20:26:40"],
    "timestamptz": ["2026-05-28 20:26:40.25+02", "infinity", "20250-06-01 00:00+00"],
    "timestamptz(3)": ["2026-05-28 20:26:40.25+02"],
    "timestamptz(0)": ["2026-05-28 20:26:40+02"],
    "interval": ["1 year 2 mons 3 days 04:05:06.5", "-1 day 00:00:00.25", "0"],
    "json": ['{"a":  1}'],
    "jsonb": ['{"a":1}'],
    "xml": ["<a/>"],
    "inet": ["10.2.0.9/16"],
    "macaddr": ["08:00:2b:01:02:03"],
    "bit": ["1", "0"],
    "bit(10)": ["0100000011", "0000000001", "0000000000"],
    "varbit": ["101", ""],
    "point": ["(1,-2.5)"],
    "int4range": ["[1,5)"],
    "tsvector": ["a b"],
    "mood": ["ok"],
    "price": ["1.5"],
    "hstore": ['a=>"1\\"", b=>NULL', ""],
    "citext": ["Ab"],
    "int4[]": ["{1,NULL}", "{}"],
    "text[]": ['{a,"b c"}'],
    "numeric(6,2)[]": ["{1.5}"],
    "numeric[]": ["{1.5}"],
    "date[]": ["{2026-05-28}"],
    "time[]": ["{20:26:40.25}"],
    "timestamp(3)[]": ['{"2026-05-28 20:26:40.25"}'],
    "timestamptz[]": ['{"2026-05-28 20:26:40.25+00"}'],
    "mood[]": ["{ok}"],
    "bytea[]": ['{"\\\\x00ff"}'],
}
SCHEMA = f"""
    CREATE EXTENSION hstore; CREATE EXTENSION citext;
    CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(6, 2);
    CREATE TABLE t(id int PRIMARY KEY, {", ".join(f"c{n} {kind}" for n, kind in enumerate(SAME))});
    CREATE TABLE "a pair"(a text, b date, n int, PRIMARY KEY (b, a));
    ALTER TABLE "a pair" REPLICA IDENTITY FULL"""
CHANGES = [
    "UPDATE t SET c0 = NOT c0 WHERE id = 0",
    "UPDATE t SET id = 99 WHERE id = 1",
    "DELETE FROM t WHERE id = 2",
    """INSERT INTO "a pair" VALUES ('x', '2026-05-28', 1)""",
    'UPDATE "a pair" SET n = 2',
    """UPDATE "a pair" SET a = 'y'""",
    'DELETE FROM "a pair"',
]


def fill(first):
    rows = enumerate(itertools.zip_longest(*SAME.values()), first)
    texts = (
        ", ".join("NULL" if v is None else f"$q${v}$q$" for v in (str(n), *r)) for n, r in rows
    )
    return f"INSERT INTO t VALUES ({'), ('.join(texts)})"


def comparable(value):
    """Without what depends on the program, or on the moment at which it ran."""
    if value is None:
        return None
    source = value["source"]
    order = list(value), list(source)
    for name in ["ts_ms", "ts_us", "ts_ns"]:
        assert isinstance(value.pop(name), int)
    del source["version"], source["sequence"]
    if value["op"] == "r":
        assert source.pop("snapshot") != "false"
        for name in ["ts_ms", "ts_us", "ts_ns", "txId", "lsn"]:
            del source[name]
    return value, order


def by_key(records):
    histories = {}
    for topic, key, value in records:
        histories.setdefault((topic, str(key)), []).append(comparable(value))
    return histories


def test_keys_and_values_equal_debeziums(db15, kafka, tidemark, tmp_path):
    db15.sql(SCHEMA, fill(0))
    output = KafkaOutput(kafka, "public.t", "public.a_pair")
    prefix = output.prefix.rstrip(".")
    statement = (
        f"""CREATE CHANGEFEED FOR t, "a pair" INTO '{output.uri.rstrip(".")}' """
        "WITH envelope=debezium, resolved='50ms'"
    )
    with available(lambda: Debezium(tmp_path, db15.server.port, db15.name, prefix)) as peer:
        feed = tidemark.start("run", db15.uri, statement).started()
        db15.sql(fill(10), *CHANGES)
        catch_up(feed, db15, output)
        ours = [m for messages in output.messages().values() for m in messages if m.key()]
        wait_until(lambda: len(peer.lines()) >= len(ours), "Debezium")
        theirs = [parse(line) for line in peer.lines()]

    assert len(ours) == 23
    assert by_key(
        (m.topic(), parse(m.key()), m.value() and parse(m.value())) for m in ours
    ) == by_key((line["topic"], line["key"], line["value"]) for line in theirs)

    moves = {(m.key(), *m.headers()) for m in ours if m.headers() and m.topic().endswith(".t")}
    assert moves == {
        (b'{"id":1}', ("__debezium.newkey", b'{"id":99}')),
        (b'{"id":99}', ("__debezium.oldkey", b'{"id":1}')),
    }
    java = Producer({"bootstrap.servers": kafka.address, "partitioner": "murmur2_random"})
    placed = []
    for message in ours:
        java.produce(message.topic(), key=message.key(), callback=lambda _, m: placed.append(m))
    java.flush(30)
    assert {(m.key(), m.partition()) for m in placed} == {(m.key(), m.partition()) for m in ours}


def test_taking_over_debeziums_slot(db15, tidemark, tmp_path):
    db15.sql("CREATE TABLE t(id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    with available(lambda: Debezium(tmp_path, db15.server.port, db15.name, "shop")) as peer:
        db15.sql("INSERT INTO t VALUES (2)")
        wait_until(lambda: len(peer.lines()) == 2, "Debezium")
    db15.wait_for_idle_slots()
    db15.sql("INSERT INTO t VALUES (3)")
    options = f"envelope=debezium, slot='{peer.slot}', publication='dbz_publication'"
    feed = tidemark.start("run", db15.uri, f"CREATE CHANGEFEED FOR t WITH {options}").started()
    db15.sql("INSERT INTO t VALUES (4)")
    feed.wait_until(lambda: '{"id":4}' in feed.output, "the last row")
    assert [row["key"]["id"] for row in feed.rows()] in ([3, 4], [2, 3, 4])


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
