import contextlib
import threading
import time
import urllib.parse

import pytest

from harness import afters, parse
from outputs import FileOutput, catch_up
from receiver import HANG, Answer, Receiver, pem
from rig import free_port, make_certificate, wait_until
from sink_outputs import WebhookOutput

TABLE = "CREATE TABLE t(k int PRIMARY KEY, s text)"
ONE_ROW = f"{TABLE}; INSERT INTO t VALUES (7, 'rope')"
MANY_ROWS = f"{TABLE}; INSERT INTO t SELECT k, 'x' FROM generate_series(1, 900) k"


def command(db, url, options="initial_scan='only'"):
    return "run", db.uri, f"CREATE CHANGEFEED FOR t INTO 'webhook-{url}' WITH {options}"


def configured(config):
    return f"initial_scan='only', webhook_sink_config='{config}'"


@pytest.fixture
def output():
    return WebhookOutput()


@pytest.mark.sanitized
@pytest.mark.parametrize("compression", ["", "gzip", "zstd"])
def test_the_bytes_and_headers(serve, output, compression):
    server = serve()
    server.db.sql(ONE_ROW)
    options = "resolved='20ms', webhook_auth_header='Bearer hunter2', "
    options += """extra_headers='{"X-Key": "hunter2"}'"""
    options += compression and f", compression={compression}"
    with Receiver(output) as receiver:
        server.sql(
            command(server.db, f"{receiver.url}/in%2Fbox?to=a%20b&token=hunter2", options)[2]
        )
        wait_until(lambda: len(output.requests) > 20, "requests")
        assert "hunter2" not in f"{server.job(1)} {server.log}"
    first, second = output.bodies()[:2]
    assert first == (
        b'{"payload":[{"after": {"k": 7, "s": "rope"}, "key": [7], "topic": "t", "updated": "%s"}],'
        b'"length":1}' % parse(first)["payload"][0]["updated"].encode()
    )
    assert second == b'{"resolved":"%s"}' % parse(second)["resolved"].encode()
    request = output.requests[0]
    assert (request.method, request.path) == ("POST", "/in%2Fbox?to=a%20b&token=hunter2")
    names = ["Content-Type", "Authorization", "X-Key"]
    assert [request.headers[n] for n in names] == ["application/json", "Bearer hunter2", "hunter2"]
    assert len({request.port for request in output.requests}) == 1, "connections are not reused"


def test_a_sink_that_is_slower_than_the_checkpoint_interval_keeps_up(db15, tidemark, output):
    db15.sql(TABLE)

    def respond(request):
        time.sleep(0.2)
        return output(request)

    with Receiver(respond) as receiver:
        feed = tidemark.start(*command(db15, receiver.url, "resolved='20ms'"))
        feed.wait_until(lambda: len(output.requests) > 6, "resolved timestamps")
    stamps = [float(parse(body)["resolved"]) / 1e9 for body in output.bodies()]
    assert stamps[6] - stamps[1] > 0.5, "it sends each of the source's heartbeats in turn"


def test_requests_run_side_by_side_and_never_share_a_key(db15, tidemark, output):
    db15.sql(MANY_ROWS)
    running, shared, together = [], [], threading.Barrier(4)

    def respond(request):
        keys = {row["key"][0] for row in parse(request.body).get("payload", [])}
        shared.extend(keys & other for other in running.copy() if keys & other)
        running.append(keys)
        if len(output.requests) == 0:
            # The abort below can reach one that has passed the barrier, but not yet woken.
            with contextlib.suppress(threading.BrokenBarrierError):
                together.wait(30)
        running.remove(keys)
        return output(request)

    config = '{"Flush": {"Messages": 20, "Frequency": "5ms"}}'
    with Receiver(respond) as receiver:
        options = f"resolved='20ms', webhook_sink_config='{config}', webhook_client_timeout='60s'"
        feed = tidemark.start(*command(db15, receiver.url, options))
        feed.wait_until(lambda: output.requests, "four requests at once")
        together.abort()
        db15.sql(*(f"UPDATE t SET s = {n} WHERE k < 9" for n in range(100)))
        catch_up(feed, db15, output)
    assert not shared
    assert max(parse(body).get("length", 0) for body in output.bodies()) == 20
    history = [row["after"]["s"] for row in output.rows() if row["key"] == [5]]
    assert list(dict.fromkeys(history)) == ["x", *map(str, range(100))]


def test_a_row_does_not_wait_for_a_checkpoint(db15, tidemark, output):
    db15.sql(TABLE)
    config = '{"Flush": {"Bytes": 100000, "Frequency": "50ms"}}'
    with Receiver(output) as receiver:
        options = f"no_initial_scan, min_checkpoint_frequency='1h', webhook_sink_config='{config}'"
        feed = tidemark.start(*command(db15, receiver.url, options)).started()
        feed.wait_until(lambda: tidemark.record()["checkpoint"]["frontier"]["wall_nanos"], "one")
        db15.sql("INSERT INTO t VALUES (1)")
        feed.wait_until(output.rows, "the row")


def test_503_then_a_restart_then_429_then_200(db15, tidemark, output):
    db15.sql(TABLE)
    refusals, times = [Answer(503, headers={"Retry-After": "600"}), Answer(429)], []
    refusals[1].headers["Retry-After"] = "2"

    def respond(request):
        if b"payload" not in request.body:
            return output(request)
        times.append(time.monotonic())
        return refusals.pop(0) if refusals else output(request)

    with Receiver(respond) as receiver:
        options = (
            """updated, resolved='20ms', webhook_sink_config='{"Retry": {"Backoff": "1ms"}}'"""
        )
        feed = tidemark.start(*command(db15, receiver.url, options)).started()
        db15.sql("INSERT INTO t VALUES (1)")
        feed.wait_for_log("answers 503").kill()
        catch_up(tidemark.start(*command(db15, receiver.url, options)), db15, output)
    values = list(output.values())
    [row] = output.rows()
    assert all(value["resolved"] < row["updated"] for value in values[: values.index(row)])
    assert len(times) == 3
    assert times[2] - times[1] >= 2, "Retry-After was not honoured"


def test_a_redirect_is_not_followed_and_the_feed_keeps_trying(db15, tidemark, output):
    db15.sql(ONE_ROW)
    with Receiver(output) as elsewhere:
        moved = Answer(307, headers={"Location": elsewhere.url})
        with Receiver(lambda _: moved) as receiver:
            feed = tidemark.start(*command(db15, receiver.url, configured('{"Retry": {"Max": 0}}')))
            feed.wait_for_log("redirects are not followed")
            assert not output.requests
            receiver.respond = output
            assert feed.wait() == 0
    assert len(output.rows()) == 1


@pytest.mark.sanitized
def test_a_stop_does_not_wait_for_a_silent_receiver(db15, tidemark):
    db15.sql(ONE_ROW)
    asked = []
    with Receiver(lambda request: asked.append(request) or HANG) as receiver:
        feed = tidemark.start(*command(db15, receiver.url, "webhook_client_timeout='1h'"))
        feed.wait_until(lambda: asked, "a request")
        assert feed.stop() == 0


def test_a_refused_row_is_named_or_set_aside(db15, tidemark, output):
    """The two feeds wait out their 30 seconds side by side."""
    db15.sql(MANY_ROWS, "INSERT INTO t VALUES (901, repeat('b', 60000))")
    letters = FileOutput(tidemark.files)
    with (
        Receiver(lambda r: Answer(400 if len(r.body) > 3000 else 200)) as first,
        Receiver(lambda r: Answer(413) if len(r.body) > 3000 else output(r)) as second,
    ):
        failing = tidemark.start(*command(db15, first.url), "--state=failing")
        options = f"initial_scan='only', dead_letter='{letters.uri}'"
        tidemark.call(*command(db15, second.url, options))
        assert failing.wait() == 1
    assert "key [901] of t, which has 601" in failing.log
    assert "dead_letter" in failing.log
    assert {row["key"][0] for row in output.rows()} == set(range(1, 901))
    [letter] = letters.values()
    assert letter["value"]["after"] == {"k": 901, "s": "b" * 60000}


def test_tls_and_client_certificates(db15, tidemark, output, tmp_path):
    db15.sql(ONE_ROW)
    certificate, key = make_certificate(tmp_path)
    client = {"client_cert": pem(certificate), "client_key": pem(key)}
    with Receiver(output, (certificate, key), wants_certificate=True) as receiver:

        def start(state, **parameters):
            url = f"{receiver.url}/?{urllib.parse.urlencode(parameters)}"
            return tidemark.start(*command(db15, url), "--state", state)

        stranger = start("a", **client)
        assert stranger.wait() == 2
        assert "check ca_cert" in stranger.log
        start("b", ca_cert=pem(certificate)).wait_for_log("cannot reach the webhook").popen.kill()
        assert not output.requests
        assert start("c", ca_cert=pem(certificate), kept="1", **client).wait() == 0
        assert start("d", insecure_tls_skip_verify="true", **client).wait() == 0
    assert [request.path for request in output.requests] == ["/?kept=1", "/"]
    assert afters(output.rows()) == [{"k": 7, "s": "rope"}] * 2


def test_mistakes_are_refused_at_creation(db15, tidemark, output):
    db15.sql(ONE_ROW)
    with Receiver(output) as receiver:
        url = receiver.url
        for where, options, message in [
            (f"http://u:hunter2@127.0.0.1:{free_port()}/?t=hunter2", "updated", "cannot reach"),
            ("https:///path", "updated", "URL is not valid"),
            (f"{url}/?insecure_tls_skip_verify=true", "updated", "is for HTTPS"),
            (url, configured('{"Flush": {"Messages": 5}}'), "might never fill"),
            (url, configured('{"Retry": {"Backof": "1s"}}'), "did you mean Retry.Backoff"),
            (url, "webhook_auth_header='hunter2\r\nHost: x'", "on one line"),
            (url, """extra_headers='{"a": "hunter2", "b": 1}'""", "object of strings"),
            (url, """extra_headers='{"content-type": "hunter2"}'""", "is set already"),
            (url, "webhook_auth_header=Bearer hunter2", "not in quotes"),
            (url, "format=avro", "Avro is binary"),
            (url, "envelope=row", "would lose keys"),
            (url, f"dead_letter='webhook-{url}'", "the feed's own sink"),
            (url, "dead_letter='null://'", "keeps messages"),
        ]:
            log = tidemark.call(*command(db15, where, options), status=2).log
            assert message in log
            assert "hunter2" not in log
    assert db15.is_untouched()
    assert not output.requests
