"""Every value is the same in the scan and in the stream, whatever the database's settings."""

import pytest

from harness import Database, afters, parse

TYPES = """
    CREATE TYPE mood AS ENUM ('so "so"', 'fine');
    CREATE DOMAIN price AS numeric(6, 2);
    CREATE DOMAIN prices AS price[];
    CREATE TYPE part AS (z text, n int, tags text[], at timestamptz);
    CREATE TYPE kit AS (parts part[], doc jsonb);
"""
ODD_SETTINGS = {
    "timezone": "Asia/Kathmandu",
    "DateStyle": "German",
    "IntervalStyle": "sql_standard",
    "bytea_output": "escape",
    "extra_float_digits": "-5",
    "client_encoding": "LATIN1",
    "standard_conforming_strings": "off",
    "quote_all_identifiers": "on",
    "statement_timeout": "1h",
}

# The type, its input, and the exact JSON. No JSON means the input as a string.
VALUES = [
    ("bool", "t", "true"),
    ("int2", "-32768", "-32768"),
    ("int4", "0", "0"),
    ("int8", "9007199254740993", "9007199254740993"),
    ("float4", "2.5", "2.5"),
    ("float8", "0.30000000000000004", "0.30000000000000004"),
    ("float8", "1e100", "1e+100"),
    ("float8", "-0", "-0"),
    ("float8", "NaN", None),
    ("float8", "Infinity", None),
    ("float8", "-Infinity", None),
    ("numeric(9,3)", "NaN", None),
    ("numeric(12,4)", "5e3", "5000.0000"),
    ("numeric", "-0.1234567890123456789012345678900", "-0.1234567890123456789012345678900"),
    ("money", "1250.5", '"$1,250.50"'),
    ("text", "", None),
    (
        "text",
        'é😀 "q" \\N\t\n\r\b\f\v\x01\x7f',
        '"é😀 \\"q\\" \\\\N\\t\\n\\r\\u0008\\u000c\\u000b\\u0001\x7f"',
    ),
    ("text", "\\N", '"\\\\N"'),
    ("text", "\\.", '"\\\\."'),
    ("varchar(5)", "NULL", None),
    ("char(4)", "ab", '"ab  "'),
    ('"char"', "x", None),
    ("name", "a name", None),
    ("bytea", "\\x0aff", '"\\\\x0aff"'),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", None),
    ("date", "2026-05-28", None),
    ("date", "infinity", None),
    ("date", "20250-06-01", None),
    ("date", "0044-03-15 BC", None),
    ("time", "20:26:40.250", '"20:26:40.25"'),
    ("timetz", "20:26:40.25+02", None),
    ("timestamp", "2026-05-28 20:26:40.250", '"2026-05-28T20:26:40.25"'),
    ("timestamp", "-infinity", None),
    ("timestamp", "0044-03-15 12:00 BC", '"0044-03-15T12:00:00 BC"'),
    ("timestamptz", "2031-02-03 04:05:06+00", '"2031-02-03T04:05:06Z"'),
    ("timestamptz", "1890-01-01 00:00+00", '"1890-01-01T00:00:00Z"'),
    ("timestamptz", "0044-03-15 12:00+00 BC", '"0044-03-15T12:00:00Z BC"'),
    ("interval", "14 months -3 days 0.25 seconds", '"1 year 2 mons -3 days +00:00:00.25"'),
    ("json", '{"b":\n1.50,\t"a": "x\\ny"}', '{"b": 1.50, "a": "x\\ny"}'),
    ("jsonb", '{"bb":1.50,"c":[null]}', '{"c": [null], "bb": 1.50}'),
    ("jsonb", '"12"', '"12"'),
    ("jsonb", "null", "null"),
    ("jsonpath", "$.a", '"$.\\"a\\""'),
    ("xml", "<a>1</a>", None),
    ("inet", "10.2.0.9/16", None),
    ("cidr", "10.2.0.0/16", None),
    ("macaddr", "08:00:2b:01:02:03", None),
    ("macaddr8", "08:00:2b:01:02:03:04:05", None),
    ("bit(4)", "0110", None),
    ("varbit", "011", None),
    ("point", "(1,2)", None),
    ("line", "{1,2,3}", None),
    ("lseg", "[(0,0),(1,1)]", None),
    ("box", "(1,1),(0,0)", None),
    ("path", "((0,0),(1,1))", None),
    ("polygon", "((0,0),(1,1),(1,0))", None),
    ("circle", "<(0,0),2>", None),
    ("int4range", "[1,5)", None),
    ("tstzrange", "[2031-02-03 00:00+00,)", '"[\\"2031-02-03 00:00:00+00\\",)"'),
    ("int4multirange", "{[1,3),[5,7)}", None),
    ("tsvector", "'a':1 'b':2", None),
    ("tsquery", "'a' & 'b'", None),
    ("oid", "42", None),
    ("tid", "(1,2)", None),
    ("xid8", "7", None),
    ("pg_lsn", "16/B374D848", None),
    ("pg_snapshot", "10:20:15", None),
    ("regtype", "public.mood", None),
    ("int2vector", "1 2", None),
    ("mood", 'so "so"', '"so \\"so\\""'),
    ("price", "12.5", "12.50"),
    ("prices", "{1,NaN}", '[1.00, "NaN"]'),
    ("int[]", "{}", "[]"),
    ("int[]", "[0:1]={1,NULL}", "[1, null]"),
    ("bool[]", "{{t,f},{f,NULL}}", "[[true, false], [false, null]]"),
    ("text[]", '{"NULL",NULL,"","a,b","{\\"\\\\}"}', '["NULL", null, "", "a,b", "{\\"\\\\}"]'),
    ("box[]", "{(1,1),(0,0);(2,2),(1,1)}", '["(1,1),(0,0)", "(2,2),(1,1)"]'),
    ("mood[]", "{fine}", '["fine"]'),
    ("jsonb[]", '{"{\\"a\\": 1}",null}', '[{"a": 1}, null]'),
    ("part", '("",,,)', '{"at": null, "n": null, "tags": null, "z": ""}'),
    (
        "kit",
        '("{""(\\\\""a, b\\\\"",1,{x},2031-02-03T04:05:06Z)""}","{""k"": 1}")',
        '{"doc": {"k": 1}, "parts": [{"at": "2031-02-03T04:05:06Z", "n": 1, "tags": ["x"], '
        '"z": "a, b"}]}',
    ),
]


@pytest.mark.parametrize("settings", [{}, ODD_SETTINGS], ids=["default", "odd"])
def test_every_type(db, tidemark, settings):
    columns = ", ".join(f"c{n:03} {kind}" for n, (kind, _, _) in enumerate(VALUES))
    db.sql(TYPES, f"CREATE TABLE t(k int PRIMARY KEY, {columns})")
    with db.connect() as connection:
        for name, value in settings.items():
            connection.execute(f"ALTER DATABASE {db.name} SET {name} = '{value}'")
        feed = tidemark.feed(db, "t", "initial_scan='no'")
        inputs = ", ".join(f"$text${text}$text$" for _, text, _ in VALUES)
        connection.execute(f"INSERT INTO t VALUES (1, {inputs}); INSERT INTO t(k) VALUES (2)")
    feed.catch_up(db)
    streamed = [line for line in feed.lines() if "after" in line]
    scanned = tidemark.call("tail", db.uri, "t", "--with", "initial_scan=only").lines()

    for full, empty in [streamed, scanned]:
        for n, (_, text, json) in enumerate(VALUES):
            assert f'"c{n:03}": {json or chr(34) + text + chr(34)}, "' in full
        assert set(parse(empty)["after"].values()) == {None, 2}
        assert len(parse(full)["after"]) == len(parse(empty)["after"]) == len(VALUES) + 1


def both_paths(db, tidemark, target, insert):
    feed = tidemark.feed(db, target)
    db.sql(insert)
    streamed = feed.catch_up(db)
    assert afters(streamed) == afters(tidemark.scan(db, target))
    return streamed, feed.log


def test_null_is_not_the_default(db, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY, qty int DEFAULT 25)")
    rows, _ = both_paths(db, tidemark, "t", "INSERT INTO t VALUES (1, NULL), (2, DEFAULT)")
    assert afters(rows) == [{"k": 1, "qty": None}, {"k": 2, "qty": 25}]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_generated_columns(identity, db, version, tidemark):
    db.sql(
        "CREATE TABLE t(k int PRIMARY KEY, twice int GENERATED ALWAYS AS (k * 2) STORED, s text)",
        f"ALTER TABLE t REPLICA IDENTITY {identity}",
    )
    rows, log = both_paths(db, tidemark, "t", "INSERT INTO t(k, s) VALUES (6, 'x')")
    assert afters(rows) == [{"k": 6, "s": "x", **({"twice": 12} if version == 18 else {})}]
    assert ("left out, as the log does not have them: twice" in log) == (version == 15)
    db.sql("UPDATE t SET s = 'y'")


def test_keys_follow_the_index_and_skip_included_columns(db, tidemark):
    db.sql("CREATE TABLE t(n int, gone int, city text, x int, PRIMARY KEY (city, n) INCLUDE (x))")
    db.sql("ALTER TABLE t DROP gone")
    rows, _ = both_paths(db, tidemark, "t", "INSERT INTO t VALUES (7, 'oslo', 1)")
    assert rows[0]["key"] == ["oslo", 7]


def test_a_value_longer_than_any_buffer(db, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY, s text)")
    rows, _ = both_paths(db, tidemark, "t", "INSERT INTO t VALUES (1, repeat(E'é\\n', 3000000))")
    assert rows[0]["after"]["s"] == "é\n" * 3_000_000


def test_a_database_in_another_encoding(shared_postgres, tidemark):
    with Database(shared_postgres(15), "ENCODING LATIN1 TEMPLATE template0") as db:
        db.sql('CREATE TABLE "é"("ß" text PRIMARY KEY)')
        rows, _ = both_paths(db, tidemark, '"é"', "INSERT INTO \"é\" VALUES ('ñ')")
        assert (rows[0]["topic"], rows[0]["after"]) == ("é", {"ß": "ñ"})


@pytest.mark.parametrize(
    ("schema", "table", "topic"),
    [
        ("East-Wing", "Order", "East-Wing.Order"),
        ("public", 'a\'b\\""; DROP TABLE x; --', "a'b\\\"; DROP TABLE x; --"),
    ],
)
def test_quoted_names_survive_a_restart(db, tidemark, schema, table, topic):
    name = f'"{schema}"."{table}"'
    db.sql(
        f'CREATE SCHEMA IF NOT EXISTS "{schema}"',
        f'CREATE TABLE {name}("Id" int PRIMARY KEY, "group" text)',
        f"INSERT INTO {name} VALUES (1, 'x')",
    )
    feed = tidemark.feed(db, name)
    assert afters(feed.catch_up(db)) == [{"Id": 1, "group": "x"}]
    assert feed.stop() == 0
    db.sql(f"INSERT INTO {name} VALUES (2, 'y')")
    (row,) = tidemark.feed(db, name).catch_up(db)
    assert (row["topic"], row["after"]) == (topic, {"Id": 2, "group": "y"})
