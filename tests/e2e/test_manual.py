"""The last release's walks, and both manuals' consumer, with our servers for localhost."""

import json
import shlex
import subprocess
import sys

import pytest

from manual import arguments, psql
from outputs import FileOutput, KafkaOutput
from rig import wait_until


@pytest.mark.parametrize("manual", ["released"], indirect=True)
def test_the_quick_start(manual, own_db, tidemark):
    db = own_db(wal_level="replica")
    table, settings = manual.blocks("quick-start", "sql")
    check, tail, run, read, drop, serve = manual.blocks("quick-start", "sh")
    psql(db, table)
    assert "wal_level" in tidemark.call(*arguments(check, db.uri, tidemark), status=1).output
    psql(db, settings)
    db.server.stop("fast")
    db.server.start()
    assert tidemark.call(*arguments(check, db.uri, tidemark)).output.startswith("ok")

    feed = tidemark.start(*arguments(tail, db.uri, tidemark))
    assert feed.wait_for_rows(1)[0]["after"] == {"id": 7, "item": "rope"}
    assert feed.stop() == 0
    for count in [1, 2]:
        feed = tidemark.start(*arguments(run, db.uri, tidemark)).started()
        wait_until(lambda n=count: len(FileOutput(tidemark.files).values()) >= n, "the rows")
        assert feed.stop() == 0
        db.sql(f"UPDATE orders SET item = 'net {count}'")
    shown = subprocess.check_output(read.replace("/tmp/orders", str(tidemark.files)), shell=True)
    assert json.loads(shown.splitlines()[-1])["after"]["item"] == "net 1"
    tidemark.call(*arguments(drop, db.uri, tidemark))
    assert db.is_untouched()
    server = tidemark.start(*arguments(serve, db.uri, tidemark), "--listen=127.0.0.1:0")
    assert server.wait_for_log("the console is at").wait_for_log(" ready; ").stop() == 0


@pytest.mark.parametrize("manual", ["released"], indirect=True)
def test_the_least_privileges_suffice(manual, own_db, tidemark):
    db = own_db()
    psql(
        db,
        manual.blocks("quick-start", "sql")[0]
        + f"REVOKE ALL ON DATABASE {db.name} FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC",
    )
    psql(db, manual.blocks("postgres", "sql")[1])
    (command,) = manual.blocks("postgres", "sh")
    uri = db.server.uri(db.name, "tidemark:change-me")
    feed = tidemark.start(*arguments(command, uri, tidemark)).started()
    db.sql("INSERT INTO orders VALUES (8, 'net')")
    assert [row["key"] for row in feed.wait_for_rows(2)] == [[7], [8]]
    assert feed.stop() == 0
    tidemark.call("drop", uri)
    assert not db.slots()


def test_the_consumer_prints_only_states_that_the_table_was_in(
    manual, db15, kafka, tidemark, tmp_path
):
    db15.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, n int)",
        "INSERT INTO orders SELECT i, 0 FROM generate_series(1, 20) i",
    )
    output = KafkaOutput(kafka, "orders")
    feed_command, consume = manual.blocks("consuming", "sh")
    command = arguments(
        feed_command.replace("kafka://localhost:9092", output.uri).replace("'1s'", "'20ms'"),
        db15.uri,
        tidemark,
    )
    for step in range(1, 4):
        feed = tidemark.start(*command).started()
        db15.sql(*["UPDATE orders SET n = n + 1"] * 10)
        if step == 2:
            db15.sql(
                "TRUNCATE orders; INSERT INTO orders SELECT i, 20 FROM generate_series(6, 25) i"
            )
        feed.kill()
    tidemark.start(*command).started()
    _, script, *_ = shlex.split(consume)
    with subprocess.Popen(
        [sys.executable, manual.root / script, kafka.address, output.topics[0]],
        stdout=subprocess.PIPE,
    ) as consumer:
        try:
            for line in consumer.stdout:
                rows = json.loads(line)["rows"].values()
                assert len(rows) == 20
                (number,) = {row["n"] for row in rows}
                if number == 30:
                    break
        finally:
            consumer.kill()
    assert sorted(row["id"] for row in rows) == list(range(6, 26))
