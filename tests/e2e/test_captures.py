"""One slot for all of a server's feeds, and the change log between that slot and them."""

import contextlib
import shutil
import signal

import psycopg
import pytest

from bank import Bank
from captures import (
    TABLES,
    await_slot_past_now,
    captures,
    flip_byte,
    in_time,
    insert_noise,
    published,
    segments,
    slot_lag,
    write_wal,
)
from disk import SmallDisk
from jobs import Feed
from rig import wait_until
from validator import Notice, replay
from web import fetch

SESSIONS = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'tidemark'"""


@pytest.fixture
def serve_on(own_store):
    def start(db, *flags, **how):
        db.sql(TABLES)
        server = own_store(db.uri, *flags, **how)
        server.db = db
        return server

    return start


def test_thirty_feeds_take_one_slot_and_few_connections(db, serve_on):
    server = serve_on(db)
    feeds = [Feed(server, "tuw"[number % 3]) for number in range(30)]
    db.sql("INSERT INTO t VALUES (1); INSERT INTO u VALUES (2); INSERT INTO w VALUES (3)")
    stamps = set()
    for number, feed in enumerate(feeds):
        (row,) = feed.catch_up()
        assert row.key == (1 + number % 3,)
        stamps.add(row.updated)
    assert len(stamps) == 1
    (capture,) = captures(server)
    assert db.slots() == db.publications() == [capture["slot_name"]]
    assert capture["jobs"] == [feed.id for feed in feeds]
    assert {feed.row()["slot_name"] for feed in feeds} == {capture["slot_name"]}
    wait_until(lambda: db.value(SESSIONS) <= 8, "idle connections to close")


@pytest.mark.sanitized
def test_feeds_come_and_go_without_disturbing_the_others(db, serve_on):
    server = serve_on(db)
    first = Feed(server, "t, u")
    steady = Feed(server, "u")
    started = steady.row()["started"]
    first.do("PAUSE").alter("ADD w DROP u")
    assert published(db) == ["t", "u", "w"]
    db.sql("INSERT INTO u VALUES (1)", "INSERT INTO w VALUES (2)")
    assert first.do("RESUME").story() == [("w", {"k": 2, "v": None})]

    first.do("CANCEL")
    assert published(db) == ["u"]
    db.sql("INSERT INTO u VALUES (3)")
    assert steady.keys("u") == [1, 3]
    assert (steady.row()["started"], steady.row()["last_error"]) == (started, None)
    server.crash_and_restart()
    steady.do("CANCEL")
    assert db.is_untouched()
    assert not {"log", "captures"} & {path.name for path in server.state.iterdir()}


@pytest.mark.sanitized
def test_feeds_that_join_under_writes_each_start_from_one_state(db, serve_on):
    server = serve_on(db)
    with Bank(db, accounts=500, pause=0) as bank:
        feeds = [Feed(server, "checking, savings") for _ in range(5)]
    for feed in feeds:
        bank.validate(feed.settle())
        assert len({row.updated for row in in_time(feed.catch_up())[:450]}) == 1


def test_a_new_feed_waits_only_for_the_writers_of_a_table_that_was_not_published(db15, serve_on):
    server = serve_on(db15)
    Feed(server, "t")
    with db15.connect() as old, server.connect() as creator:
        with old.transaction():
            old.execute("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)")
            second = Feed(server, "t")
            creator.pgconn.send_query(b"CREATE CHANGEFEED FOR u INTO 'null://'")
            wait_until(lambda: f"pid {old.info.backend_pid}" in server.log, "the wait")
        assert creator.pgconn.get_result().get_value(0, 0) == b"3"
        assert creator.pgconn.get_result() is None
    assert second.keys() == [1]
    wait_until(lambda: "job 3: scanned 1 rows" in server.log, "the scan")


@pytest.mark.parametrize("options", ["", "publication='mine'"])
def test_a_table_is_added_from_now_though_the_log_has_its_past(db15, serve_on, options):
    server = serve_on(db15)
    db15.sql("CREATE PUBLICATION mine FOR TABLE t, u, w")
    Feed(server, "u", options)
    feed = Feed(server, "t", options)
    feed.settle()
    feed.do("PAUSE")
    db15.sql("INSERT INTO u VALUES (1)", "TRUNCATE u", "ALTER TABLE u ADD n int")
    feed.alter("ADD u, w")
    server.crash_and_restart()
    db15.sql("INSERT INTO u VALUES (2)", "INSERT INTO w VALUES (3)")
    assert [(topic, row["k"]) for topic, row in feed.do("RESUME").story()] == [("u", 2), ("w", 3)]


def test_a_table_is_added_on_a_quiet_database(db15, serve_on):
    server = serve_on(db15)
    db15.sql("CREATE PUBLICATION mine FOR TABLE t, u")
    feed = Feed(server, "t", "publication='mine'")
    feed.settle()
    feed.do("PAUSE").alter("ADD u")
    feed.do("RESUME")
    db15.sql("INSERT INTO u VALUES (1)")
    assert feed.story() == [("u", {"k": 1, "v": None})]


def test_a_table_that_takes_a_leavers_name_stays_published(db15, serve_on):
    server = serve_on(db15)
    staying, leaving = Feed(server, "u"), Feed(server, "t")
    waits = """SELECT FROM pg_stat_activity WHERE datname = current_database()
        AND application_name = 'tidemark' AND query LIKE '%pg_locks%'"""
    with db15.connect() as migration, server.connect() as client:
        with migration.transaction():
            migration.execute("ALTER TABLE t RENAME TO old; ALTER TABLE u RENAME TO t")
            client.pgconn.send_query(f"CANCEL JOB {leaving.id}".encode())
            wait_until(lambda: db15.sql(waits), "the wait for the lock")
        while client.pgconn.get_result():
            pass
    leaving.wait(status="canceled")
    assert "t" in published(db15)
    db15.sql("INSERT INTO t VALUES (1)")
    assert staying.story() == [("u", {"k": 1, "v": None})]


def test_each_publication_has_a_capture_and_a_broken_one_gets_a_successor(db15, serve_on):
    server = serve_on(db15)
    db15.sql("CREATE PUBLICATION mine FOR TABLE t, u")
    own, _, named = (Feed(server, "t", with_) for with_ in ["", *["publication='mine'"] * 2])
    assert sorted(capture["jobs"] for capture in captures(server)) == [[1], [2, 3]]
    db15.sql(f"DROP PUBLICATION {own.row()['slot_name']}", "INSERT INTO t VALUES (1)")
    assert "cannot follow" in own.wait(status="failed")["error"]
    assert Feed(server, "t").keys() == named.keys() == [1]
    own.do("CANCEL")
    assert len(db15.slots()) == 2


def test_a_paused_job_leaves_the_slot_free_and_reads_the_log_after_a_crash(db, serve_on):
    server = serve_on(db)
    paused, running = Feed(server, "t"), Feed(server, "u")
    paused.settle()
    paused.do("PAUSE")
    rows = insert_noise(db, "t", 1)
    running.settle()
    assert slot_lag(db) > 1_000_000
    write_wal(db, 65)
    await_slot_past_now(db)

    (capture,) = captures(server)
    assert (capture["status"], capture["held_by"]) == ("running", paused.id)
    assert 400_000 < capture["held_log_bytes"] <= capture["log_bytes"]
    assert capture["oldest"] < capture["newest"]
    wait_until(lambda: (paused.row()["held_log_bytes"] or 0) > 400_000, "the listing")
    metrics = fetch(server.http, "/metrics").text
    assert f'tidemark_capture_running{{slot="{capture["slot_name"]}"}} 1' in metrics
    server.crash_and_restart()
    assert paused.do("RESUME").keys() == rows


def test_the_sink_of_a_run_costs_the_source_nothing_while_it_is_down(db15, tidemark):
    db15.sql(TABLES)
    statement = "CREATE CHANGEFEED FOR t WITH updated, resolved='20ms'"
    stuck = tidemark.start("run", db15.uri, statement, "--max-memory=8MB", stdout=-1).started()
    rows = insert_noise(db15, "t", 8)
    write_wal(db15, 65)
    await_slot_past_now(db15)
    assert not list(tidemark.state.glob("spill/*"))
    stuck.kill()
    stuck.popen.stdout.close()
    assert [row["after"]["k"] for row in tidemark.feed(db15, "t").catch_up(db15)] == rows


@pytest.mark.sanitized
def test_history_goes_first_and_a_full_log_moves_the_job_that_holds_it(db, serve_on):
    server = serve_on(db, "--max-log=4MB")
    paused, running = Feed(server, "t"), Feed(server, "t")
    rows = insert_noise(db, "t", 12)
    assert paused.keys() == rows
    assert len(captures(server)) == 1
    started = running.row()["started"]

    paused.do("PAUSE")
    rows += insert_noise(db, "t", 6, len(rows) + 1)
    assert "of the change log" in paused.wait(running_status="--max-log is 4MB")["running_status"]
    rows += insert_noise(db, "t", 20, len(rows) + 1)
    assert running.keys() == rows
    assert running.row()["started"] == started
    assert sorted(capture["jobs"] for capture in captures(server)) == [[paused.id], [running.id]]
    assert (
        sum({path.stat().st_ino: path.stat().st_size for path in segments(server.state)}.values())
        <= 4 << 20
    )
    assert f"job {paused.id} now reads the slot" in server.log
    await_slot_past_now(db, running.row()["slot_name"])

    with stopped(server):
        (server.state / "captures").unlink()
    server.crash_and_restart()
    delivered = running.catch_up()
    running.do("CANCEL")
    assert paused.do("RESUME").keys() == rows
    assert paused.catch_up() == delivered
    paused.do("CANCEL")
    assert db.is_untouched()


def write_past_a_paused_feed(server, megabytes):
    """Returns a paused feed of t, a running one, and the keys that were then inserted."""
    paused, running = Feed(server, "t"), Feed(server, "t")
    paused.settle()
    paused.do("PAUSE")
    return paused, running, insert_noise(server.db, "t", megabytes)


def test_with_no_slot_to_spare_a_full_log_waits_and_loses_nothing(own_db, serve_on):
    db = own_db(max_replication_slots=1)
    server = serve_on(db, "--max-log=1MB")
    paused, running, rows = write_past_a_paused_feed(server, 16)
    running.wait(running_status="max_replication_slots leaves no room")
    assert captures(server)[0]["status"] == "full"
    assert paused.do("RESUME").keys() == running.keys() == rows
    wait_until(lambda: captures(server)[0]["status"] == "running", "room")


def await_full(server):
    wait_until(lambda: captures(server)[0]["status"] == "full", "a full log")


def test_a_capture_that_reconnects_with_a_full_log_lets_its_feeds_make_room(own_db, serve_on):
    db = own_db(max_replication_slots=1)
    server = serve_on(db, "--max-log=1MB")
    paused, running, rows = write_past_a_paused_feed(server, 16)
    await_full(server)
    db.server.stop("immediate")
    wait_until(lambda: captures(server)[0]["status"] == "retrying", "the capture to notice")
    db.server.start()
    wait_until(lambda: db.sql("SELECT FROM pg_replication_slots WHERE active"), "the capture")
    assert paused.do("RESUME").keys() == running.keys() == rows


def test_a_feed_that_is_ahead_of_a_full_log_has_its_holder_moved(db15, serve_on):
    server = serve_on(db15, "--max-log=64MB")
    paused, running, rows = write_past_a_paused_feed(server, 16)
    running.settle()
    with stopped(server):
        for path in segments(server.state)[1:]:
            path.unlink()
        server.flags[-1] = "--max-log=1MB"
    assert running.keys() == rows
    assert paused.row()["slot_name"] != running.row()["slot_name"]
    assert paused.do("RESUME").keys() == rows


@contextlib.contextmanager
def paused_lake(server, lake):
    """Afterwards the job is resumed, and has to deliver the whole table."""
    job = server.value(lake.define(options="min_checkpoint_frequency='1s'").statement)
    lake.catch_up()
    server.sql(f"PAUSE JOB {job}")
    yield
    server.sql(f"RESUME JOB {job}")
    lake.catch_up().assert_equal(readers=["duckdb"])


def test_a_lake_that_has_read_all_of_a_full_log_frees_it(db15, serve_on, lake, tmp_path):
    server = serve_on(db15, "--max-log=4MB", f"--files-dir={tmp_path}")
    with paused_lake(server, lake):
        insert_noise(db15, "t", 1)
        write_wal(db15, 65)
        await_slot_past_now(db15)
        insert_noise(db15, "t", 24, 1001)
        await_full(server)


@pytest.mark.parametrize("limit", ["0", "1MB"])
def test_a_transaction_may_be_larger_than_the_log(db15, serve_on, limit):
    server = serve_on(db15, f"--max-log={limit}")
    feeds = [Feed(server, "t"), Feed(server, "u")]
    db15.sql("INSERT INTO t SELECT i, repeat(md5(i::text), 10) FROM generate_series(1, 60000) i")
    assert [len(feed.catch_up()) for feed in feeds] == [60000, 0]
    assert len(db15.slots()) == 1


def test_a_transaction_and_its_fetched_values_may_both_be_larger_than_the_log(db15, serve_on):
    server = serve_on(db15, "--max-log=1MB")
    db15.sql("ALTER TABLE t ADD body text, ALTER body SET STORAGE EXTERNAL")
    insert_noise(db15, "t", 16)
    db15.sql("UPDATE t SET body = repeat(v, 2)")
    feed = Feed(server, "t", "initial_scan=no")
    db15.sql("UPDATE t SET v = reverse(v)")
    assert replay(feed.settle().partitions()[0])["t"] == db15.table("t", "k")


def test_the_log_leaves_a_tenth_of_its_disk_free(db15, serve_on, tmp_path):
    with SmallDisk(tmp_path / "disk", "8m") as disk:
        flags = {"wrapper": disk.wrapper, "state": disk.directory / "state"}
        server = serve_on(db15, f"--files-dir={tmp_path / 'files'}", **flags)
        server.files = tmp_path / "files"
        feed = Feed(server, "t")
        rows = insert_noise(db15, "t", 24)
        assert feed.keys() == rows
        usage = shutil.disk_usage(disk.inside)
        assert usage.free > usage.total / 11
        assert feed.row()["last_error"] is None


def tear(paths):
    paths[-1].write_bytes(paths[-1].read_bytes()[:-1000])


DAMAGE = {
    "torn": tear,
    "flipped": lambda paths: flip_byte(paths[len(paths) // 2], 5000),
    "missing": lambda paths: paths[len(paths) // 2].unlink(),
    "all gone": lambda paths: shutil.rmtree(paths[0].parents[2]),
}


@contextlib.contextmanager
def stopped(server):
    assert server.stop() == 0
    yield
    server.start()


def test_a_table_of_a_feed_that_a_crash_cut_short_is_taken_for_no_partition(db15, serve_on):
    server = serve_on(db15)
    db15.sql("CREATE TABLE p (LIKE u INCLUDING ALL) PARTITION BY RANGE (k)")
    feed = Feed(server, "p")
    feed.settle()
    feed.do("PAUSE")
    with db15.connect() as old, contextlib.closing(server.connect()) as creator, old.transaction():
        old.execute("INSERT INTO u VALUES (0)")
        creator.pgconn.send_query(b"CREATE CHANGEFEED FOR u INTO 'null://'")
        wait_until(lambda: "u" in published(db15), "the table to be published")
        server.stop(signal.SIGKILL)
    shutil.rmtree(server.state / "log")  # The crash has taken the looks that saw the table.
    db15.sql("INSERT INTO u VALUES (1)")
    server.start()
    assert feed.do("RESUME").story() == []


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_read_again_from_a_slot_that_still_has_it(db15, serve_on, damage):
    server = serve_on(db15, "--max-log=16MB")
    paused, running, rows = write_past_a_paused_feed(server, 4)
    running.settle()
    with stopped(server):
        DAMAGE[damage](segments(server.state))
    rows += insert_noise(db15, "t", 1, len(rows) + 1)
    assert paused.do("RESUME").keys() == rows
    assert paused.catch_up() == running.catch_up()


@pytest.mark.parametrize("damage", ["flipped", "missing"])
def test_a_lake_gets_past_damage_between_two_snapshots(db15, serve_on, lake, tmp_path, damage):
    server = serve_on(db15, "--max-log=16MB", f"--files-dir={tmp_path}")
    with paused_lake(server, lake):
        insert_noise(db15, "t", 4)
        wait_until(lambda: len(segments(server.state)) > 6, "the log")
        with stopped(server):
            DAMAGE[damage](segments(server.state))


@pytest.mark.parametrize("damage", ["flipped", "missing", "all gone"])
def test_damage_that_the_slot_has_passed_is_a_gap_for_those_who_need_it(db15, serve_on, damage):
    server = serve_on(db15, "--max-log=16MB")
    feeds = [Feed(server, "t", options) for options in ["", "on_gap='rescan'", ""]]
    failing, rescanning, running = feeds
    for feed in feeds[:2]:
        feed.settle()
        feed.do("PAUSE")
    rows = insert_noise(db15, "t", 4)
    write_wal(db15, 65)
    await_slot_past_now(db15)
    running.settle()
    with stopped(server):
        DAMAGE[damage](segments(server.state))
    assert "changes may be missing" in failing.do("RESUME").wait(status="failed")["error"]
    assert rescanning.do("RESUME").keys() == rows
    assert sum(isinstance(event, Notice) for event in rescanning.catch_up()) == 1
    if damage != "all gone":  # The slot may be past any feed's last checkpoint.
        assert [row.key[0] for row in running.catch_up()] == rows


def test_feeds_that_start_over_let_go_of_a_full_log(db15, serve_on):
    server = serve_on(db15, "--max-log=4MB")
    feeds = [Feed(server, "t", "on_gap='rescan'") for _ in range(2)]
    for feed in feeds:
        feed.settle()
        feed.do("PAUSE")
    rows = insert_noise(db15, "t", 1)
    write_wal(db15, 65)
    await_slot_past_now(db15)
    rows += insert_noise(db15, "t", 24, len(rows) + 1)
    await_full(server)
    flip_byte(segments(server.state)[1], 5000)
    for feed in feeds:
        feed.do("RESUME")
    assert [feed.keys() for feed in feeds] == [rows, rows]


@pytest.mark.sanitized
def test_a_lost_slot_is_a_gap_only_after_all_that_the_log_has(db15, serve_on):
    server = serve_on(db15)
    paused, running = Feed(server, "t"), Feed(server, "t", "on_gap='rescan'")
    paused.settle()
    paused.do("PAUSE")
    db15.sql("INSERT INTO t VALUES (1)")
    running.settle()
    with stopped(server):
        db15.wait_for_idle_slots()
        db15.sql(
            f"SELECT pg_drop_replication_slot('{db15.slots()[0]}')", "INSERT INTO t VALUES (2)"
        )
    assert running.keys() == Feed(server, "t").keys() == [1, 2]
    assert "changes may be missing" in paused.do("RESUME").wait(status="failed")["error"]
    assert [row.key for row in paused.output.partitions()[0] if hasattr(row, "key")] == [(1,)]


@pytest.mark.parametrize("text", [None, "tidemark-captures 1 00000000\n[]"])
def test_a_lost_list_of_captures_is_made_anew(db15, serve_on, text):
    server = serve_on(db15)
    first, second = Feed(server, "t"), Feed(server, "u")
    with stopped(server):
        roll = server.state / "captures"
        roll.write_text(text) if text else roll.unlink()
    first.do("CANCEL")
    db15.sql("INSERT INTO u VALUES (1)")
    assert second.keys("u") == Feed(server, "u").keys("u") == [1]
    assert len(db15.slots()) == 1


def test_a_newer_list_of_captures_is_refused(db15, tidemark):
    tidemark.state.mkdir()
    (tidemark.state / "captures").write_text("tidemark-captures 2\n")
    refused = tidemark.call("serve", db15.uri, "--listen=127.0.0.1:0", status=2)
    assert "it has format 2, and this Tidemark reads up to 1" in refused.log


def test_feeds_leave_the_servers_last_connections_to_others(own_db, serve_on):
    db = own_db(max_connections=14)
    server = serve_on(db)
    role, uri = db.add_role("")
    rows = insert_noise(db, "t", 8)
    with db.connect() as locker, locker.transaction():
        feeds = [Feed(server, "t") for _ in range(8)]
        for feed in feeds:
            feed.alter("RESCAN t")
        with contextlib.ExitStack() as others:
            for _ in range(2):
                others.enter_context(psycopg.connect(uri))
    assert feeds[-1].keys() == rows
    assert role not in server.log
