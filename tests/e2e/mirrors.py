"""What the tests of the mirror share."""

import contextlib

from rig import wait_until

COUNTER = "CREATE TABLE counter(k int PRIMARY KEY, n int); INSERT INTO counter VALUES (1, 0)"
AUDIT = """
    CREATE TABLE audit(n int);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN INSERT INTO audit VALUES (NEW.n); RETURN NULL; END';
    CREATE TRIGGER note AFTER UPDATE ON counter FOR EACH ROW EXECUTE FUNCTION note();
    ALTER TABLE counter ENABLE ALWAYS TRIGGER note"""


class Mirror:
    def __init__(self, source, target, tidemark):
        self.source, self.target, self.tidemark = source, target, tidemark
        self.feed = None

    def command(self, tables, options="resolved='20ms'"):
        statement = f"CREATE CHANGEFEED FOR {tables} INTO '{self.target.uri}' WITH {options}"
        return "run", self.source.uri, statement

    def start(self, *what):
        self.feed = self.tidemark.start(*self.command(*what)).started()
        return self

    def refusal(self, *what):
        return self.tidemark.call(*self.command(*what), status=2).log

    def resolved(self):
        return self.target.value("SELECT resolved FROM tidemark_mirror") or 0

    def catch_up(self):
        now = self.source.now()
        wait = self.feed.wait_until if self.feed else wait_until
        wait(lambda: self.resolved() >= now, "the mirror to catch up")
        return self

    def do(self, *statements):
        self.source.sql(*statements)
        return self.catch_up()

    @contextlib.contextmanager
    def rewinding(self):
        """Puts the state and the slot back afterwards, so that only the target has got further."""
        source, path = self.source, self.tidemark.state / "feed"
        source.wait_for_idle_slots()
        [slot], older = source.slots(), path.read_bytes()
        source.sql(f"SELECT pg_copy_logical_replication_slot('{slot}', '{slot}_older')")
        yield
        source.wait_for_idle_slots()
        path.write_bytes(older)
        source.sql(
            f"SELECT pg_drop_replication_slot('{slot}')",
            f"SELECT pg_copy_logical_replication_slot('{slot}_older', '{slot}')",
        )


def assert_equal(source, target, *tables):
    for table in tables:
        query = f"SELECT whole::text FROM {table} whole ORDER BY 1"
        assert target.sql(query) == source.sql(query)
