"""The guarantees hold for each sink and each source, through kill -9 and the sink's own faults."""

import contextlib
import random

import pytest

from bank import Bank
from harness import Database
from proxy import Proxy
from receiver import Faults, Receiver, forward_to
from rig import wait_until
from sink_outputs import AvroKafkaOutput, LogOutput, S3Output, WebhookOutput
from store_bank import TABLES, StoreBank


class Trial:
    def __init__(self, server):
        self.server = server
        self.bank = Bank(server.db) if server.has_slots else StoreBank(server)
        self.tables = ["checking", "savings"] if server.has_slots else TABLES

    def let_the_bank_work(self, commits):
        target = self.bank.commits + commits
        wait_until(lambda: self.bank.commits >= target, "commits")

    def catch_up(self, output):
        now = self.server.db.now()

        def is_past():
            job = self.server.job(1)
            assert job["status"] == "running", job["error"]
            return output.resolved() >= now

        wait_until(is_past, "a resolved timestamp", 120)

    def run(self, output, uri, options, faults=None, disturb=lambda: None):
        dice = random.Random(1)
        with self.bank:
            self.server.sql(
                f"CREATE CHANGEFEED FOR {', '.join(self.tables)} INTO '{uri}' "
                f"WITH updated, {options}"
            )
            for round_number in range(6):
                self.server.crash_and_restart()
                self.let_the_bank_work(dice.randint(1, 100))
                if round_number == 2:
                    self.catch_up(output)
                disturb()
            wait_until(lambda: not faults or faults.has_done_all(), "every fault")
        self.catch_up(output)
        self.bank.validate(output)


@pytest.fixture
def trial(serve):
    return Trial(serve())


def test_webhook(trial):
    output = WebhookOutput()
    faults = Faults(output, 25, hangs=True)
    config = '{"Retry": {"Max": 1, "Backoff": "10ms"}}'
    options = f"resolved='30ms', webhook_client_timeout='1s', webhook_sink_config='{config}'"
    with Receiver(faults) as receiver:
        trial.run(output, f"webhook-{receiver.url}", options, faults)


def test_s3(trial, minio, tmp_path):
    faults = Faults(forward_to(minio.port), 12)
    with Receiver(faults) as proxy:
        output = S3Output(minio, tmp_path / "copy", endpoint=proxy.url, file_size="1MB")
        trial.run(output, output.uri, "resolved='100ms', compression=zstd", faults)


@pytest.mark.parametrize("target", ["postgres", "store"])
def test_sqlsink(trial, target, shared_postgres, own_store):
    with contextlib.ExitStack() as stack:
        if target == "store":
            db = own_store()
            output, disturb = LogOutput(db), db.crash_and_restart
        else:
            db = stack.enter_context(Database(shared_postgres(18)))
            proxy = stack.enter_context(Proxy(db.server.port))
            output, disturb = LogOutput(db, proxy.uri(db)), proxy.cut
        trial.run(output, output.uri, "resolved='100ms'", disturb=disturb)


def test_avro_through_a_broker_restart(trial, kafka, registry):
    output = AvroKafkaOutput(kafka, registry, *trial.tables)
    faults = Faults(forward_to(registry.port), 4)
    restarts = iter([False, False, True])

    def restart_the_broker_once():
        if next(restarts, False):
            kafka.kill()
            kafka.start()

    with Receiver(faults) as proxy:
        options = f"{output.options}, confluent_schema_registry='{proxy.url}{registry.path}'"
        trial.run(output, output.uri, f"resolved='100ms', {options}", None, restart_the_broker_once)
    assert faults.count > 0
