"""A condition on the key reads only its rows, and loses none."""

from random import Random

import pytest
from psycopg import errors

from oracle import Oracle

# Around 255 and 511, a key's last byte carries over.
NUMBERS = [-1, 0, 1, 255, 256, 300, 511, 512]
WORDS = ["''", "'a'", "'a '", "'ab'", "'é'"]


def key_condition(random, depth):
    if depth > 0:
        terms = [
            key_condition(random, random.randrange(depth)) for _ in range(random.randint(2, 3))
        ]
        joined = random.choice([" AND ", " AND ", " OR "]).join(terms)
        return random.choice(["", "", "", "NOT "]) + f"({joined})"
    column = random.choice("aabc")
    pool = WORDS if column == "b" else [*NUMBERS, *NUMBERS, 0.5, 5000000000]
    x, y = random.choices([*pool, *pool, "NULL"], k=2)
    sign = random.choice(["=", "=", "<", "<=", ">", ">=", "<>"])
    low, high = sorted(random.sample(NUMBERS, 2))
    return random.choice(
        [
            f"{column} {sign} {x}",
            f"{x} {sign} {column}",
            f"{column} IN ({x}, {y})",
            f"{column} BETWEEN {x} AND {y}",
            f"(a > {low} AND a <= {high})",
            f"a {sign} {random.choice(['ANY', 'ALL'])} (ARRAY[{low}, {high}])",
            f"(a, b, c) {sign} ({low}, {random.choice(WORDS)}, {high})",
        ]
    )


def test_random_key_conditions(store, db15):
    random = Random(0)
    rows = [f"({a}, {b}, {c})" for a in NUMBERS for b in WORDS for c in NUMBERS[::3]]
    with Oracle(store, db15) as oracle:
        oracle.setup(
            "CREATE TABLE t (a int, b text, c int2, PRIMARY KEY (a, b, c))",
            f"INSERT INTO t VALUES {', '.join(rows[::2])}",
            "BEGIN",  # So that a scan also meets the transaction's own writes.
            f"INSERT INTO t VALUES {', '.join(rows[1::2])}",
            "DELETE FROM t WHERE a = 1 AND c = 255",
        )
        oracle.check("SELECT * FROM t WHERE a > 255 AND a <= 511 AND b = 'a'", ordered=False)
        for _ in range(500):
            condition = key_condition(random, random.randrange(3))
            answer = oracle.check(f"SELECT * FROM t WHERE {condition} ORDER BY a, b, c")
            assert not answer.error, condition


def test_a_key_condition_reads_only_its_span(store):
    store.sql(
        "CREATE TABLE t (a int, b int, n int, PRIMARY KEY (a, b))",
        "INSERT INTO t SELECT g / 10, g % 10, g FROM generate_series(0, 99) g",
    )
    trap = "1 / (n - 55) < 9"  # It comes first, and fails on the row (5, 5).
    with store.connect() as connection:
        for condition, values, count in [
            ("a = 4", [], 10),
            ("a > 5", [], 40),
            ("5 > a", [], 50),
            ("a IN (1, 9) AND b = 5", [], 2),
            ("a = 5 AND b BETWEEN 0 AND 4", [], 5),
            ("(a = 1 OR a = 5 AND b > 5)", [], 14),
            ("(a, b) > (5, 5)", [], 44),
            ("(a, b) IN ((5, 4), (5, 6))", [], 2),
            ("a = %s AND b = %s + 1", [5, 5], 1),
            ("a = ANY (%s)", [[4, 6]], 20),
            ("a IN (" + ", ".join(map(str, range(6, 20000))) + ")", [], 40),
        ]:
            for action in ("SELECT n FROM t", "UPDATE t SET n = n"):
                cursor = connection.execute(f"{action} WHERE {trap} AND {condition}", values)
                assert cursor.rowcount == count, condition
        assert connection.execute(f"SELECT FROM t WHERE {trap} ORDER BY a LIMIT 9").rowcount == 9
        assert connection.execute(f"DELETE FROM t WHERE {trap} AND a = 6").rowcount == 10
        with pytest.raises(errors.DivisionByZero):
            connection.execute(f"SELECT FROM t WHERE {trap} AND b = 1")
