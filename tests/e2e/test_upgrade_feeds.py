"""A `run` feed that the last release has left goes on under this program, with nothing lost."""

from collections import Counter
from decimal import Decimal

import pytest

from bank import Bank
from mirrors import AUDIT, COUNTER, Mirror, assert_equal
from outputs import NO_AUTO_CREATION, FileOutput, KafkaOutput, catch_up
from rig import PROGRAM
from shards import Banks, assert_mirrors, mirrored
from validator import Version

TABLES = ["checking", "savings"]
QUICK = "updated, resolved='20ms'"
# After its first checkpoint the feed takes no more, so that the next run has to repeat its rows.
UNSAVED = "updated, min_checkpoint_frequency='1h'"


@pytest.fixture
def tidemark(tidemark, released):
    """It runs the last release until the test calls `upgrade`."""
    tidemark.program = released
    return tidemark


def upgrade(tidemark):
    tidemark.program = PROGRAM


@pytest.fixture(params=["files", "kafka"])
def output(request, tidemark):
    if request.param == "files":
        return FileOutput(tidemark.files, "?file_size=2KB")
    return KafkaOutput(request.getfixturevalue("kafka"), *TABLES)


def statement(uri, options=QUICK, tables=TABLES):
    return f"CREATE CHANGEFEED FOR {', '.join(tables)} INTO '{uri}' WITH {options}"


def versions(output):
    return [event for part in output.partitions() for event in part if isinstance(event, Version)]


def saved_time(tidemark, name="feed"):
    """The timestamp of the last transaction that the release's checkpoint covers."""
    return Decimal(tidemark.record(name)["checkpoint"]["source_state"]["0/position"].split()[1])


def unsaved(output, tidemark, names=("feed",)):
    """The versions that were sent, and that none of these state files covers."""
    sent = versions(output)
    saved = max(saved_time(tidemark, name) for name in names)
    return [version for version in sent if version.updated > saved]


def test_the_last_release_is_another_program(tidemark):
    before = tidemark.call("--version").output
    upgrade(tidemark)
    assert tidemark.call("--version").output != before


def test_a_feed_stopped_in_its_stream(db, output, tidemark):
    with Bank(db, accounts=500) as bank:
        feed = tidemark.start("run", db.uri, statement(output.uri)).started()
        catch_up(feed, db, output)
        assert feed.stop() == 0
        held = db.slots(), db.publications()
        feed = tidemark.start("run", db.uri, statement(output.uri, UNSAVED)).started()
        feed.wait_until(lambda: len(unsaved(output, tidemark)) >= 100, "rows past the checkpoint")
        feed.kill()
        to_repeat = unsaved(output, tidemark)

        upgrade(tidemark)
        feed = tidemark.start("run", db.uri, statement(output.uri)).started()
    catch_up(feed, db, output)
    bank.validate(output)
    counts = Counter(map(repr, versions(output)))
    assert {text for text, count in counts.items() if count > 1} == set(map(repr, to_repeat))
    assert (db.slots(), db.publications()) == held
    assert feed.stop() == 0
    tidemark.call("drop", db.uri)
    assert db.is_untouched()


def test_repeats_across_schema_changes_are_the_same_messages(db, tidemark):
    db.sql(
        "CREATE TYPE mood AS ENUM ('calm', 'cross')",
        "CREATE TYPE pair AS (a int, b mood[])",
        "CREATE TABLE t (k int PRIMARY KEY, gone text, m mood, p pair)",
        "CREATE TABLE parts (k int PRIMARY KEY) PARTITION BY RANGE (k)",
        "CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE skipped (k int PRIMARY KEY)",
        "INSERT INTO t VALUES (1, 'x', 'calm', (1, '{cross}'))",
    )
    targets = "SCHEMA public EXCLUDE TABLES skipped"
    feed = tidemark.feed(db, targets)
    feed.catch_up(db)
    db.sql("ALTER TABLE t DROP gone", "ALTER TABLE t RENAME m TO mood", "INSERT INTO t VALUES (2)")
    feed.catch_up(db)
    assert feed.stop() == 0
    before = saved_time(tidemark)

    feed = tidemark.start("run", db.uri, f"CREATE CHANGEFEED FOR {targets} WITH {UNSAVED}")
    feed.wait_until(lambda: saved_time(tidemark) > before, "its one checkpoint")
    db.sql(
        "UPDATE t SET mood = 'cross' WHERE k = 1",
        "INSERT INTO skipped VALUES (1)",
        "INSERT INTO parts VALUES (3)",
        "ALTER TABLE t ADD note text",
        "UPDATE t SET k = 4, note = 'moved' WHERE k = 2",
        "TRUNCATE parts",
        "DELETE FROM t WHERE k = 1",
    )
    sent = feed.wait_for_rows(6)
    feed.kill()

    upgrade(tidemark)
    assert tidemark.feed(db, targets).catch_up(db) == sent


def test_a_feed_stopped_in_its_scan(db, proxy, tidemark):
    output = FileOutput(tidemark.files, "?file_size=300KB")
    command = "run", proxy.uri(db), statement(output.uri)
    with Bank(db, pause=0.03) as bank:
        proxy.allow(7_000_000)
        feed = tidemark.start(*command).started()
        feed.wait_until(
            lambda: proxy.stalled and tidemark.record()["checkpoint"]["ahead"], "saved pieces"
        )
        feed.kill()
        proxy.cut()
        assert not output.resolved()
        scanned = {(version.topic, version.key) for version in versions(output)}
        commits = bank.commits

        upgrade(tidemark)
        feed = tidemark.start(*command).started()
        feed.wait_until(lambda: bank.commits > commits + 10, "more commits")
    catch_up(feed, db, output)
    bank.validate(output)
    counts = Counter((version.topic, version.key) for version in versions(output))
    assert sum(counts[key] == 1 for key in scanned) > 1000, "saved pieces were scanned again"


def test_a_mirror_goes_on_from_the_checkpoint_in_its_target(db15, target, tidemark):
    db15.sql(COUNTER, "CREATE TABLE t (k int PRIMARY KEY, s text)", "INSERT INTO t VALUES (1, 'a')")
    target.sql(COUNTER, AUDIT)
    mirror = Mirror(db15, target, tidemark).start("counter, t").catch_up()
    assert mirror.feed.stop() == 0
    with mirror.rewinding():
        mirror.start("counter, t").do("UPDATE counter SET n = 1", "ALTER TABLE t ADD n int")
        mirror.do("UPDATE t SET n = 1").feed.kill()
    db15.sql("UPDATE counter SET n = 2", "ALTER TABLE t RENAME s TO z", "INSERT INTO t VALUES (2)")

    upgrade(tidemark)
    mirror.start("counter, t").do("UPDATE counter SET n = 3")
    assert target.sql("SELECT n FROM audit WHERE n > 0") == [(1,), (2,), (3,)]
    assert target.sql("SELECT k, z, n FROM t ORDER BY k") == [(1, "a", 1), (2, None, None)]
    assert_equal(db15, target, "counter", "t")


def test_an_exactly_once_feed_goes_on_from_the_checkpoint_in_kafka(db15, kafka, tidemark):
    output = KafkaOutput(kafka, *TABLES)
    command = (
        "run",
        db15.uri,
        statement(output.uri + NO_AUTO_CREATION, f"{QUICK}, delivery='exactly_once'"),
    )
    with Bank(db15, accounts=500) as bank:
        feed = tidemark.start(*command).started()
        catch_up(feed, db15, output)
        stale, sent = (tidemark.state / "feed").read_bytes(), len(versions(output))
        feed.wait_until(lambda: len(versions(output)) > sent + 100, "rows that the file misses")
        feed.kill()
        (tidemark.state / "feed").write_bytes(stale)

        upgrade(tidemark)
        feed = tidemark.start(*command).started()
    catch_up(feed, db15, output)
    bank.validate(output)
    for events in output.partitions():
        assert len(set(map(repr, events))) == len(events), "a repeat"


@pytest.mark.parametrize("remedy", ["events", "view"])
def test_a_query_with_a_filter_waits_for_its_upgrade_step_and_loses_nothing(db15, tidemark, remedy):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    query = f"CREATE CHANGEFEED WITH {QUICK}, envelope=wrapped%s AS SELECT n FROM t WHERE n > 0"
    feed = tidemark.start("run", db15.uri, query % "").started()
    assert len(feed.catch_up(db15)) == 1
    assert feed.stop() == 0
    db15.sql("INSERT INTO t VALUES (2, 2)", "ALTER TABLE t RENAME n TO m")
    upgrade(tidemark)
    assert "or add filter='events'" in tidemark.call("run", db15.uri, query % "", status=2).log
    if remedy == "view":
        db15.sql("ALTER TABLE t REPLICA IDENTITY FULL")
    feed = tidemark.start("run", db15.uri, query % f", filter={remedy}").started()
    db15.sql("DELETE FROM t WHERE k = 1")
    afters = [row["after"] for row in feed.catch_up(db15)]
    assert afters == [{"n": 2}, None][: 1 + (remedy == "view")]


def test_shards(two_shards, tidemark):
    shards = two_shards
    output = FileOutput(tidemark.files, "?file_size=2KB")
    with Banks(shards, accounts=200) as banks:
        feed = tidemark.start("run", *shards.arguments(), statement(output.uri)).started()
        catch_up(feed, shards, output)
        assert feed.stop() == 0
        slots = shards.slots()
        feed = tidemark.start("run", *shards.arguments(), statement(output.uri, UNSAVED)).started()
        names = ["feed", "feed.1"]
        feed.wait_until(lambda: len(unsaved(output, tidemark, names)) >= 50, "unsaved rows")
        feed.kill()
        to_repeat = unsaved(output, tidemark, names)

        upgrade(tidemark)
        feed = tidemark.start("run", *shards.arguments(), statement(output.uri)).started()
    catch_up(feed, shards, output)
    banks.validate(output)
    counts = Counter(map(repr, versions(output)))
    assert {counts[repr(version)] for version in to_repeat} == {2}
    assert shards.slots() == slots
    assert feed.stop() == 0
    tidemark.call("drop", *shards.arguments())
    assert shards.are_untouched()


def test_a_mirror_of_shards_in_mid_migration(two_shards, target, tidemark):
    shards = two_shards
    shards.sql(
        "CREATE TABLE t (k int PRIMARY KEY, n int, old text)",
        "INSERT INTO t VALUES ($shard, 1, 'a')",
    )
    command = "run", *shards.arguments(), statement(target.uri, "resolved='20ms'", ["t"])
    migration = "ALTER TABLE t DROP old, ALTER n TYPE bigint", "UPDATE t SET n = 5000000000"

    def settle(feed):
        now = shards.now()
        feed.wait_until(lambda: mirrored(target) >= now, "the mirror to catch up")

    feed = tidemark.start(*command).started()
    settle(feed)
    shards[0].sql(*migration)
    settle(feed)
    feed.kill()
    assert "tidemark_dropping" in target.value("SELECT to_jsonb(t)::text FROM t")

    upgrade(tidemark)
    feed = tidemark.start(*command).started()
    shards[1].sql(*migration)
    settle(feed)
    assert_mirrors(shards, target, "t")
