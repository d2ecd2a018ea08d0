"""Keeps a copy of a table from its Kafka topic, and prints it at each consistent state.

Usage: consume.py BROKERS TOPIC
The feed needs the options updated and resolved.
"""

import json
import sys
from decimal import Decimal
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition


def comparable(value: Any) -> Any:
    """A key's part, or a bound. Times sort as texts once their Z is gone."""
    return value.removesuffix("Z") if isinstance(value, str) else value


def is_within(key: list[Any], bounds: list[dict[str, Any]]) -> bool:
    """Whether a row belongs to the partition with these bounds. No bounds mean the whole table."""

    def passes(test: dict[str, Any]) -> bool:
        if "outside" in test:
            return not any(is_within(key, other) for other in test["outside"])
        if "in" in test:
            return key[test["key"]] in test["in"]
        part = comparable(key[test["key"]])
        return ("from" not in test or comparable(test["from"]) <= part) and (
            "to" not in test or part < comparable(test["to"])
        )

    return all(map(passes, bounds))


class Copy:
    def __init__(self, partitions: list[int]) -> None:
        self.rows: dict[str, object] = {}
        self.as_of = Decimal(0)
        self._resolved = dict.fromkeys(partitions, Decimal(0))
        # By time and key, so a repeat replaces itself. A notice has its bounds in place of a key,
        # after a space, which sorts first.
        self._waiting: dict[tuple[Decimal, str], Any] = {}

    def take(self, partition: int, key: str, value: bytes) -> bool:
        """Returns whether the rows have changed."""
        message = json.loads(value, parse_float=str)
        if "resolved" in message:
            self._resolved[partition] = max(self._resolved[partition], Decimal(message["resolved"]))
            return self._apply(min(self._resolved.values()))
        content = message.get("after")
        if not key:
            exact = json.loads(value, parse_float=Decimal)
            notice = exact.get("truncate") or exact["drop"]
            if "shard" in notice:
                sys.exit("one shard's rows were removed, and this example cannot tell which")
            content = notice.get("bounds", [])
            key = f" {content}"
        updated = Decimal(message["updated"])
        if updated > self.as_of:  # Or else it is a repeat.
            self._waiting[updated, key] = content
        return False

    def _apply(self, resolved: Decimal) -> bool:
        due = sorted(version for version in self._waiting if version[0] <= resolved)
        for updated, key in due:
            content = self._waiting.pop((updated, key))
            if key.startswith(" "):
                self.rows = {
                    text: row
                    for text, row in self.rows.items()
                    if not is_within(json.loads(text, parse_float=Decimal), content)
                }
            elif content is None:
                self.rows.pop(key, None)
            else:
                self.rows[key] = content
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
