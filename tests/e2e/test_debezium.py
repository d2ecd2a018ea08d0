"""Real Debezium, in Kafka Connect, sends the same as the feed that tidemark import makes of it."""

import contextlib
import json
from collections import Counter

import pytest

from connectors import (
    STRING,
    Pair,
    avro_converters,
    converters,
    differences,
    jdbc_sink,
    json_converters,
    transform,
)
from debezium_types import SAME, TYPES, fill, table
from harness import Database
from rig import wait_until

DEFAULTS = """CREATE TABLE d (id serial PRIMARY KEY, a text NOT NULL DEFAULT 'x', b int DEFAULT -5,
    c numeric(6, 2) DEFAULT 1.5, e bool DEFAULT true, f uuid DEFAULT gen_random_uuid(),
    g timestamptz NOT NULL DEFAULT now(), h date DEFAULT '2020-01-02', i jsonb DEFAULT '{}',
    j mood DEFAULT 'ok', k int[] DEFAULT '{}', l timestamp DEFAULT current_timestamp,
    m int DEFAULT 1 + 2, n float8 DEFAULT 0.5, o varchar(9) DEFAULT md5('')::varchar(9))"""
SMALL = "CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, n numeric(6, 2))"
SMALL_CHANGES = [
    "INSERT INTO t VALUES (1, 'a', 1.5); UPDATE t SET n = NULL",
    "UPDATE t SET id = 2",
    "DELETE FROM t",
]
OUTBOX = """CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype text NOT NULL,
    aggregateid text NOT NULL, type text NOT NULL, payload jsonb, at timestamp)"""
# The sink fails on these from Debezium's own topics too.
UNKNOWN_TO_JDBC = {"point", "hstore", "bit", "bit(10)", "varbit"}


@pytest.fixture
def pair(db15, kafka, connect, registry, tidemark):
    return Pair(db15, kafka, connect, registry, tidemark)


@pytest.fixture
def formats(registry):
    return {
        "json": json_converters(False),
        "schemas": json_converters(True),
        "avro": avro_converters(registry),
        "mixed": json_converters(False, ["key"]) | json_converters(True, ["value"]),
    }


@pytest.mark.parametrize("form", ["json", "schemas", "avro"])
def test_each_type_and_each_change(pair, formats, form):
    pair.db.sql(
        TYPES,
        table("t", SAME),
        table("strict", SAME, "NOT NULL"),
        DEFAULTS,
        'CREATE TABLE "a pair" (a text, b date, "1 n" int, PRIMARY KEY (b, a))',
        "CREATE TABLE bag (n int, s text NOT NULL)",
        'ALTER TABLE "a pair" REPLICA IDENTITY FULL; ALTER TABLE bag REPLICA IDENTITY FULL',
        "ALTER TABLE d REPLICA IDENTITY FULL",
    )
    changes = [
        fill("t", SAME),
        "UPDATE t SET c0 = NOT c0 WHERE id = 0; UPDATE t SET id = 99 WHERE id = 1",
        fill("strict", SAME, depth=1) + "; DELETE FROM strict",
        "INSERT INTO d DEFAULT VALUES; DELETE FROM d",
        """INSERT INTO "a pair" VALUES ('x', '2026-05-28', 1); UPDATE "a pair" SET "1 n" = 2""",
        """UPDATE "a pair" SET a = 'y'""",
        "INSERT INTO bag VALUES (1, 'a'), (1, 'a'); UPDATE bag SET n = 2",
    ]
    pair.compare(formats[form], changes, 24)


@pytest.mark.parametrize(
    ("decimals", "times", "form"),
    [
        ("double", "connect", "avro"),
        ("string", "adaptive_time_microseconds", "schemas"),
        ("double", "isostring", "schemas"),
        ("precise", "microseconds", "mixed"),
        ("string", "nanoseconds", "avro"),
    ],
)
def test_the_handling_of_decimals_and_times(pair, formats, decimals, times, form):
    kinds = {
        kind: [text for text in texts if "infinity" not in text and text != "24:00"]
        for kind, texts in SAME.items()
        if kind.startswith(("numeric", "money", "date", "time", "interval"))
    }
    pair.db.sql(TYPES, table("t", kinds), DEFAULTS)
    settings = {"decimal.handling.mode": decimals, "time.precision.mode": times}
    pair.compare(formats[form] | settings, [fill("t", kinds), "INSERT INTO d DEFAULT VALUES"], 6)


def test_keys_that_are_doubles_have_the_same_bytes(pair, formats):
    """The table's name looks like one of CockroachDB's escapes."""
    pair.db.sql(
        "CREATE TABLE a_u18_b (n numeric(20, 6), f float8, r float4, PRIMARY KEY (n, f, r))"
    )
    texts = ["0", "-12.5", "100", "9999999", "1e7", "-123456000", "0.001", "0.00105", "0.000999"]
    inserts = [f"INSERT INTO a_u18_b VALUES ({text}, {text}, {text})" for text in texts]
    pair.compare(formats["json"] | {"decimal.handling.mode": "double"}, inserts, len(texts))
    assert set(Counter(message.key() for message in pair.topics.all()).values()) == {2}


@pytest.mark.parametrize("form", ["schemas", "avro"])
def test_the_transaction_topic_and_truncates(pair, formats, form):
    pair.db.sql(SMALL, "CREATE TABLE u (id int PRIMARY KEY)")
    settings = {
        "provide.transaction.metadata": "true",
        "skipped.operations": "none",
        "tombstones.on.delete": "false",
        "topic.creation.default.partitions": "1",
        "topic.creation.default.replication.factor": "1",
    }
    changes = ["INSERT INTO u VALUES (1);" + ";".join(SMALL_CHANGES), "TRUNCATE u"]

    def adjust(message):
        tables = message["value"].get("data_collections") or []
        tables.sort(key=str)
        return message

    pair.compare(formats[form] | settings, changes, 11, adjust)


@pytest.mark.parametrize(
    ("deletes", "form", "count"),
    [
        ("delete-to-tombstone", "schemas", 5),
        ("drop", "json", 3),
        ("rewrite", "avro", 5),
        ("rewrite-with-tombstone", "schemas", 7),
    ],
)
def test_flat_records(pair, formats, deletes, form, count):
    pair.db.sql(SMALL)
    settings = {
        "delete.tombstone.handling.mode": deletes,
        "add.fields": "op,table,lsn,source.ts_ms,source.db:DB",
        "add.headers": "op,source.txId",
        "add.headers.prefix": "cdc_",
    }

    def adjust(message):
        """Debezium gives a tombstone its operation once more, under the default name."""
        message["headers"].pop("__op", None)
        return message

    pair.compare(
        formats[form] | transform("ExtractNewRecordState", settings), SMALL_CHANGES, count, adjust
    )


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        ("schemas", {}),
        ("avro", {"table.fields.additional.placement": "type:envelope:eventType"}),
        ("json", {"table.expand.json.payload": "true", "table.field.event.timestamp": "at"}),
        ("string", {"table.fields.additional.placement": "type:header:kind,at:header"}),
        ("json", {"route.tombstone.on.empty.payload": "true", "table.field.event.key": "type"}),
    ],
)
def test_an_outbox(pair, formats, form, settings):
    """Case D1."""
    pair.db.sql(OUTBOX)
    payloads = ["""'{"a": 1, "b": [1.5, null], "c": null, "d": {"e": null, "f": "\\""}}'""", "NULL"]
    events = [
        f"INSERT INTO outbox VALUES (gen_random_uuid(), '{pair.prefix}{n % 2}', 'k{n % 3}', "
        f"'made', {payloads[n // 5]}, '2026-05-28'); "
        "UPDATE outbox SET type = 'x'; DELETE FROM outbox"
        for n in range(6)
    ]
    form = formats.get(form, converters({"": STRING}))

    def adjust(message):
        """Debezium names the schema of every topic after the first topic."""
        schema = json.dumps(message.get("schema"))
        return message | {"schema": schema.replace(pair.prefix + "1", pair.prefix + "0")}

    ours = pair.compare(form | transform("outbox.EventRouter", settings), events, 6, adjust)
    if "table.field.event.timestamp" in settings:
        assert {message.timestamp()[1] for message in ours} == {1779926400000}
    assert sorted(pair.topics.topics) == [f"outbox.event.{pair.prefix}{n}" for n in range(2)]


@pytest.mark.parametrize(
    ("publication", "count"),
    [
        ("ALL TABLES", 7),
        ("ALL TABLES WITH (publish_via_partition_root)", 7),
        ("TABLE p (id, a) WHERE (id < 12) WITH (publish_via_partition_root)", 4),
    ],
)
def test_partitions_and_publications(pair, formats, publication, count):
    """Case D3."""
    pair.db.sql(
        "CREATE TABLE p (id int PRIMARY KEY, a text, b text) PARTITION BY RANGE (id)",
        "CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20)",
        f"CREATE PUBLICATION dbz_publication FOR {publication}",
    )
    changes = [
        "INSERT INTO p VALUES (1, 'a', 'b'), (11, 'c', 'd'), (13, 'e', 'f')",
        "UPDATE p SET a = 'z' WHERE id = 13",
        "UPDATE p SET id = 12 WHERE id = 1",
    ]
    pair.compare(formats["json"], changes, count)


@pytest.mark.parametrize("form", ["schemas", "avro"])
def test_pgvector_and_postgis(shared_postgres, kafka, connect, registry, tidemark, formats, form):
    kinds = {
        "vector(3)": ["[1,2.5,-3]"],
        "halfvec": ["[0.5]"],
        "sparsevec": ["{1:0.5,3:2}/5"],
        "geometry": ["SRID=4326;POINT(1 2)", "LINESTRING(0 0, 1 1)"],
        "geography": ["POINT(1 2)"],
    }
    with Database(shared_postgres(18)) as db:
        db.sql("CREATE EXTENSION vector; CREATE EXTENSION postgis", table("t", kinds))
        pair = Pair(db, kafka, connect, registry, tidemark)
        pair.compare(formats[form] | {"table.include.list": "public.t"}, [fill("t", kinds)], 2)


def test_a_scan_gives_what_a_snapshot_does(pair, formats):
    kinds = SAME | {"date": ["2026-05-28"]}
    pair.db.sql(TYPES, table("t", kinds), fill("t", kinds))
    with pair.debezium(formats["schemas"]) as wait:
        wait(lambda: len(pair.topics.all()) == 5)
    theirs = pair.comparable(pair.topics.all())
    statement = pair.statement(formats["schemas"]).split(",\n    slot=")[0]
    pair.start(statement).wait_until(lambda: len(pair.topics.all()) == 10, "the scan")
    assert pair.comparable(pair.topics.all())[1::2] == theirs


@pytest.mark.parametrize("form", ["schemas", "avro"])
def test_the_jdbc_sink_rebuilds_a_table_through_a_takeover(pair, formats, target, form):
    kinds = {
        kind: texts[:1]
        for kind, texts in SAME.items()
        if kind not in UNKNOWN_TO_JDBC and (not kind.endswith("[]") or kind in ("int4[]", "text[]"))
    }
    kinds |= {"timetz": ["20:26:40.25+00"], "interval": ["04:05:06"]}  # The format has no more.
    for db in [pair.db, target]:
        db.sql(TYPES, table("t", kinds))
    pair.db.sql("ALTER TABLE t ALTER c10 SET STORAGE EXTERNAL", fill("t", kinds, 0))
    sink = (
        jdbc_sink(target, f"{pair.prefix}.public.t")
        | {
            "insert.mode": "upsert",
            "primary.key.mode": "record_key",
            "delete.enabled": "true",
        }
        | {name: to for name, to in formats[form].items() if "converter" in name}
    )

    def unequal():
        rows = "SELECT to_jsonb(t) FROM t ORDER BY id"
        return differences(*([row for (row,) in db.sql(rows)] for db in [target, pair.db]))

    def change(first):
        pair.db.sql(*(fill("t", kinds, key) for key in range(first, first + 4)))
        pair.db.sql(f"UPDATE t SET c0 = NOT c0; UPDATE t SET id = -id WHERE id = {first}")
        pair.db.sql(f"DELETE FROM t WHERE id = {first - 7} OR id = {first + 1}")

    with pair.debezium(formats[form]) as wait:
        change(10)
        wait(lambda: len(pair.topics.all()) > 10)
    with pair.connect.running(sink) as name:
        change(20)
        pair.start(pair.statement(formats[form]))
        pair.db.sql("UPDATE t SET c10 = repeat('large', 1000) WHERE id = 22")
        change(30)
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: pair.connect.is_running(name) and not unequal(), "the sink's table")
        assert not unequal(), "\n".join(unequal())
    places = {(m.key(), m.partition()) for m in pair.topics.all()}
    assert len(places) == len({str(pair.decode(key)["value"]) for key, _ in places})


def test_connects_converter_reads_the_enriched_envelopes_schemas(pair, target):
    """Case D2."""
    pair.db.sql(TYPES, table("t", SAME), fill("t", SAME))
    target.sql("CREATE TABLE t (op text)")
    uri = f"kafka://{pair.kafka.address}?topic_prefix={pair.prefix}"
    pair.start(
        f"CREATE CHANGEFEED FOR t INTO '{uri}' "
        "WITH envelope=enriched, enriched_properties='source,schema'"
    )
    sink = jdbc_sink(target, f"{pair.prefix}t") | {
        "transforms": "t",
        "transforms.t.type": "org.apache.kafka.connect.transforms.ReplaceField$Value",
        "transforms.t.include": "op",
    }
    with pair.connect.running(sink) as name:
        wait_until(
            lambda: pair.connect.is_running(name) and len(target.sql("TABLE t")) == 5, "the rows"
        )
