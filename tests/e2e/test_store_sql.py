"""The store's statements: against PostgreSQL where it has them, and on their own where not."""

from random import Random

import psycopg
import pytest

import expressions
from oracle import Oracle, ask


def random_query(random):
    def value(kinds):
        return expressions.expression(random, random.choice(kinds), random.choice([0, 0, 1]))

    def direction():
        return random.choice(["", "DESC", "NULLS FIRST", "DESC NULLS LAST"])

    # Left out are types whose equal values are written differently, and sums that round.
    plain = "bhilsvydctza"
    where = f"FROM t WHERE {value('b')} IS NOT FALSE"
    cut = random.choice(["", "", "LIMIT 3", "LIMIT 5 OFFSET 2", "OFFSET 30", "LIMIT NULL"])
    shape = random.randrange(4)
    if shape == 0:
        return f"SELECT id {where} ORDER BY {value(plain + 'nfpj')} {direction()}, id DESC {cut}"
    if shape == 1:
        outputs = f"{value(plain)} AS x, {value(plain)} AS w"
        return f"SELECT DISTINCT {outputs} {where} ORDER BY w {direction()}, 1 {cut}"
    totals = [
        "count(*)",
        f"count(DISTINCT {value(plain + 'nfpj')})",
        f"sum({value('hilnp')})",
        f"avg({value('hiln')})",
        f"sum(DISTINCT {value('hil')}) + count(i)",
        f"min({value('hilfsdctza')})",
        f"max({value('hilrsdctza')})",
        f"bool_and({value('b')}) OR bool_or(b)",
    ]
    totals = ", ".join(random.sample(totals, 3))
    if shape == 2:
        return f"SELECT {totals} {where}"
    key = value(plain)
    having = random.choice(["", "HAVING count(*) > 2", "HAVING max(i) IS NULL"])
    group = f"GROUP BY {random.choice([key, '1', 'x'])} {having}"
    return f"SELECT {key} AS x, {totals} {where} {group} ORDER BY 1 {direction()} {cut}"


def test_random_queries(store, db15):
    random = Random(0)
    with Oracle(store, db15) as oracle:
        oracle.setup(*expressions.table(random, 40))
        for _ in range(600):
            oracle.check(random_query(random))
        assert oracle.successes > 400


def test_clauses(store, db15):
    statements = """
        SELECT FROM t; SELECT t.*, t.n FROM public.t ORDER BY id; SELECT x.n FROM t x ORDER BY 1;
        SELECT t.n FROM t x; SELECT *; SELECT id AS n FROM t ORDER BY n DESC; TABLE t;
        SELECT id AS x, n AS x FROM t ORDER BY x; SELECT n FROM t ORDER BY 2;
        SELECT id, s, count(*) FROM t GROUP BY id ORDER BY id; SELECT s FROM t GROUP BY n;
        SELECT coalesce(n, 0) + 5000000000 FROM t GROUP BY coalesce(n, 0) ORDER BY 1;
        SELECT n + 1.5 FROM t GROUP BY n, n ORDER BY count(*), n; SELECT n, count(*) FROM t;
        SELECT count(*), max(n), avg(n) FROM t WHERE false; SELECT 1 FROM t HAVING true;
        SELECT sum(sum(n)) FROM t; SELECT 1 FROM t WHERE count(*) > 0; SELECT sum(s) FROM t;
        SELECT DISTINCT n FROM t ORDER BY id; SELECT 1 FROM t WHERE n; SELECT 1 LIMIT -1;
        SELECT id FROM t ORDER BY id OFFSET 1 FETCH FIRST 1 ROW ONLY; SELECT 1 LIMIT 0;
        VALUES (1, 'a'), (2.5, NULL) ORDER BY 1 DESC; VALUES (1), (1, 2); VALUES (1), (true);
        SELECT * FROM generate_series(5, 1, -2); SELECT * FROM generate_series(1, 2) g(a, b);
        SELECT g FROM generate_series(9223372036854775806, 9223372036854775807) g;
        SELECT g FROM generate_series(1, 9000) g ORDER BY g % 7 DESC, g LIMIT 3 OFFSET 1100;
        SELECT sum(g), avg(g) FROM generate_series(9223372036854775800, 9223372036854775807) g;
        INSERT INTO t VALUES (7, 1, 'a', 4); INSERT INTO t (id, id) VALUES (7, 7);
        INSERT INTO t (id, n) VALUES (7); INSERT INTO t VALUES (7, true); INSERT INTO t VALUES (n);
        INSERT INTO t VALUES (7, 2.5, 8) RETURNING *; INSERT INTO t VALUES (8, 1, 'long');
        INSERT INTO t SELECT id + 10, '4', NULL FROM t RETURNING *; INSERT INTO t DEFAULT VALUES;
        INSERT INTO t VALUES (1) ON CONFLICT (n) DO NOTHING;
        INSERT INTO t VALUES (1) ON CONFLICT ON CONSTRAINT t_pkey DO UPDATE SET n = 9 RETURNING s;
        INSERT INTO t VALUES (20, 1) ON CONFLICT (id) DO UPDATE SET n = 9 RETURNING excluded.n;
        INSERT INTO t VALUES (1), (1) ON CONFLICT (id) DO UPDATE SET n = 9;
        INSERT INTO t AS x VALUES (1) ON CONFLICT (id) DO UPDATE SET id = x.id + 30 RETURNING *;
        UPDATE t SET n = 1, n = 2; UPDATE t SET (n, s) = (id, n) WHERE id = 2 RETURNING *;
        UPDATE t SET id = NULL; UPDATE t SET n = max(n); UPDATE t SET s = DEFAULT RETURNING s;
        DELETE FROM t x WHERE x.id > 10 RETURNING x.id + 1 AS next; SELECT * FROM t FOR UPDATE
    """
    with Oracle(store, db15) as oracle:
        oracle.setup(
            "CREATE TABLE t (id int PRIMARY KEY, n int, s varchar(3) DEFAULT 'new')",
            "INSERT INTO t VALUES (1, 5, 'a'), (2, NULL, 'b'), (3, 5, NULL)",
        )
        for statement in statements.split(";"):
            oracle.check(statement, ordered="ORDER BY" in statement)


def random_write(random, extra):
    def key():
        return f"{random.randrange(5)}, '{random.choice('xyz')}'"

    def number():
        return random.choice(["NULL", "DEFAULT", *"123456"])

    rows = ", ".join(f"({key()}, {number()})" for _ in range(random.randint(1, 3)))
    column = random.choice(["n", "s", *extra])
    insert = f"INSERT INTO t (a, b, {column}) VALUES {rows}"
    where = random.choice([f"(a, b) = ({key()})", f"(a, b) > ({key()})", "n > 3", "s IS NULL"])
    change = f"{column} = excluded.{column}, m = t.m + 1"
    return random.choice(
        [
            insert,
            f"{insert} ON CONFLICT DO NOTHING",
            f"{insert} ON CONFLICT (b, a) DO UPDATE SET {change}",
            f"{insert} ON CONFLICT (a, b) DO UPDATE SET {change} WHERE t.n < 4",
            "INSERT INTO t (a, b, s) SELECT a, 'w', s FROM t WHERE b = 'x' ON CONFLICT DO NOTHING",
            f"UPDATE t SET {column} = {number()} WHERE {where}",
            f"UPDATE t SET n = m, m = n WHERE {where}",
            f"UPDATE t SET (a, b) = ({key()}) WHERE (a, b) = ({key()})",
            f"UPDATE t SET a = a + 5 WHERE a < 5 AND {where}",
            f"DELETE FROM t WHERE a > 4 OR {where}",
        ]
    ) + random.choice(["", " RETURNING *", " RETURNING s, a"])


@pytest.mark.parametrize("families", [False, True])
def test_random_writes(store, db15, families):
    random = Random(families)

    def on_both(statement):
        oracle.postgres.execute(statement.replace("FAMILY", "--"))
        oracle.store.execute(statement if families else statement.replace("FAMILY", "--"))

    def columns():
        return [row[0] for row in oracle.store.execute("SHOW COLUMNS FROM t")][5:]

    with Oracle(store, db15) as oracle:
        on_both("""CREATE TABLE t (n int DEFAULT 2 FAMILY one
                   , b text, a int, m int NOT NULL DEFAULT 0, s text FAMILY two
                   , PRIMARY KEY (a, b))""")
        for turn in range(150):
            in_transaction = random.random() < 0.6
            if in_transaction:
                oracle.setup("BEGIN")
            for step in range(random.randint(1, 6)):
                extra = columns()
                if random.random() < 0.04:
                    default = random.choice(["", "DEFAULT 7"])
                    on_both(f"ALTER TABLE t ADD c{turn}_{step} int {default} FAMILY f{turn % 3}")
                elif extra and random.random() < 0.04:
                    on_both(f"ALTER TABLE t DROP {random.choice(extra)}")
                elif random.random() < 0.01:
                    on_both("TRUNCATE t")
                elif oracle.check(random_write(random, extra), ordered=False).error:
                    break
            if in_transaction:
                oracle.check("SELECT * FROM t ORDER BY a, b")
                oracle.check(random.choice(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"]))
            oracle.check("SELECT * FROM t ORDER BY a, b")


def test_definitions(store, db15):
    statements = """
        CREATE TABLE t (id serial PRIMARY KEY, "Odd name" text, family text);
        CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE IF NOT EXISTS t (id int PRIMARY KEY);
        CREATE TABLE u (a int PRIMARY KEY, a int); CREATE TABLE u (a int, PRIMARY KEY (b));
        CREATE TABLE u (a int PRIMARY KEY, b int PRIMARY KEY); CREATE TABLE u (a nope PRIMARY KEY);
        CREATE TABLE u (a int PRIMARY KEY DEFAULT 'x'); CREATE TABLE u (a int DEFAULT 1 DEFAULT 2);
        CREATE TABLE u (a int NULL NOT NULL PRIMARY KEY);
        INSERT INTO t (family) VALUES ('a'), ('b') RETURNING *;
        ALTER TABLE t ADD n int NOT NULL DEFAULT 4, ADD COLUMN m text, DROP "Odd name"; TABLE t;
        ALTER TABLE t ADD n int; ALTER TABLE t ADD IF NOT EXISTS n int; ALTER TABLE t DROP nope;
        ALTER TABLE t DROP IF EXISTS nope; ALTER TABLE IF EXISTS nope ADD n int;
        ALTER TABLE t ADD k int NOT NULL; ALTER TABLE t ADD k int, DROP nope; TABLE t;
        ALTER TABLE t DROP n, ADD n text; ALTER TABLE t RENAME family TO kin;
        ALTER TABLE t RENAME n TO m; ALTER TABLE t RENAME id TO key; TABLE t;
        BEGIN; TRUNCATE t; INSERT INTO t DEFAULT VALUES; TABLE t; ROLLBACK; TABLE t;
        BEGIN; DROP TABLE t; CREATE TABLE t (x int PRIMARY KEY); TABLE t; ROLLBACK; TABLE t;
        BEGIN; CREATE TABLE u (x int PRIMARY KEY); INSERT INTO u VALUES (1); SELECT 1 / 0;
        TABLE u; COMMIT; TABLE u;
        BEGIN; CREATE TABLE u (x int PRIMARY KEY); INSERT INTO u VALUES (1);
        ALTER TABLE t RENAME TO v; ALTER TABLE u RENAME TO t; COMMIT; TABLE t; TABLE u; TABLE v;
        ALTER TABLE v RENAME TO t; TRUNCATE v, t, v; INSERT INTO v DEFAULT VALUES RETURNING key;
        TRUNCATE v RESTART IDENTITY; INSERT INTO v DEFAULT VALUES RETURNING key;
        BEGIN READ ONLY; DELETE FROM v; ROLLBACK;
        DROP TABLE t, nope; TABLE t; DROP TABLE IF EXISTS t, nope, v, t; TABLE v;
        CREATE TABLE t (id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY);
        INSERT INTO t VALUES (DEFAULT), (7), (DEFAULT); TABLE t; DROP TABLE t, t
    """
    with Oracle(store, db15) as oracle:
        for statement in statements.split(";"):
            oracle.check(statement, ordered=False)


def test_upsert_sets_only_its_columns(store):
    assert store.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 9, s text FAMILY words)",
        "UPSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c'), (3, 4, 'd')",
        "UPSERT INTO t (s, id) VALUES ('x', 1), ('y', 4)",
        "UPSERT INTO t (id) SELECT id FROM t",
        "UPSERT INTO t VALUES (2)",
        "SELECT * FROM t",
    ) == [(1, 1, "x"), (2, 9, None), (3, 4, "d"), (4, 9, "y")]


@pytest.mark.parametrize(("lock", "total"), [("", 0), ("FOR UPDATE", 1)])
def test_for_update_prevents_write_skew(store, lock, total):
    store.sql("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 1), (2, 1)")
    with store.connect() as first, store.connect() as second:
        for row, connection in enumerate((first, second), 1):
            connection.execute(f"BEGIN; TABLE t {lock}; UPDATE t SET n = 0 WHERE id = {row}")
        first.execute("COMMIT")
        assert ask(second, "COMMIT").error == ("40" if lock else None)
    assert store.value("SELECT sum(n) FROM t") == total


def test_show(store):
    store.sql(
        """CREATE TABLE t (id serial, city varchar(9), n numeric(4,1) NOT NULL DEFAULT 1 + 2,
           note text[], PRIMARY KEY (city, id), FAMILY main (id, city), FAMILY (note))""",
        "ALTER TABLE t ADD seen date CREATE IF NOT EXISTS FAMILY late",
        "ALTER TABLE t SPLIT AT VALUES ('oslo', 5)",
        "ALTER TABLE t SPLIT AT VALUES ('bergen')",
    )
    assert store.sql("SHOW TABLES") == [("t", "city, id", 2)]
    assert store.sql("SHOW COLUMNS FROM t") == [
        ("id", "integer", False, "serial", True, "main"),
        ("city", "varchar(9)", False, None, True, "main"),
        ("n", "numeric(4,1)", False, "1 + 2", False, "main"),
        ("note", "text[]", True, None, False, "fam_note"),
        ("seen", "date", True, None, False, "late"),
    ]
    assert [row[1:3] for row in store.sql("SHOW RANGES FROM TABLE t")] == [
        (None, "(bergen)"),
        ("(bergen)", "(oslo, 5)"),
        ("(oslo, 5)", None),
    ]


def test_as_of_system_time(store):
    store.sql("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 1), (2, 2)")
    written = store.value("SELECT max(crdb_internal_mvcc_timestamp) FROM t")
    store.sql("UPDATE t SET n = 5", "ALTER TABLE t DROP n", "TRUNCATE t", "ALTER TABLE t ADD m int")
    assert store.sql(f"SELECT n FROM t AS OF SYSTEM TIME {written} WHERE id = 2") == [(2,)]
    restore = f"INSERT INTO t SELECT * FROM t AS OF SYSTEM TIME '{written}' RETURNING id, m"
    assert store.sql(restore) == [(1, 1), (2, 2)]
    with store.connect() as connection:
        connection.execute("DELETE FROM t")
        query = "SELECT sum(id) FROM t AS OF SYSTEM TIME %s"
        assert connection.execute(query, [written]).fetchall() == [(3,)]
        for time in ["'soon'", "NULL", "'2999-01-01'", "id", "", "1, 2"]:
            assert ask(connection, f"SELECT * FROM t AS OF SYSTEM TIME {time}").error, time


def test_what_it_lacks_is_named(store):
    store.sql("CREATE TABLE t (id int PRIMARY KEY, n int)")
    for statement, words in [
        ("SELECT * FROM t JOIN t u USING (id)", "joins"),
        ("DELETE FROM t USING t u", "joins"),
        ("SELECT * FROM t WHERE id IN (SELECT 1)", "subqueries"),
        ("WITH x AS (SELECT 1) SELECT 1", "WITH queries"),
        ("SELECT 1 UNION SELECT 2", "UNION"),
        ("SELECT DISTINCT ON (n) id FROM t", "DISTINCT ON"),
        ("SELECT sum(n) OVER () FROM t", "window functions"),
        ("SELECT count(*) FILTER (WHERE n > 0) FROM t", "FILTER"),
        ("SELECT n FROM t GROUP BY ROLLUP (n)", "ROLLUP"),
        ("SELECT * FROM t FOR UPDATE SKIP LOCKED", "SKIP LOCKED"),
        ("SELECT * FROM t TABLESAMPLE SYSTEM (1)", "samples"),
        ("SELECT 'a' COLLATE \"C\"", "collations"),
        ("SELECT 'a' ~ 'a'", "no operator ~"),
        ("SELECT interval '1' day", "interval '1 day'"),
        ("SELECT c.relname FROM pg_catalog.pg_class c, t", "SHOW TABLES"),
        ("CREATE INDEX ON t (n)", "secondary indexes"),
        ("CREATE VIEW v AS SELECT 1", "CREATE VIEW"),
        ("CREATE TABLE u (id int)", "no primary key"),
        ("CREATE TABLE u (id jsonb PRIMARY KEY)", "jsonb in a primary key"),
        ("CREATE TABLE u (id int PRIMARY KEY, n int UNIQUE)", "constraints"),
        ("CREATE TABLE u (id int PRIMARY KEY CHECK (id > 0))", "constraints"),
        ("CREATE TABLE u (id int PRIMARY KEY REFERENCES t)", "constraints"),
        ("CREATE TABLE u (id int PRIMARY KEY, FAMILY f (n))", "does not exist"),
        ("CREATE TEMP TABLE u (id int PRIMARY KEY)", "temporary"),
        ("ALTER TABLE t ALTER n TYPE text", "kind of ALTER TABLE"),
        ("ALTER TABLE t DROP id", "primary key"),
        ("ALTER TABLE t ADD u uuid DEFAULT gen_random_uuid()", "row to row"),
        ("UPSERT INTO t VALUES (1) ON CONFLICT DO NOTHING", "write INSERT"),
        ("UPDATE t AS OF SYSTEM TIME '-1s' SET n = 1", "AS OF SYSTEM TIME|syntax"),
        ("SAVEPOINT s", "savepoints"),
        ("EXPLAIN SELECT 1", "EXPLAIN"),
        ("COPY t FROM 'rows.csv'", r"\\copy"),
    ]:
        with pytest.raises(psycopg.Error, match=words):
            store.sql(statement)
    assert store.sql("SHOW TABLES") == [("t", "id", 1)]
