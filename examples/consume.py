"""Keeps a copy of a table from its Kafka topic, and prints it at each consistent state.

Usage: consume.py BROKERS TOPIC
The feed needs the options updated and resolved.
"""

import json
import sys
from decimal import Decimal

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition


class Copy:
    def __init__(self, partitions: list[int]) -> None:
        self.rows: dict[str, object] = {}
        self.as_of = Decimal(0)
        self._resolved = dict.fromkeys(partitions, Decimal(0))
        # By time and key, so a repeat replaces itself. A truncate's key is "", which sorts first.
        self._waiting: dict[tuple[Decimal, str], object] = {}

    def take(self, partition: int, key: str, value: bytes) -> bool:
        """Returns whether the rows have changed."""
        message = json.loads(value, parse_float=str)
        if "resolved" in message:
            self._resolved[partition] = max(self._resolved[partition], Decimal(message["resolved"]))
            return self._apply(min(self._resolved.values()))
        if {"partition", "shard"} & message.get("truncate", message.get("drop", {})).keys():
            sys.exit("only some rows were removed, and this example cannot tell which")
        updated = Decimal(message["updated"])
        if updated > self.as_of:  # Or else it is a repeat.
            self._waiting[updated, key] = message.get("after")
        return False

    def _apply(self, resolved: Decimal) -> bool:
        due = sorted(version for version in self._waiting if version[0] <= resolved)
        for updated, key in due:
            row = self._waiting.pop((updated, key))
            if not key:
                self.rows.clear()
            elif row is None:
                self.rows.pop(key, None)
            else:
                self.rows[key] = row
        self.as_of = resolved
        return bool(due)


def main(brokers: str, topic: str) -> None:
    settings = {"bootstrap.servers": brokers, "group.id": "example", "enable.auto.commit": "false"}
    consumer = Consumer({**settings, "isolation.level": "read_committed"})
    partitions = list(consumer.list_topics(timeout=10).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
    copy = Copy(partitions)
    while True:
        message = consumer.poll(1)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        if copy.take(message.partition(), (message.key() or b"").decode(), message.value()):
            print(json.dumps({"as_of": str(copy.as_of), "rows": copy.rows}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
