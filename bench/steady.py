"""What a feed costs an application that runs at full speed, and how far behind it stays."""

import re
import subprocess
from contextlib import AbstractContextManager

import latency
from latency import Receive, Ticks
from workloads import pgbench_tables

from rig.postgres import Postgres

CLIENTS = 4
TICKS_A_SECOND = 50


def prepare(postgres: Postgres, seconds: int) -> Ticks:
    return Ticks(latency.prepare(postgres, pgbench_tables(postgres)), TICKS_A_SECOND, seconds)


def run(ticks: Ticks, reader: AbstractContextManager[Receive | None]) -> dict[str, float]:
    """The ticks go through the same feed as pgbench's tables, so their delay is its lag."""
    postgres = ticks.backlog.postgres
    flags = [f"--client={CLIENTS}", f"--time={ticks.count // ticks.rate}", "-Mprepared", "-n"]
    command = [str(postgres.binaries / "pgbench"), *flags, postgres.uri()]
    with reader as receive:
        if receive:
            latency.await_first(ticks.backlog, receive)
        with (
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as load,
            latency.inserting(ticks),
        ):
            figures = latency.percentiles(latency.collect(ticks, receive)) if receive else {}
            output, _ = load.communicate()
    return {"tps": float(re.findall(r"tps = ([\d.]+)", output)[0]), **figures}
