"""A bank whose total never changes, while accounts pay, open, close and change their keys."""

import contextlib
import random
import threading

import psycopg

from validator import validate

ACCOUNTS = 20_000
SCHEMA = """
    CREATE TABLE checking (id int PRIMARY KEY, balance int NOT NULL, note text);
    CREATE TABLE savings (LIKE checking INCLUDING ALL) PARTITION BY HASH (id);
    CREATE TABLE savings_0 PARTITION OF savings FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE savings_1 PARTITION OF savings FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO checking SELECT i, 100, repeat('c', 300) FROM generate_series({0}, {1}) i;
    INSERT INTO savings SELECT i, 100, repeat('s', 300) FROM generate_series({0}, {1}) i;
"""
DEPOSIT = """INSERT INTO {to} AS t SELECT {b}, amount, 'new' FROM taken
    ON CONFLICT (id) DO UPDATE SET balance = t.balance + excluded.balance"""
PAY = "WITH taken AS (UPDATE {of} SET balance = balance - 7 WHERE id = {a} RETURNING 7 amount)"
CLOSE = "WITH taken AS (DELETE FROM {of} WHERE id = {a} RETURNING balance amount)"
MOVE = "UPDATE {of} SET id = id + 1000000 WHERE id = {a}"
STEPS = [PAY + DEPOSIT, CLOSE + DEPOSIT, MOVE, f"{PAY}{DEPOSIT}; {CLOSE}{DEPOSIT}"]
TOTAL = "SELECT (SELECT sum(balance) FROM checking) + (SELECT sum(balance) FROM savings)"


class Writers:
    """Runs `_write(seed)` on each of `count` threads, for as long as it is entered."""

    def __init__(self, count):
        self._done = threading.Event()
        self._threads = [threading.Thread(target=self._write, args=[seed]) for seed in range(count)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        for thread in self._threads:
            thread.join()


class Bank(Writers):
    def __init__(self, db, accounts=ACCOUNTS, pause=0.003, first=1):
        super().__init__(2)
        self.db, self.accounts, self.pause, self.first = db, accounts, pause, first
        self.commits = 0
        db.sql(SCHEMA.format(first, first + accounts - 1))

    def validate(self, output):
        tables = {name: self.db.table(name, "id") for name in ["checking", "savings"]}
        validate(output.partitions(), tables, lambda row: row.after["balance"], self.accounts * 200)

    def _write(self, seed):
        dice = random.Random(seed)
        while not self._done.wait(0.01):
            with contextlib.suppress(psycopg.OperationalError), self.db.connect() as connection:
                while not self._done.wait(self.pause):
                    of, to = dice.sample(["checking", "savings"], 2)
                    a, b = (
                        self.first + dice.randrange(dice.choice([50, self.accounts]))
                        for _ in range(2)
                    )
                    with contextlib.suppress(psycopg.errors.UniqueViolation):
                        connection.execute(dice.choice(STEPS).format(of=of, to=to, a=a, b=b))
                        self.commits += 1


class Reader(Writers):
    """Collects every answer that the target gives to `query`."""

    def __init__(self, target, query):
        super().__init__(1)
        self.target, self.query, self.answers = target, query, set()

    def _write(self, seed):
        with self.target.connect() as connection:
            while not self._done.wait(0.005):
                self.answers.add(connection.execute(self.query).fetchone()[0])
