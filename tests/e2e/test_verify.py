"""tidemark verify passes a sound output while writes go on, and names what was done to another."""

import re
import signal

import pytest
from confluent_kafka import Producer

from bank import Bank
from outputs import FileOutput, KafkaOutput, catch_up
from sink_outputs import AvroKafkaOutput, S3Output
from store_bank import StoreBank

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"


def statement(uri, options="", tables="t"):
    return f"CREATE CHANGEFEED FOR {tables} INTO '{uri}' WITH updated, resolved='50ms'{options}"


def findings(tidemark, db, text, *flags):
    *lines, summary = tidemark.call("verify", db.uri, text, *flags, status=1).lines()
    assert summary.startswith(f"{len(lines)} finding")
    return [re.sub(r"\d{19}\.\d{10}", "TS", line) for line in lines]


def test_sound_outputs_pass_while_writes_go_on(serve, tidemark, kafka, registry, minio, target):
    server = serve()
    bank = (Bank if server.has_slots else StoreBank)(server.db, accounts=1000, pause=0.01)
    avro = AvroKafkaOutput(kafka, registry)
    url = f"http://127.0.0.1:{registry.port}{registry.path}"
    s3 = S3Output(minio, tidemark.files, prefix="a b+c&é", file_size="20KB")
    texts = [
        statement(uri, options, "SCHEMA public")
        for uri, options in [
            (
                "nodelocal://1/json?topic_prefix=é",
                ", compression=gzip, diff" * (not server.has_slots),
            ),
            ("nodelocal://1/avro?partition_format=hourly", ", format=avro, compression=gzip"),
            (s3.uri, ", compression=zstd"),
            (KafkaOutput(kafka).uri + "&topic_name=all", ", topic_in_value"),
            (avro.uri, f", {avro.options}, confluent_schema_registry='{url}'"),
        ]
    ]
    texts.append(f"CREATE CHANGEFEED FOR SCHEMA public INTO '{target.uri}' WITH resolved='50ms'")
    with bank:
        for text in texts:
            server.sql(text)
        server.crash_and_restart()
        for text in texts:
            audit = tidemark.call("verify", server.db.uri, text, f"--files-dir={server.files}")
            assert (
                int(
                    re.fullmatch(r"(?:ok|incomplete): (\d+) rows in the tables.*\n", audit.output)[
                        1
                    ]
                )
                > 1000
            )
            assert audit.output.startswith("ok") != ("changed meanwhile" in audit.output)


@pytest.mark.parametrize(
    "options",
    [
        "envelope=wrapped",
        "envelope=bare",
        "envelope=debezium",
        "envelope=enriched, enriched_properties='source,schema'",
        "format=avro, envelope=bare",
        "format=avro, envelope=enriched, enriched_properties='source', unchanged_values='omit'",
    ],
)
def test_each_envelope_is_read_and_a_lost_change_is_named(db15, tidemark, kafka, registry, options):
    db15.sql(
        """CREATE TABLE t (z text, k int, resolved text, "drop" jsonb, n numeric(9, 2), f float8,
           b bytea, a int[], big text, PRIMARY KEY (z, k))""",
        "ALTER TABLE t ALTER big SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES ('gone', 0)",
    )
    output = KafkaOutput(kafka)
    if "avro" in options:
        url = f"http://127.0.0.1:{registry.port}{registry.path}"
        options += f", avro_schema_prefix='{output.prefix}', confluent_schema_registry='{url}'"
    text = statement(output.uri, f", {options}")
    feed = tidemark.start("run", db15.uri, text).started()
    tidemark.call("verify", db15.uri, text)
    db15.sql(
        "TRUNCATE t",
        """INSERT INTO t SELECT 'a"é', i, 'x', '{"a": [1, null]}', 1.5, 'NaN', '\\x00ff',
           '{1,NULL}', repeat('w', 9000) FROM generate_series(1, 4) i""",
        "UPDATE t SET n = 2 WHERE k = 1",
        "DELETE FROM t WHERE k = 2",
        "ALTER TABLE t ADD later int",
        "ALTER TABLE t RENAME f TO g",
    )
    assert tidemark.call("verify", db15.uri, text).output.startswith("ok: 3 rows")
    assert feed.stop() == 0
    db15.sql("UPDATE t SET a = '{2}' WHERE k = 3")
    (line,) = findings(tidemark, db15, text, "--wait=0")
    assert line.endswith(
        (
            ' ["a\\"é", 3]: it differs from the table in the column a',
            ' [3, "a\\"é"]: it differs from the table in the column a',
        )
    )


class Tampered:
    """A finished feed to files. Key 1 has three versions, each in a file of its own."""

    def __init__(self, db, tidemark, options=""):
        self.db, self.tidemark = db, tidemark
        self.output = FileOutput(tidemark.files, "?partition_format=flat")
        self.text = statement(self.output.uri, options)
        db.sql(TABLE, "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
        feed = tidemark.start("run", db.uri, self.text).started()
        for change in [
            "SELECT",
            "UPDATE t SET s = 'x' WHERE k = 1",
            "UPDATE t SET s = 'y' WHERE k = 1",
            "DELETE FROM t WHERE k = 3",
        ]:
            db.sql(change)
            catch_up(feed, db, self.output)
        assert feed.stop() == 0
        self.files = self.output.data_files()

    def findings(self):
        return findings(self.tidemark, self.db, self.text, "--wait=0")


@pytest.mark.sanitized
def test_lost_reordered_and_altered_rows_are_named(db15, tidemark):
    tampered = Tampered(db15, tidemark)
    scan, second, third, delete = tampered.files
    sound = {path: path.read_text() for path in tampered.files}
    late = "t [1]: its version at TS came after a resolved timestamp past it"
    for changes, wanted in [
        (
            {scan: sound[scan].split("\n", 2)[0] + "\n"},
            ["t [2]: the table has it, and the output does not"],
        ),
        ({third: ""}, ["t [1]: it differs from the table in the column s"]),
        ({delete: ""}, ["t [3]: the output has it, and the table does not"]),
        (
            {scan: sound[scan].replace('"b"', '"B"')},
            ["t [2]: it differs from the table in the column s"],
        ),
        (
            {scan: sound[scan].replace(', "s": "b"', "")},
            ["t [2]: it differs from the table in the column s"],
        ),
        (
            {delete: sound[delete] + sound[delete].replace("[3]", "[2]")},
            ["t [2]: the table has it, and the output has removed it"],
        ),
        (
            {second: sound[third] + sound[second], third: ""},
            ["t [1]: its version at TS came before that at TS"],
        ),
        ({second: "", third: sound[second] + sound[third]}, [late]),
        (
            {delete: sound[delete] + sound[second].replace('"x"', '"X"')},
            ["t [1]: its version at TS came again with other contents"],
        ),
        ({second: sound[second][:-9]}, [f"{second.name}: it is cut short, or damaged"]),
        ({second: sound[second][:-9] + "\n"}, [f"{second.name}:1: it is not valid JSON"]),
    ]:
        for path, contents in (sound | changes).items():
            path.write_text(contents)
        assert tampered.findings() == wanted
    for path, contents in (sound | {delete: sound[delete] + sound[second]}).items():
        path.write_text(contents)
    audit = tidemark.call("verify", db15.uri, tampered.text, "--wait=0")
    assert audit.output.endswith(", 1 repeats\n")


@pytest.mark.parametrize(
    "options",
    ["compression=gzip", "compression=zstd", "format=avro", "format=avro, compression=zstd"],
)
def test_a_cut_file_is_named(db15, tidemark, options):
    tampered = Tampered(db15, tidemark, f", {options}")
    second = tampered.files[1]
    second.write_bytes(second.read_bytes()[:-3])
    assert tampered.findings() == [f"{second.name}: it is cut short, or damaged"]


def test_a_running_feeds_lost_row_is_named_among_writes(serve, tidemark):
    server = serve()
    bank = (Bank if server.has_slots else StoreBank)(server.db, accounts=1000, pause=0.005)
    server.db.sql(TABLE, "INSERT INTO t VALUES (1, 'a')")
    output = FileOutput(server.files / "out")
    text = statement(output.uri, tables="SCHEMA public")
    with bank:
        server.sql(text)
        tidemark.call("verify", server.db.uri, text)
        next(path for path in output.data_files() if "-t-" in path.name).unlink()
        assert findings(tidemark, server.db, text) == [
            "t [1]: the table has it, and the output does not"
        ]


def test_a_mirrors_wrong_rows_are_named_among_writes(serve, target, tidemark):
    server = serve()
    bank = (Bank if server.has_slots else StoreBank)(server.db, accounts=1000, pause=0.005)
    server.db.sql(TABLE, "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL)")
    text = f"CREATE CHANGEFEED FOR SCHEMA public INTO '{target.uri}' WITH resolved='50ms'"
    with bank:
        server.sql(text)
        tidemark.call("verify", server.db.uri, text)
        target.sql("UPDATE t SET k = 4 WHERE k = 2", "UPDATE t SET s = '' WHERE k = 3")
        assert findings(tidemark, server.db, text) == [
            "t [2]: the table has it, and the mirror does not",
            "t [3]: it differs from the table in the column s",
            "t [4]: the mirror has it, and the table does not",
        ]


def test_a_repeat_is_a_fault_under_exactly_once_and_trimmed_rows_are_not(db15, tidemark, kafka):
    db15.sql(TABLE, "INSERT INTO t SELECT generate_series(1, 30)")
    output = KafkaOutput(kafka, "t")
    text = statement(output.uri, ", delivery='exactly_once'")
    feed = tidemark.start("run", db15.uri, text).started()
    catch_up(feed, db15, output)
    row = next(
        message for messages in output.messages().values() for message in messages if message.key()
    )
    producer = Producer({"bootstrap.servers": kafka.address})
    producer.produce(row.topic(), row.value(), row.key(), partition=row.partition())
    producer.flush()
    assert findings(tidemark, db15, text) == [
        f"t {row.key().decode()}: its version at TS came more than once"
    ]
    kafka.trim(
        {
            at: messages[-1].offset()
            for at, messages in (catch_up(feed, db15, output) or output.messages()).items()
        }
    )
    assert tidemark.call("verify", db15.uri, text).output.startswith("incomplete: 30 rows")


def test_a_large_output_is_checked_in_little_memory_and_findings_are_capped(db15, tidemark, minio):
    db15.sql(TABLE, "INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 100000) i")
    output = S3Output(minio, tidemark.files, file_size="8KB")
    text = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, initial_scan='only'"
    tidemark.call("run", db15.uri, text)
    assert len(output.objects()) > 1000, "they fit on one page"
    flags = ["--wait=0", "--max-memory=8MB"]
    assert "ok: 100000 rows" in tidemark.call("verify", db15.uri, text, *flags).output
    assert (
        "--max-disk"
        in tidemark.call("verify", db15.uri, text, *flags, "--max-disk=1MB", status=1).log
    )
    db15.sql("DELETE FROM t WHERE k <= 1500")
    lines = tidemark.call("verify", db15.uri, text, *flags, status=1).lines()
    assert len(lines) == 1001
    assert lines[-1].startswith("1500 findings, of which 1000 are named")


def test_a_stopped_feed_is_waited_for_only_so_long(db15, tidemark):
    tampered = Tampered(db15, tidemark)
    audit = tidemark.call("verify", db15.uri, tampered.text, "--wait=200ms", status=1)
    assert "see that it runs" in audit.log
    audit = tidemark.start("verify", db15.uri, tampered.text).wait_for_log("waiting for a resolved")
    assert audit.stop(signal.SIGINT) == 1


def test_what_it_cannot_check_is_refused(db15, tidemark, kafka, target):
    db15.sql(TABLE)
    files = FileOutput(tidemark.files).uri
    for text, words in [
        (statement("null://"), "verify reads files"),
        (statement(files).replace("updated, ", ""), "needs the option updated"),
        (statement(files).replace(", resolved='50ms'", ""), "--wait 0"),
        (statement(files, tables="other"), "no table other"),
        (statement(files), "cannot list"),
        (statement(KafkaOutput(kafka).uri), "Kafka has no topic"),
        (f"CREATE CHANGEFEED FOR t INTO '{target.uri}'", "no feed mirrors t"),
    ]:
        assert words in tidemark.call("verify", db15.uri, text, status=2).log
    assert db15.is_untouched()
