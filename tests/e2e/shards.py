"""Several databases with the same tables, which stand in for one."""

import contextlib

from bank import Bank
from validator import validate

SPACING = 10_000_000  # Between the keys of one shard and those of the next.


class Shards:
    def __init__(self, databases):
        self.databases = list(databases)

    def __getitem__(self, index):
        return self.databases[index]

    def arguments(self, count=None):
        first, *others = self.databases[:count]
        return [first.uri, *(f"--shard={db.uri}" for db in others)]

    def sql(self, *statements):
        """On each in turn, with its number for $shard. Returns all their rows."""
        rows = []
        for number, db in enumerate(self.databases):
            rows += db.sql(*(text.replace("$shard", str(number)) for text in statements)) or []
        return rows

    def now(self):
        return max(db.now() for db in self.databases)

    def table(self, name, key):
        return {at: row for db in self.databases for at, row in db.table(name, key).items()}

    def slots(self):
        return [db.slots() for db in self.databases]

    def are_untouched(self):
        return all(db.is_untouched() for db in self.databases)


class Banks(contextlib.ExitStack):
    """One bank on each shard. Their sum holds only at a timestamp that all have reached."""

    def __init__(self, shards, accounts=1000):
        super().__init__()
        self.shards, self.total = shards, len(shards.databases) * accounts * 200
        self.banks = [
            Bank(db, accounts, pause=0.03, first=number * SPACING + 1)
            for number, db in enumerate(shards.databases)
        ]

    def __enter__(self):
        for bank in self.banks:
            self.enter_context(bank)
        return self

    def tables(self):
        return {name: self.shards.table(name, "id") for name in ["checking", "savings"]}

    def validate(self, output):
        partitions = output.partitions()
        validate(partitions, self.tables(), lambda row: row.after["balance"], self.total)


def mirrored(target):
    """How far every shard has got in a mirror."""
    return target.value("SELECT min(coalesce(resolved, 0)) FROM tidemark_mirror")


def assert_mirrors(shards, target, *tables):
    for table in tables:
        query = f"SELECT to_jsonb(whole)::text FROM {table} whole"
        assert sorted(target.sql(query)) == sorted(shards.sql(query))
