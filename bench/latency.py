"""The time from a row's insert to its consumer, at a steady rate of small transactions."""

import os
import re
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from broker import Broker, Topics
from peer import FOR_LATENCY, Peer
from readers import PGOUTPUT, feed
from workloads import Backlog, execute, record

from rig.postgres import Postgres

RATE = 1000
WARMING_ROWS = 2 * RATE
TICK = """INSERT INTO ticks (sent)
    VALUES ('at=' || (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)"""
SENT = re.compile(rb"at=(\d{16})")

Receive = Callable[[], bytes]  # Waits a little for what has arrived.


def prepare(postgres: Postgres, rows: int) -> Backlog:
    execute(postgres, "CREATE TABLE ticks (id bigserial PRIMARY KEY, sent text)")
    return record(postgres, ["ticks"], WARMING_ROWS + rows, lambda: None)


def observe(ticks: Backlog, receive: Receive) -> list[float]:
    """Each row's milliseconds, in rising order, once the reader has warmed up."""
    execute(ticks.postgres, TICK)
    deadline = time.monotonic() + 60 + ticks.rows / RATE
    while not SENT.search(receive()) and time.monotonic() < deadline:
        pass
    delays: list[float] = []
    with tempfile.NamedTemporaryFile("w", prefix="tidemark-bench-") as script:
        print(TICK, file=script, flush=True)
        flags = [f"--file={script.name}", f"--rate={RATE}", f"--transactions={ticks.rows}", "-n"]
        command = [str(ticks.postgres.binaries / "pgbench"), *flags, ticks.postgres.uri()]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL):
            rest = b""
            while len(delays) < ticks.rows:
                if time.monotonic() > deadline:
                    sys.exit(f"only {len(delays)} of {ticks.rows} rows have arrived")
                *parts, rest = SENT.split(rest + receive())
                now = time.time_ns() / 1000
                delays += [(now - int(sent)) / 1000 for sent in parts[1::2]]
    return sorted(delays[WARMING_ROWS:])


@contextmanager
def caught_up(ticks: Backlog) -> Iterator[None]:
    execute(ticks.postgres, "SELECT pg_replication_slot_advance('origin', pg_current_wal_lsn())")
    with ticks.copy():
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
    topics.consumer.assign(topics.partitions)

    def receive() -> bytes:
        message = topics.consumer.poll(1)
        return b"" if message is None or message.error() else bytes(message.value())

    return receive


def recvlogical(ticks: Backlog) -> list[float]:
    command = [str(ticks.postgres.binaries / "pg_recvlogical"), "-d", ticks.postgres.uri()]
    command += ["--slot=copy", "--start", "--file=-", "--fsync-interval=0", *PGOUTPUT]
    with caught_up(ticks), started(command) as receive:
        return observe(ticks, receive)


def to_stdout(ticks: Backlog) -> list[float]:
    *command, statement = feed(ticks, "", "updated, slot='copy', publication='bench'")
    with caught_up(ticks), started([*command, statement.replace("INTO ''", "")]) as receive:
        return observe(ticks, receive)


def to_kafka(ticks: Backlog, broker: Broker) -> list[float]:
    with caught_up(ticks), broker.topics(ticks.tables) as topics:
        sink = f"kafka://{broker.address}?topic_prefix={topics.prefix}.public."
        with started(feed(ticks, sink, "updated, slot='copy', publication='bench'")):
            return observe(ticks, from_topics(topics))


def debezium(ticks: Backlog, broker: Broker, peer: Peer) -> list[float]:
    with (
        caught_up(ticks),
        broker.topics(ticks.tables) as topics,
        peer.running(ticks.postgres, topics.prefix, 0, f"{FOR_LATENCY}\nsnapshot.mode=no_data"),
    ):
        return observe(ticks, from_topics(topics))
