"""The commands, flags, routes and metrics in the last release's manual work in this program.

That manual is read from the release's commit, so no later edit changes what is asked here.
test_manual.py and test_docs.py run its walks, and its sinks' examples.
"""

import json
import re
import shlex
import ssl
import subprocess

import pytest

from conftest import available
from harness import afters
from manual import arguments, psql
from outputs import FileOutput, KafkaOutput, catch_up
from receiver import Answer, Receiver
from rig import free_port, make_certificate, wait_until
from rig.etcd import Etcd
from rig.store import PASSWORD
from web import api, basic, fetch

pytestmark = pytest.mark.parametrize("manual", ["released"], indirect=True)

ROPE = {"id": 7, "item": "rope"}


@pytest.fixture
def shop(manual, db15):
    psql(db15, manual.blocks("quick-start", "sql")[0])
    return db15


def commands(block):
    """The block's `tidemark` commands, each on one line."""
    lines = re.findall(r'\btidemark (?:"[^"]*"|\\\n|[^\n"])*', block)
    return [line.replace("\\\n", "") for line in lines]


def test_the_readmes_feed_and_its_verification(manual, shop, kafka, tidemark):
    output = KafkaOutput(kafka, "orders", "customers")
    check, run, verify = (
        arguments(command.replace("kafka://localhost:9092", output.uri), shop.uri, tidemark)
        for command in commands(manual.blocks("README", "sh")[1] + manual.blocks("verify", "sh")[0])
    )
    assert tidemark.call(*check).output.startswith("ok")
    catch_up(tidemark.start(*run).started(), shop, output)
    assert [key for key, _ in output.records()] == [b"[7]"]
    assert tidemark.call(*verify).output.startswith("ok")


def test_several_hosts(manual, shop, kafka, tidemark):
    output = KafkaOutput(kafka, "orders")
    (command,) = commands(manual.blocks("failover", "sh")[0])
    hosts = f"postgres@127.0.0.1:{free_port()},127.0.0.1:{shop.server.port}/{shop.name}"
    command = command.replace("db1:5432,db2:5432/shop", hosts)
    feed = tidemark.start(*shlex.split(command.replace("kafka://localhost:9092", output.uri))[1:])
    catch_up(feed.started(), shop, output)
    assert [key for key, _ in output.records()] == [b"[7]"]


def test_shards_and_a_cluster(manual, two_shards, target, kafka, tidemark, tmp_path):
    databases = dict(zip("abc", [*two_shards, target], strict=True))
    for number, db in enumerate(databases.values()):
        db.sql(f"CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES ({number})")
    output = KafkaOutput(kafka, "orders")

    def localized(page):
        (command,) = commands(manual.blocks(page, "sh")[0])
        command = re.sub("postgres://(.)/shop", lambda found: databases[found[1]].uri, command)
        return command.replace("kafka://localhost:9092", output.uri)

    catch_up(tidemark.start(*shlex.split(localized("shards"))[1:]).started(), target, output)
    assert sorted(key for key, _ in output.records()) == [b"[0]", b"[1]", b"[2]"]

    certificate, key = make_certificate(tmp_path)
    certificate.rename(tmp_path / "server.crt")
    key.rename(tmp_path / "server.key")
    port = free_port()
    with available(Etcd) as etcd:
        command = localized("cluster").replace("e1:2379,e2:2379,e3:2379", etcd.addresses[0])
        env = {"TIDEMARK_PASSWORD": PASSWORD, "TIDEMARK_CLUSTER_KEY": "ab" * 32}
        words = shlex.split(command.replace("0.0.0.0:26257", f"127.0.0.1:{port}"))[1:]
        worker = tidemark.start(*words, env={**env, "TIDEMARK_STATE": "worker"})
        worker.wait_for_log(" ready; ")
        login = f"host=127.0.0.1 port={port} user=tidemark password={PASSWORD} sslmode=verify-full"
        ask = ["psql", "-XA", f"{login} sslrootcert={tmp_path}/server.crt", "-c", "SHOW WORKERS"]
        heading = subprocess.check_output(ask, text=True).splitlines()[0]
        assert set(manual.names("cluster", "Column")) <= set(heading.split("|"))
        assert worker.stop() == 0


def test_declared_feeds(manual, shop, target, tidemark, tmp_path):
    user, uri = target.add_role("SUPERUSER", password="p@ss")
    (feeds,) = manual.blocks("declared-feeds", "sql")
    feeds = feeds.replace("copier", user).replace("localhost/copy", uri.rpartition("@")[2])
    (tmp_path / "feeds.sql").write_text(feeds)
    shop.sql("INSERT INTO customers VALUES (1, 'oslo')")
    (command,) = commands(manual.blocks("declared-feeds", "sh")[0])
    env = {"COPY_PASSWORD": "p@ss", "TIDEMARK_LISTEN": "127.0.0.1:0"}
    server = tidemark.start(*arguments(command, shop.uri, tidemark), env=env)
    server.wait_for_log("2 of 2 feeds are as declared")
    files = FileOutput(tidemark.state / "files/orders")
    assert afters(server.wait_until(files.values, "the file")) == [ROPE]
    assert server.wait_until(lambda: target.sql("TABLE customers"), "the copy") == [(1, "oslo")]


def test_each_command_flag_and_variable_is_there(manual, tidemark):
    for usage in manual.names("reference", "Command"):
        assert tidemark.call(usage.split()[1], "--help").output
    for kind in ["man", "bash", "zsh", "fish"]:
        assert "serve" in tidemark.call("generate", kind).output
    page = tidemark.call("generate", "man").output.replace("\\-", "-")
    for flags, variables, *_ in manual.table("reference", "Flag") + manual.table("server", "Flag"):
        assert [name for name in flags + variables if not re.search(rf"{name}\b", page)] == []


@pytest.mark.parametrize("way", ["flags", "variables"])
def test_a_server_takes_each_flag(manual, way, tidemark, tmp_path):
    certificate, key = make_certificate(tmp_path)
    (tmp_path / "none.sql").write_text("")
    port, http = free_port(), free_port()
    values = {
        "--state": "elsewhere",
        "--listen": f"127.0.0.1:{port}",
        "--http": f"127.0.0.1:{http}",
        "--feeds": "none.sql",
        "--tls-cert": certificate,
        "--tls-key": key,
        "--insecure": "true",
        "--files-dir": tidemark.files,
        "--retention": "1h",
        "--range-size": "32MB",
        "--max-memory": "100MB",
        "--max-disk": "1GB",
        "--max-sql-memory": "1GB",
        "--max-connections": "10",
        "--log-format": "json",
        "--stall-timeout": "10m",
    }
    rows = manual.table("server", "Flag")
    variables = {flag: name for row in rows for flag, name in zip(*row[:2], strict=True)}
    assert variables.keys() - values.keys() == {"--shard", "--cluster"}, "those have a test above"
    if way == "flags":
        server = tidemark.start("serve", *(f"{flag}={value}" for flag, value in values.items()))
    else:
        env = {variables[flag]: str(value) for flag, value in values.items()}
        server = tidemark.start("serve", env=env)
    server.wait_for_log("0 of 0 feeds").wait_for_log("ready; ")
    assert {"time", "level", "message"} <= json.loads(server.log.splitlines()[0]).keys()
    password = (tmp_path / "elsewhere/password").read_text().strip()
    tls = ssl.create_default_context(cafile=certificate)
    assert fetch(http, "/api/jobs", headers=basic(password), tls=tls).json == {"jobs": []}
    assert f'{{monitor="memory"}} {100 * 2**20}' in fetch(http, "/metrics", tls=tls).text
    script = "CREATE TABLE t (k int PRIMARY KEY); CREATE CHANGEFEED FOR t INTO 'nodelocal://1/out'"
    uri = f"postgres://tidemark:{password}@127.0.0.1:{port}?sslmode=require"
    subprocess.run(["psql", "-X", uri, "-c", script], check=True)
    assert (tidemark.files / "out").is_dir()


def test_the_flags_of_the_other_commands(manual, shop, tidemark):
    budgets = "--max-memory=64MB", "--max-disk=0", "--log-format=text"
    assert tidemark.call("demo", "--duration", "1").rows()
    assert tidemark.call("check", shop.uri, "orders", "--with", "updated").output.startswith("ok")
    tail = tidemark.start("tail", shop.uri, "orders", "--with", "initial_scan=yes", *budgets)
    assert afters(tail.wait_for_rows(1)) == [ROPE]
    tail.kill()
    wait_until(lambda: not shop.slots(), "its slot to go")
    tidemark.call("drop", shop.uri, "--orphans")
    assert shop.is_untouched()

    port = free_port()
    feed = tidemark.feed(shop, "orders", "", f"--http=127.0.0.1:{port}", *budgets)
    assert [fetch(port, route).status for route in manual.names("monitoring", "Route")[:3]] == [
        200
    ] * 3
    assert feed.stop() == 0
    shop.wait_for_idle_slots()
    tidemark.call("drop", shop.uri, "--slot", *shop.slots())
    assert shop.is_untouched()


def test_routes_members_and_metrics(manual, shop, own_store, tmp_path):
    server = own_store(shop.uri)
    (tmp_path / "tidemark-data").mkdir()
    (tmp_path / "tidemark-data/password").write_text(PASSWORD)
    (curl,) = manual.blocks("console", "sh")
    curl = curl.replace(":8080", f":{server.http}")
    job = json.loads(subprocess.check_output(curl, shell=True, cwd=tmp_path))
    assert set(manual.names("console", "A job's members")) <= job.keys()
    assert [each["job_id"] for each in api(server, "jobs")["jobs"]] == [job["job_id"]]
    assert api(server, "check", "CREATE CHANGEFEED FOR orders INTO 'null://'")["problems"] == []
    for route in ["/healthz", "/readyz", "/"]:
        assert fetch(server.http, route, headers=basic()).status == 200

    metrics = {*manual.names("monitoring", "Name"), *manual.names("monitoring", "Gauge")}
    shop.sql(
        "CREATE TABLE big (k int PRIMARY KEY, s text)",
        "INSERT INTO big SELECT i, repeat('x', 1000) FROM generate_series(1, 30000) i",
    )
    with Receiver(lambda _: Answer(503)) as refusing:  # One gauge is there only during a scan.
        server.sql(f"CREATE CHANGEFEED FOR big INTO 'webhook-{refusing.url}'")

        def are_all_there():
            metrics.difference_update(
                re.findall(r"# TYPE (\w+)", fetch(server.http, "/metrics").text)
            )
            return not metrics

        wait_until(are_all_there, metrics)
    for verb, status in [("pause", "paused"), ("resume", "running"), ("cancel", "canceled")]:
        assert api(server, f"jobs/{job['job_id']}/{verb}", method="POST")["status"] == status
    assert api(server, f"jobs/{job['job_id']}")["status"] == "canceled"
