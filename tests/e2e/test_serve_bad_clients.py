"""A client that is broken, greedy or stalled gets an error, and harms no other."""

import contextlib
import random
import resource
import struct
from pathlib import Path

import pytest

from raw_client import (
    FLUSH,
    GSS_REQUEST,
    SYNC,
    RawClient,
    bind,
    close,
    describe,
    execute,
    logged_in,
    message,
    opening,
    parse,
    query,
    request,
    strings,
)
from rig import wait_until

TABLE = "CREATE TABLE t(k int PRIMARY KEY, v text)"
SELECT = "SELECT $1::int + k, $2::text[] FROM t"
MESSAGES = [
    query("SELECT k FROM t WHERE v = 'a'"),
    parse(SELECT, oids=[23, 0]),
    bind(b"1", b"{a,b}"),
    describe("S"),
    describe("P"),
    execute(rows=1),
    close("P"),
]


@pytest.fixture
def watched(own_store):
    """Starts a server with a table, and a good client that must still work after the test."""
    with contextlib.ExitStack() as stack:

        def start(*flags):
            store = own_store(*flags)
            good = stack.enter_context(logged_in(store))
            assert "E" not in good.sql(f"{TABLE}; INSERT INTO t VALUES (0, 'a')").kinds
            stack.callback(check, good)
            return store

        def check(good):
            assert good.sql("UPDATE t SET v = 'b' WHERE k = 0 RETURNING v").values == ["b"]

        yield start


def admitted(store):
    """Waits for a free place."""

    def attempt():
        with contextlib.ExitStack() as stack:
            client = stack.enter_context(RawClient(store))
            if client.log_in().kinds.endswith("Z"):
                stack.pop_all()
                return client

    return wait_until(attempt, "a place")


def address_space(store):
    status = Path(f"/proc/{store.process.pid}/status").read_text()
    return int(status.split("VmSize:")[1].split()[0]) * 1024


def test_malformed_openings(watched):
    store = watched()
    for data in [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\0\0\0\0",
        b"\xff\xff\xff\xff",
        message(""),
        opening(2 << 16),
        opening(application_name="x" * 20_000),
        message("", opening()[4:-1]),
        message("", opening()[4:] + b"more"),
        opening() + message("p"),
        opening() + message("p", strings("PLAIN") + b"\0\0\0\0"),
        opening() + message("p", strings("SCRAM-SHA-256") + b"\xff\xff\xff\xff"),
        opening() + b"p\x7f\xff\xff\xff",
    ]:
        with RawClient(store) as client:
            assert client.last_words(data).code == "08P01", data
    with RawClient(store) as client:
        for _ in range(3):
            client.send(request(GSS_REQUEST))
            assert client.socket.recv(1) == b"N"
        assert client.read().code == "08P01"


def test_malformed_messages(watched):
    store = watched()
    cases = [b"?", message("p"), b"Q\0\0\0\3", b"Q\x7f\xff\xff\xff", b"d\xff\xff\xff\xff"]
    cases += [describe("X"), close("X"), message("B", b"\0\0\0\0\0\1\xff\xff\xff\xfe\0\0")]
    for whole in MESSAGES:
        kind, body = chr(whole[0]), whole[5:]
        cuts = {0, len(body) // 2, len(body) - 1}
        cases += [message(kind, body[:size]) for size in cuts] + [message(kind, body + b"\0")]
    for data in cases:
        with logged_in(store) as client:
            error = client.last_words(data).error
            assert (error["S"], error["C"]) == ("FATAL", "08P01"), data


def test_messages_that_do_not_fit_leave_the_connection_usable(watched):
    with logged_in(watched()) as client:
        for messages, code in [
            ([bind(statement="missing")], "26000"),
            ([execute("missing")], "34000"),
            ([parse("SELECT 1", "twice"), parse("SELECT 1", "twice")], "42P05"),
            ([parse("SELECT 1; SELECT 2")], "42601"),
            ([parse("SELECT $1", oids=[999_999])], "0A000"),
            ([parse(SELECT), bind(b"1")], "08P01"),
            ([parse(SELECT), bind(b"1", b"{}", form=2)], "08P01"),
            ([parse(SELECT), bind(b"1", b"\x7f" * 20, form=1)], "22P03"),
            ([parse(SELECT), bind(b"1", b"{\xff}")], "22021"),
            ([message("P", b"\0SELECT '\xff'\0\0\0")], "22021"),
            ([parse("SELECT " + "(" * 50_000 + "1" + ")" * 50_000)], "54001"),
            ([parse("SELECT 1" + "+1" * 50_000)], "54001"),
            ([parse("SELECT 1" + " " * 5_000_000)], "54000"),
        ]:
            assert client.ask(*messages, execute(), SYNC).code == code
            assert client.sql("SELECT 1").values == ["1"]


def test_the_deepest_statement_runs_whatever_the_stack_limit(watched):
    usual = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (2**21, usual[1]))
    try:
        store = watched()
    finally:
        resource.setrlimit(resource.RLIMIT_STACK, usual)
    assert store.value("SELECT 1" + "+1" * 990) == 991


def test_a_truncated_exchange_writes_nothing(watched):
    store = watched()
    insert = parse("INSERT INTO t VALUES ($1)") + bind(b"1") + execute()
    copy = query("COPY t FROM STDIN") + message("d", b"1\ta\n")
    for whole in [query("INSERT INTO t VALUES (1)"), insert + FLUSH + SYNC, copy + message("c")]:
        for size in [1, 5, len(whole) // 2, len(whole) - 5, len(whole) - 1]:
            with logged_in(store) as client:
                client.last_words(whole[:size])
    for ending, code in [(message("f", b"no\0"), "57014"), (query("COMMIT"), "08P01")]:
        with logged_in(store) as client:
            assert client.last_words(copy, ending).code == code
    assert store.value("SELECT count(*) FROM t") == 1


def test_random_mutations(watched):
    store = watched()
    chance = random.Random(1)
    array = struct.pack("!6I", 1, 0, 25, 1, 1, 1) + b"a"
    exchange = [*MESSAGES, bind(b"\0\0\0\1", array, form=1), execute(), SYNC]
    exchange += [query("BEGIN; COPY t FROM STDIN"), message("d", b"1\ta\n"), message("c")]
    codes = set()
    for _ in range(400):
        data = bytearray(b"".join(exchange))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 255, chance.randrange(256)])
        with logged_in(store) as client:
            for body in client.last_words(data).bodies("E"):
                codes.add(body.decode().split("\0")[2][1:])
    assert {"08P01", "42601", "22P03"} <= codes
    assert not any(code.startswith("XX") for code in codes)


def test_too_many_connections(watched):
    store = watched("--max-connections=2")
    with logged_in(store) as last:
        with RawClient(store) as extra:
            assert extra.log_in().code == "53300"
        last.send(query("SELECT pg_sleep(1000)"))
        last.cancel_until_answered()  # A cancel needs no place.
        assert last.read().code == "57014"
    admitted(store).close()


def test_connections_that_never_log_in_keep_nobody_out(watched):
    store = watched("--max-connections=2")
    with contextlib.ExitStack() as stack:
        strangers = [stack.enter_context(RawClient(store)) for _ in range(300)]
        with logged_in(store) as client:
            assert client.sql("SELECT 1").values == ["1"]
        assert strangers[0].read().code == "53300"


def test_stalls(watched):
    store = watched("--stall-timeout=1s")
    with contextlib.ExitStack() as stack:
        stalled = []
        for data, reason in [
            (b"", "before logging in"),
            (opening(), "before logging in"),
            (query("SELECT 1")[:-1], "in the middle of a message"),
            (query("BEGIN; DELETE FROM t"), "in a transaction"),
            (parse("DELETE FROM t") + bind() + execute() + FLUSH, "in a transaction"),
            (query("COPY t FROM STDIN") + message("d", b"1\ta\n"), "in a transaction"),
        ]:
            client = stack.enter_context((RawClient if "logging" in reason else logged_in)(store))
            client.send(data)
            stalled.append((client, reason))
        for client, reason in stalled:
            assert f"has stalled {reason}" in client.read(until="").error["M"]
    assert store.sql("SELECT k FROM t") == [(0,)]


@pytest.mark.parametrize(
    "statement",
    ["SELECT * FROM generate_series(1, 9000000000)", "COPY (CREATE CHANGEFEED FOR t) TO STDOUT"],
)
def test_a_client_that_does_not_read_loses_its_place(watched, statement):
    store = watched("--stall-timeout=1s", "--max-connections=2")
    with logged_in(store) as deaf:
        deaf.sql("INSERT INTO t SELECT k, repeat('x', 10000) FROM generate_series(1, 2000) k")
        deaf.send(query(statement))
        admitted(store).close()


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE CHANGEFEED FOR t WITH initial_scan='no'",
        "SELECT pg_sleep(1000)",
        "SELECT count(*) FROM generate_series(1, 9000000000000000000)",
    ],
)
def test_a_client_that_vanishes_loses_its_place(watched, statement):
    store = watched("--max-connections=2")
    with logged_in(store) as client:
        client.send(query(statement))
        if "CHANGEFEED" in statement:
            client.read(until="T")
    admitted(store).close()


@pytest.mark.parametrize(
    "keep",
    [
        lambda name: parse(f"SELECT '{'x' * 4000}'", name),
        lambda name: parse("SELECT 1", name, oids=[25] * 10_000),
        lambda name: parse("SELECT $1") + bind(b"x" * 200_000, portal=name),
    ],
    ids=["texts", "parameters", "portals"],
)
def test_many_small_objects_count_against_the_budget(watched, keep):
    with logged_in(watched("--max-sql-memory=8MB")) as client:
        assert client.ask(*(keep(f"n{number}") for number in range(100)), SYNC).code == "53200"
        assert client.sql("DEALLOCATE ALL").kinds == "CZ"
        assert "E" not in client.ask(keep("again"), SYNC).kinds


def test_a_message_over_the_budget_is_refused(watched):
    with logged_in(watched("--max-sql-memory=8MB")) as client:
        row = "SELECT repeat('x', 3000000), repeat('y', 3000000)"
        for statement in [row, f"COPY ({row}) TO STDOUT", "END;" * 30_000]:
            assert client.sql(statement).code == "53200"
        assert client.sql("SELECT repeat('x', 3000000)").kinds == "TDCZ"
        assert client.ask(parse("SELECT $1"), bind(b"x" * 5_000_000), until="E").code == "53200"


def test_a_commit_does_not_fail_for_the_size_of_its_answer(watched):
    store = watched("--max-sql-memory=8MB")
    # Bytes take twice as much as text.
    insert = "INSERT INTO t SELECT generate_series FROM generate_series(1, 30) RETURNING $1::bytea"
    with logged_in(store) as client:
        answer = client.ask(parse(insert), bind(b"x" * 100_000), execute(rows=100), SYNC)
        assert answer.bodies("C") == [b"INSERT 0 30\0"]


def test_running_out_of_memory_ends_one_connection(watched):
    store = watched()
    with logged_in(store) as client:
        limit = address_space(store) + 200_000_000
        if limit > 2**40:
            pytest.skip("a sanitizer aborts when memory runs out")
        resource.prlimit(store.process.pid, resource.RLIMIT_AS, (limit, limit))
        assert client.sql("SELECT repeat('x', 250000000)").code == "53200"
