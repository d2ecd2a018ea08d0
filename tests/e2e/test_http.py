"""What the HTTP server does for every route: framing, limits, deadlines and threads."""

import contextlib
import json
import resource
import socket
import time
from pathlib import Path

import pytest

from raw_client import logged_in
from rig import wait_until
from web import basic, fetch

CHECK = (
    "POST /api/check HTTP/1.1\r\nContent-Type: application/json\r\n"
    f"Authorization: {basic()['Authorization']}\r\n"
).encode()
BODY = json.dumps({"statement": "CREATE CHANGEFEED FOR missing INTO 'null://'"}).encode()
HEALTH = b"GET /healthz HTTP/1.1\r\n"


def connect(store, first_bytes=b""):
    client = socket.create_connection(("127.0.0.1", store.http), timeout=30)
    client.sendall(first_bytes)
    return client


def read_to_end(client):
    return b"".join(iter(lambda: client.recv(1 << 16), b""))


def response_to(store, request):
    with connect(store, request) as client:
        return read_to_end(client)


def status_of(store, request):
    return int(response_to(store, request).split()[1])


def chunked(*chunks):
    framed = (b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
    return b"Transfer-Encoding: chunked\r\n\r\n" + b"".join(framed)


def process_status(store, name):
    status = Path(f"/proc/{store.process.pid}/status").read_text()
    return int(status.split(f"{name}:")[1].split()[0])


def test_every_response_has_the_default_headers(store):
    for path, status in [("/healthz", 200), ("/", 401), ("/" + "a" * 200, 414)]:
        reply = fetch(store.http, path, headers={"Accept-Encoding": "gzip, br"})
        assert reply.status == status
        assert reply.headers["Cache-Control"] == "no-store"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "frame-ancestors 'none'" in reply.headers["Content-Security-Policy"]
        assert reply.headers["Connection"] == "close"
        assert reply.headers["Content-Length"] == str(len(reply.text))
        assert "Content-Encoding" not in reply.headers


def test_head_gets_the_length_and_no_body(store):
    response = response_to(store, b"HEAD /healthz HTTP/1.1\r\n\r\n")
    assert response.startswith(b"HTTP/1.1 200 OK\r\n")
    assert b"\r\nContent-Length: 3\r\n" in response
    assert response.endswith(b"\r\n\r\n")
    assert response_to(store, b"HEAD / HTTP/1.1\r\n\r\n").endswith(b"\r\n\r\n")
    assert response_to(store, b"GET /healthz HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\nok\n")


def test_a_path_is_decoded_and_its_query_is_ignored(store):
    for path in ["/%68ealth%7A", "/healthz?a=b&c", "/healthz?%zz", "/healthz?" + "a" * 1000]:
        assert fetch(store.http, path).text == "ok\n"
    for path in ["/healthz%3Fa=b", "/healthz%", "/healthz%00", "/%2568ealthz", "/" + "%61" * 199]:
        assert fetch(store.http, path, headers=basic()).status == 404


@pytest.mark.sanitized
def test_a_body_may_be_chunked_or_wait_for_100_continue(store):
    response = response_to(store, CHECK + chunked(BODY[:9], BODY[9:], b" " * 100_000))
    assert response.startswith(b"HTTP/1.1 200")
    assert b"missing" in response
    with connect(store, CHECK + b"Expect: 100-continue\r\n") as client:
        client.sendall(b"Content-Length: %d\r\n\r\n" % len(BODY))
        interim = b"HTTP/1.1 100 Continue\r\n\r\n"
        assert client.makefile("rb").read(len(interim)) == interim
        client.sendall(BODY)
        assert b"missing" in read_to_end(client)


@pytest.mark.sanitized
def test_requests_at_and_beyond_the_limits(store):
    field = b"a: " + b"b" * 8000 + b"\r\n"
    for request, status in [
        (HEALTH + field * 4 + b"\r\n", 200),
        (HEALTH + field * 5 + b"\r\n", 400),
        (HEALTH + b"a: " + b"b" * 9000 + b"\r\n\r\n", 400),
        (b"GET /healthz?" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n", 414),
        (b"GET /healthz HTTP/2.0\r\n\r\n", 400),
        (b"FETCH /healthz HTTP/1.1\r\n\r\n", 400),
        (CHECK + b"Content-Length: %d\r\n\r\n" % (5 << 20) + BODY.ljust(5 << 20), 200),
        (CHECK + b"Content-Length: %d\r\n\r\n" % ((5 << 20) + 1), 413),
        (CHECK + chunked(BODY, b" " * (5 << 20)), 400),
        (CHECK + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n", 400),
    ]:
        assert status_of(store, request) == status, request[:200]


def test_a_header_that_arrives_in_pieces_has_the_same_limit(store):
    with connect(store, HEALTH + b"a") as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(40):
            time.sleep(0.005)
            client.sendall(b": " + b"b" * 1000 + b"\r\na")
        client.sendall(b": b\r\n\r\n")
        assert read_to_end(client).startswith(b"HTTP/1.1 400")


def test_slow_clients_fill_the_server_for_only_ten_seconds(store):
    beginnings = [b"", b"GET /he", HEALTH, CHECK + b"Content-Length: 9\r\n\r\n{"]
    start = time.monotonic()
    with contextlib.ExitStack() as stack:
        slow = [stack.enter_context(connect(store, first)) for first in beginnings * 32]
        assert fetch(store.http, "/healthz").status == 200
        assert time.monotonic() - start >= 10
        assert {read_to_end(client)[:12] for client in slow} == {b"", b"HTTP/1.1 400"}


@pytest.mark.sanitized
def test_a_stop_ends_the_wait_for_a_body(store):
    with connect(store, CHECK + b"Expect: 100-continue\r\nContent-Length: 9\r\n\r\n") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        start = time.monotonic()
        assert store.stop() == 0
        assert time.monotonic() - start < 9


def test_a_thread_ends_with_its_connection(store):
    before = process_status(store, "Threads")
    with contextlib.ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(connect(store, HEALTH))
            stack.enter_context(logged_in(store))
    wait_until(lambda: process_status(store, "Threads") < before + 10, "the threads to end")


def test_a_server_that_cannot_start_threads_answers_probes_and_recovers(store):
    size = process_status(store, "VmSize") * 1024
    if size > 2**40:
        pytest.skip("a sanitizer aborts when memory runs out")
    usual = resource.prlimit(store.process.pid, resource.RLIMIT_AS)
    # Too little for a thread's stack.
    resource.prlimit(store.process.pid, resource.RLIMIT_AS, (size + (8 << 20), usual[1]))
    with contextlib.ExitStack() as stack:
        # The C library keeps the stacks of a few threads that have ended. These use them up.
        for _ in range(10):
            stack.enter_context(socket.create_connection(("127.0.0.1", store.port)))
        wait_until(lambda: "cannot start a thread" in store.log, "the warning")
        assert fetch(store.http, "/healthz").status == 200
    resource.prlimit(store.process.pid, resource.RLIMIT_AS, usual)
    assert store.value("SELECT 1") == 1
