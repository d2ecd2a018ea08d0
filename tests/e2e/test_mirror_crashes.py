"""A mirror shows whole transactions, and applies each change once, whatever crashes."""

import random

import pytest

from bank import TOTAL, Bank, Reader
from mirrors import AUDIT, COUNTER, Mirror, assert_equal
from proxy import Proxy
from rig import wait_until
from store_bank import StoreBank


def test_bank_through_kills_and_cuts(serve, target, tidemark):
    server = serve()
    source = server.db
    bank = Bank(source) if server.has_slots else StoreBank(server)
    total = source.value("SELECT sum(balance) FROM checking") * 2
    source.sql(COUNTER)
    target.sql(COUNTER, "TRUNCATE counter", AUDIT)
    mirror = Mirror(source, target, tidemark)
    dice = random.Random(1)

    def work_and_crash(proxy):
        for _ in range(dice.randint(1, 30)):
            source.sql("UPDATE counter SET n = n + 1")
        dice.choice([proxy.cut, server.crash_and_restart, server.crash_and_restart])()

    with Proxy(target.server.port) as proxy, bank:
        server.sql(
            f"CREATE CHANGEFEED FOR checking, savings, counter INTO '{proxy.uri(target)}' "
            "WITH resolved='20ms'"
        )
        for _ in range(4):  # In the scan.
            rows = target.value("SELECT count(*) FROM checking")
            server.crash_and_restart()
            wait_until(
                lambda old=rows: (
                    mirror.resolved() or target.value("SELECT count(*) FROM checking") > old
                ),
                "more rows",
            )
        mirror.catch_up()
        with Reader(target, TOTAL) as reader:
            for _ in range(10):
                work_and_crash(proxy)
            mirror.catch_up()
        bank.__exit__()
        mirror.catch_up()

    assert reader.answers == {total}
    for table in ["checking", "savings"]:
        query = f"SELECT * FROM {table} ORDER BY id"
        assert target.sql(query) == source.sql(query)
    applied = [n for (n,) in target.sql("SELECT n FROM audit WHERE n > 0 ORDER BY n")]
    assert applied == list(range(1, source.value("SELECT n FROM counter") + 1))


@pytest.mark.sanitized
def test_a_transaction_of_many_batches_appears_at_once(serve, target, tidemark):
    server = serve()
    server.db.sql("CREATE TABLE t(k int PRIMARY KEY, n int, s text)")
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{target.uri}' WITH resolved='10ms'")
    with Reader(target, "SELECT coalesce(sum(n), 0) FROM t") as reader:
        Mirror(server.db, target, tidemark).do(
            "INSERT INTO t SELECT k, 1, repeat('x', 200) FROM generate_series(1, 20000) k",
            "UPDATE t SET n = 2",
        )
        wait_until(lambda: 40000 in reader.answers, "the reader")
    assert reader.answers <= {0, 20000, 40000}


def test_a_commit_that_the_state_missed_is_not_applied_again(db15, target, tidemark):
    db15.sql(COUNTER)
    target.sql(COUNTER, "TRUNCATE counter", AUDIT)
    mirror = Mirror(db15, target, tidemark).start("counter").catch_up()
    mirror.feed.stop()
    with mirror.rewinding():
        mirror.start("counter").do("UPDATE counter SET n = 1").feed.stop()
    mirror.start("counter").do("UPDATE counter SET n = 2")
    assert target.sql("SELECT n FROM audit WHERE n > 0") == [(1,), (2,)]


def test_a_feed_that_was_taken_over_commits_nothing(db15, target, tidemark):
    db15.sql(COUNTER)
    mirror = Mirror(db15, target, tidemark).start("counter").catch_up()
    target.sql("UPDATE tidemark_mirror SET owner = 'another'")
    db15.sql("UPDATE counter SET n = 1")
    assert mirror.feed.wait() == 1
    assert "taken over" in mirror.feed.log
    assert target.value("SELECT n FROM counter") == 0


def test_a_resumed_scan_brings_large_values_of_rows_that_moved(db15, target, tidemark):
    db15.sql(
        "CREATE TABLE t(k int PRIMARY KEY, n int, pad text, body text)",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t SELECT k, 0, repeat('p', 500), "
        "repeat('b', CASE k % 100 WHEN 0 THEN 9000 END) FROM generate_series(1, 30000) k",
    )
    mirror = Mirror(db15, target, tidemark)
    with Proxy(db15.server.port) as proxy:
        proxy.allow(7_000_000)
        feed = tidemark.start("run", proxy.uri(db15), mirror.command("t")[2]).started()
        feed.wait_until(lambda: proxy.stalled, "a stall")
        feed.kill()
    db15.sql("DELETE FROM t WHERE k < 3000", "VACUUM t", "UPDATE t SET n = 1 WHERE k % 100 = 0")
    db15.sql("UPDATE t SET k = -k WHERE k % 150 = 0")
    mirror.start("t").catch_up()
    assert_equal(db15, target, "t")
