"""delivery='exactly_once', as a read_committed consumer of a real broker sees it."""

import itertools
import json
import random
import shutil
import signal
import time
import uuid
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from bank import Bank
from harness import parse
from outputs import KafkaOutput, catch_up
from rig import wait_until
from store_bank import TABLES, StoreBank
from validator import Version

OPTIONS = "updated, resolved='20ms', delivery='exactly_once'"
TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"


def statement(output, tables="t", parameters="", options=OPTIONS):
    return f"CREATE CHANGEFEED FOR {tables} INTO '{output.uri}{parameters}' WITH {options}"


def count_repeats(output):
    every = [(m.key(), m.value()) for messages in output.messages().values() for m in messages]
    keyless = [
        [m.value() for m in messages if not m.key()] for messages in output.messages().values()
    ]
    rows = [(key, value) for key, value in every if key]
    return sum(len(values) - len(set(values)) for values in [rows, *keyless])


def keys_of(output):
    versions = (e for events in output.partitions() for e in events if isinstance(e, Version))
    return sorted(version.key[0] for version in versions)


def uncommitted(output):
    twin = KafkaOutput(output.broker)
    twin.topics, twin.prefix, twin.isolation = output.topics, output.prefix, "read_uncommitted"
    return twin


def create_topic(output, name, **config):
    output.admin.create_topics([NewTopic(name, 1, 1, config=config)])[name].result()


@pytest.mark.timeout(600)
def test_no_repeat_through_100_kills(serve, kafka):
    server = serve()
    bank = (Bank if server.has_slots else StoreBank)(server.db, pause=0.02)
    tables = ["checking", "savings"] if server.has_slots else TABLES
    output = KafkaOutput(kafka, *tables)
    dice = random.Random(1)
    with bank:
        job = server.value(statement(output, ", ".join(tables)))
        for _ in range(50):  # With the other source's, 100.
            starts = server.log.count("resuming feed")
            server.crash_and_restart()
            if dice.random() < 0.9:
                wait_until(lambda s=starts: server.log.count("resuming feed") > s, "the start")
            time.sleep(dice.random() * 0.3)  # Where the kill falls.
    now = server.db.now()
    wait_until(lambda: output.resolved() >= now, "a resolved timestamp")
    assert server.job(job)["status"] == "running"
    bank.validate(output)
    for events in output.partitions():
        assert len(set(map(repr, events))) == len(events), "a repeat"
    assert len(uncommitted(output).records()) > len(output.records()), (
        "no kill was in a transaction"
    )


def test_a_large_transaction_commits_in_pieces_and_resumes_after_the_last(serve, kafka):
    server = serve("--max-memory=8MB")
    rows = 150_000
    server.db.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    job = server.value(statement(output, options=f"{OPTIONS}, min_checkpoint_frequency='10ms'"))
    wait_until(output.resolved, "the scan's end")
    server.sql(f"PAUSE JOB {job}")
    before = server.db.now()
    server.db.sql(f"INSERT INTO t SELECT i, repeat('x', 200) FROM generate_series(1, {rows}) i")
    if not server.has_slots:
        server.crash_and_restart()  # A commit that is still in memory goes in one piece.
    server.sql(f"RESUME JOB {job}")
    record = server.state / "jobs" / str(job)

    def has_saved_a_piece():
        checkpoint = json.loads(record.read_text().split("\n", 1)[1])["checkpoint"]
        position = checkpoint["source_state"].get("0/position", "")
        return len(position.split()) > 3 if server.has_slots else checkpoint["ahead"]

    wait_until(has_saved_a_piece, "a piece")
    assert server.stop(signal.SIGKILL) == -signal.SIGKILL
    assert 0 < len(output.records()) < rows
    updated = {parse(value)["updated"] for _, value in output.records()[:100]}
    assert output.resolved() < Decimal(*updated) > before
    server.start()
    now = server.db.now()
    wait_until(lambda: output.resolved() >= now, "a resolved timestamp")
    keys = [key for key, _ in output.records()]
    assert len(keys) == len(set(keys)) == rows


def test_a_second_copy_fences_the_first(db15, kafka, tidemark, tmp_path):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    first = tidemark.start("run", db15.uri, statement(output)).started()
    shutil.copytree(tidemark.state, tmp_path / "copy")
    db15.sql("INSERT INTO t VALUES (1)")
    catch_up(first, db15, output)

    second = tidemark.start("run", db15.uri, statement(output), "--state=copy")
    db15.sql("INSERT INTO t VALUES (2)")
    assert first.wait() == 1
    assert "fenced" in first.log
    db15.sql("INSERT INTO t VALUES (3)")
    catch_up(second, db15, output)
    assert keys_of(output) == [1, 2, 3]
    assert count_repeats(output) == 0


def test_a_commit_outlasts_a_slow_broker_and_a_stop_does_not_wait_for_it(db15, kafka, tidemark):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    feed = tidemark.start("run", db15.uri, statement(output)).started()
    try:
        for key in range(1, 21):
            kafka.process.send_signal(signal.SIGCONT)
            db15.sql(f"INSERT INTO t VALUES ({key})")
            time.sleep(key * 0.007)  # Where in a commit the broker hangs, and for how long.
            kafka.process.send_signal(signal.SIGSTOP)
            time.sleep(0.15)
        assert feed.stop() == 0
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    catch_up(tidemark.start("run", db15.uri, statement(output)).started(), db15, output)
    assert keys_of(output) == list(range(1, 21))
    assert count_repeats(output) == 0


def test_a_transaction_that_times_out_is_sent_again(db15, kafka, tidemark):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    options = "updated, resolved, min_checkpoint_frequency='1s', delivery='exactly_once'"
    command = statement(output, parameters="&kafka.transaction.timeout.ms=3000", options=options)
    feed = tidemark.start("run", db15.uri, command).started()
    catch_up(feed, db15, output)
    for key in itertools.count(1):  # Until it is stopped inside a transaction.
        db15.sql(f"INSERT INTO t VALUES ({key})")
        wait_until(lambda k=key: len(uncommitted(output).records()) == k, "the row")
        feed.popen.send_signal(signal.SIGSTOP)
        if len(output.records()) < key:
            break
        feed.popen.send_signal(signal.SIGCONT)
    other = Producer({"bootstrap.servers": kafka.address})
    for partition in range(3):
        other.produce(output.topics[0], b'{"resolved":"1"}', partition=partition)
    other.flush()

    def is_aborted():  # Until then, a consumer gets nothing that follows it.
        return all(part[-1].value() == b'{"resolved":"1"}' for part in output.messages().values())

    wait_until(is_aborted, "the broker to abort it")
    feed.popen.send_signal(signal.SIGCONT)
    catch_up(feed, db15, output)
    assert keys_of(output) == list(range(1, key + 1))


def test_a_row_that_stops_the_feed_leaves_no_repeat_of_those_before_it(db15, kafka, tidemark):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    create_topic(output, output.topics[0], **{"max.message.bytes": "50000"})
    feed = tidemark.start("run", db15.uri, statement(output)).started()
    db15.sql(
        "INSERT INTO t SELECT i, repeat('a', 3000) FROM generate_series(1, 900) i",
        "INSERT INTO t VALUES (901, 'b'), (902, repeat('b', 200000)), (903, 'c')",
    )
    assert feed.wait() == 1
    assert "key [902]" in feed.log
    options = f"{OPTIONS}, dead_letter='file://{tidemark.files}'"
    catch_up(tidemark.start("run", db15.uri, statement(output, options=options)), db15, output)
    assert keys_of(output) == [*range(1, 902), 903]


def test_a_checkpoint_of_many_tables_goes_in_pieces(db15, kafka, tidemark):
    columns = ", ".join(f"column_with_a_long_name_{number} int" for number in range(1000))
    db15.sql(*(f"CREATE TABLE t{n} (k int PRIMARY KEY, {columns})" for n in range(15)))
    output = KafkaOutput(kafka, "all")
    command = ("run", db15.uri, statement(output, "t*", "&topic_name=all"))
    feed = tidemark.start(*command).started()
    old = (tidemark.state / "feed").read_bytes()
    assert len(old) > 2**20
    db15.sql("INSERT INTO t3 VALUES (1)")
    catch_up(feed, db15, output)
    feed.kill()
    (tidemark.state / "feed").write_bytes(old)
    catch_up(tidemark.start(*command), db15, output)
    assert keys_of(output) == [1]


def test_a_lost_or_damaged_checkpoint_stops_the_feed(db15, kafka, tidemark):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    topic = uuid.uuid4().hex
    command = statement(output, parameters=f"&checkpoint_topic={topic}")
    assert tidemark.start("run", db15.uri, command).started().stop() == 0
    moved = tidemark.call("run", db15.uri, command.replace(topic, "other"), status=2)
    assert "no checkpoint of this feed in the Kafka topic other" in moved.log

    producer = Producer({"bootstrap.servers": kafka.address})
    producer.produce(topic, b"0 tidemark-feed 1", tidemark.record()["feed_id"], partition=0)
    producer.flush()
    damaged = tidemark.call("run", db15.uri, command, status=2)
    assert f"checkpoint in the Kafka topic {topic}: it is damaged" in damaged.log


def test_what_could_not_keep_the_promise_is_refused(db15, kafka, tidemark):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    forgetful = uuid.uuid4().hex
    create_topic(output, forgetful)
    for parameters, options, words in [
        (f"&checkpoint_topic={forgetful}", OPTIONS, "cleanup.policy=delete"),
        ("&checkpoint_topic=x", "updated", "needs the option delivery"),
        ("&kafka.acks=1", OPTIONS, "acks from all replicas"),
        ("&kafka.transaction.timeout.ms=2000000", OPTIONS, "transaction.max.timeout.ms"),
        ("", "delivery='exactly_once', initial_scan='only'", "starts over"),
        ("", f"{OPTIONS}, min_checkpoint_frequency='5m'", "at most 1m"),
    ]:
        command = statement(output, "t", parameters, options)
        assert words in tidemark.call("run", db15.uri, command, status=2).log
    assert db15.is_untouched()
