"""postgres://...?mode=log appends messages to the table sqlsink."""

import pytest

from harness import parse
from jobs import refusal
from outputs import FileOutput
from rig import wait_until
from sink_outputs import AvroMessages, LogOutput

TABLE = "CREATE TABLE t(k int PRIMARY KEY, s text); INSERT INTO t VALUES (7, 'a\\b'), (8, NULL)"


def catch_up(db, output):
    now = db.now()
    wait_until(lambda: output.resolved() >= now, "a resolved timestamp")


@pytest.mark.sanitized
def test_a_feed_writes_back_into_its_own_database(serve):
    server = serve()
    db = server.db
    db.sql(TABLE)
    uri = db.uri.replace("postgres://", "experimental-sql://")
    server.sql(f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH resolved='50ms', envelope=row")
    db.sql("DELETE FROM t WHERE k = 7")
    catch_up(db, LogOutput(db))

    rows = "SELECT topic, partition, key, value, resolved FROM sqlsink WHERE key IS NOT NULL"
    assert db.sql(f"{rows} ORDER BY partition, message_id") == [
        ("t", 0, b"[8]", b'{"k": 8, "s": null}', None),
        ("t", 1, b"[7]", b'{"k": 7, "s": "a\\\\b"}', None),
        ("t", 1, b"[7]", None, None),
    ]
    marks = "SELECT DISTINCT partition, value FROM sqlsink WHERE key IS NULL ORDER BY 1"
    assert db.sql(marks) == [(0, None), (1, None), (2, None)]
    loop = refusal(server, f"CREATE CHANGEFEED FOR t, sqlsink INTO '{uri}'")
    assert "would read back what it writes" in loop


def test_avro_messages_are_bytes_like_any_other(db15, target, registry, tidemark):
    db15.sql(TABLE)
    tidemark.call(
        "run",
        db15.uri,
        f"CREATE CHANGEFEED FOR t INTO '{LogOutput(target).uri}' WITH initial_scan='only', "
        f"format=avro, confluent_schema_registry='{registry.url}', avro_schema_prefix={db15.name}",
    )
    [(value,), _] = target.sql("SELECT value FROM sqlsink ORDER BY message_id")
    assert AvroMessages(registry)(value) == {"after": {"k": 7, "s": "a\\b"}}


def test_a_message_that_the_table_refuses_is_set_aside(db15, target, tidemark):
    db15.sql(TABLE)
    target.sql(
        "CREATE TABLE sqlsink(topic text, partition int, message_id bigint, "
        "key bytea CHECK (key <> '[8]'), value bytea, resolved bytea)"
    )
    letters = FileOutput(tidemark.files)
    tidemark.call(
        "run",
        db15.uri,
        f"CREATE CHANGEFEED FOR t INTO '{LogOutput(target).uri}' "
        f"WITH initial_scan='only', dead_letter='{letters.uri}'",
    )
    assert [parse(key) for (key,) in target.sql("SELECT key FROM sqlsink")] == [[7]]
    assert [letter["key"] for letter in letters.values()] == [[8]]


def test_a_server_keeps_its_password_and_files_from_a_sink(own_store, target, tmp_path):
    role, uri = target.add_role("")
    (tmp_path / "passwords").write_text("*:*:*:*:secret\n")
    (tmp_path / "passwords").chmod(0o600)
    store = own_store(env={"PGPASSWORD": "secret", "PGPASSFILE": str(tmp_path / "passwords")})
    store.sql(TABLE)
    statement = "CREATE CHANGEFEED FOR t INTO '{}'"
    assert "no password" in refusal(store, statement.format(uri.replace(":secret", "")))
    assert "the server's files" in refusal(store, statement.format(uri + "?passfile=/x"))
    assert "mode=log" in refusal(store, statement.format(store.uri))
    aside = "CREATE CHANGEFEED FOR t WITH dead_letter='file:///tmp/elsewhere'"
    assert "stay below" in refusal(store, aside)
