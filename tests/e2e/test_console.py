"""The console's list, a feed's page and the source's page, in a browser."""

import signal

from selenium.webdriver import ActionChains

from browser import MARKUP
from jobs import Feed
from outputs import KafkaOutput
from receiver import Answer, Receiver
from rig import wait_until
from web import fetch, metric

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"


def serve_over(db, own_store):
    server = own_store(db.uri)
    server.db = db
    return server


def test_the_list_puts_trouble_first_and_can_be_searched_on_a_phone(console, store):
    store.sql(TABLE, "CREATE TABLE u (k int PRIMARY KEY)")
    for targets, options in [
        ("t", "name=calm"),
        ("t", "name=rested"),
        ("u", f"name='{MARKUP}', on_truncate=fail, on_error=pause"),
        ("t", "name=abandoned, gc_protect_expires_after='5s'"),
    ]:
        store.sql(f"CREATE CHANGEFEED FOR {targets} INTO 'null://' WITH {options}")
    store.sql("PAUSE JOB abandoned", "PAUSE JOB rested", "TRUNCATE u")
    console.open(store)
    console.shows(".feeds .badge", "needs attention,needs attention,idle,stopped")
    assert console.text(".feeds a") == f"{MARKUP},abandoned,calm,rested"
    assert console.text(".tile b") == "0,2,0,1,1"
    assert "was truncated" in console.text(".reason")
    console.check("list")

    console.press("Needs attention")
    assert console.text(".feeds a") == f"{MARKUP},abandoned"
    console.enter("search", "ABAN")
    assert console.text(".feeds a") == "abandoned"
    console.enter("search", "calm")
    console.shows("main", "No feed matches")
    console.press("Needs attention")
    assert console.text(".feeds a") == "calm"

    console.enter("search", " ")
    console.emulate(390, "dark")
    is_in_view = "n.checkVisibility() && n.getBoundingClientRect().right <= 390"
    assert console.each(".feeds .badge", is_in_view) == [True] * 4
    assert console.each("body", "getComputedStyle(n).backgroundColor") == ["rgb(15, 21, 27)"]
    console.check("phone-list")
    for page, title in [("jobs/3", MARKUP), ("source", "Source"), ("new", "New feed")]:
        console.open(store, page)
        console.shows("h1", title)
        console.shows("main", "t")
        console.check(f"phone-{page.partition('/')[0]}")


def test_a_page_loses_its_colour_while_the_server_hangs(console, store):
    def colour():
        return console.each(".badge", "getComputedStyle(n).color")

    store.sql(TABLE, "CREATE CHANGEFEED FOR t INTO 'null://'")
    console.open(store)
    console.shows(".badge", "idle")
    healthy = colour()
    store.process.send_signal(signal.SIGSTOP)
    try:
        console.shows("#offline", "the server does not answer")
        assert colour() != healthy
        console.check("stale")
    finally:
        store.process.send_signal(signal.SIGCONT)
    wait_until(lambda: colour() == healthy, "the colour")
    assert console.text("#offline") == ""


def test_a_double_click_pauses_and_a_cancel_is_confirmed(console, db15, own_store):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t INTO 'null://'")
    console.open(server, "jobs/1")
    pause = console.button("Pause")
    ActionChains(console.driver).click(pause).pause(0.3).click().double_click().perform()
    console.shows("h1 .badge", "stopped")
    console.button("Resume")
    assert server.job(1)["status"] == "paused"
    console.press("Resume")
    console.shows("h1 .badge", "idle")
    console.press("Cancel")
    console.press("Close")
    assert server.job(1)["status"] == "running"
    console.press("Cancel")
    console.press("Cancel the feed")
    console.shows("dl", "canceled")
    assert db15.is_untouched()
    console.check("canceled")


def test_a_cancel_that_cannot_reach_the_source_says_so(console, own_store, shared_postgres, db15):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t INTO 'null://'")
    console.open(server, "jobs/1")
    with shared_postgres(15).connect() as admin:
        admin.execute(f"ALTER DATABASE {db15.name} ALLOW_CONNECTIONS false")
        end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
        admin.execute(end, [db15.name])
        console.press("Cancel")
        console.press("Cancel the feed")
        console.shows(".notice.bad", "It cannot free its source")
        assert "earlier error" not in console.text("main")
        console.check("cannot-cancel")
        admin.execute(f"ALTER DATABASE {db15.name} ALLOW_CONNECTIONS true")
    console.shows("h1 .badge", "stopped")
    assert db15.is_untouched()


def test_a_remedy_is_carried_out_and_a_feed_is_edited_rescanned_and_replayed(
    console, db15, own_store, tmp_path
):
    db15.sql(TABLE, "CREATE TABLE u (k int PRIMARY KEY)", "INSERT INTO u VALUES (1), (2)")
    server = serve_over(db15, own_store)
    feed = Feed(server, options="name=orders, on_truncate=fail")
    db15.sql("TRUNCATE t")
    console.open(server, "jobs/1")
    console.shows(".notice.bad", "was truncated")
    console.check("failed")
    console.press("Set on_truncate='emit'")
    assert console.statement == "SET on_truncate='emit'"
    console.press("Apply")
    feed.wait(status="running")
    assert feed.story() == [("t", "truncate")]

    console.press("Edit")
    console.enter("add", "nowhere")
    console.press("Apply")
    console.shows("dialog .notice.bad", "nowhere")
    console.check("edit", refusals=1)
    console.enter("add", "u")
    console.enter("option.name", "sales")
    console.press("Apply")
    console.shows("h1", "sales")
    console.shows(".tables b", "u")
    assert feed.keys("u") == [1, 2]

    console.press("Rescan")
    console.choose("table", "u")
    console.enter("where", "k = 2")
    console.press("Start the rescan")
    wait_until(lambda: feed.story().count(("u", {"k": 2})) == 2, "the rescan")
    assert feed.story().count(("u", {"k": 1})) == 1

    console.press("Replay")
    console.shows("dialog", "the files before a marker are final")
    console.enter("sink", "nodelocal://1/again")
    console.check("replay")
    console.press("Close")
    console.press("Source")
    console.shows(".capture h3", db15.slots()[0])
    console.shows(".positions", "sales")
    console.check("source")


def test_a_replay_into_kafka_takes_the_feeds_place(console, db15, kafka, own_store):
    db15.sql(TABLE)
    server, output = own_store(db15.uri), KafkaOutput(kafka, "t")
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH name=orders, resolved='100ms'")
    # The dialog offers whole seconds.
    start = wait_until(lambda: server.job(1)["log_oldest"], "the log").timestamp() + 1.01
    wait_until(lambda: db15.now() > start * 10**9, "a second of history")
    db15.sql(f"INSERT INTO t VALUES (1, '{MARKUP}')")
    console.open(server, "jobs/1")
    console.shows(".sample", MARKUP)
    console.press("Replay")
    console.press("Start the replay")
    console.shows(".hint", "Job 2")
    wait_until(lambda: len(output.records()) == 2, "the repeat")
    assert output.records()[0] == output.records()[1]
    assert (server.job(1)["status"], server.job(2)["name"]) == ("canceled", "orders")
    console.check("replayed")
    console.press("Copy into a new feed")
    assert "resolved" in console.statement
    assert "cursor" not in console.statement, "the copy would not scan"


def test_a_mirrors_dead_letters_and_a_waiting_table_are_shown(console, db15, target, own_store):
    db15.sql("CREATE TABLE t (k text PRIMARY KEY, s text)", "CREATE TABLE u (k int PRIMARY KEY)")
    target.sql("CREATE TABLE t (k text PRIMARY KEY, s text CHECK (s = 'fit'))")
    server = own_store(db15.uri)
    into = f"INTO '{target.uri}' WITH dead_letter='nodelocal://1/dead'"
    server.sql(f"CREATE CHANGEFEED FOR t, u {into}")
    db15.sql(f"INSERT INTO t VALUES ('{MARKUP}', 'unfit')")
    console.open(server, "jobs/1")
    console.shows(".letters", MARKUP)
    console.shows("h1 .badge", "needs attention")
    assert "keeps up" not in console.text("main")
    console.button("Rescan a table")
    assert "no history" in console.each(".steps button:disabled", "n.title")[-1]
    db15.sql("ALTER TABLE u DROP CONSTRAINT u_pkey")
    console.shows(".tables .badge", "waiting")
    assert "keyless" not in console.text(".actions"), "ALTER would refuse that option"
    console.check("dead-letters")


def test_a_stalled_sink_shows_in_the_console_in_readyz_and_in_the_metrics(
    console, db15, kafka, own_store
):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY)")
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t INTO 'null://'")
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{KafkaOutput(kafka, 't').uri}'")
    console.open(server)
    console.shows(".badge", "idle,idle")
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        db15.sql("INSERT INTO t VALUES (1)")
        console.shows(".badge", "stalled,idle")
        reply = fetch(server.http, "/readyz")
        assert (reply.status, reply.text) == (503, "job 2 has stalled at its sink\n")
        assert fetch(server.http, "/healthz").status == 200
        assert metric(server.http, "tidemark_job_stalled", job_id="2", scope="default") == 1
        assert metric(server.http, "tidemark_job_stalled", job_id="1", scope="default") == 0
        assert metric(server.http, "tidemark_blocked_seconds_total", stage="sink") >= 15
        assert metric(server.http, "tidemark_ready") == 0
        console.open(server, "jobs/2")
        console.shows(".holder.bad", "Sink")
        console.shows(".notice.bad .remedy", "check the brokers")
        console.shows(".charts", "Retained WAL")
        console.shows(".dygraph-axis-label-y", "0")
        console.check("stalled")
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    wait_until(lambda: console.text("h1 .badge") in ("moving", "idle"), "its recovery")
    assert fetch(server.http, "/readyz").status == 200


def test_another_site_cannot_use_the_password_that_the_browser_keeps(console, store):
    store.sql("CREATE TABLE t (k int PRIMARY KEY)", "CREATE CHANGEFEED FOR t INTO 'null://'")
    console.open(store)
    console.shows(".badge", "idle")
    with Receiver(lambda request: Answer(body=b"hello")) as other:
        console.driver.get(other.url)
        send = """const [url, done] = arguments;
            fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})
                .then(() => done(true), done)"""
        url = f"http://127.0.0.1:{store.http}/api/jobs/1/cancel"
        assert console.driver.execute_async_script(send, url) is True
    assert store.job(1)["status"] == "running"
