"""Runs a Debezium connector, and beside it the feed that tidemark import makes of its settings."""

import contextlib
import io
import json
import uuid

import avro.io
import avro.schema

from harness import parse
from outputs import KafkaOutput
from rig import wait_until

JSON = "org.apache.kafka.connect.json.JsonConverter"
STRING = "org.apache.kafka.connect.storage.StringConverter"
# What depends on the program, or on the moment at which it ran.
PROGRAMS_OWN = ["version", "sequence"]
SCANS_OWN = ["ts_ms", "ts_us", "ts_ns", "txId", "lsn", "snapshot"]


def converters(settings, sides=("key", "value")):
    return {f"{side}.converter{name}": to for side in sides for name, to in settings.items()}


def json_converters(schemas, sides=("key", "value")):
    settings = {"": JSON, ".schemas.enable": str(schemas), ".replace.null.with.default": "false"}
    return converters(settings, sides)


def avro_converters(registry):
    settings = {
        "url": f"http://127.0.0.1:{registry.port}/apis/registry/v2",
        "auto-register": "true",
        "headers.enabled": "false",
        "as-confluent": "true",
        "use-id": "contentId",
        "dereference-schema": "true",
    }
    return (
        converters({"": "io.apicurio.registry.utils.converter.AvroConverter"})
        | converters({f".apicurio.registry.{name}": to for name, to in settings.items()})
        | {f"{names}.name.adjustment.mode": "avro" for names in ["schema", "field"]}
    )


def transform(kind, settings=None):
    named = {"type": f"io.debezium.transforms.{kind}", **(settings or {})}
    return {"transforms": "t"} | {f"transforms.t.{name}": to for name, to in named.items()}


def jdbc_sink(db, topic):
    """Writes to the table t."""
    address = f"127.0.0.1:{db.server.port}/{db.name}"
    return {
        "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
        "connection.url": f"jdbc:postgresql://{address}?stringtype=unspecified",
        "connection.username": "postgres",
        "connection.password": "unused",
        "topics": topic,
        "collection.name.format": "t",
    }


def differences(ours, theirs, path=""):
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        return [
            one for name in ours for one in differences(ours[name], theirs[name], f"{path}/{name}")
        ]
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return differences(dict(enumerate(ours)), dict(enumerate(theirs)), path)
    is_same = ours == theirs or repr(ours) == repr(theirs) == "nan"
    return [] if is_same else [f"{path}: {ours!r:.400}, not {theirs!r:.400}"]


class Topics(KafkaOutput):
    """All the topics whose names have `mark`."""

    def __init__(self, broker, mark):
        super().__init__(broker)
        self.mark = mark

    def all(self):
        self.topics = [t for t in self.admin.list_topics(timeout=30).topics if self.mark in t]
        return [message for part in self.messages().values() for message in part]


class Pair:
    """Both write to the same topics, one after the other, from copies of one slot."""

    def __init__(self, db, kafka, connect, registry, tidemark):
        self.db, self.kafka, self.connect = db, kafka, connect
        self.registry, self.tidemark = registry, tidemark
        self.prefix = f"p{uuid.uuid4().hex[:8]}"
        self.topics = Topics(kafka, self.prefix)

    def config(self, settings):
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "slot.name": self.prefix,
            "database.hostname": "127.0.0.1",
            "database.port": str(self.db.server.port),
            "database.user": "postgres",
            "database.dbname": self.db.name,
            "topic.prefix": self.prefix,
            "message.prefix.exclude.list": "tidemark",
            "poll.interval.ms": "20",
            "status.update.interval.ms": "100",
            **settings,
        }

    @contextlib.contextmanager
    def debezium(self, settings):
        """Yields a function that waits for a condition, once the connector streams."""
        with self.connect.running(self.config(settings)) as name:

            def wait(condition):
                wait_until(lambda: self.connect.is_running(name) and condition(), "Debezium")

            streams = (
                "SELECT FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid "
                f"WHERE slot_name = '{self.prefix}' AND state = 'streaming'"
            )
            wait(lambda: self.db.sql(streams))
            yield wait
        self.db.wait_for_idle_slots()

    def statement(self, settings):
        path = self.tidemark.files.parent / "connector.json"
        path.write_text(json.dumps({"name": "shop", "config": self.config(settings)}))
        return self.tidemark.call("import", str(path)).output

    def start(self, statement):
        brokers = {"BROKERS": self.kafka.address}
        return self.tidemark.start("run", self.db.uri, statement, env=brokers).started()

    def compare(self, settings, changes, count, adjust=lambda message: message):
        """Returns Tidemark's `count` messages, which equal Debezium's in each partition."""
        settings = {"snapshot.mode": "no_data", **settings}
        with self.debezium(settings) as wait:
            self.db.sql(
                f"SELECT pg_copy_logical_replication_slot('{self.prefix}', '{self.prefix}_ours')"
            )
            self.db.sql(*changes)
            wait(lambda: len(self.topics.all()) >= count)
        theirs = self.topics.all()
        feed = self.start(self.statement(settings | {"slot.name": self.prefix + "_ours"}))
        feed.wait_until(lambda: len(self.topics.all()) >= 2 * count, "Tidemark")
        assert feed.stop() == 0
        known = {(m.topic(), m.partition(), m.offset()) for m in theirs}
        ours = [m for m in self.topics.all() if (m.topic(), m.partition(), m.offset()) not in known]
        assert len(theirs) == len(ours) == count, (len(theirs), len(ours))
        found = differences(
            *([adjust(m) for m in self.comparable(side)] for side in (ours, theirs))
        )
        assert not found, "\n".join(found)
        return ours

    def comparable(self, messages):
        """A message with no key may be in any partition."""
        found = [
            {
                "topic": message.topic(),
                "partition": message.key() and message.partition(),
                "key": message.key(),
                "headers": {
                    name: value
                    for name, value in message.headers() or []
                    if not name.startswith("__debezium.context")
                },
                **self.decode(message.value()),
            }
            for message in messages
        ]
        return sorted(found, key=lambda m: (m["topic"], m["key"] or str(m.get("value")).encode()))

    def decode(self, value):
        if value is None or value[:1] not in (b"\0", b"{"):
            return {"value": value}
        if value[0] == 0:
            schema = self.registry.call(f"/schemas/ids/{int.from_bytes(value[1:5], 'big')}")
            schema = json.loads(schema["schema"])
            plain = avro.schema.parse(json.dumps(schema).replace('"logicalType"', '"unused"'))
            decoder = avro.io.BinaryDecoder(io.BytesIO(value[5:]))
            found = {"schema": schema, "value": avro.io.DatumReader(plain).read(decoder)}
        else:
            found = parse(value)
            found = found if list(found) == ["schema", "payload"] else {"payload": found}
            found["value"] = found.pop("payload")
        envelope = found["value"]
        if isinstance(envelope, dict) and "source" in envelope:
            for name in ["ts_ms", "ts_us", "ts_ns"]:
                envelope[name] = type(envelope[name])
            for name in PROGRAMS_OWN + (SCANS_OWN if envelope["op"] == "r" else []):
                envelope["source"][name] = None
            # The converter would have put this default in, if it were let.
            envelope["source"]["snapshot"] = envelope["source"]["snapshot"] or "false"
            found["order"] = list(envelope), list(envelope["source"])
        return found
