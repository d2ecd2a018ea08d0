"""The feed outlasts its source's faults, harms nothing, and never hides a gap."""

import subprocess

import pytest

from bank import Bank
from harness import afters
from outputs import FileOutput, catch_up
from rig import wait_until

TABLE = "CREATE TABLE t(k int PRIMARY KEY, s text)"
MANY_ROWS = "INSERT INTO t SELECT i, repeat('x', 1000) FROM generate_series({0}, {0} + 999) i"


def test_it_reconnects_through_restarts_crashes_and_killed_sessions(own_db, tidemark):
    db = own_db()
    output = FileOutput(tidemark.files)
    statement = (
        f"CREATE CHANGEFEED FOR checking, savings INTO '{output.uri}' WITH updated, resolved='50ms'"
    )
    terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE "
    with Bank(db) as bank:
        feed = tidemark.start("run", db.uri, statement).started()
        for fault in ["fast", "immediate", "walsender", "client backend"]:
            catch_up(feed, db, output)
            if fault in ["fast", "immediate"]:
                db.server.stop(fault, seconds=20)
                db.server.start()
            else:
                db.sql(f"{terminate} backend_type = '{fault}' AND application_name = 'tidemark'")
    catch_up(feed, db, output)
    bank.validate(output)
    assert feed.log.count("retrying in") >= 4


def block_the_sink(db, tidemark):
    """A feed whose stdout nobody reads, with more changes than its buffer and its log take."""
    db.sql(TABLE)
    command = ["run", db.uri, "CREATE CHANGEFEED FOR t", "--max-memory=8MB", "--max-log=0"]
    feed = tidemark.start(*command, stdout=subprocess.PIPE).started()
    db.sql(*(MANY_ROWS.format(first) for first in range(0, 30_000, 1000)))
    blocked = "SELECT FROM pg_stat_activity WHERE wait_event ILIKE 'WalSenderWriteData'"
    feed.wait_until(lambda: db.sql(blocked), "the walsender to block")
    return feed


def test_a_blocked_sink_keeps_its_connection(own_db, tidemark):
    db = own_db(wal_sender_timeout="1s")
    feed = block_the_sink(db, tidemark)
    since = db.value("SELECT now()")
    query = f"SELECT FROM pg_stat_replication WHERE reply_time > '{since}'::timestamptz + '3s'"
    feed.wait_until(lambda: db.sql(query), "replies that outlast the timeout")
    for _ in range(30_000):
        assert b"after" in feed.popen.stdout.readline()
    assert "retrying" not in feed.log


def test_a_blocked_sink_hangs_neither_the_servers_shutdown_nor_ours(own_db, tidemark):
    db = own_db()
    feed = block_the_sink(db, tidemark)
    db.server.stop("fast", seconds=20)
    assert feed.stop() == 0


def test_the_slot_follows_the_checkpoint_while_only_other_databases_write(db, tidemark):
    db.sql(TABLE)
    feed = tidemark.start("run", db.uri, "CREATE CHANGEFEED FOR t").started()
    with db.server.connect() as other:
        other.execute(f"CREATE TABLE {db.name} AS SELECT generate_series(1, 10000)")
    written = db.value("SELECT pg_current_wal_lsn()")
    query = f"""SELECT confirmed_flush_lsn FROM pg_replication_slots
        WHERE database = current_database() AND confirmed_flush_lsn >= '{written}'"""
    ((confirmed,),) = feed.wait_until(lambda: db.sql(query), "the slot to move")
    saved = tidemark.record()["checkpoint"]["source_state"]["0/position"].split()[0]
    assert db.value(f"SELECT '{confirmed}'::pg_lsn <= '{saved}'")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("SELECT pg_drop_replication_slot('{}')", "no longer exists"),
        (
            "SELECT pg_replication_slot_advance('{}', pg_current_wal_lsn())",
            "ahead of the checkpoint",
        ),
    ],
)
def test_a_missing_or_moved_slot_is_an_error(db, tidemark, damage, message):
    db.sql(TABLE)
    assert tidemark.feed(db, "t").stop() == 0
    db.wait_for_idle_slots()
    db.sql("INSERT INTO t VALUES (1)", damage.format(*db.slots()))
    feed = tidemark.feed(db, "t")
    assert feed.wait() == 1
    assert message in feed.log
    assert feed.rows() == []


def test_an_old_copy_of_the_state_is_an_error(db15, tidemark):
    db15.sql(TABLE)
    feed = tidemark.feed(db15, "t")
    old = (tidemark.state / "feed").read_bytes()
    feed.catch_up(db15)
    moved = "SELECT FROM pg_replication_slots WHERE confirmed_flush_lsn > '{}' AND database = '{}'"
    lsn = db15.value("SELECT pg_current_wal_lsn()")
    feed.wait_until(lambda: db15.sql(moved.format(lsn, db15.name)), "the slot to move")
    feed.kill()
    (tidemark.state / "feed").write_bytes(old)
    feed = tidemark.feed(db15, "t")
    assert feed.wait() == 1
    assert "ahead of the checkpoint" in feed.log


def test_a_lost_slot_is_an_error(own_db, tidemark):
    db = own_db(max_slot_wal_keep_size="1MB")
    db.sql(TABLE)
    assert tidemark.feed(db, "t").stop() == 0
    db.wait_for_idle_slots()
    for key in range(4):
        db.sql(f"INSERT INTO t VALUES ({key})", "SELECT pg_switch_wal()", "CHECKPOINT")
    feed = tidemark.feed(db, "t")
    assert feed.wait() == 1
    assert "max_slot_wal_keep_size" in feed.log
    tidemark.call("drop", db.uri)
    assert db.is_untouched()


def test_tail_does_not_go_on_over_a_gap(db, proxy, tidemark):
    db.sql(TABLE)
    feed = tidemark.start("tail", proxy.uri(db), "t").started()
    proxy.cut()
    assert feed.wait() == 1
    assert "keeps no state" in feed.log
    wait_until(db.is_untouched, "the slot to go")


def test_a_scan_whose_snapshot_ends_before_it_begins_is_done_without_it(db, tidemark):
    slow = f"{db.uri}?options=-cpost_auth_delay%3D1"  # Each connection takes a second.
    db.sql(f"{TABLE}; {MANY_ROWS.format(1)}", "CREATE TABLE u (LIKE t INCLUDING ALL)")
    db.sql("INSERT INTO u TABLE t")
    feed = tidemark.start("run", slow, "CREATE CHANGEFEED FOR t, u WITH resolved='20ms'")
    exporter = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
        WHERE datname = '{db.name}' AND state = 'idle in transaction'
          AND query ~ 'attisdropped' AND state_change < now() - interval '200ms'"""
    wait_until(lambda: db.sql(exporter), "a snapshot")
    # Another worker may have the snapshot by then. What it has sent is sent again.
    assert len({(row["topic"], *row["key"]) for row in feed.catch_up(db)}) == 2000
    assert "retrying" in feed.log


def test_tls_and_scram_with_an_awkward_password(own_db, own_store, tidemark):
    db = own_db(tls=True)
    password = "a@b/c#d+e%f"
    role, _ = db.add_role("REPLICATION", password)
    db.sql(TABLE, f"ALTER TABLE t OWNER TO {role}", f"GRANT CREATE ON DATABASE {db.name} TO {role}")
    db.sql(MANY_ROWS.format(1))
    secure = f"?sslmode=verify-full&sslrootcert={db.server.certificate}"
    statement = "CREATE CHANGEFEED FOR t WITH resolved='20ms'"
    logs = ""
    for number, (user, env) in enumerate(
        [(role, {"PGPASSWORD": password}), (f"{role}:a%40b%2Fc%23d%2Be%25f", {})]
    ):
        feed = tidemark.start("run", db.server.uri(db.name, user) + secure, statement, env=env)
        assert len(feed.catch_up(db)) == (0 if number else 1000)
        db.sql(f"INSERT INTO t VALUES (-{number}, repeat('y', 100000))")
        assert afters(feed.catch_up(db))[-1]["s"] == "y" * 100_000
        assert db.value(
            "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_replication USING (pid)"
        )
        assert feed.stop() == 0
        logs += feed.log
    server = own_store(db.server.uri(db.name, user) + secure)
    job = server.value("CREATE CHANGEFEED FOR t INTO 'null://'")
    db.sql(f"ALTER ROLE {role} PASSWORD 'other'")
    db.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'")
    logs += str(server.await_job(job, last_error="password authentication failed")) + server.log
    for wrong in [password, "a@b/c", "wrong-b%2Fc"]:
        logs += tidemark.call("check", db.server.uri(db.name, f"{role}:{wrong}"), status=2).log
    assert "password authentication failed" in logs
    for secret in ["b/c", "c#d", "e%f", "%2F"]:
        assert secret not in (logs + (tidemark.state / "feed").read_text()).replace("/ as %2F", "")
