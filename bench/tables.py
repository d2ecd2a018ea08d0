"""A feed over thousands of tables: how soon it starts, and how it streams beside one table's."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from workloads import ROWS, TABLE

from rig import PROGRAM
from rig.postgres import Postgres

START_SECONDS_MAX = 30
MEGABYTES_MAX = 256
RATIO_MIN = 0.8
ROWS_PER_STATEMENT = 10
STATEMENTS_PER_TRANSACTION = 100
SINKS = {"null": "null://", "files": "file://{directory}/files"}


@dataclass
class Run:
    seconds: float
    megabytes: float
    rows: int


def create(postgres: Postgres, database: str, tables: int) -> None:
    with postgres.connect() as connection:
        connection.execute(f"CREATE DATABASE {database}")
    with postgres.connect(database) as connection:
        for number in range(tables):
            script = f"{TABLE}; {ROWS % (-ROWS_PER_STATEMENT, -1)}"
            connection.execute(script.replace("wide", f"t{number}"))
        connection.execute("CREATE PUBLICATION bench FOR ALL TABLES; ANALYZE")


def load(postgres: Postgres, database: str, tables: int, rows: int) -> int:
    """Statements go to the tables in turn. Returns a time after the last."""
    with postgres.connect(database) as connection:
        connection.execute(f"SELECT pg_create_logical_replication_slot('{database}', 'pgoutput')")
        statements = [
            (ROWS % (first, first + ROWS_PER_STATEMENT - 1)).replace("wide", f"t{turn % tables}")
            for turn, first in enumerate(range(0, rows, ROWS_PER_STATEMENT))
        ]
        for first in range(0, len(statements), STATEMENTS_PER_TRANSACTION):
            connection.execute(";".join(statements[first : first + STATEMENTS_PER_TRANSACTION]))
        ((nanos,),) = connection.execute(
            "SELECT (extract(epoch FROM clock_timestamp()) * 1e9)::bigint"
        )
        connection.execute("CHECKPOINT")
    return int(nanos)


def launch(
    postgres: Postgres, database: str, sink: str, options: str, directory: str
) -> subprocess.Popen[str]:
    uri = SINKS[sink].format(directory=directory)
    statement = f"CREATE CHANGEFEED FOR DATABASE {database} INTO '{uri}' WITH {options}"
    command = [str(PROGRAM), "run", postgres.uri(database), statement]
    return subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True)


def finish(feed: subprocess.Popen[str], since: float, directory: str) -> Run:
    log = feed.stderr.read() if feed.stderr else ""
    _, status, usage = os.wait4(feed.pid, 0)
    seconds = time.monotonic() - since
    if status != 0:
        sys.exit(log)
    rows = sum(path.read_bytes().count(b"\n") for path in Path(directory).rglob("*.ndjson"))
    rows += sum(int(line.split()[-2]) for line in log.splitlines() if "has discarded" in line)
    return Run(seconds, usage.ru_maxrss / 1024, rows)


def start(postgres: Postgres, database: str) -> Run:
    """Until the first resolved timestamp, so with the publication, the slot and the scan."""
    with tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory:
        since = time.monotonic()
        feed = launch(postgres, database, "files", "resolved='1s'", directory)
        while not any(Path(directory).glob("files/*/*.RESOLVED")):
            if feed.poll() is not None:
                sys.exit(feed.communicate()[1])
            time.sleep(0.25)
        feed.terminate()
        run = finish(feed, since, directory)
        drop = [str(PROGRAM), "drop", postgres.uri(database)]
        subprocess.run(drop, cwd=directory, check=True, capture_output=True)
    return run


def drain(postgres: Postgres, database: str, sink: str, end_nanos: int) -> Run:
    """From the feed's start to its exit, on a fresh copy of the slot."""
    options = f"updated, resolved, slot='copy', publication='bench', end_time='{end_nanos}'"
    with (
        postgres.connect(database) as connection,
        tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory,
    ):
        connection.execute(f"SELECT pg_copy_logical_replication_slot('{database}', 'copy')")
        feed = launch(postgres, database, sink, options, directory)
        next(line for line in feed.stderr or [] if "started feed" in line)
        run = finish(feed, time.monotonic(), directory)
        connection.execute(
            "SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots"
        )
        connection.execute("SELECT pg_drop_replication_slot('copy')")
    return run


def judge(is_met: bool, figure: str, target: str) -> bool:
    print(f"{figure}; the target of {target} is {'met' if is_met else 'MISSED'}")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench tables", description=__doc__)
    parser.add_argument("--tables", type=int, default=5000)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    counts = {"one": 1, "many": arguments.tables}
    runs: dict[tuple[str, str], list[Run]] = {(s, d): [] for s in SINKS for d in counts}
    # A slot passes by the log of every other database, so each has a server of its own.
    with Postgres(autovacuum="off") as for_one, Postgres(autovacuum="off") as for_many:
        servers = {"one": for_one, "many": for_many}
        print(f"creating {arguments.tables} tables, and loading two backlogs", file=sys.stderr)
        for name, count in counts.items():
            create(servers[name], name, count)
        started = start(for_many, "many")
        if started.rows != arguments.tables * ROWS_PER_STATEMENT:
            sys.exit(f"the scan delivered {started.rows} rows")
        ends = {name: load(servers[name], name, counts[name], arguments.rows) for name in counts}
        for _ in range(arguments.rounds):
            for (sink, name), done in runs.items():
                done.append(drain(servers[name], name, sink, ends[name]))
                if done[-1].rows != arguments.rows:
                    sys.exit(f"{sink} got {done[-1].rows} of {arguments.rows} rows")
    figure = f"{arguments.tables} tables are scanned and resolved in {started.seconds:.1f} s"
    verdicts = [judge(started.seconds <= START_SECONDS_MAX, figure, f"{START_SECONDS_MAX} s")]
    for sink in SINKS:
        one, many = (
            statistics.median(run.rows / run.seconds / 1000 for run in runs[sink, name])
            for name in counts
        )
        figure = f"{sink}: {many:.0f}k rows/s, {many / one:.2f} times one table's {one:.0f}k"
        verdicts.append(judge(many / one >= RATIO_MIN, figure, f"{RATIO_MIN} times"))
    megabytes = max(started.megabytes, *(run.megabytes for done in runs.values() for run in done))
    figure = f"{megabytes:.0f} MB at most"
    verdicts.append(judge(megabytes <= MEGABYTES_MAX, figure, f"{MEGABYTES_MAX} MB"))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
