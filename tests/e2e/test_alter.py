"""ALTER CHANGEFEED, over both sources."""

import pytest

from jobs import Feed, refusal
from outputs import FileOutput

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
        ("", "expected ADD, DROP, SET or UNSET"),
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
    feed = Feed(server, "t, u")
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
