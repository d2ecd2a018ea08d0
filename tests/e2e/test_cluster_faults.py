"""Three workers, three etcd members and three shards, with writes under way, through faults."""

import contextlib
import signal

import psycopg
import pytest

from conftest import available
from harness import Database
from outputs import FileOutput, KafkaOutput
from rig import wait_until
from rig.etcd import Etcd
from rig.postgres import Postgres
from rig.store import Store
from shards import Banks, Shards, assert_mirrors, mirrored
from validator import Version
from workers import running

TABLES = ["checking", "savings"]
OPTIONS = "updated, resolved='200ms'"


class Cluster(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.etcd = self.enter_context(available(lambda: Etcd(3)))
        self.shards = Shards(Database(self.enter_context(Postgres())) for _ in range(3))
        self.banks = Banks(self.shards)
        self.files = directory / "shared"
        flags = [f"--cluster={self.etcd.uri('bank')}", f"--files-dir={self.files}"]
        self.workers = [
            self.enter_context(Store(directory, *self.shards.arguments(), *flags)) for _ in range(3)
        ]
        self.callback(lambda: print(*(worker.log for worker in self.workers), sep="\n"))
        self.statements, self._progress = [], []

    def create(self, uri, options, progress):
        statement = f"CREATE CHANGEFEED FOR {', '.join(TABLES)} INTO '{uri}' WITH {options}"
        self.statements.append(statement)
        self._progress.append(progress)
        return self.workers[0].value(statement)

    def settle(self):
        now = self.shards.now()
        wait_until(lambda: all(at() >= now for at in self._progress), "every feed to catch up")

    def await_spread(self):
        def is_even():
            with contextlib.suppress(psycopg.Error):  # While etcd elects a leader.
                loads = [len(units) for units in running(self.workers[0]).values()]
                return loads == [len(self.statements)] * 3

        wait_until(is_even, "an even spread")
        self.settle()

    def owner_of(self, job):
        address = self.workers[0].job(job)["worker"]
        return next(worker for worker in self.workers if address.endswith(f":{worker.port}"))

    def suspend_past_lease(self, worker):
        losses = worker.log.count("lost its lease")
        worker.process.send_signal(signal.SIGSTOP)
        try:
            self.settle()
            self.settle()
        finally:
            worker.process.send_signal(signal.SIGCONT)
        wait_until(lambda: worker.log.count("lost its lease") > losses, "it to notice")
        self.await_spread()

    def confirmed(self):
        return self.shards.sql("SELECT confirmed_flush_lsn FROM pg_replication_slots ORDER BY 1")


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started


def test_kafka_through_every_fault(cluster, kafka, tidemark):
    plain, once = KafkaOutput(kafka, *TABLES), KafkaOutput(kafka, *TABLES)
    etcd = cluster.etcd
    with cluster.banks:
        cluster.create(plain.uri, OPTIONS, plain.resolved)
        cluster.create(once.uri, f"{OPTIONS}, delivery='exactly_once'", once.resolved)
        cluster.await_spread()

        victim = cluster.owner_of(1)
        victim.stop(signal.SIGKILL)
        cluster.settle()
        victim.start()
        cluster.await_spread()

        cluster.suspend_past_lease(cluster.owner_of(2))

        etcd.kill(0)  # The one that the workers talk to.
        cluster.settle()
        losses = [worker.log.count("lost its lease") for worker in cluster.workers]
        etcd.kill(1)
        for worker, before in zip(cluster.workers, losses, strict=True):
            wait_until(lambda w=worker, n=before: w.log.count("lost its lease") > n, "it to stop")
        for db in cluster.shards:
            db.wait_for_idle_slots()
        confirmed = cluster.confirmed()
        with pytest.raises(psycopg.Error, match="majority|server is up"):
            cluster.workers[0].sql("SHOW CHANGEFEED JOBS")
        assert cluster.confirmed() == confirmed
        etcd.start(0, 1)
        cluster.await_spread()

        etcd.processes[0].send_signal(signal.SIGSTOP)
        cluster.settle()
        etcd.processes[0].send_signal(signal.SIGCONT)

        cluster.shards[1].server.stop("immediate")
        cluster.workers[2].await_job(1, running_status="shard 1", slowest_shard="shard 1")
        cluster.shards[1].server.start()
        cluster.settle()
    cluster.settle()
    for output in plain, once:
        cluster.banks.validate(output)
    rows = [e for events in once.partitions() for e in events if isinstance(e, Version)]
    assert len(set(map(repr, rows))) == len(rows), "a repeat"
    tidemark.call("verify", *cluster.shards.arguments(), cluster.statements[0])


def test_files_and_a_mirror_with_a_stale_worker(cluster, target, tidemark):
    files = FileOutput(cluster.files / "out", "?shared=true")
    with cluster.banks:
        jobs = [
            cluster.create(files.uri, OPTIONS, files.resolved),
            cluster.create(target.uri, "resolved='200ms'", lambda: mirrored(target)),
        ]
        cluster.await_spread()
        for job in jobs:
            cluster.suspend_past_lease(cluster.owner_of(job))
    cluster.settle()
    cluster.banks.validate(files)
    assert_mirrors(cluster.shards, target, *TABLES)
    for statement in cluster.statements:
        tidemark.call("verify", *cluster.shards.arguments(), statement)
