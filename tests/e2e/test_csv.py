"""PostgreSQL's own COPY reads a feed's CSV back to an equal table."""

from mirrors import assert_equal
from outputs import FileOutput, KafkaOutput
from receiver import Receiver
from samples import table_of_samples
from sink_outputs import WebhookOutput
from test_values import TYPES, VALUES

CSV = "WITH format=csv, initial_scan='only'"
AWKWARD = r"""
    CREATE TABLE t(s text PRIMARY KEY);
    INSERT INTO t VALUES (''), ('NULL'), ('\.'), ('a,"b"'), (E'x\r\n\\.\ny'), (' ')"""


def load(db, data):
    statement = "COPY t FROM STDIN (FORMAT csv, NULL 'NULL')"
    with db.connect() as connection, connection.cursor().copy(statement) as copy:
        copy.write(data)


def test_every_type_through_files(db, target, tidemark):
    columns = ", ".join(f"c{n} {case[0]}" for n, case in enumerate(VALUES))
    for each in [db, target]:
        each.sql(TYPES, f"CREATE TABLE t(k int PRIMARY KEY, {columns})")
    db.sql(f"INSERT INTO t VALUES (1, {', '.join(f'$q${case[1]}$q$' for case in VALUES)})")
    db.sql("INSERT INTO t VALUES (2)")
    output = FileOutput(tidemark.files)
    tidemark.call("run", db.uri, f"CREATE CHANGEFEED FOR t INTO '{output.uri}' {CSV}")
    [path] = output.paths()
    assert path.suffix == ".csv"
    load(target, path.read_bytes())
    assert_equal(db, target, "t")


def test_the_store_through_tail(store, db15, target, tidemark):
    create, fill = table_of_samples()
    store.sql(create, fill)
    db15.sql(create, fill)
    target.sql(create)
    options = ["--with", "format=csv", "--with", "initial_scan=only"]
    load(target, tidemark.call("tail", store.uri, "t", *options).output)
    assert_equal(db15, target, "t")


def test_awkward_texts_through_a_webhook(db15, target, tidemark):
    db15.sql(AWKWARD)
    target.sql(AWKWARD, "DELETE FROM t")
    output = WebhookOutput()
    with Receiver(output) as receiver:
        tidemark.call(
            "run", db15.uri, f"CREATE CHANGEFEED FOR t INTO 'webhook-{receiver.url}' {CSV}"
        )
    assert output.requests[0].headers["Content-Type"] == "text/csv"
    load(target, b"".join(output.bodies()))
    assert_equal(db15, target, "t")


def test_kafka_gets_records_with_no_key_in_one_partition(db15, kafka, tidemark):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY, s text); INSERT INTO t VALUES (1, ''), (2, NULL)")
    output = KafkaOutput(kafka, "t")
    tidemark.call("run", db15.uri, f"CREATE CHANGEFEED FOR t INTO '{output.uri}' {CSV}")
    [messages] = filter(None, output.messages().values())
    assert [(m.key(), m.value()) for m in messages] == [(None, b'1,""'), (None, b"2,NULL")]
