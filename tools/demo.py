"""Shows a live feed from a throwaway PostgreSQL that a small shop writes to."""

import argparse
import contextlib
import itertools
import math
import random
import signal
import subprocess
import sys
import time
from collections.abc import Callable

from rig import PROGRAM
from rig.postgres import Postgres

SCHEMA = """
    CREATE TABLE orders (
        id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        item text NOT NULL,
        price numeric(8, 2) NOT NULL,
        status text NOT NULL DEFAULT 'placed');
    INSERT INTO orders (item, price) VALUES ('rope', 12.50), ('lantern', 34.00);
"""
STEPS = [
    "INSERT INTO orders (item, price) VALUES (%(item)s, %(price)s)",
    "UPDATE orders SET status = 'shipped' "
    "WHERE id = (SELECT min(id) FROM orders WHERE status = 'placed')",
    "DELETE FROM orders WHERE id = (SELECT min(id) FROM orders WHERE status = 'shipped')",
]


def open_shop(postgres: Postgres) -> None:
    with postgres.connect() as connection:
        connection.execute(SCHEMA)
    print(f"Join in from another terminal:  psql {postgres.uri()}", file=sys.stderr)


def keep_shop(
    postgres: Postgres, feed: subprocess.Popen[bytes], is_over: Callable[[], bool]
) -> None:
    with postgres.connect() as connection:
        for step in itertools.cycle(STEPS):
            time.sleep(0.7)
            if is_over() or feed.poll() is not None:
                return
            item = random.choice(["anchor", "buoy", "compass", "net", "oar"])
            connection.execute(step, {"item": item, "price": random.randint(100, 9999) / 100})


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev demo postgres", description=__doc__)
    parser.add_argument(
        "--duration",
        type=float,
        default=math.inf if sys.stdout.isatty() else 8,
        help="seconds to run (default: until Ctrl-C on a terminal, otherwise 8)",
    )
    seconds: float = parser.parse_args().duration
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Postgres() as postgres:
        open_shop(postgres)
        tail = ["tail", postgres.uri(), "orders", "--with", "initial_scan=yes,resolved=2s"]
        print(f"$ tidemark {' '.join(tail)}", file=sys.stderr)
        end = time.monotonic() + seconds
        with subprocess.Popen([PROGRAM, *tail]) as feed:
            with contextlib.suppress(KeyboardInterrupt):
                keep_shop(postgres, feed, lambda: time.monotonic() > end)
            feed.terminate()
    return feed.returncode


if __name__ == "__main__":
    sys.exit(main())
