"""format=parquet, as pyarrow and DuckDB read it."""

import json
from pathlib import Path

import pytest

import lake_types
from bank import Bank
from lakes import LARGE
from outputs import FileOutput, catch_up
from rig.lake import comparable
from sink_outputs import S3Output

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"


def statement(output, options="", tables="t"):
    options = f"format=parquet, resolved='50ms'{options and ', '}{options}"
    return f"CREATE CHANGEFEED FOR {tables} INTO '{output.uri}' WITH {options}"


@pytest.fixture
def output(tidemark):
    return FileOutput(tidemark.files)


def records(readers, output):
    files = [readers.parquet(path) for path in output.data_files()]
    return [dict(zip(file["names"], row, strict=True)) for file in files for row in file["rows"]]


def test_every_type_is_read_as_it_was(db, tidemark, output, readers):
    lake_types.create(db)
    lake_types.insert(db, 0)
    feed = tidemark.start("run", db.uri, statement(output, "updated")).started()
    lake_types.insert(db, 100)
    catch_up(feed, db, output)
    wanted = lake_types.expected(db)
    files = [readers.parquet(path) for path in output.data_files()]
    assert comparable(row[:-2] for file in files for row in file["rows"]) == wanted
    rows = readers.sql(f"FROM '{output.directory}/*/*.parquet'")
    assert comparable(row[:-2] for row in rows) == wanted
    assert files[0]["names"][-2:] == ["__crdb__event_type", "__crdb__updated"]
    assert {column["compression"] for column in files[0]["columns"].values()} == {"ZSTD"}
    [statistics] = files[0]["columns"]["id"]["statistics"]
    assert (statistics["min"], statistics["max"]) == (0, lake_types.ROWS - 1)
    assert tidemark.call("verify", db.uri, statement(output, "updated")).output.startswith("ok")


@pytest.mark.parametrize("diff", [False, True])
def test_events(diff, db15, tidemark, output, readers):
    db15.sql(TABLE, "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1, 'a')")
    feed = tidemark.start("run", db15.uri, statement(output, "diff" * diff)).started()
    db15.sql("UPDATE t SET s = 'b'", "DELETE FROM t", "TRUNCATE t", "INSERT INTO t VALUES (2)")
    catch_up(feed, db15, output)
    rows = records(readers, output)
    assert [(row["k"], row["s"], row["__crdb__event_type"]) for row in rows] == [
        *[(1, "a", "c"), (1, "b", "u" if diff else "c"), (1, None, "d")],
        *[(None, None, "t"), (2, None, "c")],
    ]
    assert json.loads(rows[3]["__crdb__notice"])["truncate"] == {"table": "t"}
    assert list(rows[0]) == ["k", "s", "__crdb__event_type", *["__crdb__before"] * diff]
    if diff:
        olds = [None, {"k": 1, "s": "a"}, {"k": 1, "s": "b"}, None, None]
        assert [row["__crdb__before"] for row in rows] == olds


def test_a_row_keeps_its_key_and_says_what_it_lacks(db15, tidemark, output, readers):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY, n int, s text)")
    db15.sql(f"INSERT INTO t VALUES (1, 0, {LARGE.format(1)})")
    text = statement(output, "updated, unchanged_values='omit'").replace(" FOR t", "")
    feed = tidemark.start("run", db15.uri, f"{text} AS SELECT n, s FROM t").started()
    catch_up(feed, db15, output)
    db15.sql("UPDATE t SET n = 1")
    catch_up(feed, db15, output)
    first, second = records(readers, output)
    assert (len(first["s"]), first["__crdb__unavailable"]) == (9600, None)
    assert (second["n"], second["s"], second["__crdb__unavailable"]) == (1, None, ["s"])
    assert second["__crdb__key"] == {"k": 1}
    assert tidemark.call("verify", db15.uri, f"{text} AS SELECT n, s FROM t").output.startswith(
        "ok"
    )


def test_a_table_without_a_key_has_its_old_rows(db15, tidemark, output, readers):
    db15.sql(
        "CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)"
    )
    feed = tidemark.start("run", db15.uri, statement(output)).started()
    catch_up(feed, db15, output)
    db15.sql("UPDATE t SET n = 2", "DELETE FROM t")
    catch_up(feed, db15, output)
    assert [
        (row["__crdb__event_type"], row["__crdb__before"]) for row in records(readers, output)
    ] == [*[("c", None), ("u", {"n": 1}), ("d", {"n": 2})]]


def test_infinities_are_read_as_such_and_are_logged(db15, tidemark, output, readers):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY, d date, at timestamptz)")
    db15.sql("INSERT INTO t VALUES (1, 'infinity', '-infinity'), (2, '-infinity', 'infinity')")
    feed = tidemark.start("run", db15.uri, statement(output)).started()
    catch_up(feed, db15, output)
    query = f"SELECT d::text, \"at\"::text FROM '{output.directory}/*/*.parquet' ORDER BY k"
    assert readers.sql(query) == [("infinity", "-infinity"), ("-infinity", "infinity")]
    assert feed.log.count("t.d has an infinity") == 1


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("numeric(5,2)", "NaN"),
        ("time", "24:00"),
        ("timestamp", "294276-12-31"),
        ("int[]", "{{1},{2}}"),
        ("int[]", "[0:0]={1}"),
    ],
)
def test_a_value_without_a_form_is_not_changed(kind, value, db15, tidemark, output, readers):
    db15.sql(
        f"CREATE TABLE t (k int PRIMARY KEY, v {kind})",
        f"INSERT INTO t VALUES (1, '{value}'), (2, NULL)",
    )
    feed = tidemark.start("run", db15.uri, statement(output))
    assert feed.wait() != 0
    assert "key [1] of t: Parquet has no form for" in feed.log
    letters = FileOutput(tidemark.directory / "letters")
    feed = tidemark.start(
        "run", db15.uri, statement(output, f"dead_letter='{letters.uri}'")
    ).started()
    catch_up(feed, db15, output)
    assert {row["k"] for row in records(readers, output)} == {2}
    assert [letter["key"] for letter in letters.values()] == [[1]]


@pytest.mark.parametrize(
    "options", ["format=parquet, compression=gzip", "format=avro", "format=json"]
)
def test_each_table_gets_a_directory(options, db15, tidemark, minio):
    output = S3Output(minio, tidemark.files, partition_format="table", file_size="50KB")
    text = statement(output, "updated", "checking, savings").replace("format=parquet", options)
    with Bank(db15, accounts=1000):
        tidemark.start("run", db15.uri, text).started().kill()
        tidemark.start("run", db15.uri, text).started()
        assert tidemark.call("verify", db15.uri, text).output.startswith("ok")
    output.paths()
    assert {path.parent.name for path in output.data_files()} == {"checking", "savings"}
    assert list(output.directory.glob("*.RESOLVED"))


def test_verify_names_a_damaged_file_and_a_missing_row(db15, tidemark, output):
    db15.sql(TABLE, "INSERT INTO t VALUES (1, 'a')")
    text = statement(output, "updated")
    catch_up(tidemark.start("run", db15.uri, text).started(), db15, output)
    [path] = output.data_files()
    path.write_bytes(path.read_bytes()[:-20])
    found = tidemark.call("verify", db15.uri, text, status=1).output
    assert "no readable Parquet file" in found
    assert "[1]" in found


def test_only_a_feed_of_parquet_loads_the_library(db15, tidemark, output):
    db15.sql(TABLE)
    for options, is_loaded in [("format=json", False), ("format=parquet", True)]:
        feed = tidemark.start("run", db15.uri, statement(output).replace("format=parquet", options))
        maps = Path(f"/proc/{feed.started().popen.pid}/maps").read_text()
        assert ("libarrow" in maps) == is_loaded
        assert feed.stop() == 0
        tidemark.call("drop", db15.uri)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("WITH format=parquet", "Parquet is a format of files"),
        ("INTO 'file:///tmp/x' WITH format=parquet, envelope=bare", "envelope cannot be used"),
    ],
)
def test_refusals(rest, message, db15, tidemark):
    db15.sql(TABLE)
    assert (
        message in tidemark.call("run", db15.uri, f"CREATE CHANGEFEED FOR t {rest}", status=2).log
    )
