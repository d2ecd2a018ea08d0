"""The guarantees hold through kill -9 at every stage, while the application writes."""

import random
import re
import subprocess

import pytest

from bank import Bank
from outputs import FileOutput, KafkaOutput, catch_up
from validator import validate


@pytest.fixture(params=["files", "kafka"])
def output(request, tidemark):
    if request.param == "files":
        return FileOutput(tidemark.files, "?file_size=300KB")
    return KafkaOutput(request.getfixturevalue("kafka"), "checking", "savings")


def checkpoint(tidemark):
    return (tidemark.record() or {}).get("checkpoint", {})


def test_bank_through_kills_in_creation_scan_and_stream(db, proxy, output, tidemark):
    statement = (
        f"CREATE CHANGEFEED FOR checking, savings INTO '{output.uri}' WITH updated, resolved='30ms'"
    )
    dice = random.Random(1)

    def start(budget):
        proxy.allow(budget)
        return tidemark.start("run", proxy.uri(db), statement)

    def kill(feed):
        feed.kill()
        proxy.cut()

    def pieces():
        return checkpoint(tidemark)["ahead"], tidemark.scan_places()

    def let_the_bank_work(feed, commits):
        target = bank.commits + commits
        feed.wait_until(lambda: bank.commits >= target, "commits")

    with Bank(db) as bank:
        whole = db.value(
            "SELECT sum(pg_relation_size(leaf))::float / 2 ^ 20 "
            "FROM unnest('{checking, savings_0, savings_1}'::regclass[]) leaf"
        )
        # Creation: first while the slot waits for a transaction, then ever later.
        with db.connect() as blocker, blocker.transaction():
            blocker.execute("SELECT pg_current_xact_id()")
            feed = start(1e9)
            feed.wait_until(db.slots, "the slot")
            kill(feed)
        budget = 1000
        while not checkpoint(tidemark)["start"]["wall_nanos"]:
            # Once the slot has a backlog, that spends the budget first, and the bank makes it grow.
            budget += dice.randint(300, 900) + max(budget - 60_000, 0) // 4
            feed = start(budget)
            feed.wait_until(lambda: proxy.stalled, "a stall")
            kill(feed)

        # The scan: each run saves a few more pieces, and sends some rows past them.
        for _ in range(3):
            before = pieces()
            feed = start(4_000_000)
            feed.wait_until(lambda old=before: proxy.stalled and pieces() != old, "pieces")
            let_the_bank_work(feed, 100)
            kill(feed)
            assert checkpoint(tidemark)["frontier"]["wall_nanos"] == 0

        # The stream: between checkpoints, and in the middle of replays.
        feed = start(1e9)
        catch_up(feed, db, output)
        leaves = re.findall(r"scanning ([\d.]+)([KM]?B) of ([\d.]+)([KM]?B)", feed.log)
        megabytes = {"B": 2**-20, "KB": 2**-10, "MB": 1}
        left = sum(float(size) * megabytes[unit] for size, unit, _, _ in leaves)
        assert leaves
        assert left < whole - 2.5, "finished pieces were scanned again"
        for _ in range(8):
            let_the_bank_work(feed, dice.randint(1, 120))
            kill(feed)
            feed = start(1e9).started()
        let_the_bank_work(feed, 100)

    catch_up(feed, db, output)
    assert feed.stop() == 0
    bank.validate(output)
    assert len(db.slots()) == len(db.publications()) == 1


def test_pgbench_into_kafka(db, kafka, tidemark):
    pgbench = [db.server.binaries / "pgbench", db.uri]
    subprocess.run([*pgbench, "--initialize", "--quiet"], check=True, capture_output=True)
    output = KafkaOutput(kafka, "pgbench_accounts", "pgbench_tellers")
    statement = (
        "CREATE CHANGEFEED FOR pgbench_accounts, pgbench_tellers "
        f"INTO '{output.uri}' WITH updated, resolved='1s'"
    )
    with subprocess.Popen([*pgbench, "--client=2", "--rate=300", "--time=250"]) as load:
        try:
            tidemark.start("run", db.uri, statement).wait_for_log("scanning").kill()
            feed = tidemark.start("run", db.uri, statement).started()
            catch_up(feed, db, output)
            feed.kill()
            feed = tidemark.start("run", db.uri, statement).started()
            catch_up(feed, db, output)
        finally:
            load.terminate()
    feed.wait_until(
        lambda: (
            not db.sql(
                "SELECT FROM pg_stat_activity WHERE application_name = 'pgbench' "
                "AND datname = current_database()"
            )
        ),
        "pgbench to leave",
    )
    catch_up(feed, db, output)

    assert db.value("SELECT count(*) FROM pgbench_history") > 100
    tables = {
        "pgbench_accounts": db.table("pgbench_accounts", "aid"),
        "pgbench_tellers": db.table("pgbench_tellers", "tid"),
    }
    # Each transaction adds the same amount to an account and to a teller.
    validate(
        output.partitions(),
        tables,
        lambda row: row.after.get("abalance", 0) - row.after.get("tbalance", 0),
        0,
    )


def test_one_large_copy_killed_in_mid_delivery(db15, tidemark):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY)")
    command = ["run", db15.uri, "CREATE CHANGEFEED FOR t WITH resolved='20ms'"]
    feed = tidemark.start(*command, stdout=subprocess.PIPE).started()
    with db15.connect() as connection, connection.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("".join(f"{key}\n" for key in range(1, 200_001)))
    while b"after" not in feed.popen.stdout.readline():
        pass
    feed.kill()

    rows = tidemark.start(*command).catch_up(db15)
    assert [row["key"][0] for row in rows] == list(range(1, 200_001))


def test_a_replay_gives_the_same_timestamps(db, tidemark):
    db.sql("CREATE TABLE t(k int PRIMARY KEY)", "CREATE TABLE other(k int PRIMARY KEY)")
    options = "updated, no_initial_scan, min_checkpoint_frequency='1h'"
    command = ["run", db.uri, f"CREATE CHANGEFEED FOR t WITH {options}"]
    feed = tidemark.start(*command).started()
    feed.wait_until(lambda: checkpoint(tidemark)["frontier"]["wall_nanos"], "the one checkpoint")
    with db.connect() as connection:
        for key in range(100):
            connection.execute(f"INSERT INTO t VALUES ({key})")
            connection.execute(f"INSERT INTO other VALUES ({key})")
            connection.execute("SELECT pg_logical_emit_message(true, 'tidemark', 'another feed')")
        connection.execute("SELECT pg_replication_origin_create(current_database())")
        connection.execute("SELECT pg_replication_origin_session_setup(current_database())")
        connection.execute(
            "SELECT pg_replication_origin_xact_setup('0/1', '2099-01-01'); "
            "INSERT INTO t VALUES (100)"
        )
    first = feed.wait_for_rows(101)
    feed.kill()

    assert tidemark.start(*command).wait_for_rows(101) == first
    stamps = [row["updated"] for row in first]
    assert stamps == sorted(set(stamps))
    assert float(stamps[-1]) < db.now(), "a replicated commit time moved the clock"
