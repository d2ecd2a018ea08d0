"""Tidemark and PostgreSQL's own clients, each timed from its start to its exit."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from broker import Broker
from workloads import Backlog, execute

from rig import PROGRAM

PGOUTPUT = ["--option=proto_version=1", "--option=publication_names=bench"]


@dataclass
class Run:
    rows: int
    seconds: float
    cpu_seconds: float
    megabytes: float


def timed(command: list[str], count: Callable[[Path, str], int]) -> Run:
    """`count` finds the rows that were delivered, in the command's directory or in its output."""
    with tempfile.TemporaryDirectory(prefix="tidemark-bench-") as name:
        usage = Path(name) / "usage"
        command = [part.replace("{directory}", name) for part in command]
        timer = ["/usr/bin/time", "--format=%e %U %S %M", f"--output={usage}"]
        done = subprocess.run(timer + command, cwd=name, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)
        elapsed, user, system, kilobytes = map(float, usage.read_text().split())
        rows = count(Path(name), done.stdout + done.stderr)
    return Run(rows, elapsed, user + system, kilobytes / 1024)


def number_in(pattern: str) -> Callable[[Path, str], int]:
    return lambda _, output: int(re.findall(pattern, output)[0])


def feed(backlog: Backlog, sink: str, options: str) -> list[str]:
    statement = f"CREATE CHANGEFEED FOR {', '.join(backlog.tables)} INTO '{sink}' WITH {options}"
    return [str(PROGRAM), "run", backlog.postgres.uri(), statement]


def of_backlog(backlog: Backlog) -> str:
    return f"updated, slot='copy', publication='bench', end_time='{backlog.end_nanos}'"


def to_files(backlog: Backlog, rules: str = "", catch_up: str = "auto") -> Run:
    def count(directory: Path, _: str) -> int:
        return sum(path.read_bytes().count(b"\n") for path in directory.rglob("*.ndjson"))

    options = f"{of_backlog(backlog)}, resolved, catch_up='{catch_up}'{rules}"
    with backlog.copy():
        return timed(feed(backlog, "file://{directory}/files", options), count)


def into_kafka(backlog: Backlog, broker: Broker, options: str) -> Run:
    with broker.topics(backlog.tables) as topics:
        sink = f"kafka://{broker.address}?topic_prefix={topics.prefix}"
        return timed(
            feed(backlog, sink, f"envelope=debezium, {options}"), lambda *_: topics.count()
        )


def to_kafka(backlog: Backlog, broker: Broker, is_avro: bool = False) -> Run:
    avro = f", format=avro, confluent_schema_registry='{broker.registry.url}'" if is_avro else ""
    with backlog.copy():
        return into_kafka(backlog, broker, of_backlog(backlog).removeprefix("updated, ") + avro)


def scan_to_kafka(backlog: Backlog, broker: Broker) -> Run:
    return into_kafka(backlog, broker, "initial_scan='only'")


def scan_to_null(backlog: Backlog, rules: str = "") -> Run:
    command = feed(backlog, "null://", f"initial_scan='only'{rules}")
    return timed(command, number_in(r"discarded (\d+)"))


def copy_out(backlog: Backlog) -> Run:
    statement = f"\\copy {backlog.tables[0]} TO '/dev/null'"
    command = [str(backlog.postgres.binaries / "psql"), backlog.postgres.uri(), "-Xc", statement]
    return timed(command, number_in(r"COPY (\d+)"))


def receiver(backlog: Backlog, file: str) -> list[str]:
    postgres = backlog.postgres
    command = [str(postgres.binaries / "pg_recvlogical"), f"--dbname={postgres.uri()}"]
    return [*command, "--slot=copy", "--start", f"--endpos={backlog.end_lsn}", f"--file={file}"]


def recvlogical(backlog: Backlog, options: list[str], change: bytes) -> Run:
    return timed(
        receiver(backlog, "changes") + options,
        lambda directory, _: len(re.findall(change, (directory / "changes").read_bytes())),
    )


def pgoutput_to_null(backlog: Backlog) -> Run:
    """Its rows cannot be counted, but it exits only at the backlog's end."""
    with backlog.copy():
        return timed([*receiver(backlog, "/dev/null"), "-F0", *PGOUTPUT], lambda *_: backlog.rows)


def pgoutput(backlog: Backlog) -> Run:
    with backlog.postgres.connect() as connection:
        oids = connection.execute("SELECT prrelid::int FROM pg_publication_rel").fetchall()
    tables = b"|".join(re.escape(oid.to_bytes(4)) for (oid,) in oids)
    with backlog.copy():
        return recvlogical(backlog, PGOUTPUT, b"\n[IU](?:" + tables + b")N")


def wal2json(backlog: Backlog) -> Run:
    with backlog.copy():
        execute(
            backlog.postgres,
            "SELECT pg_drop_replication_slot('copy')",
            "SELECT pg_copy_logical_replication_slot('origin', 'copy', false, 'wal2json')",
        )
        return recvlogical(backlog, ["--option=format-version=2"], rb'\n{"action":"[IU]"')
