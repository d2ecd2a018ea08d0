"""The store's column families in a feed."""

import pytest

from jobs import Feed, refusal
from outputs import DATA_FILE
from rig import wait_until
from sink_outputs import AvroKafkaOutput

TABLE = """CREATE TABLE t (k int PRIMARY KEY, a int, b int, c int,
    FAMILY main (k, a), FAMILY extra (b, c)); INSERT INTO t VALUES (1, 1, 1, 1)"""
CHANGES = ["UPDATE t SET a = 2", "UPDATE t SET b = 3", "DELETE FROM t"]


@pytest.fixture
def server(store):
    store.db = store
    store.sql(TABLE)
    return store


def by_topic(feed):
    story = feed.story()
    return {topic: [what for name, what in story if name == topic] for topic, _ in story}


def test_a_row_comes_whole_though_one_family_has_changed(server):
    feed = Feed(server)
    server.sql(*CHANGES)
    rows = [{"k": 1, "a": a, "b": b, "c": 1} for a, b in [(1, 1), (2, 1), (2, 3)]]
    assert by_topic(feed) == {"t": [*rows, 1]}


@pytest.mark.parametrize(
    ("targets", "options"),
    [
        ("t", "split_column_families"),
        ("t*", "split_column_families"),
        ("t FAMILY main, t FAMILY extra", ""),
    ],
)
@pytest.mark.parametrize("is_from_disk", [False, True])
def test_each_family_that_is_written_gets_a_message(server, targets, options, is_from_disk):
    feed = Feed(server, targets, options)
    feed.catch_up()
    feed.do("PAUSE")
    server.sql(*CHANGES)
    if is_from_disk:
        server.crash_and_restart()
    assert by_topic(feed.do("RESUME")) == {
        "t+main": [{"k": 1, "a": 1}, {"k": 1, "a": 2}, 1],
        "t+extra": [{"b": 1, "c": 1}, {"b": 3, "c": 1}, 1],
    }
    assert {DATA_FILE.fullmatch(path.name)["topic"] for path in feed.output.data_files()} == {
        "t+main",
        "t+extra",
    }
    assert feed.row()["full_table_names"] == ["tidemark.public.t"]


def test_one_family_with_diff_shows_nothing_of_the_others(server):
    feed = Feed(server, "t FAMILY extra", "diff, initial_scan='no', topic_in_value")
    server.sql("ALTER TABLE t ADD z int DEFAULT 1", *CHANGES, "TRUNCATE t")
    feed.catch_up()
    *rows, truncate = feed.output.values()
    assert [(row["topic"], row["key"], row["before"], row["after"]) for row in rows] == [
        ("t.extra", [1], {"b": 1, "c": 1}, {"b": 3, "c": 1}),
        ("t.extra", [1], {"b": 3, "c": 1}, None),
    ]
    assert truncate["truncate"] == {"table": "t.extra"}


@pytest.mark.sanitized
def test_a_family_that_is_added_joins(server):
    whole, split = Feed(server), Feed(server, "t", "split_column_families")
    server.sql("ALTER TABLE t ADD z int CREATE FAMILY late", "UPDATE t SET z = 5")
    assert by_topic(whole)["t"][1:] == [{"k": 1, "a": 1, "b": 1, "c": 1, "z": 5}]
    assert by_topic(split)["t+late"] == [{"z": 5}]
    server.sql("ALTER TABLE t ADD y int DEFAULT 6 CREATE FAMILY later; UPDATE t SET a = 0")
    assert by_topic(split)["t+later"] == [{"y": 6}]


def test_kafka_gets_a_topic_for_each_with_resolved_timestamps(server, kafka, registry):
    output = AvroKafkaOutput(kafka, registry, "t.main", "t.extra", "t.late")
    job = server.value(
        f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH split_column_families, resolved='20ms', "
        f"{output.options}, confluent_schema_registry='{registry.url}'"
    )
    server.sql("ALTER TABLE t ADD z int CREATE FAMILY late", "UPDATE t SET z = 5")
    now = server.now()
    server.await_job(job, topics="t.late")
    wait_until(lambda: output.resolved() >= now, "a resolved timestamp on every topic")
    records = [
        (output.decode(key), output.decode(value)["after"]) for key, value in output.records()
    ]
    assert sorted(records, key=repr) == [
        ({"k": 1}, {"b": 1, "c": 1}),
        ({"k": 1}, {"k": 1, "a": 1}),
        ({"k": 1}, {"z": 5}),
    ]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("FOR t FAMILY other INTO 'null://'", "its families are main, extra"),
        ("FOR t FAMILY main INTO 'postgres://127.0.0.1:1/db'", "a mirror"),
        ("INTO 'null://' WITH split_column_families AS SELECT * FROM t", "AS SELECT"),
    ],
)
def test_refusals(server, statement, message):
    assert message in refusal(server, f"CREATE CHANGEFEED {statement}")


def test_alter_adds_and_drops_families(server):
    server.sql(TABLE.replace("TABLE t", "TABLE u").replace("INTO t", "INTO u"))
    feed = Feed(server, "t FAMILY main")

    def topics_after(clauses):
        known = len(feed.story())
        [(_, description)] = feed.do("PAUSE").alter(clauses)
        server.crash_and_restart()
        feed.do("RESUME")
        server.sql(*(f"UPDATE {table} SET a = a + 1, b = b + 1" for table in "tu"))
        topics = sorted(topic for topic, _ in feed.story()[known:])
        assert description.count("FAMILY") == len({name for name in topics if "+" in name})
        return topics

    assert topics_after("ADD t FAMILY extra") == ["t+extra", "t+main"]
    assert topics_after("DROP t FAMILY main") == ["t+extra"]
    scanned = topics_after("ADD u FAMILY main, u FAMILY extra WITH initial_scan")
    assert scanned == ["t+extra", *["u+extra"] * 2, *["u+main"] * 2]
    assert topics_after("DROP t FAMILY extra, u FAMILY extra") == ["u+main"]
    assert topics_after("DROP u ADD u") == ["u"]
    assert topics_after("DROP u ADD u FAMILY extra") == ["u+extra"]

    feed.do("PAUSE")
    for clauses, message in [
        ("ADD u FAMILY extra", "already"),
        ("ADD u FAMILY typo", "its families are main, extra"),
        ("ADD u", "already"),
        ("DROP u FAMILY main", "no target u FAMILY main"),
        ("DROP u FAMILY extra", "its last table"),
    ]:
        assert message in refusal(server, f"ALTER CHANGEFEED {feed.id} {clauses}")
