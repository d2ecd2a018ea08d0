"""A table with every kind of column, and what a reader of Parquet or Iceberg should make of it."""

from rig.lake import comparable

TYPES = "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE TYPE pair AS (n int, tags text[]);"
TYPES += "CREATE DOMAIN cents AS numeric(12,2)"
# Each type, with Iceberg's name for it, and some values.
COLUMNS = [
    ("bool", "boolean", ["true", "false"]),
    ("int2", "int", ["-32768", "32767"]),
    ("int4", "int", ["-2147483648", "2147483647", "0"]),
    ("int8", "long", ["-9223372036854775808", "9223372036854775807"]),
    ("oid", "long", ["4294967295"]),
    ("float4", "float", ["0.1", "NaN", "-Infinity", "1e-45", "3.4028235e38"]),
    ("float8", "double", ["0.30000000000000004", "NaN", "Infinity", "5e-324"]),
    ("numeric(5,2)", "decimal(5, 2)", ["-999.99", "0", "0.05", "1.28"]),
    ("numeric(18,4)", "decimal(18, 4)", ["-99999999999999.9999", "12.5"]),
    ("numeric(19)", "decimal(19, 0)", ["-9999999999999999999", "9999999999999999999"]),
    ("numeric(38,10)", "decimal(38, 10)", ["-" + "9" * 28 + "." + "9" * 10, "0.0000000001"]),
    ("numeric(3,-2)", "decimal(5, 0)", ["99900", "-100"]),
    ("numeric(2,4)", "decimal(4, 4)", ["0.0099", "-0.0001"]),
    ("cents", "decimal(12, 2)", ["19.99"]),
    ("numeric(50,2)", "string", ["1" * 48 + ".25"]),
    ("numeric", "string", ["1e-20", "NaN", "-Infinity", "12.50"]),
    ("text", "string", ["", "é😀" * 20, 'q"\\\t\n', "z" * 5000]),
    ("char(3)", "string", ["a"]),
    ("bytea", "binary", ["", "\\x00ff", "\\x" + "ff" * 40]),
    ("uuid", "uuid", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "0" * 32]),
    ("date", "date", ["2026-05-28", "0001-01-01", "1969-12-31"]),
    ("time", "time", ["00:00", "23:59:59.999999"]),
    ("timestamp", "timestamp", ["1969-12-31 23:59:59.999999", "9999-12-31 01:02:03.5"]),
    ("timestamptz", "timestamptz", ["2026-05-28 20:26:40.25+02", "1900-01-01 00:00+05:45"]),
    ("timetz", "string", ["10:00+02"]),
    ("interval", "string", ["1 year 2 mons -3 days 00:00:00.25"]),
    ("jsonb", "string", ['{"a": [1, null]}', "null"]),
    ("json", "string", ['{"b":  1}']),
    ("mood", "string", ["ok"]),
    ("inet", "string", ["10.0.0.1/8"]),
    ("money", "string", ["12.34"]),
    ("bit(3)", "string", ["101"]),
    ("int4range", "string", ["[1,5)"]),
    ("int4[]", "list", ["{}", "{1,NULL,-3}"]),
    ("text[]", "list", ['{"",NULL,"NULL","a b"}']),
    ("numeric(20,1)[]", "list", ["{1.2,-3}"]),
    ("uuid[]", "list", ["{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}"]),
    ("timestamptz[]", "list", ['{"2026-05-28 20:26:40+02",NULL}']),
    ("pair", "struct", ['(1,"{a,NULL}")', "(,)", "(2,{})"]),
    ("pair[]", "list", ['{"(1,{x})",NULL,"(,)"}', "{}"]),
]
ROWS = 6
# psycopg does not take a composite apart.
COMPOSITES = {
    "pair": [{"n": 1, "tags": ["a", None]}, {"n": None, "tags": None}, {"n": 2, "tags": []}],
    "pair[]": [[{"n": 1, "tags": ["x"]}, None, {"n": None, "tags": None}], []],
}


def create(db):
    columns = ", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(COLUMNS))
    db.sql(TYPES, f"CREATE TABLE t (id int PRIMARY KEY, {columns})")


def insert(db, first):
    with db.connect() as connection:
        for row in range(ROWS):
            values = [some[row] if row < len(some) else None for _, _, some in COLUMNS]
            connection.execute(
                f"INSERT INTO t VALUES (%s{', %s' * len(values)})", [first + row, *values]
            )


def expected(db):
    def select(number, kind, stored):
        text = f"CASE WHEN c{number} IS NOT NULL THEN format('%s', c{number}) END"
        return text if stored == "string" else "NULL" if kind in COMPOSITES else f"c{number}"

    columns = ", ".join(select(n, kind, stored) for n, (kind, stored, _) in enumerate(COLUMNS))
    rows = [list(row) for row in db.sql(f"SELECT id, {columns} FROM t")]
    for row in rows:
        row[-2:] = [(some + [None] * ROWS)[row[0] % 100] for some in COMPOSITES.values()]
    return comparable(rows)
