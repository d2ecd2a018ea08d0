"""tidemark import reads a connector's configuration as people keep it."""

import json
import re

import pytest

BASE = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "plugin.name": "pgoutput",
    "database.hostname": "db",
    "database.port": 5432,
    "database.user": "feeder",
    "database.password": "SECRET",
    "database.dbname": "shop",
    "topic.prefix": "shop",
    "table.include.list": "public\\.orders, sales.(a|B)",
    "tombstones.on.delete": False,
}
PROPERTIES = """# The shop
name = shop
connector.class=io.debezium.connector.postgresql.PostgresConnector
plugin.name: pgoutput
database.hostname db
database.user=feeder
database.password=SECRET
database.dbname=shop\t
topic.prefix=sh\\u006fp
! a comment \\
table.include.list=public\\\\.orders,\\
    sales.(a|B)
tombstones.on.delete=false"""
AVRO = "io.confluent.connect.avro.AvroConverter"


@pytest.fixture
def imported(tidemark, tmp_path):
    def run(text, status=0):
        text = text if isinstance(text, str | bytes) else json.dumps(BASE | text)
        (tmp_path / "connector").write_bytes(text if isinstance(text, bytes) else text.encode())
        done = tidemark.call("import", str(tmp_path / "connector"), status=status)
        assert "SECRET" not in done.output + done.log
        return done

    return run


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"name": "shop", "config": BASE, "tasks": [{"task": 0}], "type": "source"}),
        "\ufeff" + json.dumps(BASE, indent=2).replace("\n", "\r\n"),
        PROPERTIES,
        "\ufeff" + PROPERTIES.replace("\n", "\r\n"),
    ],
    ids=["wrapped", "windows", "properties", "windows properties"],
)
def test_each_form_gives_the_same_statement(imported, text):
    done = imported(text)
    assert done.output == imported({}).output
    assert (
        done.lines()[0]
        == 'CREATE CHANGEFEED FOR TABLE public.orders, TABLE sales.a, TABLE sales."B"'
    )
    assert "postgres://feeder:${DATABASE_PASSWORD}@db:5432/shop" in done.log


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"table.include.list": "public.order_.*, .*\\.log"}, "TABLE public.order_*, TABLE *.log"),
        (
            {"table.include.list": "", "schema.exclude.list": "hr"},
            "DATABASE shop EXCLUDE TABLES hr.*",
        ),
        (
            {"table.include.list": "", "schema.include.list": "a", "table.exclude.list": "a.b"},
            "SCHEMA a EXCLUDE TABLES a.b",
        ),
        (
            {"column.exclude.list": "public.orders.pin, .*\\.ssn"},
            "exclude_columns='public.orders.pin, *.*.ssn'",
        ),
        ({"table.include.list": "a.b", "column.include.list": "a.b.(id|n)"}, "TABLE a.b (id, n)"),
        (
            {
                "value.converter": AVRO,
                "value.converter.schema.registry.url": "https://registry",
                "value.converter.basic.auth.user.info": "user:SECRET",
            },
            "'https://${REGISTRY_USER}:${REGISTRY_PASSWORD}@registry'",
        ),
        (
            {
                "transforms": "u",
                "transforms.u.type": "io.debezium.transforms.ExtractNewRecordState",
                "transforms.u.delete.handling.mode": "rewrite",
                "transforms.u.add.fields": "op",
                "transforms.u.add.fields.prefix": "",
            },
            "flat_deletes='rewrite',\n    flat_fields='op:op'",
        ),
    ],
)
def test_a_setting_becomes_its_equal(imported, settings, text):
    assert text in imported(settings).output


@pytest.mark.sanitized
def test_each_setting_with_no_equal_is_named(imported):
    settings = {
        "plugin.name": "decoderbufs",
        "table.include.list": "public.t[0-9]+",
        "transforms": "route",
        "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "column.mask.hash.SHA-256.with.salt.SECRET": "public.t.a",
        "message.key.columns": "public.t:a",
        "binary.handling.mode": "hex",
        "skipped.operations": "d",
        "slot.name": "${file:/secrets:SECRET}",
        "max.batch.size": "10",
    }
    done = imported(settings, status=1)
    assert sorted(re.findall(r"^no equal: (\S+):", done.log, re.M)) == [
        "binary.handling.mode",
        "column.mask.hash.SHA-256",
        "message.key.columns",
        "plugin.name",
        "skipped.operations",
        "slot.name",
        "table.include.list",
        "transforms.route",
    ]
    assert "DATABASE" not in done.output


@pytest.mark.parametrize(
    "settings",
    [
        {"table.exclude.list": ".*audit.*"},
        {"column.exclude.list": ".*password.*"},
        {"tombstones.on.delete": "${env:T}"},
        {
            "key.converter": AVRO,
            "value.converter": AVRO,
            "value.converter.schema.registry.url": "https://one",
            "key.converter.schema.registry.url": "https://other",
        },
    ],
)
def test_a_setting_that_could_be_misread_is_named(imported, settings):
    assert f"no equal: {next(iter(settings))}:" in imported(settings, status=1).log


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": "SECRET",\n}', "not valid JSON in line 2"),
        (json.dumps(BASE).encode("utf-16"), "save it as UTF-8"),
        ('{"table.include.list": "public.café"}'.encode("latin-1"), "save it as UTF-8"),
        ("table.include.list=public.café".encode("latin-1"), "save it as UTF-8"),
        ("transforms.t.café=SECRET".encode("latin-1"), "save it as UTF-8"),
        ("apiVersion: kafka.strimzi.io/v1beta2", "Kubernetes"),
        (
            {"connector.class": "io.debezium.connector.mysql.MySqlConnector"},
            "not Debezium's PostgresConnector",
        ),
        ("", "not Debezium's PostgresConnector"),
    ],
    ids=["comma", "utf16", "latin1-json", "latin1-value", "latin1-name", "yaml", "mysql", "empty"],
)
def test_a_file_that_is_no_such_connector_is_refused(imported, text, cause):
    assert cause in imported(text, status=2).log


def test_properties_as_java_saves_them_give_the_same_statement(imported):
    settings = BASE | {"table.include.list": "public.café😀"}
    lines = "".join(f"{name}={value}\n" for name, value in settings.items())
    saved = "# Café\n" + lines.replace("é😀", r"\u00E9\uD83D\uDE00")
    statement = imported(saved.encode("latin-1")).output
    assert "café😀" in statement
    assert statement == imported(settings).output
