"""What the tests of the mirror share."""

from rig import wait_until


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


def assert_equal(source, target, *tables):
    for table in tables:
        query = f"SELECT whole::text FROM {table} whole ORDER BY 1"
        assert target.sql(query) == source.sql(query)
