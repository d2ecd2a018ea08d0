"""Creating, listing, pausing and cancelling a server's jobs, over both sources."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from bank import Bank
from jobs import Feed, is_collected, refusal
from outputs import FileOutput, KafkaOutput
from rig import wait_until
from rig.kafka import SASL_USER

pytestmark = pytest.mark.sanitized

TABLE = "CREATE TABLE t (k int PRIMARY KEY, v text)"
COLUMNS = (
    "job_id description user_name status running_status created started finished modified "
    "high_water_timestamp readable_high_water_timestamptz error sink_uri full_table_names topics "
    "format database_name"
)


def test_a_job_pauses_resumes_and_is_canceled_through_crashes(serve):
    server = serve()
    server.db.sql(TABLE, "INSERT INTO t VALUES (1)")
    feed = Feed(server)
    assert feed.keys() == [1]

    paused = feed.do("PAUSE", "PAUSE").row()
    assert paused["status"] == "paused"
    server.db.sql("INSERT INTO t VALUES (2)")
    server.crash_and_restart()
    after_restart = feed.row()
    assert after_restart["status"] == "paused"
    assert after_restart["high_water_timestamp"] == paused["high_water_timestamp"]

    feed.do("RESUME", "RESUME")
    server.crash_and_restart()
    assert feed.keys() == [1, 2]

    assert feed.do("CANCEL", "CANCEL").row()["status"] == "canceled"
    assert not server.has_slots or server.db.is_untouched()
    server.crash_and_restart()
    assert feed.row()["finished"] is not None
    for verb in ["PAUSE", "RESUME"]:
        assert "was canceled" in refusal(server, f"{verb} JOB {feed.id}")
    assert Feed(server).id == feed.id + 1


def test_the_listing_has_cockroachdbs_columns_and_hides_secrets(serve, kafka):
    server = serve()
    server.db.sql(TABLE, 'CREATE TABLE "U" (k int PRIMARY KEY)')
    output = KafkaOutput(kafka, "t")
    uri = f"{output.uri}&kafka.sasl.username={SASL_USER}&kafka.sasl.password=hunter2"
    job = server.value(
        f"""CREATE CHANGEFEED FOR t, "U" INTO '{uri}' WITH resolved='50ms', updated"""
    )
    row = server.await_job(job, running_status="resolved=")

    shown = f"{output.uri}&kafka.sasl.username=redacted&kafka.sasl.password=redacted"
    database = server.db.name if server.has_slots else "tidemark"
    assert " ".join(row).startswith(COLUMNS)
    assert row["description"] == (
        f"""CREATE CHANGEFEED FOR TABLE t, TABLE "U" INTO '{shown}' """
        "WITH OPTIONS (resolved = '50ms', updated)"
    )
    assert (row["sink_uri"], row["format"], row["error"]) == (shown, "json", "")
    assert row["full_table_names"] == [f"{database}.public.t", f'{database}.public."U"']
    assert row["topics"] == f"{output.prefix}U,{output.prefix}t"
    assert row["database_name"] == database
    assert row["created"] <= row["started"] <= row["modified"]
    reached = row["readable_high_water_timestamptz"]
    assert abs(reached.timestamp() - float(row["high_water_timestamp"]) / 1e9) < 0.001
    assert timedelta(0) <= row["lag"] < timedelta(minutes=1)
    assert row["slot_name"] == (server.db.slots()[0] if server.has_slots else None)
    if server.has_slots:
        wait_until(lambda: server.job(job)["retained_wal_bytes"] is not None, "the retained log")

    server.sql(f"CANCEL JOB {job}")
    assert "hunter2" not in server.log + str(server.job(job))
    assert "hunter2" not in (server.state / f"jobs/{job}").read_text()


def test_the_listing_can_be_queried(serve):
    server = serve()
    server.db.sql(TABLE)
    running, paused, canceled = Feed(server), Feed(server).do("PAUSE"), Feed(server).do("CANCEL")
    assert server.sql(
        "SELECT job_id, status, description LIKE 'CREATE CHANGEFEED FOR TABLE t INTO%' "
        "FROM [SHOW CHANGEFEED JOBS] WHERE status IN ('running', 'paused') ORDER BY job_id DESC"
    ) == [(paused.id, "paused", True), (running.id, "running", True)]
    assert server.value("SELECT count(*) FROM[SHOW CHANGEFEED JOBS]j WHERE j.topics IS NULL") == 3
    assert len(server.sql("show changefeed jobs")) == 3
    with server.connect() as connection:
        query = "SELECT status FROM [SHOW CHANGEFEED JOB %s] AS one WHERE format = %s"
        assert connection.execute(query, [canceled.id, "json"]).fetchall() == [("canceled",)]
        assert connection.execute("PAUSE JOB %s", [running.id]).statusmessage == "PAUSE JOBS 1"
    assert running.row()["status"] == "paused"

    for statement, said in [
        ("PAUSE JOB 99", "there is no job 99"),
        ("SHOW CHANGEFEED JOB 99", "there is no job 99"),
        ("CANCEL JOB", "expected one job's id"),
        ("CANCEL JOB 1 2", "expected one job's id"),
        ("RESUME 1", "expected one job's id"),
        ("SHOW CHANGEFEED", "SHOW CHANGEFEED JOBS"),
        ("DELETE FROM [SHOW CHANGEFEED JOBS]", "after the FROM of a SELECT"),
        ("SELECT * FROM [SHOW TABLES]", "[SHOW CHANGEFEED JOBS]"),
        ("BEGIN READ ONLY; CANCEL JOB 1", "read-only"),
    ]:
        assert said in refusal(server, statement)


@pytest.mark.parametrize(("on_error", "status"), [("fail", "failed"), ("pause", "paused")])
def test_a_lasting_error_stops_one_job_which_can_be_resumed(serve, on_error, status):
    server = serve()
    server.db.sql(TABLE)
    broken, healthy = Feed(server, options=f"on_error={on_error}"), Feed(server)
    broken.catch_up()
    directory = broken.do("PAUSE").output.directory
    kept = directory.rename(directory.with_name("kept"))
    directory.write_text("not a directory")
    server.db.sql("INSERT INTO t VALUES (1)")

    row = broken.do("RESUME").wait(status=status)
    assert "cannot create the directory" in row["error"]
    assert "still holds" in row["running_status"]
    assert not server.has_slots or row["slot_name"] in row["running_status"]
    assert healthy.keys() == [1]
    server.crash_and_restart()
    assert (broken.row()["status"], broken.row()["error"]) == (status, row["error"])

    directory.unlink()
    kept.rename(directory)
    assert broken.do("RESUME").keys() == [1]
    assert broken.row()["error"] == ""


def test_a_bounded_job_succeeds_and_frees_its_source(serve):
    server = serve()
    server.db.sql(TABLE, "INSERT INTO t VALUES (1)")
    feed = Feed(server, options=f"end_time='{int(server.db.now()) + 3 * 10**9}'")
    wait_until(lambda: feed.wait(status="succeeded")["running_status"] is None, "the release")
    assert not server.has_slots or server.db.is_untouched()
    assert "has succeeded" in refusal(server, f"CANCEL JOB {feed.id}")


def test_cancel_frees_the_stores_history(own_store):
    store = own_store("--retention=100ms")
    store.db = store
    store.sql(TABLE)
    feed = Feed(store).do("PAUSE")
    store.sql("INSERT INTO t VALUES (1)")
    held = store.now()
    feed.do("CANCEL")
    wait_until(lambda: is_collected(store, held), "the collection")


def test_a_damaged_job_is_listed_and_comes_back_once_restored(serve):
    server = serve()
    server.db.sql(TABLE)
    feed, other = Feed(server), Feed(server)
    assert server.stop() == 0
    path = server.state / f"jobs/{feed.id}"
    saved = path.read_bytes()
    path.write_bytes(saved[:-10])
    server.start()
    server.db.sql("INSERT INTO t VALUES (1)")

    assert str(path) in feed.wait(status="failed")["error"]
    assert "damaged" in refusal(server, f"CANCEL JOB {feed.id}")
    assert other.keys() == [1]
    path.write_bytes(saved)
    assert feed.do("RESUME").keys() == [1]


def test_jobs_wait_for_their_source_and_a_cancel_is_carried_out_when_it_returns(own_db, own_store):
    db = own_db()
    db.sql(TABLE)
    server = own_store(db.uri)
    server.db = db
    kept, canceled = Feed(server), Feed(server)
    db.server.stop("immediate")

    assert kept.wait(running_status="retrying")["last_error"]
    row = canceled.do("CANCEL").row()
    assert row["status"] == "cancel-requested"
    assert row["slot_name"] in row["running_status"]
    server.crash_and_restart()
    db.server.start()
    db.sql("INSERT INTO t VALUES (1)")

    canceled.wait(status="canceled")
    assert kept.keys() == [1]
    assert db.slots() == db.publications() == [kept.row()["slot_name"]]


def test_a_creation_that_waits_can_be_canceled_and_leaves_nothing(db15, own_store):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    create = "CREATE CHANGEFEED FOR t INTO 'null://'"
    with db15.connect() as blocker, blocker.transaction(), ThreadPoolExecutor() as pool:
        blocker.execute("SELECT pg_current_xact_id()")
        for way in ["client", "statement", "crash"]:
            with server.connect() as client:
                creating = pool.submit(client.execute, create)
                wait_until(db15.slots, "the slot")
                job = server.value("SELECT job_id FROM [SHOW JOBS] WHERE status = 'pending'")
                if way == "client":
                    client.cancel()
                elif way == "statement":
                    server.sql(f"CANCEL JOB {job}")
                else:
                    server.crash_and_restart()
                assert isinstance(creating.exception(), psycopg.OperationalError)
            wait_until(lambda: not server.sql("SHOW CHANGEFEED JOBS"), "the clean-up")
            assert db15.is_untouched()
    assert list((server.state / "jobs").iterdir()) == []


def test_a_server_over_postgres_streams_and_has_no_tables(db15, own_store, tidemark):
    db15.sql(TABLE, "INSERT INTO t VALUES (1)")
    server = own_store(db15.uri)
    for statement in ["SELECT * FROM t", "SHOW TABLES", TABLE, "COPY t FROM STDIN"]:
        assert "no tables of its own" in refusal(server, statement)
    assert "use up the slot" in refusal(
        server, "CREATE CHANGEFEED FOR t WITH slot=a, publication=b"
    )

    tail = tidemark.start("tail", server.uri, "t", "--with=initial_scan,unchanged_values=omit")
    assert tail.wait_for_rows(1)[0]["key"] == [1]
    db15.sql("INSERT INTO t VALUES (2)")
    assert tail.wait_for_rows(2)[1]["key"] == [2]
    assert tail.stop() == 0
    wait_until(db15.is_untouched, "the clean-up")
    assert not (server.state / "store").exists()


def test_serve_refuses_another_source_than_its_jobs_have(db15, own_store, tidemark):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t INTO 'null://'")
    assert server.stop() == 0
    command = ["serve", f"--state={server.state}", "--listen=127.0.0.1:0"]
    for source in [[], [db15.server.uri()]]:
        assert "job 1 in" in tidemark.call(*command, *source, status=2).log
    unreachable = ["serve", "postgres://127.0.0.1:1/x", "--listen=127.0.0.1:0"]
    assert "cannot connect" in tidemark.call(*unreachable, status=2).log
    server.start()
    server.await_job(1, running_status="resolved=")


def test_two_jobs_cannot_share_a_slot(db15, own_store):
    db15.sql(TABLE, "CREATE PUBLICATION p FOR TABLE t")
    db15.sql(f"SELECT pg_create_logical_replication_slot('{db15.name}', 'pgoutput')")
    server = own_store(db15.uri)
    create = f"CREATE CHANGEFEED FOR t INTO 'null://' WITH slot={db15.name}, publication=p"
    server.sql(create, "PAUSE JOB 1")
    assert "job 1 reads the slot" in refusal(server, create)
    server.sql("CANCEL JOB 1")
    assert (db15.slots(), db15.publications()) == ([db15.name], ["p"])


def test_psql_manages_jobs(db15, own_store):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    script = """CREATE CHANGEFEED FOR t INTO 'null://' \\gset
        PAUSE JOB :job_id; ALTER CHANGEFEED :job_id SET updated; RESUME JOB :job_id;
        SELECT status FROM [SHOW CHANGEFEED JOB :job_id];"""
    psql = [db15.server.binaries / "psql", "-XAtv", "ON_ERROR_STOP=1", server.uri]
    lines = subprocess.check_output(psql, input=script, text=True).splitlines()
    assert lines[0] == "PAUSE JOBS 1"
    assert lines[1].endswith("WITH OPTIONS (updated)")
    assert lines[-2:] == ["RESUME JOBS 1", "running"]


def test_bank_through_random_pauses_rescans_stops_and_crashes(db15, own_store):
    server = own_store(db15.uri, "--max-memory=8MB")
    server.db = db15
    dice = random.Random(4)
    with Bank(db15) as bank:
        feed = Feed(server, "checking, savings")
        for step in range(40):
            target = bank.commits + dice.choice([0, 1, 5, 40])
            wait_until(lambda count=target: bank.commits >= count, "commits")
            action = dice.choice(["pause", "pause", "another", "stop", "crash"])
            if step == 20:
                feed.do("PAUSE").alter("DROP savings ADD savings WITH initial_scan='yes'")
                feed.do("RESUME")
            elif action == "pause":
                feed.do("PAUSE", "RESUME")
            elif action == "another":
                other = server.value("CREATE CHANGEFEED FOR checking INTO 'null://'")
                server.sql(f"CANCEL JOB {other}")
            elif action == "stop":
                assert server.stop() == 0
                server.start()
            else:
                server.crash_and_restart()
    feed.catch_up()
    bank.validate(FileOutput(feed.output.directory))
    assert (feed.do("PAUSE").row()["memory_bytes"], feed.row()["disk_bytes"]) == (0, 0)
    record = json.loads((server.state / f"jobs/{feed.id}").read_text().split("\n", 1)[1])
    assert db15.slots() == [f"tidemark_{record['feed_id']}"]
