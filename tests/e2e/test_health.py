"""The listing, the API, /readyz, the metrics and the log agree on how a feed is doing."""

import pytest

from jobs import Feed, refusal
from receiver import HANG, Answer, Receiver
from rig import wait_until
from web import api, fetch, samples

TABLE = "CREATE TABLE t (k int PRIMARY KEY, n int)"


def await_health(server, job, state, reason=""):
    """Only for a state that lasts, since the four are read in turn."""
    row = server.await_job(job, health=state, health_reason=reason)
    assert api(server, f"jobs/{job}")["health"] == state
    gauges = [s for s in samples(server.http) if s.name == "tidemark_job_health" and s.value]
    assert [s.labels["state"] for s in gauges if s.labels["job_id"] == str(job)] == [state]
    ready = fetch(server.http, "/readyz")
    assert (f"job {job} needs attention" in ready.text) == (state == "needs_attention")
    assert (f"job {job} has stalled" in ready.text) == (state == "stalled")
    assert ready.status == (503 if "stalled" in ready.text else 200)
    return row


@pytest.mark.sanitized
def test_a_healthy_feed_is_moving_idle_or_stopped(serve):
    server = serve()
    server.db.sql(TABLE)
    feed = Feed(server)
    feed.settle()
    assert not await_health(server, feed.id, "idle")["health_reason"]
    server.db.sql("INSERT INTO t VALUES (1)")
    feed.wait(health="moving")
    feed.do("PAUSE")
    await_health(server, feed.id, "stopped")
    assert "needs attention" not in server.log


def test_a_webhook_that_fails_or_hangs_on_a_quiet_table_has_stalled(db15, own_store):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    answers = {"/refuses": Answer(), "/hangs": Answer()}
    with Receiver(lambda request: answers[request.path]) as receiver:
        jobs = [
            server.value(
                f"CREATE CHANGEFEED FOR t INTO 'webhook-{receiver.url}{path}' WITH resolved"
            )
            for path in answers
        ]
        answers |= {"/refuses": Answer(503), "/hangs": HANG}
        for job in jobs:
            await_health(server, job, "stalled", "webhook")
            wait_until(
                lambda j=job: f"job {j}: the feed has stalled at its sink" in server.log, "it"
            )
        assert "recovered" not in server.log
        answers |= dict.fromkeys(answers, Answer())
        for job in jobs:
            wait_until(lambda j=job: f"job {j}: the feed has recovered" in server.log, "it")
        await_health(server, jobs[0], "idle")


def test_a_feed_that_is_near_its_limit_given_up_or_paused_by_an_error_needs_attention(store):
    store.db = store
    store.sql(TABLE)
    paused = Feed(store, options="on_truncate=fail, on_error=pause")
    store.sql("TRUNCATE t")
    assert await_health(store, paused.id, "needs_attention", "truncated")["status"] == "paused"
    limited = Feed(store, options="gc_protect_expires_after='6s'").do("PAUSE")
    limited.wait(health="needs_attention", status="paused")
    limited.wait(status="canceled")
    await_health(store, limited.id, "needs_attention", "gc_protect_expires_after")
    paused.do("CANCEL").wait(health="stopped")


def test_a_feed_that_delivers_none_of_its_rows_needs_attention(serve):
    server = serve()
    server.db.sql(TABLE, "CREATE TABLE gone (k int PRIMARY KEY)")
    unmatched, dropped = Feed(server, "order_*"), Feed(server, "t, gone")
    query = "WITH dead_letter='nodelocal://1/dead' AS SELECT 1 / n AS share FROM t"
    unfit = server.value(f"CREATE CHANGEFEED INTO 'null://' {query}")
    server.db.sql("DROP TABLE gone", "INSERT INTO t VALUES (1, 0)")
    await_health(server, unmatched.id, "needs_attention", "no table")
    await_health(server, dropped.id, "needs_attention", "gone")
    await_health(server, unfit, "needs_attention", "and none to the sink")
    assert "gone" not in fetch(server.http, "/readyz").text
    wait_until(lambda: server.log.count("the feed needs attention") == 3, "the log")

    server.db.sql("CREATE TABLE order_lines (k int PRIMARY KEY)")
    api(server, f"jobs/{dropped.id}/alter", {"clauses": "DROP gone"})
    for feed in unmatched, dropped:
        wait_until(lambda f=feed: f.row()["health"] in ("idle", "moving"), "its recovery")


def test_dead_letters_need_attention_after_a_restart_too(serve):
    server = serve()
    server.db.sql(TABLE, "INSERT INTO t VALUES (1, 0)")
    query = "WITH dead_letter='nodelocal://1/dead' AS SELECT 1 / n AS share FROM t"
    job = server.value(f"CREATE CHANGEFEED INTO 'null://' {query}")
    wait_until(lambda: server.job(job)["high_water_timestamp"], "the scan's checkpoint")
    for _ in range(2):
        server.crash_and_restart()
        saved = server.job(job)["high_water_timestamp"]
        await_health(server, job, "needs_attention", "last went to the dead letters at")
        wait_until(lambda s=saved: server.job(job)["high_water_timestamp"] != s, "a checkpoint")


@pytest.mark.parametrize(
    ("tail", "remedy", "mended"),
    [
        ("INTO '/orders'", "nodelocal://1/", "INTO 'nodelocal://1/orders'"),
        ("INTO 'webhook://{}'", "webhook-http://", "INTO 'webhook-http://{}'"),
        (
            "INTO 'null://' WITH exclude_column='t.n'",
            "exclude_columns",
            "INTO 'null://' WITH exclude_columns='t.n'",
        ),
    ],
)
def test_a_refusals_remedy_works(store, tail, remedy, mended):
    store.sql(TABLE)
    with Receiver(lambda request: Answer()) as receiver:
        assert remedy in refusal(store, f"CREATE CHANGEFEED FOR t {tail.format(receiver.address)}")
        assert store.value(f"CREATE CHANGEFEED FOR t {mended.format(receiver.address)}")


def test_too_many_connections_are_not_blamed_on_the_password(db15, tidemark):
    _, uri = db15.add_role("REPLICATION CONNECTION LIMIT 0")
    log = tidemark.call("tail", uri, "t", status=2).log
    assert "too many connections" in log
    assert "CONNECTION LIMIT" in log
    assert "password" not in log
    assert "LOCATION" not in log
