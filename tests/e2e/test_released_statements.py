"""The statements, options and messages in the last release's manual work in this program.

That manual is read from the release's commit, so no later edit changes what is asked here.
"""

import re
import shlex
from string import Template

import pytest

from harness import afters
from jobs import Feed
from manual import psql
from outputs import FileOutput, KafkaOutput
from receiver import Answer, Receiver
from rig import PROGRAM, wait_until
from rig.store import PASSWORD
from samples import table_of_samples

pytestmark = pytest.mark.parametrize("manual", ["released"], indirect=True)

# For each option that takes more than a word: a value, and any option that has to go with it.
VALUES = {
    "enriched_properties": "'source,schema', envelope=enriched",
    "confluent_schema_registry": "'$registry', format=avro",
    "avro_schema_prefix": "'released', format=avro, confluent_schema_registry='$registry'",
    "resolved": "'1h30m'",
    "min_checkpoint_frequency": "'500ms'",
    "cursor": "'$now'",
    "end_time": "'2231-05-28 20:26:40+02'",
    "publication": "'theirs'",
    "slot": "'$slot', publication='theirs'",
    "gc_protect_expires_after": "'24h'",
    "max_retained_wal": "'50GB'",
    "kafka_sink_config": """'{"Flush": {"Frequency": "5ms"}, "Compression": "ZSTD"}'""",
    "headers_json_column_name": "meta",
    "extra_headers": """'{"team": "billing"}'""",
    "webhook_sink_config": """'{"Flush": {"Frequency": "1s"}, "Retry": {"Max": "inf"}}'""",
    "webhook_auth_header": "'Bearer token'",
    "webhook_client_timeout": "'10s'",
    "dead_letter": "'nodelocal://1/dead'",
    "metrics_label": "'billing'",
}
COMPANIONS = {
    "format='avro'": ", confluent_schema_registry='$registry'",
    "format='csv'": ", initial_scan='only'",
}
# CockroachDB's, which the manual has outside its table.
WARNED_OF = [
    "execution_locality='region=x'",
    "lagging_ranges_threshold='3m'",
    "lagging_ranges_polling_interval='1m'",
    "ignore_disable_changefeed_replication",
]
TARGETS = [
    "orders, sales.items",
    "TABLE orders",
    "order*, sales.*, *.audit",
    "SCHEMA sales",
    "DATABASE shop",
    "DATABASE shop EXCLUDE TABLES a, tmp_*",
    "DATABASE shop INCLUDE TABLES orders, b",
]


def settings_of(syntax):
    """Each way to write an option, from its syntax in the reference."""
    name, is_optional, words = re.fullmatch(r"(\w+)(\[)?=?([^\]]*)\]?", syntax).groups()
    bare = [name] if is_optional or not words else []
    if words.isupper():
        return [*bare, f"{name}={VALUES[name]}"]
    return bare + [f"{name}='{word}'" for word in words.split("|") if word]


def test_each_option_starts_a_feed(manual, serve, kafka, registry):
    server = serve()
    db = server.db
    db.sql("CREATE TABLE t (k int PRIMARY KEY, meta jsonb)", "INSERT INTO t VALUES (1)")
    if server.has_slots:
        db.sql("ALTER TABLE t REPLICA IDENTITY FULL", "CREATE PUBLICATION theirs FOR TABLE t")
        db.sql(f"SELECT pg_create_logical_replication_slot('{db.name}', 'pgoutput')")
    other_sources = "Store only" if server.has_slots else "PostgreSQL only|SOURCE is 0"
    misfits = re.findall(rf"^\| `(\w+).*(?:{other_sources})", manual.text("reference"), re.M)
    settings = [
        each for syntax in manual.names("reference", "Option") for each in settings_of(syntax)
    ]
    settings = [each for each in settings if each.partition("=")[0] not in misfits]
    assert len(settings) > 50
    topics = KafkaOutput(kafka).uri
    with Receiver(lambda _: Answer()) as receiver:
        for setting in settings + WARNED_OF:
            options = Template(setting + COMPANIONS.get(setting, "")).substitute(
                registry=registry.url, now=db.now(), slot=server.has_slots and db.name
            )
            is_webhook = setting.startswith(("webhook", "compression"))
            sink = f"webhook-{receiver.url}" if is_webhook else topics
            job = server.value(f"CREATE CHANGEFEED FOR t INTO '{sink}' WITH {options}")
            if re.search("initial_scan(_only|='only')", options):
                server.await_job(job, status="succeeded")
            else:
                assert server.job(job)["status"] == "running", setting
                server.sql(f"CANCEL JOB {job}")


def test_each_kind_of_target(manual, db15, own_store):
    db15.sql(
        "CREATE SCHEMA sales",
        *(
            f"CREATE TABLE {name} (k int PRIMARY KEY)"
            for name in ["orders", "sales.items", "tmp_a"]
        ),
    )
    server = own_store(db15.uri)
    server.db = db15
    watched = [
        len(Feed(server, targets.replace("shop", db15.name)).row()["full_table_names"])
        for targets in TARGETS
    ]
    assert watched == [2, 1, 2, 1, 3, 2, 1]


def test_the_statements_of_jobs(manual, db15, own_store):
    psql(db15, manual.blocks("quick-start", "sql")[0] + "INSERT INTO customers VALUES (1, 'oslo')")
    server = own_store(db15.uri)
    *steps, cancel = manual.blocks("jobs", "sql")[0].splitlines()
    assert psql(server, "\n".join(steps)).startswith("1\n1|running|")
    files = FileOutput(server.files / "shop")
    wait_until(lambda: {"id": 1, "city": "oslo"} in afters(files.values()), "the added table")
    assert set(manual.names("jobs", "Columns")) <= server.job(1).keys()
    psql(server, "PAUSE JOB 1;" + manual.blocks("failover", "sql")[1])
    psql(server, "PAUSE JOB 1; ALTER CHANGEFEED 1 DROP customers UNSET on_gap; RESUME JOB 1")
    psql(server, "PAUSE JOB 1; ALTER CHANGEFEED 1 SET sink='nodelocal://1/moved'; RESUME JOB 1")
    psql(server, cancel)
    assert [row[0] for row in server.sql("SHOW JOBS")] == [1]
    assert server.job(1)["status"] == "canceled"
    assert db15.is_untouched()


def test_the_statements_of_the_store(manual, store, tidemark, tmp_path):
    def run(script):  # The tables are younger than the manual's ten seconds.
        return psql(store, script.replace("'-10s'", f"'{store.now()}'"), cwd=tmp_path)

    first, history, ranges = manual.blocks("store", "sql")
    assert run(first) == "1\n"
    files = FileOutput(store.files / "orders")
    assert afters(wait_until(files.values, "the file")) == [{"id": 7, "item": "rope"}]
    past, now, stream = history.splitlines()
    assert run(f"{past}\n{now}").startswith("7|rope\n")
    assert len(run(ranges).splitlines()) == 3

    tail = manual.blocks("store", "sh")[1].partition("tidemark tail")[2]
    words = shlex.split(tail.replace("26257", str(store.port)))
    feed = tidemark.start("tail", *words, env={"PGPASSWORD": PASSWORD}).started()
    stream = stream.replace("-10s", str(store.now()))
    (tmp_path / "orders.csv").write_text("id,item\n8,net\n")
    keys, families, restore = manual.blocks("sql", "sql")
    run(keys + families + "INSERT INTO visits VALUES ('oslo', 11), ('cork', 12);")
    assert run(keys.partition("\n")[2] + restore) == "cork|12\noslo|11\noslo|11\n"
    run(*manual.blocks("sql", ""))
    assert (tmp_path / "oslo.csv").read_text() == "city,id\noslo,11\n"
    assert afters(feed.wait_for_rows(1)) == [{"id": 8, "item": "net"}]
    bounded = stream.replace(", diff", f", diff, end_time='{store.now()}'")
    assert '{"after": {"id": 8, "item": "net"}, "before": null}' in psql(store, bounded)
    run(manual.blocks("messages", "sql")[0] + ";\n9,NULL\n\\.\n")
    assert store.sql("SELECT item FROM orders WHERE id = 9") == [(None,)]
    assert Feed(store, "docs FAMILY cold").row()["status"] == "running"


def test_the_names_in_a_query(manual, store):
    store.sql("CREATE TABLE t (k int PRIMARY KEY, city text)", "INSERT INTO t VALUES (1, 'oslo')")
    since = store.now()
    store.sql("UPDATE t SET city = 'cork'", "UPDATE t SET city = 'rome'")
    outputs = ", ".join(manual.names("queries", "Name"))
    bounds = f"cursor='{since}', end_time='{store.now()}'"
    (where,) = manual.blocks("queries", "sql")
    [(_, _, value)] = store.sql(
        f"CREATE CHANGEFEED WITH {bounds} AS SELECT {outputs} FROM t {where}"
    )
    assert b'"event_op": "update"' in value


@pytest.mark.parametrize(
    "options",
    [
        *(f"envelope={name}" for name in ["wrapped", "bare", "row", "key_only", "debezium"]),
        "envelope=enriched",
        "format=csv",
    ],
)
def test_each_type_has_the_releases_message(manual, options, db15, released, tidemark):
    db15.sql(*table_of_samples())
    if "debezium" in options:  # Some later rows have times that it has no form for.
        db15.sql("DELETE FROM t WHERE id > 5")
    outputs = []
    for tidemark.program in released, PROGRAM:
        done = tidemark.call("tail", db15.uri, "t", f"--with=initial_scan=only,{options}")
        of_the_run = r'"(updated|ts_[mun]s|version|sequence|txId|lsn)": ?("(\\.|[^"])*"|\d+)'
        outputs.append(sorted(re.sub(of_the_run, r"\1", done.output).splitlines()))
    assert len(outputs[0]) >= db15.value("SELECT count(*) FROM t") > 5
    assert outputs[1] == outputs[0]
