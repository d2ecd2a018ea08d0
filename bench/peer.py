"""Debezium, with a Kafka producer, in a virtual machine that stays warm between runs."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from broker import Broker
from readers import Run
from workloads import Backlog

from rig import ROOT
from rig.java import fetched
from rig.postgres import Postgres

# Kafka Connect's own.
JAVA = ["java", "-Xms256M", "-Xmx2G", "-server", "-XX:+UseG1GC", "-XX:MaxInlineLevel=15"]
COMMON = """
    publication.name=bench
    publication.autocreate.mode=disabled
    producer.acks=all
    producer.enable.idempotence=true
"""
FOR_THROUGHPUT = """
    max.batch.size=8192
    max.queue.size=32768
    max.queue.size.in.bytes=268435456
    poll.interval.ms=10
    snapshot.fetch.size=10240
    producer.batch.size=500000
    producer.linger.ms=5
"""
FOR_LATENCY = """
    poll.interval.ms=1
    producer.linger.ms=0
"""


def connector_properties(port: int, database: str, slot: str, prefix: str) -> str:
    return f"""
        name=peer
        connector.class=io.debezium.connector.postgresql.PostgresConnector
        offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore
        converter.schemas.enable=false
        message.prefix.exclude.list=tidemark
        plugin.name=pgoutput
        slot.name={slot}
        database.hostname=127.0.0.1
        database.port={port}
        database.user=postgres
        database.dbname={database}
        topic.prefix={prefix}
    """


class Peer:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker

    def __enter__(self) -> "Peer":
        self._directory = tempfile.TemporaryDirectory(prefix="tidemark-bench-")
        self._log = Path(self._directory.name) / "log"
        jars = f"{fetched('debezium')}/*:{fetched('converter')}/*"
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*JAVA, quiet, "-cp", jars, str(ROOT / "tools/debezium/Forward.java")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.wait()
        self._directory.cleanup()

    @contextmanager
    def running(self, postgres: Postgres, prefix: str, records: int, more: str) -> Iterator[None]:
        path = Path(self._directory.name) / "properties"
        path.write_text(f"""
            {connector_properties(postgres.port, "postgres", "copy", prefix)}
            {COMMON}
            producer.bootstrap.servers={self._broker.address}
            bench.records={records}
            {more}
        """)
        print(path, file=self._process.stdin, flush=True)
        yield
        print("stop", file=self._process.stdin, flush=True)
        self._answer()

    def drain(self, backlog: Backlog, is_avro: bool = False) -> Run:
        registry = f"http://127.0.0.1:{self._broker.registry.port}/apis/registry/v2"
        avro = f"""
            converter.apicurio.registry.url={registry}
            converter.apicurio.registry.auto-register=true
            converter.apicurio.registry.find-latest=true
            converter.apicurio.registry.headers.enabled=false
        """
        return self._measure(backlog, "no_data", avro if is_avro else "")

    def scan(self, backlog: Backlog) -> Run:
        return self._measure(backlog, "initial_only", "")

    def _measure(self, backlog: Backlog, snapshot: str, more: str) -> Run:
        settings = f"{FOR_THROUGHPUT}\nsnapshot.mode={snapshot}\n{more}"
        status = Path(f"/proc/{self._process.pid}")
        (status / "clear_refs").write_text("5")  # Resets the peak of its memory.
        with (
            backlog.copy() if snapshot == "no_data" else nullcontext(),
            self._broker.topics(backlog.tables) as topics,
            self.running(backlog.postgres, topics.prefix, backlog.rows, settings),
        ):
            seconds, cpu_seconds = map(float, self._answer().split())
            kilobytes = int(re.findall(r"VmHWM:\s*(\d+)", (status / "status").read_text())[0])
            return Run(topics.count(), seconds, cpu_seconds, kilobytes / 1024)

    def _answer(self) -> str:
        line = self._process.stdout.readline() if self._process.stdout else ""
        return line or sys.exit(f"Debezium has failed: {self._log.read_text()[-3000:]}")
