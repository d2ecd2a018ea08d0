"""Parquet and Iceberg beside COPY and pg_recvlogical, and reads of a table after many commits."""

import argparse
import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any, get_args

import readers
import report
import workloads
from feed_process import FeedProcess
from readers import Run
from report import Verdict
from workloads import ROWS_PER_TRANSACTION, Backlog, execute

from rig import PROGRAM
from rig.lake import Reader, Readers, Table
from rig.postgres import Postgres

PARTS = ["scan", "backlog", "reads"]
ROWS_PER_LOAD = 100_000
ROWS_PER_COMMIT = 300
UPDATE = "UPDATE wide SET quantity = quantity + 1 WHERE id = ANY ('{{{}}}')"
DIGEST = "SELECT count(*), sum(id), sum(quantity), sum(id * quantity) FROM wide"
# Random updates would otherwise log a whole page each, which would be most of the backlog.
SETTINGS: dict[str, Any] = {
    "autovacuum": "off",
    "full_page_writes": "off",
    "max_wal_size": "4GB",
    "shared_buffers": "1GB",
    "maintenance_work_mem": "512MB",
}


def note(text: str) -> None:
    print(text, file=sys.stderr)


def side_by_side(postgres: Postgres, statements: list[str]) -> None:
    """One connection runs the even ones, and another the odd."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda first: execute(postgres, *statements[first::2]), [0, 1]))


def update(ids: range, count: int) -> str:
    return UPDATE.format(",".join(map(str, random.sample(ids, count))))


class Feed:
    """A feed of the table `wide` into Iceberg, which may be stopped and started again."""

    def __init__(self, postgres: Postgres, directory: Path) -> None:
        directory.mkdir()
        self.table = Table.at(directory / "lake/public/wide")
        self._postgres = postgres
        self._directory = directory
        self._metadata = Path(self.table.directory) / "metadata"
        self._version = ""
        self._snapshots: list[dict[str, Any]] = []

    @contextmanager
    def running(self, frequency: str | None = None) -> Iterator[None]:
        statement = f"CREATE CHANGEFEED FOR wide INTO 'iceberg-file://{self._directory}/lake'"
        if frequency:
            statement += f" WITH min_checkpoint_frequency='{frequency}'"
        os.sync()  # Or it would pay for the writes of the run before it.
        with FeedProcess(self._postgres.uri(), statement, self._directory) as self._process:
            yield

    def drop(self) -> None:
        command = [str(PROGRAM), "drop", self._postgres.uri()]
        subprocess.run(command, cwd=self._directory, check=True, capture_output=True)
        shutil.rmtree(self._directory)

    def version(self) -> str:
        with suppress(FileNotFoundError):
            return (self._metadata / "version-hint.text").read_text()
        return ""

    def commits(self) -> list[dict[str, Any]]:
        """The snapshots that are not compactions, oldest first."""
        if (version := self.version()) != self._version:
            metadata = json.loads((self._metadata / f"v{version}.metadata.json").read_bytes())
            self._version, self._snapshots = version, metadata.get("snapshots", [])
        return [each for each in self._snapshots if each["summary"]["operation"] != "replace"]

    def wait(self, condition: Callable[[], object], what: str) -> float:
        """Returns the seconds since the feed's start."""
        return self._process.wait(condition, what, 900, 0.005)

    def wait_for_version_after(self, version: str) -> None:
        self.wait(lambda: self.version() != version, "a commit")

    def measure(self, rows: int, nanos: int = 0) -> Run:
        """From the feed's start until the table has a snapshot that is resolved up to `nanos`."""

        def is_shown() -> bool:
            times = (each["summary"]["tidemark.resolved"] for each in self.commits())
            return any(int(resolved.partition(".")[0]) >= nanos for resolved in times)

        seconds = self.wait(is_shown, "the snapshot")
        process = Path(f"/proc/{self._process.pid}")
        ticks = sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
        return Run(rows, seconds, ticks / os.sysconf("SC_CLK_TCK"), self.megabytes())

    def megabytes(self) -> float:
        """The peak since the feed's start."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


class Bench:
    """Its parts share one table, and one feed of it."""

    def __init__(self, postgres: Postgres, lake: Readers, directory: Path, rows: int) -> None:
        self.postgres = postgres
        self.lake = lake
        self.directory = directory
        self.rows = rows
        self.verdicts: list[Verdict] = []
        self._feed: Feed | None = None

    def load(self) -> None:
        note(f"loading {self.rows:,} rows")
        execute(self.postgres, workloads.TABLE.replace(" PRIMARY KEY", ""))
        firsts = range(0, self.rows, ROWS_PER_LOAD)
        inserts = [workloads.ROWS % (n + 1, min(n + ROWS_PER_LOAD, self.rows)) for n in firsts]
        side_by_side(self.postgres, inserts)
        key = "ALTER TABLE wide ADD PRIMARY KEY (id)"
        execute(self.postgres, key, "VACUUM ANALYZE", "CHECKPOINT")

    def feed(self) -> Feed:
        """It is stopped, and its table equals the source's."""
        if not self._feed:
            self._feed, _ = self.copy("feed")
        return self._feed

    def copy(self, name: str) -> tuple[Feed, Run]:
        feed = Feed(self.postgres, self.directory / name)
        with feed.running():
            run = feed.measure(self.rows)
        self.show("scan into Iceberg", run)
        self.check(feed)
        return feed, run

    def digest(self) -> list[tuple[Any, ...]]:
        with self.postgres.connect() as connection:
            return connection.execute(DIGEST).fetchall()

    def check(self, feed: Feed) -> None:
        found, wanted = self.lake.sql(DIGEST, wide=feed.table), self.digest()
        if found != wanted:
            sys.exit(f"the Iceberg table has {found}, and the source has {wanted}")

    def show(self, name: str, run: Run, rows: int | None = None) -> float:
        """Returns its seconds."""
        if run.rows != (rows or self.rows):
            sys.exit(f"{name} delivered {run.rows} of {rows or self.rows} rows")
        note(
            f"{name}: {run.seconds:.2f} s, {run.rows / run.seconds / 1000:,.0f}k rows/s, "
            f"{run.cpu_seconds:.2f} s of CPU, {run.megabytes:.0f} MB"
        )
        return run.seconds

    def judge(
        self,
        measure: str,
        value: float,
        least: float = 0,
        most: float = math.inf,
        unit: str = "times",
    ) -> None:
        target = f"At least {least}" if least else f"At most {most}"
        result = f"{value:.{2 if unit == 'times' else 0}f} {unit}"
        self.verdicts.append(Verdict(measure, result, target, least <= value <= most))

    def scan(self, rounds: int) -> None:
        def count(directory: Path, _: str) -> int:
            return int(self.lake.sql(f"SELECT count(*) FROM '{directory}/**/*.parquet'")[0][0])

        whole = Backlog(self.postgres, ["wide"], self.rows, "", 0)
        options = "format=parquet, initial_scan='only'"
        command = readers.feed(whole, "file://{directory}/files", options)
        peer, parquet, iceberg = [], [], []
        for _ in range(rounds):
            if self._feed:
                self._feed.drop()
            os.sync()
            peer.append(self.show("COPY TO STDOUT", readers.copy_out(whole)))
            parquet.append(self.show("scan into Parquet", readers.timed(command, count)))
            self._feed, run = self.copy("feed")
            iceberg.append(run.seconds)
        self.judge("Scan into Parquet, beside `COPY`", median(peer) / median(parquet), least=0.8)
        self.judge("Scan into Iceberg, beside `COPY`", median(peer) / median(iceberg), least=0.5)

    def backlog(self, updates: int, frequency: str | None) -> None:
        feed = self.feed()
        note(f"writing {updates:,} updates")
        # Each connection has its own half of the keys, so that they cannot deadlock.
        halves = [range(first, self.rows + 1, 2) for first in (1, 2)]
        *most, last = (
            update(halves[number % 2], min(ROWS_PER_TRANSACTION, updates - done))
            for number, done in enumerate(range(0, updates, ROWS_PER_TRANSACTION))
        )
        before_last = 0

        def write() -> None:
            nonlocal before_last
            side_by_side(self.postgres, most)
            before_last = time.time_ns()
            execute(self.postgres, last)

        backlog = workloads.record(self.postgres, ["wide"], updates, write)
        os.sync()
        peer = self.show("pg_recvlogical", readers.pgoutput(backlog), updates)
        execute(self.postgres, "SELECT pg_drop_replication_slot('origin')")
        earlier = len(feed.commits())
        with feed.running(frequency):
            run = feed.measure(updates, before_last)
        ours = self.show("backlog into Iceberg", run, updates)
        note(f"commits for the backlog: {len(feed.commits()) - earlier}")
        self.check(feed)
        self.judge("Backlog into Iceberg, beside `pg_recvlogical`", peer / ours, least=1)
        self.judge("Peak memory for that backlog", run.megabytes, most=512, unit="MB")

    def commit_often(self, feed: Feed, commits: int) -> None:
        note(f"making {commits:,} commits")
        earlier = len(feed.commits())
        with feed.running("10ms"), self.postgres.connect() as connection:
            # The metadata is parsed while the feed works on the next transaction.
            while True:
                version = feed.version()
                connection.execute(update(range(1, self.rows + 1), ROWS_PER_COMMIT))
                if len(feed.commits()) + 1 >= earlier + commits:
                    break
                feed.wait_for_version_after(version)
            wanted = self.digest()
            feed.wait(lambda: self.lake.sql(DIGEST, wide=feed.table) == wanted, "the source's rows")
            megabytes = feed.megabytes()
        millis = [each["timestamp-ms"] for each in feed.commits()[earlier:]]
        span = min(100, len(millis) // 2)
        first, last = (millis[span] - millis[0]) / span, (millis[-1] - millis[-1 - span]) / span
        note(
            f"{len(millis):,} commits, {megabytes:.0f} MB: one every {first:.0f} ms "
            f"in the first {span}, and every {last:.0f} ms in the last {span}"
        )

    def reads(self, commits: int, tries: int) -> None:
        worn = self.feed()
        self.commit_often(worn, commits)
        tables = {"worn": worn.table, "fresh": self.copy("fresh")[0].table}
        for name, table in tables.items():
            kinds = [file["content"] for file in self.lake.files(table)]
            data, manifests = kinds.count("data"), len(self.lake.manifests(table))
            deletes = len(kinds) - data
            note(f"{name}: {data} data files, {deletes} delete files, {manifests} manifests")
        os.sync()
        for reader in get_args(Reader):
            best = dict.fromkeys(tables, math.inf)
            for _ in range(tries):
                for name, table in tables.items():
                    seconds, rows = self.lake.time_read(table, reader)
                    if rows != self.rows:
                        sys.exit(f"{reader} read {rows} of the {name} table's {self.rows} rows")
                    best[name] = min(best[name], seconds)
            note(f"{reader}: worn {best['worn']:.3f} s, fresh {best['fresh']:.3f} s")
            # pyiceberg pays for each row of a file that has any delete, which no upkeep changes.
            if reader == "duckdb":
                measure = f"Time of {reader} after {commits:,} commits, beside a fresh copy"
                self.judge(measure, best["worn"] / best["fresh"], most=2)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench lake", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--updates", type=int, help="default: a fifth of the rows")
    parser.add_argument("--commits", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=1, help="of the scans, whose median counts")
    parser.add_argument("--tries", type=int, default=3, help="of each read, whose best counts")
    parser.add_argument(
        "--frequency",
        help="min_checkpoint_frequency for the backlog, whose time includes the wait for a commit",
    )
    arguments = parser.parse_args()
    parts, rows = arguments.parts or PARTS, arguments.rows
    if not set(parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if rows < 2 * ROWS_PER_TRANSACTION or arguments.commits < 2:
        parser.error(f"it takes at least {2 * ROWS_PER_TRANSACTION} rows and 2 commits")
    random.seed(0)
    with (
        Readers() as lake,
        Postgres(**SETTINGS) as postgres,
        tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory,
    ):
        bench = Bench(postgres, lake, Path(directory), rows)
        bench.load()
        if "scan" in parts:
            bench.scan(arguments.rounds)
        if "backlog" in parts:
            bench.backlog(arguments.updates or rows // 5, arguments.frequency)
        if "reads" in parts:
            bench.reads(arguments.commits, arguments.tries)
    print(*report.verdict_table(bench.verdicts))
    return 0 if all(verdict.is_met for verdict in bench.verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
