"""ALTER CHANGEFEED, over both sources."""

import json

import pytest

from jobs import Feed, refusal
from outputs import FileOutput
from receiver import Answer, Receiver
from rig import wait_until
from sink_outputs import WebhookOutput

pytestmark = pytest.mark.sanitized

TABLES = [f"CREATE TABLE {name} (k int PRIMARY KEY, v int)" for name in "tuw"]


@pytest.fixture
def server(serve):
    started = serve()
    started.db.sql(*TABLES, *(f"INSERT INTO {name} VALUES (1)" for name in "tuw"))
    return started


def published(server):
    return {name for (name,) in server.db.sql("SELECT tablename FROM pg_publication_tables")}


def test_add_scans_only_on_request_and_drop_ends_a_table(server):
    feed = Feed(server)
    feed.catch_up()
    ((job, description),) = feed.do("PAUSE").alter("ADD u ADD TABLE w WITH initial_scan = 'yes'")
    assert job == feed.id
    assert description == feed.row()["description"]
    assert description.count("TABLE") == len(feed.row()["full_table_names"]) == 3
    server.db.sql(*(f"INSERT INTO {name} VALUES (2)" for name in "tuw"))
    server.crash_and_restart()
    feed.do("RESUME")
    assert [feed.keys(name) for name in "tuw"] == [[1, 2], [2], [1, 2]]

    feed.do("PAUSE").alter("DROP t, public.w")
    assert not server.has_slots or published(server) == {"u"}
    server.db.sql(*(f"INSERT INTO {name} VALUES (3)" for name in "tuw"), "DROP TABLE w")
    feed.do("RESUME")
    assert [feed.keys(name) for name in "tuw"] == [[1, 2], [2, 3], [1, 2]]


def test_a_table_that_is_newer_than_the_pause_loses_no_row(server):
    feed = Feed(server).do("PAUSE")
    server.db.sql("CREATE TABLE x (k int PRIMARY KEY); INSERT INTO x VALUES (1)", "TRUNCATE u")
    feed.alter("ADD x WITH initial_scan ADD u")
    server.db.sql("INSERT INTO x VALUES (2)", "INSERT INTO u VALUES (2)")
    feed.do("RESUME")
    assert [feed.keys(name) for name in "txu"] == [[1], [1, 2], [2]]


def test_drop_and_add_scans_again_and_misses_no_delete(server):
    server.db.sql("INSERT INTO t VALUES (2)")
    feed = Feed(server)
    feed.catch_up()
    feed.do("PAUSE")
    server.db.sql("DELETE FROM t WHERE k = 1")
    feed.alter("DROP t ADD t WITH initial_scan='yes'")
    versions = feed.do("RESUME").catch_up()
    assert sorted(version.key[0] for version in versions) == [1, 1, 2, 2]
    assert feed.keys() == [2]


def test_set_and_unset_change_the_messages_and_the_sink(server):
    feed = Feed(server, options="topic_in_value")
    feed.catch_up()
    first = feed.do("PAUSE").output
    feed.output = FileOutput(server.files / "second")
    clauses = (
        f"SET sink='{feed.output.uri}', compression=gzip UNSET topic_in_value SET on_error=pause"
    )
    description = feed.alter(clauses)[0][1]
    assert description.endswith(
        "second' WITH OPTIONS "
        "(compression = 'gzip', on_error = 'pause', resolved = '20ms', updated)"
    )
    server.crash_and_restart()
    server.db.sql("INSERT INTO t VALUES (2)")
    assert feed.do("RESUME").keys() == [2]
    (old,), (new,) = first.data_files(), feed.output.data_files()
    assert b'"topic"' in first.lines(old)[0]
    assert new.suffix == ".gz"
    assert b'"topic"' not in feed.output.lines(new)[0]


def test_what_is_refused_changes_nothing(server):
    feed = Feed(server, "t, u")
    alter = f"ALTER CHANGEFEED {feed.id}"
    assert "not paused" in refusal(server, f"{alter} ADD w")
    before = feed.do("PAUSE").row()["description"]
    for clauses, said in [
        ("", "expected ADD, DROP, SET, UNSET or AS"),
        ("AD w", "did you mean ADD"),
        ("DROP t, u", "last table"),
        ("DROP w", "does not name one of the feed's tables"),
        ("ADD t", "already watches"),
        ("ADD w ADD ww", "ww"),
        ("ADD w WITH initial_scan='only'", "only initial_scan"),
        ("ADD w SET envelope=row", "files hold values alone"),
        ("ADD w SET sink='null://'", "kind of sink"),
        ("ADD w SET sink='file:///etc'", "stay below"),
        ("SET cursor='-1s'", "cannot be altered"),
        ("SET end_time='2100-01-01'", "cannot be altered"),
        ("SET full_table_name", "cannot be altered"),
        ("UNSET initial_scan", "cannot be altered"),
        ("UNSET sink", "needs a sink"),
        ("UNSET dif", "did you mean diff"),
        ("SET resolved='soon'", "not a duration"),
    ]:
        assert said in refusal(server, f"{alter} {clauses}"), clauses
    assert "hunter2" not in refusal(server, f"{alter} SET sink='kafka://h?sasl_password=hunter2' x")
    assert feed.row()["description"] == before
    assert not server.has_slots or published(server) == {"t", "u"}
    assert feed.do("RESUME").keys() == [1]


def test_a_failed_job_goes_on_without_the_table_that_ended_it(server):
    feed = Feed(server, "t, u", "on_drop='fail'")
    feed.catch_up()
    server.db.sql("DROP TABLE u", "INSERT INTO t VALUES (2)")
    assert "dropped" in feed.wait(status="failed")["error"]
    feed.alter("DROP u")
    assert feed.do("RESUME").keys() == [1, 2]


def test_postgres_tables_are_checked_before_they_are_published(db, own_store):
    db.sql(*TABLES, "CREATE TABLE keyless (v int)", "CREATE SCHEMA s")
    db.sql("CREATE TABLE s.t (k int PRIMARY KEY) PARTITION BY HASH (k)")
    db.sql("CREATE TABLE s.t0 PARTITION OF s.t FOR VALUES WITH (MODULUS 1, REMAINDER 0)")
    db.sql("INSERT INTO s.t VALUES (1)")
    server = own_store(db.uri)
    server.db = db
    feed = Feed(server).do("PAUSE")
    alter = f"ALTER CHANGEFEED {feed.id}"
    assert "no primary key" in refusal(server, f"{alter} ADD u, keyless")
    assert "REPLICA IDENTITY FULL" in refusal(server, f"{alter} SET diff")
    assert published(server) == {"t"}

    feed.alter("ADD s.t WITH initial_scan")
    assert "already watches" in refusal(server, f"{alter} ADD s.t0")
    feed.alter("DROP t")
    assert feed.row()["full_table_names"] == [f"{db.name}.s.t"]
    assert feed.do("RESUME").keys("s.t") == [1]


def test_a_scan_that_is_asked_for_again_starts_over(own_store):
    store = own_store("--max-memory=8MB")
    store.sql(
        "CREATE TABLE t (k int PRIMARY KEY, v text)",
        "INSERT INTO t SELECT k, repeat('x', 1000) FROM generate_series(1, 6000) k",
    )
    rescan = "ALTER CHANGEFEED 1 DROP t ADD t WITH initial_scan='yes'"
    first, second = WebhookOutput(), WebhookOutput()

    def has_saved_a_piece():
        checkpoint = json.loads((store.state / "jobs/1").read_text().split("\n")[1])["checkpoint"]
        return checkpoint["ahead"]

    def stop_part_way(request):
        return Answer(503) if b"payload" in request.body and has_saved_a_piece() else first(request)

    with Receiver(stop_part_way) as old, Receiver(second) as new:
        store.sql(
            f"CREATE CHANGEFEED FOR t INTO 'webhook-{old.url}' "
            "WITH no_initial_scan, resolved='10ms'",
            *["PAUSE JOB 1", rescan, "RESUME JOB 1"],
        )
        wait_until(has_saved_a_piece, "a piece")
        store.sql("PAUSE JOB 1", f"{rescan} SET sink='webhook-{new.url}'", "RESUME JOB 1")
        now = store.now()
        wait_until(lambda: second.resolved() >= now, "the scan")
    assert len({row["key"][0] for row in second.rows()}) == 6000


def test_no_scan_is_added_after_the_end(server):
    end = int(server.db.now()) + 3_000_000_000
    feed = Feed(server, options=f"end_time='{end}'").do("PAUSE")
    wait_until(lambda: server.db.now() > end, "the end")
    assert "has passed" in refusal(server, f"ALTER CHANGEFEED {feed.id} ADD u WITH initial_scan")


def test_a_paused_job_lets_go_of_a_table_that_loses_its_key(db15, own_store):
    db15.sql(*TABLES)
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t INTO 'null://'", "PAUSE JOB 1")
    db15.sql("ALTER TABLE t DROP CONSTRAINT t_pkey")
    wait_until(lambda: not db15.sql("TABLE pg_publication_tables"), "the table to be unpublished")
    db15.sql("UPDATE t SET v = 1")
    server.sql("RESUME JOB 1")
    server.await_job(1, status="running", waiting_table="t")
