"""A server's secrets go only where it says, and a sink's are never shown or stored bare."""

import socket
import struct
import threading

import pytest

from jobs import refusal
from proxy import Proxy
from receiver import Answer, Receiver
from rig import free_port, wait_until
from rig.minio import KEY_ID, SECRET_KEY
from sink_outputs import S3Output, WebhookOutput

TABLE = "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1)"


class PasswordTaker:
    """It asks each client for its password in the clear, and keeps all that it is sent."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.heard = []
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            with self.listener.accept()[0] as client:
                while len(start := client.recv(9000)) == 8:
                    client.sendall(b"N")
                self.heard.append(start)
                client.sendall(b"R" + struct.pack("!ii", 8, 3))
                self.heard.append(client.recv(9000))


def test_no_spelling_of_a_sinks_uri_gets_the_servers_password(own_store):
    store = own_store(env={"PGPASSWORD": "hunter2", "PGOPTIONS": "-c app.token=hunter2"})
    store.sql(TABLE)
    host = PasswordTaker()
    for uri in [
        "postgres://bob%3Ax@{}/x",
        "postgres://bob:@{}/x",
        "postgresql://bob@{}/x?mode=log",
        "postgres://bob@{}/x?",
        "postgres://bob:a?b@{}/x",
        "postgres://bob@{}/x?application_name=a:b@c",
        "postgres://bob@{}/x?%70assfile=/x",
    ]:
        refusal(store, f"CREATE CHANGEFEED FOR t INTO '{uri.format(host.address)}'")
    refusal(store, f"CREATE CHANGEFEED FOR t INTO 'postgres://bob:own@{host.address}/x'")
    wait_until(lambda: b"own" in b"".join(host.heard), "the sink's own password")
    assert b"hunter2" not in b"".join(host.heard)


def test_nor_does_a_cutover_send_it(own_store, db15, target):
    server = own_store(db15.uri, env={"PGPASSWORD": "hunter2"})
    db15.sql(TABLE)
    host = PasswordTaker()
    with Proxy(target.server.port) as proxy:
        job = server.value(f"CREATE CHANGEFEED FOR t INTO '{proxy.uri(target)}'")
        proxy.target_port = host.listener.getsockname()[1]
        refusal(server, f"CUTOVER JOB {job}")
    assert host.heard
    assert b"hunter2" not in b"".join(host.heard)


def test_the_servers_aws_credentials_go_only_to_its_own_endpoint(own_store, minio, tmp_path):
    keys = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    store = own_store(env={**keys, "AWS_ENDPOINT_URL": minio.url})
    store.sql(TABLE)
    output = S3Output(minio, tmp_path / "copy")
    heard = WebhookOutput()
    with Receiver(heard) as stranger:
        uri = f"s3://bucket/x?AWS_ENDPOINT={stranger.url}"
        for clause in [f"INTO '{uri}'", f"INTO 'null://' WITH dead_letter='{uri}'"]:
            assert "AWS_ENDPOINT_URL" in refusal(store, f"CREATE CHANGEFEED FOR t {clause}")
    assert not heard.requests
    job = store.value(f"CREATE CHANGEFEED FOR t INTO '{output.keyless_uri}' WITH initial_scan_only")
    store.await_job(job, status="succeeded")
    assert len(output.values()) == 1


def test_a_webhooks_user_and_path_are_not_shown(store):
    store.sql(TABLE)
    with Receiver(lambda _: Answer(503)) as receiver:
        uri = f"webhook-http://T0K3Nuser:@{receiver.address}/hooks/T0K3N"
        job = store.value(f"CREATE CHANGEFEED FOR t INTO '{uri}'")
        store.await_job(job, running_status="503")
        shown = f"{store.job(job)} {store.sql(f'PAUSE JOB {job}')}"
        shown += str(store.sql(f"ALTER CHANGEFEED {job} SET sink = '{uri}2'"))
        store.sql(f"CANCEL JOB {job}")
    assert "T0K3N" not in shown + store.log
    wait_until(lambda: b"T0K3N" not in (store.state / "jobs/1").read_bytes(), "the release")


def test_etcd_is_reached_without_the_proxy(etcd, db15, own_store):
    heard = WebhookOutput()
    with Receiver(heard) as proxy:
        env = {"http_proxy": proxy.url, "ALL_PROXY": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        worker = own_store(db15.uri, f"--cluster={etcd.uri(db15.name)}", env=env)
        assert len(worker.sql("SHOW WORKERS")) == 1
    assert not heard.requests


@pytest.mark.sanitized
def test_a_cluster_takes_a_secret_only_once_it_has_a_key(etcd, db15, target, own_store):
    db15.sql(TABLE)
    flags = db15.uri, f"--cluster={etcd.uri(db15.name)}"
    worker = own_store(*flags)
    first = worker.value("CREATE CHANGEFEED FOR t INTO 'null://'")
    mirror = f"CREATE CHANGEFEED FOR t INTO '{target.uri}?password=hunter2'"
    hook = f"CREATE CHANGEFEED FOR t INTO 'webhook-http://127.0.0.1:{free_port()}"
    worker.sql(f"PAUSE JOB {first}")
    for statement in [
        mirror,
        f"{hook}/hooks/T0K3N'",
        f"{hook}' WITH webhook_auth_header='Bearer x'",
        f"ALTER CHANGEFEED {first} SET dead_letter='{target.uri}?mode=log&password=x'",
    ]:
        assert "TIDEMARK_CLUSTER_KEY" in refusal(worker, statement)

    key = {"TIDEMARK_CLUSTER_KEY": "k" * 32}
    with pytest.raises(RuntimeError, match="stop them all first"):
        own_store(*flags, env=key)
    assert worker.stop() == 0
    worker.env |= key
    worker.start()
    worker.sql(mirror, f"RESUME JOB {first}")
    worker.await_job(first, status="running")
    records = etcd.control("get", "--prefix", f"/tidemark/{db15.name}/records")
    assert records.count(b"/rest\nk") == 2
