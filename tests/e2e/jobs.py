"""What the tests of a server's jobs share."""

import itertools

import psycopg
import pytest

from outputs import FileOutput
from rig import wait_until
from validator import Version, first_deliveries

NAMES = (f"out{number}" for number in itertools.count())


class Feed:
    """A job that writes files, on a server from the `serve` fixture."""

    def __init__(self, server, targets="t", options=""):
        self.server = server
        self.output = FileOutput(server.files / next(NAMES))
        options = f"updated, resolved='20ms'{options and ', '}{options}"
        statement = f"CREATE CHANGEFEED FOR {targets} INTO '{self.output.uri}' WITH {options}"
        self.id = server.value(statement)

    def do(self, *verbs):
        self.server.sql(*(f"{verb} JOB {self.id}" for verb in verbs))
        return self

    def alter(self, clauses):
        return self.server.sql(f"ALTER CHANGEFEED {self.id} {clauses}")

    def row(self):
        return self.server.job(self.id)

    def wait(self, **wanted):
        return self.server.await_job(self.id, **wanted)

    def catch_up(self):
        """Waits for every commit so far, and returns the first delivery of each change."""
        now = self.server.db.now()
        wait_until(lambda: self.output.resolved() >= now, "a resolved timestamp")
        return first_deliveries(self.output.partitions()[0])

    def keys(self, topic="t"):
        """The keys that a consumer holds, once it has every commit so far."""
        self.catch_up()
        events = (e for e in self.output.partitions()[0] if isinstance(e, Version))
        table = {event.key[0]: event.after for event in events if event.topic == topic}
        return sorted(key for key, after in table.items() if after)


def refusal(server, statement):
    with pytest.raises(psycopg.Error) as raised:
        server.sql(statement)
    return str(raised.value)


def is_collected(store, timestamp):
    """Whether the store has let go of the history of its table t at `timestamp`."""
    try:
        store.sql(f"SELECT 1 FROM t AS OF SYSTEM TIME {timestamp} LIMIT 1")
    except psycopg.errors.SnapshotTooOld:
        return True
    return False
