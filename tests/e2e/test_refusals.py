"""Bad input is refused with its cause and remedy, and leaves the source as it was."""

import socket

import pytest

from rig import free_port

TABLE = "CREATE TABLE t(k int PRIMARY KEY, s text)"


def refused(tidemark, db, statement, uri=None):
    log = tidemark.call("run", uri or db.uri, statement, status=2).log
    assert db.is_untouched()
    assert not tidemark.state.exists()
    assert "\nremedy: " in log
    return log


def test_a_typo_is_pointed_at(db15, tidemark):
    assert refused(tidemark, db15, "CREATE CHANGEFEED FOR t WITH updated, resloved") == (
        "error: unknown option resloved\n"
        "  CREATE CHANGEFEED FOR t WITH updated, resloved\n"
        "                                        ^^^^^^^^\n"
        "remedy: did you mean resolved?\n"
    )


@pytest.mark.parametrize(
    ("setup", "rest", "message"),
    [
        ("CREATE TABLE orders(k int PRIMARY KEY)", "odrers", "did you mean public.orders?"),
        ('CREATE TABLE "Order"(k int PRIMARY KEY)', "Order", 'did you mean public."Order"?'),
        (TABLE, "elsewhere.public.t", "not in the database"),
        (TABLE, "t, public.t", "named twice"),
        ("CREATE TABLE t(s text)", "t", "ALTER TABLE public.t ADD PRIMARY KEY"),
        ("CREATE TABLE t(k int PRIMARY KEY DEFERRABLE)", "t", "deferrable"),
        (f"{TABLE}; ALTER TABLE t REPLICA IDENTITY NOTHING", "t", "REPLICA IDENTITY DEFAULT"),
        ("CREATE UNLOGGED TABLE t(k int PRIMARY KEY)", "t", "SET LOGGED"),
        ("CREATE VIEW t AS SELECT 1", "t", "not an ordinary table"),
        (TABLE, "t WITH diff", "ALTER TABLE public.t REPLICA IDENTITY FULL;"),
        (TABLE, "t WITH cursor='1'", "needs a change log"),
        (TABLE, "t WITH end_time='2020-01-01'", "has passed"),
        (TABLE, "t WITH publication=missing", "does not exist"),
        (TABLE, "t INTO 'kafak://127.0.0.1:1'", "did you mean kafka://?"),
        (TABLE, "t INTO 'file:///dev/null/feed'", "cannot create the directory"),
        (TABLE, "t INTO 'file://relative/feed'", "three slashes"),
        (TABLE, "t INTO 'file:///feed?filesize=1MB'", "did you mean file_size?"),
        (TABLE, "t INTO 'null://' WITH compression=gzip", "webhook sinks only"),
    ],
)
def test_a_feed_that_cannot_work(db, tidemark, setup, rest, message):
    db.sql(setup)
    assert message in refused(tidemark, db, f"CREATE CHANGEFEED FOR {rest}")


def test_a_slot_that_sends_prepared_transactions(db15, tidemark):
    slot = f"pg_create_logical_replication_slot('{db15.name}', 'pgoutput', twophase => true)"
    db15.sql(TABLE, "CREATE PUBLICATION p FOR TABLE t", f"SELECT {slot}")
    statement = f"CREATE CHANGEFEED FOR t WITH publication=p, slot={db15.name}"
    assert "before they commit" in tidemark.call("run", db15.uri, statement, status=2).log


def test_a_keyless_table_can_still_be_updated(db, tidemark):
    db.sql(TABLE, "CREATE TABLE keyless(s text); INSERT INTO keyless VALUES ('x')")
    assert "public.keyless" in refused(tidemark, db, "CREATE CHANGEFEED FOR t, keyless")
    assert db.value("UPDATE keyless SET s = 'y' RETURNING s") == "y"


def test_a_keyless_heir_is_not_published(db, tidemark):
    db.sql(TABLE, "CREATE TABLE heir() INHERITS (t); INSERT INTO heir VALUES (1, 'x')")
    feed = tidemark.feed(db, "t")
    assert db.value("UPDATE heir SET s = 'y' RETURNING s") == "y"
    assert feed.catch_up(db) == []
    assert "public.heir inherits from public.t" in feed.log


@pytest.mark.parametrize("version", [18])
def test_full_identity_with_a_virtual_column(db, tidemark):
    db.sql(TABLE, "ALTER TABLE t ADD v int GENERATED ALWAYS AS (k) VIRTUAL, REPLICA IDENTITY FULL")
    assert "would make its updates fail" in refused(tidemark, db, "CREATE CHANGEFEED FOR t")


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("", "ADD TABLE public.t"),
        ("FOR TABLE t WITH (publish = 'insert')", "leaves out some kinds"),
    ],
)
def test_a_publication_that_would_lose_changes(db, tidemark, definition, message):
    db.sql(TABLE, f"CREATE PUBLICATION p {definition}")
    assert message in tidemark.call("tail", db.uri, "t", "--with", "publication=p", status=2).log


@pytest.mark.parametrize(
    ("attributes", "grants", "remedy"),
    [
        ("", "", "ALTER ROLE {role} REPLICATION;"),
        ("REPLICATION", "", "GRANT CREATE ON DATABASE {db} TO {role};"),
        ("REPLICATION", "GRANT CREATE ON DATABASE {db} TO {role}", "CREATE PUBLICATION"),
        (
            "REPLICATION",
            "GRANT CREATE ON DATABASE {db} TO {role}; ALTER TABLE t OWNER TO {role}; "
            "REVOKE SELECT ON t FROM {role}",
            "GRANT SELECT ON public.t TO {role};",
        ),
        (
            "REPLICATION",
            "GRANT CREATE ON DATABASE {db} TO {role}; ALTER TABLE t OWNER TO {role}, "
            "ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "ALTER ROLE {role} BYPASSRLS;",
        ),
    ],
)
def test_missing_rights(db, tidemark, attributes, grants, remedy):
    role, uri = db.add_role(attributes)
    db.sql(TABLE, grants.format(role=role, db=db.name))
    log = refused(tidemark, db, "CREATE CHANGEFEED FOR t", uri)
    assert remedy.format(role=role, db=db.name) in log


def test_a_server_that_is_not_set_up(own_db, tidemark):
    db = own_db(wal_level="replica", max_replication_slots=0, max_slot_wal_keep_size=-1)
    db.sql(TABLE)
    assert "SET wal_level = logical" in refused(tidemark, db, "CREATE CHANGEFEED FOR t")
    report = tidemark.call("check", db.uri, status=1).output
    assert "problem: max_replication_slots" in report
    assert "warning: max_slot_wal_keep_size is unlimited" in report


def test_unlimited_log_retention_is_warned_of_at_each_start(own_db, tidemark):
    db = own_db(max_slot_wal_keep_size=-1)
    db.sql(TABLE)
    for _ in range(2):
        feed = tidemark.feed(db, "t")
        assert "max_slot_wal_keep_size is unlimited" in feed.log
        assert feed.stop() == 0


def test_a_locked_table_is_not_waited_for(db, tidemark):
    db.sql(TABLE)
    with db.connect() as holder, holder.transaction():
        holder.execute("LOCK t")
        assert "lock timeout" in refused(tidemark, db, "CREATE CHANGEFEED FOR t")


def test_an_unreachable_broker(db15, tidemark):
    db15.sql(TABLE)
    sink = f"kafka://127.0.0.1:{free_port()}?sasl_enabled=true&sasl_user=u&sasl_password=hunter2"
    log = refused(tidemark, db15, f"CREATE CHANGEFEED FOR t INTO '{sink}'")
    assert "cannot reach Kafka" in log
    assert "Connection refused" in log
    assert "hunter2" not in log


def test_a_source_that_never_answers(db15, tidemark):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        uri = f"postgres://postgres@127.0.0.1:{port}/{db15.name}?connect_timeout=1"
        assert "did not answer" in refused(tidemark, db15, "CREATE CHANGEFEED FOR t", uri)
        tidemark.call("check", uri.replace(f":{port}/", f":{port},127.0.0.1:{db15.server.port}/"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tial"], "did you mean tail?"),
        (["tail", "dbname=x"], "TARGET is required"),
        (["tail", "dbname=x", "t", "--max-memory", "lots"], "is not a size"),
        (["tail", "dbname=x", "t", "--with", "envelope=wraped"], "did you mean wrapped?"),
        (["tail", "dbname=x", "t", "--whith", "diff"], "no flag --whith"),
        (["run", "dbname=x", "CREATE", "INTO", "kafka://h?sasl_password=hunter2"], "double quotes"),
        (["check", "postgres://u:hunter2%zz@127.0.0.1/x"], "%25"),
        (["check", "password=my hunter2"], "not a valid"),
        (["run", "x", "CREATE CHANGEFEED FOR t INTO 'h?pw=hunter2' WITH updatd"], "updated?"),
        (["run", "x", "CREATE CHANGEFEED FOR t INTO 'kafka://h?pw=hunter2' WTIH diff"], "' WTIH"),
    ],
)
def test_a_bad_command_line(tidemark, arguments, message):
    log = tidemark.call(*arguments, status=2).log
    assert message in log
    assert "hunter2" not in log
