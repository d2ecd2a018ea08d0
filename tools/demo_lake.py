"""Shows an Iceberg table that follows a small shop in a throwaway PostgreSQL."""

import argparse
import contextlib
import math
import signal
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from demo import keep_shop, open_shop
from rig import PROGRAM
from rig.lake import Readers, Table
from rig.postgres import Postgres

STATEMENT = (
    "CREATE CHANGEFEED FOR orders INTO 'iceberg-file://{}' WITH min_checkpoint_frequency='2s'"
)
QUERY = "SELECT count(*) AS orders, sum(price) AS total, max(id) AS newest FROM iceberg_scan({})"


class Watcher:
    def __init__(self, readers: Readers, directory: Path, wanted: float) -> None:
        self._readers = readers
        self._directory = directory
        self._wanted = wanted
        self._shown: set[str] = set()

    def show_news(self) -> bool:
        """Prints a line for each new snapshot. Returns whether that makes enough of them."""
        if not (self._directory / "metadata/version-hint.text").exists():
            return False
        for snapshot in self._readers.snapshots(Table.at(self._directory)):
            # A compaction has the time and the rows of the snapshot before it.
            resolved = snapshot["summary"]["tidemark.resolved"]
            if resolved in self._shown:
                continue
            self._shown.add(resolved)
            source = f"'{self._directory}', snapshot_from_id = {snapshot['snapshot-id']}"
            ((orders, total, newest),) = self._readers.sql(QUERY.format(source))
            moment = datetime.fromtimestamp(float(resolved) / 1e9, UTC)
            when = moment.isoformat(" ", "milliseconds")
            print(f"resolved {when}  orders={orders}  total={total}  newest={newest}", flush=True)
            if len(self._shown) >= self._wanted:
                return True
        return False


def start_deaf(readers: Readers) -> None:
    """Ctrl-C goes to the readers' process too, which would print a trace."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    readers.sql("SELECT 1")
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def show(postgres: Postgres, readers: Readers, directory: Path, snapshots: float) -> int:
    statement, table = STATEMENT.format(directory / "lake"), directory / "lake/public/orders"
    query = QUERY.format(f"'{table}'")
    print(f'$ tidemark run {postgres.uri()} "{statement}"', file=sys.stderr)
    print(f'$ duckdb -c "{query}"', file=sys.stderr)
    command = [str(PROGRAM), "run", postgres.uri(), statement, f"--state={directory / 'state'}"]
    with subprocess.Popen(command) as feed:
        try:
            with contextlib.suppress(KeyboardInterrupt):
                keep_shop(postgres, feed, Watcher(readers, table, snapshots).show_news)
        finally:
            feed.terminate()
    return feed.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev demo lake", description=__doc__)
    parser.add_argument(
        "--snapshots",
        type=int,
        default=math.inf if sys.stdout.isatty() else 4,
        help="how many to show (default: until Ctrl-C on a terminal, otherwise 4)",
    )
    snapshots = parser.parse_args().snapshots
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        Readers() as readers,
        Postgres() as postgres,
        tempfile.TemporaryDirectory(prefix="tidemark-demo-") as directory,
    ):
        start_deaf(readers)
        open_shop(postgres)
        return show(postgres, readers, Path(directory), snapshots)
    return 0


if __name__ == "__main__":
    sys.exit(main())
