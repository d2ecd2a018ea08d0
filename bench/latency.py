"""The time from a row's insert to its consumer, at a steady rate of small transactions."""

import os
import re
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from broker import Broker, Topics
from peer import FOR_LATENCY, Peer
from readers import PGOUTPUT, feed
from workloads import Backlog, execute, record

from rig import ROOT, wait_until
from rig.postgres import Postgres

WARMING_SECONDS = 2
BARE_PRODUCER = str(ROOT / "bench/bare_producer.py")
TICK = """INSERT INTO ticks (sent)
    VALUES ('at=' || (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)"""
SENT = re.compile(rb"at=(\d{16})")

Receive = Callable[[], bytes]  # Waits a little for what has arrived.


@dataclass
class Ticks:
    backlog: Backlog  # It is empty.
    rate: int
    seconds: int

    @property
    def count(self) -> int:
        return self.rate * (WARMING_SECONDS + self.seconds)


def prepare(postgres: Postgres, more_tables: Sequence[str] = ()) -> Backlog:
    execute(postgres, "CREATE TABLE ticks (id bigserial PRIMARY KEY, sent text)")
    return record(postgres, ["ticks", *more_tables], 0, lambda: None)


@contextmanager
def inserting(ticks: Ticks) -> Iterator[None]:
    postgres = ticks.backlog.postgres
    clients = 1 if ticks.rate <= 1000 else 4
    with tempfile.NamedTemporaryFile("w", prefix="tidemark-bench-") as script:
        print(TICK, file=script, flush=True)
        flags = [f"--file={script.name}", f"--rate={ticks.rate}", "--no-vacuum", "-Mprepared"]
        flags += [f"--client={clients}", f"--transactions={ticks.count // clients}"]
        command = [str(postgres.binaries / "pgbench"), *flags, postgres.uri()]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            yield


def collect(ticks: Ticks, receive: Receive) -> list[float]:
    """Each row's milliseconds, in rising order, without those of the first seconds."""
    deadline = time.monotonic() + 120 + ticks.seconds
    delays: list[float] = []
    rest = b""
    while len(delays) < ticks.count:
        if time.monotonic() > deadline:
            sys.exit(f"only {len(delays)} of {ticks.count} rows have arrived")
        *parts, rest = SENT.split(rest + receive())
        now = time.time_ns() / 1000
        delays += [(now - int(sent)) / 1000 for sent in parts[1::2]]
    return sorted(delays[WARMING_SECONDS * ticks.rate :])


def percentiles(delays: list[float]) -> dict[str, float]:
    return {"p50": delays[len(delays) // 2], "p99": delays[len(delays) * 99 // 100]}


def await_first(backlog: Backlog, receive: Receive) -> None:
    execute(backlog.postgres, TICK)
    wait_until(lambda: SENT.search(receive()), "the first row", 60, 0)


def observe(ticks: Ticks, receive: Receive) -> list[float]:
    await_first(ticks.backlog, receive)
    with inserting(ticks):
        return collect(ticks, receive)


@contextmanager
def caught_up(backlog: Backlog) -> Iterator[None]:
    # The second call moves the place from which the slot's copy rereads the log.
    advance = "SELECT pg_replication_slot_advance('origin', pg_current_wal_lsn())"
    execute(backlog.postgres, "CHECKPOINT", advance, advance)
    with backlog.copy():
        yield


@contextmanager
def started(command: list[str]) -> Iterator[Receive]:
    with (
        tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory,
        subprocess.Popen(
            command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process,
    ):
        pipe = process.stdout.fileno() if process.stdout else -1
        try:
            yield lambda: os.read(pipe, 65536) if select.select([pipe], [], [], 1)[0] else b""
        finally:
            process.kill()


def from_topics(topics: Topics) -> Receive:
    topics.consumer.assign([one for one in topics.partitions if one.topic.endswith(".ticks")])

    def receive() -> bytes:
        message = topics.consumer.poll(1)
        return b"" if message is None or message.error() else bytes(message.value())

    return receive


def recvlogical(ticks: Ticks) -> list[float]:
    postgres = ticks.backlog.postgres
    command = [str(postgres.binaries / "pg_recvlogical"), "-d", postgres.uri()]
    command += ["--slot=copy", "--start", "--file=-", "--fsync-interval=0", *PGOUTPUT]
    with caught_up(ticks.backlog), started(command) as receive:
        return observe(ticks, receive)


def to_stdout(ticks: Ticks) -> list[float]:
    *command, statement = feed(ticks.backlog, "", "updated, slot='copy', publication='bench'")
    command.append(statement.replace("INTO ''", ""))
    with caught_up(ticks.backlog), started(command) as receive:
        return observe(ticks, receive)


@contextmanager
def tidemark_into_kafka(backlog: Backlog, broker: Broker) -> Iterator[Receive]:
    with caught_up(backlog), broker.topics(backlog.tables) as topics:
        sink = f"kafka://{broker.address}?topic_prefix={topics.prefix}"
        with started(feed(backlog, sink, "envelope=debezium, slot='copy', publication='bench'")):
            yield from_topics(topics)


@contextmanager
def debezium_into_kafka(
    backlog: Backlog, broker: Broker, peer: Peer, tuning: str
) -> Iterator[Receive]:
    with (
        caught_up(backlog),
        broker.topics(backlog.tables) as topics,
        peer.running(backlog.postgres, topics.prefix, 0, f"{tuning}\nsnapshot.mode=no_data"),
    ):
        yield from_topics(topics)


def to_kafka(ticks: Ticks, broker: Broker) -> list[float]:
    with tidemark_into_kafka(ticks.backlog, broker) as receive:
        return observe(ticks, receive)


def debezium(ticks: Ticks, broker: Broker, peer: Peer) -> list[float]:
    with debezium_into_kafka(ticks.backlog, broker, peer, FOR_LATENCY) as receive:
        return observe(ticks, receive)


def bare_producer(ticks: Ticks, broker: Broker) -> list[float]:
    """No database is involved: a row's time starts as it is handed to librdkafka."""
    with broker.topics(["ticks"]) as topics:
        arguments = [broker.address, topics.partitions[0].topic, ticks.rate, ticks.count]
        receive = from_topics(topics)
        with subprocess.Popen([sys.executable, BARE_PRODUCER, *map(str, arguments)]):
            return collect(ticks, receive)
