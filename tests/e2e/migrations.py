"""Seeded random DDL and writes, for either source."""

import itertools
import re
from dataclasses import dataclass, field

import psycopg

NAMES = [f"t{number}" for number in range(5)]


@dataclass
class Table:
    key: str = "k"
    types: dict = field(default_factory=lambda: {"k": "int"})  # By column.

    def others(self):
        return [name for name in self.types if name != self.key]


class Migrator:
    """Each of its methods that is in `moves` returns statements for one transaction, or none."""

    def __init__(self, random, is_postgres):
        self.random = random
        self.tables = {}
        self.numbers = itertools.count(1)
        self.moves = [self.create, self.create, self.drop, self.truncate, self.rename, self.swap]
        self.moves += [self.add_column, self.add_column, self.drop_column, self.rename_column]
        self.moves += [self.trade_names, self.replace_column]
        if is_postgres:
            self.moves += [self.retype, self.rewrite, self.add_volatile, self.change_key]

    def step(self):
        """One transaction: DDL, writes, or both."""
        statements = []
        for _ in range(self.random.choice([1, 1, 2, 4])):
            name = self.random.choice(NAMES)
            move = self.random.choice(self.moves) if self.random.random() < 0.4 else self.write
            if name not in self.tables:
                move = self.create
            statements += move(name, self.tables.get(name))
        return "; ".join(statements)

    def value(self, kind):
        number = next(self.numbers)
        if kind != "text":
            return self.random.choice([str(number), str(number), "NULL"])
        # The long one does not compress, so PostgreSQL stores it apart.
        long = self.random.randbytes(3000).hex() if self.random.random() < 0.1 else ""
        return self.random.choice([f"'v{number}{long}'", "NULL"])

    def write(self, name, table):
        statements = []
        for key in self.random.sample(range(30), self.random.randint(1, 6)):
            columns = [column for column in table.others() if self.random.random() < 0.6]
            values = [str(key), *(self.value(table.types[column]) for column in columns)]
            settings = ", ".join(f"{column} = excluded.{column}" for column in columns)
            statements.append(
                f"DELETE FROM {name} WHERE {table.key} = {key}"
                if self.random.random() < 0.2
                else f"INSERT INTO {name} ({', '.join([table.key, *columns])}) "
                f"VALUES ({', '.join(values)}) ON CONFLICT ({table.key}) "
                + (f"DO UPDATE SET {settings}" if columns else "DO NOTHING")
            )
        return statements

    def create(self, name, table):
        if table:
            return []
        table = self.tables[name] = Table()
        for _ in range(self.random.randrange(4)):
            table.types[f"c{next(self.numbers)}"] = self.random.choice(["int", "text"])
        columns = ", ".join(f"{column} {kind}" for column, kind in table.types.items())
        return [f"CREATE TABLE {name} ({columns}, PRIMARY KEY (k))", *self.write(name, table)]

    def drop(self, name, _):
        del self.tables[name]
        return [f"DROP TABLE {name}"]

    def truncate(self, name, _):
        return [f"TRUNCATE {name}"]

    def rename(self, name, _):
        other = self.random.choice(NAMES)
        if other == name:
            return []
        displaced = self.tables.pop(other, None)
        self.tables[other] = self.tables.pop(name)
        if not displaced:
            return [f"ALTER TABLE {name} RENAME TO {other}"]
        self.tables[name] = displaced
        moves = [(name, "parked"), (other, name), ("parked", other)]
        return [f"ALTER TABLE {old} RENAME TO {new}" for old, new in moves]

    def swap(self, name, _):
        statements = self.create("shadow", None)
        self.tables[name] = self.tables.pop("shadow")
        return [*statements, f"DROP TABLE {name}", f"ALTER TABLE shadow RENAME TO {name}"]

    def add_column(self, name, table, column=None):
        column = column or f"c{next(self.numbers)}"
        kind = table.types[column] = self.random.choice(["int", "text"])
        return [f"ALTER TABLE {name} ADD {column} {kind} DEFAULT {self.value(kind)}"]

    def drop_column(self, name, table):
        columns = self.some(table, 1)
        for column in columns:
            del table.types[column]
        return [f"ALTER TABLE {name} DROP {column}" for column in columns]

    def replace_column(self, name, table):
        return [
            statement
            for column in self.some(table, 1)
            for statement in (
                f"ALTER TABLE {name} DROP {column}",
                *self.add_column(name, table, column),
            )
        ]

    def rename_column(self, name, table, old=None, new=None):
        old, new = old or self.random.choice(list(table.types)), new or f"c{next(self.numbers)}"
        table.types[new] = table.types.pop(old)
        table.key = new if table.key == old else table.key
        return [f"ALTER TABLE {name} RENAME {old} TO {new}"]

    def trade_names(self, name, table):
        if not (pair := self.some(table, 2)):
            return []
        moves = [(pair[0], "parked"), (pair[1], pair[0]), ("parked", pair[1])]
        return [self.rename_column(name, table, *move)[0] for move in moves]

    def retype(self, name, table):
        statements = []
        for column in self.some(table, 1):
            kind = table.types[column] = self.random.choice(["int", "bigint", "text"])
            change = f"ALTER {column} TYPE {kind} USING length({column}::text)"
            statements.append(f"ALTER TABLE {name} ALTER {column} DROP DEFAULT, {change}")
        return statements

    def rewrite(self, name, table):
        kind = table.types[table.key] = self.random.choice(["int", "bigint"])
        return [f"ALTER TABLE {name} ALTER {table.key} TYPE {kind} USING 29 - {table.key}"]

    def add_volatile(self, name, table):
        column = f"c{next(self.numbers)}"
        table.types[column] = "int"
        return [f"ALTER TABLE {name} ADD {column} int DEFAULT (random() * 99)::int"]

    def change_key(self, name, table):
        old, table.key = table.key, f"c{next(self.numbers)}"
        table.types[table.key] = "int"
        del table.types[old]
        return [
            f"ALTER TABLE {name} ADD {table.key} int",
            f"UPDATE {name} SET {table.key} = {old} + 1",
            f"ALTER TABLE {name} DROP {old}, ADD PRIMARY KEY ({table.key})",
        ]

    def some(self, table, count):
        others = table.others()
        return self.random.sample(others, count) if len(others) >= count else []


def rows_of(db, name):
    """With the names of their columns, in an order that depends on nothing else."""
    with db.connect() as connection:
        return rows_seen_by(connection, name)


def rows_seen_by(connection, name):
    cursor = connection.cursor(row_factory=psycopg.rows.dict_row)
    return in_order(cursor.execute(f"SELECT * FROM {name}").fetchall())


def run_step(db, step):
    """Returns the rows that each name had last, of those that the step drops or renames."""
    last = {}
    with db.connect() as connection, connection.transaction():
        for statement in filter(None, step.split("; ")):
            if vacates := re.match(r"DROP TABLE (\w+)|ALTER TABLE (\w+) RENAME TO", statement):
                name = vacates[vacates.lastindex]
                last[name] = rows_seen_by(connection, name)
            connection.execute(statement)
    return last


def in_order(rows):
    return sorted((dict(sorted(row.items())) for row in rows), key=repr)
