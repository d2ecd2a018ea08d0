"""Feeds from the embedded store: jobs, streams to a client, tail, the demo and the example."""

import itertools
import json
import re
import stat
import subprocess
from decimal import Decimal

import psycopg
import pytest

from harness import afters, parse
from outputs import DATA_FILE, FileOutput
from rig import PROGRAM, wait_until

TABLE = "CREATE TABLE t (k int PRIMARY KEY, a text, b text FAMILY cold)"


def changes(store, since, options="", targets="t"):
    """The values of a feed from `since` up to now."""
    bounds = f"cursor='{since}', end_time='{store.now()}'{options and ', '}{options}"
    return [
        parse(value) for *_, value in store.sql(f"CREATE CHANGEFEED FOR {targets} WITH {bounds}")
    ]


@pytest.fixture(params=["live", "exported"])
def settle(request, store):
    """A restart empties the list of recent writes, so that polls read RocksDB."""
    return store.crash_and_restart if request.param == "exported" else lambda: None


def test_cursor_and_end_time_are_both_exclusive(store, settle):
    store.sql(TABLE, *(f"INSERT INTO t VALUES ({k})" for k in range(4)))
    written = [at for (at,) in store.sql("SELECT crdb_internal_mvcc_timestamp FROM t")]
    settle()
    rows = store.sql(
        f"CREATE CHANGEFEED FOR t WITH updated, resolved, cursor='{written[0]}', "
        f"end_time='{written[3]}'"
    )
    assert [
        (table, key, Decimal(parse(value)["updated"])) for table, key, value in rows if key
    ] == [
        ("t", b"[1]", written[1]),
        ("t", b"[2]", written[2]),
    ]
    assert rows[-1][:2] == (None, None)
    assert written[3] - 1 <= Decimal(parse(rows[-1][2])["resolved"]) < written[3]


def test_a_row_comes_whole_and_once_with_its_state_before_the_transaction(store, settle):
    store.sql(TABLE, "INSERT INTO t VALUES (1, 'a', 'b')")
    since = store.now()
    store.sql(
        "UPDATE t SET b = 'b2'",
        "UPDATE t SET a = 'a2'; UPDATE t SET b = NULL;"
        "INSERT INTO t VALUES (5); DELETE FROM t WHERE k = 5",
        "UPDATE t SET k = 2",
    )
    settle()
    rows = [
        (row["key"], row["before"], row["after"])
        for row in changes(store, since, "diff, key_in_value")
    ]
    assert rows == [
        ([1], {"k": 1, "a": "a", "b": "b"}, {"k": 1, "a": "a", "b": "b2"}),
        ([1], {"k": 1, "a": "a", "b": "b2"}, {"k": 1, "a": "a2", "b": None}),
        ([1], {"k": 1, "a": "a2", "b": None}, None),
        ([2], None, {"k": 2, "a": "a2", "b": None}),
    ]


def test_each_row_has_the_columns_of_its_own_time(store, settle):
    store.sql(TABLE)
    since = store.now()
    store.sql(
        "INSERT INTO t VALUES (1, 'a', 'b')",
        "ALTER TABLE t ADD c int DEFAULT 5, DROP b",
        "UPDATE t SET a = 'a2'",
        "ALTER TABLE t RENAME a TO z; ALTER TABLE t RENAME TO u; DELETE FROM u",
    )
    settle()
    assert changes(store, since, "envelope=bare") == [
        {"k": 1, "a": "a", "b": "b"},
        {"k": 1, "a": "a", "c": 5},
        {"k": 1, "a": "a2", "c": 5},
        {"__crdb__": {"deleted": True}, "k": 1, "z": None, "c": None},
    ]


def test_a_scan_at_a_cursor_has_each_rows_own_write_time(store):
    store.sql(TABLE, "INSERT INTO t VALUES (1, 'a')", "UPDATE t SET b = 'b'")
    written, cursor = store.value("SELECT crdb_internal_mvcc_timestamp FROM t"), store.now()
    store.sql("UPDATE t SET a = 'later'")
    scanned, changed = changes(store, cursor, "initial_scan, updated, mvcc_timestamp, diff")
    assert scanned == {
        "after": {"k": 1, "a": "a", "b": "b"},
        "before": None,
        "mvcc_timestamp": str(written),
        "updated": str(cursor),
    }
    assert changed["mvcc_timestamp"] == changed["updated"] > str(cursor)


def test_a_job_writes_each_table_version_in_turn_and_goes_on_after_a_stop(store):
    store.sql(TABLE, "INSERT INTO t VALUES (1)")
    uri = "nodelocal://1/out?partition_format=flat"
    assert store.value(f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH updated, resolved='20ms'") == 1
    output = FileOutput(store.files / "out")

    def await_resolved():
        now = store.now()
        wait_until(lambda: output.resolved() >= now, "a resolved timestamp")

    await_resolved()
    assert store.stop() == 0
    store.start()
    store.sql("ALTER TABLE t DROP b", "ALTER TABLE t RENAME TO u", "INSERT INTO u VALUES (2)")
    await_resolved()
    names = [DATA_FILE.fullmatch(path.name) for path in output.data_files()]
    assert [(name["topic"], name["schema"]) for name in names] == [
        ("t", "1"),
        ("t", "2"),
        ("t", "3"),
    ]
    assert stat.S_IMODE((store.state / "jobs/1").stat().st_mode) == 0o600


def test_a_finished_job_does_not_run_again(store):
    store.sql(TABLE, "INSERT INTO t VALUES (1), (2)")
    store.sql("CREATE CHANGEFEED FOR t INTO 'null://' WITH initial_scan='only'")
    wait_until(lambda: "job 1: the feed has finished" in store.log, "the end")
    store.crash_and_restart()
    assert store.value("CREATE CHANGEFEED FOR t INTO 'null://' WITH initial_scan='no'") == 2
    assert "job 1: " not in store.log.partition("job 1: the feed has finished")[2]
    assert "null:// has discarded 2 rows" in store.log


def test_what_cannot_start_is_refused_and_leaves_no_job(own_store):
    store = own_store("--retention=100ms")
    store.sql(TABLE)
    old = store.now()

    def refusal(rest):
        with pytest.raises(psycopg.Error) as raised:
            store.sql(f"CREATE CHANGEFEED FOR {rest}")
        return str(raised.value)

    assert 'did you mean "t"' in refusal("tt INTO 'null://'")
    assert "in the future" in refusal("t INTO 'null://' WITH cursor='2100-01-01'")
    assert "not after the feed's start" in refusal("t INTO 'null://' WITH end_time='2001-01-01'")
    assert "PostgreSQL source only" in refusal("t INTO 'null://' WITH unchanged_values=omit")
    assert "hunter2" not in refusal("t INTO 'kafka://127.0.0.1:1?sasl_pasword=hunter2'")
    past_its_end = f"t INTO 'null://' WITH cursor='{old}', end_time='1'"
    wait_until(lambda: "older than the history" in refusal(past_its_end), "the collection")
    assert list((store.state / "jobs").iterdir()) == []


def test_a_time_before_the_table_is_named_as_the_cause(store):
    store.sql(TABLE)
    for statement in [
        "SELECT * FROM t AS OF SYSTEM TIME '-1m'",
        "CREATE CHANGEFEED FOR t WITH cursor='-1m'",
    ]:
        with pytest.raises(psycopg.errors.UndefinedTable, match="did not exist at"):
            store.sql(statement)


def test_a_feed_without_a_sink_streams_to_a_driver(store):
    store.sql(TABLE, "INSERT INTO t VALUES (1, 'scanned')")
    with store.connect() as connection:
        rows = connection.cursor().stream("CREATE CHANGEFEED FOR t WITH envelope=row")
        assert next(rows) == ("t", b"[1]", b'{"a": "scanned", "b": null, "k": 1}')
        store.sql("DELETE FROM t")
        assert next(rows) == ("t", b"[1]", None)
        connection.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            next(rows)


def test_a_stream_inside_begin_does_not_hold_the_history(own_store):
    store = own_store("--retention=100ms")
    store.sql(TABLE)
    with store.connect(autocommit=False) as connection:
        (cursor,) = connection.execute("SELECT cluster_logical_timestamp()").fetchone()
        later = store.now()
        rows = connection.cursor().stream(
            f"CREATE CHANGEFEED FOR t WITH cursor='{cursor}', resolved='20ms'"
        )

        def read_the_past_while_streaming():
            for _ in itertools.islice(rows, 1000):
                store.sql(f"SELECT * FROM t AS OF SYSTEM TIME {later}")

        try:
            with pytest.raises(psycopg.errors.SnapshotTooOld):
                read_the_past_while_streaming()
        finally:
            connection.cancel()
            rows.close()
            connection.rollback()


def test_copy_streams_readable_messages_to_psql(store):
    store.sql(TABLE, "INSERT INTO t VALUES (1, 'scanned')")
    copy = "COPY (CREATE CHANGEFEED FOR t WITH envelope=bare) TO STDOUT"
    command = ["stdbuf", "-oL", "psql", "-X", store.uri, "-c", copy]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as psql:
        try:
            assert psql.stdout.readline() == 't\t[1]\t{"a": "scanned", "b": null, "k": 1}\n'
            store.sql("UPDATE t SET b = 'live'")
            assert psql.stdout.readline() == 't\t[1]\t{"a": "scanned", "b": "live", "k": 1}\n'
        finally:
            psql.kill()


def test_tail_prints_what_it_prints_for_postgres(store, tidemark):
    name = '"Odd ""name"""'
    store.sql(f"CREATE TABLE {name} (k int PRIMARY KEY, v text)", f"INSERT INTO {name} VALUES (0)")
    tail = tidemark.start("tail", store.uri, name, "--with", "resolved=20ms").started()
    store.sql(rf"INSERT INTO {name} VALUES (1, E'a\tb\\c\n')")
    (row,) = tail.catch_up(store)
    assert row.keys() == {"after", "key", "topic", "updated"}
    assert (row["after"], row["key"]) == ({"k": 1, "v": "a\tb\\c\n"}, [1])
    assert row["topic"] == 'Odd "name"'
    assert tail.stop() == 0

    keys = tidemark.call("tail", store.uri, name, "--with", "initial_scan=only,envelope=key_only")
    assert keys.rows() == [{"key": [k], "topic": 'Odd "name"', "value": None} for k in (0, 1)]


def test_tail_says_why_it_cannot_start_or_go_on(store, tidemark):
    store.sql(TABLE)
    assert 'remedy: did you mean "t"' in tidemark.call("tail", store.uri, "tt", status=2).log
    for command in [("run", store.uri, "CREATE CHANGEFEED FOR t"), ("check", store.uri)]:
        assert "runs its own feeds" in tidemark.call(*command, status=2).log

    tail = tidemark.start("tail", store.uri, "t", "--with", "resolved=1h, on_drop=fail").started()
    store.sql("INSERT INTO t VALUES (1)", "DROP TABLE t")
    assert tail.wait() == 1
    assert afters(tail.rows()) == [{"k": 1, "a": None, "b": None}]
    assert "was dropped" in tail.log
    assert parse(tail.lines()[-1])["resolved"] >= tail.rows()[0]["updated"]


def test_the_demo_shows_a_feed_that_its_psql_line_can_join(tidemark):
    demo = tidemark.start(
        "demo", "--duration=1h", env={"TMPDIR": str(tidemark.directory)}
    ).started()
    psql = re.search("PGPASSWORD=.*", demo.log)[0]
    subprocess.run(f"{psql} -Xc \"INSERT INTO stock VALUES ('oar', 2)\"", shell=True, check=True)
    demo.wait_until(lambda: {"count": 2, "item": "oar"} in afters(demo.rows()), "the new row")
    demo.wait_until(lambda: any(row["topic"] == "orders" for row in demo.rows()), "the shop")
    assert '{"resolved":' in demo.output
    assert demo.stop() == 0
    assert not list(tidemark.directory.glob("tidemark-demo-*"))


def test_the_demo_ends_by_itself(tidemark):
    assert tidemark.call("demo").rows()
    assert "--duration" in tidemark.call("demo", "--duration=soon", status=2).log


def test_the_example_runs_and_the_server_opens_its_directory(tmp_path, store):
    store.stop()
    command = [PROGRAM.parent / "examples/embed", store.state]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [json.loads(line.removeprefix("orders [7] ")) for line in lines] == [
        {
            "after": after and {"id": 7, "item": after},
            "before": before and {"id": 7, "item": before},
        }
        for before, after in itertools.pairwise([None, "rope", "long rope", None])
    ]
    store.start()
    assert store.value("SHOW TABLES") == "orders"
