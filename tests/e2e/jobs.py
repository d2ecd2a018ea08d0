"""What the tests of a server's jobs share."""

import itertools

import psycopg
import pytest

from outputs import FileOutput
from rig import wait_until
from validator import Notice, first_deliveries, replay

NAMES = (f"out{number}" for number in itertools.count())


class Feed:
    """A job that writes files, on a server from the `serve` fixture."""

    compares_repeats = True

    def __init__(self, server, targets="t", options=""):
        self.server = server
        self.output = FileOutput(server.files / next(NAMES))
        self.id = server.value(self.statement(targets, options and f", {options}"))

    def statement(self, targets, options):
        into = f"INTO '{self.output.uri}' WITH updated, resolved='20ms'{options}"
        return f"CREATE CHANGEFEED FOR {targets} {into}"

    def do(self, *verbs):
        self.server.sql(*(f"{verb} JOB {self.id}" for verb in verbs))
        return self

    def alter(self, clauses):
        return self.server.sql(f"ALTER CHANGEFEED {self.id} {clauses}")

    def row(self):
        return self.server.job(self.id)

    def wait(self, **wanted):
        return self.server.await_job(self.id, **wanted)

    def settle(self):
        """Waits for every commit so far."""
        now = self.server.db.now()

        def is_past():
            assert self.row()["status"] != "failed", self.row()["error"]
            return self.output.resolved() >= now

        wait_until(is_past, "a resolved timestamp")
        return self.output

    def catch_up(self):
        """The first delivery of each change so far."""
        return first_deliveries(self.settle().partitions()[0], self.compares_repeats)

    def story(self):
        """Each first delivery so far, as a topic and a row, a key that is deleted, or a word."""
        return [
            (event.topic, event.kind if isinstance(event, Notice) else event.after or event.key[0])
            for event in self.catch_up()
        ]

    def keys(self, topic="t"):
        """The keys that a consumer holds, once it has every commit so far."""
        self.catch_up()
        return sorted(key[0] for key in replay(self.output.partitions()[0])[topic])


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
