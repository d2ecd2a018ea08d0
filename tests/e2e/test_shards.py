"""One feed over several databases, in one process."""

import contextlib
import random
import time

import pytest

from harness import Database, parse, replay
from jobs import Feed, refusal
from outputs import FileOutput, KafkaOutput, catch_up
from proxy import Proxy
from rig import wait_until
from rig.postgres import Postgres
from shards import Banks, Shards, assert_mirrors, mirrored
from sink_outputs import AvroKafkaOutput, LogOutput
from validator import Resolved, Version

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
ROW = "INSERT INTO t VALUES ($shard, 'first')"
OPTIONS = "updated, resolved='20ms'"


@pytest.fixture
def shards(shared_postgres):
    with contextlib.ExitStack() as stack:
        yield Shards(stack.enter_context(Database(shared_postgres(v))) for v in [15, 18, 15])


@pytest.fixture
def fragile(db15):
    """Two shards, of which the second may be stopped."""
    with Postgres() as server:
        yield Shards([db15, Database(server)])


def statement(uri, targets="t", options=OPTIONS):
    return f"CREATE CHANGEFEED FOR {targets} INTO '{uri}' WITH {options}"


def serve(own_store, shards, count=None):
    server = own_store(*shards.arguments(count))
    server.db = shards
    return server


@pytest.mark.parametrize("sink", ["files", "kafka", "exactly_once", "avro", "log"])
def test_one_resolved_timestamp_covers_all_through_kills(sink, shards, tidemark, request):
    tables, options = ["checking", "savings"], OPTIONS
    if sink == "files":
        output = FileOutput(tidemark.files)
    elif sink == "log":
        output = LogOutput(request.getfixturevalue("target"))
    elif sink == "avro":
        registry = request.getfixturevalue("registry")
        output = AvroKafkaOutput(request.getfixturevalue("kafka"), registry, *tables)
        options += f", {output.options}, confluent_schema_registry='{registry.url}'"
    else:
        output = KafkaOutput(request.getfixturevalue("kafka"), *tables)
        options += ", delivery='exactly_once'" if sink == "exactly_once" else ""
    command = [*shards.arguments(), statement(output.uri, ", ".join(tables), options)]
    dice = random.Random(1)
    with Banks(shards) as banks:
        for _ in range(4):
            feed = tidemark.start("run", *command).started()
            time.sleep(dice.random() * 0.6)  # Where the kill falls.
            feed.kill()
        feed = tidemark.start("run", *command).started()
        catch_up(feed, shards, output)
        if sink != "log":
            assert tidemark.call("verify", *command).output.startswith("ok: ")
    catch_up(feed, shards, output)
    banks.validate(output)
    if sink == "exactly_once":
        rows = [e for events in output.partitions() for e in events if isinstance(e, Version)]
        assert len(set(map(repr, rows))) == len(rows), "a repeat"
    assert feed.stop() == 0
    assert "the feed has 3 shards" in tidemark.call("drop", *shards.arguments(2), status=2).log
    tidemark.call("drop", *shards.arguments())
    assert shards.are_untouched()
    assert not list(tidemark.state.glob("feed*"))


@pytest.mark.sanitized
def test_tail_names_the_shard_of_a_key_that_moves(shards, tidemark):
    shards.sql(TABLE)
    shards[1].sql("INSERT INTO t VALUES (1, 'a')")
    variable = {"TIDEMARK_SHARD": f"{shards[1].uri} {shards[2].uri}"}
    options = "--with=shard_in_value,initial_scan=yes,resolved=20ms"
    feed = tidemark.start("tail", shards[0].uri, "t", options, env=variable).started()
    shards[2].sql("INSERT INTO t VALUES (1, 'b')")
    shards[1].sql("DELETE FROM t")
    shards[0].sql("TRUNCATE t")
    rows = sorted(feed.catch_up(shards), key=lambda row: row["updated"])
    assert [(row["shard"], row["after"]) for row in rows[:3]] == [
        (1, {"k": 1, "s": "a"}),
        (2, {"k": 1, "s": "b"}),
        (1, None),
    ]
    assert [row["truncate"] for row in rows[3:]] == [{"shard": 0, "table": "t"}]
    assert feed.stop() == 0
    assert shards.are_untouched()


def test_a_scan_alone_ends_when_all_shards_have(shards, tidemark):
    shards.sql(TABLE, ROW)
    done = tidemark.call("tail", *shards.arguments(), "t", "--with=initial_scan=only")
    assert replay(done.rows()) == shards.table("t", "k")
    assert shards.are_untouched()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("ALTER TABLE t ADD extra int", "the column extra of public.t is missing on shard 0"),
        ("ALTER TABLE t ALTER k TYPE bigint", "the column k of public.t is"),
        ("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (k, s)", "is (k) on shard 0"),
        ("CREATE TABLE u (k int PRIMARY KEY)", "has the table public.u, and shard 0"),
        ("ALTER TABLE t RENAME TO u", "has the table public.t, and shard 2"),
    ],
)
def test_tables_that_differ_are_refused(change, words, shards, tidemark):
    shards.sql(TABLE, ROW)
    assert tidemark.call("check", *shards.arguments(), "SCHEMA public").output.startswith("ok")
    shards[2].sql(change)
    assert words in tidemark.call("check", *shards.arguments(), "SCHEMA public", status=1).output
    refused = tidemark.call(
        "run", *shards.arguments(), "CREATE CHANGEFEED FOR SCHEMA public", status=2
    )
    assert words in refused.log
    assert not refused.output
    assert shards.are_untouched()


def test_mistakes_in_the_list_of_shards_are_refused(shards, tidemark, store):
    shards.sql(TABLE)
    first, second, third = (db.uri for db in shards)
    feed = "CREATE CHANGEFEED FOR t"

    def refused(*arguments):
        return tidemark.call(*arguments, status=2).log

    assert "are the same database" in refused("run", first, f"--shard={first}", feed)
    secret = second.replace("postgres@", "nobody:hunter2@")
    assert "hunter2" not in (log := refused("run", first, f"--shard={secret}", feed))
    assert "shard 1 (127.0.0.1:" in log
    assert "at most 256 shards" in refused("run", first, *[f"--shard={second}"] * 256, feed)
    assert "knows its own shards" in refused("tail", store.uri, "t", f"--shard={second}")
    assert "--shard adds to a SOURCE" in refused("serve", f"--shard={second}")
    assert shards.are_untouched()

    assert tidemark.start("run", *shards.arguments(), feed).started().stop() == 0
    assert "a shard cannot be removed" in refused("run", *shards.arguments(2), feed)
    assert "another feed" in refused("run", first, f"--shard={third}", f"--shard={second}", feed)
    (tidemark.state / "feed.2").unlink()
    assert "its saved checkpoint is gone" in refused("run", *shards.arguments(), feed)
    tidemark.call("drop", *shards.arguments(), f"--slot={shards[0].slots()[0]}")
    assert shards.are_untouched()


def test_a_shard_that_is_down_holds_the_frontier_and_is_named(fragile, own_store):
    fragile.sql(TABLE, ROW)
    feed = Feed(serve(own_store, fragile))
    feed.settle()
    fragile[1].server.stop("immediate")
    down_at = fragile[0].now()
    feed.wait(running_status="retrying: shard 1 (127.0.0.1:", slowest_shard="shard 1")
    fragile[0].sql("INSERT INTO t VALUES (10)")
    wait_until(lambda: [10] in (row["key"] for row in feed.output.values()), "the other's row")
    feed.server.crash_and_restart()
    fragile[0].sql("INSERT INTO t VALUES (20)")
    wait_until(lambda: [20] in (row["key"] for row in feed.output.values()), "one after a restart")
    assert feed.output.resolved() < down_at
    assert feed.row()["high_water_timestamp"] < down_at
    fragile[1].server.start()
    fragile[1].sql("INSERT INTO t VALUES (11)")
    assert feed.keys() == [0, 1, 10, 11, 20]
    feed.wait(running_status="running: resolved=")


@pytest.mark.sanitized
def test_statements_reach_every_shard(shards, own_store):
    shards.sql(TABLE, ROW, "CREATE TABLE u (k int PRIMARY KEY)", "INSERT INTO u VALUES (5$shard)")
    feed = Feed(serve(own_store, shards))
    assert feed.keys() == [0, 1, 2]
    assert [row[3:] for row in feed.server.sql("SHOW WORKERS")] == [([1], ["1/0", "1/1", "1/2"])]
    feed.do("PAUSE")
    shards[1].sql("ALTER TABLE u RENAME TO v")
    assert "shard 1" in refusal(feed.server, f"ALTER CHANGEFEED {feed.id} ADD u WITH initial_scan")
    shards[1].sql("ALTER TABLE v RENAME TO u")
    feed.alter("ADD u WITH initial_scan")
    feed.server.crash_and_restart()
    shards.sql("INSERT INTO t VALUES (1$shard)")
    assert feed.do("RESUME").keys("u") == [50, 51, 52]
    assert feed.keys() == [0, 1, 2, 10, 11, 12]
    assert feed.do("CANCEL").row()["status"] == "canceled"
    assert shards.are_untouched()


def test_a_shard_that_fails_stops_the_feed_until_it_is_resumed(shards, own_store):
    shards.sql(TABLE, ROW)
    feed = Feed(serve(own_store, shards), options="on_truncate='fail'")
    assert feed.keys() == [0, 1, 2]
    shards[2].sql("TRUNCATE t")
    feed.wait(status="failed", error="shard 2 (127.0.0.1:")
    feed.alter("SET on_truncate='ignore'")
    shards.sql("INSERT INTO t VALUES (1$shard)")
    assert feed.do("RESUME").keys() == [0, 1, 2, 10, 11, 12]


@pytest.mark.parametrize("before", [1, 2])
def test_a_shard_is_added_with_a_scan_after_all_that_is_resolved(before, shards, tidemark):
    shards.sql(TABLE, ROW)
    output = FileOutput(tidemark.files)
    feed = tidemark.start("run", *shards.arguments(before), statement(output.uri)).started()
    catch_up(feed, shards, output)
    feed.kill()
    resolved = output.resolved()
    misplaced = [shards[2].uri, *(f"--shard={db.uri}" for db in shards[:2])]
    assert "another feed" in tidemark.call("run", *misplaced, statement(output.uri), status=2).log
    assert shards[2].is_untouched()
    assert (
        tidemark.start("run", *shards.arguments(before), statement(output.uri)).started().stop()
        == 0
    )
    feed = tidemark.start("run", *shards.arguments(), statement(output.uri)).started()
    shards.sql("INSERT INTO t VALUES (1$shard)")
    catch_up(feed, shards, output)
    (events,) = output.partitions()
    assert events.index(Resolved(resolved)) < min(
        place for place, event in enumerate(events) if getattr(event, "key", ()) == (2,)
    )
    assert (
        "ok: 6 rows" in tidemark.call("verify", *shards.arguments(), statement(output.uri)).output
    )
    shards[2].sql("INSERT INTO t VALUES (0, 'twin')")
    audit = tidemark.call("verify", *shards.arguments(), statement(output.uri), status=1)
    assert "several shards have it" in audit.output


def test_a_migration_rolls_through_files_and_a_mirror(shards, target, own_store, tidemark):
    shards.sql("CREATE TABLE t (k int PRIMARY KEY, s text, old int)", ROW)
    feed = Feed(serve(own_store, shards))
    mirror = Mirror(feed.server, target)
    migrations = ["ADD n int DEFAULT 7", "RENAME s TO r", "DROP old", "ALTER n TYPE bigint"]
    for step, migration in enumerate(migrations, 1):
        for number, db in enumerate(shards):
            db.sql(f"ALTER TABLE t {migration}")
            shards.sql(f"INSERT INTO t VALUES ({step}{number}$shard, 'during')")
            mirror.settle()
        assert_mirrors(shards, target, "t")
    assert feed.keys() == sorted(key for (key,) in shards.table("t", "k"))
    assert "ok: 39 rows" in tidemark.call("verify", *shards.arguments(), mirror.statement).output

    shards[1].sql("TRUNCATE t")
    feed.server.await_job(mirror.id, status="failed", error="shard")
    assert target.value("SELECT count(*) FROM t") == 39


class Mirror:
    def __init__(self, server, target):
        self.server, self.target, self.shards = server, target, server.db
        self.statement = statement(target.uri, options="resolved='20ms'")
        self.id = server.value(self.statement)

    def settle(self):
        now = self.shards.now()

        def is_past():
            assert not self.server.job(self.id)["error"]
            return mirrored(self.target) >= now

        wait_until(is_past, "the mirror")

    def has(self, db, column, name=None):
        """Whether the target has the shard's values of that column, under this name."""
        rows = db.sql(f"SELECT k, {column}::text FROM t")
        return set(rows) <= set(self.target.sql(f"SELECT k, {name or column}::text FROM t"))

    def type_of(self, column):
        return self.target.value(f"SELECT pg_typeof({column})::text FROM t LIMIT 1")


def test_a_mirror_gives_way_to_what_one_shard_holds(shards, target, own_store):
    schema = """CREATE TYPE e AS ENUM ('a'); CREATE SEQUENCE ids;
        CREATE TABLE t (k int PRIMARY KEY, s e, n int NOT NULL CONSTRAINT c CHECK (n > 0))
          PARTITION BY RANGE (k);
        CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10)"""
    shards.sql(schema, "INSERT INTO t VALUES ($shard, 'a', 1)")
    target.sql(schema, "ALTER TABLE t ADD CONSTRAINT own CHECK (k < 99)")
    mirror = Mirror(serve(own_store, shards), target)
    mirror.settle()
    shards[0].sql("ALTER TYPE e RENAME VALUE 'a' TO 'b'; SELECT setval('ids', 50)")
    shards[1].sql(
        "ALTER TABLE t DROP CONSTRAINT c, ALTER n DROP NOT NULL; ALTER TYPE e ADD VALUE 'c'",
        "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20); SELECT setval('ids', 7)",
        "INSERT INTO t VALUES (11, 'c', -1), (12, 'a', NULL)",
    )
    mirror.settle()
    assert_mirrors(shards, target, "t")
    assert target.value("SELECT nextval('ids')") == 51
    checks = "SELECT conname FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'c'"
    assert target.sql(checks) == [("own",)]


def test_a_mirror_keeps_the_values_of_shards_that_have_yet_to_retype(shards, target, own_store):
    shards.sql("CREATE TABLE t (k int PRIMARY KEY, s text, n numeric(10,4), d int)")
    shards.sql("INSERT INTO t VALUES ($shard, 'abc', 1.2345, 1)")
    mirror = Mirror(serve(own_store, shards), target)
    for number, db in enumerate(shards):
        db.sql("""ALTER TABLE t ALTER s TYPE int USING length(s), ALTER n TYPE numeric(10,2),
            ALTER d TYPE date USING date '2031-01-01' + d""")
        shards.sql(f"INSERT INTO t (k, s, n) VALUES (1{number}$shard, '7', 2.3456)")
        mirror.settle()
        assert all(mirror.has(shard, column) for shard in shards for column in "sd")
        assert all(mirror.has(shard, "n") for shard in shards[number + 1 :])
    assert_mirrors(shards, target, "t")
    assert [mirror.type_of(column) for column in "sd"] == ["integer", "date"]


def test_a_mirror_follows_a_migration_of_several_steps_shard_by_shard(shards, target, own_store):
    shards.sql(TABLE, ROW)
    mirror = Mirror(serve(own_store, shards), target)
    steps = ["ALTER TABLE t ADD s2 int; UPDATE t SET s2 = k + 50", "ALTER TABLE t DROP s"]
    steps.append("ALTER TABLE t RENAME s2 TO s")
    for number, step in [(0, 0), (0, 1), (0, 2), (1, 0), (2, 0), (1, 1), (1, 2)]:
        shards[number].sql(steps[step])
        mirror.settle()
    shards[1].sql("UPDATE t SET s = 61")
    shards[2].sql("UPDATE t SET s2 = 62")
    mirror.settle()
    assert mirror.has(shards[2], "s2", "s")
    shards[2].sql(*steps[1:])
    mirror.settle()
    assert_mirrors(shards, target, "t")


def test_a_mirror_loses_no_delete_while_the_key_is_widened(shards, target, own_store):
    shards.sql(TABLE, ROW, "INSERT INTO t VALUES (1$shard)")
    mirror = Mirror(server := serve(own_store, shards), target)
    mirror.settle()
    widen = "ALTER TABLE t ALTER k TYPE bigint; DELETE FROM t WHERE k < 10"
    shards[0].sql(widen)
    server.await_job(mirror.id, status="failed", error="on_truncate='ignore'")
    server.sql(f"ALTER CHANGEFEED {mirror.id} SET on_truncate='ignore'", f"RESUME JOB {mirror.id}")
    for db in shards[1:]:
        db.sql(widen)
    shards.sql("INSERT INTO t VALUES (1000000000000$shard)")
    mirror.settle()
    assert_mirrors(shards, target, "t")


def test_a_killed_tail_leaves_nothing_on_any_shard(shards, tidemark):
    shards.sql(TABLE)
    tidemark.start("tail", *shards.arguments(), "t").started().kill()
    wait_until(lambda: shards.slots() == [[]] * 3, "its sessions to end")
    wait_until(
        lambda: tidemark.call("drop", *shards.arguments(), "--orphans") and shards.are_untouched(),
        "its publications to go",
    )


def test_a_shard_that_has_done_its_scan_does_not_repeat_it(shards, tidemark):
    shards.sql(TABLE, ROW)
    shards[2].sql("INSERT INTO t SELECT i, repeat('x', 1000) FROM generate_series(10, 3009) i")
    output = FileOutput(tidemark.files)

    def is_done(name):
        record = tidemark.record(name)
        return record and record["checkpoint"]["frontier"]["wall_nanos"]

    with Proxy(shards[2].server.port) as slow:
        slow.allow(200_000)  # Less than any piece, so this shard shows no row and may start over.
        only = statement(output.uri, options="initial_scan='only'")
        command = ["run", *shards.arguments(2), f"--shard={slow.uri(shards[2])}", only]
        feed = tidemark.start(*command)
        wait_until(lambda: is_done("feed") and is_done("feed.1"), "the other shards' scans")
        assert feed.stop() == 1
        slow.cut()
        tidemark.call(*command)
    assert sorted(row["key"][0] for row in output.values() if row["key"][0] < 2) == [0, 1]
    assert len(replay(output.values())) == 3003


def test_a_client_streams_from_every_shard(shards, own_store):
    shards.sql(TABLE, ROW)
    rows = serve(own_store, shards).sql("CREATE CHANGEFEED FOR t WITH initial_scan='only'")
    assert sorted(parse(key) for _, key, _ in rows) == [[0], [1], [2]]
