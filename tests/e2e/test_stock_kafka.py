"""Kafka as people run it: with its own defaults, with ACLs, compacted, and with three brokers."""

import urllib.parse

import pytest
from confluent_kafka import admin

from conftest import available
from harness import parse
from jobs import refusal
from outputs import KafkaOutput
from receiver import pem
from rig import wait_until
from rig.kafka import SASL_PASSWORD, SASL_USER, Kafka
from sink_outputs import AvroKafkaOutput

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
ROWS = "INSERT INTO t SELECT k, 'a' FROM generate_series(1, 20) k"
COMPACT = {"cleanup.policy": "compact"}
ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


@pytest.fixture(scope="module")
def stock():
    """Its plain listener's clients may do anything, and the SASL user only what it is granted."""
    with available(lambda: Kafka(settings=ACLS)) as broker:
        yield broker


def command(db, tables, uri, options=""):
    options = f"updated, resolved='50ms'{options and ', '}{options}"
    return "run", db.uri, f"CREATE CHANGEFEED FOR {tables} INTO '{uri}' WITH {options}"


def create(output, partitions=1, **config):
    wanted = [admin.NewTopic(name, partitions, config=config) for name in output.topics]
    for done in output.admin.create_topics(wanted).values():
        done.result()


def as_user(output):
    broker = output.broker
    login = {"sasl_user": SASL_USER, "sasl_password": SASL_PASSWORD}
    query = urllib.parse.urlencode({**login, "ca_cert": pem(broker.certificate)})
    uri = output.uri.replace(broker.address, f"127.0.0.1:{broker.ports['SASL_SSL']}")
    return f"{uri}&tls_enabled=true&sasl_enabled=true&{query}"


def settle(feed, db, output):
    """The keys, values and headers of all that is no resolved message, once all is there."""
    now = db.now()

    def resolved_of(message):
        value = message.value() and output.value_of(message)
        return value and (value.get("__crdb__") or value).get("resolved")

    def is_past():
        partitions = output.messages().values()
        return all(any(float(resolved_of(m) or 0) > now for m in each[-9:]) for each in partitions)

    feed.started().wait_until(is_past, "a resolved timestamp")
    return [m for each in output.messages().values() for m in each if not resolved_of(m)]


def compacted(messages, output):
    last = {m.key(): m.value() and output.value_of(m) for m in messages}
    return sorted(tuple(v["after"].values()) for v in last.values() if v and v["after"])


def test_exactly_once_starts_and_its_topic_suits_a_hosted_cluster(db15, stock, tidemark):
    db15.sql(TABLE, ROWS)
    output = KafkaOutput(stock, "t")
    uri = f"{output.uri}&checkpoint_topic={output.prefix}checkpoints"
    feed = tidemark.start(*command(db15, "t", uri, "delivery='exactly_once'"))
    assert len(settle(feed, db15, output)) == 20
    topic = admin.ConfigResource("topic", f"{output.prefix}checkpoints")
    config = output.admin.describe_configs([topic])[topic].result()
    assert config["cleanup.policy"].value == "compact"
    assert int(config["segment.bytes"].value) >= 50 * 2**20


def test_our_topics_have_three_replicas_on_three_brokers(db15, tidemark):
    db15.sql(TABLE)
    with available(Kafka) as first, Kafka(joins=first), Kafka(joins=first):
        output = KafkaOutput(first, "t")
        tidemark.start(*command(db15, "t", output.uri, "delivery='exactly_once'")).started()
        topics = output.admin.list_topics(timeout=30).topics
        ours = [topic for name, topic in topics.items() if not name.startswith("__")]
        assert [len(topic.partitions[0].replicas) for topic in ours] == [3, 3]


@pytest.mark.parametrize("change", ["a timestamp's precision", "a rename under Avro"])
def test_a_table_starts_over_when_its_keys_bytes_change(db15, stock, registry, tidemark, change):
    db15.sql("CREATE TABLE t (k timestamp(3) PRIMARY KEY)", "INSERT INTO t VALUES ('2030-01-01')")
    if "Avro" in change:
        output = AvroKafkaOutput(stock, registry, "t")
        options = f"{output.options}, confluent_schema_registry='{registry.url}'"
        ddl = "ALTER TABLE t RENAME k TO id"
    else:
        output, options = KafkaOutput(stock, "public.t"), "envelope=debezium"
        ddl = "ALTER TABLE t ALTER k TYPE timestamp(6)"
    create(output, **COMPACT)
    feed = tidemark.start(*command(db15, "t", output.uri, options))
    settle(feed, db15, output)
    db15.sql(ddl)
    assert len(compacted(settle(feed, db15, output), output)) == 1
    db15.sql("DELETE FROM t")
    messages = settle(feed, db15, output)
    assert len({message.key() for message in messages}) == 2
    assert compacted(messages, output) == []


def test_an_alteration_keeps_the_keys_bytes(store, stock):
    store.sql(TABLE)
    uri = KafkaOutput(stock).uri
    store.sql(f"CREATE CHANGEFEED FOR t INTO '{uri}'", "PAUSE JOB 1")
    assert "SET sink" in refusal(store, "ALTER CHANGEFEED 1 SET envelope='enriched'")
    store.sql(f"ALTER CHANGEFEED 1 SET envelope='enriched' SET sink='{uri}new.'")


@pytest.mark.parametrize("envelope", ["wrapped", "bare", "row", "key_only"])
def test_tables_that_share_a_topic_are_named(db15, stock, tidemark, envelope):
    db15.sql(TABLE, "CREATE TABLE u (LIKE t INCLUDING ALL)", "INSERT INTO t VALUES (1)")
    output = KafkaOutput(stock, "all")
    statement = f"CREATE CHANGEFEED FOR t, u INTO '{output.uri}&topic_name=all' WITH"
    feed = tidemark.start("run", db15.uri, f"{statement} envelope={envelope}, resolved='50ms'")
    settle(feed, db15, output)
    db15.sql("INSERT INTO u VALUES (1)", "DELETE FROM t", "DELETE FROM u")

    def table_of(message):
        if not message.value():
            return dict(message.headers())["tidemark.topic"].decode()
        value = parse(message.value())
        return value.get("__crdb__", value)["topic"]

    assert [table_of(message) for message in settle(feed, db15, output)] == ["t", "u", "t", "u"]


@pytest.mark.sanitized
@pytest.mark.parametrize("options", ["", "delivery='exactly_once'"])
def test_a_compacted_topic_stays_equal_to_its_table(db15, stock, tidemark, options):
    db15.sql(TABLE, ROWS)
    output = KafkaOutput(stock, "t")
    create(output, 2, **COMPACT)
    feed = tidemark.start(*command(db15, "t", output.uri, options))
    for change in [
        "DELETE FROM t WHERE k = 3",
        "INSERT INTO t VALUES (30, 'b'); TRUNCATE t; INSERT INTO t VALUES (1, 'c'), (40, 'c')",
        "ALTER TABLE t ALTER s SET NOT NULL, DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (k, s)",
    ]:
        db15.sql(change)
        assert compacted(settle(feed, db15, output), output) == db15.sql(
            "SELECT * FROM t ORDER BY k"
        )
    assert tidemark.call("verify", *feed.popen.args[2:]).output.startswith("ok: 2 rows")
    db15.sql("DROP TABLE t")
    feed.wait_until(
        lambda: (
            not compacted(
                [
                    m
                    for each in output.messages().values()
                    for m in each
                    if b"resolved" not in m.value()
                ],
                output,
            )
        ),
        "the deletes",
    )


@pytest.mark.parametrize("options", ["", "on_truncate='ignore'"])
def test_a_compacted_topic_loses_a_dropped_partitions_keys(db15, stock, tidemark, options):
    db15.sql(f"{TABLE} PARTITION BY RANGE (k)", "CREATE TABLE rest PARTITION OF t DEFAULT")
    db15.sql("CREATE TABLE old PARTITION OF t FOR VALUES FROM (0) TO (20)", ROWS)
    output = KafkaOutput(stock, "t")
    create(output, **COMPACT)
    feed = tidemark.start(*command(db15, "t", output.uri, options))
    settle(feed, db15, output)
    db15.sql("DROP TABLE old")
    assert compacted(settle(feed, db15, output), output) == [(20, "a")]


def test_a_compacted_topic_needs_the_right_to_read_it(db15, stock, tidemark):
    db15.sql(TABLE, ROWS)
    output = KafkaOutput(stock, "t")
    create(output, **COMPACT)
    stock.grant(output.prefix, "WRITE", "DESCRIBE_CONFIGS")
    assert (
        "let this user read it" in tidemark.call(*command(db15, "t", as_user(output)), status=2).log
    )
    assert db15.is_untouched()
    stock.grant(output.prefix, "READ")
    feed = tidemark.start(*command(db15, "t", as_user(output)))
    settle(feed, db15, output)
    db15.sql("TRUNCATE t")
    assert compacted(settle(feed, db15, output), output) == []


def test_a_large_row_is_delivered_without_the_right_to_see_the_limit(db15, stock, tidemark):
    db15.sql(TABLE, "INSERT INTO t VALUES (1, repeat('s', 2000000))")
    output = KafkaOutput(stock, "t")
    create(output, **{"max.message.bytes": str(8 * 2**20)})
    stock.grant(output.prefix, "WRITE")
    [message] = settle(tidemark.start(*command(db15, "t", as_user(output))), db15, output)
    assert len(message.value()) > 2000000


def test_many_rows_are_delivered_without_the_right_to_see_the_limit(db15, stock, tidemark):
    db15.sql(TABLE, "INSERT INTO t SELECT k, repeat('s', 1000) FROM generate_series(1, 5000) k")
    output = KafkaOutput(stock, "t")
    create(output, **{"max.message.bytes": "200000"})
    stock.grant(output.prefix, "WRITE")
    messages = settle(tidemark.start(*command(db15, "t", as_user(output))), db15, output)
    assert len({message.key() for message in messages}) == 5000


def test_a_topic_that_the_broker_will_never_take_stops_the_feed(db15, stock, tidemark):
    db15.sql("CREATE SCHEMA auth", "CREATE TABLE auth.users (k int PRIMARY KEY)")
    db15.sql("CREATE TABLE auth_users (k int PRIMARY KEY)")
    output = KafkaOutput(stock, "auth_users")
    create(output)
    log = tidemark.call(*command(db15, "auth.users, auth_users", output.uri), status=2).log
    assert "collides" in log
    assert "a feed with another topic_prefix" in log
    tidemark.start(*command(db15, "auth.users", output.uri + "other")).started()


def test_avro_keeps_resolved_messages_and_notices_out_of_a_tables_subject(
    db15, stock, registry, tidemark
):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY, d date)", "INSERT INTO t VALUES (1, 'infinity')")
    output = AvroKafkaOutput(stock, registry, "t")
    options = f"{output.options}, confluent_schema_registry='{registry.url}'"
    feed = tidemark.start(*command(db15, "t", output.uri, options)).started()
    feed.wait_for_log("scanned 1 rows")
    db15.sql("TRUNCATE t")
    subject = f"/subjects/{output.prefix}t"
    wait_until(lambda: f"{output.prefix}t-notice" in registry.call("/subjects"), "the notice")
    wait_until(lambda: f"{output.prefix}t-resolved" in registry.call("/subjects"), "its subject")
    assert registry.call(f"{subject}-value/versions") == [1]
    assert feed.stop() == 0
    highest_day = b"\xfe\xff\xff\xff\x0f"
    assert highest_day in output.records()[0][1]
