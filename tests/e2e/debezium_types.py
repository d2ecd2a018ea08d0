"""A table with a column of each type that Debezium knows."""

import itertools

SAME = {
    "bool": ["t", "f"],
    "int2": ["-3"],
    "int8": ["9007199254740993"],
    "oid": ["7"],
    "float4": ["0.1", "Infinity", "1e10"],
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
    "ltree": ["a.b"],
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
TYPES = """
    CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
    CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN price AS numeric(6, 2)"""


def table(name, kinds, constraint=""):
    columns = ", ".join(f"c{number} {kind} {constraint}" for number, kind in enumerate(kinds))
    return f"CREATE TABLE {name} (id int PRIMARY KEY, {columns})"


def fill(name, kinds, first=0, depth=None):
    rows = enumerate(itertools.islice(itertools.zip_longest(*kinds.values()), depth), first)
    texts = (
        ", ".join("NULL" if v is None else f"$q${v}$q$" for v in (str(n), *r)) for n, r in rows
    )
    return f"INSERT INTO {name} VALUES ({'), ('.join(texts)})"
