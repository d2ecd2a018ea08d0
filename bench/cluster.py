"""Three workers on three etcd members: how soon work moves, and what feeds cost etcd."""

import argparse
import contextlib
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from rig import wait_until
from rig.etcd import Etcd
from rig.postgres import Postgres
from rig.store import Store

WORKERS = 3
FAILOVER_SECONDS_MAX = 15
FEED_COUNTS = [10, 100]
FEED = "CREATE CHANGEFEED FOR t INTO 'null://' WITH resolved='{}'"


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def busy_seconds() -> float:
    """Of all cores, less idle time and waits for the disk."""
    user, nice, system, _, _, *rest = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + sum(rest)) / os.sysconf("SC_CLK_TCK")


def poll(condition: Callable[[], bool], what: str) -> None:
    """Seldom, since a listing takes CPU time from the feeds."""
    wait_until(condition, what, pause=0.25)


def await_checkpoints(worker: Store, after: float) -> None:
    """Until every feed has saved a checkpoint later than that time."""
    behind = f"coalesce(high_water_timestamp, 0) < {int(after * 1e9)}"
    query = f"SELECT count(*) FROM [SHOW CHANGEFEED JOBS] WHERE status = 'running' AND {behind}"
    poll(lambda: int(worker.value(query)) == 0, "the feeds to move")


def await_spread(worker: Store, feeds: int) -> None:
    def is_even() -> bool:
        loads = [len(units) for (units,) in worker.sql("SELECT running FROM [SHOW WORKERS]")]
        return len(loads) == WORKERS and sum(loads) == feeds and max(loads) - min(loads) <= 1

    poll(is_even, "an even spread")
    await_checkpoints(worker, time.time())


def fail_over(workers: list[Store], number: signal.Signals, feeds: int) -> float:
    """From the signal until each of its feeds has a checkpoint from after the worker's end."""
    victim, witness = workers[-1], workers[0]
    start = time.monotonic()
    victim.stop(number)
    await_checkpoints(witness, time.time())
    seconds = time.monotonic() - start
    victim.start()
    await_spread(witness, feeds)
    return seconds


def measure_load(etcd: Etcd, workers: list[Store], feeds: int, seconds: float) -> None:
    def counters() -> list[float]:
        return [
            etcd.metric("etcd_server_proposals_committed_total"),
            etcd.metric("etcd_mvcc_db_total_size_in_use_in_bytes") / 1024,
            sum(cpu_seconds(process.pid) for process in etcd.processes.values()) * 100,
            sum(cpu_seconds(worker.process.pid) for worker in workers) * 100,
            busy_seconds() * 100,
        ]

    before = counters()
    time.sleep(seconds)
    writes, kilobytes, etcd_cpu, own_cpu, all_cpu = (
        (now - then) / seconds for now, then in zip(counters(), before, strict=True)
    )
    print(
        f"{feeds} feeds: {writes:.0f} etcd writes/s, {kilobytes:.0f} KB/s of history; "
        f"{etcd_cpu:.0f}% of a core in etcd, {own_cpu:.0f}% in the workers, "
        f"{all_cpu - etcd_cpu - own_cpu:.0f}% in PostgreSQL and all else"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of each kind of failover")
    parser.add_argument("--seconds", type=float, default=20, help="of each count of feeds")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        etcd = stack.enter_context(Etcd(3))
        room = 2 * max(FEED_COUNTS)
        postgres = stack.enter_context(
            Postgres(max_replication_slots=room, max_wal_senders=room, max_connections=2 * room)
        )
        with postgres.connect() as connection:
            connection.execute("CREATE TABLE t (k int PRIMARY KEY)")
        flags = [postgres.uri(), f"--cluster={etcd.uri('bench')}"]
        workers = [stack.enter_context(Store(directory, *flags)) for _ in range(WORKERS)]

        feeds, slowest = 0, 0.0
        for count in FEED_COUNTS:
            workers[0].sql(*[FEED.format("1s")] * (count - feeds))
            feeds = count
            await_spread(workers[0], feeds)
            measure_load(etcd, workers, feeds, arguments.seconds)
            for number in [signal.SIGKILL, signal.SIGTERM]:
                times = [fail_over(workers, number, feeds) for _ in range(arguments.rounds)]
                slowest = max(slowest, *times)
                print(
                    f"{feeds} feeds: all deliver again {statistics.median(times):.1f} s after "
                    f"{number.name} ({min(times):.1f} to {max(times):.1f})"
                )
    print(f"slowest failover: {slowest:.1f} s; target: {FAILOVER_SECONDS_MAX} s")
    return 0 if slowest <= FAILOVER_SECONDS_MAX else 1


if __name__ == "__main__":
    sys.exit(main())
