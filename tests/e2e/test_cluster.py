"""Workers that share their jobs through etcd: statements, placement and access."""

import base64
import contextlib
import json
import signal
import subprocess
import time

import psycopg
import pytest

from conftest import available
from jobs import refusal
from outputs import FileOutput
from proxy import Proxy
from rig import free_port, wait_until
from rig.etcd import Etcd
from rig.store import Store
from shards import Shards
from web import api
from workers import SharedFeed, running

TABLE = "CREATE TABLE t (k int PRIMARY KEY)"
KEY = "0123456789abcdef" * 2


@pytest.fixture
def worker(etcd, db15, own_store, tmp_path):
    """Starts one more worker of this test's cluster."""
    db15.sql(TABLE)

    def start(source=(db15.uri,), cluster=None, **how):
        files = tmp_path / "shared"
        uri = cluster or etcd.uri(db15.name)
        server = own_store(*source, f"--cluster={uri}", f"--files-dir={files}", **how)
        server.db, server.files = db15, files
        return server

    return start


def loads(server):
    return sorted(len(units) for units in running(server).values())


def test_a_name_holds_for_all_workers_and_a_replay_is_refused(worker, db15):
    def create(name):
        return f"CREATE CHANGEFEED FOR t INTO 'null://' WITH name={name}"

    owner = worker()
    owner.sql(create("a"))
    other = worker()
    assert "job 1 has the name" in refusal(other, create("a"))
    second = other.value(create("b"))
    owner.sql("PAUSE JOB b")
    assert other.job(second)["status"] == "paused"
    assert "job 1 has the name" in refusal(owner, "ALTER CHANGEFEED b SET name=a")
    refused = api(other, "jobs/a/replay", {"from": str(db15.now())}, status=409)
    assert "keeps no history" in refused["error"]["cause"]
    other.sql("CANCEL JOB a", "ALTER CHANGEFEED b SET name=a")
    assert owner.value("SELECT job_id FROM [SHOW CHANGEFEED JOB a]") == second


@pytest.mark.sanitized
def test_any_worker_answers_any_statement(worker, db15):
    db15.sql("CREATE TABLE u (k int PRIMARY KEY)", "INSERT INTO u VALUES (5)")
    owner = worker()
    feed = SharedFeed(owner)
    feed.server = other = worker()
    db15.sql("INSERT INTO t VALUES (1)")
    assert feed.keys() == [1]
    assert feed.row()["worker"] == f"127.0.0.1:{owner.port}"
    assert running(other) == {owner.port: ["1/0"], other.port: []}

    assert "not paused" in refusal(other, "ALTER CHANGEFEED 1 ADD u")
    assert feed.do("PAUSE").row()["status"] == owner.job(1)["status"] == "paused"
    assert "keep that option" in refusal(other, "ALTER CHANGEFEED 1 UNSET updated")
    assert "public.u" in feed.alter("ADD u WITH initial_scan")[0][1]
    assert feed.do("RESUME").keys("u") == [5]
    wait_until(lambda: feed.row()["retained_wal_bytes"] is not None, "the owner's report")

    with pytest.raises(psycopg.errors.UndefinedObject, match="no job 7"):
        other.sql("PAUSE JOB 7")
    assert "missing" in refusal(other, "CREATE CHANGEFEED FOR missing INTO 'null://'")
    assert feed.do("CANCEL", "CANCEL").row()["status"] == "canceled"
    assert "was canceled" in refusal(other, "RESUME JOB 1")
    assert other.sql("SELECT job_id FROM [SHOW CHANGEFEED JOBS]") == [(1,)]
    assert db15.is_untouched()


@pytest.mark.sanitized
def test_feeds_spread_and_follow_workers_that_come_and_go(worker, db15):
    first = worker()
    feeds = [SharedFeed(first) for _ in range(6)]
    second, third = worker(), worker()
    wait_until(lambda: loads(first) == [2, 2, 2], "an even spread")
    db15.sql("INSERT INTO t VALUES (1)")
    assert second.stop() == 0
    assert second.port not in running(first), "it has waited for its lease"
    wait_until(lambda: loads(third) == [3, 3], "its work to move")
    db15.sql("INSERT INTO t VALUES (2)")
    assert [feed.keys() for feed in feeds] == [[1, 2]] * 6

    feeds[0].do("PAUSE")
    assert first.stop() == third.stop() == 0
    last = worker()  # With a state directory that has never seen them.
    db15.sql("INSERT INTO t VALUES (3)")
    for feed in feeds:
        feed.server = last
    assert feeds[0].row()["status"] == "paused"
    feeds[0].do("RESUME")
    assert [feed.keys() for feed in feeds] == [[1, 2, 3]] * 6


@pytest.mark.sanitized
def test_shards_spread_and_one_is_added_worker_by_worker(worker, db15, target):
    shards = Shards([db15, target])
    target.sql(TABLE)
    shards.sql("INSERT INTO t VALUES ($shard)")
    old = [worker(), worker()]
    feed = SharedFeed(old[0], options="on_truncate='fail'")
    assert feed.keys() == [0]
    feed.server = worker(shards.arguments())
    feed.server.db = shards
    for server in old:
        assert server.stop() == 0
    second = worker(shards.arguments())
    wait_until(lambda: loads(second) == [1, 1], "a shard on each")
    assert feed.keys() == [0, 1]
    with pytest.raises(RuntimeError, match="the same shards in the same order"):
        worker([target.uri, f"--shard={db15.uri}"])

    target.sql("TRUNCATE t")
    feed.wait(status="failed", error="shard 1")
    feed.alter("SET on_truncate='ignore'")
    shards.sql("INSERT INTO t VALUES (1$shard)")
    assert feed.do("RESUME", "PAUSE", "RESUME").keys() == [0, 1, 10, 11]

    scan = FileOutput(second.files / "scan", "?shared=true")
    job = second.value(f"CREATE CHANGEFEED FOR t INTO '{scan.uri}' WITH initial_scan='only'")
    second.await_job(job, status="succeeded")
    assert sorted(row["key"] for row in scan.values()) == [[0], [10], [11]]
    assert all("updated" in row for row in scan.values())
    assert feed.do("CANCEL").row()["status"] == "canceled"
    wait_until(shards.are_untouched, "the sources to be free")


def test_a_statement_waits_for_a_dead_owners_successor(worker, db15):
    owner = worker()
    feed = SharedFeed(owner)
    feed.server = worker()
    owner.stop(signal.SIGKILL)
    assert feed.do("CANCEL").row()["status"] == "canceled"
    assert db15.is_untouched()
    owner.start()


def test_a_feed_whose_owner_dies_during_its_creation_leaves_nothing(worker, db15, own_db):
    shards = Shards([db15, own_db()])
    shards[1].sql(TABLE)
    owner = worker(shards.arguments())
    with shards[1].server.connect() as blocker, contextlib.closing(owner.connect()) as client:
        blocker.execute("BEGIN; SELECT pg_current_xact_id()")  # A new slot waits for it.
        client.pgconn.send_query(b"CREATE CHANGEFEED FOR t INTO 'null://'")
        wait_until(lambda: all(shards.slots()), "both slots")
        owner.crash_and_restart()
        wait_until(shards.are_untouched, "the sources to be free")
    wait_until(lambda: owner.sql("SHOW CHANGEFEED JOBS") == [], "the job to go")


def test_a_shard_that_hangs_keeps_no_job_from_moving(worker, db15, target):
    target.sql(TABLE)
    with Proxy(target.server.port) as slow:
        source = [db15.uri, f"--shard={slow.uri(target)}"]
        feed = SharedFeed(owner := worker(source))
        feed.server = worker(source)
        wait_until(lambda: feed.row()["retained_wal_bytes"] is not None, "the watchdog's look")
        slow.allow(0)
        feed.wait(slowest_shard="shard 1")
        wait_until(lambda: feed.row()["lag"].total_seconds() > 2, "the watchdog to hang")
        assert owner.stop() == 0
        assert feed.row()["worker"] != f"127.0.0.1:{owner.port}", "it has waited for its lease"
        db15.sql("INSERT INTO t VALUES (1)")
        wait_until(feed.output.values, "the other shard's row")


def test_a_worker_whose_claim_is_gone_saves_nothing_more(worker, etcd, db15):
    feed = SharedFeed(server := worker())
    etcd.control("del", f"/tidemark/{db15.name}/claims/1/0")
    wait_until(lambda: "taking job 1" in server.log, "a new claim")
    db15.sql("INSERT INTO t VALUES (1)")
    assert feed.keys() == [1]


def test_a_damaged_record_is_listed_and_left_alone(worker, etcd, db15):
    feed = SharedFeed(server := worker())
    assert server.stop() == 0
    key = f"/tidemark/{db15.name}/records/1/rest"
    etcd.control("put", key, "z3 abc")
    server.start()
    feed.wait(status="failed", error="records/1/ in etcd: it is damaged")
    assert "damaged" in refusal(server, "RESUME JOB 1")
    assert etcd.control("get", key, "--print-value-only") == b"z3 abc\n"
    assert len(db15.slots()) == 1


def test_what_belongs_to_one_machine_is_refused(worker, etcd, db15, tidemark, own_store):
    cluster = f"--cluster={etcd.uri(db15.name)}"
    listen = f"--listen=127.0.0.1:{free_port()}"
    assert "belongs to one machine" in tidemark.call("serve", cluster, listen, status=2).log
    server = worker()
    for into in [
        "'nodelocal://1/out'",
        f"'file://{server.files}/out?shared=false'",
        "'null://' WITH dead_letter='nodelocal://1/dead'",
    ]:
        assert "?shared=true" in refusal(server, f"CREATE CHANGEFEED FOR t INTO {into}")
    homeless = own_store(db15.uri, f"--cluster={etcd.uri(db15.name + '2')}")
    shared = "CREATE CHANGEFEED FOR t INTO 'nodelocal://1/out?shared=true'"
    assert "has no --files-dir" in refusal(homeless, shared)
    assert db15.is_untouched()
    server.sql(shared)
    nowhere = f"postgres://127.0.0.1:{free_port()}/db"
    assert "refused" in tidemark.call("serve", nowhere, cluster, listen, status=2).log

    alone = own_store(db15.uri)
    alone.sql("CREATE CHANGEFEED FOR t INTO 'null://'")
    assert alone.stop() == 0
    refused = tidemark.call("serve", db15.uri, cluster, listen, f"--state={alone.state}", status=2)
    assert "has job 1 of its own" in refused.log

    etcd.control("put", f"/tidemark/{db15.name}/format", "2 anything")
    assert "has format 2" in tidemark.call("serve", db15.uri, cluster, listen, status=2).log
    nobody = f"--cluster=etcd://127.0.0.1:{free_port()}/name"
    assert "etcd at 127.0.0.1" in tidemark.call("serve", db15.uri, nobody, listen, status=2).log


def test_tls_authentication_and_encrypted_secrets(worker, db15, target, tmp_path):
    with available(lambda: Etcd(tls=True)) as etcd:
        etcd.control("user", "add", "root:root")
        etcd.control("user", "add", "feeder:p@ss:w0rd")
        etcd.control("role", "add", "feeds")
        etcd.control("role", "grant-permission", "feeds", "--prefix", "readwrite", "/tidemark/a/")
        etcd.control("user", "grant-role", "feeder", "feeds")
        etcd.control("auth", "enable")
        etcd.login = ["--user=root:root"]
        tls = (
            f"?tls_enabled=true&ca_cert={base64.b64encode(etcd.certificate.read_bytes()).decode()}"
        )
        uri = etcd.uri("a", "feeder:p%40ss:w0rd") + tls

        server = worker(cluster=uri, env={"TIDEMARK_CLUSTER_KEY": KEY})
        feed = SharedFeed(server)
        server.sql(f"CREATE CHANGEFEED FOR t INTO '{target.uri}?password=hunter2'")
        assert b"records/2/rest\nk" in etcd.control("get", "--prefix", "/tidemark/a/records")
        etcd.kill(0)
        etcd.start(0)  # It forgets its tokens.
        db15.sql("INSERT INTO t VALUES (1)")
        assert feed.keys() == [1]
        assert "w0rd" not in server.log

        for cluster, key, words in [
            (uri, KEY[::-1], "another key"),
            (uri, None, "it is encrypted"),
            (uri, "short", "fewer than 32"),
            (uri.replace("w0rd", "word"), KEY, "check the user and the password"),
            (uri.replace("/a?", "/b?"), KEY, "permission denied"),
            (etcd.uri("a") + tls, KEY, "check the user and the password"),
            (uri.partition("&")[0], KEY, "check ca_cert"),
            (uri.partition("?")[0], KEY, "etcd at 127.0.0.1"),
        ]:
            env = {"TIDEMARK_CLUSTER_KEY": key} if key else {}
            with pytest.raises(RuntimeError, match=words) as raised:
                Store(tmp_path, db15.uri, f"--cluster={cluster}", env=env).start()
            assert "w0rd" not in str(raised.value)
        assert server.stop() == 0


@pytest.mark.parametrize("compacts", [True, False])
def test_history_that_is_older_than_an_hour_is_compacted(worker, etcd, db15, compacts):
    def put(key, value):
        return json.loads(etcd.control("put", "-wjson", key, value))["header"]["revision"]

    old = put("other", "old")
    mark = f"/tidemark/{db15.name}/compaction"
    put(mark, str(time.time_ns() - 3601 * 10**9))
    recent = put("other", "recent")
    SharedFeed(worker(cluster=f"{etcd.uri(db15.name)}?compact={compacts}".lower())).settle()
    assert b"recent" in etcd.control("get", "other", f"--rev={recent}")
    with pytest.raises(subprocess.CalledProcessError) if compacts else contextlib.nullcontext():
        etcd.control("get", "other", f"--rev={old}")


def test_a_compaction_that_passes_a_worker_by_loses_it_nothing(worker, etcd, db15):
    owner = worker()
    other = worker()
    other.process.send_signal(signal.SIGSTOP)
    etcd.kill(0)  # So that its watch has to start again.
    etcd.start(0)
    etcd.control("put", f"/tidemark/{db15.name}/last_job", "41")
    fields = etcd.control("put", "foreign", "x", "--write-out=fields").decode().splitlines()
    etcd.control("compact", next(line for line in fields if "Revision" in line).split()[-1])
    other.process.send_signal(signal.SIGCONT)
    assert SharedFeed(other).id == 42
    assert SharedFeed(owner).id == 43
    assert loads(other) == [1, 1]
