"""The store reads, writes, casts, sorts and computes values as PostgreSQL does."""

import struct
from random import Random

import psycopg
import pytest

import expressions
from oracle import BINARY, TEXT, Oracle, ask, quote
from samples import INVALID, VALID, table_of_samples


def test_text_and_binary_forms(store, db15):
    with Oracle(store, db15) as oracle:
        for number, (kind, texts) in enumerate(VALID.items()):
            oracle.setup(f"CREATE TABLE t{number} (id serial PRIMARY KEY, v {kind})")
            insert = f"INSERT INTO t{number} (v) VALUES ($1) RETURNING v"
            oracle.setup("BEGIN")
            for text in texts:
                answer = oracle.check(insert, (0, TEXT, text.encode()), form=BINARY)
                assert not answer.error, (kind, text)
                oracle.check(insert, (answer.columns[0][1], BINARY, answer.rows[0][0]))
            oracle.setup("COMMIT")
            for text in INVALID.get(kind, []):
                assert oracle.check(insert, (0, TEXT, text.encode())).error, (kind, text)
            for form in (TEXT, BINARY):
                oracle.check(f"SELECT v FROM t{number} ORDER BY id", form=form)
            oracle.check(f"SELECT id FROM t{number} ORDER BY v DESC, id")
            oracle.check(f"SELECT count(DISTINCT v) FROM t{number}")


def test_damaged_binary_values_are_refused(store, db15):
    with Oracle(store, db15) as oracle:
        for kind in ["int4", "float8", "numeric", "uuid", "date", "time", "interval", "int4[]"]:
            answer = oracle.check(f"SELECT {quote(VALID[kind][2])}::{kind}", form=BINARY)
            oid, whole = answer.columns[0][1], answer.rows[0][0]
            for damaged in [whole + b"\0", *(whole[:size] for size in range(1, len(whole)))]:
                assert ask(oracle.store, "SELECT $1", (oid, BINARY, damaged)).error == "22"
        for oid, damaged in [
            (25, b"\xff"),
            (1082, struct.pack(">i", 2**31 - 2)),
            (1083, struct.pack(">q", -1)),
            (1114, struct.pack(">q", 2**63 - 2)),
            (1700, struct.pack(">hhhhh", 1, 0, 0, 0, 10000)),
            (1007, struct.pack(">5i", 1, 0, 23, 2**31 - 1, 1)),
        ]:
            assert ask(oracle.store, "SELECT $1", (oid, BINARY, damaged)).error == "22"


def test_casts(store, db15):
    kinds = [kind for kind in VALID if "[]" not in kind] + ["int4[]", "text[]", "float8[]"]
    with Oracle(store, db15) as oracle:
        for source in kinds:
            for target in kinds:
                if oracle.check(f"SELECT NULL::{source}::{target}").error:
                    continue
                for text in VALID[source]:
                    # PostgreSQL rounds its last timestamp to one that it cannot read back.
                    if not (text.startswith("294276") and target == "timestamp(1)"):
                        oracle.check(f"SELECT {quote(text)}::{source}::{target}")


def test_keys_sort_and_bound_as_values_do(store, db15):
    with Oracle(store, db15) as oracle:
        for number, (kind, texts) in enumerate(VALID.items()):
            if "jsonb" in kind:
                continue
            name = f"t{number}"
            rows = ", ".join(f"({quote(text)}, {n})" for text in texts for n in (1, -1))
            oracle.setup(
                f"CREATE TABLE {name} (k {kind}, n int, PRIMARY KEY (k, n))",
                f"INSERT INTO {name} VALUES {rows} ON CONFLICT DO NOTHING",
            )
            oracle.check(f"SELECT * FROM {name} ORDER BY k, n")
            for text in texts:
                for test in (f"k = {quote(text)} AND n > 0", f"k > {quote(text)}"):
                    oracle.check(f"SELECT * FROM {name} WHERE {test} ORDER BY k, n")


@pytest.mark.parametrize("seed", range(2))
def test_random_expressions(store, db15, seed):
    random = Random(seed)
    with Oracle(store, db15) as oracle:
        oracle.setup(*expressions.table(random, 40))
        for _ in range(1500):
            kind = random.choice([*expressions.COLUMNS, *"bbbbinss"])
            value = expressions.expression(random, kind, random.randint(1, 3))
            first = random.randrange(38)
            query = f"SELECT {value} AS x FROM t WHERE id BETWEEN {first} AND {first + 2}"
            oracle.check(query + " ORDER BY id")
        assert oracle.successes > 1000


def test_literals_names_and_precedence(store, db15):
    values = """
        -5; - -5; -2147483648; 2147483648; -9223372036854775808; 1e3; .5; 5 / 2; -5 % 3; 2 ^ 3 ^ 2;
        'a' 'b'; E'a\\n\\x41'; $q$it's$q$; U&'\\00e9'; NULL; NULL + 1; '1' + 1; '1.5' + 1; 1 = 'a';
        'a' || NULL; 'a' || 1; 1 || 2; 'a' < 'b'; NULL = NULL; NOT NULL; 1 AND true; 't' AND true;
        true; true::text; 1::bool; date '2026-05-28' + 1; interval '1 day' * 2; 1 IS TRUE;
        now() > '2020-01-01'; now() - '1 day'::interval < now(); current_date - current_date;
        coalesce(NULL, NULL); coalesce(1, 2.5); coalesce(1, true); greatest(1, NULL, '3');
        CASE WHEN true THEN 1 END; CASE 1 WHEN 1 THEN 'a' ELSE 2::text END; nullif(1, 1.0);
        nullif(2::int2, 0); ARRAY[1, 2.5]; ARRAY['a', NULL]; ARRAY[]::int[]; ARRAY[];
        (ARRAY[1, 2])[3]; ARRAY['1']::int[]; ARRAY[1] || '{2}'; 1 = ANY ('{1,2}'); 1 IN (NULL, 2);
        trim(BOTH 'x' FROM 'xax'); position('' IN 'a'); substring('abc' FOR 2); upper('a');
        'a'::char(3) = 'a'; 'a'::char(3) || 'b'; length('a'::char(3)); 'a'::char(3) LIKE 'a';
        'a'::char(3) = 'a '::varchar; octet_length('a'::char(3)); 'abc'::char;
        '{"a": 1}'::jsonb -> 'a'; '{"a": 1}'::jsonb @> '{}'; '{"a": 1}'::jsonb - 'a';
        round(2.5); round(2.5::float8); round(5); round(1234, -2); abs(-2147483648); 1 / 3.0;
        extract(year FROM date '2026-05-28'); date_trunc('day', timestamp '2026-05-28 01:00');
        interval '10 mons 10 days' * 0.7; interval '1 mon 1 day' / 0.01; '7' / '2'; 'a' || 'b';
        count(*); "[]"(); nonesuch(1); lower(1); lower(); 1 + true; 1 + 'a'::text
    """
    with Oracle(store, db15) as oracle:
        for value in values.split(";"):
            oracle.check(f"SELECT {value}")


def test_a_default_keeps_its_meaning(store, db15):
    defaults = [
        ("int", "(1 + 2) * -(3 - 5)"),
        ("text", "(-1)::text || 'it''s, (' -- A comment.\n"),
        ("bool", "((NULL OR true) IS NULL)"),
        ("bool", "((NOT true) = false IS NOT TRUE)"),
        ("bool", "((1 IN (1)) = (2 BETWEEN 1 AND 3))"),
        ("int", "(ARRAY[4, 5] || 6)[3] NOT NULL"),
        ("int[]", "ARRAY[1, 2]"),
        ("numeric(4,1)", "1.26 CONSTRAINT named NOT NULL"),
        ("text", "NULL NULL"),
    ]
    columns = [f"c{n} {kind} DEFAULT {value}" for n, (kind, value) in enumerate(defaults)]
    with Oracle(store, db15) as oracle:
        oracle.setup(
            f"CREATE TABLE t (id int CONSTRAINT é DEFAULT 7 PRIMARY KEY, {', '.join(columns)})",
            "CREATE TABLE u (id int PRIMARY KEY)",
            "INSERT INTO u VALUES (1)",
            "SELECT 'é'; ALTER TABLE u ADD " + ", ADD ".join(columns),
        )
        assert oracle.check("INSERT INTO t DEFAULT VALUES RETURNING *").rows
        assert oracle.check("SELECT * FROM u").rows


def test_a_feed_gives_the_same_json(store, db15, tidemark):
    feeds = []
    for source in (store, db15):
        source.sql(*table_of_samples())
        scan = tidemark.call("tail", source.uri, "t", "--with", "initial_scan=only")
        feeds.append(sorted(line.split(', "updated"')[0] for line in scan.lines()))
    assert len(feeds[0]) == max(map(len, VALID.values()))
    assert feeds[0] == feeds[1]


def test_where_values_differ_from_postgresql(store):
    assert store.sql("SELECT upper('é'), sqrt(2.25), '{\"b\":1,\"a\":2}'::json::text") == [
        ("É", 1.5, '{"a": 2, "b": 1}')
    ]
    assert store.value("SELECT 1e23::float8::text") == "1e+23"
    for value, remedy in [
        ("date '01/02/2026'", "year first"),
        ("timestamptz '2026-05-28 10:00 Europe/Oslo'", "as an offset"),
        ("'{{1},{2}}'::int[]", "use jsonb"),
        ("ARRAY[ARRAY[1]]::text[]", "use jsonb"),
    ]:
        with pytest.raises(psycopg.Error, match=remedy):
            store.sql(f"SELECT {value}")
