"""No statement, however deep, long or greedy, takes the server with it."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import psycopg
import pytest

from oracle import ask
from rig import wait_until

# What goes before and after the innermost value, once for each level. The result is its text.
NESTINGS = [
    ("(", "n", ")", "1"),
    ("", "n", " * 1", "1"),
    ("1 * (", "n", ")", "1"),
    ("+ ", "n", "", "1"),
    ("NOT NOT ", "n = 1", "", "t"),
    ("", "n", "::int8::int", "1"),
    ("", "n", " IS NOT NULL", "t"),
    ("abs(", "n", ")", "1"),
    ("CASE WHEN n = 1 THEN ", "n", " END", "1"),
    ("CASE ", "n", " WHEN 1 THEN n END", "1"),
    ("(n = 1 AND (n = 2 OR ", "n = 1", "))", "t"),
    ("(ARRAY[", "n", "])[1]", "1"),
    ("true IN (", "n = 1", ")", "t"),
    ("true BETWEEN false AND (", "n = 1", ")", "t"),
]


def repeated(text, count, separator=", "):
    return separator.join([text] * count)


@pytest.fixture
def connection(own_store):
    caps = ["prlimit", f"--data={2 * 2**30}", "--cpu=60"]
    with own_store("--max-sql-memory=64MB", wrapper=caps).connect() as opened:
        opened.execute("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)")
        yield opened
        assert opened.execute("SELECT n FROM t").fetchall() == [(1,)]


def test_nesting_works_up_to_the_limit(connection):
    for before, inner, after, result in NESTINGS:
        answers = [
            ask(connection, f"SELECT {before * depth}{inner}{after * depth} FROM t")
            for depth in (200, 330, 495, 995, 5000)
        ]
        assert answers[0].rows == ((result.encode(),),), (before, after)
        assert all(one.rows == answers[0].rows or one.error == "54" for one in answers)
        assert answers[-1].error == "54"


def test_other_deep_shapes_are_refused(connection):
    row = "(" + "1, " * 31
    labelled = "SELECT 1 AS case" + " UNION SELECT" * 900 + " 1 AS end"
    for statement, error in [
        (repeated("SELECT 1", 20000, " UNION "), "54"),
        (labelled + f", {labelled[7:]}" * 25, "54"),
        ("SELECT FROM t" + " JOIN t ON true AND true" * 20000, "54"),
        ("SELECT " + "(SELECT " * 490 + "1" + ")" * 490, "0A"),
        ("SELECT " + "ARRAY[" * 490 + "1" + "]" * 490, "0A"),
        ("SELECT " + row * 400 + "true" + f") = {row}true)" * 400, "0A"),
        ("SELECT " + "(" * 60 + "true" + " BETWEEN false AND true)" * 60, "54"),
        ("SELECT " + "(" * 20 + f"'{'x' * 2**17}'" + " BETWEEN 'a' AND 'b')" * 20, "54"),
        ("SELECT (repeat('[', 100000) || repeat(']', 100000))::jsonb", "22"),
        ("SELECT repeat('{', 100000)::int[]", "22"),
        (f"CREATE TABLE u (n int PRIMARY KEY DEFAULT {repeated('1', 5000, '+')})", "54"),
    ]:
        assert ask(connection, statement).error == error, statement[:80]
    deep = "(repeat('[', 1000) || repeat(']', 1000))::jsonb"
    assert ask(connection, f"SELECT {deep} @> {deep}").rows == ((b"t",),)


def test_long_flat_statements_work(connection):
    for condition in [
        repeated("n = 1", 20000, " OR "),
        repeated("n BETWEEN 0 AND 1", 5000, " AND "),
        f"(n, n) IN ({repeated('(1,1)', 5000)})",
        f"CASE {repeated('WHEN n = 2 THEN false', 5000, ' ')} ELSE true END",
        repeated(f"n IN ({repeated('1', 300)})", 9, " AND "),
    ]:
        assert ask(connection, f"SELECT n FROM t WHERE {condition}").rows == ((b"1",),)


def test_sizes_are_limited(connection):
    columns = [f"c{number}" for number in range(1601)]
    padded = "n::char(10000000)"
    for statement, words in [
        ("SELECT 1" + " " * 2**22, "longer than 4"),
        (f"SELECT {repeated('1', 1601)}", "1600 columns"),
        (f"SELECT n FROM t GROUP BY {repeated('1', 1601)}", "1600 terms"),
        (f"SELECT least({', '.join(f'sum({n})' for n in range(2001))})", "2000 aggregates"),
        (f"CREATE TABLE u ({' int, '.join(columns)} int PRIMARY KEY)", "1600 columns"),
        (f"CREATE TABLE u ({' int, '.join(columns[:33])} int, "
         f"PRIMARY KEY ({', '.join(columns[:33])}))", "32 columns"),
        (f"CREATE TABLE u ({', '.join(f'{c} int FAMILY {c}' for c in columns[:64])})", "64 column"),
        ("CREATE TABLE u (k text PRIMARY KEY); INSERT INTO u VALUES (repeat('k', 17000))", "key"),
        ("ALTER TABLE t ADD s text DEFAULT repeat('x', 70000)", "default is larger"),
        ("SELECT repeat('xx', 2000000000)", "a value would be larger"),
        ("SELECT lpad('', 2000000000)", "a value would be larger"),
        (f"SELECT '{{{repeated('a', 30)}}}'::char(10000000)[]", "a value would be larger"),
        (f"SELECT '{{{repeated('1e131071', 2100)}}}'::numeric[]", "a value would be larger"),
        ("SELECT ('[' || repeat('1e4900,', 60000) || '1]')::jsonb", "a value would be larger"),
        (f"SELECT {repeated(padded, 60)} FROM t", "one row or expression"),
        (f"SELECT concat({repeated(padded, 60)}) FROM t", "one row or expression"),
        (f"SELECT least({repeated('1e131071', 4200)})", "one row or expression"),
        ("SELECT max(lpad('', 100000)) FROM generate_series(1, 999) g GROUP BY g", "out of memory"),
        ("SELECT lpad('', 100000) FROM generate_series(1, 999) g ORDER BY -g", "out of memory"),
    ]:  # fmt: skip
        with pytest.raises(psycopg.Error, match=words):
            connection.execute(statement.encode())


def test_searches_in_large_values_end(connection):
    """Each would take hours if its time were the product of the sizes."""
    text, part = "repeat('a', 8000000)", "repeat('a', 4000000) || 'b'"
    ones, twos = (f"('{{' || repeat('{n},', 300000) || '2}}')::int[]" for n in (1, 2))
    query = f"""SELECT strpos({text}, {part}), length(replace({text}, {part}, '')),
                btrim({text}, repeat('b', 4000000) || 'a'), {ones} @> {twos}"""
    assert connection.execute(query).fetchall() == [(0, 8000000, "", True)]


def test_endless_work_can_be_cancelled(connection):
    ones, twos = (f"('[' || repeat('{n},', 200000) || '2]')::jsonb" for n in (1, 2))
    connection.execute(f"""CREATE TABLE u (s text, a jsonb, b jsonb, id serial PRIMARY KEY);
                           INSERT INTO u VALUES (repeat('a', 1000000), {ones}, {twos})""")
    for query in [
        "SELECT count(*) FROM generate_series(1, 9000000000000)",
        "SELECT repeat('a', 2000000) LIKE '%' || repeat('a', 1000000) || 'b'",
        "SELECT s || s LIKE '%' || s || 'b' FROM u",
        "SELECT a @> b FROM u",
    ]:
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(ask, connection, query)
            wait_until(lambda: connection.cancel() or answer.done(), "the cancel")  # noqa: B023
        assert answer.result().error == "57"


def test_garbled_statements_get_an_answer(connection):
    random = Random(0)
    statements = [
        "CREATE TABLE u ( a int PRIMARY KEY DEFAULT ( 1 ) , b text FAMILY f , FAMILY g ( a ) )",
        "ALTER TABLE u ADD COLUMN c int [ ] DEFAULT NULL CREATE IF NOT EXISTS FAMILY h , DROP c",
        "ALTER TABLE u SPLIT AT VALUES ( 1 ) , ( $1 )",
        "UPSERT INTO u ( a , b ) SELECT * FROM u AS OF SYSTEM TIME '-1us' RETURNING u . *",
        "INSERT INTO u VALUES ( 1 , DEFAULT ) ON CONFLICT ( a ) DO UPDATE SET b = excluded . b",
        "SELECT DISTINCT count ( * ) , a :: text FROM u GROUP BY 2 ORDER BY a LIMIT 1 FOR UPDATE",
        "SELECT ( ARRAY [ g ] ) [ 1 ] = ANY ( NULL ) FROM generate_series ( 1 , 2 ) g",
        "UPDATE u SET ( a , b ) = ( 1 , 'x' ) WHERE ( a , b ) IN ( ( 1 , NULL ) )",
        "SHOW RANGES FROM TABLE u",
        "SHOW COLUMNS FROM u",
        "DROP TABLE IF EXISTS u",
    ]
    words = " ".join(statements).split()
    errors_seen = set()
    for _ in range(3000):
        tokens = random.choice(statements).split()
        for _ in range(random.randrange(3)):
            at = random.randrange(len(tokens) + 1)
            tokens[at : at + random.choice([0, 1, 1, 2, 99])] = random.sample(
                words, random.randrange(2)
            )
        if tokens:
            errors_seen.add(ask(connection, " ".join(tokens)).error)
    assert {None, "42", "0A"} <= errors_seen
    assert "XX" not in errors_seen
