"""The store, the jobs and the cluster that the last release has left open whole in this program."""

import signal

import pytest

from jobs import Feed, refusal
from outputs import NO_AUTO_CREATION, FileOutput, KafkaOutput
from rig import PROGRAM, wait_until
from samples import table_of_samples
from shards import Banks, assert_mirrors, mirrored
from store_bank import TABLES, StoreBank
from validator import Version
from workers import SharedFeed

# The columns of the listing that no restart changes.
LISTING = """SELECT job_id, status, description, sink_uri, full_table_names, topics, format,
    created, finished, slot_name, error FROM [SHOW CHANGEFEED JOBS] ORDER BY job_id"""


def upgrade(server, stop=signal.SIGKILL):
    assert server.stop(stop) == (-stop if stop == signal.SIGKILL else 0)
    server.program = PROGRAM
    server.start()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_store_with_history(own_store, released, stop):
    store = own_store(program=released)
    store.sql(
        *table_of_samples(),
        "CREATE TABLE docs (id serial PRIMARY KEY, n int DEFAULT 7, body text FAMILY cold)",
        "CREATE TABLE keyed (s text, d numeric, at timestamptz, u uuid, PRIMARY KEY (s, d, at))",
        "CREATE TABLE gone (k int PRIMARY KEY)",
        "INSERT INTO keyed VALUES ('é', -1.5, '2026-05-28'), ('', 9, 'epoch'), ('é', 2, 'epoch')",
    )
    times = [store.now()]
    for step in [
        "INSERT INTO docs (body) SELECT repeat('b', i) FROM generate_series(1, 50) i",
        "ALTER TABLE docs SPLIT AT VALUES (10), (30)",
        "UPDATE docs SET n = 8 WHERE id < 20; INSERT INTO gone VALUES (1)",
        "ALTER TABLE docs ADD tag text DEFAULT 'old'",
        None,  # A restart moves what came before from RocksDB's log into its files.
        "DELETE FROM docs WHERE id % 3 = 0; DELETE FROM t WHERE id = 2",
        "ALTER TABLE docs RENAME n TO count",
        "TRUNCATE gone",
        "UPDATE docs SET body = NULL WHERE id > 40; UPDATE keyed SET d = d + 100",
    ]:
        store.sql(step) if step else store.crash_and_restart()
        times.append(store.now())
    bounds = f"cursor='{times[0]}', end_time='{times[-1]}'"

    def contents():
        texts = (
            "COPY (SELECT *, crdb_internal_mvcc_timestamp FROM {} AS OF SYSTEM TIME {}) TO STDOUT"
        )
        found = {}
        with store.connect() as connection:
            for table in ["t", "docs", "keyed", "gone"]:
                for time in times:
                    with connection.cursor().copy(texts.format(table, time)) as copy:
                        found[table, time] = b"".join(copy)
                feed = f"CREATE CHANGEFEED FOR {table} WITH updated, diff, initial_scan, {bounds}"
                found[table] = (
                    sorted(store.sql(feed), key=repr),
                    store.sql(f"SHOW COLUMNS FROM {table}"),
                )
        found["by key"] = store.sql("SELECT s FROM keyed WHERE s = 'é' AND d = 98.5")
        found["ranges"] = [row[:3] for row in store.sql("SHOW RANGES FROM TABLE docs")]
        return found

    before = contents()
    assert len({before["docs", time] for time in times}) >= 6
    assert (len(before["by key"]), len(before["ranges"])) == (1, 3)

    upgrade(store, stop)
    assert contents() == before
    assert store.now() > times[-1]
    assert store.value("INSERT INTO docs DEFAULT VALUES RETURNING id > 50 AND count = 7")
    assert "duplicate" in refusal(store, "INSERT INTO keyed VALUES ('é', 102, 'epoch')")
    store.sql("CREATE TABLE later (k int PRIMARY KEY)", "INSERT INTO later VALUES (1)")
    assert store.sql("TABLE later") == [(1,)]
    assert contents() == before


def test_a_store_killed_under_writes_and_a_feed(own_store, released):
    store = own_store(program=released)
    output = FileOutput(store.files / "out")

    def settle():
        commits = bank.commits
        wait_until(lambda: bank.commits > commits + 100, "commits")

    with StoreBank(store, accounts=500, pause=0.005) as bank:
        store.sql(
            f"CREATE CHANGEFEED FOR {', '.join(TABLES)} INTO '{output.uri}?file_size=2KB' "
            "WITH updated, resolved='300ms'"
        )
        wait_until(output.resolved, "the scan's end")
        settle()
        upgrade(store)
        settle()
    now = store.now()
    wait_until(lambda: output.resolved() >= now, "a resolved timestamp")
    bank.validate(output)


def test_jobs_in_every_state(serve, released, tmp_path):
    declared = tmp_path / "feeds.sql"
    declared.write_text("CREATE CHANGEFEED FOR t INTO 'nodelocal://1/${PLACE}' WITH resolved")
    server = serve(program=released, env={"PLACE": "declared"})
    db = server.db
    db.sql(*(f"CREATE TABLE {name} (k int PRIMARY KEY)" for name in ["t", "u", "cut"]))
    db.sql("INSERT INTO t VALUES (1)", "INSERT INTO u VALUES (1)", "INSERT INTO cut VALUES (1)")
    running, paused, altered, canceled = (Feed(server) for _ in range(4))
    pattern = Feed(server, "SCHEMA public EXCLUDE TABLES cut")
    failed = Feed(server, "t, cut", "on_truncate='fail'")
    for feed in running, paused, altered, pattern, failed:
        assert feed.keys() == [1]
    paused.do("PAUSE")
    altered.do("PAUSE").alter("ADD u WITH initial_scan='yes' SET metrics_label='altered'")
    canceled.do("CANCEL")
    db.sql("INSERT INTO t VALUES (2)", "TRUNCATE cut")
    failed.wait(status="failed")
    scan = server.value("CREATE CHANGEFEED FOR t INTO 'null://' WITH initial_scan='only'")
    server.await_job(scan, status="succeeded")
    query = FileOutput(server.files / "query")
    server.sql(
        f"CREATE CHANGEFEED INTO '{query.uri}' WITH resolved='20ms' "
        "AS SELECT k * 10 AS tens FROM t WHERE k <> 3"
    )
    server.flags.append(f"--feeds={declared}")
    assert server.stop() == 0
    server.start()
    wait_until(lambda: "1 of 1 feeds are as declared" in server.log, "the declared feed")
    listing = server.sql(LISTING)
    assert [row[1] for row in listing] == [
        *["running", "paused", "paused", "canceled", "running", "failed"],
        *["succeeded", "running", "running"],
    ]
    marks = [feed.row()["high_water_timestamp"] for feed in (paused, altered, failed)]
    db.sql("INSERT INTO t VALUES (3)")

    upgrade(server)
    wait_until(lambda: server.log.count("1 of 1 feeds are as declared") == 2, "the declared feed")
    assert server.sql(LISTING) == listing
    assert [feed.row()["high_water_timestamp"] for feed in (paused, altered, failed)] == marks
    db.sql("INSERT INTO t VALUES (4)")
    failed.alter("SET on_truncate='emit'")
    rows = [("t", {"k": k}) for k in [1, 2, 3, 4]]
    assert running.story() == paused.do("RESUME").story() == rows
    assert sorted(altered.do("RESUME").story(), key=repr) == [*rows, ("u", {"k": 1})]
    assert sorted(pattern.story(), key=repr) == [*rows, ("u", {"k": 1})]
    assert (failed.do("RESUME").keys(), failed.keys("cut")) == ([1, 2, 3, 4], [])
    wait_until(lambda: {row["tens"] for row in query.values()} == {10, 20, 40}, "the query's rows")
    assert Feed(server).id == len(listing) + 1

    for job, status, *_ in server.sql(LISTING):
        if status == "running":
            server.sql(f"CANCEL JOB {job}")
    assert not server.has_slots or db.is_untouched()


@pytest.mark.parametrize(("way", "is_sealed"), [("all_at_once", False), ("one_by_one", True)])
def test_a_cluster(way, is_sealed, released, etcd, two_shards, target, kafka, own_store, tmp_path):
    shards, tables, files = two_shards, ["checking", "savings"], tmp_path / "shared"
    flags = [*shards.arguments(), f"--cluster={etcd.uri(target.name)}", f"--files-dir={files}"]
    env = {"TIDEMARK_CLUSTER_KEY": "0123456789abcdef" * 2} if is_sealed else {}
    first, second = (own_store(*flags, env=env, program=released) for _ in range(2))
    first.db, first.files = shards, files
    output = KafkaOutput(kafka, *tables)
    create = f"CREATE CHANGEFEED FOR {', '.join(tables)} INTO"

    def settle():
        now = shards.now()
        wait_until(lambda: min(output.resolved(), mirrored(target)) >= now, "the feeds")

    with Banks(shards, accounts=200) as banks:
        first.sql(
            f"{create} '{output.uri}{NO_AUTO_CREATION}' "
            "WITH updated, resolved='100ms', delivery='exactly_once'",
            f"{create} '{target.uri}' WITH resolved='100ms'",
        )
        paused = SharedFeed(first, ", ".join(tables))
        paused.settle()
        paused.do("PAUSE")
        settle()
        listing, slots = first.sql(LISTING), shards.slots()

        if way == "all_at_once":
            assert second.stop() == 0
        upgrade(first, signal.SIGTERM)
        settle()
        if way == "one_by_one":
            assert first.sql(LISTING) == second.sql(LISTING) == listing
        upgrade(second, signal.SIGTERM)
        assert first.sql(LISTING) == second.sql(LISTING) == listing
        paused.do("RESUME")
    settle()
    banks.validate(output)
    banks.validate(paused.settle())
    assert_mirrors(shards, target, *tables)
    rows = [event for part in output.partitions() for event in part if isinstance(event, Version)]
    assert len(set(map(repr, rows))) == len(rows), "a repeat"
    assert list(map(set, shards.slots())) == list(map(set, slots))
    assert second.value(f"{create} 'null://'") == len(listing) + 1
    first.sql(*(f"CANCEL JOB {job}" for job in range(1, len(listing) + 2)))
    wait_until(shards.are_untouched, "the sources to be free")
