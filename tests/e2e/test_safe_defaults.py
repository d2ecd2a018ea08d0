"""With no option to ask for it, no row is lost or wrong, and no command says that all is well."""

import os
import subprocess
import time

import pytest

from disk import SmallDisk
from harness import Database, parse
from jobs import refusal
from outputs import FileOutput, catch_up
from receiver import Answer, Receiver, forward_to
from rig import wait_until
from sink_outputs import S3Output, WebhookOutput

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
ROWS = "INSERT INTO t SELECT k, 'a' FROM generate_series(1, {}) k"


def statement(uri, options="", tables="t"):
    return f"CREATE CHANGEFEED FOR {tables} INTO '{uri}' WITH resolved='20ms'{options}"


def test_rows_that_a_pipes_reader_never_took_come_again(db15, tidemark):
    db15.sql(TABLE)
    reader, writer = os.pipe()
    text = "CREATE CHANGEFEED FOR t WITH min_checkpoint_frequency='20ms'"
    feed = tidemark.start("run", db15.uri, text, stdout=writer).started()
    os.close(writer)
    db15.sql(ROWS.format(500))
    assert os.read(reader, 1) == b"{"
    db15.sql("SELECT pg_sleep(0.5)")  # Many checkpoints would fit into this.
    os.close(reader)
    feed.stop()
    again = tidemark.start("run", db15.uri, f"{text}, resolved='20ms'")
    assert len(again.catch_up(db15)) == 500


@pytest.mark.parametrize("envelope", ["wrapped", "bare", "enriched", "debezium"])
def test_a_webhooks_rows_always_have_their_timestamp(db15, tidemark, envelope):
    db15.sql(TABLE, ROWS.format(1))
    output = WebhookOutput()
    with Receiver(output) as receiver:
        text = statement(f"webhook-{receiver.url}", f", envelope={envelope}")
        tidemark.start("run", db15.uri, text).wait_until(lambda: output.requests, "the row")
    [row] = parse(output.bodies()[0])["payload"]
    assert row.get("__crdb__", row).get("updated") or row["source"]["ts_hlc"]


def test_a_receiver_that_refuses_everything_for_a_while_blames_no_row(db15, tidemark):
    db15.sql(TABLE, ROWS.format(50))
    output, letters, times = WebhookOutput(), FileOutput(tidemark.files), []

    def respond(request):
        times.append(time.monotonic())
        return Answer(400) if times[-1] < times[0] + 2 else output(request)

    with Receiver(respond) as receiver:
        text = statement(f"webhook-{receiver.url}", f", dead_letter='{letters.uri}'")
        catch_up(tidemark.start("run", db15.uri, text), db15, output)
    assert (len(output.rows()), letters.values()) == (50, [])


def test_a_scan_alone_succeeds_only_as_one_snapshot(db15, tidemark):
    db15.sql(TABLE, "INSERT INTO t SELECT k, repeat('s', 500) FROM generate_series(1, 100000) k")
    command = "run", db15.uri, "CREATE CHANGEFEED FOR t WITH initial_scan='only'"
    feed = tidemark.start(*command, "--max-memory=8MB", "--max-disk=1MB", stdout=subprocess.PIPE)
    with feed.popen.stdout as rows:
        [key] = parse(rows.readline())["key"]
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        db15.sql(f"DELETE FROM t WHERE k = {key}")
        db15.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        rows.read()
    assert feed.wait() == 1
    for log in [feed.log, tidemark.call(*command, status=1).log]:
        assert "remove what the feed has sent, end it with tidemark drop" in log
    tidemark.call("drop", db15.uri)
    assert len(tidemark.call(*command).lines()) == 99999


def test_a_bare_delete_says_so(serve):
    server = serve()
    server.db.sql("CREATE TABLE t (a int, b int, PRIMARY KEY (a, b))")
    output = FileOutput(server.files / "out")
    server.sql(f"CREATE CHANGEFEED INTO '{output.uri}' WITH resolved='20ms' AS SELECT * FROM t")
    server.db.sql("INSERT INTO t VALUES (1, 2)", "DELETE FROM t")
    wait_until(lambda: len(output.values()) == 2, "both changes")
    assert [value["__crdb__"].get("deleted") for value in output.values()] == [None, True]


@pytest.mark.parametrize(
    ("collation", "refused"),
    [
        ('"C"', []),
        ('"default"', ["<", "BETWEEN", "least", "lower", "ILIKE"]),
        ('"und-x-icu"', ["<", "BETWEEN", "least", "lower", "ILIKE"]),
        ("caseless", ["<", "BETWEEN", "least", "lower", "ILIKE", "=", "IN"]),
    ],
)
def test_a_query_has_postgresqls_rows_or_offers_collate(
    shared_postgres, version, tidemark, collation, refused
):
    linguistic = "LOCALE_PROVIDER icu ICU_LOCALE 'en' TEMPLATE template0"
    with Database(shared_postgres(version), linguistic) as db:
        db.sql(
            "CREATE COLLATION caseless "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
            f"CREATE TABLE t (k serial PRIMARY KEY, s text COLLATE {collation})",
            "INSERT INTO t (s) SELECT unnest('{a, A, Z, z, é, É}'::text[])",
        )
        for name, condition in {
            "<": "{} < 'm'",
            "BETWEEN": "{} BETWEEN 'a' AND 'z'",
            "least": "least({}, 'm') = 'm'",
            "lower": "lower({}) = 'é'",
            "ILIKE": "{} ILIKE 'É%'",
            "=": "{} = 'a'",
            "IN": "{} || '' IN ('a', 'z')",
            "length": "length({}) < 2 AND k > 1",
        }.items():
            state = f"--state={tidemark.directory / name}"
            start = "run", db.uri, state
            feed = "CREATE CHANGEFEED WITH initial_scan='only' AS "
            query = f"SELECT k FROM t WHERE {condition.format('s')}"
            if name in refused:
                assert 'COLLATE "C"' in tidemark.call(*start, feed + query, status=2).log
                query = "SELECT k FROM t WHERE " + condition.format('s COLLATE "C"')
            rows = tidemark.call(*start, feed + query).rows()
            assert sorted((row["k"],) for row in rows) == sorted(db.sql(query)), query


def test_a_directory_has_one_feed_while_that_lives(db15, tidemark):
    db15.sql(TABLE)
    text = statement(FileOutput(tidemark.files).uri)
    second = "run", db15.uri, text.replace("files'", "files/../files/'"), "--state=second"
    first = tidemark.start("run", db15.uri, text).started()
    assert "same directory" in tidemark.call(*second, status=2).log
    assert first.stop() == 0
    assert "tidemark drop" in tidemark.call(*second, status=2).log
    assert len(db15.slots()) == 1
    tidemark.call("drop", db15.uri)
    tidemark.start(*second).started()


def test_a_paused_job_keeps_its_directory(serve):
    server = serve()
    server.db.sql(TABLE)
    text = statement("nodelocal://1/out")
    server.sql(text, "PAUSE JOB 1")
    assert "CANCEL JOB 1" in refusal(server, text)
    server.sql("CANCEL JOB 1", text)


def test_a_state_directory_that_has_lost_its_record_is_refused(db15, tidemark):
    db15.sql(TABLE)
    assert tidemark.feed(db15, "t").stop() == 0
    (tidemark.state / "feed").unlink()
    assert (
        "tidemark drop" in tidemark.call("run", db15.uri, "CREATE CHANGEFEED FOR t", status=2).log
    )
    tidemark.call("drop", db15.uri)
    assert db15.is_untouched()
    tidemark.feed(db15, "t")


def test_a_job_that_has_lost_its_record_is_listed_until_it_is_canceled(db15, own_store):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    server.sql("CREATE CHANGEFEED FOR t INTO 'null://'")
    assert server.stop() == 0
    (server.state / "jobs/1").unlink()
    server.start()
    assert "CANCEL JOB 1" in server.await_job(1, status="failed")["error"]
    server.sql("CANCEL JOB 1")
    assert not server.sql("SHOW CHANGEFEED JOBS")
    assert db15.is_untouched()


def test_cancel_succeeds_only_once_it_is_saved(db15, own_store, tmp_path):
    db15.sql(TABLE)
    with SmallDisk(tmp_path / "disk", "4m") as disk:
        server = own_store(db15.uri, state=disk.directory / "state", wrapper=disk.wrapper)
        server.sql("CREATE CHANGEFEED FOR t INTO 'null://'", "PAUSE JOB 1")
        subprocess.run(["cp", "/dev/zero", disk.inside / "ballast"], capture_output=True)
        assert "space" in refusal(server, "CANCEL JOB 1")
        assert (server.job(1)["status"], len(db15.slots())) == ("paused", 1)
        (disk.inside / "ballast").unlink()
        server.sql("CANCEL JOB 1")
        server.crash_and_restart()
        assert (server.job(1)["status"], db15.slots()) == ("canceled", [])


@pytest.mark.parametrize(
    ("setup", "tables", "name"),
    [
        ("CREATE TABLE keyless (k int)", "SCHEMA public", "keyless"),
        ("CREATE TABLE child (PRIMARY KEY (k)) INHERITS (t)", "t", "child"),
    ],
)
def test_a_table_that_is_left_out_is_named_everywhere(
    db15, own_store, tidemark, setup, tables, name
):
    db15.sql(TABLE, setup)
    last = tidemark.call("check", db15.uri, tables).lines()[-1]
    assert last.startswith("incomplete: ")
    assert name in last
    server = own_store(db15.uri)
    text = statement(f"file://{server.files}/out", ", updated", tables)
    server.await_job(server.value(text), running_status=name)
    finding, summary = tidemark.call("verify", db15.uri, text, status=1).lines()
    assert name in finding
    assert summary.startswith("1 finding")


@pytest.mark.parametrize("scan", ["yes", "no"])
def test_verify_names_a_dead_letter(db15, tidemark, scan):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY, a int[])")
    letters = FileOutput(tidemark.directory / "letters")
    options = f", updated, format=avro, dead_letter='{letters.uri}', initial_scan='{scan}'"
    text = statement(f"file://{tidemark.files}", options)
    tidemark.start("run", db15.uri, text).started()
    db15.sql("INSERT INTO t VALUES (1, '{1}'), (2, '{{1}, {2}}')")
    finding, _ = tidemark.call("verify", db15.uri, text, status=1).lines()
    assert finding.startswith("t [2]: ")
    db15.sql("UPDATE t SET a = '{2}' WHERE k = 2")
    assert tidemark.call("verify", db15.uri, text).output.startswith("ok: 2 rows")


def test_verify_says_what_it_could_not_compare(db15, tidemark):
    db15.sql(TABLE, ROWS.format(1))
    text = statement(f"file://{tidemark.files}", ", updated, no_initial_scan")
    tidemark.start("run", db15.uri, text).started()
    summary = tidemark.call("verify", db15.uri, text).output
    assert summary.startswith("incomplete: ")
    assert "the feed had no scan" in summary


@pytest.mark.parametrize("code", ["ThrottlingException", "RequestTimeout", "BadDigest"])
def test_s3_is_asked_again_where_aws_would(db15, tidemark, minio, code):
    db15.sql(TABLE, ROWS.format(1))
    forward, failures = forward_to(minio.port), [f"<Error><Code>{code}</Code></Error>"] * 2

    def respond(request):
        is_row = b'"after"' in request.body
        return Answer(400, failures.pop().encode()) if is_row and failures else forward(request)

    with Receiver(respond) as proxy:
        output = S3Output(minio, tidemark.files, endpoint=proxy.url)
        text = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH initial_scan='only'"
        tidemark.call("run", db15.uri, text)
    assert (len(output.values()), failures) == (1, [])


def test_a_comma_in_quotes_does_not_end_an_option(db15, tidemark):
    db15.sql(TABLE, ROWS.format(1))
    options = "envelope=enriched, enriched_properties='source,schema',initial_scan=only"
    [row] = tidemark.call("tail", db15.uri, "t", "--with", options).rows()
    assert "schema" in row
    assert "source" in row["payload"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("CREATE\u00a0CHANGEFEED FOR t INTO 'null://'", "no-break space (U+00A0)"),
        ("CREATE CHANGEFEED FOR t\u200b INTO 'null://'", "invisible character (U+200B)"),
        ("CREATE CHANGEFEED FOR t INTO \u2018null://\u2019", "typographic quote (U+2018)"),
    ],
)
def test_a_character_from_a_word_processor_is_named(tidemark, text, name):
    (tidemark.directory / "feeds.sql").write_text(text)
    assert name in tidemark.call("serve", "--feeds=feeds.sql", "--listen=127.0.0.1:0", status=2).log
