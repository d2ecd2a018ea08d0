"""What CockroachDB's scripts have around CREATE CHANGEFEED."""

import concurrent.futures

import psycopg
import pytest

from harness import Database, afters
from jobs import refusal
from rig import wait_until
from test_external_connections import notices_of

TABLE = "CREATE TABLE t (k int PRIMARY KEY)"
FEED = "CREATE CHANGEFEED FOR t INTO 'null://'"


def tag_of(server, statement, *parameters):
    with server.connect() as connection:
        return connection.execute(statement, parameters or None).statusmessage


def statuses(server):
    return [status for (status,) in server.sql("SELECT status FROM [SHOW JOBS]")]


@pytest.mark.sanitized
def test_many_jobs_at_once(serve):
    server = serve()
    server.db.sql(TABLE)
    server.sql(FEED, FEED, FEED)
    chosen = "(WITH x AS (SHOW CHANGEFEED JOBS) SELECT job_id FROM x WHERE {})"
    assert tag_of(server, "PAUSE JOBS " + chosen.format("job_id > %s"), 1) == "PAUSE JOBS 2"
    assert statuses(server) == ["running", "paused", "paused"]
    assert tag_of(server, "PAUSE ALL CHANGEFEED JOBS") == "PAUSE ALL CHANGEFEED JOBS 1"
    assert tag_of(server, "RESUME JOBS VALUES (1), (3), (1), (NULL)") == "RESUME JOBS 2"
    assert statuses(server) == ["running", "paused", "running"]
    assert "no job 9" in refusal(server, "CANCEL JOBS VALUES (1), (9)")
    assert tag_of(server, "CANCEL JOBS " + chosen.format("status = ('paused')")) == "CANCEL JOBS 1"
    assert tag_of(server, "CANCEL JOBS " + chosen.format("false")) == "CANCEL JOBS 0"
    assert statuses(server) == ["running", "canceled", "running"]
    said = refusal(server, "PAUSE JOBS SELECT job_id FROM [SHOW JOBS]")
    assert "job 2, after 1 others" in said
    server.sql("PAUSE JOB 3 WITH REASON = 'an upgrade'")
    assert "the reason for the pause: an upgrade" in server.log
    assert tag_of(server, "RESUME ALL CHANGEFEED JOBS") == "RESUME ALL CHANGEFEED JOBS 2"
    shown = server.sql(
        "WITH j AS (SHOW JOBS) SELECT j.job_id FROM j WHERE job_type = 'CHANGEFEED' "
        "AND status IN ('running') ORDER BY created DESC"
    )
    assert shown == [(3,), (1,)]
    assert len(server.sql("SHOW JOBS SELECT max(job_id) FROM [SHOW JOBS]")) == 1
    assert tag_of(server, "CANCEL ALL CHANGEFEED JOBS") == "CANCEL ALL CHANGEFEED JOBS 2"


def test_jobs_ids_from_a_table(store):
    store.sql(TABLE, FEED, FEED, "INSERT INTO t VALUES (2)", "PAUSE JOBS (SELECT k FROM t)")
    assert statuses(store) == ["running", "paused"]
    for statement, message in [
        ("PAUSE JOBS (SELECT status FROM [SHOW JOBS])", "one column, of jobs' ids"),
        ("PAUSE JOBS (SELECT k, k FROM t)", "one column, of jobs' ids"),
        ("PAUSE JOBS (DELETE FROM t RETURNING k)", "expected a SELECT"),
        ("PAUSE JOBS", "JOBS (SELECT ...)"),
        ("WITH a AS (SHOW JOBS), b AS (SHOW JOBS) SELECT 1", "one WITH x"),
        ("WITH a AS (SHOW JOBS) SELECT * FROM t", "a listing of jobs here"),
        ("WITH a AS (SHOW JOBS SELECT 1) SELECT * FROM a", "as a table"),
    ]:
        assert message in refusal(store, statement)


@pytest.mark.sanitized
def test_when_complete_waits_for_the_end(store):
    store.sql(TABLE, FEED, "PAUSE JOB 1")
    with concurrent.futures.ThreadPoolExecutor() as pool, store.connect() as impatient:
        waiting = pool.submit(store.sql, "SELECT status FROM [SHOW JOB WHEN COMPLETE 1]")
        given_up = pool.submit(impatient.execute, "SHOW JOBS WHEN COMPLETE SELECT 1")
        wait_until(lambda: impatient.cancel() or given_up.done(), "the cancel")
        assert isinstance(given_up.exception(), psycopg.errors.QueryCanceled)
        store.sql("RESUME JOB 1", "CANCEL JOB 1")
        assert waiting.result(60) == [("canceled",)]
    store.sql(f"{FEED} WITH schema_change_policy='stop'", "ALTER TABLE t ADD n int DEFAULT 1")
    assert store.sql("SELECT status FROM [SHOW JOB WHEN COMPLETE 2]") == [("failed",)]


def test_cluster_settings(store):
    for statement in [
        "SET CLUSTER SETTING kv.rangefeed.enabled = true",
        "SET CLUSTER SETTING kv.closed_timestamp.target_duration TO '1s'",
        "RESET CLUSTER SETTING kv.rangefeed.closed_timestamp_refresh_interval",
        "SET CLUSTER SETTING enterprise.license = 'hunter2'",
    ]:
        [notice] = notices_of(store, statement)
        assert (
            notice == f"{statement.split()[3]} steers a CockroachDB cluster and has no effect here"
        )
    assert store.sql("SHOW CLUSTER SETTING kv.rangefeed.enabled") == [(True,)]
    said = refusal(store, "SET CLUSTER SETTING changefeed.protect_timestamp.max_age = '24h'")
    assert "gc_protect_expires_after" in said


def test_what_is_lacking_is_named(store, tidemark, db15):
    schedule = "CREATE SCHEDULE s FOR CHANGEFEED t INTO 'kafka://u:hunter2@h' RECURRING '@daily'"
    for statement, what in [
        (schedule, "schedules"),
        ("SHOW SCHEDULES FOR CHANGEFEED", "schedules"),
        ("SHOW CREATE SCHEDULE 1", "schedules"),
        ("SHOW PAUSED SCHEDULES FOR CHANGEFEED", "schedules"),
        ("PAUSE JOBS FOR SCHEDULE 1", "schedules"),
        ("DROP SCHEDULES SELECT 1", "schedules"),
        ("GRANT SYSTEM EXTERNALCONNECTION TO u", "users or privileges"),
        ("BACKUP INTO 'external://a'", "BACKUP"),
        ("CHECK EXTERNAL CONNECTION 'external://a'", "CHECK EXTERNAL CONNECTION"),
    ]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match=f"does not have {what}"):
            store.sql(statement)
    log = tidemark.call("run", db15.uri, schedule, status=2).log
    assert "does not have schedules" in log
    assert "hunter2" not in log


@pytest.fixture
def db18(shared_postgres):
    with Database(shared_postgres(18)) as database:
        database.sql(
            "CREATE TABLE t (k int PRIMARY KEY, v int GENERATED ALWAYS AS (k * 2), n int)",
            "INSERT INTO t (k, n) VALUES (1, 1)",
        )
        yield database


def test_virtual_columns_as_nulls(db18, tidemark):
    feed = tidemark.feed(db18, "t", 'virtual_columns = "null"')
    db18.sql("INSERT INTO t (k, n) VALUES (2, 2)")
    assert afters(feed.catch_up(db18)) == [{"k": k, "n": k, "v": None} for k in [1, 2]]
    assert "left out" not in feed.log
    db18.sql("ALTER TABLE t ADD w text GENERATED ALWAYS AS ('w'), ADD m int")
    feed.catch_up(db18)
    assert feed.stop() == 0
    feed = tidemark.feed(db18, "t", "virtual_columns='null'")
    db18.sql("UPDATE t SET n = 3 WHERE k = 2")
    assert afters(feed.catch_up(db18)) == [{"k": 2, "n": 3, "m": None, "v": None, "w": None}]
    db18.sql("ALTER TABLE t RENAME w TO x")
    feed.catch_up(db18)
    db18.sql("UPDATE t SET n = 4 WHERE k = 2")
    assert afters(feed.catch_up(db18))[-1] == {"k": 2, "n": 4, "m": None, "v": None, "x": None}


@pytest.mark.parametrize(
    ("target", "options", "columns"),
    [
        ("t", "virtual_columns='omitted'", "k n"),
        ("t (k)", "virtual_columns='null'", "k"),
        ("t", "virtual_columns='null', exclude_columns='t.n'", "k v"),
    ],
)
def test_virtual_columns_under_rules(db18, tidemark, target, options, columns):
    [row] = afters(tidemark.feed(db18, target, options).catch_up(db18))
    assert sorted(row) == columns.split()


def test_virtual_columns_are_verified_and_not_copied(db18, target, tidemark, tmp_path):
    options = "WITH virtual_columns='null', updated, resolved='20ms'"
    feed = [db18.uri, f"CREATE CHANGEFEED FOR t INTO 'file://{tmp_path}/out' {options}"]
    tidemark.start("run", *feed).started()
    assert tidemark.call("verify", *feed).output.startswith("ok:")
    mirror = f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH virtual_columns='null'"
    assert "copies rows" in tidemark.call("run", db18.uri, mirror, "--state=other", status=2).log
