"""One check of the guarantees, for every sink."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Version:
    topic: str
    key: tuple
    updated: Decimal
    after: dict | None


@dataclass(frozen=True)
class Notice:
    """A truncate or a drop."""

    topic: str
    updated: Decimal
    kind: str
    partition: str | None = None


@dataclass(frozen=True)
class Resolved:
    timestamp: Decimal


def resolved_everywhere(partitions):
    return min(
        max((event.timestamp for event in events if isinstance(event, Resolved)), default=0)
        for events in partitions
    )


def first_deliveries(events, compares_repeats=True):
    """Checks one partition's order, repeats and resolved promise."""
    seen, newest, resolved = {}, {}, 0
    for event in events:
        if isinstance(event, Resolved):
            resolved = max(resolved, event.timestamp)
            continue
        key = (event.topic, event if isinstance(event, Notice) else event.key)
        if first := seen.get((key, event.updated)):
            assert event == first or not compares_repeats, f"a repeat differs: {event}"
            continue
        assert event.updated > resolved, f"new at or below resolved {resolved}: {event}"
        assert event.updated > newest.get(key, 0), f"out of order: {event}"
        assert event.updated >= newest.get(event.topic, 0), f"after a truncate or drop: {event}"
        if isinstance(event, Notice) and not event.partition:
            newest[event.topic] = event.updated
        seen[key, event.updated], newest[key] = event, event.updated
    return list(seen.values())


def replay(events):
    """The rows that a consumer holds, by topic and key, if the last message wins."""
    tables = defaultdict(dict)
    for event in events:
        if isinstance(event, Notice):
            assert not event.partition, "a replay cannot tell a partition's rows"
            tables[event.topic].clear()
        elif isinstance(event, Version) and event.after is None:
            tables[event.topic].pop(event.key, None)
        elif isinstance(event, Version):
            tables[event.topic][event.key] = event.after
    return tables


def check_balance(versions, timestamps, balance, total):
    balances, running = {}, 0
    pending = sorted(versions, key=lambda version: version.updated, reverse=True)
    for timestamp in sorted(timestamps):
        while pending and pending[-1].updated <= timestamp:
            version = pending.pop()
            amount = balance(version) if version.after else 0
            running += amount - balances.get((version.topic, version.key), 0)
            balances[version.topic, version.key] = amount
        assert running == total, f"the bank is off by {running - total} at {timestamp}"


def validate(partitions, tables, balance, total):
    """`partitions` are lists of events in delivery order, and `tables` the source's, by topic.

    `balance` gives a version's share of `total`.
    """
    versions, home = [], {}
    for number, events in enumerate(partitions):
        for version in first_deliveries(events):
            assert home.setdefault((version.topic, version.key), number) == number, "a key moved"
            versions.append(version)

    complete = resolved_everywhere(partitions)
    assert complete, "a partition has no resolved timestamp"
    every = {e.timestamp for events in partitions for e in events if isinstance(e, Resolved)}
    check_balance(versions, [at for at in every if at <= complete], balance, total)

    # As the simplest consumer would: the last message wins, repeat or not.
    replayed = replay(event for events in partitions for event in events)
    assert replayed.keys() <= tables.keys()
    for topic, table in tables.items():
        got = replayed[topic]
        wrong = [key for key in got.keys() | table.keys() if got.get(key) != table.get(key)]
        assert not wrong, f"replay differs from {topic} at {len(wrong)} keys, such as {wrong[:5]}"
