"""serve --feeds, and ${VAR} in sink URIs."""

import pytest

from conftest import available
from jobs import refusal
from outputs import FileOutput
from receiver import Answer, Receiver
from rig import wait_until
from rig.etcd import Etcd
from web import api, metric

TABLES = [f"CREATE TABLE {name} (k int PRIMARY KEY)" for name in "tuv"]
PASSWORD = "a@b/c#d+e%f&g"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "feeds.sql"


def report_of(server):
    """What it has logged since its last start, once it has looked at all feeds."""
    wait_until(lambda: server.log.count("are as declared") == server.log.count(" ready; "), "it")
    return server.log.rpartition("are as declared")[0].rpartition("are as declared")[2]


def restart(server):
    report_of(server)
    assert server.stop() == 0
    server.start()
    return report_of(server)


def listed(server):
    return server.sql("SELECT job_id, status FROM [SHOW CHANGEFEED JOBS]")


@pytest.mark.sanitized
def test_it_creates_what_is_missing_and_reports_what_differs(own_store, file):
    file.write_text("")
    server = own_store(f"--feeds={file}")
    server.sql(*TABLES, "CREATE CHANGEFEED FOR u, t INTO 'nodelocal://1/a;b' WITH updated, diff")
    server.sql("CREATE CHANGEFEED FOR v INTO 'nodelocal://1/by-hand'")
    first = "\ufeff-- Ours; keep.\r\ncreate changefeed for t, u\r\n"
    first += " into 'nodelocal://1/a;b' with diff, updated;;\r\n"
    second = "CREATE CHANGEFEED FOR v INTO 'nodelocal://1/v' WITH resolved='1s';\n"
    third = "CREATE CHANGEFEED INTO 'nodelocal://1/q' AS SELECT k FROM t /* ; */"
    file.write_text(first + second + third)
    assert "line 4: created job 3" in restart(server)
    server.sql("PAUSE JOB 3")
    assert "3 of 3 feeds" in restart(server)
    jobs = [(1, "running"), (2, "running"), (3, "paused"), (4, "running")]
    assert listed(server) == jobs
    assert metric(server.http, "tidemark_feeds_not_as_declared") == 0

    for old, new, words in [
        ("1s", "5s", "resolved"),
        ("FOR v", "FOR v, u", "tables"),
        ("1/v", "1/w", "sink"),
    ]:
        file.write_text(
            first + second.replace(old, new) + "CREATE CHANGEFEED FOR gone INTO 'null://'"
        )
        report = restart(server)
        assert f"line 4: job 3 differs in {words}, and" in report
        assert "job 4 is no longer in" in report
        assert "line 5: cannot create the feed" in report
        assert listed(server) == jobs
    wait_until(lambda: metric(server.http, "tidemark_feeds_not_as_declared") == 3, "the count")
    file.write_text(first.replace("t, u", "t, v"))
    assert "line 2: job 1 differs in tables" in restart(server)
    file.write_text(first + second)
    server.sql("CANCEL JOB 3")
    assert "line 4: created job" in restart(server)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "there is no file"),
        ("\n\nCREATE CHANGEFEED FOR t INTO 'null://' WITH updatd", "line 3: "),
        (
            "CREATE CHANGEFEED FOR t INTO 'null://'\nCREATE CHANGEFEED FOR u INTO 'null://'",
            "expected",
        ),
        ("CREATE CHANGEFEED FOR t", "has no sink"),
        ("CREATE CHANGEFEED FOR t INTO 'null://' WITH initial_scan='only'", "ends by itself"),
        ("CREATE CHANGEFEED FOR t INTO 'null://';\n" * 2, "line 2: it repeats line 1"),
        ("CREATE CHANGEFEED FOR t INTO 'kafka://${NO_SUCH}'", "NO_SUCH is not set"),
        ("CREATE CHANGEFEED FOR t INTO 'kafka://${A B}'", "write ${NAME}"),
        ("CREATE CHANGEFEED FOR t INTO '${HOME}'", "scheme"),
        ("CREATE CHANGEFEED FOR t INTO 'kafka://u:hunter2@h", "feeds.sql"),
        ("\0C\0R", "save it as UTF-8"),
    ],
)
def test_a_wrong_file_keeps_the_server_from_starting(text, words, file, tidemark):
    if text:
        file.write_text(text)
    log = tidemark.call(
        "serve", f"--feeds={file}", "--listen=127.0.0.1:0", "--http=off", status=2
    ).log
    assert words in log
    assert "hunter2" not in log


def test_a_variable_is_read_for_the_file_alone_and_is_not_stored(own_store, target, file):
    role, _ = target.add_role("SUPERUSER", PASSWORD)
    requests = []
    with Receiver(lambda request: requests.append(request) or Answer(404)) as receiver:
        file.write_text("")
        env = {"SECRET": PASSWORD, "HOOK": f"{receiver.address}/hunter2", "TOKEN": "hunter2"}
        server = own_store(f"--feeds={file}", env=env)
        server.sql(*TABLES, "INSERT INTO t VALUES (1)")
        file.write_text(f"""
            CREATE CHANGEFEED FOR t INTO '{target.server.uri(target.name, role + ":${SECRET}")}';
            CREATE CHANGEFEED FOR t INTO 'webhook-http://${{HOOK}}?a=${{SECRET}}'
              WITH webhook_auth_header='Bearer ${{TOKEN}}';""")
        restart(server)
        assert "2 of 2 feeds" in restart(server)
        server.sql("INSERT INTO t VALUES (2)")
        wait_until(lambda: target.sql("TABLE t") == [(1,), (2,)], "the mirror")
        request = wait_until(lambda: requests, "a request")[0]
        assert request.path == "/hunter2?a=a%40b%2Fc%23d%2Be%25f%26g"
        assert request.headers["Authorization"] == "Bearer hunter2"

        server.await_job(2, last_error="404")
        server.sql("PAUSE JOB 1", "PAUSE JOB 2", "ALTER CHANGEFEED 2 SET resolved", "RESUME JOB 2")
        for change in [
            "1 SET sink='postgres://h/${TOKEN}'",
            "1 SET dead_letter='nodelocal://1/${TOKEN}'",
            f"2 SET sink='webhook-{receiver.url}/mine'",
        ]:
            server.sql(f"PAUSE JOB {change[0]}")
            assert "only the file" in refusal(server, f"ALTER CHANGEFEED {change}")
        server.sql("CREATE CHANGEFEED FOR t INTO 'nodelocal://1/${TOKEN}' WITH resolved='20ms'")
        api(server, "jobs", "CREATE CHANGEFEED FOR t INTO 'nodelocal://1/a${TOKEN}'", status=201)
        assert sorted(path.name for path in server.files.iterdir()) == ["${TOKEN}", "a${TOKEN}"]
        kept = b"".join(path.read_bytes() for path in (server.state / "jobs").iterdir()).decode()
        for secret in ["hunter2", "c#d", "%23"]:
            assert secret not in kept + server.log + str(api(server, "jobs"))
        file.write_text("")
        del server.env["SECRET"], server.env["HOOK"]
        restart(server)
        server.sql("RESUME JOB 1")
        server.await_job(1, status="failed", error="SECRET is not set")
        server.sql("CANCEL JOB 1", "CANCEL JOB 2")
        restart(server)
        assert listed(server)[:2] == [(1, "canceled"), (2, "canceled")]


def test_run_and_verify_read_variables_and_a_feed_may_take_them_up(db15, tidemark):
    db15.sql(TABLES[0], "INSERT INTO t VALUES (1)")
    output = FileOutput(tidemark.files / "hunter2")
    plain = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, resolved='20ms'"
    assert tidemark.start("run", db15.uri, plain).started().stop() == 0
    command = [db15.uri, plain.replace("hunter2", "${PLACE}")]
    assert "PLACE is not set" in tidemark.call("run", *command, status=2).log
    feed = tidemark.start("run", *command, env={"PLACE": "hunter2"}).started()
    assert "ok: 1 rows" in tidemark.call("verify", *command, env={"PLACE": "hunter2"}).output
    assert feed.stop() == 0
    assert "hunter2" not in (tidemark.state / "feed").read_text()
    assert "another feed" in tidemark.call("run", *command, env={"PLACE": "b"}, status=2).log


@pytest.mark.sanitized
def test_workers_that_all_wait_for_a_sink_create_each_feed_once(db15, target, own_store, file):
    db15.sql(*TABLES)
    role, uri = target.add_role("SUPERUSER")
    file.write_text("".join(f"CREATE CHANGEFEED FOR {name} INTO '{uri}';" for name in "tuv"))
    with available(Etcd) as etcd, db15.connect() as blocker:
        blocker.execute("BEGIN; SELECT pg_current_xact_id()")  # A new slot waits for it.
        flags = [db15.uri, f"--cluster={etcd.uri('a')}", f"--feeds={file}"]
        workers = [own_store(*flags, env={"TIDEMARK_CLUSTER_KEY": "k" * 32}) for _ in range(3)]
        blocker.execute("COMMIT")
        for worker in workers:
            assert "3 of 3 feeds" in report_of(worker)
        wait_until(lambda: [row[1] for row in listed(workers[0])] == ["running"] * 3, "three jobs")
        owned = [lambda w=w: metric(w.http, "tidemark_jobs", status="running") for w in workers]
        wait_until(lambda: sum(count() for count in owned) == 3, "each to count its own")
        wait_until(lambda: len(db15.slots()) == 3, "three slots")
        etcd.kill(0)
        wait_until(lambda: metric(workers[0].http, "tidemark_ready") == 0, "it to lose its lease")
        assert [worker.stop() for worker in workers] == [0] * 3
