"""Tidemark beside pg_recvlogical, COPY and Debezium, in turn and on the same data."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import cached_property, partial

import latency
import readers
import report
import steady
import workloads
from broker import Broker
from peer import FOR_THROUGHPUT, Peer
from readers import Run
from report import Samples
from workloads import Backlog

from rig.kafka import Kafka
from rig.postgres import Postgres
from rig.registry import Registry

PARTS = ["wide", "short", "small", "documents", "scan", "growth", "latency", "steady"]
Contenders = dict[str, Callable[[Backlog], Run]]


def server() -> Postgres:
    postgres = Postgres(autovacuum="off")
    # Later minor versions load only the plugins that this lists.
    if b"output_plugin_libraries" in (postgres.binaries / "postgres").read_bytes():
        postgres.settings["output_plugin_libraries"] = "pgoutput, wal2json"
    return postgres


class Session(ExitStack):
    def __init__(self, rounds: int, only: str) -> None:
        super().__init__()
        self.rounds = rounds
        self.only = only
        self.samples: Samples = {}

    @cached_property
    def broker(self) -> Broker:
        kafka = self.enter_context(Kafka(java=["java", "-Xmx1G"], settings={"num.partitions": 3}))
        return Broker(kafka, self.enter_context(Registry()))

    def note(self, name: str, **figures: float) -> None:
        print(
            f"{name}:", *(f"{key}={value:.2f}" for key, value in figures.items()), file=sys.stderr
        )
        for key, value in figures.items():
            self.samples.setdefault(name, {}).setdefault(key, []).append(value)

    def in_turn(self, part: str, backlog: Backlog, contenders: Contenders) -> None:
        """Those that use Kafka first have a run that does not count, to warm it and Debezium up."""
        for turn in range(self.rounds + 1):
            for name, read in contenders.items():
                if self.only not in name or (turn == 0 and "Kafka" not in name):
                    continue
                os.sync()  # Or it would pay for the writes of the run before it.
                run = read(backlog)
                if run.rows != backlog.rows:
                    sys.exit(f"{name} delivered {run.rows} of {backlog.rows} rows")
                if turn > 0:
                    self.note(
                        f"{part}/{name}",
                        rate=run.rows / run.seconds,
                        seconds=run.seconds,
                        cpu=run.cpu_seconds / run.rows * 1e6,
                        memory=run.megabytes,
                    )

    def backlog(self, part: str, load: Callable[[Postgres], Backlog]) -> None:
        # Avro has its own, since a heap that has grown stays so.
        with server() as postgres, Peer(self.broker) as peer, Peer(self.broker) as avro_peer:
            contenders: Contenders = {
                "pg_recvlogical, pgoutput": readers.pgoutput,
                "Tidemark to files": readers.to_files,
                "Tidemark to files, stream only": partial(readers.to_files, catch_up="stream"),
                "Debezium to Kafka": peer.drain,
                "Tidemark to Kafka": partial(readers.to_kafka, broker=self.broker),
            }
            if part == "wide":
                contenders = {"pg_recvlogical, wal2json": readers.wal2json} | contenders
                contenders["Debezium to Kafka, Avro"] = partial(avro_peer.drain, is_avro=True)
                contenders["Tidemark to Kafka, Avro"] = partial(
                    readers.to_kafka, broker=self.broker, is_avro=True
                )
            self.in_turn(part, load(postgres), contenders)

    def short(self, rows: int) -> None:
        with server() as postgres:
            contenders: Contenders = {
                "pg_recvlogical to /dev/null": readers.pgoutput_to_null,
                "Tidemark to files": readers.to_files,
            }
            self.in_turn("short", workloads.wide(postgres, rows), contenders)

    def scan(self, rows: int) -> None:
        with server() as postgres, Peer(self.broker) as peer:
            contenders: Contenders = {
                "COPY TO STDOUT": readers.copy_out,
                "Tidemark to null://": readers.scan_to_null,
                "Debezium to Kafka": peer.scan,
                "Tidemark to Kafka": partial(readers.scan_to_kafka, broker=self.broker),
            }
            self.in_turn("scan", workloads.wide(postgres, rows), contenders)

    def growth(self, rows: int) -> None:
        with server() as first, server() as second:
            backlogs = {
                "once": workloads.wide(first, rows),
                "ten times": workloads.wide(second, 10 * rows),
            }
            rounds, self.rounds = self.rounds, 1
            for _ in range(rounds):
                for name, backlog in backlogs.items():
                    self.in_turn("growth", backlog, {name: readers.to_files})
            self.rounds = rounds

    def take_turns(self, part: str, contenders: dict[str, Callable[[], dict[str, float]]]) -> None:
        """As in_turn, for those that make their own load."""
        for turn in range(self.rounds + 1):
            for name, measure in contenders.items():
                if self.only in name and (turn > 0 or "Kafka" in name):
                    os.sync()
                    figures = measure()
                    if turn > 0:
                        self.note(f"{part}/{name}", **figures)

    def latency(self, seconds: int) -> None:
        with server() as postgres, Peer(self.broker) as peer:
            backlog = latency.prepare(postgres)
            slow, fast = (latency.Ticks(backlog, rate, seconds) for rate in [1000, 10_000])
            contenders: dict[str, Callable[[], list[float]]] = {
                "pg_recvlogical": partial(latency.recvlogical, slow),
                "Tidemark to stdout": partial(latency.to_stdout, slow),
                "pg_recvlogical, at 10,000": partial(latency.recvlogical, fast),
                "Tidemark to stdout, at 10,000": partial(latency.to_stdout, fast),
                "A bare producer to Kafka": partial(latency.bare_producer, slow, self.broker),
                "Debezium to Kafka": partial(latency.debezium, slow, self.broker, peer),
                "Tidemark to Kafka": partial(latency.to_kafka, slow, self.broker),
            }
            for _ in range(3 if "Kafka" in self.only or not self.only else 0):
                latency.to_kafka(fast, self.broker)  # Until the broker has compiled this path.

            def measure(name: str) -> dict[str, float]:
                return latency.percentiles(contenders[name]())

            self.take_turns("latency", {name: partial(measure, name) for name in contenders})

    def steady(self, seconds: int) -> None:
        with server() as postgres, Peer(self.broker) as peer:
            ticks = steady.prepare(postgres, seconds)
            ends = ticks.backlog, self.broker
            contenders: dict[str, Callable[[], dict[str, float]]] = {
                "No feed": lambda: steady.run(ticks, nullcontext()),
                "Debezium to Kafka": lambda: steady.run(
                    ticks, latency.debezium_into_kafka(*ends, peer, FOR_THROUGHPUT)
                ),
                "Tidemark to Kafka": lambda: steady.run(ticks, latency.tidemark_into_kafka(*ends)),
            }
            self.take_turns("steady", contenders)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench postgres", description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="runs the readers that have this in their names")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the other sizes follow it")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--docs", action="store_true", help="rewrites the page's tables and chart")
    arguments = parser.parse_args()
    rows = arguments.rows
    with Session(arguments.rounds, arguments.only) as session:
        parts: dict[str, Callable[[], None]] = {
            "wide": lambda: session.backlog("wide", partial(workloads.wide, rows=rows)),
            "short": lambda: session.short(rows * 3 // 5),
            "small": lambda: session.backlog("small", partial(workloads.small, rows=rows * 2 // 5)),
            "documents": lambda: session.backlog(
                "documents", partial(workloads.documents, rows=rows // 50)
            ),
            "scan": lambda: session.scan(rows),
            "growth": lambda: session.growth(rows // 2),
            "latency": lambda: session.latency(max(rows // 125_000, 1)),
            "steady": lambda: session.steady(max(rows // 100_000, 1)),
        }
        for part in arguments.parts:
            parts[part]()
    print(report.tables(session.samples))
    if arguments.docs:
        report.rewrite_docs(session.samples)
    return 0 if all(verdict.is_met for verdict in report.judge(session.samples)) else 1


if __name__ == "__main__":
    sys.exit(main())
