"""The Kafka broker and the schema registry that Tidemark and Debezium both write to."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from rig.kafka import Kafka
from rig.registry import Registry

PARTITIONS = 3


@dataclass
class Topics:
    prefix: str
    partitions: list[TopicPartition]
    consumer: Consumer

    def count(self) -> int:
        return sum(self.consumer.get_watermark_offsets(part, 30)[1] for part in self.partitions)


class Broker:
    def __init__(self, kafka: Kafka, registry: Registry) -> None:
        self.address = kafka.address
        self.registry = registry
        self._admin = AdminClient({"bootstrap.servers": self.address})
        self._prefixes = (f"run{number}" for number in itertools.count())

    @contextmanager
    def topics(self, tables: list[str]) -> Iterator[Topics]:
        """New ones, named as Debezium names them."""
        prefix = next(self._prefixes)
        names = [f"{prefix}.public.{table}" for table in tables]
        for done in self._admin.create_topics([NewTopic(n, PARTITIONS, 1) for n in names]).values():
            done.result()
        settings = {
            "group.id": prefix,
            "enable.auto.commit": "false",
            "socket.nagle.disable": "true",
        }
        consumer = Consumer({"bootstrap.servers": self.address, **settings})
        partitions = [TopicPartition(n, number, 0) for n in names for number in range(PARTITIONS)]
        try:
            yield Topics(prefix, partitions, consumer)
        finally:
            consumer.close()
        for done in self._admin.delete_topics(names).values():
            done.result()
