"""A bank in the embedded store, which remembers every commit that was acknowledged."""

import contextlib
import itertools
import random

import psycopg

from bank import Writers
from validator import validate

ACCOUNTS = 10_000
TABLES = ["checking", "savings", "ledger"]
SCHEMA = """
    CREATE TABLE checking (id int PRIMARY KEY, balance int NOT NULL, note text);
    CREATE TABLE savings (id int PRIMARY KEY, balance int NOT NULL FAMILY money, note text);
    CREATE TABLE ledger (id int PRIMARY KEY, balance int DEFAULT 0, note text);
    INSERT INTO checking SELECT i, 100, repeat('c', 200) FROM generate_series(1, {0}) i;
    INSERT INTO savings SELECT i, 100, repeat('s', 200) FROM generate_series(1, {0}) i;
"""
PAY = "UPDATE {of} SET balance = balance - 7 WHERE id = {a} RETURNING 7"
CLOSE = "DELETE FROM {of} WHERE id = {a} RETURNING balance"
MOVE = "UPDATE {of} SET id = id + 1000000 WHERE id = {a} RETURNING 0"
DEPOSIT = """INSERT INTO {to} AS t VALUES (%s, %s, 'new')
    ON CONFLICT (id) DO UPDATE SET balance = t.balance + excluded.balance"""


class StoreBank(Writers):
    """Its writers also split ranges."""

    def __init__(self, store, accounts=ACCOUNTS, pause=0):
        super().__init__(3)
        self.store, self.accounts, self.pause = store, accounts, pause
        self.acknowledged = set()
        self._numbers = itertools.count()
        store.sql(SCHEMA.format(accounts))

    @property
    def commits(self):
        return len(self.acknowledged)

    def validate(self, output):
        columns = ["id", "balance", "note"]
        tables = {
            name: {row[:1]: dict(zip(columns, row, strict=True)) for row in rows}
            for name in TABLES
            for rows in [self.store.sql(f"SELECT * FROM {name}")]
        }
        lost = self.acknowledged - {number for (number,) in tables["ledger"]}
        assert not lost, "acknowledged commits are gone"
        validate(output.partitions(), tables, lambda row: row.after["balance"], self.accounts * 200)

    def _write(self, seed):
        dice = random.Random(seed)
        while not self._done.wait(0.01):
            # A conflict and a dead server are both this error.
            with contextlib.suppress(psycopg.OperationalError), self.store.connect() as connection:
                while not self._done.wait(self.pause):
                    with contextlib.suppress(psycopg.errors.UniqueViolation):
                        self._transfer(connection, dice)

    def _transfer(self, connection, dice):
        of, to = dice.sample(["checking", "savings"], 2)
        a, b = (dice.randint(1, dice.choice([30, self.accounts])) for _ in range(2))
        number = next(self._numbers)
        with connection.transaction():
            take = dice.choice([PAY, PAY, CLOSE, MOVE]).format(of=of, a=a)
            for (amount,) in connection.execute(take).fetchall():
                connection.execute(DEPOSIT.format(to=to), [b, amount])
            connection.execute("INSERT INTO ledger (id) VALUES (%s)", [number])
        self.acknowledged.add(number)
        if number % 40 == 0:
            connection.execute(f"ALTER TABLE {to} SPLIT AT VALUES (%s)", [b])
