import urllib.parse

import pytest
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic

from bank import Bank
from jobs import refusal
from outputs import KafkaOutput, catch_up
from receiver import pem
from rig import make_certificate
from rig.kafka import SASL_PASSWORD, SASL_USER

ORDERS = "CREATE TABLE orders(id int PRIMARY KEY, item text); INSERT INTO orders VALUES (7, 'rope')"


def create_topic(output, partitions=1, **config):
    topic = NewTopic(output.topics[0], partitions, 1, config=config)
    output.admin.create_topics([topic])[topic.topic].result()


def command(db, targets, uri, options):
    return ["run", db.uri, f"CREATE CHANGEFEED FOR {targets} INTO '{uri}' WITH {options}"]


@pytest.mark.parametrize(
    ("options", "values", "resolved"),
    [
        (
            "envelope=wrapped",
            [b'{"after": {"id": 7, "item": "rope"}}', b'{"after": null}'],
            b'{"resolved":"',
        ),
        (
            "envelope=bare",
            [
                b'{"id": 7, "item": "rope"}',
                b'{"__crdb__": {"deleted": true}, "id": 7, "item": null}',
            ],
            b'{"__crdb__":{"resolved":"',
        ),
        ("envelope=row", [b'{"id": 7, "item": "rope"}', None], b'{"__crdb__":{"resolved":"'),
        ("envelope=key_only", [None, None], b'{"__crdb__":{"resolved":"'),
        (
            "key_in_value, topic_in_value",
            [
                b'{"after": {"id": 7, "item": "rope"}, "key": [7], "topic": "orders"}',
                b'{"after": null, "key": [7], "topic": "orders"}',
            ],
            b'{"resolved":"',
        ),
    ],
)
def test_envelopes(db15, kafka, tidemark, options, values, resolved):
    db15.sql(ORDERS)
    output = KafkaOutput(kafka, "orders")
    feed = tidemark.start(*command(db15, "orders", output.uri, f"{options}, resolved='50ms'"))
    feed.started()
    db15.sql("DELETE FROM orders")
    catch_up(feed, db15, output)
    assert output.records() == [(b"[7]", value) for value in values]
    assert len(output.messages()) == 3, "the topic has the broker's default partitions"
    assert all(messages[-1].value().startswith(resolved) for messages in output.messages().values())


def test_keys_are_partitioned_as_cockroachdb_does(db15, kafka, tidemark):
    db15.sql(
        ORDERS,
        "INSERT INTO orders VALUES (8)",
        "CREATE TABLE stock(city text, id int, PRIMARY KEY (city, id))",
        "INSERT INTO stock VALUES ('oslo', 7)",
    )
    output = KafkaOutput(kafka, "all")
    create_topic(output, 12)
    tidemark.call(
        *command(db15, "orders, stock", output.uri + "&topic_name=all", "initial_scan_only")
    )
    homes = {
        m.key(): number for (_, number), messages in output.messages().items() for m in messages
    }
    assert homes == {b"[7]": 10, b"[8]": 3, b'["oslo", 7]': 1}


def test_topic_names_are_made_legal(db15, kafka, tidemark):
    db15.sql('CREATE TABLE "café menu"(k int PRIMARY KEY, "2nd price" int)')
    db15.sql('INSERT INTO "café menu" VALUES (1, 4)')
    output = KafkaOutput(kafka, f"{db15.name}.public.caf_u00e9__u0020_menu")
    tidemark.call(*command(db15, '"café menu"', output.uri, "initial_scan_only, full_table_name"))
    assert output.records() == [(b"[1]", b'{"after": {"2nd price": 4, "k": 1}}')]


def test_resolved_reaches_partitions_that_are_added(db15, kafka, tidemark):
    db15.sql(ORDERS)
    output = KafkaOutput(kafka, "orders")
    feed = tidemark.start(*command(db15, "orders", output.uri, "resolved='200ms'")).started()
    output.admin.create_partitions([NewPartitions(output.topics[0], 5)])[output.topics[0]].result()
    feed.wait_until(lambda: len(output.messages()) == 5, "the partitions")
    catch_up(feed, db15, output)
    assert all(output.messages().values())


@pytest.mark.parametrize("codec", ["NONE", "LZ4"])
def test_a_message_that_is_too_large_stops_the_feed_and_is_named(db15, kafka, tidemark, codec):
    db15.sql("CREATE TABLE t(k int PRIMARY KEY, s text)")
    output = KafkaOutput(kafka, "t")
    create_topic(output, **{"max.message.bytes": "50000"})
    options = f"""resolved='50ms', kafka_sink_config='{{"Compression": "{codec}"}}'"""
    feed = tidemark.start(*command(db15, "t", output.uri, options)).started()
    db15.sql(
        "INSERT INTO t SELECT i, repeat('a', 3000) FROM generate_series(1, 900) i",
        "INSERT INTO t SELECT 901, string_agg(md5(i::text), '') FROM generate_series(1, 62500) i",
    )
    written = db15.now()
    db15.sql("INSERT INTO t VALUES (902, '')")
    assert feed.wait() == 1
    assert "key [901] has 2000035 bytes" in feed.log
    assert [key for key, _ in output.records()] == [b"[%d]" % key for key in range(1, 901)]
    assert output.resolved() < written

    resource = ConfigResource("topic", output.topics[0], {"max.message.bytes": "3000000"})
    output.admin.alter_configs([resource])[resource].result()
    feed = tidemark.start(*command(db15, "t", output.uri, options))
    catch_up(feed, db15, output)
    assert [key for key, _ in output.records()][-2:] == [b"[901]", b"[902]"]


def test_a_broker_that_dies_loses_nothing(db15, kafka, tidemark):
    output = KafkaOutput(kafka, "checking", "savings")
    with Bank(db15) as bank:
        feed = tidemark.start(
            *command(db15, "checking, savings", output.uri, "updated, resolved='50ms'")
        )
        catch_up(feed.started(), db15, output)
        kafka.kill()
        try:
            died = db15.now()
            feed.wait_for_log("still waiting for Kafka")
            assert tidemark.record()["checkpoint"]["frontier"]["wall_nanos"] < died
        finally:
            kafka.start()
    catch_up(feed, db15, output)
    bank.validate(output)


def secured(kafka, output, listener, **parameters):
    query = {"topic_prefix": output.prefix, "tls_enabled": "true", **parameters}
    return f"kafka://127.0.0.1:{kafka.ports[listener]}?{urllib.parse.urlencode(query)}"


LOGIN = {"sasl_enabled": "true", "sasl_user": SASL_USER, "sasl_password": SASL_PASSWORD}


@pytest.mark.parametrize("how", ["client certificate", "PLAIN", "unverified"])
def test_tls_and_sasl(db15, kafka, tidemark, how):
    db15.sql(ORDERS)
    output = KafkaOutput(kafka, "orders")
    ca = pem(kafka.certificate)
    uri = {
        "client certificate": secured(
            kafka, output, "SSL", ca_cert=ca, client_cert=ca, client_key=pem(kafka.key)
        ),
        "PLAIN": secured(kafka, output, "SASL_SSL", ca_cert=ca, **LOGIN),
        "unverified": secured(kafka, output, "SASL_SSL", insecure_tls_skip_verify="true", **LOGIN),
    }[how]
    feed = tidemark.call(*command(db15, "orders", uri, "initial_scan_only"))
    assert [key for key, _ in output.records()] == [b"[7]"]
    assert "s3cret" not in feed.log + (tidemark.state / "feed").read_text()


@pytest.mark.parametrize("bits", [256, 512])
def test_scram_against_kafka_4(db15, kafka, tidemark, bits):
    db15.sql(ORDERS)
    output = KafkaOutput(kafka, "orders")
    login = {**LOGIN, "sasl_mechanism": f"SCRAM-SHA-{bits}"}
    uri = secured(kafka, output, "SASL_SSL", ca_cert=pem(kafka.certificate), **login)
    tidemark.call(*command(db15, "orders", uri, "initial_scan_only"))
    assert len(output.records()) == 1


def test_confluent_cloud(db15, kafka, own_store):
    db15.sql(ORDERS)
    output, server = KafkaOutput(kafka, "orders"), own_store(db15.uri)

    def create(**parameters):
        uri = secured(kafka, output, "SASL_SSL", ca_cert=pem(kafka.certificate), **parameters)
        uri = uri.replace("kafka://", "confluent-cloud://").replace("tls_enabled=true", "")
        return f"CREATE CHANGEFEED FOR orders INTO '{uri}' WITH initial_scan_only"

    login = {"api_key": LOGIN["sasl_user"], "api_secret": LOGIN["sasl_password"]}
    assert "needs api_key and api_secret" in refusal(server, create(api_key="k"))
    assert "sets sasl_enabled itself" in refusal(server, create(sasl_enabled="false", **login))
    job = server.await_job(server.value(create(**login)), status="succeeded")
    assert len(output.records()) == 1
    assert "s3cret" not in str(job) + server.log


def test_a_wrong_password_certificate_or_property_is_refused(db15, kafka, tidemark, tmp_path):
    db15.sql(ORDERS)
    output = KafkaOutput(kafka, "orders")
    stranger, _ = make_certificate(tmp_path)
    wrong = {**LOGIN, "sasl_password": "hunter2"}
    for uri, message in [
        (
            secured(kafka, output, "SASL_SSL", ca_cert=pem(kafka.certificate), **wrong),
            "check sasl_user",
        ),
        (secured(kafka, output, "SASL_SSL", ca_cert=pem(stranger), **wrong), "check ca_cert"),
        (f"kafka://{kafka.address}&sasl_password=hunter2", "names brokers alone"),
        (output.uri + "&kafka.lingr.ms=5", "lingr.ms"),
        (output.uri + "&sasl_password=hunter2", "needs sasl_enabled"),
    ]:
        log = tidemark.call(*command(db15, "orders", uri, "updated"), status=2).log
        assert message in log
        assert "hunter2" not in log
        assert db15.is_untouched()
