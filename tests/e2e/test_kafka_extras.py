"""Partitioners, headers, dead letters, and the SASL mechanisms that need more than a password."""

import base64
import json
import os
import time
import urllib.parse

import pytest
from confluent_kafka import Producer

from conftest import available
from harness import parse
from outputs import FileOutput, KafkaOutput, catch_up
from receiver import Answer, Receiver, pem
from rig.kafka import Kafka
from sink_outputs import AvroKafkaOutput
from test_kafka import LOGIN, ORDERS, command, create_topic, secured


@pytest.mark.parametrize(("ours", "theirs"), [("'fnv-1a'", "fnv1a"), ("murmur2", "murmur2_random")])
def test_partition_alg(db15, kafka, tidemark, ours, theirs):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 50)")
    output = KafkaOutput(kafka, "t")
    create_topic(output, partitions=7)
    tidemark.call(*command(db15, "t", output.uri, f"initial_scan_only, partition_alg={ours}"))
    peer = Producer({"bootstrap.servers": kafka.address, "partitioner": theirs})
    for key in range(1, 51):
        peer.produce(output.topics[0], key=f"[{key}]")
    peer.flush(30)
    placed = {(m.key(), m.partition()) for each in output.messages().values() for m in each}
    assert len(placed) == 50


def test_headers(serve, kafka, tidemark):
    server = serve()
    server.db.sql(
        "CREATE TABLE t(k int PRIMARY KEY, meta jsonb, s text)",
        "INSERT INTO t VALUES "
        r"""(1, '{"a": "x, \"y\"}", "b": [1, {"c": 2}], "c": null, "": ""}')""",
        "INSERT INTO t VALUES (2, NULL), (3, '7')",
    )
    output, letters = KafkaOutput(kafka, "t"), FileOutput(server.files / "letters")
    create_topic(output)
    server.sql(
        f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH initial_scan_only, "
        f"""headers_json_column_name=meta, extra_headers='{{"team": "é"}}', """
        f"dead_letter='{letters.uri}'"
    )
    server.await_job(1, status="succeeded")
    [[first, second]] = output.messages().values()
    team = ("team", "é".encode())
    assert first.headers() == [team, ("", b""), ("a", b'x, "y"}'), ("b", b'[1, {"c": 2}]')]
    assert first.value() == b'{"after": {"k": 1, "s": null}}'
    assert second.headers() == [team]
    assert [letter["value"]["after"]["meta"] for letter in letters.values()] == [7]


def test_a_headers_column_must_be_jsonb(db15, kafka, tidemark):
    db15.sql(ORDERS)
    options = "headers_json_column_name=item"
    refused = tidemark.call(*command(db15, "orders", f"kafka://{kafka.address}", options), status=2)
    assert "orders has no jsonb column named item" in refused.log


@pytest.mark.parametrize("how", ["plain", "compressed", "avro", "producer"])
def test_a_message_above_the_topics_limit_is_a_dead_letter(db15, kafka, tidemark, request, how):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY, s text)")
    output, letters = KafkaOutput(kafka, "t"), KafkaOutput(kafka, "t")
    options = """kafka_sink_config='{"Compression": "LZ4"}'""" if how == "compressed" else "updated"
    if how == "avro":
        registry = request.getfixturevalue("registry")
        output = AvroKafkaOutput(kafka, registry, "t")
        options = f"{output.options}, confluent_schema_registry='{registry.url}'"
    if how == "producer":
        output.uri += "&kafka.message.max.bytes=50000"
    create_topic(output, **{"max.message.bytes": "9000000" if how == "producer" else "50000"})
    create_topic(letters, **{"max.message.bytes": "5000000"})
    options += f", resolved='50ms', dead_letter='{letters.uri}'"
    feed = tidemark.start(*command(db15, "t", output.uri, options)).started()
    noise = os.urandom(1_000_000).hex()
    db15.sql(
        "INSERT INTO t SELECT i, repeat('a', 3000) FROM generate_series(1, 900) i",
        f"INSERT INTO t VALUES (901, '{noise}'), (902, repeat('b', 200000)), (903, 'c')",
    )
    catch_up(feed, db15, output)
    assert len(output.records()) == (902 if how == "compressed" else 901)
    keys, values = zip(*letters.records(), strict=True)
    assert keys == ((b"[901]",) if how == "compressed" else (b"[901]", b"[902]"))
    letter = parse(values[0])
    assert list(letter) == ["key", "reason", "size", "topic", "value"]
    assert (letter["key"], letter["topic"], letter["value"]["after"]["s"]) == ([901], "t", noise)
    assert 2_000_000 < letter["size"] < 2_000_200
    assert f"key [901] has {letter['size']} bytes" in letter["reason"]


def test_no_checkpoint_passes_a_dead_letter_that_is_not_delivered(db15, kafka, tidemark):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY, s text)")
    output, taken = KafkaOutput(kafka, "t"), []
    create_topic(output, **{"max.message.bytes": "50000"})
    with Receiver(lambda _: Answer(503)) as letters:
        options = f"resolved='20ms', dead_letter='webhook-{letters.url}'"
        feed = tidemark.start(*command(db15, "t", output.uri, options)).started()
        db15.sql("INSERT INTO t VALUES (1, repeat('b', 200000))")
        feed.wait_for_log("answers 503").kill()
        letters.respond = lambda request: taken.append(parse(request.body)) or Answer()
        catch_up(tidemark.start(*command(db15, "t", output.uri, options)), db15, output)
    assert [letter["key"] for body in taken for letter in body["payload"]] == [[1]]


def test_scram_against_kafka_3(db15, tidemark):
    db15.sql(ORDERS)
    with available(lambda: Kafka("kafka3")) as kafka:
        for mechanism, password, status in [
            ("SCRAM-SHA-256", LOGIN["sasl_password"], 0),
            ("SCRAM-SHA-512", LOGIN["sasl_password"], 0),
            ("SCRAM-SHA-512", "wrong", 2),
        ]:
            output = KafkaOutput(kafka, "orders")
            login = {**LOGIN, "sasl_mechanism": mechanism, "sasl_password": password}
            uri = secured(kafka, output, "SASL_SSL", ca_cert=pem(kafka.certificate), **login)
            state = ["--state", output.prefix]
            tidemark.call(*command(db15, "orders", uri, "initial_scan_only"), *state, status=status)
            assert status or len(output.records()) == 1


def test_oauthbearer_renews_its_token(db15, kafka, tidemark):
    db15.sql(ORDERS)
    forms = []

    def issue(request):
        if request.headers["Authorization"] != "Basic " + base64.b64encode(b"app:hunter2").decode():
            return Answer(401)
        forms.append(urllib.parse.parse_qs(request.body.decode()))
        claims = {"sub": "app", "iat": int(time.time()) - 1, "exp": int(time.time()) + 600}
        parts = (json.dumps(part).encode() for part in [{"alg": "none"}, claims])
        token = "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)
        return Answer(body=json.dumps({"access_token": token, "expires_in": 2}).encode())

    output = KafkaOutput(kafka, "orders")
    with Receiver(issue) as issuer:

        def start(secret):
            login = {
                "sasl_enabled": "true",
                "sasl_mechanism": "OAUTHBEARER",
                "sasl_client_id": "app",
                "sasl_client_secret": base64.b64encode(secret).decode(),
                "sasl_token_url": issuer.url,
                "sasl_scopes": "read,write",
            }
            uri = secured(kafka, output, "SASL_SSL", ca_cert=pem(kafka.certificate), **login)
            return tidemark.start(*command(db15, "orders", uri, "resolved='50ms'"))

        refused = start(b"hunter3")
        assert refused.wait() == 2
        assert "check sasl_client_id" in refused.log
        feed = start(b"hunter2").started()
        feed.wait_until(lambda: len(forms) >= 4, "new tokens")
        db15.sql("DELETE FROM orders")
        catch_up(feed, db15, output)
    assert forms[0] == {"grant_type": ["client_credentials"], "scope": ["read write"]}
    assert len(output.records()) == 2
