"""Partitions, encodings, values and indexes that a feed has to get through."""

import re
from pathlib import Path

import pytest

from harness import Database, afters, parse, replay
from outputs import FileOutput
from rig import wait_until

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
STATEMENT = "CREATE CHANGEFEED FOR t WITH updated, resolved='20ms'"


def megabytes(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_new_partitions_first_changes_all_arrive(db, tidemark, is_stopped):
    db.sql(f"{TABLE} PARTITION BY RANGE (k)")
    db.sql("CREATE TABLE old PARTITION OF t FOR VALUES FROM (0) TO (10)")
    feed = tidemark.feed(db, "t")
    if is_stopped:
        assert feed.stop() == 0
    db.sql(
        "CREATE TABLE new PARTITION OF t FOR VALUES FROM (10) TO (20)",
        "INSERT INTO t VALUES (11, 'a')",
        "UPDATE t SET s = 'b'",
        "DELETE FROM t",
        "CREATE TABLE deep PARTITION OF t FOR VALUES FROM (20) TO (30) PARTITION BY RANGE (k);"
        "CREATE TABLE leaf PARTITION OF deep DEFAULT; INSERT INTO t VALUES (21, 'c')",
        "DELETE FROM t",
    )
    if is_stopped:
        feed = tidemark.feed(db, "t")
    rows = feed.catch_up(db)
    assert [row["after"] and row["after"]["s"] for row in rows] == ["a", "b", None, "c", None]
    assert {row["topic"] for row in rows} == {"t"}


def test_a_partitions_drop_comes_before_its_successors_rows(db, tidemark):
    db.sql(f"{TABLE} PARTITION BY RANGE (k)")
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    assert feed.stop() == 0
    create = "CREATE TABLE p PARTITION OF t FOR VALUES FROM (0) TO (10)"
    db.sql(create, "INSERT INTO t VALUES (1)", "DROP TABLE p", create, "INSERT INTO t VALUES (2)")
    story = [row.get("key", "drop") for row in tidemark.feed(db, "t").catch_up(db)]
    assert story[0] == [1]
    assert story[story.index("drop") :] == ["drop", [2]]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "query", ["", " AS SELECT k, upper(s) AS s, s AS raw FROM t WHERE s LIKE '%a%'"]
)
def test_text_that_is_no_unicode_is_named_and_can_be_set_aside(shared_postgres, tidemark, query):
    with Database(shared_postgres(15), "ENCODING SQL_ASCII TEMPLATE template0") as db:
        db.sql(TABLE, r"INSERT INTO t VALUES (1, E'caf\351'), (2, E'caf\303\251')")
        db.sql("ALTER TABLE t REPLICA IDENTITY FULL")
        statement = STATEMENT.replace(" FOR t", "" if query else " FOR t")
        log = tidemark.call("run", db.uri, statement + query, status=1).log
        assert re.search(r"key \[1\] of t: .*\nremedy: .*dead_letter", log)

        letters = FileOutput(tidemark.files)
        feed = tidemark.start("run", db.uri, f"{statement}, dead_letter='{letters.uri}'{query}")
        feed.started().catch_up(db)
        db.sql(r"INSERT INTO t VALUES (3, E'\377a'), (4, 'a')")
        assert [(row.get("after") or row)["k"] for row in feed.catch_up(db)] == [2, 4]
        assert [letter["key"] for letter in letters.values()] == [[1], [3]]
        assert letters.values()[0]["value"]["after"].get("s") == (None if query else "caf\\xe9")


def test_a_name_that_is_no_unicode_makes_no_invalid_message(shared_postgres, tidemark):
    with Database(shared_postgres(15), "ENCODING SQL_ASCII TEMPLATE template0") as db:
        db.sql(
            r"""DO $$ BEGIN
            EXECUTE format('CREATE TABLE %I (k int PRIMARY KEY, %I int)', E'\351t', E'\351c');
            END $$"""
        )
        feed = tidemark.feed(db, "SCHEMA public")
        assert r'"\xe9t" or one of its columns has a name that is not valid UTF-8' in feed.log
        db.sql(
            r"""DO $$ BEGIN
            EXECUTE format('INSERT INTO %I VALUES (1, 2)', E'\351t');
            EXECUTE format('ALTER TABLE %I RENAME %I TO c', E'\351t', E'\351c');
            EXECUTE format('ALTER TABLE %I RENAME TO t', E'\351t');
            END $$"""
        )
        assert afters(feed.wait_for_rows(1)) == [{"k": 1, "c": 2}]


@pytest.mark.parametrize(
    ("encoding", "value"),
    [("UTF8", "convert_to(repeat(repeat('x', 1000), 540000), 'UTF8')"), ("WIN1252", r"E'\201'")],
)
def test_what_the_server_cannot_send_is_a_gap(shared_postgres, tidemark, encoding, value):
    with Database(shared_postgres(15), f"ENCODING {encoding} TEMPLATE template0") as db:
        kind = "bytea COMPRESSION lz4" if encoding == "UTF8" else "text"
        db.sql(f"CREATE TABLE t (k int PRIMARY KEY, s {kind})")
        feed = tidemark.feed(db, "t")
        db.sql(f"INSERT INTO t VALUES (1, {value})", "INSERT INTO t VALUES (2)")
        assert feed.wait() == 1
        assert "on_gap='rescan'" in feed.log
        feed = tidemark.start("run", db.uri, f"{STATEMENT}, on_gap='rescan'")
        assert feed.wait() == 1
        assert re.search(r"key \[1\] of t: .*\nremedy: .*dead_letter", feed.log)

        letters = FileOutput(tidemark.files)
        feed = tidemark.feed(db, "t", f"on_gap='rescan', dead_letter='{letters.uri}'")
        assert [row["key"] for row in feed.catch_up(db) if "key" in row] == [[2]]
        assert [letter["key"] for letter in letters.values()] == [[1]]


def test_an_index_on_a_function_of_an_extension_stops_nothing(db15, tidemark):
    db15.sql(
        "CREATE EXTENSION earthdistance CASCADE",
        "CREATE TABLE t (k int PRIMARY KEY, lat float8, lon float8, s text)",
        "ALTER TABLE t ALTER s SET STORAGE EXTERNAL",
        "CREATE INDEX ON t USING gist (ll_to_earth(lat, lon))",
        "INSERT INTO t VALUES (1, 59.9, 10.7, repeat('s', 9000))",
    )
    output = FileOutput(tidemark.files)
    statement = STATEMENT.replace("WITH", f"INTO '{output.uri}' WITH")
    tidemark.start("run", db15.uri, statement).started()
    db15.sql("UPDATE t SET lat = 60")
    assert tidemark.call("verify", db15.uri, statement).output.startswith("ok: 1 rows")
    assert replay(output.values()) == db15.table("t", "k")


def test_the_memory_for_a_huge_value_is_given_back(db15, tidemark):
    db15.sql(TABLE, "ALTER TABLE t ALTER s SET COMPRESSION lz4")
    feed = tidemark.start("run", db15.uri, "CREATE CHANGEFEED FOR t INTO 'null://'").started()
    db15.sql("INSERT INTO t VALUES (1, repeat(repeat('x', 1000), 100000))")
    wait_until(lambda: megabytes(feed) > 100, "the value")
    wait_until(lambda: megabytes(feed) < 40, "the memory to be freed")
    assert "retrying" not in feed.log


def test_tables_that_come_and_go_are_forgotten_and_no_row_is_repeated(db15, tidemark):
    db15.sql(TABLE)
    feed = tidemark.feed(db15, f"DATABASE {db15.name}")
    for turn in range(3):
        names = [f"t{turn}_{number}" for number in range(300)]
        db15.sql(";".join(f"CREATE TABLE {name} (LIKE t INCLUDING ALL)" for name in names))
        db15.sql(f"INSERT INTO t VALUES ({turn})", f"INSERT INTO {names[-1]} VALUES (0)")
        feed.wait_until(lambda name=names[-1]: f'"{name}"' in feed.output, "the last table")
        db15.sql(f"DROP TABLE {', '.join(names)}")
        feed.catch_up(db15)
    feed.wait_until(lambda: tidemark.record()["epoch"] == 2, "a new attempt")
    rows = [row for row in feed.catch_up(db15) if row.get("topic") == "t"]
    assert [row["k"] for row in afters(rows)] == [0, 1, 2]
    assert sum("drop" in parse(line) for line in feed.lines()) == 900
