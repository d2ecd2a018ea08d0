import time

from harness import parse
from outputs import KafkaOutput
from receiver import Receiver
from rig import wait_until
from sink_outputs import WebhookOutput

TABLE = "CREATE TABLE t(z int, a text, n numeric(4, 1), PRIMARY KEY (z, a))"


def test_operations_and_the_source_block(serve):
    server = serve()
    server.db.sql(TABLE, "INSERT INTO t VALUES (7, 'x', 1)")
    output = WebhookOutput()
    began = time.time_ns()
    with Receiver(output) as receiver:
        job = server.value(
            f"CREATE CHANGEFEED FOR t INTO 'webhook-{receiver.url}' "
            "WITH envelope=enriched, enriched_properties=source, updated"
        )
        server.db.sql("UPDATE t SET n = 2", "DELETE FROM t", "INSERT INTO t VALUES (7, 'x', 3)")
        wait_until(lambda: len(output.rows()) == 4, "the rows")
    rows = output.rows()
    assert [(row["op"], row["after"] and row["after"]["n"]) for row in rows] == [
        ("c", 1),
        ("u", 2),
        ("d", None),
        ("c", 3),
    ]
    assert list(rows[0]) == ["after", "key", "op", "source", "topic", "ts_ns"]
    assert rows[0]["key"] == {"a": "x", "z": 7}
    assert rows[0]["ts_ns"] > began
    source = rows[0]["source"]
    assert list(source) == sorted(source)
    assert source["ts_hlc"].startswith(f"{source['ts_ns']}.")
    names = ["changefeed_sink", "job_id", "origin", "primary_keys", "schema_name", "table_name"]
    wanted = ["webhook", str(job), "cockroachdb", ["z", "a"], "public", "t"]
    assert [source[name] for name in names] == wanted


def test_schemas_describe_their_payloads(store, kafka):
    store.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    store.sql(
        f"CREATE CHANGEFEED FOR t INTO '{output.uri}' "
        "WITH envelope=enriched, enriched_properties='source, schema', diff",
        "INSERT INTO t VALUES (7, 'x', 1)",
    )
    [record] = wait_until(output.records, "the row")
    key, value = map(parse, record)
    assert key["payload"] == {"a": "x", "z": 7}
    assert [(f["field"], f["type"]) for f in key["schema"]["fields"]] == [
        ("z", "int64"),
        ("a", "string"),
    ]
    assert value["schema"]["name"] == "cockroachdb.envelope"
    fields = {field["field"]: field for field in value["schema"]["fields"]}
    assert fields.keys() == value["payload"].keys()
    assert fields["after"]["fields"][2]["parameters"] == {"precision": "4", "scale": "1"}
    assert {f["field"] for f in fields["source"]["fields"]} > value["payload"]["source"].keys()
