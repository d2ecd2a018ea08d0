"""Who gets into tidemark serve, what they can reach, and how it starts and stops."""

import socket
import stat
import subprocess

import psycopg
import pytest
from psycopg import errors

from raw_client import (
    GSS_REQUEST,
    TLS_REQUEST,
    RawClient,
    logged_in,
    message,
    opening,
    query,
    request,
    strings,
)
from rig import environment, free_port, make_certificate, wait_until
from rig.store import PASSWORD

TABLE = "CREATE TABLE t(k int PRIMARY KEY); INSERT INTO t VALUES (1)"


@pytest.fixture(autouse=True)
def _no_given_password(monkeypatch):
    monkeypatch.delenv("TIDEMARK_PASSWORD", raising=False)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def tls_store(own_store, pem):
    return own_store(f"--tls-cert={pem[0]}", f"--tls-key={pem[1]}")


def refusal(tidemark, *flags, **how):
    return tidemark.call(
        "serve", *flags, status=2, env={"TIDEMARK_LISTEN": "127.0.0.1:0", **how}
    ).log


def write_files(store, uri):
    store.sql(f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH initial_scan='only'")


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ({"password": "not-this-one"}, 'password authentication failed for user "tidemark"'),
        ({"user": "postgres"}, 'password authentication failed for user "postgres"'),
        ({"dbname": "shop"}, 'the database "shop" does not exist'),
        ({"replication": "database"}, "does not have replication"),
        ({"sslmode": "require"}, "server does not support SSL"),
    ],
)
def test_a_wrong_login_is_refused(store, wrong, reason):
    with pytest.raises(psycopg.OperationalError, match=reason):
        psycopg.connect(store.uri, **wrong)
    assert store.value("SELECT 1") == 1
    assert PASSWORD not in store.log


def test_a_password_is_normalized_as_clients_do(own_store):
    store = own_store(env={"TIDEMARK_PASSWORD": "pässwörd Ⅸ"})
    for spelling in ["pässwörd Ⅸ", "pa\u0308sswörd IX"]:
        psycopg.connect(store.uri, password=spelling).close()
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        psycopg.connect(store.uri, password="passwörd Ⅸ")


def test_a_made_password_is_private_and_kept(tidemark):
    port, path, passwords = free_port(), tidemark.state / "password", set()
    for _ in range(2):
        server = tidemark.start("serve", f"--listen=127.0.0.1:{port}").wait_for_log(" ready; ")
        passwords.add(password := path.read_text().strip())
        command = server.log.split("connect with: ")[1].strip() + " -XAtc 'SELECT 1'"
        env = environment({"PATH": "/usr/lib/postgresql/15/bin:/usr/bin:/bin"})
        shown = subprocess.check_output(command, shell=True, cwd=tidemark.directory, env=env)
        assert shown == b"1\n"
        assert server.stop() == 0
        assert password not in server.log + server.output
    assert len(passwords) == 1
    assert len(password) >= 32
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("\n")
    assert "password is empty" in refusal(tidemark)


@pytest.mark.parametrize("binding", ["require", "disable"])
def test_tls_with_a_verified_certificate(tls_store, pem, binding):
    how = {"sslmode": "verify-full", "sslrootcert": pem[0], "channel_binding": binding}
    with psycopg.connect(tls_store.uri, **how) as connection:
        assert connection.pgconn.ssl_in_use
        large = "é" * 3_000_000
        assert connection.execute("SELECT %s::text", [large]).fetchone() == (large,)
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        psycopg.connect(tls_store.uri, password="not-this-one", **how)


def test_plain_bytes_behind_a_request_for_tls_are_refused(tls_store):
    with RawClient(tls_store) as client:
        assert client.last_words(request(TLS_REQUEST), opening()).code == "08P01"


def test_a_client_goes_on_without_the_encryption_that_it_asked_for(store):
    with RawClient(store) as client:
        for code in [GSS_REQUEST, TLS_REQUEST]:
            client.send(request(code))
            assert client.socket.recv(1) == b"N"
        assert client.log_in().kinds.endswith("KZ")


def test_nothing_runs_before_the_password(store):
    offer = message("p", strings("SCRAM-SHA-256") + b"\0\0\0\x09n,,n=,r=x")
    for start in [opening(), opening() + offer]:
        with RawClient(store) as client:
            assert client.last_words(start, query(TABLE)).code == "08P01"
    assert store.sql("SHOW TABLES") == []


def test_bad_certificate_files_are_refused(tidemark, tmp_path, pem):
    certificate, key = pem
    _, other_key = make_certificate(tmp_path)
    for given, reason in [
        (("missing", key), "cannot use --tls-cert missing: No such file"),
        ((key, key), "cannot use --tls-cert"),
        ((certificate, certificate), "cannot use --tls-key"),
        ((certificate, other_key), "cannot use --tls-key"),
    ]:
        assert reason in refusal(tidemark, f"--tls-cert={given[0]}", f"--tls-key={given[1]}")
    assert "go together" in refusal(tidemark, f"--tls-cert={certificate}")


def test_off_loopback_it_wants_tls(tidemark, store, pem):
    # The directory is locked, so none of these gets as far as listening.
    flags = [f"--state={store.state}", "--listen=0.0.0.0:0"]
    for env in [{}, {"TIDEMARK_INSECURE": "false"}, {"TIDEMARK_INSECURE": "0"}]:
        assert "0.0.0.0 is not loopback" in refusal(tidemark, *flags, **env)
    for more in [["--insecure"], [f"--tls-cert={pem[0]}", f"--tls-key={pem[1]}"]]:
        assert "is using" in refusal(tidemark, *flags, *more)


def test_off_loopback_a_login_needs_tls(tidemark, pem):
    # The server does not count this address as loopback, though only this machine can reach it.
    host, port = "::ffff:127.0.0.1", free_port()
    try:
        with socket.socket(socket.AF_INET6) as probe:
            probe.bind((host, 0))
    except OSError:
        pytest.skip("this machine has no IPv6")
    flags = [f"--listen=[{host}]:{port}", f"--tls-cert={pem[0]}", f"--tls-key={pem[1]}"]
    tidemark.start("serve", *flags, env={"TIDEMARK_PASSWORD": PASSWORD}).wait_for_log(" ready; ")
    uri = f"postgres://tidemark:{PASSWORD}@127.0.0.1:{port}"
    psycopg.connect(uri, sslmode="require").close()
    with pytest.raises(psycopg.OperationalError, match="only connections with TLS"):
        psycopg.connect(uri, sslmode="disable")


@pytest.mark.parametrize(
    "flag",
    [
        "--listen=26257",
        "--listen=127.0.0.1:65536",
        "--max-connections=0",
        "--max-sql-memory=1KB",
        "--range-size=big",
        "--retention=0s",
        "--stall-timeout=soon",
    ],
)
def test_a_bad_flag_is_named_and_nothing_is_made(tidemark, flag):
    assert flag.split("=")[0] in refusal(tidemark, flag)
    assert not tidemark.state.exists()


def test_an_empty_password_is_refused(tidemark):
    assert "TIDEMARK_PASSWORD is empty" in refusal(tidemark, TIDEMARK_PASSWORD="")
    assert not tidemark.state.exists()


def test_a_second_server_is_refused(tidemark, store):
    assert "is using" in refusal(tidemark, f"--state={store.state}")
    assert "another port" in refusal(tidemark, f"--listen=127.0.0.1:{store.port}")
    assert store.value("SELECT 1") == 1


def test_file_sinks_stay_below_their_directory(own_store, tmp_path):
    files, outside = tmp_path / "files", tmp_path / "files-outside"
    files.mkdir()
    outside.mkdir()
    (files / "link").symlink_to(outside)
    (files / "dangling").symlink_to(outside / "new")
    store = own_store(f"--files-dir={files}")
    store.sql(TABLE)
    for uri in [
        f"file://{outside}",
        f"file://{files}/../files-outside",
        f"file://{files}/link/feed",
        f"file://{store.state}",
        f"experimental-file://{outside}",
        "nodelocal://1/../files-outside",
        "nodelocal://1/%2e%2e/files-outside",
        "nodelocal://1/missing/../link",
    ]:
        with pytest.raises(errors.InsufficientPrivilege, match="stay below"):
            write_files(store, uri)
    with pytest.raises(psycopg.DatabaseError):
        write_files(store, "nodelocal://1/dangling/feed")

    write_files(store, "nodelocal://1/a?topic_prefix=/../../../files-outside/")
    write_files(store, f"file://{files}/b")
    wait_until(lambda: len(list(files.glob("[ab]/*/*.ndjson"))) == 2, "both files")
    assert list(outside.iterdir()) == []


def test_kafka_cannot_use_the_servers_files_or_programs(store):
    store.sql(TABLE)
    with socket.create_server(("127.0.0.1", 0)) as broker:
        address = f"127.0.0.1:{broker.getsockname()[1]}"
        for parameters in [
            "kafka.ssl.ca.location=x",
            "kafka.ssl.key.%6cocation=x",
            "kafka.plugin.library.paths=x",
            "kafka.sasl.kerberos.kinit.cmd=x",
            "kafka.sasl.kerberos.principal=x",
            "kafka.sasl.mechanisms=GSSAPI",
            "kafka.security.protocol=SASL_PLAINTEXT",
            "kafka.sasl.oauthbearer.token.endpoint.url=x",
        ]:
            # The unknown parameter would stop the sink even if the rule did not.
            uri = f"kafka://{address}?{parameters}&unknown=1"
            with pytest.raises(errors.InsufficientPrivilege, match="server's files or programs"):
                store.sql(f"CREATE CHANGEFEED FOR t INTO '{uri}'")
        allowed = "kafka.security.protocol=sasl_ssl&kafka.sasl.mechanism=PLAIN&kafka.linger.ms=5"
        with pytest.raises(psycopg.DatabaseError, match="no parameter unknown"):
            store.sql(f"CREATE CHANGEFEED FOR t INTO 'kafka://{address}?{allowed}&unknown=1'")


def test_a_stop_ends_busy_clients(store):
    store.sql(TABLE)
    stranger = RawClient(store)
    stranger.ask(opening(), until="R")
    idle, writing, copying, streaming, sleeping, deaf = (logged_in(store) for _ in range(6))
    writing.sql("BEGIN; INSERT INTO t VALUES (2)")
    copying.ask(query("COPY t FROM STDIN"), message("d", b"3\n"), until="G")
    streaming.ask(query("CREATE CHANGEFEED FOR t"), until="D")
    sleeping.send(query("SELECT pg_sleep(1000)"))
    deaf.ask(query("SELECT * FROM generate_series(1, 9000000000)"), until="D")
    assert store.stop() == 0
    for client in [stranger, idle, writing, copying, streaming, sleeping]:
        with client:
            assert client.read(until="E").code == "57P01"
    deaf.close()
    store.start()
    assert store.sql("SELECT k FROM t") == [(1,)]
