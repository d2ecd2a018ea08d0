"""Reads a feed's output as a consumer would, with none of Tidemark's code."""

import gzip
import re
import uuid
from decimal import Decimal

import zstandard
from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient

from harness import parse, resolved_of
from validator import Notice, Resolved, Version

DATA_FILE = re.compile(
    r"(?P<stamp>\d{33})-(?P<run>[0-9a-f]{16})-\d+-\d+-(?P<seq>[0-9a-f]{8})"
    r"-(?P<topic>.+)-(?P<schema>[0-9a-f]+)\.ndjson(\.gz|\.zst)?"
)
# Without this, release 0.1.0 cannot start an exactly-once feed on a stock broker.
NO_AUTO_CREATION = "&kafka.allow.auto.create.topics=false"


def to_event(topic, value, key=None):
    if timestamp := resolved_of(value):
        return Resolved(timestamp)
    for kind in ("truncate", "drop"):
        if what := value.get(kind):
            assert key is None
            return Notice(what["table"], Decimal(value["updated"]), kind, what.get("partition"))
    return Version(topic, tuple(key or value["key"]), Decimal(value["updated"]), value["after"])


class FileOutput:
    def __init__(self, directory, parameters=""):
        self.directory = directory
        self.uri = f"file://{directory}{parameters}"

    def paths(self):
        return sorted(path for path in self.directory.rglob("*") if path.is_file())

    def data_files(self):
        return [path for path in self.paths() if path.suffix != ".RESOLVED"]

    def lines(self, path):
        data = path.read_bytes()
        if path.suffix == ".gz":
            data = gzip.decompress(data)
        elif path.suffix == ".zst":
            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
        assert data.endswith(b"\n"), f"{path} is not whole"
        return data.split(b"\n")[:-1]

    def values(self):
        return [parse(line) for path in self.data_files() for line in self.lines(path)]

    def resolved(self):
        markers = sorted(self.directory.rglob("*.RESOLVED"))
        return resolved_of(parse(markers[-1].read_text())) if markers else 0

    def partitions(self):
        events = []
        for path in self.paths():
            if path.suffix == ".RESOLVED":
                events.append(to_event(None, parse(path.read_text())))
            else:
                topic = DATA_FILE.fullmatch(path.name)["topic"]
                events += [to_event(topic, parse(line)) for line in self.lines(path)]
        return [events]


class KafkaOutput:
    """The topics `names`, under a prefix of their own."""

    def __init__(self, broker, *names):
        self.broker = broker
        self.prefix = f"{uuid.uuid4().hex[:8]}."
        self.topics = [self.prefix + name for name in names]
        self.uri = f"kafka://{broker.address}?topic_prefix={self.prefix}"
        self.admin = AdminClient({"bootstrap.servers": broker.address, "log_level": 0})
        self._messages = {}
        self.isolation = "read_committed"

    def messages(self):
        """All that is there now, by topic and partition."""
        settings = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer(
            {"bootstrap.servers": self.broker.address, "fetch.wait.max.ms": 10, **settings}
            | {"isolation.level": self.isolation}
        )
        topics = consumer.list_topics(timeout=30).topics
        unread = {(name, number) for name in self.topics for number in topics[name].partitions}
        read = self._messages
        starts = {at: read[at][-1].offset() + 1 if read.setdefault(at, []) else 0 for at in unread}
        consumer.assign([TopicPartition(*at, start) for at, start in starts.items()])
        while unread:
            for message in consumer.consume(10000, 0.05):
                at = (message.topic(), message.partition())
                if not message.error():
                    read[at].append(message)
                else:
                    assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                    unread.discard(at)
        consumer.close()
        return read

    def records(self):
        """The keys and values of the rows."""
        every = (message for messages in self.messages().values() for message in messages)
        return [(message.key(), message.value()) for message in every if message.key()]

    def key_of(self, message):
        return message.key() and parse(message.key())

    def value_of(self, message):
        return parse(message.value())

    def resolved(self):
        def newest(messages):
            keyless = (message for message in reversed(messages) if message.key() is None)
            return next(filter(None, (resolved_of(self.value_of(m)) for m in keyless)), 0)

        return min(map(newest, self.messages().values()))

    def partitions(self):
        return [
            [
                to_event(topic.removeprefix(self.prefix), self.value_of(m), self.key_of(m))
                for m in messages
            ]
            for (topic, _), messages in self.messages().items()
        ]


def catch_up(feed, db, output):
    now = db.now()
    feed.wait_until(lambda: output.resolved() >= now, "a resolved timestamp")
