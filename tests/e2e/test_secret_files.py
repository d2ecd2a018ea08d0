"""Certificates and secrets in files, which change as Kubernetes changes them."""

import base64
import ssl
import subprocess
import urllib.parse

import psycopg
import pytest

from conftest import available
from harness import parse
from jobs import refusal
from outputs import KafkaOutput, catch_up
from receiver import Answer, Receiver
from rig import free_port, make_certificate, wait_until
from rig.aws.rds import RdsFront
from rig.etcd import Etcd
from rig.kafka import SASL_PASSWORD, SASL_USER
from test_kafka import command
from web import basic, fetch

TABLE = "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1)"


class Mount:
    """A directory whose files all change at once, by way of a link."""

    def __init__(self, directory, **files):
        self.directory, self.version = directory, 0
        self.rotate(**files)

    def rotate(self, **files):
        self.version += 1
        version = self.directory / f"version-{self.version}"
        version.mkdir()
        for name, text in files.items():
            (version / name).write_text(text, newline="")
        (self.directory / "next").symlink_to(version)
        (self.directory / "next").rename(self.directory / "data")

    def path(self, name):
        return self.directory / "data" / name

    def __getitem__(self, name):
        return f"${{file:{self.path(name)}}}"


def new_certificate(directory, name):
    (directory / name).mkdir()
    paths = make_certificate(directory / name)
    return paths, {"cert": paths[0].read_text(), "key": paths[1].read_text()}


class Hook:
    """A webhook's receiver that takes each of its `passwords`."""

    def __init__(self, *passwords):
        self.passwords, self.keys, self.last = set(passwords), set(), None

    def __call__(self, request):
        kind, given = request.headers["Authorization"].split(" ", 1)
        if kind == "Basic":
            given = base64.b64decode(given).decode().removeprefix("feed:")
        if given not in self.passwords:
            return Answer(401)
        self.last = given
        self.keys |= {row["key"][0] for row in parse(request.body).get("payload", [])}
        return Answer()


@pytest.mark.sanitized
@pytest.mark.parametrize("place", ["uri", "header"])
def test_a_sinks_password_rotates(db15, tidemark, tmp_path, place):
    db15.sql(TABLE)
    mount, hook = Mount(tmp_path, password="\ufeffp@ss/w?rd 1\r\n"), Hook("p@ss/w?rd 1")
    with Receiver(hook) as receiver:
        user = f"feed:{mount['password']}@" if place == "uri" else ""
        header = "" if user else f", webhook_auth_header='Bearer {mount['password']}'"
        uri = f"webhook-http://{user}{receiver.address}/"
        feed = tidemark.start(*command(db15, "t", uri, f"resolved='50ms'{header}")).started()
        for key in range(2, 5):
            password = f"p@ss/w?rd {key}"
            # The last time, the old password ends before the feed can have seen the new one.
            hook.passwords.add(password)
            mount.rotate(password=f"{password}\n")
            if key == 4:
                hook.passwords = {password}
            feed.wait_until(lambda password=password: hook.last == password, "the new password")
            db15.sql(f"INSERT INTO t VALUES ({key})")
        mount.rotate()
        db15.sql("INSERT INTO t VALUES (5)")
        feed.wait_until(lambda: hook.keys == {1, 2, 3, 4, 5}, "all rows")
        assert feed.stop() == 0
    assert "p@ss" not in urllib.parse.unquote(feed.log + (tidemark.state / "feed").read_text())


def test_a_sinks_certificates_rotate(db15, own_store, tmp_path):
    db15.sql(TABLE)
    (first, files), (second, later) = (new_certificate(tmp_path, name) for name in "ab")
    mount, hook = Mount(tmp_path, **files), Hook("x")
    with Receiver(hook, first, wants_certificate=True) as receiver:
        tls = f"ca_cert={mount['cert']}&client_cert={mount['cert']}&client_key={mount['key']}"
        feeds = tmp_path / "feeds.sql"
        feeds.write_text(f"CREATE EXTERNAL CONNECTION hook AS 'webhook-{receiver.url}/?{tls}'")
        server = own_store(db15.uri, f"--feeds={feeds}")
        server.sql(
            "CREATE CHANGEFEED FOR t INTO 'external://hook' WITH webhook_auth_header='Bearer x'"
        )
        wait_until(lambda: hook.keys == {1}, "the row")
        receiver.socket.context.load_cert_chain(*second)
        receiver.socket.context.load_verify_locations(second[0])
        mount.rotate(**later)
        wait_until(lambda: "has changed" in server.log, "the feed to see that")
        db15.sql("INSERT INTO t VALUES (2)")
        wait_until(lambda: hook.keys == {1, 2}, "the next row")
    assert "BEGIN" not in server.log + str(server.sql("SHOW EXTERNAL CONNECTIONS"))


def test_kafkas_secrets_come_from_files(db15, kafka, tidemark, tmp_path):
    db15.sql(TABLE)
    output = KafkaOutput(kafka, "t")
    mount = Mount(tmp_path, ca=kafka.certificate.read_text(), password=SASL_PASSWORD + "\n")
    uri = f"kafka://127.0.0.1:{kafka.ports['SASL_SSL']}?topic_prefix={output.prefix}"
    uri += f"&tls_enabled=true&ca_cert={mount['ca']}&sasl_enabled=true&sasl_user={SASL_USER}"
    uri += f"&sasl_password={mount['password']}"
    options = "updated, resolved='50ms', delivery='exactly_once'"
    feed = tidemark.start(*command(db15, "t", uri, options)).started()
    mount.rotate(ca=kafka.certificate.read_text() * 2, password=SASL_PASSWORD)
    feed.wait_for_log("has changed")
    db15.sql("INSERT INTO t VALUES (2)")
    catch_up(feed, db15, output)
    assert sorted(key for key, _ in output.records()) == [b"[1]", b"[2]"]


@pytest.mark.parametrize("form", ["uri", "keywords", "whole"])
def test_a_sources_password_rotates(db15, tidemark, aws, tmp_path, form):
    db15.sql(TABLE)
    with RdsFront(aws, db15.server) as front:

        def uri(password):
            return f"postgres://postgres:{password}@127.0.0.1:{front.port}/{db15.name}"

        def files(password):
            front.password = password
            return {"password": password, "uri": uri(urllib.parse.quote(password, safe=""))}

        mount = Mount(tmp_path, **files("it's a p@ss/\\ 1"))
        keywords = f"host=127.0.0.1 port={front.port} user=postgres dbname={db15.name}"
        source = {
            "uri": uri(mount["password"]),
            "keywords": f"password={mount['password']} {keywords}",
            "whole": mount["uri"],
        }[form]
        statement = "CREATE CHANGEFEED FOR t WITH resolved='50ms'"
        feed = tidemark.start("run", source, statement).started()
        mount.rotate(**files("it's a p@ss/\\ 2"))
        front.cut()
        db15.sql("INSERT INTO t VALUES (2)")
        assert [2] in [row["key"] for row in feed.catch_up(db15)]
    assert "p@ss" not in urllib.parse.unquote(feed.log)


def test_a_file_that_cannot_serve_is_named(db15, tidemark, tmp_path):
    db15.sql(TABLE)
    _, files = new_certificate(tmp_path, "a")
    mount = Mount(tmp_path, empty="\n", wide="p\0w\0", **files)
    for name, message in [("none", "does not exist"), ("empty", "is empty"), ("wide", "zero byte")]:
        uri = f"webhook-http://u:{mount[name]}@127.0.0.1:{free_port()}/"
        log = tidemark.call(*command(db15, "t", uri, "updated"), status=2).log
        assert f"{mount.path(name)} " in log
        assert message in log
    log = tidemark.call("tail", f"{db15.uri}?sslkey={mount['key']}", "t", status=2).log
    assert "takes its path" in log
    assert "PRIVATE" not in log


def test_a_client_cannot_have_a_file_read(db15, own_store, aws, tmp_path):
    db15.sql(TABLE)
    mount, server, seen = Mount(tmp_path, secret="hunter2"), own_store(db15.uri), []
    with (
        RdsFront(aws, db15.server, "hunter2") as front,
        Receiver(lambda request: seen.append(request) or Answer()) as receiver,
    ):
        mirror = f"postgres://postgres@127.0.0.1:{front.port}/postgres?password={mount['secret']}"
        for start in ["CREATE CHANGEFEED FOR t INTO", "CREATE EXTERNAL CONNECTION c AS"]:
            assert "authentication failed" in refusal(server, f"{start} '{mirror}'")
        server.sql(
            f"CREATE EXTERNAL CONNECTION c AS 'webhook-{receiver.url}/?k={mount['secret']}'",
            "CREATE CHANGEFEED FOR t INTO 'external://c' "
            f"WITH webhook_auth_header='{mount['secret']}'",
        )
        wait_until(lambda: seen, "a request")
    assert "hunter2" not in seen[0].path + str(seen[0].headers)


@pytest.mark.sanitized
def test_the_servers_own_certificate_and_password_rotate(own_store, tmp_path):
    (first, files), (second, later) = (new_certificate(tmp_path, name) for name in "ab")
    mount = Mount(tmp_path, password="one\n", **files)
    flags = [f"--tls-cert={mount.path('cert')}", f"--tls-key={mount.path('key')}"]
    server = own_store(*flags, env={"TIDEMARK_PASSWORD": mount["password"]})

    def connect(password, certificate):
        how = {"sslmode": "verify-full", "channel_binding": "require", "autocommit": True}
        return psycopg.connect(server.uri, password=password, sslrootcert=certificate[0], **how)

    def assert_serves(password, certificate):
        connect(password, certificate).close()
        assert fetch(server.http, "/", headers=basic(password)).status == 200
        assert ssl.get_server_certificate(("127.0.0.1", server.http)) == certificate[0].read_text()

    with connect("one", first) as earlier:
        mount.rotate(password="two\n", **later)
        assert_serves("two", second)
        with pytest.raises(psycopg.OperationalError, match="authentication failed"):
            connect("one", second)
        assert fetch(server.http, "/", headers=basic("one")).status == 401
        mount.rotate(password="", cert=files["cert"], key=later["key"])
        assert_serves("two", second)
        assert server.log.count("stays as it was") == 2
        assert earlier.execute("SELECT 1").fetchone() == (1,)


def test_etcds_password_rotates(db15, own_store, tmp_path):
    mount = Mount(tmp_path, password="first", key="k" * 32 + "\n")
    with available(Etcd) as etcd:
        address = etcd.uri("shop").removeprefix("etcd://")

        def control(*words, given=None):
            program = ["etcdctl", f"--endpoints={address.partition('/')[0]}", *words]
            subprocess.run(program, input=given, check=True, capture_output=True)

        control("user", "add", "root:first")
        control("user", "grant-role", "root", "root")
        control("auth", "enable")
        uri = f"etcd://root:{mount['password']}@{address}"
        server = own_store(db15.uri, f"--cluster={uri}", env={"TIDEMARK_CLUSTER_KEY": mount["key"]})
        mount.rotate(password="second")
        control(
            "--user=root:first", "user", "passwd", "root", "--interactive=false", given=b"second"
        )
        assert len(server.sql("SHOW WORKERS")) == 1


def test_a_token_in_a_webhooks_path_rotates(db15, own_store, tmp_path):
    db15.sql(TABLE)
    mount, paths, feeds = Mount(tmp_path, token="first"), set(), tmp_path / "feeds.sql"
    with Receiver(lambda request: paths.add(request.path) or Answer(200)) as receiver:
        uri = f"webhook-http://feed:{mount['token']}@{receiver.address}/hooks/{mount['token']}"
        feeds.write_text(f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH resolved='50ms'")
        server = own_store(db15.uri, f"--feeds={feeds}")
        wait_until(lambda: "/hooks/first" in paths, "the first token")
        mount.rotate(token="second")
        wait_until(lambda: "/hooks/second" in paths, "the second token")
        assert server.job(1)["sink_uri"] == f"webhook-http://redacted@{receiver.address}/redacted"


def test_a_feed_outlasts_a_certificate_that_is_unusable(db15, tidemark, tmp_path):
    db15.sql(TABLE)
    paths, files = new_certificate(tmp_path, "a")
    mount, hook = Mount(tmp_path, **files), Hook("x")
    with Receiver(hook, paths) as receiver:
        uri = f"webhook-{receiver.url}/?ca_cert={mount['cert']}"
        feed = tidemark.start(*command(db15, "t", uri, "webhook_auth_header='Bearer x'")).started()
        mount.rotate(cert="junk!")
        feed.wait_for_log("keeps its former")
        db15.sql("INSERT INTO t VALUES (2)")
        feed.wait_until(lambda: hook.keys == {1, 2}, "the next row")
