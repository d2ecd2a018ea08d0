"""Tables share their round trips, so that a server may be far away."""

import copy

import pytest

from harness import Database
from lakes import Bucket, Lake
from mirrors import Mirror, assert_equal, assert_same_database, load_schema
from rig import wait_until
from rig.delay import Delay

TABLES = [f"t{number}" for number in range(300)]


def create(db, names, columns="k int PRIMARY KEY, s text"):
    for name in names:
        db.sql(f"CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES (1, '{name}')")


def behind(proxy, db):
    far = copy.copy(db)
    far.uri = proxy.reroute(db.uri) + "?sslmode=disable"
    return far


def delayed(db):
    """Long enough that no answer comes in the middle of a pipeline."""
    return Delay(db.server.port, 0.01)


class Hooked(Delay):
    """Calls `hook` once, before the server gets the first request that has `text`."""

    def __init__(self, db, text, hook):
        super().__init__(db.server.port, 0)
        self.text, self.hook = text, hook

    def on_request(self, link, data):
        if self.hook and self.text in data:
            hook, self.hook = self.hook, None
            hook()


def test_a_first_scan_takes_fewer_round_trips_than_it_has_tables(db15, tidemark):
    create(db15, TABLES)
    with delayed(db15) as proxy:
        rows = tidemark.scan(behind(proxy, db15), *TABLES)
    assert sorted(row["after"]["s"] for row in rows) == sorted(TABLES)
    assert proxy.turns < len(TABLES) / 2


@pytest.mark.parametrize("has_tables", [False, True])
def test_so_does_a_mirror_at_each_start(db15, target, tidemark, has_tables):
    create(db15, TABLES)
    if has_tables:
        load_schema(db15, target)
    with delayed(target) as proxy:
        mirror = Mirror(db15, behind(proxy, target), tidemark)
        for _ in range(2):
            proxy.turns = 0
            mirror.start("*", "resolved='1s'")
            mirror.do(";".join(f"UPDATE {name} SET k = k + 1" for name in TABLES)).feed.stop()
            assert proxy.turns < len(TABLES)
    assert_equal(db15, target, *TABLES)


def test_sequences_and_defaults_are_made_together(db15, target, tidemark):
    names = TABLES[:60]
    db15.sql("CREATE FUNCTION word() RETURNS text LANGUAGE sql AS $$SELECT 'a'$$")
    create(db15, names, "k serial PRIMARY KEY, s text DEFAULT word()")
    mirror = Mirror(db15, target, tidemark, "?schema=full").start("*").catch_up()
    defaults = """SELECT count(*), count(DISTINCT xmin::text) FROM pg_attrdef
        WHERE adrelid <> 'tidemark_mirror'::regclass"""
    mirror.feed.wait_until(lambda: target.sql(defaults)[0][0] == 2 * len(names), "the defaults")
    assert target.sql(defaults)[0][1] < len(names)
    mirror.cut_over()
    assert_same_database(db15, target)


def test_one_table_that_the_target_refuses_keeps_no_other_from_being_made(db15, target, tidemark):
    create(db15, "ac")
    db15.sql("CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1'")
    create(db15, "b", "k int PRIMARY KEY, s text, n int GENERATED ALWAYS AS (twice(k)) STORED")
    Mirror(db15, target, tidemark).start("a, b, c").catch_up()
    for name in "abc":
        assert target.sql(f"SELECT k, s FROM {name}") == [(1, name)]
    assert target.value("SELECT count(*) FROM pg_index WHERE indrelid::regclass::text ~ '^.$'") == 3


CHANGES = {
    "rewrite": "ALTER TABLE b ALTER k TYPE bigint",
    "columns": ";".join(f"ALTER TABLE b RENAME {old} TO {new}" for old, new in ["sx", "zs", "xz"]),
    "tables": "ALTER TABLE b RENAME TO x; ALTER TABLE other RENAME TO b",
    "drop": "DROP TABLE b",
}


@pytest.mark.parametrize("change", CHANGES)
def test_ddl_that_overtakes_one_of_several_small_tables(db15, tidemark, change):
    create(db15, ["a", "b", "c", "other"], "k int PRIMARY KEY, s text, z text DEFAULT 'z'")
    with Hooked(db15, b"COPY (", lambda: db15.sql(CHANGES[change])) as proxy:
        feed = tidemark.feed(behind(proxy, db15), "a, b, c")
        feed.wait_for_log("scanned 2 rows")
        feed.wait_for_rows(2)
        assert [row["after"]["s"] for row in feed.rows()[:2]] == ["a", "c"]
        if change in ("rewrite", "columns"):
            rows = feed.catch_up(db15)
            assert [rows[-1]["after"]] == list(db15.table("b", "k").values())


def test_a_locked_table_among_them_comes_later(db15, tidemark):
    create(db15, "abc")
    with (
        db15.connect() as holder,
        Hooked(db15, b"COPY (", lambda: holder.execute("BEGIN; LOCK b")) as proxy,
    ):
        feed = tidemark.feed(behind(proxy, db15), "a, b, c")
        feed.wait_for_rows(2)
        holder.execute("COMMIT")
        assert [row["after"]["s"] for row in feed.catch_up(db15)] == ["a", "c", "b"]


def test_a_value_that_cannot_be_sent_keeps_no_later_table_back(shared_postgres, tidemark):
    options = "ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0"
    with Database(shared_postgres(15), options) as db:
        create(db, "abc")
        db.sql("INSERT INTO b VALUES (2, chr(129)), (3, 'last')")
        feed = tidemark.feed(db, "a, b, c", f"dead_letter='file://{tidemark.files}'")
        assert [row["after"]["s"] for row in feed.catch_up(db)] == ["a", "b", "last", "c"]


def test_iceberg_tables_are_committed_side_by_side(db15, minio, tidemark, readers):
    class Counting(Delay):
        def __init__(self):
            super().__init__(minio.port, 0.01)
            self.waiting, self.most = set(), 0

        def on_request(self, link, data):
            if b".metadata.json " in data:
                self.waiting.add(link)
                self.most = max(self.most, len(self.waiting))

        def on_answer(self, link, data):
            self.waiting.discard(link)

    names = TABLES[:12]
    create(db15, names)
    with Counting() as proxy:
        lake = Lake(db15, Bucket(minio, proxy.reroute(minio.url)), tidemark, readers)
        lake.start("*").catch_up()
        for statement in ["UPDATE {} SET s = 'new'", "INSERT INTO {} VALUES (2)"]:
            proxy.most = 0
            lake.do(";".join(statement.format(name) for name in names))
            assert proxy.most > 1
            lake.feed.kill()
            lake.restart()
    lake.assert_equal(*names)


def test_a_definition_that_the_target_cannot_parse(shared_postgres, target, tidemark):
    with Database(shared_postgres(18)) as db:
        create(db, "ab", "k int PRIMARY KEY, s text, v int GENERATED ALWAYS AS (k) VIRTUAL")
        Mirror(db, target, tidemark).start("a, b").catch_up()
    assert target.sql("SELECT * FROM b") == [(1, "b")]


def test_a_connection_that_was_opened_ahead_may_end(db15, target, tidemark):
    create(db15, "a")
    senders = f"""SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity
        WHERE backend_type = 'walsender' AND datname = '{db15.name}' AND query ~ 'postmaster'"""
    with target.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(hashtext('tidemark_mirror'))")
        mirror = Mirror(db15, target, tidemark)
        mirror.feed = tidemark.start(*mirror.command("a"))
        mirror.feed.wait_until(lambda: db15.sql(senders), "its replication connection")
    mirror.feed.started()
    assert_equal(db15, mirror.catch_up().target, "a")


def test_a_mirror_does_not_ask_the_catalog_of_each_table_that_changes(db15, target, tidemark):
    create(db15, TABLES)
    with delayed(db15) as proxy:
        mirror = Mirror(behind(proxy, db15), target, tidemark)
        mirror.start("*", "resolved='1s'").catch_up()
        before = proxy.turns
        db15.sql("; ".join(f"UPDATE {name} SET s = 'new'" for name in TABLES))
        wait_until(lambda: target.value(f"SELECT s FROM {TABLES[-1]}") == "new", "the update")
        assert proxy.turns - before < len(TABLES) / 2
    assert_equal(db15, target, *TABLES)
