"""The JSON API, and who may use it."""

import contextlib
import json
import socket
import ssl

import pytest

from outputs import FileOutput
from rig import free_port, make_certificate, wait_until
from web import api, basic, fetch

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
FEED = "CREATE CHANGEFEED FOR t INTO 'nodelocal://1/out' WITH updated, resolved='20ms'"
JSON = {"Content-Type": "application/json"}


def exchange(port, request):
    """What the server says to these bytes, even if it hangs up before their end."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client:
        with contextlib.suppress(ConnectionError):
            client.sendall(request)
            return client.recv(100)
        return b""


@pytest.mark.sanitized
def test_a_job_through_its_life(serve):
    server = serve()
    server.db.sql(TABLE, "INSERT INTO t VALUES (1, 'é')")
    assert api(server, "jobs") == {"jobs": []}
    assert api(server, "check", FEED)["problems"] == []
    assert not (server.files / "out").exists()
    job = api(server, "jobs", FEED, status=201)
    assert (job["job_id"], job["status"], job["table_count"]) == (1, "running", 1)
    assert job["description"] == server.job(1)["description"]
    wait_until(FileOutput(server.files / "out").resolved, "the scan")
    job = wait_until(lambda: (got := api(server, "jobs/1"))["history"] and got, "a moment")
    assert json.loads(job["sample"][0]["value"])["after"] == {"k": 1, "s": "é"}
    assert [span["ahead_seconds"] for span in job["spans"]] == [0]
    assert job["messages"] == 1

    for verb, status in [("pause", "paused"), ("resume", "running"), ("cancel", "canceled")]:
        assert api(server, f"jobs/1/{verb}", method="POST")["status"] == status
        assert server.job(1)["status"] == api(server, "jobs")["jobs"][0]["status"] == status
    assert (
        "was canceled" in api(server, "jobs/1/resume", method="POST", status=409)["error"]["cause"]
    )
    for method, path in [
        ("GET", "jobs/2"),
        ("POST", "jobs/2/pause"),
        ("GET", "jobs/1/pause"),
        ("POST", "jobs/1"),
        ("GET", "jobs/x"),
        ("GET", "check"),
    ]:
        assert api(server, path, method=method, status=404)["error"]["remedy"]


def test_check_finds_what_is_wrong_with_source_and_sink_and_changes_nothing(serve):
    server = serve()
    server.db.sql(TABLE)

    def problems(statement):
        found = api(server, "check", statement)["problems"]
        assert api(server, "jobs", statement, status=503 if "webhook" in statement else 400)[
            "error"
        ]
        return " / ".join(problem["cause"] for problem in found)

    both = problems("CREATE CHANGEFEED FOR missing INTO 'file:///elsewhere'")
    assert "missing" in both
    assert "stay below" in both
    assert "nope" in problems("CREATE CHANGEFEED INTO 'null://' AS SELECT nope FROM t")
    assert "needs a sink" in problems("CREATE CHANGEFEED FOR t")
    assert "expected" in problems("DROP TABLE t")
    assert "expected" in problems("DECLARED CREATE CHANGEFEED FOR t INTO 'null://'")
    assert api(server, "jobs") == {"jobs": []}
    assert not server.has_slots or server.db.is_untouched()


def test_secrets_stay_out_and_binary_rows_are_sampled_as_json(store, target):
    store.sql(TABLE, "INSERT INTO t VALUES (1, 'x')")
    api(store, "jobs", f"CREATE CHANGEFEED FOR t INTO '{target.uri}?password=hunter2'", status=201)
    api(
        store, "jobs", "CREATE CHANGEFEED FOR t INTO 'nodelocal://1/a' WITH format=avro", status=201
    )
    for job in [1, 2]:
        (message,) = wait_until(lambda j=job: api(store, f"jobs/{j}")["sample"], "a sample")
        assert json.loads(message["value"])["after"] == {"k": 1, "s": "x"}
    wrong = "CREATE CHANGEFEED FOR t INTO 'kafka://u:hunter2@h' WITH nope"
    told = [api(store, "jobs"), api(store, "jobs/1"), api(store, "check", wrong)]
    assert "hunter2" not in str(told) + fetch(store.http, "/metrics").text + store.log


def test_only_the_probes_need_no_password_and_no_other_site_changes_a_job(store):
    store.sql(TABLE, FEED)
    for path in ["/metrics", "/healthz", "/readyz"]:
        assert fetch(store.http, path).status == 200
    for headers in [{}, basic("wrong"), basic(""), basic(user="root"), {"Authorization": "Basic"}]:
        for method, path in [("GET", "/"), ("GET", "/api/jobs"), ("POST", "/api/jobs/1/cancel")]:
            reply = fetch(store.http, path, method, headers=headers)
            assert (reply.status, reply.headers["WWW-Authenticate"][:5]) == (401, "Basic")

    def cancel(headers):
        return fetch(store.http, "/api/jobs/1/cancel", "POST", headers=basic() | headers).status

    assert cancel({"Origin": "http://other.example"}) == cancel({"Origin": "null"}) == 403
    assert (
        cancel({"Sec-Fetch-Site": "cross-site"}) == cancel({"Sec-Fetch-Site": "same-site"}) == 403
    )
    assert cancel({"Content-Type": "text/plain"}) == 415
    assert fetch(store.http, "/api/jobs/1/cancel", "OPTIONS").status == 405
    assert store.job(1)["status"] == "running"
    assert cancel({"Origin": f"http://127.0.0.1:{store.http}"}) == 200


def test_off_loopback_the_password_needs_tls(own_store, tmp_path):
    certificate, key = make_certificate(tmp_path)
    port = free_port()
    own_store(f"--http=0.0.0.0:{port}", f"--tls-cert={certificate}", f"--tls-key={key}")
    assert fetch(port, "/metrics").status == 200
    assert fetch(port, "/").status == 403, "it has asked for the password"
    tls = ssl.create_default_context(cafile=certificate)
    assert fetch(port, "/api/jobs", headers=basic(), tls=tls).json == {"jobs": []}


@pytest.mark.sanitized
def test_bad_requests_are_refused_and_idle_clients_hold_up_nothing(store):
    def post(body, **headers):
        return fetch(store.http, "/api/jobs", "POST", body, basic() | JSON | headers).status

    for body in [
        "",
        "{",
        "[" * 100_000,
        '{"statement": 1}',
        '{"sql": "x"}',
        b'{"statement": "\xff"}',
    ]:
        assert post(body) == 400
    assert post(None, **{"Content-Length": str(6 << 20)}) == 413
    assert post("{}", **{"Content-Encoding": "gzip"}) == 415
    unsent = b"POST /api/jobs HTTP/1.1\r\nContent-Length: 5000000\r\n\r\n"
    assert exchange(store.http, unsent).startswith(b"HTTP/1.1 401"), "it has waited for the body"
    assert fetch(store.http, "/" + "a" * 5000).status == 414
    assert fetch(store.http, "/healthz", headers={"Range": "bytes=0-0,0-0,9-99"}).text == "ok\n"
    for request in [
        b"\0\1\2\r\n\r\n",
        b"GET /" + b"a" * (1 << 20),
        b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 20_000,
        b"\x16\3\1",
    ]:
        assert exchange(store.http, request)[:10] in (b"", b"HTTP/1.1 4")
    with contextlib.ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(socket.create_connection(("127.0.0.1", store.http))).send(b"GET ")
        assert fetch(store.http, "/healthz").status == 200
        assert store.stop() == 0


def test_http_can_be_off(own_store):
    with pytest.raises(ConnectionRefusedError):
        fetch(own_store("--http=off").http, "/healthz")
