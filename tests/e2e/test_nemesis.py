"""Feeds to every sink, from both sources, under writes, DDL and random faults.

CI runs each fault once. ./dev nemesis runs as many as it is told, in rounds with fresh servers.
"""

import contextlib
import glob
import os
import random
import signal
import time

import psycopg
import pytest

from bank import Bank
from capture_faults import CaptureFaults
from conftest import available
from disk import SmallDisk
from harness import Database
from lakes import Rest, assert_balanced
from migrations import NAMES, Migrator, in_order, rows_of
from outputs import FileOutput, KafkaOutput
from proxy import Proxy
from receiver import Receiver
from rig import wait_until
from rig.iceberg import Catalog
from rig.postgres import Postgres
from rig.store import Store
from sink_outputs import AvroKafkaOutput, LogOutput, S3Output, WebhookOutput
from store_bank import TABLES, StoreBank
from validator import Resolved, first_deliveries, replay

FAULTS = int(os.environ.get("TIDEMARK_FAULTS", "0"))
FIRST_SEED = int(os.environ.get("TIDEMARK_SEED", "0"))
ROUND = 50
ROUNDS = [
    pytest.param(FIRST_SEED + number, min(ROUND, FAULTS - done), id=f"seed{FIRST_SEED + number}")
    for number, done in enumerate(range(0, FAULTS or 2 * ROUND, ROUND))
]
OPTIONS = "updated, resolved='200ms', schema_change_events='column_changes'"


class Clock:
    """The wall clock of the processes that run under `wrapper`."""

    def __init__(self, path):
        self._path = path
        self.set_back(0)
        (library,) = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        self.wrapper = ["env", f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={path}"]
        self.wrapper += ["FAKETIME_CACHE_DURATION=1", "DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"]
        self.wrapper += ["FAKETIME_FORCE_MONOTONIC_FIX=0", "FAKETIME_DISABLE_SHM=1"]

    def set_back(self, seconds):
        self._path.with_suffix(".new").write_text(f"-{seconds}\n")
        self._path.with_suffix(".new").rename(self._path)


class Only:
    """The part of an output that is about some topics."""

    def __init__(self, partitions, topics):
        self._partitions, self._topics = partitions, topics

    def partitions(self):
        return [
            [e for e in events if isinstance(e, Resolved) or e.topic in self._topics]
            for events in self._partitions
        ]


class GrowingKafkaOutput(KafkaOutput):
    """Every topic under its prefix. That of a dropped table gets no more resolved messages."""

    def only(self, names):
        existing = self.admin.list_topics(timeout=30).topics
        self.topics = [self.prefix + name for name in names if self.prefix + name in existing]
        self._messages = {at: got for at, got in self._messages.items() if at[0] in self.topics}
        return len(self.topics) == len(names)


class Nemesis(contextlib.ExitStack):
    def __init__(self, seed, directory, kafka, registry, minio, target_server):
        super().__init__()
        self.dice = random.Random(seed)
        self.is_postgres = seed % 2 == 0
        self.directory, self.kafka, self.registry, self.minio = directory, kafka, registry, minio
        self.target_server = target_server
        self.proxies = []

    def proxy(self, port):
        self.proxies.append(self.enter_context(Proxy(port)))
        return self.proxies[-1]

    def start_servers(self):
        self.disk = self.enter_context(SmallDisk(self.directory / "disk", "1g"))
        flags, wrapper = ["--max-memory=32MB"], self.disk.wrapper
        if self.is_postgres:
            version = self.dice.choice([15, 18])
            postgres = available(lambda: Postgres(version, deadlock_timeout="50ms"))
            self.clock = Clock(postgres.directory / "clock")
            postgres.wrapper = self.clock.wrapper
            self.db = Database(self.enter_context(postgres))
            flags += [self.proxy(postgres.port).uri(self.db), "--max-log=8MB"]
        else:
            self.clock = Clock(self.directory / "clock")
            wrapper = [*wrapper, *self.clock.wrapper]
        state = self.disk.directory / "state"
        self.server = self.enter_context(
            Store(self.directory, *flags, wrapper=wrapper, state=state)
        )
        self.callback(lambda: print(self.server.log[-20000:]))
        if not self.is_postgres:
            self.db = self.server
        self.bank = (Bank if self.is_postgres else StoreBank)(self.db, accounts=2000, pause=0.04)
        self.bank_tables = ["checking", "savings"] if self.is_postgres else TABLES
        self.migrator = Migrator(self.dice, self.is_postgres)

    def start_feeds(self):
        files = FileOutput(self.disk.inside / "state/files/out")
        s3_url = f"http://127.0.0.1:{self.proxy(self.minio.port).port}"
        s3 = S3Output(self.minio, self.directory / "copy", endpoint=s3_url)
        webhook = WebhookOutput()
        webhook_port = self.proxy(self.enter_context(Receiver(webhook)).server_port).port
        self.target, log_db = (self.enter_context(Database(self.target_server)) for _ in range(2))
        to_target = self.proxy(self.target_server.port)
        log = LogOutput(log_db, to_target.uri(log_db))
        json, self.once = GrowingKafkaOutput(self.kafka), GrowingKafkaOutput(self.kafka)
        self.avro = AvroKafkaOutput(self.kafka, self.registry, *self.bank_tables)
        registry = f"http://127.0.0.1:{self.proxy(self.registry.port).port}{self.registry.path}"

        def statement(uri, options=OPTIONS, targets="SCHEMA public"):
            return f"CREATE CHANGEFEED FOR {targets} INTO '{uri}' WITH {options}"

        # A registry would refuse the migrations' changes of type.
        avro = f"{OPTIONS}, {self.avro.options}, confluent_schema_registry='{registry}'"
        self.feeds = {
            files: statement("nodelocal://1/out"),
            s3: statement(s3.uri, f"{OPTIONS}, compression=zstd"),
            json: statement(json.uri),
            self.once: statement(self.once.uri, f"{OPTIONS}, delivery='exactly_once'"),
            self.avro: statement(self.avro.uri, avro, ", ".join(self.bank_tables)),
            webhook: statement(f"webhook-http://127.0.0.1:{webhook_port}"),
            log: statement(log.uri),
        }
        self.mirror = statement(to_target.uri(self.target), "resolved='200ms'")
        self.audited = [text for out, text in self.feeds.items() if out not in (webhook, log)]
        self.files = files
        self.catalog = self.enter_context(available(lambda: Catalog(self.minio)))
        to_catalog = f"http://127.0.0.1:{self.proxy(self.catalog.port).port}"
        self.warehouse = Rest(self.catalog, s3_url, to_catalog)
        self.lake = statement(self.warehouse.uri(), "min_checkpoint_frequency='500ms'")
        texts = [*self.feeds.values(), self.mirror, self.lake]
        self.jobs = [self.server.value(text) for text in texts]

    def linger(self, seconds):
        """How long a fault lasts, or how soon the next one comes."""
        time.sleep(self.dice.random() * seconds)

    def migrate(self):
        """A feed's locks, or a writer's conflict, may make it try again."""
        statements = self.migrator.step() or "SELECT 1"
        print(statements)
        passing = (psycopg.errors.DeadlockDetected, psycopg.errors.SerializationFailure)

        def commit():
            with contextlib.suppress(*passing):
                self.db.sql(f"BEGIN; {statements}; COMMIT")
                return True

        wait_until(commit, "a migration")

    def kill(self):
        self.server.crash_and_restart()

    def suspend(self, process=None):
        process = process or self.server.process
        process.send_signal(signal.SIGSTOP)
        self.linger(1.5)
        process.send_signal(signal.SIGCONT)

    def suspend_broker(self):
        self.suspend(self.kafka.process)

    def restart_broker(self):
        self.kafka.kill()
        self.kafka.start()

    def restart_catalog(self):
        self.catalog.kill()
        self.catalog.start()

    def cut(self):
        self.dice.choice(self.proxies).cut()

    def stall(self):
        proxy = self.dice.choice(self.proxies)
        proxy.allow(self.dice.randrange(2000))
        self.linger(1.5)
        self.dice.choice([proxy.allow, proxy.cut])()

    def fill_disk(self):
        self.disk.fill()
        self.linger(1.5)
        self.disk.make_room()
        if not self.is_postgres:  # The store takes no more commits after one has failed.
            self.kill()

    def set_clock(self):
        self.clock.set_back(self.dice.choice([1, 2, 5]))
        self.linger(2)
        self.dice.choice([self.kill, self.migrate])()
        self.clock.set_back(0)

    def crash_postgres(self):
        self.db.server.stop("immediate")
        self.db.server.start()

    def kill_walsender(self):
        self.db.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_replication WHERE random() < 0.5"
        )

    def plan(self, count):
        common = [self.kill, self.suspend, self.suspend_broker, self.cut, self.stall]
        common += [self.fill_disk, self.set_clock]
        common += [self.crash_postgres, self.kill_walsender] if self.is_postgres else []
        slow = [self.restart_broker, self.restart_catalog]  # These take seconds.
        if self.is_postgres:
            common += self.capture.quick_faults()
            slow += self.capture.slow_faults()
        faults = [*common, *slow]
        faults += self.dice.choices([*common, self.kill], k=max(count - len(faults), 0))
        self.dice.shuffle(faults)
        return faults[:count] if FAULTS else faults

    def run(self, count):
        with self.bank:
            self.start_feeds()
            self.capture = CaptureFaults(self) if self.is_postgres else None
            for fault in self.plan(count):
                print(time.strftime("%T", time.gmtime()), fault.__name__)
                fault()
                for _ in range(self.dice.randrange(4)):
                    self.migrate()
                self.linger(self.dice.choice([0.1, 1.5]))

    def catch_up(self, output):
        # A clock that was set back stays so for up to a second, and would end the wait too soon.
        now = max(self.db.now(), time.time_ns())
        names = [*self.bank_tables, *self.migrator.tables]

        def is_past():
            for job in map(self.server.job, self.jobs):
                assert job["status"] != "failed", job["error"]
            if isinstance(output, GrowingKafkaOutput) and not output.only(names):
                return False
            if output is self.target:
                return (output.value("SELECT resolved FROM tidemark_mirror") or 0) >= now
            return output.resolved() >= now

        wait_until(is_past, f"{type(output).__name__} to catch up", 120)

    def check(self, output):
        self.catch_up(output)
        if isinstance(output, GrowingKafkaOutput):
            output.only([*self.bank_tables, *NAMES])
        partitions = output.partitions()
        of_bank = [
            events
            for events in partitions
            if len(partitions) == 1
            or any(getattr(e, "topic", "") in self.bank_tables for e in events)
        ]
        self.bank.validate(Only(of_bank, self.bank_tables))
        rows = {name: [] for name in NAMES}
        for events in Only(partitions, NAMES).partitions():
            first_deliveries(events, compares_repeats=False)  # A fetched value may be newer.
            for name, table in replay(events).items():
                rows[name] += table.values()
        for name in NAMES if output is not self.avro else []:
            wanted = rows_of(self.db, name) if name in self.migrator.tables else []
            assert in_order(rows[name]) == wanted, name
        if output is self.once:
            for events in partitions:
                assert len(set(map(repr, events))) == len(events), "a repeat"

    def check_mirror(self):
        self.catch_up(self.target)
        for name in [*self.bank_tables, *self.migrator.tables]:
            is_equal = rows_of(self.target, name) == rows_of(self.db, name)
            assert is_equal, name

    def check_lake(self, readers):
        self.catch_up(self.warehouse)
        assert assert_balanced(self.warehouse, readers, 400_000, self.bank_tables, 1000) > 0
        for name in [*self.bank_tables, *self.migrator.tables]:
            columns, found = self.warehouse.fields(name), readers.read(self.warehouse.table(name))
            rows = in_order(dict(zip(columns, row, strict=True)) for row in found)
            is_equal = rows == rows_of(self.db, name)
            assert is_equal, name


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("seed", "count"), ROUNDS)
def test_nothing_is_lost(
    seed, count, tmp_path, tidemark, kafka, registry, minio, shared_postgres, readers
):
    with Nemesis(seed, tmp_path, kafka, registry, minio, shared_postgres(15)) as nemesis:
        nemesis.start_servers()
        nemesis.run(count)
        for output in nemesis.feeds:
            nemesis.check(output)
        nemesis.check_mirror()
        nemesis.check_lake(readers)
        if nemesis.capture:
            nemesis.capture.check()
        files = f"--files-dir={nemesis.disk.inside}/state/files"
        for statement in [*nemesis.audited, nemesis.mirror, nemesis.lake]:
            audit = tidemark.start("verify", nemesis.db.uri, statement, files)
            assert audit.wait() == 0, audit.output
