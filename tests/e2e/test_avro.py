"""Apache's library decodes what a feed writes, with the schemas that a real registry has."""

import base64
import datetime
import json
import math
import urllib.parse
from decimal import Decimal

import pytest

from outputs import FileOutput, catch_up
from receiver import Answer, Receiver, forward_to, pem
from rig import make_certificate, wait_until
from sink_outputs import AvroKafkaOutput, AvroMessages, avro_file
from test_values import TYPES, VALUES

ORDERS = "CREATE TABLE orders(id int PRIMARY KEY, item text); INSERT INTO orders VALUES (7, 'rope')"
ROPE, NET = {"id": 7, "item": "rope"}, {"id": 7, "item": "net"}
UTC = datetime.UTC

# The type, its input, and what a consumer gets.
TYPED = [
    ("bool", "t", True),
    ("int2", "-32768", -32768),
    ("int8", "-9223372036854775808", -(2**63)),
    ("float4", "0.1", 0.1),
    ("float8", "5e-324", 5e-324),
    ("float8", "Infinity", math.inf),
    ("float8", "-Infinity", -math.inf),
    ("numeric(12,4)", "5e3", Decimal("5000.0000")),
    ("numeric(12,4)", "-0.5", Decimal("-0.5000")),
    ("numeric(12,4)", "0", Decimal("0.0000")),
    ("numeric(60,10)", f"-{'9' * 50}.25", Decimal(f"-{'9' * 50}.25")),
    ("numeric(9,3)", "NaN", "NaN"),
    ("numeric", "12.50", "12.50"),
    ("numeric(5,-2)", "1234", "1200"),
    ("text", "é😀\n", "é😀\n"),
    ("bytea", "\\x00ff", b"\0\xff"),
    ("bytea", "", b""),
    ("date", "1969-12-31", datetime.date(1969, 12, 31)),
    ("time", "20:26:40.25", datetime.time(20, 26, 40, 250000)),
    ("timetz", "20:26:40.25+02", "20:26:40.25+02"),
    ("timestamp", "1890-01-01 00:00:00.5", datetime.datetime(1890, 1, 1, 0, 0, 0, 500000, UTC)),
    ("timestamptz", "2031-02-03 06:05:06+02", datetime.datetime(2031, 2, 3, 4, 5, 6, 0, UTC)),
    ("interval", "14 months -3 days 0.25 seconds", "P1Y2M-3DT0.25S"),
    ("jsonb", '{"a":1}', '{"a": 1}'),
    ("bit(4)", "0110", [4, 0b0110 << 60]),
    ("varbit", "0" * 64 + "1", [1, 0, -(2**63)]),
    ("int4[]", "{1,NULL}", [1, None]),
    ("text[]", "{}", []),
    ("numeric(4,1)[]", "{1.5,NaN}", [Decimal("1.5"), "NaN"]),
]
POSTGRES_ONLY = ("timetz", "bit(4)", "varbit", "numeric(5,-2)")


class Topics(AvroKafkaOutput):
    def statement(self, table, options, url=None):
        registry = f"confluent_schema_registry='{url or self.decode.registry.url}'"
        options = f"{self.options}, {registry}, {options}"
        return f"CREATE CHANGEFEED FOR {table} INTO '{self.uri}' WITH {options}"

    def decoded(self):
        return [(self.decode(key), self.decode(value)) for key, value in self.records()]


@pytest.fixture
def topics(kafka, registry):
    return lambda *names: Topics(kafka, registry, *names)


def scan_to_files(db, tidemark, options="", status=0):
    statement = f"CREATE CHANGEFEED FOR t INTO 'file://{tidemark.files}/rows' WITH format=avro"
    return tidemark.call("run", db.uri, f"{statement}, initial_scan='only'{options}", status=status)


def test_every_type_by_scan_and_by_stream(serve, topics):
    server = serve()
    typed = [case for case in TYPED if server.has_slots or case[0] not in POSTGRES_ONLY]
    columns = ", ".join(f"c{n} {case[0]}" for n, case in enumerate(typed))
    texts = ", ".join(f"'{case[1]}'" for case in typed)
    server.db.sql(
        f"CREATE TABLE t(k int PRIMARY KEY, {columns}, nan float8, qty int DEFAULT 25)",
        f"INSERT INTO t VALUES (1, {texts}, 'NaN', DEFAULT)",
        "INSERT INTO t (k, qty) VALUES (0, NULL)",
    )
    output = topics("t")
    server.sql(output.statement("t", "resolved='50ms'"))
    server.db.sql(f"INSERT INTO t VALUES (2, {texts}, 'NaN', DEFAULT)")
    server.db.sql("INSERT INTO t (k, qty) VALUES (3, NULL)")
    wait_until(lambda: len(output.records()) == 4, "the rows")

    rows = {key["k"]: value["after"] for key, value in output.decoded()}
    for key in [0, 3]:
        assert set(rows.pop(key).values()) == {key, None}
    for key, row in rows.items():
        assert math.isnan(row.pop("nan"))
        assert list(row.values()) == [key, *(case[2] for case in typed), 25]
    assert server.job(1)["format"] == "avro"


def test_any_other_type_is_its_text(db15, tidemark):
    others = [
        case for case in VALUES if not case[0].startswith(("date", "time")) and "{{" not in case[1]
    ]
    columns = ", ".join(f"c{n} {case[0]}" for n, case in enumerate(others))
    db15.sql(TYPES, f"CREATE TABLE t(k int PRIMARY KEY, {columns})")
    db15.sql(f"INSERT INTO t VALUES (1, {', '.join(f'$q${case[1]}$q$' for case in others)})")
    scan_to_files(db15, tidemark)
    [path] = FileOutput(tidemark.files).data_files()
    row = avro_file(path)[0]["after"]
    strings = [name for name, value in row.items() if isinstance(value, str) and value[:1] != "P"]
    assert len(strings) > 20
    assert [row[name] for name in strings] == list(
        db15.sql(
            "SET search_path = ''",
            f"SELECT {', '.join(f'concat({name})' for name in strings)} FROM public.t",
        )[0]
    )


def test_intervals_are_spelled_as_postgres_would(db15, tidemark):
    db15.sql(
        "CREATE TABLE t(k serial PRIMARY KEY, gap interval)",
        "INSERT INTO t(gap) SELECT make_interval(0, m, 0, d, 0, 0, s) "
        "FROM unnest('{0,-13,12,5}'::int[]) m, unnest('{0,-1,40}'::int[]) d, "
        "unnest('{0,-0.5,10,3600,-90061.000001,9e12}'::float8[]) s",
    )
    scan_to_files(db15, tidemark)
    [path] = FileOutput(tidemark.files).data_files()
    wanted = db15.sql("SET IntervalStyle = iso_8601", "SELECT gap::text FROM t")
    assert [(record["after"]["gap"],) for record in avro_file(path)] == wanted


@pytest.mark.parametrize(
    ("options", "values"),
    [
        (
            "diff",
            [
                {"before": None, "after": ROPE},
                {"before": ROPE, "after": NET},
                {"before": NET, "after": None},
            ],
        ),
        (
            "envelope=bare",
            [
                *({"record": r, "deleted": None} for r in [ROPE, NET]),
                {"record": {"id": 7, "item": None}, "deleted": True},
            ],
        ),
        ("envelope=key_only", [None] * 3),
    ],
)
def test_envelopes(db15, tidemark, topics, options, values):
    db15.sql(ORDERS, "ALTER TABLE orders REPLICA IDENTITY FULL")
    output = topics("orders")
    feed = tidemark.start("run", db15.uri, output.statement("orders", options)).started()
    db15.sql("UPDATE orders SET item = 'net'", "DELETE FROM orders")
    feed.wait_until(lambda: len(output.records()) == 3, "the rows")
    assert output.decoded() == [({"id": 7}, value) for value in values]


def test_the_enriched_envelope_without_a_sink(store, registry):
    store.sql(ORDERS)
    [(topic, key, value)] = store.sql(
        "CREATE CHANGEFEED FOR orders WITH initial_scan='only', format=avro, envelope=enriched, "
        f"enriched_properties=source, updated, confluent_schema_registry='{registry.url}'"
    )
    decode = AvroMessages(registry)
    value = decode(value)
    assert (topic, decode(key)) == ("orders", {"id": 7})
    assert list(value) == ["after", "source", "ts_ns", "op"]
    assert (value["after"], value["op"], value["source"]["primary_keys"]) == (ROPE, "c", ["id"])
    assert value["source"]["ts_hlc"].startswith(str(value["source"]["ts_ns"]))
    assert {"orders-key", "orders-value"} <= set(registry.call("/subjects"))


def test_names_are_legal_and_stable(db15, tidemark, topics, registry):
    db15.sql('CREATE TABLE "café menu"(k int PRIMARY KEY, "2nd price" int)')
    db15.sql('CREATE TABLE "long"(k int PRIMARY KEY); INSERT INTO "long" VALUES (1)')
    db15.sql('INSERT INTO "café menu" VALUES (1, 4)')
    output = topics("caf_u00e9__u0020_menu", "long")
    command = ["run", db15.uri, output.statement('"café menu", "long"', "resolved")]
    feed = tidemark.start(*command).started()
    catch_up(feed, db15, output)
    assert feed.stop() == 0
    db15.sql('INSERT INTO "café menu" VALUES (2, 5)')
    catch_up(tidemark.start(*command).started(), db15, output)
    rows = [value["after"] for _, value in output.decoded()]
    priced = [{"k": k, "_u0032_nd_u0020_price": k + 3} for k in [1, 2]]
    assert sorted(rows, key=lambda row: (len(row), row["k"])) == [{"k": 1}, *priced]
    subject = f"/subjects/{output.topics[0]}-value/versions"
    assert registry.call(subject) == [1]
    after = json.loads(registry.call(f"{subject}/1")["schema"])["fields"][0]
    assert after["type"][1]["name"] == "caf_u00e9__u0020_menu"


def test_added_and_dropped_columns_are_backward_compatible(serve, topics):
    server = serve()
    server.db.sql(ORDERS)
    output = topics("orders")
    server.sql(output.statement("orders", "resolved='50ms', schema_change_policy='nobackfill'"))
    wait_until(output.resolved, "the scan")
    server.db.sql("ALTER TABLE orders ADD qty int", "UPDATE orders SET qty = 2")
    server.db.sql("ALTER TABLE orders DROP item", "UPDATE orders SET qty = 3")
    wait_until(lambda: len(output.records()) == 3, "the rows")
    keys, values = zip(*output.records(), strict=True)
    assert len(set(keys)) == 1
    newest = output.decode.writer_of(values[-1])
    assert [output.decode(v, newest)["after"]["qty"] for v in values] == [None, 2, 3]


def test_a_wider_key_stays_put_and_another_type_stops_the_feed(
    db15, tidemark, topics, registry, request
):
    db15.sql(ORDERS)
    output = topics("orders")
    command = [
        "run",
        db15.uri,
        output.statement("orders", "updated, schema_change_policy='nobackfill'"),
    ]
    feed = tidemark.start(*command).started()
    feed.wait_until(output.records, "the scan")
    db15.sql("ALTER TABLE orders ALTER id TYPE bigint", "UPDATE orders SET item = '1'")
    feed.wait_until(lambda: len(output.records()) == 2, "the update")
    db15.sql("ALTER TABLE orders ALTER item TYPE int USING 1", "UPDATE orders SET item = 2")
    assert feed.wait() == 1
    assert "compatibility to NONE" in feed.log

    request.addfinalizer(lambda: registry.call("/config", {"compatibility": "BACKWARD"}))
    registry.call("/config", {"compatibility": "NONE"})
    feed = tidemark.start(*command)
    feed.wait_until(lambda: output.decoded()[-1][1]["after"]["item"] == 2, "the last row")
    assert len({key for key, _ in output.records()}) == 1


def test_a_column_that_is_not_known_is_named(db15, tidemark, topics):
    db15.sql(
        "CREATE TABLE t(k int PRIMARY KEY, n int, body text)",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES (1, 0, repeat('w', 9000))",
    )
    output = topics("t")
    feed = tidemark.start("run", db15.uri, output.statement("t", "unchanged_values=omit")).started()
    db15.sql("UPDATE t SET n = 1")
    feed.wait_until(lambda: len(output.records()) == 2, "the rows")
    assert [value["unavailable"] for _, value in output.decoded()] == [None, ["body"]]


@pytest.mark.parametrize("compression", ["", "gzip", "zstd"])
def test_container_files_need_no_registry(serve, compression):
    server = serve()
    server.db.sql("CREATE TABLE t(k int PRIMARY KEY, s text)")
    server.db.sql("INSERT INTO t SELECT k, repeat('x', 300) FROM generate_series(1, 3000) k")
    output = FileOutput(server.files / "avro")
    options = f"format=avro, resolved='50ms'{compression and ', compression='}{compression}"
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH {options}")
    server.db.sql("ALTER TABLE t ADD n int", "DELETE FROM t WHERE k = 2")
    now = server.db.now()
    wait_until(lambda: output.resolved() >= now, "a resolved timestamp")
    assert {path.suffix for path in output.data_files()} == {".avro"}
    *scanned, deleted = (record for path in output.data_files() for record in avro_file(path))
    assert sorted(record["after"]["k"] for record in scanned) == list(range(1, 3001))
    assert (deleted["after"], deleted["key"]) == (None, {"k": 2})
    assert (sum(p.stat().st_size for p in output.data_files()) < 300_000) == bool(compression)


def test_a_value_with_no_avro_form_is_named_or_set_aside(db15, tidemark):
    db15.sql(
        "CREATE TABLE t(k int PRIMARY KEY, d date, at timestamp, grid int[])",
        "INSERT INTO t VALUES (5, '2026-05-28', NULL, NULL), (2, NULL, '294276-01-01', NULL), "
        "(3, NULL, NULL, '{{1},{2}}'), (4, '2026-05-28', NULL, '{1}')",
    )
    log = scan_to_files(db15, tidemark, status=1).log
    assert "key [2] of t: Avro has no form for '294276-01-01 00:00:00' in the column at" in log
    letters = FileOutput(tidemark.files / "letters")
    scan_to_files(db15, tidemark, f", dead_letter='{letters.uri}'")
    [path] = FileOutput(tidemark.files / "rows").data_files()
    assert [record["key"] for record in avro_file(path)] == [{"k": 5}, {"k": 4}]
    assert [letter["key"] for letter in letters.values()] == [[2], [3]]
    assert letters.values()[1]["value"]["after"]["grid"] == [[1], [2]]


def test_a_registry_behind_tls_and_a_password(db15, tidemark, topics, registry, tmp_path):
    db15.sql(ORDERS)
    certificate, key = make_certificate(tmp_path)
    forward = forward_to(registry.port)
    failures = [Answer(503), Answer(429)]

    def guard(request):
        if request.headers["Authorization"] != "Basic " + base64.b64encode(b"u:hunter2/").decode():
            return Answer(401)
        del request.headers["Authorization"]
        return failures.pop() if failures and request.method == "POST" else forward(request)

    output = topics("orders")
    tls = {"ca_cert": pem(certificate), "client_cert": pem(certificate), "client_key": pem(key)}
    with Receiver(guard, (certificate, key), wants_certificate=True) as proxy:
        for password, parameters, status, message in [
            ("hunter2%2F", {}, 2, "check ca_cert"),
            ("hunter2", tls, 2, "answers 401"),
            ("hunter2/", tls, 2, "not an HTTP URL"),
            ("hunter2%2F", {"timeot": "1s"}, 2, "did you mean timeout"),
            ("hunter2%2F", tls, 0, "scanned 1 rows"),
        ]:
            query = urllib.parse.urlencode(parameters)
            url = f"https://u:{password}@{proxy.address}{registry.path}?{query}"
            statement = output.statement("orders", "initial_scan='only'", url)
            log = tidemark.call("run", db15.uri, statement, status=status).log
            assert message in log
            assert "hunter2" not in log
    assert not failures
    assert output.decoded() == [({"id": 7}, {"after": ROPE})]
