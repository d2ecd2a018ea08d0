"""ALTER CHANGEFEED ... RESCAN, on both sources."""

import json

import pytest

from jobs import Feed, refusal
from mirrors import Mirror
from rig import wait_until
from web import basic, fetch

TABLE = """CREATE TABLE t (k int PRIMARY KEY, s text);
    INSERT INTO t SELECT i, CASE WHEN i <> 9 THEN 's' || i END FROM generate_series(1, 9) i"""


def await_rescan(server, job):
    wait_until(lambda: server.job(job)["scan_progress"] is None, "the rescan")


def rescanned(feed, clause):
    """The keys that the rescan sends."""
    before = len(feed.story())
    feed.alter(f"RESCAN {clause}")
    await_rescan(feed.server, feed.id)
    return sorted(row["k"] for _, row in feed.story()[before:])


def test_a_condition_chooses_the_rows(serve):
    server = serve()
    server.db.sql(TABLE, """UPDATE t SET s = 'it''s "\\ --' WHERE k = 8""")
    feed = Feed(server)
    for clause, keys in {
        "t": list(range(1, 10)),
        "TABLE public.t WHERE k > 7;": [8, 9],
        "t WHERE k BETWEEN 2 AND 3 OR s IS NULL -- why": [2, 3, 9],
        "t WHERE k IN (1, 4) AND s NOT IN ('s4', 'a,b')": [1],
        "t WHERE k IN (1 + 1, -1, 3.0)": [2, 3],
        """t WHERE s = 'it''s "\\ --' OR s IN ('it''s "\\ --')""": [8],
        "t WHERE upper(s) LIKE 'S_' AND k % 3 = 0": [3, 6],
        "t WHERE s IS DISTINCT FROM 's1' AND (k, s) < (3, '')": [2],
        "t WHERE CASE k WHEN 5 THEN true END OR nullif(k, 6) IS NULL": [5, 6],
        "t WHERE k = ANY (ARRAY[7]) AND coalesce(s, '')::text <> '' AND now() > '2020-01-01'": [7],
        "t WHERE false": [],
    }.items():
        assert rescanned(feed, clause) == keys, clause
    assert feed.row()["started"] == feed.wait(running_status="resolved=")["started"]


def test_a_bad_request_is_refused_and_changes_nothing(serve):
    server = serve()
    server.db.sql(TABLE)
    feed = Feed(server)
    for clause, said in {
        "RESCAN u": "one of the feed's tables",
        "RESCAN": "a table's name",
        "RESCAN t WHERE": "a condition",
        "RESCAN t WHERE kk = 1": "kk",
        "RESCAN t WHERE k = 'x'": "integer",
        "RESCAN t WHERE k": "boolean",
        "RESCAN t WHERE pg_sleep(9) IS NULL": "cannot call pg_sleep",
        'RESCAN t WHERE "--"(k, k) = 1': "cannot call",
        "RESCAN t WHERE k IN (SELECT 1)": "subqueries",
        "RESCAN t WHERE true ORDER BY 1": "one condition",
        "RESCAN t WHERE true) OR (true": "syntax",
        "RESCAN t WHERE k = $1": "$1",
        f"RESCAN t WHERE s = '{'x' * 70_000}'": "64KB",
        "SET diff RESCAN t": "no other clause",
    }.items():
        assert said in refusal(server, f"ALTER CHANGEFEED {feed.id} {clause}"), clause
    assert len(feed.story()) == 9
    assert "was canceled" in refusal(server, f"ALTER CHANGEFEED {feed.do('CANCEL').id} RESCAN t")


def test_a_condition_that_fails_on_a_row_ends_its_rescan_alone(serve):
    server = serve()
    server.db.sql(TABLE)
    feed = Feed(server)
    feed.alter("RESCAN t WHERE 1 / (k - 1) > 0")
    assert "division by zero" in feed.wait(running_status="ended early")["running_status"]
    assert rescanned(feed, "t WHERE k = 2") == [2]
    assert "warning" not in feed.row()["running_status"]


def test_a_request_outlasts_a_pause_an_alteration_and_a_crash(serve):
    server = serve()
    server.db.sql(TABLE)
    feed = Feed(server)
    feed.settle()
    feed.do("PAUSE").alter("RESCAN t WHERE k = 1")
    feed.alter("SET resolved = '30ms'")
    assert feed.row()["scan_progress"] == 0
    server.crash_and_restart()
    await_rescan(server, feed.do("RESUME").id)
    feed.settle()
    server.crash_and_restart()
    assert rescanned(feed, "t WHERE k = 2") == [2]
    assert [row["k"] for _, row in feed.story()[9:]] == [1, 2]


def test_resolved_timestamps_go_on_while_a_rescan_waits(db, own_store):
    db.sql(TABLE)
    server = own_store(db.uri)
    server.db = db
    feed = Feed(server)
    feed.settle()
    with db.connect() as locker, locker.transaction():
        locker.execute("LOCK t")
        feed.alter("RESCAN t")
        assert feed.wait(waiting_reason="locked")["scan_progress"] == 0
        assert len(feed.story()) == 9
    await_rescan(server, feed.id)
    assert len(feed.story()) == 18


def test_an_index_serves_the_condition_and_an_extension_compares(db, own_store):
    db.sql(
        "CREATE EXTENSION citext; CREATE TABLE t (k int PRIMARY KEY, name citext UNIQUE)",
        "INSERT INTO t SELECT i, 'Name' || i FROM generate_series(1, 300000) i; ANALYZE t",
    )
    server = own_store(db.uri)
    server.db = db
    feed = Feed(server, options="initial_scan='no'")
    assert rescanned(feed, "t WHERE name = 'NAME77' OR k = 299999") == [77, 299999]
    read = "SELECT idx_scan, seq_tup_read FROM pg_stat_user_tables WHERE relname = 't'"
    wait_until(lambda: db.sql(read)[0][0] > 0, "the statistics")
    assert db.sql(read)[0][1] < 30_000


def test_the_api_starts_a_rescan(serve):
    server = serve()
    server.db.sql(TABLE)
    feed = Feed(server)

    def post(body, job=feed.id):
        return fetch(server.http, f"/api/jobs/{job}/rescan", "POST", json.dumps(body), basic())

    assert post({"table": "t", "where": "k < 3"}).json["job_id"] == feed.id
    await_rescan(server, feed.id)
    assert [row["k"] for _, row in feed.story()[9:]] == [1, 2]
    for body in [{}, {"table": 1}, {"table": "t", "if": ""}, {"table": "t*"}, {"table": "u"}]:
        assert post(body).status == 400, body
    assert post({"table": "t", "where": "true; DROP TABLE t"}).status == 400
    assert post({"table": "t"}, job=99).status == 404
    assert post({"table": "t"}, job=feed.do("CANCEL").id).status == 409


@pytest.mark.sanitized
def test_a_mirror_loses_the_matching_rows_that_the_source_lacks(serve, target, tidemark):
    server = serve()
    server.db.sql(
        "CREATE TABLE t (tenant text, k int, n int, PRIMARY KEY (tenant, k))",
        "INSERT INTO t SELECT 'a \"', i, i % 2 FROM generate_series(1, 20000) i",
    )
    job = server.value(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'")
    mirror = Mirror(server.db, target, tidemark).catch_up()
    target.sql(
        "INSERT INTO t SELECT 'b', i, i % 2 FROM generate_series(1, 6000) i",
        "DELETE FROM t WHERE k = 7001",
        "UPDATE t SET n = 1 WHERE k = 7002",
    )
    everything = "SELECT * FROM t ORDER BY tenant, k"

    server.sql(f"ALTER CHANGEFEED {job} RESCAN t WHERE n = 1")
    await_rescan(server, job)
    mirror.catch_up()
    strays = [("b", k, 0) for k in range(2, 6001, 2)]
    assert target.sql(everything) == server.db.sql(everything) + strays

    server.sql(f"ALTER CHANGEFEED {job} RESCAN t")
    await_rescan(server, job)
    mirror.catch_up()
    assert target.sql(everything) == server.db.sql(everything)


def test_each_shard_rescans_and_removes_only_its_own_rows(two_shards, own_store, target):
    two_shards.sql("CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES ($shard, 1)")
    server = own_store(*two_shards.arguments())
    job = server.value(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'")
    wait_until(lambda: target.value("SELECT sum(n) FROM t") == 2, "the first scan")
    target.sql("UPDATE t SET n = 0")
    server.sql(f"ALTER CHANGEFEED {job} RESCAN t")
    wait_until(lambda: target.sql("SELECT * FROM t ORDER BY k") == [(0, 1), (1, 1)], "the rescan")


def test_a_mirrors_renamed_table_goes_by_its_new_name(db15, target, own_store):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    job = server.value(f"CREATE CHANGEFEED FOR * INTO '{target.uri}' WITH resolved='20ms'")
    wait_until(lambda: target.value("SELECT to_regclass('t')"), "the table")
    Mirror(db15, target, None).catch_up().do("ALTER TABLE t RENAME TO u").catch_up()
    target.sql("DELETE FROM u")
    server.sql(f"ALTER CHANGEFEED {job} RESCAN u")
    wait_until(lambda: target.value("SELECT count(*) FROM u") == 9, "the rescan")
