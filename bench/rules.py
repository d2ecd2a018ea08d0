"""A feed of wide rows with one column hashed, beside the same feed without rules."""

import argparse
import os
import statistics
import sys
from collections.abc import Callable

import readers
import workloads

from rig.postgres import Postgres

RATIO_MIN = 0.7
MASKS = ", hash_columns='wide.note', hash_key='a key for the benchmark'"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench rules", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    reads: dict[str, Callable[..., readers.Run]] = {
        "a backlog into files": readers.to_files,
        "a scan to null://": readers.scan_to_null,
    }
    verdicts = []
    with Postgres(autovacuum="off") as postgres:
        backlog = workloads.wide(postgres, arguments.rows)
        for name, read in reads.items():
            runs: dict[str, list[readers.Run]] = {"": [], MASKS: []}
            for _ in range(arguments.rounds):
                for rules, done in runs.items():
                    os.sync()
                    done.append(read(backlog, rules=rules))
                    if done[-1].rows != backlog.rows:
                        sys.exit(f"{name} delivered {done[-1].rows} of {backlog.rows} rows")
            plain, masked = (
                statistics.median(run.rows / run.seconds / 1000 for run in done)
                for done in runs.values()
            )
            verdicts.append(masked / plain >= RATIO_MIN)
            print(
                f"{name}: {masked:.0f}k rows/s, {masked / plain:.2f} times the plain {plain:.0f}k;",
                f"the target of {RATIO_MIN} times is {'met' if verdicts[-1] else 'MISSED'}",
            )
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
