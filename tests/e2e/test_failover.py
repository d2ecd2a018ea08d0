"""Promotions, restores and other clusters: the feed follows, or says that it cannot."""

import contextlib
import json
import shutil
import signal
import subprocess

import pytest

from bank import Bank
from conftest import available
from harness import Database
from jobs import refusal
from outputs import FileOutput, KafkaOutput, catch_up
from rig import wait_until
from rig.postgres import Postgres
from validator import Notice, first_deliveries, replay

TABLE = "CREATE TABLE t (k int PRIMARY KEY)"
STANDBY = {"hot_standby_feedback": "on", "wal_receiver_status_interval": "1s"}


class Pair(contextlib.ExitStack):
    """A primary and its standby. SOURCE names the standby first."""

    def __init__(self, version, tidemark, **settings):
        super().__init__()
        self.tidemark = tidemark
        self.output = FileOutput(tidemark.files)
        self.primary = self.enter_context(available(lambda: Postgres(version)))
        self.db = Database(self.primary)
        self.db.sql(TABLE)
        self.standby = self.enter_context(Postgres(version, copy_of=self.primary, **STANDBY))
        self.await_standby()
        for name, value in settings.items():
            self.db.sql(f"ALTER SYSTEM SET {name} = '{value}'", "SELECT pg_reload_conf()")
        hosts = f"127.0.0.1:{self.standby.port},127.0.0.1:{self.primary.port}"
        self.source = f"postgres://postgres@{hosts}/{self.db.name}"

    def start(self, tables="t", options=""):
        into = f"INTO '{self.output.uri}' WITH updated, resolved='50ms'{options}"
        return self.tidemark.start("run", self.source, f"CREATE CHANGEFEED FOR {tables} {into}")

    def sync_slot(self):
        """The copy lasts only once the slot has passed all that the standby has let go of."""

        def is_synced():
            self.db.sql("SELECT pg_log_standby_snapshot()")
            return standby.execute("SELECT FROM pg_replication_slots WHERE NOT temporary").rowcount

        with self.standby.connect() as standby:
            standby.execute("ALTER SYSTEM SET sync_replication_slots = on")
            standby.execute("SELECT pg_reload_conf()")
            wait_until(is_synced, "the standby to keep the slot")

    def await_standby(self):
        written = self.db.value("SELECT pg_current_wal_lsn()")
        query = f"""SELECT FROM pg_stat_replication
            WHERE replay_lsn >= '{written}' AND application_name = 'walreceiver'"""
        wait_until(lambda: self.db.sql(query), "the standby")

    def fail_over(self):
        self.primary.stop("immediate")
        self.standby.promote()
        self.db.server = self.standby

    def keys(self, feed):
        catch_up(feed, self.db, self.output)
        (events,) = self.output.partitions()
        first_deliveries(events)
        return sorted(key for (key,) in replay(events)["t"])

    def truncates(self):
        return sum(
            isinstance(event, Notice) for event in first_deliveries(self.output.partitions()[0])
        )


def test_a_running_feed_follows_a_promotion(tidemark):
    with Pair(18, tidemark, synchronized_standby_slots="standby") as pair:
        with Bank(pair.db, accounts=2000) as bank:
            feed = pair.start("checking, savings").started()
            pair.sync_slot()
            commits = bank.commits
            wait_until(lambda: bank.commits > commits + 100, "commits")
            pair.fail_over()
            wait_until(lambda: bank.commits > commits + 300, "commits")
        catch_up(feed, pair.db, pair.output)
        bank.validate(pair.output)
        assert "failover" not in feed.log


@pytest.mark.parametrize(("major", "is_synced"), [(15, False), (18, False), (18, True)])
def test_a_stopped_feed_resumes_on_the_promoted_standby_or_offers_a_scan(
    major, is_synced, tidemark
):
    with Pair(major, tidemark) as pair:
        feed = pair.start().started()
        assert ("synchronized_standby_slots" if major == 18 else "does not outlast") in feed.log
        pair.db.sql("INSERT INTO t VALUES (1)")
        assert pair.keys(feed) == [1]
        if is_synced:
            pair.sync_slot()
        assert feed.stop() == 0
        pair.db.sql("INSERT INTO t VALUES (2)")
        pair.await_standby()
        pair.fail_over()
        feed = pair.start()
        if not is_synced:
            assert feed.wait() == 1
            assert "no longer exists, so changes may be missing" in feed.log
            assert "on_gap='rescan'" in feed.log
            feed = pair.start(options=", on_gap='rescan'")
        assert pair.keys(feed) == [1, 2]
        assert pair.truncates() == (not is_synced)


def test_a_standby_that_was_behind_is_a_gap_although_it_has_the_slot(tidemark):
    with Pair(18, tidemark) as pair:
        feed = pair.start().started()
        pair.sync_slot()
        pair.standby.promote()
        pair.db.sql("INSERT INTO t VALUES (1)")
        assert pair.keys(feed) == [1]
        feed.kill()
        pair.primary.stop("immediate")
        pair.db.server = pair.standby
        # Its log has the first where the feed has already read, and then passes the checkpoint.
        pair.db.sql(
            "INSERT INTO t VALUES (2)", "SELECT pg_switch_wal()", "INSERT INTO t VALUES (3)"
        )
        feed = pair.start()
        assert feed.wait() == 1
        assert "does not have the transaction that the checkpoint ends with" in feed.log
        assert pair.keys(pair.start(options=", on_gap='rescan'")) == [2, 3]


def test_a_row_that_a_promoted_standby_never_had_is_a_gap_even_before_a_checkpoint(tidemark):
    with Pair(18, tidemark) as pair:
        feed = pair.start().started()
        pair.sync_slot()
        feed.kill()
        pair.output.uri += "?file_size=1"
        feed = pair.start(options=", min_checkpoint_frequency='1h'").started()
        now = pair.db.value("SELECT pg_current_wal_lsn()")
        streams = f"SELECT FROM pg_stat_replication WHERE sent_lsn > '{now}'"
        wait_until(
            lambda: pair.db.sql(f"{streams} AND application_name = 'tidemark'"), "the stream"
        )
        pair.standby.promote()
        pair.db.sql("INSERT INTO t VALUES (1)")
        feed.wait_until(pair.output.values, "the row")
        feed.kill()
        pair.primary.stop("immediate")
        pair.db.server = pair.standby
        pair.db.sql("SELECT pg_switch_wal()", "INSERT INTO t VALUES (2)")
        feed = pair.start()
        assert feed.wait() == 1
        assert pair.keys(pair.start(options=", on_gap='rescan'")) == [2]


def test_a_feed_leaves_an_old_primary_that_is_still_up_once_its_stream_breaks(tidemark):
    with Pair(18, tidemark, synchronized_standby_slots="standby") as pair:
        feed = pair.start(options=", on_gap='rescan'").started()
        pair.sync_slot()
        pair.standby.promote()
        pair.db.sql("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
        pair.db.server = pair.standby
        pair.db.sql("INSERT INTO t VALUES (1)")
        assert pair.keys(feed) == [1]


def test_a_schema_change_that_the_standby_never_got_holds_nothing_up(tidemark):
    with Pair(18, tidemark, synchronized_standby_slots="standby") as pair:
        feed = pair.start().started()
        pair.sync_slot()
        pair.standby.promote()
        pair.db.sql("ALTER TABLE t ADD n int DEFAULT 1")
        feed.wait_for_log("holds the stream back for a standby")
        feed.wait_until(lambda: "marker" in json.dumps(tidemark.record()), "it to be found")
        pair.primary.stop("immediate")
        pair.db.server = pair.standby
        pair.db.sql("INSERT INTO t VALUES (1)")
        assert pair.keys(feed) == [1]


def test_a_half_sent_transaction_allows_no_drop_and_is_a_gap_if_it_is_lost(
    tidemark, kafka, own_store
):
    with Pair(18, tidemark) as pair:
        pair.db.sql("CREATE TABLE u (k int PRIMARY KEY, s text)")
        server = own_store(pair.source, "--max-memory=8MB")
        into = f"INTO '{KafkaOutput(kafka).uri}' WITH delivery='exactly_once', resolved='10ms'"
        job = server.value(f"CREATE CHANGEFEED FOR t, u {into}")
        pair.sync_slot()
        server.sql(f"PAUSE JOB {job}")
        pair.await_standby()
        pair.standby.stop()
        pair.db.sql(
            "INSERT INTO t SELECT generate_series(1, 200000);"
            "INSERT INTO u VALUES (1, repeat('x', 2000000))"
        )
        server.sql(f"RESUME JOB {job}")
        server.await_job(job, status="failed", error="max.message.bytes")
        assert "a part of a transaction" in refusal(server, f"ALTER CHANGEFEED {job} DROP u")
        pair.primary.stop("immediate")
        pair.standby.start()
        pair.standby.promote()
        server.sql(f"RESUME JOB {job}")
        server.await_job(job, status="failed", error="changes may be missing")


def test_a_slot_that_goes_during_the_first_scan_is_a_gap(db15, tidemark):
    db15.sql(TABLE, "INSERT INTO t SELECT generate_series(1, 300000)")
    limits = ["--max-memory=8MB", "--max-disk=0"]
    command = ["run", db15.uri, "CREATE CHANGEFEED FOR t", *limits]
    feed = tidemark.start(*command, stdout=subprocess.PIPE).started()
    (slot,) = db15.slots()
    reader = f"SELECT active_pid FROM pg_replication_slots WHERE slot_name = '{slot}'"
    wait_until(
        lambda: db15.sql(
            "SELECT FROM pg_stat_activity WHERE query ~ '^START_REPL' AND pid = (" + reader + ")"
        ),
        "the stream",
    )
    feed.popen.send_signal(signal.SIGSTOP)  # Or it would take the slot again at once.
    db15.sql(f"SELECT pg_terminate_backend(({reader}), 10000), pg_drop_replication_slot('{slot}')")
    feed.popen.send_signal(signal.SIGCONT)
    feed.popen.communicate()
    assert "no longer exists, so changes may be missing" in feed.log


def test_an_old_copy_that_would_rescan_leaves_the_running_feed_its_slot(db15, tidemark, tmp_path):
    db15.sql(TABLE)
    feed = tidemark.feed(db15, "t", "on_gap='rescan'")
    feed.catch_up(db15)
    assert feed.stop() == 0
    shutil.copytree(tidemark.state, tmp_path / "copy")
    feed = tidemark.feed(db15, "t", "on_gap='rescan'")
    at = f"SELECT min(confirmed_flush_lsn) FROM pg_replication_slots WHERE database = '{db15.name}'"
    written = db15.value("SELECT pg_current_wal_insert_lsn()")
    wait_until(lambda: db15.value(f"SELECT ({at}) > '{written}'"), "the slot to move")
    tidemark.feed(db15, "t", "on_gap='rescan'", "--state=copy").wait_for_log("is in use")
    assert feed.catch_up(db15) == []


def test_a_feed_waits_while_there_is_only_a_standby(tidemark):
    with Pair(15, tidemark) as pair:
        feed = pair.start().started()
        pair.primary.stop()
        feed.wait_for_log("hot standby")
        pair.primary.start()
        pair.db.sql("INSERT INTO t VALUES (1)")
        assert pair.keys(feed) == [1]


@pytest.mark.parametrize("writes_on", [False, True])
def test_a_restored_copy_behind_the_same_address_is_a_gap(own_db, tidemark, writes_on):
    db = own_db()
    server, copy = db.server, db.server.directory / "copy"
    db.sql(TABLE)
    assert tidemark.feed(db, "t").stop() == 0
    server.stop()
    subprocess.run(["cp", "-a", server.data, copy], check=True)
    server.start()
    db.sql("INSERT INTO t SELECT generate_series(1, 1000)")
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    assert feed.stop() == 0
    server.stop()
    shutil.rmtree(server.data)
    copy.rename(server.data)
    server.start()
    if writes_on:
        db.sql("INSERT INTO t VALUES (0)", "SELECT pg_switch_wal()")
    feed = tidemark.feed(db, "t")
    assert feed.wait() == 1
    assert "as after a restore" in feed.log
    assert feed.rows() == []


def test_another_cluster_behind_the_same_address_stops_the_feed(tidemark):
    command = "CREATE CHANGEFEED FOR t"
    with available(Postgres) as first, first.connect() as connection:
        connection.execute(TABLE)
        feed = tidemark.start("run", first.uri(), command).started()
    second = Postgres()
    second.port = second.settings["port"] = first.port
    with second:
        assert feed.wait() == 1
        assert "PostgreSQL system" in feed.log


@pytest.mark.sanitized
def test_a_job_and_its_mirror_outlast_a_lost_slot_with_a_scan(db15, target, own_store):
    db15.sql(TABLE, "INSERT INTO t VALUES (1), (2)")
    server = own_store(db15.uri)
    job = server.value(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'")
    wait_until(lambda: len(target.sql("TABLE t")) == 2, "the scan")
    assert server.stop() == 0
    db15.wait_for_idle_slots()
    db15.sql(f"SELECT pg_drop_replication_slot('{db15.slots()[0]}')", "UPDATE t SET k = k * 2 + 1")
    server.start()
    server.await_job(job, status="failed", error="on_gap='rescan'")
    server.sql(f"ALTER CHANGEFEED {job} SET on_gap = 'rescan'", f"RESUME JOB {job}")
    db15.sql("INSERT INTO t VALUES (7)")
    wait_until(lambda: sorted(target.sql("TABLE t")) == [(3,), (5,), (7,)], "the mirror")
    assert len(db15.slots()) == 1
