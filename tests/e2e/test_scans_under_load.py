"""Scans of every kind beside the stream, under writes, DDL and kill -9."""

import itertools
import random

import pytest

from bank import TOTAL, Bank, Reader
from harness import Database
from mirrors import Mirror, assert_equal
from outputs import FileOutput, KafkaOutput
from rig import wait_until
from store_bank import TABLES, StoreBank
from validator import Version, validate

ACCOUNTS = 12_000


class Scans:
    """Sets off scans in some jobs of a server, and crashes it while they run."""

    def __init__(self, server, jobs):
        self.server, self.jobs = server, jobs
        self.dice = random.Random(1)
        self.numbers = itertools.count()
        self.tables = ["checking", "savings"] if server.has_slots else list(TABLES)
        self.crashes_in_scans = 0

    def backfill(self):
        table = self.dice.choice(["checking", "savings"])
        self.server.db.sql(f"ALTER TABLE {table} ADD c{next(self.numbers)} int DEFAULT 7")

    def rescan(self):
        clause = self.dice.choice(["checking, savings", "savings WHERE balance <> 93"])
        self.server.sql(*(f"ALTER CHANGEFEED {job} RESCAN {clause}" for job in self.jobs))

    def rewrite(self):
        self.rescan()
        if self.server.has_slots:
            self.server.db.sql("VACUUM FULL checking")

    def join(self):
        self.tables.append(name := f"t{next(self.numbers)}")
        self.server.db.sql(
            f"CREATE TABLE {name} (id int PRIMARY KEY, balance int, note text); "
            f"INSERT INTO {name} SELECT i, 0, repeat('n', 200) FROM generate_series(1, 6000) i",
            f"DELETE FROM {name} WHERE id % 3 = 0",
        )

    def is_scanning(self):
        return any(self.server.job(job)["scan_progress"] is not None for job in self.jobs)

    def run(self):
        for start in [lambda: None, *[self.backfill, self.rescan, self.join, self.rewrite] * 2]:
            start()
            # A short scan may end between two looks.
            looks = itertools.count()
            wait_until(lambda looks=looks: self.is_scanning() or next(looks) > 60, "a scan")
            self.crashes_in_scans += self.is_scanning()
            self.server.crash_and_restart()
        wait_until(lambda: not self.is_scanning(), "the scans to end", 200)
        assert self.crashes_in_scans >= 4


@pytest.fixture(params=["store", 15, 18])
def server(request, shared_postgres, own_store):
    if request.param == "store":
        started = own_store()
        started.db, started.has_slots = started, False
        yield started
        return
    with Database(shared_postgres(request.param)) as db:
        started = own_store(db.uri)
        started.db, started.has_slots = db, True
        yield started


def rows_of(db, name):
    with db.connect() as connection:
        cursor = connection.execute(f"SELECT * FROM {name}")
        columns = [column.name for column in cursor.description]
        return {row[:1]: dict(zip(columns, row, strict=True)) for row in cursor.fetchall()}


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
def test_the_validator_and_verify_pass(server, kafka, tidemark, delivery):
    bank = (Bank if server.has_slots else StoreBank)(server.db, ACCOUNTS, pause=0.005)
    is_exact = delivery == "exactly_once"
    output = KafkaOutput(kafka) if is_exact else FileOutput(server.files / "out")
    options = "updated, resolved='100ms'" + f", delivery='{delivery}'" * is_exact
    statement = f"CREATE CHANGEFEED FOR SCHEMA public INTO '{output.uri}' WITH {options}"
    with bank:
        job = server.value(statement)
        scans = Scans(server, [job])
        scans.run()
    assert tidemark.call("verify", server.db.uri, statement).output.startswith("ok:")

    # Only the bank's own topics have every resolved timestamp, since the others began later.
    tables = {name: rows_of(server.db, name) for name in scans.tables}
    if is_exact:
        tables = {name: tables[name] for name in ["checking", "savings"]}
        output.topics = [output.prefix + name for name in tables]
    partitions = output.partitions()
    validate(partitions, tables, lambda row: row.after["balance"], ACCOUNTS * 200)
    if is_exact:
        names = [
            (v.topic, v.key, v.updated) for p in partitions for v in p if isinstance(v, Version)
        ]
        assert len(names) == len(set(names))


def test_a_mirrors_bank_stays_whole(server, target, tidemark):
    bank = (Bank if server.has_slots else StoreBank)(server.db, ACCOUNTS, pause=0.005)
    mirror = Mirror(server.db, target, tidemark)
    with bank:
        job = server.value(
            f"CREATE CHANGEFEED FOR SCHEMA public INTO '{target.uri}' WITH resolved='100ms'"
        )
        mirror.catch_up()
        with Reader(target, TOTAL) as reader:
            scans = Scans(server, [job])
            scans.run()
    mirror.catch_up()
    assert reader.answers == {ACCOUNTS * 200}
    for name in scans.tables:
        assert rows_of(target, name) == rows_of(server.db, name)


def test_a_mirror_gets_the_large_values_of_rows_that_a_scan_has_skipped(db, target, tidemark):
    large = "(SELECT string_agg(md5(i::text || j), '') FROM generate_series(1, 150) j)"
    db.sql(
        "CREATE TABLE checking (id int PRIMARY KEY, balance int, note text) WITH (fillfactor = 10)",
        f"INSERT INTO checking SELECT i, 0, {large} FROM generate_series(1, 4000) i",
    )
    mirror = Mirror(db, target, tidemark)
    dice = random.Random(1)
    feed = mirror.start("checking").feed
    with db.connect() as writer:
        for step in range(600):
            if step % 150 == 0:
                feed.kill()
                if step == 150:  # The table starts over.
                    db.sql("ALTER TABLE checking ALTER id TYPE bigint USING id + 1")
                feed = mirror.start("checking").feed
            change = dice.choice(["balance = balance + 1", f"id = -{step * 10 + 10}"])
            with writer.transaction(), writer.transaction():
                writer.execute(f"UPDATE checking SET {change} WHERE id = {dice.randint(1, 4000)}")
    mirror.catch_up()
    assert_equal(db, target, "checking")
