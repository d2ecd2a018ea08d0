"""SIGTERM ends the program cleanly whatever it waits for.

A stop that takes five seconds exits with 1, so these tests need no clock of their own.
"""

import signal
import subprocess

import pytest

from jobs import Feed
from outputs import KafkaOutput
from rig import wait_until

TABLE = "CREATE TABLE t (k int PRIMARY KEY, v text)"
FILL = "INSERT INTO t SELECT i, repeat('m', 500) FROM generate_series(1, 40000) i"


def test_a_stop_saves_a_last_checkpoint(serve):
    server = serve()
    server.db.sql(TABLE)
    rare = "min_checkpoint_frequency='1h', initial_scan=no"
    job = server.value(f"CREATE CHANGEFEED FOR t INTO 'nodelocal://1/t' WITH {rare}")
    server.db.sql(FILL)
    wait_until(lambda: list(server.files.rglob("*.ndjson")), "a full file")
    Feed(server, options="initial_scan=no").catch_up()
    wait_until(lambda: server.job(job)["memory_bytes"] < 2e6, "the rest")
    assert server.stop() == 0
    server.start()
    server.sql(f"PAUSE JOB {job}")
    files = (server.files / "t").rglob("*.ndjson")
    assert sum(path.read_bytes().count(b"\n") for path in files) == 40_000


@pytest.mark.parametrize("death", [signal.SIGSTOP, signal.SIGKILL], ids=["hung", "dead"])
def test_a_server_stops_with_a_dead_sink_and_a_scan_under_way(serve, kafka, death):
    server = serve("--max-memory=8MB", "--max-disk=4MB")
    server.db.sql(TABLE, FILL)
    outputs = [KafkaOutput(kafka, "t") for _ in range(3)]
    for output in outputs:
        server.sql(f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH resolved='20ms'")
    kafka.process.send_signal(death)
    try:
        update = "UPDATE t SET v = upper(v) WHERE k >= {0} AND k < {0} + 500"
        server.db.sql(*(update.format(first) for first in range(0, 20_000, 500)))
        server.await_job(3, running_status="stalled")
        assert server.stop() == 0
        server.start()
        assert server.stop() == 0
    finally:
        kafka.start() if death == signal.SIGKILL else kafka.process.send_signal(signal.SIGCONT)
    server.start()
    now = server.db.now()
    wait_until(lambda: outputs[2].resolved() >= now, "a resolved timestamp")
    assert len({key for key, _ in outputs[2].records()}) == 40_000


@pytest.mark.sanitized
def test_a_server_stops_with_a_source_that_hangs(db, proxy, own_store):
    db.sql(TABLE)
    server = own_store(proxy.uri(db))
    server.db = db
    running, canceled = Feed(server), Feed(server)
    proxy.allow(0)
    wait_until(lambda: proxy.stalled, "a stall")
    assert canceled.do("CANCEL").row()["status"] == "cancel-requested"
    assert server.stop() == 0

    proxy.cut()
    server.start()
    canceled.wait(status="canceled")
    assert db.slots() == [running.row()["slot_name"]]


def test_tail_stops_with_a_blocked_reader_and_a_source_that_hangs(db, proxy, tidemark):
    db.sql(TABLE, FILL)
    command = ["tail", proxy.uri(db), "t", "--with=initial_scan", "--max-disk=0"]
    tail = tidemark.start(*command, "--max-memory=8MB", stdout=subprocess.PIPE)
    tail.wait_for_log("the source waits")
    proxy.allow(0)
    assert tail.stop() == 0
    assert "drop --orphans" in tail.log
