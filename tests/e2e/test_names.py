"""A job's name stands for its id."""

from urllib.parse import quote

import pytest

from jobs import Feed, refusal
from rig import wait_until
from web import api, metric

TABLE = "CREATE TABLE t (k int PRIMARY KEY)"


@pytest.mark.sanitized
def test_statements_the_api_and_metrics_know_a_job_by_its_name(serve):
    server = serve()
    server.db.sql(TABLE)
    Feed(server, options="name=other")
    name = 'Café "<b>" 100%?'
    feed = Feed(server, options=f"name='{name}'")
    server.sql(f"PAUSE JOB '{name}'")
    assert [job["status"] for job in api(server, "jobs")["jobs"]] == ["running", "paused"]
    assert api(server, f"jobs/{quote(name)}/resume", method="POST")["job_id"] == feed.id
    labels = {"job_id": str(feed.id), "scope": "default", "name": name}
    assert metric(server.http, "tidemark_job_stalled", **labels) == 0

    server.crash_and_restart()
    server.sql(f"PAUSE JOB '{name}'", f"ALTER CHANGEFEED '{name}' SET name=orders")
    assert server.sql("SELECT job_id, name FROM [SHOW CHANGEFEED JOB orders]") == [(2, "orders")]
    assert "no job has the name" in refusal(server, f"RESUME JOB '{name}'")
    api(server, "jobs/nobody", status=404)


def test_a_name_is_unique_among_the_jobs_that_have_not_ended(store):
    def create(name):
        return f"CREATE CHANGEFEED FOR t INTO 'null://' WITH name='{name}'"

    store.sql(TABLE, create("a"), create("b"), "PAUSE JOB b")
    assert "job 1" in refusal(store, create("a"))
    assert "job 1" in refusal(store, "ALTER CHANGEFEED b SET name=a")
    assert "job 1" in api(store, "check", create("a"))["problems"][0]["cause"]
    for bad in ["12", "a/b", " a", "x" * 129, ""]:
        assert "name" in refusal(store, create(bad))
    store.sql("CANCEL JOB a")
    job = store.value(create("a"))
    assert store.value("SELECT job_id FROM [SHOW CHANGEFEED JOB a]") == job


def test_a_file_of_feeds_finds_its_jobs_by_name(db15, own_store, tmp_path):
    def declare(*feeds):
        into = "CREATE CHANGEFEED FOR {} INTO 'nodelocal://1/{}' WITH name={};"
        (tmp_path / "feeds.sql").write_text("".join(into.format(*feed) for feed in feeds))

    db15.sql(TABLE, "CREATE TABLE u (k int PRIMARY KEY)")
    declare(("t", "one", "a"))
    server = own_store(db15.uri, f"--feeds={tmp_path}/feeds.sql")
    wait_until(lambda: "1 of 1 feeds" in server.log, "the feed")
    declare(("t", "two", "b"), ("u", "three", "a"))
    server.crash_and_restart()
    wait_until(lambda: "1 of 2 feeds" in server.log, "the feeds")
    assert "job 1 differs in tables, sink" in server.log
    assert server.sql("SELECT job_id, name FROM [SHOW JOBS]") == [(1, "a"), (2, "b")]
