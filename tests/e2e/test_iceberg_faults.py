"""Each change is in an Iceberg table once, whatever fails."""

import json
import random
import shutil
import signal
import threading
import time

import pytest

from bank import Bank
from lakes import Bucket, Lake, Rest, assert_balanced
from receiver import DROP, Answer, Faults, Receiver, forward_to

BANK = "checking, savings"
COUNTER = """CREATE TABLE t (n int); ALTER TABLE t REPLICA IDENTITY FULL;
    CREATE TABLE u (k int PRIMARY KEY, n int); INSERT INTO u VALUES (1, 0), (2, 0)"""
# A row without a key would show a change that is applied twice.
STEP = "INSERT INTO t VALUES (1), (1); DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t);"
STEP += "UPDATE u SET n = n + 1 WHERE k = 1"


def is_table_commit(request):
    return (
        request.method == "POST"
        and b"add-snapshot" in request.body
        and b"tidemark.shard" in request.body
    )


@pytest.mark.parametrize(
    "warehouse", [pytest.param("files", marks=pytest.mark.sanitized), "rest-s3"], indirect=True
)
def test_kills(lake, warehouse):
    dice = random.Random(1)
    with Bank(lake.source, accounts=2000):
        lake.start(BANK)
        for number in range(6):
            if number % 2:
                lake.catch_up()
            time.sleep(dice.random())
            lake.feed.kill()
            lake.restart()
    lake.catch_up().assert_equal("checking", "savings")
    assert assert_balanced(warehouse, lake.readers, 400_000) > 1


def test_a_catalog_and_a_bucket_that_lose_answers(db15, tidemark, readers, s3_catalog, minio):
    to_catalog, to_bucket = (
        Faults(forward_to(s3_catalog.port), 9),
        Faults(forward_to(minio.port), 40),
    )
    with (
        Receiver(forward_to(s3_catalog.port)) as catalog,
        Receiver(forward_to(minio.port)) as bucket,
        Bank(db15, 1000),
    ):
        warehouse = Rest(s3_catalog, bucket.url, catalog.url)
        lake = Lake(db15, warehouse, tidemark, readers).start(BANK).catch_up()
        catalog.respond, bucket.respond = to_catalog, to_bucket
        lake.feed.wait_until(lambda: len(warehouse.snapshots("savings")) > 15, "snapshots")
        assert to_catalog.has_done_all()
        lake.feed.wait_until(to_bucket.has_done_all, "every fault")
    assert assert_balanced(warehouse, readers, 200_000) > 5


def test_a_bucket_without_a_catalog_that_loses_answers(db15, tidemark, readers, minio):
    db15.sql(COUNTER)
    forward, lost = forward_to(minio.port), []

    def respond(request):
        answer = forward(request)
        if (
            request.method != "PUT"
            or not request.path.endswith(".metadata.json")
            or answer.status != 200
        ):
            return answer
        lost.append(request.path)
        return Answer(500)

    with Receiver(respond) as bucket:
        lake = Lake(db15, Bucket(minio, bucket.url), tidemark, readers).start("t, u")
        for _ in range(3):
            lake.do(STEP)
    lake.assert_equal("t", "u")
    assert len(lost) > 10


@pytest.mark.parametrize("fate", ["lost", "late", "half", "kill"])
def test_a_commit_whose_outcome_is_unknown(fate, db15, tidemark, readers, catalog):
    """Its answer is lost, it arrives after its retry, one table has it, or the feed dies."""
    forward, armed, held = forward_to(catalog.port), threading.Event(), []

    def respond(request):
        if not is_table_commit(request):
            return forward(request)
        if held:
            assert forward(held.pop()).status == 204
        if not armed.is_set():
            return forward(request)
        armed.clear()
        if fate == "late":
            held.append(request)
            return Answer(504)
        if fate != "lost":
            body = json.dumps({"table-changes": json.loads(request.body)["table-changes"][:1]})
            request.headers.replace_header("Content-Length", str(len(body)))
            request.body = body.encode()
        assert forward(request).status == 204
        if fate == "kill":
            lake.feed.kill()
        return DROP if fate == "lost" else Answer(502)

    db15.sql(COUNTER)
    with Receiver(respond) as front:
        lake = Lake(db15, Rest(catalog, url=front.url), tidemark, readers).start("t, u").do(STEP)
        before = len(lake.warehouse.snapshots("t"))
        armed.set()
        db15.sql(STEP)
        if fate == "kill":
            lake.feed.wait()
            lake.restart()
        lake.catch_up().assert_equal("t", "u")
        assert not armed.is_set()
        assert len(lake.warehouse.snapshots("t")) == before + 1
        lake.do(STEP).assert_equal("t", "u")


def test_a_rewrite_between_a_crash_and_its_commit(db15, tidemark, readers, catalog, engine):
    forward, is_closed = forward_to(catalog.port), threading.Event()

    def respond(request):
        if is_closed.is_set() and is_table_commit(request):
            lake.feed.kill()
            return DROP
        return forward(request)

    db15.sql(COUNTER)
    with Receiver(respond) as front:
        lake = Lake(db15, Rest(catalog, url=front.url), tidemark, readers).start("t, u").do(STEP)
        is_closed.set()
        db15.sql(f"{STEP}; DELETE FROM u WHERE k = 2; INSERT INTO u VALUES (2, 7), (3, 0)")
        lake.feed.wait()
        is_closed.clear()
        for name in "tu":
            engine.rewrite(lake.warehouse.table(name))
            engine.expire(lake.warehouse.table(name))
        lake.restart().catch_up().assert_equal("t", "u")


def test_a_scan_that_is_held_up_is_kept_and_not_shown(lake, warehouse):
    lake.source.sql(COUNTER, "CREATE TABLE v (k int PRIMARY KEY); INSERT INTO v VALUES (1)")
    lake.start("t, u, v").do(STEP)
    [journal] = warehouse.names("tidemark")

    def commits():
        return int(warehouse.metadata(journal, "tidemark")["properties"]["tidemark.commit"])

    lake.source.sql("ALTER TABLE v DROP CONSTRAINT v_pkey")
    lake.feed.wait_for_log("public.v")
    shown = len(warehouse.snapshots("t"))
    lake.source.sql(STEP, "DELETE FROM u WHERE k = 2", "INSERT INTO u VALUES (2, 5)", STEP)
    lake.feed.wait_until(lambda: list(warehouse.root.glob("public/u/data/*-removals.*")), "a stage")
    before = commits()
    lake.feed.wait_until(lambda: commits() > before + 1, "checkpoints")
    lake.feed.kill()
    assert len(warehouse.snapshots("t")) == shown
    lake.source.sql(STEP, "ALTER TABLE v ADD PRIMARY KEY (k)")
    lake.restart().catch_up().assert_equal("t", "u", "v")


@pytest.mark.parametrize("warehouse", ["files", "rest"], indirect=True)
def test_a_second_copy_of_the_feed_fences_the_first(lake, warehouse):
    lake.source.sql(COUNTER)
    first = lake.start("t, u").do(STEP).feed
    lake.source.sql(STEP)
    first.popen.send_signal(signal.SIGSTOP)
    shutil.copytree(lake.tidemark.state, lake.tidemark.directory / "copy")
    lake.source.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE pid <> pg_backend_pid() AND datname = current_database()"
    )
    lake.restart("--state=copy").do(STEP).do(STEP).stop()
    snapshots = warehouse.snapshots("t")
    first.popen.send_signal(signal.SIGCONT)
    lake.source.sql(STEP)
    first.wait_until(lambda: "taken over" in first.log or "retrying" in first.log, "its end")
    first.stop()
    assert warehouse.snapshots("t")[: len(snapshots)] == snapshots
    lake.restart("--state=copy").do(STEP).assert_equal("t", "u")


def test_a_journal_that_is_gone_or_newer_is_refused(lake, warehouse, engine):
    lake.source.sql(COUNTER)
    lake.start("t, u").do(STEP).stop()
    [name] = warehouse.names("tidemark")
    journal = warehouse.table(name, "tidemark")
    [(state, checkpoint)] = engine.read(journal)
    engine.append(journal, [(json.dumps(json.loads(state) | {"format": 2}), checkpoint)])
    engine.delete(journal, state=state)
    engine.rewrite(journal)
    feed = lake.tidemark.start("run", *lake.sources, lake.statement)
    assert feed.wait() != 0
    assert "has format 2, and this version reads up to 1" in feed.log
    shutil.rmtree(warehouse.root / "tidemark")
    feed = lake.tidemark.start("run", *lake.sources, lake.statement)
    assert feed.wait() != 0
    assert f"there is no checkpoint of this feed in the Iceberg table tidemark.{name}" in feed.log
