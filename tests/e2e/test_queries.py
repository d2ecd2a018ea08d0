"""CREATE CHANGEFEED ... AS SELECT, from both sources."""

import csv
import re
from decimal import Decimal
from random import Random

import psycopg
import pytest

import expressions
from harness import parse
from jobs import NAMES, Feed, refusal
from outputs import FileOutput, KafkaOutput
from rig import wait_until
from sink_outputs import avro_file

TABLE = "CREATE TABLE t(k int PRIMARY KEY, n int, s text, secret text)"


class Query(Feed):
    def statement(self, query, options):
        into = f"INTO '{self.output.uri}' WITH resolved='20ms'{options}"
        return f"CREATE CHANGEFEED {into} AS {query}"

    def rows(self):
        values = self.settle().values()
        return [{name: cell for name, cell in row.items() if name != "__crdb__"} for row in values]


@pytest.fixture
def server(serve):
    server = serve()
    server.db.sql(TABLE, *["ALTER TABLE t REPLICA IDENTITY FULL"] * server.has_slots)
    return server


def test_it_filters_and_projects_the_scan_and_the_changes(server):
    server.db.sql("INSERT INTO t VALUES (1, 10, 'a', 'x'), (2, 1, 'b', 'x'), (3, NULL, 'c', 'x')")
    feed = Query(server, "SELECT n * 2 AS twice, upper(s), s, s FROM t WHERE n > 5 OR k = 4")
    feed.settle()
    server.db.sql(
        "UPDATE t SET n = 7 WHERE k = 2", "INSERT INTO t VALUES (4), (5)", "DELETE FROM t"
    )
    nothing = {"s": None, "s_1": None, "twice": None, "upper": None}
    assert feed.settle().values() == [
        {"__crdb__": {"key": [1]}, "s": "a", "s_1": "a", "twice": 20, "upper": "A"},
        {"__crdb__": {"key": [2]}, "s": "b", "s_1": "b", "twice": 14, "upper": "B"},
        {"__crdb__": {"key": [4]}, **nothing},
        *({"__crdb__": {"deleted": True, "key": [key]}, **nothing} for key in [1, 2, 4]),
    ]
    assert feed.row()["description"].endswith("WHERE n > 5 OR k = 4")


@pytest.mark.sanitized
def test_event_op_and_cdc_prev(server):
    plain = Query(server, "SELECT event_op() AS op FROM t")
    with_diff = Query(server, "SELECT event_op() FROM t WHERE event_op() <> 'update'", "diff")
    previous = Query(
        server,
        "SELECT event_op() AS op, n - (cdc_prev).n AS step, cdc_prev FROM t "
        "WHERE cdc_prev IS NULL OR n IS DISTINCT FROM (cdc_prev).n",
    )
    old = {"k": 1, "n": 1, "s": 'a "\\,)', "secret": None}
    server.db.sql(
        "INSERT INTO t VALUES (1, 1, 'a \"\\,)')",
        "UPDATE t SET n = 5",
        "UPDATE t SET s = ''",
        "DELETE FROM t",
    )
    assert [row["op"] for row in plain.rows()] == ["upsert"] * 3 + ["delete"]
    assert with_diff.rows() == [{"event_op": "insert"}, {"event_op": "delete"}]
    assert previous.rows() == [
        {"op": "insert", "step": None, "cdc_prev": None},
        {"op": "update", "step": 4, "cdc_prev": old},
        {"op": "delete", "step": None, "cdc_prev": old | {"n": 5, "s": ""}},
    ]


def test_the_times_of_a_change(server):
    created = server.db.now()
    feed = Query(
        server,
        "SELECT crdb_internal_mvcc_timestamp AS mvcc, event_schema_timestamp() AS schema, "
        "extract(epoch FROM statement_timestamp()) AS seconds, changefeed_creation_timestamp() "
        "AS created, transaction_timestamp() = statement_timestamp() AS same FROM t",
        "updated",
    )
    server.db.sql("INSERT INTO t VALUES (1)")
    (row,) = feed.settle().values()
    updated = Decimal(row["__crdb__"]["updated"])
    assert row["mvcc"] == row["schema"] == updated
    assert row["seconds"] * 10**6 == updated // 1000
    assert created < row["created"] < updated
    assert row["same"]


@pytest.mark.parametrize(
    "options",
    ["diff, envelope=wrapped", "envelope=debezium", "format=avro, diff, envelope=wrapped", "diff"],
)
def test_a_column_that_is_not_selected_never_leaves(server, options):
    letters = FileOutput(server.files / "letters")
    feed = Query(
        server,
        "SELECT s, 10 / n AS share FROM t WHERE s IS DISTINCT FROM 'where' OR secret::int > 0",
        f"{options}, dead_letter='{letters.uri}'",
    )
    server.db.sql(
        "INSERT INTO t VALUES (1, 1, 'first', 'hunter2')",
        "UPDATE t SET s = 'second'",
        "UPDATE t SET n = 0",
        "UPDATE t SET s = 'where'",
        "DELETE FROM t",
    )
    paths = feed.settle().data_files()
    assert [(letter["key"], letter["value"]["after"]) for letter in letters.values()] == [
        ([1], {"s": "second"}),
        ([1], {}),
    ]
    assert "division by zero" in letters.values()[0]["reason"]
    written = b"".join(path.read_bytes() for path in paths + letters.data_files())
    assert b"first" in written
    assert b"hunter2" not in written + server.log.encode()
    assert b"secret" not in written
    if "wrapped" in options:
        values = (
            [v for p in paths for v in avro_file(p)] if "avro" in options else feed.output.values()
        )
        assert (values[1]["before"], values[1]["after"]) == (
            {"s": "first", "share": 10},
            {"s": "second", "share": 10},
        )


def test_a_row_that_kafka_refuses_is_a_dead_letter_of_what_is_selected(server, kafka):
    letters, output = FileOutput(server.files / "letters"), KafkaOutput(kafka, "t")
    server.sql(
        f"CREATE CHANGEFEED INTO '{output.uri}' WITH dead_letter='{letters.uri}', diff, "
        "envelope=wrapped, resolved='20ms' AS SELECT s FROM t"
    )
    server.db.sql("INSERT INTO t VALUES (1, 1, 'a', 'x')", "UPDATE t SET s = repeat('b', 2000000)")
    (letter,) = wait_until(letters.values, "the letter")
    assert (letter["value"]["before"], list(letter["value"]["after"])) == ({"s": "a"}, ["s"])


def test_a_row_that_it_fails_on_stops_the_feed_until_there_are_dead_letters(server):
    feed = Query(server, "SELECT 10 / n AS share FROM t")
    server.db.sql("INSERT INTO t VALUES (1, 0)", "INSERT INTO t VALUES (2, 5)")
    feed.wait(status="failed", error="cannot encode key [1] of t: the query's share fails")
    feed.alter(f"SET dead_letter='file://{server.files}/letters'")
    assert feed.do("RESUME").rows() == [{"share": 2}]


def test_it_is_compiled_for_each_version_until_it_no_longer_fits(server):
    every, some = (Query(server, f"SELECT {what} FROM t") for what in ("*", "n + 1 AS m"))
    server.db.sql("ALTER TABLE t DROP s, DROP secret, ADD z int")
    every.settle()
    some.settle()
    some.do("PAUSE")
    server.db.sql("INSERT INTO t VALUES (1, 1, 1)", "TRUNCATE t", "ALTER TABLE t RENAME n TO q")
    server.db.sql("INSERT INTO t VALUES (2, 2, 2)")
    rows = every.rows()
    server.db.sql("ALTER TABLE t DROP q", "INSERT INTO t VALUES (3, 3)")
    some.do("RESUME").wait(status="failed", error='the column "q" does not exist')
    assert [row.get("m", "truncate") for row in some.output.values()] == [2, "truncate", 3]
    assert rows[::2] == [{"k": 1, "n": 1, "z": 1}, {"k": 2, "q": 2, "z": 2}]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT nn FROM t", 'did you mean "n"?'),
        ("SELECT * FROM t WHERE n", "WHERE takes boolean"),
        ("SELECT random() FROM t", "result varies"),
        ("SELECT s AS __crdb__ FROM t", "another name"),
        ("SELECT (s).a FROM t", "fields"),
        ("SELECT gen_random_uuid() FROM t", "result varies"),
        ("SELECT current_user FROM t", "settings"),
        ("SELECT soundex(s) FROM t", "a changefeed query has no function soundex"),
        ("SELECT * FROM t WHERE cdc_prev = t", "cdc_prev"),
        ("SELECT * FROM t WHERE n = 'x'", "integer"),
        ("SELECT rank() OVER () FROM t", "window"),
    ],
)
def test_what_it_lacks_is_refused_at_creation(server, query, message):
    assert message in refusal(server, f"CREATE CHANGEFEED INTO 'null://' AS {query}")
    assert server.sql("SHOW CHANGEFEED JOBS") == []


def test_its_table_stays_and_its_sink_is_no_mirror(server, target):
    feed = Query(server, "SELECT * FROM t")
    feed.settle()  # A scan that the pause interrupted would restate the row.
    feed.do("PAUSE")
    assert "a query's table" in refusal(server, f"ALTER CHANGEFEED {feed.id} ADD t")
    assert "mirror" in refusal(server, f"CREATE CHANGEFEED INTO '{target.uri}' AS SELECT k FROM t")
    server.crash_and_restart()
    server.db.sql("INSERT INTO t VALUES (1)")
    assert len(feed.do("RESUME").rows()) == 1


def scan(tidemark, db, query, options="", status=0):
    state = f"--state={next(NAMES)}"
    statement = f"CREATE CHANGEFEED WITH initial_scan='only'{options} AS {query}"
    return tidemark.call("run", db.uri, statement, state, status=status)


def test_postgres_types_that_the_evaluator_lacks(db15, tidemark):
    db15.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN amount AS int",
        "CREATE TABLE t(k int PRIMARY KEY, m mood, a amount, i inet, j json, g int[], c char(3))",
        """INSERT INTO t VALUES (1, 'glad', 2, '10.0.0.0/8', '{"b": 1,"a": [2]}', '{{1},{2}}', 'x'),
            (2, 'sad', 3, NULL, NULL, NULL, NULL)""",
    )
    query = "SELECT m, a + 1 AS a, i, i::text || '!' AS x, j -> 'a' AS j, g, c FROM t WHERE "
    (row,) = scan(tidemark, db15, query + "m IN ('glad') AND c = 'x' AND i IS NOT NULL").rows()
    del row["__crdb__"]
    network = "10.0.0.0/8"
    assert row == {
        "m": "glad",
        "a": 3,
        "i": network,
        "x": f"{network}!",
        "j": [2],
        "g": [[1], [2]],
        "c": "x  ",
    }
    for condition in ("m > 'sad'", "i = '10.0.0.0/8'"):
        assert "cast it to text" in scan(tidemark, db15, query + condition, status=2).log
    assert (
        "cdc_prev needs whole old rows"
        in tidemark.call(
            "run", db15.uri, "CREATE CHANGEFEED AS SELECT cdc_prev FROM t", status=2
        ).log
    )
    assert db15.is_untouched()


def test_csv_has_only_what_is_selected(db15, tidemark):
    db15.sql(TABLE, "INSERT INTO t VALUES (1, 2, 'a,b', 'x')")
    lines = scan(tidemark, db15, "SELECT s, n + 1 FROM t", ", format=csv").lines()
    assert list(csv.reader(lines)) == [["a,b", "3"]]


def test_a_condition_on_a_value_that_the_log_leaves_out_sends_the_key_alone(db15, tidemark):
    db15.sql(TABLE, "ALTER TABLE t ALTER s SET STORAGE EXTERNAL")
    db15.sql("INSERT INTO t VALUES (1, 1, repeat('w', 9000))")
    options = "initial_scan='no', unchanged_values='omit', filter=events"
    statement = f"CREATE CHANGEFEED WITH {options} AS SELECT k, n FROM t WHERE s LIKE 'x%'"
    feed = tidemark.start("run", db15.uri, statement).started()
    db15.sql("UPDATE t SET n = 2")
    (row,) = feed.wait_for_rows(1)
    assert row == {"__crdb__": {"key": [1], "topic": "t", "unavailable": ["n"]}, "k": 1}


def test_json_and_hash_functions(db15, tidemark):
    db15.sql(
        """CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE t (k int PRIMARY KEY, m mood, at timestamptz, f float8, list text[], s text);
        INSERT INTO t VALUES (1, 'glad', '0044-03-15 12:00:00.5+01 BC', 'NaN', '{a,NULL}', 'é')"""
    )
    built = "jsonb_build_object('m', m, at, at, 'f', f, 'list', list, 'none', NULL, 'm', k > 0)"
    shared = f"{built} AS built, to_jsonb(m) AS m, jsonb_build_object() AS empty"
    query = f"SELECT {shared}, sha256(s) AS s FROM t"
    statement = f"CREATE CHANGEFEED WITH initial_scan='only', envelope=wrapped AS {query}"
    (row,) = tidemark.call("run", db15.uri, statement).rows()
    hashed = "encode(sha256(convert_to(s, 'UTF8')), 'hex') AS s"
    wanted = db15.sql(
        "SET TimeZone = 'UTC'", f"SELECT to_jsonb(r) FROM (SELECT {shared}, {hashed} FROM t) r"
    )
    assert [(row["after"],)] == wanted


def test_another_query_is_another_feed(db15, tidemark):
    db15.sql(TABLE)
    tidemark.start("run", db15.uri, "CREATE CHANGEFEED AS SELECT n FROM t").started().stop()
    other = tidemark.call("run", db15.uri, "CREATE CHANGEFEED AS SELECT s FROM t", status=2)
    assert "its query is SELECT n FROM t" in other.log


def by_value(text):
    """PostgreSQL writes a few large floats with one digit more."""
    return text and re.sub(r"[\d.]+e\+\d+", lambda number: str(float(number[0])), text)


@pytest.mark.parametrize("seed", range(2))
def test_random_expressions_equal_postgres(own_store, db15, seed):
    random = Random(seed)
    db15.sql(*expressions.table(random, 30))
    server = own_store(db15.uri)
    compared, nulls, errors = 0, 0, []
    with db15.connect() as postgres, server.connect() as feeds:
        postgres.execute("SET TimeZone = 'UTC'")
        for _ in range(150):
            kind = random.choice(list(expressions.COLUMNS))
            value, condition = (expressions.expression(random, k, 3) for k in (kind, "b"))
            query = f"SELECT id, ({value})::text AS v FROM t WHERE {condition} OR id < 9".encode()
            try:
                wanted = sorted(postgres.execute(query).fetchall())
            except psycopg.DataError:
                continue
            try:
                messages = feeds.execute(b"CREATE CHANGEFEED WITH initial_scan='only' AS " + query)
            except psycopg.Error as error:
                # SQL leaves open which operands are computed, and so which errors are met.
                errors.append(str(error))
                continue
            rows = [parse(message) for _, _, message in messages]
            found = sorted((row["id"], by_value(row["v"])) for row in rows)
            assert found == [(key, by_value(cell)) for key, cell in wanted], query
            compared += len(wanted)
            nulls += sum(cell is None for _, cell in wanted)
    assert 100 < nulls < compared - 100
    assert len(errors) < 8
    assert all("SQLSTATE 22" in error for error in errors)
