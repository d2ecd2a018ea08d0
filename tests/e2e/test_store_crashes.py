"""The guarantees hold on the embedded store through splits, collection and kill -9."""

import itertools
import json
import random
import resource
import signal

import psycopg
import pytest

from jobs import is_collected
from outputs import FileOutput, KafkaOutput
from rig import wait_until
from store_bank import TABLES, StoreBank


def catch_up(store, output):
    now = store.now()
    wait_until(lambda: output.resolved() >= now, "a resolved timestamp")


def outlive_retention(store):
    """Waits until the store's clock is several retention times further on."""
    target = store.now() + 500_000_000
    wait_until(lambda: store.now() > target, "the clock")


def kill_in_scan(store, output):
    """Creates a job, and restarts the server. If that came too late, it removes the job."""
    job = store.value(
        f"CREATE CHANGEFEED FOR {', '.join(TABLES)} INTO '{output.uri}' "
        "WITH updated, diff, resolved='20ms'"
    )
    store.stop(signal.SIGKILL)
    record = store.state / f"jobs/{job}"
    frontier = json.loads(record.read_text().split("\n", 1)[1])["checkpoint"]["frontier"]
    if frontier["wall_nanos"]:
        record.unlink()
    store.start()
    return None if frontier["wall_nanos"] else output


@pytest.mark.parametrize("sink", ["files", "kafka"])
def test_bank_through_splits_and_kills(own_store, sink, request):
    store = own_store("--range-size=256KB", "--retention=200ms", "--max-memory=8MB")
    names = (f"bank{number}" for number in itertools.count())
    dice = random.Random(1)

    def new_output():
        if sink == "files":
            return FileOutput(store.files / next(names), "?file_size=100KB")
        return KafkaOutput(request.getfixturevalue("kafka"), *TABLES)

    with StoreBank(store) as bank:
        output = wait_until(lambda: kill_in_scan(store, new_output()), "a kill in the scan")
        for commits in [0, 1, *(dice.randint(1, 300) for _ in range(10))]:
            target = len(bank.acknowledged) + commits
            wait_until(lambda count=target: len(bank.acknowledged) >= count, "commits")
            store.crash_and_restart()
        wait_until(lambda: len(store.sql("SHOW RANGES FROM TABLE checking")) > 20, "splits")
        catch_up(store, output)
    catch_up(store, output)

    bank.validate(output)


def test_a_job_whose_sink_is_down_keeps_its_history_through_a_restart(own_store, kafka):
    store = own_store("--retention=100ms")
    store.sql("CREATE TABLE t (k int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 0)")
    output = KafkaOutput(kafka, "t")
    store.sql(f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, resolved='20ms'")
    catch_up(store, output)

    kafka.kill()
    try:
        store.sql("UPDATE t SET v = 1")
        undelivered = store.now()
        store.sql(*(f"UPDATE t SET v = {v}" for v in range(2, 20)))
        store.crash_and_restart()
        wait_until(lambda: "job 1: retrying" in store.log, "a retry")
        outlive_retention(store)
        assert not is_collected(store, undelivered)
    finally:
        kafka.start()
    catch_up(store, output)

    values = {json.loads(value)["after"]["v"] for _, value in output.records()}
    assert values == set(range(20))
    wait_until(lambda: is_collected(store, undelivered), "the collection")


def test_a_stopped_feed_holds_the_history_until_its_file_is_removed(own_store):
    store = own_store("--retention=100ms")
    store.sql(
        "CREATE TABLE t (k int PRIMARY KEY)",
        "CREATE CHANGEFEED FOR t INTO 'null://' WITH on_truncate='fail'",
    )
    store.sql("TRUNCATE t")
    after = store.now()
    wait_until(lambda: "job 1: failed: the table t was truncated" in store.log, "the failure")

    assert store.stop() == 0
    record = store.state / "jobs/1"
    record.write_text(record.read_text().replace('"epoch"', '"epach"'))
    store.start()
    assert "it is damaged" in store.await_job(1, status="failed")["error"]
    outlive_retention(store)
    assert not is_collected(store, after)

    assert store.stop() == 0
    record.unlink()
    store.start()
    wait_until(lambda: is_collected(store, after), "the collection")


def test_a_disk_that_takes_no_more_fails_commits_and_loses_none(store):
    store.sql("CREATE TABLE t (k int PRIMARY KEY, v text)")
    output = FileOutput(store.files / "t", "?file_size=20KB")
    store.sql(f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, resolved='20ms'")
    resource.prlimit(store.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))

    acknowledged = []

    def fill():
        for key in range(100):
            store.sql(f"INSERT INTO t VALUES ({key}, repeat('v', 10000))")
            acknowledged.append(key)

    with pytest.raises(psycopg.errors.IoError, match="not known whether"):
        fill()
    with pytest.raises(psycopg.errors.IoError, match="until a restart"):
        store.sql("INSERT INTO t VALUES (-1)")
    assert store.value("SELECT count(*) FROM t") == len(acknowledged) > 0

    store.crash_and_restart()
    store.sql("INSERT INTO t VALUES (-1)")
    catch_up(store, output)
    keys = {event.key[0] for event in output.partitions()[0] if hasattr(event, "key")}
    assert keys == {key for (key,) in store.sql("SELECT k FROM t")} >= {-1, *acknowledged}
