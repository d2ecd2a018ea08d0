"""Sends messages that hold their own time, as pgbench sends transactions: at random, at a rate."""

import random
import sys
import time

from confluent_kafka import Producer

MESSAGE_BYTES = 500  # About as many as a tick has in Debezium's envelope.


def main(address: str, topic: str, rate: int, count: int) -> int:
    settings = {"linger.ms": "0", "enable.idempotence": "true", "socket.nagle.disable": "true"}
    producer = Producer({"bootstrap.servers": address, **settings})
    producer.list_topics(topic, 30)
    due = time.monotonic()
    for number in range(count):
        due += random.expovariate(rate)
        time.sleep(max(due - time.monotonic(), 0))
        value = f"at={time.time_ns() // 1000}".ljust(MESSAGE_BYTES)
        producer.produce(topic, value, str(number))
        producer.poll(0)
    return 1 if producer.flush(30) else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
