"""tail, run, drop and check, and what they leave at the source."""

import signal
import stat
import subprocess
import sys

import pytest

from harness import Database, afters
from rig import ROOT, wait_until

TABLE = "CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t VALUES (1)"


@pytest.mark.parametrize("command", ["tail", "run", "drop", "check"])
def test_help_has_examples(tidemark, command):
    text = tidemark.call(command, "--help").output
    assert f"Examples:\n  tidemark {command} " in text
    assert ("unchanged_values=fetch|omit|fail" in text) == (command in ["tail", "run"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_tail_prints_changes_and_leaves_nothing(db, tidemark, number):
    db.sql(TABLE)
    feed = tidemark.start("tail", db.uri, "t").started()
    db.sql("INSERT INTO t VALUES (2)")
    (row,) = feed.wait_for_rows(1)
    assert row == {"after": {"k": 2}, "key": [2], "topic": "t", "updated": row["updated"]}
    assert feed.stop(number) == 0
    assert db.is_untouched()
    assert not tidemark.state.exists()


def test_tail_ends_quietly_when_its_reader_leaves(db15, tidemark):
    db15.sql(TABLE)
    feed = tidemark.start("tail", db15.uri, "t", stdout=subprocess.PIPE).started()
    feed.popen.stdout.close()
    db15.sql("INSERT INTO t VALUES (2)")
    assert feed.wait() == 0
    assert db15.is_untouched()


@pytest.mark.parametrize("cleaner", ["drop", "tail"])
def test_a_killed_tails_publication_is_cleared_and_a_live_ones_is_not(db, tidemark, cleaner):
    db.sql(TABLE)
    live = tidemark.start("tail", db.uri, "t").started()
    (kept,) = db.publications()
    tidemark.start("tail", db.uri, "t").started().kill()
    locks = "SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database WHERE "
    locks += "locktype = 'advisory' AND datname = current_database()"
    wait_until(lambda: db.value(locks) == len(db.slots()) == 1, "the dead sessions to end")
    assert len(db.publications()) == 2
    if cleaner == "drop":
        tidemark.call("drop", db.uri, "--orphans")
    else:
        assert tidemark.start("tail", db.uri, "t").started().stop() == 0
    assert db.publications() == [kept]
    db.sql("INSERT INTO t VALUES (2)")
    assert afters(live.wait_for_rows(1)) == [{"k": 2}]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_creation_that_is_cut_short_leaves_no_orphan(db, tidemark, number):
    db.sql(TABLE)
    with db.connect() as blocker, blocker.transaction():
        blocker.execute("SELECT pg_current_xact_id()")
        feed = tidemark.start("run", db.uri, "CREATE CHANGEFEED FOR t")
        feed.wait_for_log(f"pid {blocker.info.backend_pid} in database {db.name}")
        assert db.slots() == ["tidemark_" + tidemark.record()["feed_id"]]
        feed.stop(number)
        if number == signal.SIGKILL:
            tidemark.call("drop", db.uri)
        assert db.is_untouched()
    assert tidemark.record() is None


def test_a_clean_stop_repeats_nothing_and_drop_ends_the_feed(db, tidemark):
    db.sql(TABLE)
    command = ["run", db.uri, "CREATE CHANGEFEED FOR t WITH min_checkpoint_frequency='1h'"]
    env = {"TIDEMARK_STATE": "kept/here"}
    feed = tidemark.start(*command, env=env).started()
    db.sql("INSERT INTO t VALUES (2)")
    feed.wait_for_rows(2)
    assert stat.S_IMODE((tidemark.directory / "kept/here").stat().st_mode) == 0o700
    assert "another process" in tidemark.call(*command, env=env, status=2).log
    assert "another process" in tidemark.call("drop", db.uri, env=env, status=2).log
    assert feed.stop() == 0

    db.sql("INSERT INTO t VALUES (3)")
    feed = tidemark.start(*command, "--state", "kept/here")
    assert afters(feed.wait_for_rows(1)) == [{"k": 3}]
    assert feed.stop() == 0
    tidemark.call("drop", db.uri, env=env)
    assert db.is_untouched()
    assert "no feed" in tidemark.call("drop", db.uri, env=env, status=2).log


def test_state_of_another_feed_or_database_is_refused(db15, tidemark):
    db15.sql(TABLE, "CREATE TABLE u(k int PRIMARY KEY)")
    assert tidemark.start("run", db15.uri, "CREATE CHANGEFEED FOR t").started().stop() == 0
    saved = tidemark.record()
    with Database(db15.server) as other:
        other.sql(TABLE)
        for arguments in [
            ["run", other.uri, "CREATE CHANGEFEED FOR t"],
            ["run", db15.uri, "CREATE CHANGEFEED FOR t, u"],
            ["run", db15.uri, "CREATE CHANGEFEED FOR t WITH updated"],
            ["run", db15.uri, "CREATE CHANGEFEED FOR t INTO 'null://'"],
            ["drop", other.uri],
        ]:
            assert "belongs to another feed" in tidemark.call(*arguments, status=2).log
    assert tidemark.record() == saved


def test_drop_by_slot_name_spares_running_feeds_and_other_programs(db, tidemark):
    db.sql(TABLE, "SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
    feed = tidemark.feed(db, "t")
    feed.catch_up(db)
    (name,) = db.publications()
    assert "in use" in tidemark.call("drop", db.uri, "--slot", name, status=2).log
    assert "only its own" in tidemark.call("drop", db.uri, "--slot", db.name, status=2).log
    feed.kill()
    db.wait_for_idle_slots()
    assert f"--slot {name}" in tidemark.call("check", db.uri).output
    tidemark.call("drop", db.uri, "--slot", name)
    assert (db.slots(), db.publications()) == ([db.name], [])


@pytest.mark.parametrize("scan", [False, True])
def test_taking_over_a_slot_and_publication(db, tidemark, scan):
    db.sql(
        TABLE,
        'CREATE TABLE other(k int PRIMARY KEY); CREATE PUBLICATION "It\'s" FOR ALL TABLES',
        f"SELECT pg_create_logical_replication_slot('{db.name}', 'pgoutput')",
    )
    before = db.now()
    db.sql("INSERT INTO t VALUES (2)", "INSERT INTO other VALUES (9)")
    after = db.now()
    options = f"slot='{db.name}', publication='It''s'" + (", initial_scan" if scan else "")
    feed = tidemark.feed(db, "t", options)
    rows = feed.catch_up(db)
    assert afters(rows) == [{"k": 2}] + ([{"k": 1}, {"k": 2}] if scan else [])
    assert before < int(rows[0]["updated"].split(".")[0]) < after
    assert feed.stop() == 0
    assert "pg_drop_replication_slot" in tidemark.call("drop", db.uri).log
    assert (db.slots(), db.publications()) == ([db.name], ["It's"])


def test_a_role_that_owns_nothing_can_use_a_ready_made_publication(db, tidemark):
    role, uri = db.add_role("REPLICATION")
    db.sql(
        TABLE,
        f"GRANT SELECT ON t TO {role}",
        "CREATE PUBLICATION ready FOR TABLES IN SCHEMA public",
    )
    feed = tidemark.start("tail", uri, "t", "--with", "publication=ready,initial_scan").started()
    db.sql("INSERT INTO t VALUES (2)")
    assert afters(feed.wait_for_rows(2)) == [{"k": 1}, {"k": 2}]


def test_names_follow_the_search_path_and_full_table_name(db15, tidemark):
    db15.sql(f"CREATE SCHEMA s; SET search_path = s; {TABLE}")
    db15.sql(f"ALTER DATABASE {db15.name} SET search_path = s")
    assert tidemark.scan(db15, "T")[0]["topic"] == "s.t"
    (row,) = tidemark.scan(db15, f"{db15.name}.s.t", "--with", "full_table_name")
    assert row["topic"] == f"{db15.name}.s.t"


def test_check_lists_everything_and_its_remedies_work(db, tidemark):
    role, uri = db.add_role("")
    db.sql(TABLE, "CREATE TABLE keyless(s text)", f"ALTER TABLE t OWNER TO {role}")
    report = tidemark.call("check", uri, "t", "--with", "diff", status=1).output
    assert report.count("problem: ") == 3
    assert db.is_untouched()
    for line in report.splitlines():
        if line.startswith("  remedy: ") and "--slot" not in line:
            db.sql(line.removeprefix("  remedy: ").split(";")[0])
    assert "ok: " in tidemark.call("check", uri, "t", "--with", "diff").output
    assert "warning: public.keyless has no primary key" in tidemark.call("check", uri).output


def test_the_demo_shows_a_live_feed():
    command = [sys.executable, ROOT / "tools/demo.py", "--duration", "200"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as demo:
        for wanted in [b'"rope"', b'"after": null', b'"resolved"']:
            assert any(wanted in line for line in demo.stdout)
        demo.terminate()
        assert demo.wait() == 0


def test_a_cut_line_on_stdout_is_ended_before_the_next(db15, tidemark):
    db15.sql(TABLE)
    path = tidemark.directory / "appended"
    path.write_text('{"after": {"k"')
    with path.open("ab") as file:
        tidemark.call(
            "run", db15.uri, "CREATE CHANGEFEED FOR t WITH initial_scan_only", stdout=file
        )
    assert path.read_text() == '{"after": {"k"\n{"after": {"k": 1}, "key": [1], "topic": "t"}\n'


def test_tail_shows_an_outbox(db15, tidemark):
    db15.sql(
        """CREATE TABLE outbox (id int PRIMARY KEY, aggregatetype text, aggregateid text,
            payload text)""",
        "INSERT INTO outbox VALUES (1, 'order', '7', 'rope')",
    )
    shown = tidemark.call("tail", db15.uri, "outbox", "--with=envelope=outbox,initial_scan=only")
    assert [(row["topic"], row["value"]) for row in shown.rows()] == [
        ("outbox.event.order", "rope")
    ]
