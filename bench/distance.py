"""Feeds whose servers are 20 ms away, beside the same feeds with no delay."""

import argparse
import json
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import boto3  # type: ignore
import psycopg
import report
from feed_process import FeedProcess

from rig.delay import Delay
from rig.minio import KEY_ID, SECRET_KEY, Minio
from rig.postgres import Postgres

DELAY_SECONDS = 0.02
PATIENCE_SECONDS = 600
SAMPLES = 3  # Of checkpoints or commits, in each round.
WRITE_PAUSE_SECONDS = 0.25
BUCKET = "bench"
TABLE = """CREATE TABLE {0} (
    id bigint PRIMARY KEY, name text NOT NULL, price numeric(10, 2), created timestamptz)"""
FULL_TABLE = """CREATE TABLE {0} (
    id serial PRIMARY KEY, name text NOT NULL, price numeric(10, 2),
    created timestamptz DEFAULT now()); CREATE INDEX ON {0} (name)"""
INSERT = "INSERT INTO {0} VALUES ({1}, 'item {1}', 9.99, now())"
INDEXES = "SELECT count(*) FROM pg_index WHERE indisvalid AND indrelid::regclass::text ~ '^t[0-9]'"


def ask(connection: psycopg.Connection[Any], query: str) -> Any:
    """The first value, or None while there is no such table or row."""
    with suppress(psycopg.errors.UndefinedTable):
        return next(iter(connection.execute(query)), [None])[0]


def marker_nanos(marker: bytes) -> int:
    return int(json.loads(marker)["resolved"].partition(".")[0])


class Bench:
    """One run of a case, on servers of its own. Only the feed's connections are delayed."""

    def __init__(self, stack: ExitStack, tables: int, delay: float) -> None:
        self.stack = stack
        self.delay = delay
        self.tables = [f"t{number}" for number in range(tables)]
        self.rows = 0
        temporary = tempfile.TemporaryDirectory(prefix="tidemark-bench-")
        self.directory = Path(stack.enter_context(temporary))
        postgres = stack.enter_context(Postgres())
        self.source = stack.enter_context(postgres.connect())
        self._source_uri = self.far(postgres.port, postgres.uri())

    def far(self, port: int, uri: str) -> str:
        return self.stack.enter_context(Delay(port, self.delay)).reroute(uri)

    def create(self, table: str = TABLE) -> None:
        for name in self.tables:
            self.source.execute(table.format(name))
        self.insert(self.tables)

    def insert(self, tables: list[str]) -> int:
        """Gives each a row, in one transaction. Returns a time just before its commit."""
        inserts = (INSERT.format(name, self.rows + at) for at, name in enumerate(tables))
        with self.source.transaction():
            self.source.execute(";".join(inserts))
            nanos = time.time_ns()
        self.rows += len(tables)
        return nanos

    def bucket(self) -> tuple[Any, str]:
        """A client with no delay, and the feed's URI without its scheme."""
        minio = self.stack.enter_context(Minio())
        keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        lower = {name.lower(): value for name, value in keys.items()}
        client = boto3.client("s3", endpoint_url=minio.url, region_name="us-east-1", **lower)
        client.create_bucket(Bucket=BUCKET)
        query = urllib.parse.urlencode({"AWS_ENDPOINT": self.far(minio.port, minio.url), **keys})
        return client, f"{BUCKET}/feed?{query}"

    @contextmanager
    def running(self, sink: str, options: str = "") -> Iterator[None]:
        statement = f"CREATE CHANGEFEED FOR DATABASE postgres INTO '{sink}' {options}"
        with FeedProcess(self._source_uri, statement, self.directory) as self._process:
            yield

    def wait(self, condition: Callable[[], object], what: str, pause: float = 0.02) -> float:
        """Returns the seconds since the feed's start."""
        return self._process.wait(condition, what, PATIENCE_SECONDS, pause)

    def check(self, rows: int) -> None:
        if rows != self.rows:
            sys.exit(f"the sink has {rows} of {self.rows} rows")


def files(bench: Bench) -> list[float]:
    """Until the first marker; and after a restart, until one covers a change made meanwhile."""
    bench.create()
    output = bench.directory / "files"

    def run(nanos: int) -> float:
        def is_resolved() -> bool:
            last = max(output.glob("*/*.RESOLVED"), default=None)
            return last is not None and marker_nanos(last.read_bytes()) >= nanos

        with bench.running(f"file://{output}", "WITH resolved='1s'"):
            seconds = bench.wait(is_resolved, "a marker")
        texts = (path.read_bytes() for path in output.glob("*/*.ndjson"))
        bench.check(len({line for text in texts for line in text.splitlines()}))
        return seconds

    return [run(0), run(bench.insert(bench.tables[-1:]))]


def mirror(bench: Bench, is_full: bool = False) -> list[float]:
    """Until the target is resolved and has every row and index; and the same after a restart."""
    bench.create(FULL_TABLE if is_full else TABLE)
    postgres = bench.stack.enter_context(Postgres(fsync="on", wal_level="replica"))
    target = bench.stack.enter_context(postgres.connect())
    sink = bench.far(postgres.port, postgres.uri()) + ("?schema=full" if is_full else "")
    count = "SELECT " + " + ".join(f"(SELECT count(*) FROM {name})" for name in bench.tables)
    indexes = ask(bench.source, INDEXES)

    def run(nanos: int) -> float:
        def is_complete() -> bool:
            resolved = ask(target, f"SELECT resolved >= {nanos} FROM tidemark_mirror")
            return bool(resolved) and ask(target, INDEXES) == indexes

        with bench.running(sink):
            seconds = bench.wait(is_complete, "the mirror")
        bench.check(ask(target, count))
        return seconds

    return [run(0), run(bench.insert(bench.tables[-1:]))]


def s3(bench: Bench) -> list[float]:
    """The median time between markers, while every table keeps changing."""
    bench.create()
    client, address = bench.bucket()
    markers: list[dict[str, Any]] = []
    nanos = 0  # Of the last write.

    def objects(suffix: str, after: str = "") -> list[dict[str, Any]]:
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, StartAfter=after)
        entries = (entry for page in pages for entry in page.get("Contents", []))
        return [entry for entry in entries if entry["Key"].endswith(suffix)]

    def read(entry: dict[str, Any]) -> bytes:
        return bytes(client.get_object(Bucket=BUCKET, Key=entry["Key"])["Body"].read())

    def count_markers() -> int:
        markers.extend(objects(".RESOLVED", markers[-1]["Key"] if markers else ""))
        return len(markers)

    def write_and_count() -> int:
        nonlocal nanos
        # A listing is costly, so it comes once for several writes.
        for _ in range(8):
            nanos = bench.insert(bench.tables)
            time.sleep(WRITE_PAUSE_SECONDS)
        return count_markers()

    with bench.running(f"s3://{address}", "WITH resolved='1s'"):
        bench.wait(count_markers, "the first marker", 1)
        # The checkpoint that is under way may have few of the changes, so it is left out.
        first = write_and_count()
        bench.wait(lambda: write_and_count() > first + SAMPLES, "the markers")
        times = [marker["LastModified"] for marker in markers[first : first + SAMPLES + 1]]
        bench.wait(lambda: count_markers() and marker_nanos(read(markers[-1])) >= nanos, "all", 1)
    bench.check(len({line for entry in objects(".ndjson") for line in read(entry).splitlines()}))
    return [median((later - earlier).total_seconds() for earlier, later in pairwise(times))]


def iceberg(bench: Bench) -> list[float]:
    """The median time from a change of every table until the journal says that all show it."""
    bench.create()
    client, address = bench.bucket()

    def metadata(table: str) -> Any:
        def read(name: str) -> Any:
            return json.load(
                client.get_object(Bucket=BUCKET, Key=f"{table}metadata/{name}")["Body"]
            )

        return read(f"v{read('version-hint.text')}.metadata.json")

    def is_resolved(nanos: int) -> bool:
        listing = client.list_objects_v2(Bucket=BUCKET, Prefix="feed/tidemark/", Delimiter="/")
        with suppress(KeyError, client.exceptions.NoSuchKey):
            properties = metadata(listing["CommonPrefixes"][0]["Prefix"])["properties"]
            return int(properties["tidemark.resolved"].partition(".")[0]) >= nanos
        return False

    def count(name: str) -> int:
        return int(metadata(f"feed/public/{name}/")["snapshots"][-1]["summary"]["total-records"])

    # The default would add a wait of up to 30 seconds to each commit.
    with bench.running(f"iceberg-s3://{address}", "WITH min_checkpoint_frequency='100ms'"):
        times = [bench.wait(partial(is_resolved, 1), "the first commit", 0.1)]
        for _ in range(SAMPLES):
            nanos = bench.insert(bench.tables)
            times.append(bench.wait(partial(is_resolved, nanos), "a commit", 0.1))
    bench.check(sum(map(count, bench.tables)))
    return [median(later - earlier for earlier, later in pairwise(times))]


# For each case: what runs it, its tables, and its measures with their targets in seconds.
CASES: dict[str, tuple[Callable[[Bench], list[float]], int, dict[str, float | None]]] = {
    "files": (files, 1000, {"Files, first start": 8, "Files, restart": None}),
    "mirror": (mirror, 100, {"Mirror, first start": 5, "Mirror, restart": 3}),
    "full": (
        partial(mirror, is_full=True),
        100,
        {"`schema=full`, first start": None, "`schema=full`, restart": None},
    ),
    "s3": (s3, 200, {"S3, between checkpoints": 2}),
    "iceberg": (iceberg, 50, {"Iceberg, one commit": None}),
}


def compare(case: str, tables: int | None, rounds: int) -> Iterator[report.Verdict]:
    run, usual_tables, targets = CASES[case]
    tables = tables or usual_tables
    runs: dict[float, list[list[float]]] = {0: [], DELAY_SECONDS: []}
    for _ in range(rounds):
        for delay, done in runs.items():
            with ExitStack() as stack:
                done.append(run(Bench(stack, tables, delay)))
            figures = ", ".join(f"{seconds:.2f} s" for seconds in done[-1])
            print(f"{case} with {delay * 1000:.0f} ms each way: {figures}", file=sys.stderr)
    for at, (measure, most) in enumerate(targets.items()):
        near, far = (median(figures[at] for figures in done) for done in runs.values())
        yield report.Verdict(
            f"{measure}, {tables:,} tables",
            f"{far:.1f} s, and {near:.1f} s with no delay",
            f"At most {most} s" if most else "",
            most is None or far <= most,
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench distance", description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--tables", type=int, help="default: the case's own number")
    parser.add_argument("--rounds", type=int, default=1, help="whose median counts")
    arguments = parser.parse_args()
    cases = arguments.cases or list(CASES)
    if not set(cases) <= set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")
    verdicts = [v for case in cases for v in compare(case, arguments.tables, arguments.rounds)]
    judged = report.verdict_table([verdict for verdict in verdicts if verdict.target])
    others = [[verdict.measure, verdict.result] for verdict in verdicts if not verdict.target]
    print(*judged, *report.table(["With no target", "Result"], others), sep="\n\n")
    return 0 if all(verdict.is_met for verdict in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
