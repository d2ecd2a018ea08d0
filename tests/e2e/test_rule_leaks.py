"""Marked values in held-back columns, tables and rows get nowhere, whatever DDL and faults come."""

import itertools
import os
import random
import signal
from dataclasses import dataclass, field

import pytest

from jobs import Feed
from outputs import FileOutput, KafkaOutput
from receiver import Receiver
from rig import wait_until
from rules import HASH_KEY, KEY, held, log_old_rows
from sink_outputs import AvroKafkaOutput, WebhookOutput
from web import api, fetch

MARK = "m4rked"
FIRST_SEED = int(os.environ.get("TIDEMARK_SEED", "0"))
TARGETS = """staff (id, a, b, day), orders WHERE (tenant = 7 AND 100 / weight > 0), *
    EXCLUDE TABLES vault"""
MASKS = f"exclude_columns='people.b, *.{MARK}', hash_columns='people.id, people.c', {HASH_KEY}"


@dataclass
class Table:
    first_name: str
    roles: dict  # By each column's present name. A secret has only marked values.
    name: str = ""
    keys: set = field(default_factory=set)
    partitions: list = field(default_factory=list)

    def names(self, *roles):
        return [name for name, role in self.roles.items() if role in roles]


class World:
    """Writes rows and runs DDL, and knows which values must not leave."""

    def __init__(self, server, seed):
        self.server, self.db, self.dice = server, server.db, random.Random(seed)
        self.numbers = itertools.count()
        plain = {"id": "key", "a": "open", "b": "open", "c": "open", "day": "day"}
        self.tables = [
            Table("staff", plain | {"c": "secret"}),
            Table("people", plain | {"b": "secret", "c": "secret", MARK: "sealed"}),
            Table("orders", plain | {"tenant": "tenant", "weight": "weight"}),
            Table("vault", plain | dict.fromkeys("abc", "secret")),
        ]
        for table in self.tables:
            self.create(table)

    def create(self, table):
        types = {"key": "text PRIMARY KEY", "day": "date", "tenant": "int", "weight": "int"}
        columns = ", ".join(f"{n} {types.get(role, 'text')}" for n, role in table.roles.items())
        table.name = table.first_name
        if self.server.has_slots and table.name in ("people", "vault"):
            table.partitions = [f"{table.name}_{part}" for part in range(3)]
        how = " PARTITION BY HASH (id)" if table.partitions else ""
        self.db.sql(f"CREATE TABLE {table.name} ({columns}){how}")
        for part in range(len(table.partitions)):
            self.create_partition(table, part)
        if table.name == "orders":
            log_old_rows(self.server, "orders")
        for _ in range(5):
            self.insert(table)
        self.db.sql(f"UPDATE {table.name} SET day = 'infinity' WHERE id = '{min(table.keys)}'")

    def create_partition(self, table, part):
        bounds = f"FOR VALUES WITH (MODULUS 3, REMAINDER {part})"
        self.db.sql(f"CREATE TABLE {table.partitions[part]} PARTITION OF {table.name} {bounds}")

    def cells(self, table, is_shown):
        def cell(role):
            if role == "day":
                return self.dice.choice(["'2020-01-01'"] * 9 + ["'infinity'"])  # Avro has none.
            if role in ("tenant", "weight"):
                return str(7 + (not is_shown) if role == "tenant" else self.dice.randrange(9))
            is_marked = role in ("secret", "sealed") or not is_shown
            return f"'{MARK if is_marked else 'open'}{next(self.numbers)}'"

        return {name: cell(role) for name, role in table.roles.items() if role != "key"}

    def is_shown(self, table):
        return table.first_name != "orders" or self.dice.random() < 0.5

    def insert(self, table):
        is_shown = self.is_shown(table)
        is_marked = table.first_name in ("people", "vault") or (
            not is_shown and self.dice.random() < 0.5
        )
        key = f"{MARK if is_marked else 'key'}{next(self.numbers)}"
        cells = {"id": f"'{key}'"} | self.cells(table, is_shown)
        self.db.sql(
            f"INSERT INTO {table.name} ({', '.join(cells)}) VALUES ({', '.join(cells.values())})"
        )
        table.keys.add(key)

    def update(self, table):
        key = self.dice.choice(sorted(table.keys))
        is_shown = self.is_shown(table) and not (table.first_name == "orders" and MARK in key)
        settings = ", ".join(
            f"{name} = {cell}" for name, cell in self.cells(table, is_shown).items()
        )
        self.db.sql(f"UPDATE {table.name} SET {settings} WHERE id = '{key}'")

    def delete(self, table):
        key = self.dice.choice(sorted(table.keys))
        self.db.sql(f"DELETE FROM {table.name} WHERE id = '{key}'")

    def rename(self, table, old, new):
        self.db.sql(f"ALTER TABLE {table.name} RENAME {old} TO {new}")
        table.roles = {new if name == old else name: role for name, role in table.roles.items()}

    def rename_column(self, table):
        old = self.dice.choice(table.names("open", "secret", "tenant"))
        self.rename(table, old, f"c{next(self.numbers)}")

    def swap_columns(self, table):
        one, other = self.dice.sample(table.names("open", "secret"), 2)
        for old, new in [(one, "swapped"), (other, one), ("swapped", other)]:
            self.rename(table, old, new)

    def add_column(self, table, name=None):
        name = name or f"c{next(self.numbers)}"
        role = "secret" if table.first_name in ("staff", "vault") else "open"
        is_marked = role == "secret"
        self.db.sql(
            f"ALTER TABLE {table.name} ADD {name} text DEFAULT '{MARK if is_marked else 'new'}'"
        )
        table.roles[name] = role

    def shift_columns(self, table):
        """Drops a column, and passes each later name on, so that the names stay as they were."""
        names = table.names("open", "secret")
        is_listed = table.first_name == "staff"
        gone = self.dice.choice(table.names("secret") if is_listed else names)
        self.db.sql(f"ALTER TABLE {table.name} DROP {gone}")
        del table.roles[gone]
        for old in names[names.index(gone) + 1 :]:
            self.rename(table, old, gone)
            gone = old
        self.add_column(table, gone)

    def rename_table(self, table):
        name = f"t{next(self.numbers)}"
        self.db.sql(f"ALTER TABLE {table.name} RENAME TO {name}")
        table.name = name

    def detach(self, table):
        if not table.partitions:
            return
        part = self.dice.randrange(3)
        old, table.partitions[part] = table.partitions[part], f"t{next(self.numbers)}"
        self.db.sql(f"ALTER TABLE {table.name} DETACH PARTITION {old}")
        self.create_partition(table, part)
        one, other = self.dice.sample(table.names("open", "secret"), 2)
        self.db.sql(
            *(
                f"ALTER TABLE {old} RENAME {a} TO {b}"
                for a, b in [(one, "x"), (other, one), ("x", other)]
            ),
            f"UPDATE {old} SET day = day",
        )

    def churn(self, steps, may_detach):
        writes = [self.insert, self.insert, self.update, self.update, self.delete] * 2
        ddl = [self.rename_column, self.swap_columns, self.add_column, self.shift_columns]
        for _ in range(steps):
            self.dice.choice([*writes, *ddl, self.rename_table])(self.dice.choice(self.tables))
        if may_detach:
            self.detach(self.dice.choice(self.tables[1::2]))


def kafka_bytes(broker, prefix):
    output = KafkaOutput(broker)
    output.isolation = "read_uncommitted"
    output.topics = [
        name for name in output.admin.list_topics(timeout=30).topics if name.startswith(prefix)
    ]
    messages = itertools.chain(*output.messages().values())
    return b"".join(repr((m.key(), m.value(), m.headers())).encode() for m in messages)


@pytest.mark.parametrize(
    "seed", range(FIRST_SEED, FIRST_SEED + int(os.environ.get("TIDEMARK_ROUNDS", "2")))
)
def test_no_mark_leaves(serve, kafka, registry, target, seed):
    server = serve()
    world = World(server, seed)
    feed = Feed(server, TARGETS, MASKS)
    debezium, avro, hook = KafkaOutput(kafka), AvroKafkaOutput(kafka, registry), WebhookOutput()
    registry_url = f"http://127.0.0.1:{registry.port}{registry.path}"
    exactly_once = f"{debezium.uri}&checkpoint_topic={debezium.prefix}own"
    seen = []
    with Receiver(hook) as receiver:
        sinks = {
            exactly_once: "envelope=debezium, delivery='exactly_once'",
            avro.uri: f"{avro.options}, confluent_schema_registry='{registry_url}'",
            f"webhook-{receiver.url}": "envelope=enriched, enriched_properties='source,schema'",
            target.uri: "on_drop='ignore'",
        }
        jobs = [feed.id]
        for number, (uri, options) in enumerate(sinks.items()):
            letters = FileOutput(server.files / f"letters{number}").uri
            statement = (
                f"CREATE CHANGEFEED FOR {TARGETS} INTO '{uri}' WITH resolved='50ms', {MASKS}"
            )
            jobs.append(server.value(f"{statement}, {options}, dead_letter='{letters}'"))
        feed.do("PAUSE").alter(f"SET dead_letter='{FileOutput(server.files / 'letters').uri}'")

        def catch_up():
            now = server.db.now()
            for job in jobs:
                server.sql(f"RESUME JOB {job}")
            for job in jobs:

                def is_past(job=job):
                    row = server.job(job)
                    assert row["status"] != "failed", row["error"]
                    return (row["high_water_timestamp"] or 0) >= now

                wait_until(is_past, f"job {job}")
                seen.append(api(server, f"jobs/{job}")["sample"])
                seen.append({**server.job(job), "description": ""})
            seen.append(fetch(server.http, "/metrics").text)

        for fault in world.dice.sample(["none", "pause", "kill", "stop"], 4):
            catch_up()
            if fault == "pause" or (fault == "stop" and not server.has_slots):
                server.sql(*(f"PAUSE JOB {job}" for job in jobs))
            world.churn(8, may_detach=False)
            is_down = fault in ("kill", "stop")
            if is_down:
                server.stop(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
            if is_down and not server.has_slots:  # The store takes no writes while it is down.
                server.start()
            world.churn(25, may_detach=True)
            if is_down and server.has_slots:
                server.start()
        catch_up()
        server.sql(*(f"PAUSE JOB {job}" for job in jobs[1:]))

    mirrored = target.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    subjects = [name for name in registry.call("/subjects") if name.startswith(avro.prefix)]
    places = {
        "files and dead letters": b"".join(
            p.read_bytes() for p in server.files.rglob("*") if p.is_file()
        ),
        "Kafka": kafka_bytes(kafka, debezium.prefix) + kafka_bytes(kafka, avro.prefix),
        "the webhook": list(hook.values()),
        "the mirror": [target.sql(f"SELECT to_jsonb(t) FROM {name} t") for (name,) in mirrored],
        "the registry": [registry.call(f"/subjects/{name}/versions/latest") for name in subjects],
        "the log": server.log.replace(f"*.{MARK}", ""),
        "listings, samples and metrics": seen,
    }
    for place, content in places.items():
        text = str(content)
        assert len(text) > 1000, f"{place} has nothing to search"
        for secret in (MARK, MARK.encode().hex(), KEY):
            at = text.find(secret)
            assert at < 0, f"{place}: {text[max(at - 300, 0) : at + 200]}"
    assert "dead letters" in server.log

    # Nothing else is held back: the last message of each row that may leave is there.
    orders = world.tables[2]
    tenant = orders.names("tenant")[0]
    rows = server.db.sql(f"SELECT id, {tenant}, weight FROM {orders.name}")
    undecided = {key for key, tenant, weight in rows if tenant == 7 and weight == 0}
    shown = {key for key, tenant, _ in rows if tenant == 7}
    assert {row["id"] for row in held(feed, orders.name)} - undecided == shown - undecided
