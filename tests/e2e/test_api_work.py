"""The routes behind the console's form, its dialogs and its page for the source."""

import threading
from datetime import timedelta

import pytest

from jobs import Feed
from outputs import FileOutput
from receiver import Answer, Receiver
from rig import wait_until
from rules import EXCLUDED, HASH_KEY, hashed, open_shop, text_of
from sink_outputs import WebhookOutput
from web import api


def preview(server, targets, options=""):
    statement = f"CREATE CHANGEFEED FOR {targets} INTO 'kafka://127.0.0.1:1' {options}"
    return api(server, "preview", statement)


@pytest.mark.sanitized
def test_a_preview_has_real_messages_and_obeys_the_rules(serve):
    server = open_shop(serve)
    rules = f"WITH {EXCLUDED}, hash_columns='staff.email', {HASH_KEY}"
    answer = preview(server, "staff, orders WHERE (store = 1)", rules)
    assert (answer["is_exact"], answer["problems"]) == (True, [])
    assert "SECRET" not in str(answer)
    assert {
        "topic": "staff",
        "key": "[1]",
        "value": f'{{"after": {{"email": "{hashed("ann@a")}", "id": 1, "name": "ann"}}}}',
    } in answer["messages"]
    assert "nowhere" in preview(server, "nowhere")["problems"][0]["cause"]
    unfit = preview(
        server, "orders WHERE (1 / (store - 1) = 0)", "WITH dead_letter='nodelocal://1/d'"
    )
    assert "division by zero" in unfit["problems"][0]["cause"]
    assert api(server, "jobs")["jobs"] == []
    assert not server.has_slots or server.db.is_untouched()


def test_a_preview_has_two_short_messages_from_each_of_five_tables(serve):
    server, tables = serve(), [f"t{number}" for number in range(6)]
    for table in tables:
        rows = ", ".join(f"({k}, '{'é' * 20_000}')" for k in range(3))
        server.db.sql(
            f"CREATE TABLE {table} (k int PRIMARY KEY, s text)",
            f"INSERT INTO {table} VALUES {rows}",
        )
    messages = preview(server, ", ".join(tables))["messages"]
    assert [message["topic"] for message in messages] == sorted(2 * tables[:5])
    assert all(16_000 < len(message["value"].encode()) < 17_000 for message in messages)


def test_each_table_has_its_own_state_rate_and_scan(db15, own_store):
    db15.sql(
        "CREATE TABLE busy (k serial PRIMARY KEY); CREATE TABLE quiet (k int PRIMARY KEY)",
        "CREATE TABLE large AS SELECT generate_series(1, 300000) k, repeat('x', 200) s",
        "ALTER TABLE large ADD PRIMARY KEY (k); ANALYZE",
    )
    server, may_answer = own_store(db15.uri, "--max-memory=16MB"), threading.Event()

    def tables(job):
        return {table["table"]: table for table in api(server, f"jobs/{job}/tables")["tables"]}

    def with_a_rate():
        db15.sql("INSERT INTO busy DEFAULT VALUES")
        now = tables(1)
        return now["public.busy"]["messages_per_second"] and now

    server.sql("CREATE CHANGEFEED FOR busy, quiet INTO 'null://' WITH no_initial_scan")
    busy, quiet = wait_until(with_a_rate, "a rate").values()
    assert (busy["state"], busy["scan_progress"]) == ("moving", None)
    assert (quiet["state"], quiet["messages"], quiet["messages_per_second"]) == ("idle", 0, 0)
    with Receiver(lambda request: Answer(200 if may_answer.wait(60) else 503)) as receiver:
        server.sql(f"CREATE CHANGEFEED FOR large INTO 'webhook-{receiver.url}'")
        try:
            share = wait_until(lambda: tables(2)["public.large"]["scan_progress"], "the scan")
            assert 0 < share < 1
            assert tables(2)["public.large"]["state"] in ("scanning", "stalled")
        finally:
            may_answer.set()
        server.sql("CANCEL JOB 2")


def test_the_tables_are_listed_while_one_is_locked(db15, own_store):
    db15.sql(
        "CREATE TABLE keyless (n int); CREATE TABLE locked (k int PRIMARY KEY)",
        "CREATE TABLE parts (k int PRIMARY KEY) PARTITION BY RANGE (k)",
        "CREATE TABLE part PARTITION OF parts DEFAULT",
        "INSERT INTO parts SELECT generate_series(1, 1000); ANALYZE",
    )
    server = own_store(db15.uri)
    with db15.connect() as holder, holder.transaction():
        holder.execute("LOCK locked")
        keyless, locked, parts = api(server, "tables")["tables"]
    assert "PRIMARY KEY" in keyless["problems"][0]["remedy"]
    assert (locked["table"], locked["problems"]) == ("public.locked", [])
    assert (parts["rows"], parts["bytes"]) == (1000, db15.value("SELECT pg_table_size('part')"))
    assert parts["columns"] == [{"name": "k", "type": "integer", "is_key": True}]


@pytest.mark.sanitized
def test_a_replay_into_another_sink_has_the_same_messages_and_ends(serve):
    server = open_shop(serve)
    feed = Feed(server, "staff", f"{EXCLUDED}, name=people")
    start = feed.settle().resolved()
    server.db.sql("UPDATE staff SET name = 'cy' WHERE id = 1", "DELETE FROM staff WHERE id = 2")
    changes = feed.catch_up()[2:]
    again = FileOutput(server.files / "again")
    job = api(server, "jobs/people/replay", {"from": str(start), "sink": again.uri}, status=201)
    server.await_job(job["job_id"], status="succeeded")
    assert [event for event in again.partitions()[0] if hasattr(event, "key")] == changes
    assert "SECRET" not in text_of(again)
    assert feed.row()["status"] == "running"
    (staff,) = api(server, "jobs/people/tables")["tables"]
    assert (staff["table"], staff["messages"]) == ("public.staff", 4)
    source = api(server, "source")
    (position,) = source["store_feeds"] or source["captures"][0]["feeds"]
    assert position["job_id"] == feed.id


def test_a_replay_reaches_as_far_back_as_the_job_says(db15, own_store):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY)", "CREATE TABLE u (k int PRIMARY KEY)")
    server, reaches = own_store(db15.uri), []
    for table in "tu":
        job = server.value(f"CREATE CHANGEFEED FOR {table} INTO 'null://'")
        reaches.append(wait_until(lambda j=job: server.job(j)["log_oldest"], "the log"))
    assert server.job(1)["log_oldest"] == reaches[0] < reaches[1]

    def replay(offset, status):
        start = (reaches[1] + timedelta(milliseconds=offset)).isoformat()
        body = {"from": start, "sink": "nodelocal://1/again"}
        return api(server, "jobs/2/replay", body, status=status)

    assert "what the change log has of u" in replay(-1, 400)["error"]["cause"]
    server.await_job(replay(1, 201)["job_id"], status="succeeded")


def test_a_table_that_joins_a_pattern_does_not_shorten_a_replay(db15, own_store):
    db15.sql("CREATE TABLE t1 (k int PRIMARY KEY)")
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t* INTO 'null://'")
    oldest = wait_until(lambda: server.job(1)["log_oldest"], "the log")
    db15.sql("CREATE TABLE t2 (k int PRIMARY KEY)")
    wait_until(lambda: len(server.job(1)["full_table_names"]) == 2, "the new table")
    server.sql("CREATE CHANGEFEED FOR t2 INTO 'null://'")
    by_name = wait_until(lambda: server.job(2)["log_oldest"], "a new look at the log")
    assert server.job(1)["log_oldest"] == oldest < by_name
    start = (oldest + timedelta(milliseconds=1)).isoformat()
    api(server, "jobs/1/replay", {"from": start}, status=201)


def test_a_job_that_took_over_a_slot_has_no_history_to_replay(db15, own_store):
    db15.sql(
        "CREATE TABLE t (k int PRIMARY KEY); CREATE PUBLICATION theirs FOR TABLE t",
        f"SELECT pg_create_logical_replication_slot('{db15.name}', 'pgoutput')",
    )
    server = own_store(db15.uri)
    options = f"slot={db15.name}, publication=theirs"
    server.sql(f"CREATE CHANGEFEED FOR t INTO 'null://' WITH {options}")
    refused = api(server, "jobs/1/replay", {"from": str(db15.now())}, status=409)["error"]
    assert "keeps no history" in refused["cause"]
    assert api(server, "jobs/1")["replay_obstacles"]["other_sink"]["cause"] == refused["cause"]
    assert server.sql("SELECT job_id, status FROM [SHOW JOBS]") == [(1, "running")]


def test_a_replay_is_refused_if_its_statement_would_now_send_more(serve):
    server = open_shop(serve)
    feed = Feed(server, "staff", "exclude_columns='staff.pass*'")
    server.db.sql(
        "ALTER TABLE staff RENAME password TO phrase", "ALTER TABLE staff ADD passport int"
    )
    start = str(feed.settle().resolved())
    body = {"from": start, "sink": "nodelocal://1/again"}
    assert "staff" in api(server, f"jobs/{feed.id}/replay", body, status=400)["error"]["cause"]
    assert len(api(server, "jobs")["jobs"]) == 1


def test_a_replay_that_is_refused_leaves_the_job_as_it_was(serve):
    server = open_shop(serve)
    with Receiver(WebhookOutput()) as receiver:
        server.sql(f"CREATE CHANGEFEED FOR staff INTO 'webhook-{receiver.url}' WITH name=people")
        wait_until(lambda: server.job(1)["high_water_timestamp"], "the scan")
        api(server, "jobs/people/replay", {"from": "2020-01-01"}, status=400)
    assert server.sql("SELECT job_id, name, status FROM [SHOW JOBS]") == [(1, "people", "running")]


def test_an_edit_does_not_break_off_a_scan_that_could_not_go_on(db15, own_store):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    server, may_answer = own_store(db15.uri), threading.Event()
    with Receiver(lambda request: Answer(200 if may_answer.wait(60) else 503)) as receiver:
        options = "initial_scan=only, webhook_client_timeout='1m'"
        server.sql(f"CREATE CHANGEFEED FOR t INTO 'webhook-{receiver.url}' WITH {options}")
        try:
            refused = api(server, "jobs/1/alter", {"clauses": "SET name=a"}, status=409)
        finally:
            may_answer.set()
        assert "one snapshot" in refused["error"]["cause"]
        server.await_job(1, status="succeeded")


def test_a_replay_does_not_abandon_a_rescan(db15, own_store):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t INTO 'null://' WITH resolved='20ms'")
    wait_until(lambda: server.job(1)["high_water_timestamp"], "the scan")
    server.sql("PAUSE JOB 1", "ALTER CHANGEFEED 1 RESCAN t")
    with db15.connect() as holder, holder.transaction():
        holder.execute("LOCK t")
        server.sql("RESUME JOB 1")
        server.await_job(1, health_reason="public.t")
        server.sql("PAUSE JOB 1")
    body = {"from": str(server.job(1)["high_water_timestamp"])}
    assert "owes rows" in api(server, "jobs/1/replay", body, status=409)["error"]["cause"]
