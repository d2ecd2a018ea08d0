"""One table's delay while another is backfilled into a slow sink, and a hot row's large value."""

import argparse
import contextlib
import multiprocessing
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psycopg

from rig import wait_until
from rig.postgres import Postgres
from rig.store import Store

SINK_RATE = 50_000
TICK_RATE = 100
P99_MAX_MS = 250
RATIO_MIN = 0.8
WHOLE_SHARE_MIN = 0.99
SENT = re.compile(rb'"sent": (\d+)')


class SlowSink(ThreadingHTTPServer):
    """A webhook that takes SINK_RATE messages a second, over all its connections together."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.lock = threading.Lock()
        self.free_at = 0.0
        self.reset()

    def reset(self) -> None:
        self.backfilled, self.first, self.last = 0, 0.0, 0.0
        self.delays: list[float] = []
        self.whole, self.partial = 0, 0

    def take(self, body: bytes) -> None:
        with self.lock:
            # A receiver that has been idle has saved up no more than 5 ms.
            self.free_at = max(self.free_at, time.time() - 0.005)
            self.free_at += body.count(b'"after"') / SINK_RATE
            done = self.free_at
        time.sleep(max(0, done - time.time()))
        with self.lock:
            now = time.time()
            if count := body.count(b'"topic": "big"'):
                self.backfilled += count
                self.first, self.last = self.first or now, now
            if self.first:
                self.delays += [now * 1000 - int(sent) / 1000 for sent in SENT.findall(body)]
            self.whole += body.count(b'"body": ')
            self.partial += body.count(b'"unavailable": ')


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: SlowSink

    def do_POST(self) -> None:
        self.server.take(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def write(uri: str, statement: str) -> None:
    with psycopg.connect(uri, autocommit=True) as connection:
        start = time.monotonic()
        for number in range(sys.maxsize):
            time.sleep(max(0, start + number / TICK_RATE - time.monotonic()))
            connection.execute(statement.encode(), [time.time_ns() // 1000])


@contextlib.contextmanager
def writing(uri: str, statement: str) -> Iterator[None]:
    writer = multiprocessing.get_context("spawn").Process(target=write, args=[uri, statement])
    writer.start()
    try:
        yield
    finally:
        writer.kill()
        writer.join()


def execute(uri: str, *statements: str) -> None:
    with psycopg.connect(uri, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement.encode())


def backfill(uri: str, sink: SlowSink, rows: int, column: str) -> float:
    """Returns its rows a second."""
    sink.reset()
    execute(uri, f"ALTER TABLE big ADD {column} bool DEFAULT false")
    wait_until(lambda: sink.backfilled >= rows, "the backfill", 60 + 5 * rows / SINK_RATE, 0.2)
    return rows / (sink.last - sink.first)


def measure(name: str, server: Store, uri: str, sink: SlowSink, rows: int) -> bool:
    execute(
        uri,
        "CREATE TABLE big (id int PRIMARY KEY, n int, name text)",
        "CREATE TABLE ticks (sent bigint PRIMARY KEY)",
        *(
            f"INSERT INTO big SELECT i, i, 'row ' || i "
            f"FROM generate_series({first}, {min(first + 99_999, rows)}) i"
            for first in range(1, rows + 1, 100_000)
        ),
    )
    into = f"webhook-http://127.0.0.1:{sink.server_port}"
    server.sql(
        f"CREATE CHANGEFEED FOR big, ticks INTO '{into}' WITH initial_scan='no', resolved='1s'"
    )
    alone = backfill(uri, sink, rows, "alone")
    with writing(uri, "INSERT INTO ticks VALUES (%s)"):
        beside = backfill(uri, sink, rows, "beside")
    delays = sorted(sink.delays)
    p99 = delays[len(delays) * 99 // 100]
    print(
        f"{name}: a backfill of {rows:,} rows takes {alone:,.0f} a second alone, and {beside:,.0f} "
        f"beside {TICK_RATE} changes a second: {beside / alone:.2f} times (at least {RATIO_MIN})\n"
        f"  their delay is {delays[len(delays) // 2]:.0f} ms at the median, {p99:.0f} ms at p99 "
        f"(under {P99_MAX_MS}), and at most {delays[-1]:.0f} ms"
    )
    return p99 < P99_MAX_MS and beside / alone >= RATIO_MIN


def measure_hot_row(server: Store, uri: str, sink: SlowSink) -> bool:
    execute(
        uri,
        "CREATE TABLE hot (id int PRIMARY KEY, n bigint, body text)",
        "INSERT INTO hot SELECT 1, 0, string_agg(md5(i::text), '') FROM generate_series(1, 1000) i",
    )
    into = f"webhook-http://127.0.0.1:{sink.server_port}"
    server.sql(f"CREATE CHANGEFEED FOR hot INTO '{into}' WITH initial_scan='no'")
    sink.reset()
    # One update in 100 writes the value too.
    body = "CASE WHEN random() < 0.01 THEN reverse(body) ELSE body END"
    with writing(uri, f"UPDATE hot SET n = %s, body = {body}"):
        wait_until(lambda: sink.whole + sink.partial >= 2000, "the updates", 120, 0.2)
    share = sink.whole / (sink.whole + sink.partial)
    print(
        f"A row that is updated {TICK_RATE} times a second has its large value in {share:.2%} of "
        f"messages (at least {WHOLE_SHARE_MIN:.0%})"
    )
    return share >= WHOLE_SHARE_MIN


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench backfill", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows = parser.parse_args().rows
    with SlowSink() as sink, tempfile.TemporaryDirectory(prefix="tidemark-bench-") as directory:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        with Postgres() as postgres, Store(Path(directory), postgres.uri()) as server:
            met = [measure("PostgreSQL", server, postgres.uri(), sink, rows)]
            met.append(measure_hot_row(server, postgres.uri(), sink))
        with Store(Path(directory)) as server:
            met.append(measure("The store", server, server.uri, sink, rows))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
