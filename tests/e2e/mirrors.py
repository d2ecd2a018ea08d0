"""What the tests of the mirror share."""

import contextlib
import re
import subprocess
from difflib import unified_diff

from harness import Database
from rig import wait_until

COUNTER = "CREATE TABLE counter(k int PRIMARY KEY, n int); INSERT INTO counter VALUES (1, 0)"
AUDIT = """
    CREATE TABLE audit(n int);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN INSERT INTO audit VALUES (NEW.n); RETURN NULL; END';
    CREATE TRIGGER note AFTER UPDATE ON counter FOR EACH ROW EXECUTE FUNCTION note();
    ALTER TABLE counter ENABLE ALWAYS TRIGGER note"""


class Mirror:
    def __init__(self, source, target, tidemark, parameters=""):
        self.source, self.target, self.tidemark = source, target, tidemark
        self.parameters = parameters
        self.feed = None

    def command(self, tables, options="resolved='20ms'"):
        uri = self.target.uri + self.parameters
        statement = f"CREATE CHANGEFEED FOR {tables} INTO '{uri}' WITH {options}"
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

    def cut_over(self, status=0):
        done = self.tidemark.start("cutover", self.source.uri)
        assert done.wait() == status, done.output + done.log
        if status == 0:
            assert self.feed.popen.wait(60) == 0
        return done.output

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


def dump(db, reader=None):
    """The schema as pg_dump prints it, without Tidemark's own objects."""
    command = [(reader or db).server.binaries / "pg_dump", "--schema-only", "--no-publications"]
    command += ["--exclude-table=tidemark_mirror*", db.uri]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"^(--|\\(un)?restrict).*\n|^\n", "", text, flags=re.M)


def load_schema(source, target):
    command = [target.server.binaries / "psql", "-q", "-v", "ON_ERROR_STOP=1", target.uri]
    subprocess.run(command, check=True, capture_output=True, input=dump(source, target), text=True)


def assert_same_database(source, target):
    """Compares the rows, the sequences and the dumps. Only PostgreSQL 18 names a NOT NULL."""
    tables = """SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384
        AND (relkind IN ('r', 'p') OR relkind = 'm' AND relispopulated) ORDER BY 1"""
    for (table,) in source.sql(tables):
        rows = f"SELECT to_jsonb(whole)::text FROM {table} whole ORDER BY 1"
        assert target.sql(rows) == source.sql(rows), table
    sequences = "SELECT schemaname, sequencename, last_value FROM pg_sequences"
    unequal = set(target.sql(sequences)) ^ set(source.sql(sequences))
    assert not unequal, unequal
    if source.server.binaries == target.server.binaries:
        dumps = [dump(source), dump(target)]
    else:
        with Database(target.server) as restored:  # Each version prints a view in its own way.
            load_schema(source, restored)
            dumps = [dump(restored), dump(target)]
        dumps = [re.sub(r"CONSTRAINT \S+ NOT NULL", "NOT NULL", text) for text in dumps]
    assert dumps[0] == dumps[1], "\n".join(unified_diff(*(text.splitlines() for text in dumps)))
