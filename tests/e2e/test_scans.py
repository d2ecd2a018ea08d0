import json
import os
import pty
import re
import subprocess

import pytest

from harness import parse, replay, resolved_of
from outputs import DATA_FILE, FileOutput, catch_up
from rig import PROGRAM, wait_until
from validator import validate

ROWS = 20_000


@pytest.fixture
def table(db):
    db.sql(
        "CREATE TABLE t(k int PRIMARY KEY, s text)",
        f"INSERT INTO t SELECT i, repeat('x', 500) FROM generate_series(1, {ROWS}) i",
    )


def stall_in_scan(tidemark, proxy, command):
    proxy.allow(4_000_000)
    feed = tidemark.start(*command).started()
    feed.wait_until(lambda: proxy.stalled and tidemark.record()["checkpoint"]["ahead"], "pieces")
    return feed


def check_files(db, output):
    validate(output.partitions(), {"t": db.table("t", "k")}, lambda row: 0, 0)


@pytest.mark.parametrize("between", ["SELECT", "VACUUM FULL t", "ALTER TABLE t ADD extra int"])
@pytest.mark.usefixtures("table")
def test_a_resumed_scan_loses_no_delete(db, proxy, tidemark, between):
    output = FileOutput(tidemark.files, "?file_size=100KB")
    statement = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, resolved='20ms'"
    command = ["run", proxy.uri(db), statement]
    stall_in_scan(tidemark, proxy, command).kill()
    proxy.cut()
    first_run = output.data_files()
    assert output.resolved() == 0

    db.sql("DELETE FROM t WHERE k % 3 = 0", "UPDATE t SET k = -k WHERE k % 100 = 1", between)
    if "extra" in between:
        db.sql("UPDATE t SET extra = 1")
    feed = tidemark.start(*command)
    catch_up(feed, db, output)
    check_files(db, output)

    # Until the scan is done every file has its stamp, so only the epoch orders the runs.
    names = [DATA_FILE.fullmatch(path.name) for path in output.data_files()]
    assert output.data_files()[: len(first_run)] == first_run
    assert len({name["stamp"] for name in names}) == 1
    assert sorted({name["run"][:8] for name in names}) == ["00000001", "00000002"]
    left, whole = re.search(r"scanning (\S+) of (\S+)", feed.log).groups()
    assert (left == whole) == (between == "VACUUM FULL t")
    assert len(db.slots()) == 1


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE later ALTER k TYPE bigint",
        "ALTER TABLE later RENAME a TO c; ALTER TABLE later RENAME b TO a; "
        "ALTER TABLE later RENAME c TO b",
    ],
)
@pytest.mark.usefixtures("table")
def test_a_table_altered_after_the_snapshot_is_scanned_anew(db, proxy, tidemark, change):
    db.sql(
        "CREATE TABLE later(k int PRIMARY KEY, a int, b int); INSERT INTO later VALUES (0, 1, 2)"
    )
    statement = "CREATE CHANGEFEED FOR t, later WITH resolved='20ms'"
    feed = stall_in_scan(tidemark, proxy, ["run", proxy.uri(db), statement])
    db.sql(f"SET lock_timeout = '20s'; {change}")
    proxy.allow()
    rows = [row for row in feed.catch_up(db) if row.get("topic") == "later"]
    assert replay(rows) == db.table("later", "k")


def test_scan_only_needs_no_slot_and_no_replication_rights(own_db, tidemark):
    plain = own_db(wal_level="replica")
    plain.sql("CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 90000)")
    role, uri = plain.add_role("")
    plain.sql(f"GRANT SELECT ON t TO {role}")
    output = FileOutput(tidemark.files)
    statement = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH initial_scan='only', updated"
    tidemark.call("run", uri, statement + ", resolved")
    check_files(plain, output)
    assert plain.is_untouched()

    files = output.paths()
    assert "already finished" in tidemark.call("run", uri, statement).log
    assert output.paths() == files
    elsewhere = statement.replace("/files", "/elsewhere")
    assert "another feed" in tidemark.call("run", uri, elsewhere, status=2).log


@pytest.mark.usefixtures("table")
def test_an_interrupted_scan_only_feed_fails_until_it_is_dropped(db, proxy, tidemark):
    statement = "CREATE CHANGEFEED FOR t WITH initial_scan='only'"
    command = ["run", proxy.uri(db), statement]
    assert stall_in_scan(tidemark, proxy, command).stop() == 1
    proxy.cut()
    assert "tidemark drop" in tidemark.call(*command, status=1).log
    tidemark.call("drop", db.uri)
    assert replay(tidemark.call(*command).rows()) == db.table("t", "k")


@pytest.mark.usefixtures("table")
def test_the_scan_is_parallel_and_shows_a_bar_on_a_terminal(db, proxy, tmp_path):
    ours, theirs = pty.openpty()
    proxy.allow(4_000_000)
    command = [PROGRAM, "tail", proxy.uri(db), "t", "--with", "initial_scan=only"]
    with (tmp_path / "rows").open("wb") as rows:
        feed = subprocess.Popen(command, stdout=rows, stderr=theirs)
    os.close(theirs)
    shown = b""
    while not re.search(rb"scan \[=+ +\] +\d+% of [\d.]+MB, \d+ rows", shown):
        shown += os.read(ours, 4096)
    scanners = db.value(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
        "AND application_name = 'tidemark' AND xact_start IS NOT NULL"
    )
    proxy.allow()
    assert feed.wait() == 0
    os.close(ours)
    assert scanners >= 2
    lines = (tmp_path / "rows").read_text().splitlines()
    assert len(lines) == ROWS
    assert len({json.loads(line)["updated"] for line in lines}) == 1


@pytest.mark.usefixtures("table")
def test_a_stalled_scan_gives_way_to_ddl(db, tidemark):
    # The lock lasts only while the server has more of a piece than the sockets hold.
    db.sql(f"ALTER TABLE t ADD wide text DEFAULT '{'x' * 6000}'")
    statement = "CREATE CHANGEFEED FOR t WITH resolved='20ms'"
    limits = ["--max-memory", "8MB", "--max-disk", "0"]
    feed = tidemark.start("run", db.uri, statement, *limits, stdout=subprocess.PIPE)
    holding = (
        "SELECT FROM pg_stat_activity WHERE query ~ 'COPY [(]' AND datname = current_database()"
    )
    feed.wait_until(lambda: db.sql(holding), "a piece")
    db.sql("SET lock_timeout = '30s'; ALTER TABLE t ADD extra int")
    keys = set()
    while not resolved_of(value := parse(feed.popen.stdout.readline())):
        keys.update(value["key"])
    assert len(keys) == ROWS
    assert "gave way" in feed.log


@pytest.mark.usefixtures("table")
def test_a_resumed_scan_waits_for_no_running_statement_on_another_table(db, proxy, tidemark):
    db.sql("CREATE TABLE u (k int PRIMARY KEY)")
    command = ["run", proxy.uri(db), "CREATE CHANGEFEED FOR t, u"]
    stall_in_scan(tidemark, proxy, command).kill()
    proxy.cut()
    with db.connect() as writer, db.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        writer.pgconn.send_query(b"INSERT INTO u VALUES (1); SELECT pg_advisory_lock(1)")
        wait_until(lambda: db.sql("SELECT FROM pg_locks WHERE NOT granted"), "the writer")
        feed = tidemark.start(*command)
        feed.wait_until(
            lambda: any(parse(line).get("key") == [ROWS] for line in feed.lines()[-9:]),
            "the last row",
        )
        writer.close()


@pytest.mark.usefixtures("table")
def test_a_later_scan_has_a_timestamp_of_its_own(db, proxy, tidemark):
    command = ["run", proxy.uri(db), "CREATE CHANGEFEED FOR t WITH updated, resolved='20ms'"]
    stall_in_scan(tidemark, proxy, command).kill()
    proxy.cut()
    db.sql(f"UPDATE t SET s = 'last' WHERE k = {ROWS}")
    change, scanned = (row for row in tidemark.start(*command).catch_up(db) if row["key"] == [ROWS])
    assert change["updated"] < scanned["updated"]
