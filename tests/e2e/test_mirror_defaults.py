"""A mirror equals its source with no option to ask for that."""

import subprocess

import pytest

from conftest import available
from harness import Database
from mirrors import Mirror
from rig import wait_until
from rig.postgres import Postgres
from shards import assert_mirrors, mirrored

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
INSERT, DELETE = "INSERT INTO t VALUES (1, 'new')", "DELETE FROM t"


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "steps",
    [
        [(1, INSERT), (0, DELETE)],
        [(0, DELETE), (1, INSERT)],
        [(1, INSERT), (1, DELETE)],
        [(1, INSERT), (0, "UPDATE t SET s = 'late'"), (0, DELETE)],
        [(1, INSERT), (0, "UPDATE t SET k = 2")],
        [(1, INSERT), (1, "INSERT INTO t VALUES (2, 'old')"), (0, DELETE)],
    ],
    ids=[
        "insert first",
        "delete first",
        "undone",
        "updated between",
        "key changed",
        "value reused",
    ],
)
def test_a_key_that_moves_between_shards_stays(two_shards, target, tidemark, steps):
    two_shards.sql(TABLE)
    target.sql(TABLE, "CREATE UNIQUE INDEX ON t (s)")
    two_shards[0].sql("INSERT INTO t VALUES (1, 'old')")
    statement = f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'"
    feed = tidemark.start("run", *two_shards.arguments(), statement).started()
    for shard, change in [(0, "SELECT"), *steps]:
        two_shards[shard].sql(change)
        now = two_shards.now()
        feed.wait_until(lambda now=now: mirrored(target) >= now, "the mirror")
    assert_mirrors(two_shards, target, "t")


def test_an_added_table_is_scanned(serve, target):
    server = serve()
    server.db.sql(TABLE, TABLE.replace(" t ", " u "), "INSERT INTO u VALUES (1, 'old')")
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='20ms'", "PAUSE JOB 1")
    server.sql("ALTER CHANGEFEED 1 ADD u", "RESUME JOB 1")
    now = server.db.now()
    wait_until(lambda: mirrored(target) >= now, "the mirror")
    assert target.sql("SELECT * FROM u") == [(1, "old")]


def test_a_table_that_is_dropped_and_added_later_loses_what_went_between(serve, target):
    server = serve()
    server.db.sql(TABLE, TABLE.replace(" t ", " u "), "INSERT INTO u VALUES (1), (2)")
    server.sql(f"CREATE CHANGEFEED FOR t, u INTO '{target.uri}' WITH resolved='20ms'")
    wait_until(lambda: mirrored(target) > 0, "the scan")
    server.sql("PAUSE JOB 1", "ALTER CHANGEFEED 1 DROP u")
    server.db.sql("DELETE FROM u WHERE k = 1")
    server.sql("ALTER CHANGEFEED 1 ADD u", "RESUME JOB 1")
    now = server.db.now()
    wait_until(lambda: mirrored(target) >= now, "the mirror")
    assert target.sql("SELECT k FROM u") == [(2,)]


@pytest.mark.parametrize(("choice", "keys"), [("replace", [2]), ("keep", [1, 2])])
def test_rows_that_the_target_has_need_a_choice(db15, target, tidemark, choice, keys):
    db15.sql(TABLE, "INSERT INTO t VALUES (1), (2)")
    mirror = Mirror(db15, target, tidemark).start("t").catch_up()
    assert mirror.feed.stop() == 0
    tidemark.call("drop", db15.uri)
    db15.sql("DELETE FROM t WHERE k = 1")
    assert f"existing_rows={choice}" in mirror.refusal("t")
    assert db15.is_untouched()

    target.uri += f"?existing_rows={choice}"
    mirror.start("t")
    now = db15.now()
    wait_until(lambda: target.value("SELECT max(resolved) FROM tidemark_mirror") > now, "the scan")
    assert [key for (key,) in target.sql("SELECT k FROM t ORDER BY k")] == keys


@pytest.mark.parametrize("locale", ["es_CL", "de_DE"])
def test_money_keeps_its_amount(target, tidemark, locale):
    server = available(Postgres)
    command = ["localedef", "-i", locale, "-f", "UTF-8", f"{server.directory}/{locale}.UTF-8"]
    subprocess.run(command, check=True)
    server.wrapper = ["env", f"LOCPATH={server.directory}"]
    server.settings["lc_monetary"] = f"{locale}.UTF-8"
    with server:
        db = Database(server)
        db.sql("CREATE TABLE t (k money PRIMARY KEY, m money, a money[])")
        insert = "INSERT INTO t SELECT {}::money, (-1234.5)::money, ARRAY[12.5::money]"
        db.sql(insert.format(12.5))
        mirror = Mirror(db, target, tidemark).start("t").catch_up()
        mirror.do(insert.format(1), insert.format(2), "DELETE FROM t WHERE k = 2::money")
        amounts = "SELECT k::numeric, m::numeric, a::numeric[] FROM t ORDER BY k"
        assert target.sql(amounts) == db.sql(amounts)
        assert tidemark.call("verify", *mirror.command("t")[1:]).output.startswith("ok: 2 rows")
