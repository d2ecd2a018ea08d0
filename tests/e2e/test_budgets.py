"""Feeds that meet the limits of memory, of the disk, and of what they may hold at their source."""

import json
import signal
import subprocess

import pytest

from captures import flip_byte, insert_noise, segments
from disk import SmallDisk
from jobs import Feed, is_collected, refusal
from outputs import FileOutput, KafkaOutput, catch_up
from rig import wait_until

TABLE = "CREATE TABLE t (k int PRIMARY KEY, v text)"


def fill(first, last):
    """Rows of 1,000 bytes."""
    return f"INSERT INTO t SELECT i, repeat('m', 1000) FROM generate_series({first}, {last}) i"


def spill_files(state):
    return list((state / "spill").glob("*"))


@pytest.mark.sanitized
def test_a_transaction_larger_than_memory_is_merged_on_disk(db15, tidemark):
    db15.sql(
        TABLE, "ALTER TABLE t ADD large text", "ALTER TABLE t ALTER large SET STORAGE EXTERNAL"
    )
    feed = tidemark.feed(db15, "t", "unchanged_values=fail", "--max-memory=8MB", "--max-disk=1MB")
    db15.sql(
        f"""{fill(1, 10_000)}; UPDATE t SET large = repeat(k::text, 3000) WHERE k <= 50;
        UPDATE t SET v = 'new' WHERE k % 2 = 0; UPDATE t SET k = -k WHERE k % 3 = 0;
        DELETE FROM t WHERE k % 5 = 0"""
    )
    assert feed.wait() == 1
    assert "more than the 1MB of disk that --max-disk allows" in feed.log
    assert feed.rows() == []

    rows = tidemark.feed(db15, "t", "unchanged_values=fail", "--max-memory=8MB").catch_up(db15)
    assert len(rows) == len({row["key"][0] for row in rows}) == 13_333
    assert {tuple(row["key"]): row["after"] for row in rows if row["after"]} == db15.table("t", "k")
    assert spill_files(tidemark.state) == []


def test_a_rolled_back_transaction_sends_nothing_and_tail_spills_too(db15, tidemark):
    db15.sql(TABLE)
    temporary = tidemark.directory / "tmp"
    temporary.mkdir()
    command = ["tail", db15.uri, "t", "--max-memory=8MB", "--with=resolved=20ms"]
    tail = tidemark.start(*command, env={"TMPDIR": str(temporary)}).started()
    db15.sql(f"BEGIN; {fill(1, 10_000)}; ROLLBACK", fill(10_001, 20_000))
    assert [row["key"][0] for row in tail.catch_up(db15)] == list(range(10_001, 20_001))
    assert list(temporary.iterdir()) == []


def test_a_value_of_100_megabytes_passes(serve):
    server = serve("--max-memory=16MB")
    server.db.sql(TABLE, "INSERT INTO t VALUES (1, repeat('scanned...', 10500000))")
    feed = Feed(server)
    server.db.sql("INSERT INTO t VALUES (2, repeat('streamed..', 10500000)), (3, '')")
    assert [len(version.after["v"]) for version in feed.catch_up()] == [105_000_000] * 2 + [0]


def test_a_blocked_feed_fills_the_log_then_waits_and_a_crash_loses_nothing(db15, tidemark):
    db15.sql(TABLE)
    command = ["run", db15.uri, "CREATE CHANGEFEED FOR t", "--max-memory=8MB", "--max-log=2MB"]

    feed = tidemark.start(*command, stdout=subprocess.PIPE).started()
    rows = insert_noise(db15, "t", 24)
    feed.wait_for_log("the change log is full").kill()
    assert 1e6 < sum(path.stat().st_size for path in segments(tidemark.state)) <= 2 * 2**20

    feed = tidemark.start(*command, stdout=subprocess.PIPE)
    assert [json.loads(feed.popen.stdout.readline())["key"][0] for _ in rows] == rows
    assert spill_files(tidemark.state) == []


def test_a_segment_that_rots_while_it_waits_is_named_and_nothing_is_lost(db15, tidemark):
    db15.sql(TABLE)
    command = ["run", db15.uri, "CREATE CHANGEFEED FOR t", "--max-memory=8MB", "--max-log=6MB"]
    feed = tidemark.start(*command, stdout=subprocess.PIPE).started()
    keys = insert_noise(db15, "t", 32)
    feed.wait_for_log("the change log is full")
    damaged = segments(tidemark.state)[-2]
    flip_byte(damaged, 50_000)

    rows = {}
    while len(rows) < len(keys):
        row = json.loads(feed.popen.stdout.readline())
        rows[row["key"][0],] = row["after"]
    assert rows == db15.table("t", "k")
    assert f"{damaged.name} has a block with a bad checksum" in feed.log


@pytest.mark.sanitized
def test_stalled_jobs_do_not_disturb_another(serve, kafka):
    server = serve("--max-memory=8MB", "--max-disk=16MB")
    server.db.sql(TABLE)
    outputs = [KafkaOutput(kafka, "t") for _ in range(4)]
    create = "CREATE CHANGEFEED FOR t INTO '{}' WITH updated, resolved='20ms'"
    stalled = [server.value(create.format(output.uri)) for output in outputs]
    healthy = Feed(server)

    kafka.process.send_signal(signal.SIGSTOP)
    try:
        server.db.sql(*(fill(first, first + 99) for first in range(1, 6000, 100)))
        server.await_job(stalled[0], running_status="stalled")
        waiting = f"""SELECT sum(disk_bytes) > 6e6 OR min(held_log_bytes) > 0
            FROM [SHOW JOBS] WHERE job_id <> {healthy.id}"""
        wait_until(lambda: server.value(waiting), "the rows to wait on the disk")
        server.db.sql(fill(6001, 9000))
        assert healthy.keys() == list(range(1, 9001))
        for job in stalled[1:]:
            server.sql(f"CANCEL JOB {job}")
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    now = server.db.now()
    wait_until(lambda: outputs[0].resolved() >= now, "the stalled job")
    assert len({key for key, _ in outputs[0].records()}) == 9000


@pytest.fixture
def disk(tmp_path):
    with SmallDisk(tmp_path / "disk", "40m") as small:
        yield small


@pytest.mark.parametrize("needs_room", ["sink", "transaction"])
def test_a_full_disk_pauses_the_feed_and_loses_nothing(db15, disk, own_store, needs_room):
    db15.sql(TABLE)
    state = disk.directory / "state"
    server = own_store(db15.uri, "--max-memory=8MB", wrapper=disk.wrapper, state=state)
    job = server.value(
        "CREATE CHANGEFEED FOR t INTO 'nodelocal://1/t' WITH updated, resolved='20ms'"
    )
    ballast = disk.inside / "ballast"
    ballast.write_bytes(bytes(39 * 2**20))
    if needs_room == "sink":
        db15.sql(*(fill(first, first + 99) for first in range(1, 6000, 100)))
    else:
        db15.sql(fill(1, 6000))

    row = server.await_job(job, status="paused")
    assert "the disk is full" in row["running_status"]
    assert ("large transaction" in row["last_error"]) == (needs_room == "transaction")
    ballast.unlink()
    output = FileOutput(disk.inside / "state/files/t")
    now = db15.now()
    wait_until(lambda: output.resolved() >= now, "a resolved timestamp")
    assert len({event.key for event in output.partitions()[0] if hasattr(event, "key")}) == 6000
    assert server.job(job)["status"] == "running"


@pytest.mark.sanitized
def test_a_job_that_holds_history_too_long_is_warned_and_given_up(serve):
    server = serve(*([] if serve.has_slots else ["--retention=100ms"]))
    server.db.sql(TABLE)
    healthy = Feed(server, options="gc_protect_expires_after='1m'")
    paused = Feed(server, options="gc_protect_expires_after='6s'").do("PAUSE")
    held = server.db.now()

    assert paused.wait(running_status="warning: ")["status"] == "paused"
    assert "given up" in paused.wait(status="canceled")["error"]
    assert f"warning: job {paused.id}: the feed holds back" in server.log
    assert healthy.row()["status"] == "running"
    if server.has_slots:
        assert server.db.slots() == [healthy.row()["slot_name"]]
    else:
        wait_until(lambda: is_collected(server, held), "the collection")


def test_a_job_that_keeps_too_much_log_is_warned_and_given_up(own_db, own_store):
    db = own_db()
    db.sql(TABLE)
    server = own_store(db.uri)
    server.db = db
    feed = Feed(server, options="max_retained_wal='10MB'").do("PAUSE")
    db.sql(fill(1, 6000))
    row = feed.wait(running_status="max_retained_wal is 10MB")
    assert 6e6 < row["retained_wal_bytes"] < 10e6
    db.sql(fill(6001, 12_000))
    assert "given up" in feed.wait(status="canceled")["error"]
    assert db.is_untouched()


def test_run_gives_up_a_blocked_feed_and_does_not_start_it_over(own_db, tidemark):
    db = own_db()
    db.sql(TABLE)
    command = ["run", db.uri, "CREATE CHANGEFEED FOR t WITH max_retained_wal='5MB'"]
    feed = tidemark.start(*command, stdout=subprocess.PIPE).started()
    db.sql(fill(1, 3000))
    feed.wait_for_log("at which it is given up")
    db.sql(fill(3001, 6000))
    assert feed.wait() == 1
    assert "error: the feed was given up" in feed.log
    assert db.is_untouched()
    assert "tidemark drop" in tidemark.call(*command, status=2).log
    tidemark.call("drop", db.uri)
    tidemark.start(*command).started()


def test_limits_that_could_not_work_are_refused(serve):
    server = serve()
    create = "CREATE CHANGEFEED FOR t INTO 'null://' WITH"
    short = "gc_protect_expires_after='5s', min_checkpoint_frequency='3s'"
    assert "healthy feed" in refusal(server, f"{create} {short}")
    said = refusal(server, f"{create} max_retained_wal='1GB', slot=a, publication=b")
    assert ("its own slots" if server.has_slots else "PostgreSQL source only") in said
    assert "cannot pause" in refusal(server, "CREATE CHANGEFEED FOR t WITH on_error=pause")


def test_the_listing_shows_a_scans_progress(serve, kafka):
    server = serve("--max-memory=8MB", "--max-disk=0")
    server.db.sql(TABLE, "INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 400000) i")
    job = server.value(f"CREATE CHANGEFEED FOR t INTO '{KafkaOutput(kafka, 't').uri}'")

    def under_way():
        row = server.job(job)
        return row if row["scan_rows"] else None

    row = wait_until(under_way, "some progress")
    assert 0 < row["scan_progress"] <= 1
    assert row["running_status"].startswith(("scanning: ", "stalled: the sink is behind"))
    assert row["high_water_timestamp"] is None
    assert server.await_job(job, running_status="resolved=")["scan_progress"] is None


def test_rows_wait_on_disk_while_kafka_is_down(db15, kafka, tidemark):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    statement = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, resolved='20ms'"
    feed = tidemark.start("run", db15.uri, statement, "--max-memory=8MB").started()
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        insert_noise(db15, "t", 10)
        feed.wait_until(
            lambda: sum(path.stat().st_size for path in segments(tidemark.state)) > 4e6, "the log"
        )
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    catch_up(feed, db15, output)
    assert len(output.records()) == 10_000
