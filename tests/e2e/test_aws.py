"""AWS's chain of credentials, against mocks that check each signature with botocore."""

import urllib.parse

import pytest

from conftest import available
from jobs import refusal
from lakes import Bucket, Lake, Rest
from mirrors import Mirror
from outputs import KafkaOutput, catch_up
from receiver import Answer, Receiver, forward_to, pem
from rig import make_certificate
from rig.aws import ROLES, WAYS, Refused
from rig.aws.rds import RdsFront
from rig.aws.s3 import S3Front
from rig.kafka import Kafka
from sink_outputs import S3Output
from test_kafka import command, secured

TABLE = "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1)"
QUICK = "updated, resolved='100ms'"
TEMPORARY = ["web_identity", "container", "instance"]


@pytest.fixture
def s3(aws, minio):
    with S3Front(aws, minio) as front:
        yield front


@pytest.fixture
def bucket(db15, minio, s3, tmp_path):
    db15.sql(TABLE)
    return lambda **parameters: S3Output(minio, tmp_path / "copy", endpoint=s3.url, **parameters)


def keys_of(key):
    return {"AWS_ACCESS_KEY_ID": key.id, "AWS_SECRET_ACCESS_KEY": key.secret}


def outlive(feed, aws, service, step=lambda: None):
    """Waits until `service` has taken four sets of credentials, so that the first have expired."""

    def has_renewed():
        step()
        return len({key.id for key in aws.used(service)}) >= 4

    feed.wait_until(has_renewed, "renewals")


def assert_keeps_secrets(aws, text):
    for key in [aws.static, *aws.issued]:
        assert key.secret not in text
        assert not key.token or key.token not in text


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_credentials(db15, tidemark, aws, bucket, way):
    output = bucket()
    tidemark.call(*command(db15, "t", output.keyless_uri, "initial_scan_only"), env=aws.env(way))
    assert len(output.values()) == 1
    assert {key.way for key in aws.used("s3")} == {way}
    assert len(aws.issued) == (way in TEMPORARY), "they are asked for once"


@pytest.mark.sanitized
@pytest.mark.parametrize("way", [*TEMPORARY, "role"])
def test_a_feed_outlives_its_credentials(db15, tidemark, aws, bucket, way):
    aws.lifetime = 3
    output = bucket(**({"ASSUME_ROLE": f"{ROLES}/writer"} if way == "role" else {}))
    env = aws.env("web_identity" if way == "role" else way)
    feed = tidemark.start(*command(db15, "t", output.keyless_uri, QUICK), env=env).started()
    aws.rotate_tokens()
    outlive(feed, aws, "s3")
    db15.sql("INSERT INTO t VALUES (2)")
    catch_up(feed, db15, output)
    assert [value["key"] for value in output.values()] == [[1], [2]]
    assert "retrying" not in feed.log
    assert_keeps_secrets(aws, feed.log + (tidemark.state / "feed").read_text())


def test_a_profile_is_read_again(db15, tidemark, aws, bucket):
    output = bucket()
    feed = tidemark.start(*command(db15, "t", output.keyless_uri, QUICK), env=aws.env("profile"))
    feed.started()
    for _ in range(3):
        key = aws.rotate_profile()
        feed.wait_until(lambda key=key: key in aws.used("s3"), "the new key")
    assert "retrying" not in feed.log


def test_a_feed_waits_for_an_issuer_that_is_down(db15, tidemark, aws, bucket):
    aws.lifetime = 6
    output = bucket()
    feed = tidemark.start(*command(db15, "t", output.keyless_uri, QUICK), env=aws.env("instance"))
    feed.started()
    aws.failing = True
    feed.wait_for_log("not renewed yet").wait_for_log("retrying")
    aws.failing = False
    db15.sql("INSERT INTO t VALUES (2)")
    catch_up(feed, db15, output)
    assert {tuple(value["key"]) for value in output.values()} == {(1,), (2,)}


def test_roles_are_assumed_in_turn(db15, tidemark, aws, bucket):
    roles = f"{ROLES}/first;external_id=a=b,{ROLES}/second"
    uri = bucket(**keys_of(aws.static)).keyless_uri + "&ASSUME_ROLE=" + urllib.parse.quote(roles)
    scan = command(db15, "t", uri, "initial_scan_only")
    aws.denied_roles = {f"{ROLES}/second"}
    log = tidemark.call(*scan, env=aws.env("instance"), status=2).log
    assert f"cannot assume the role {ROLES}/second: STS answers 403 AccessDenied" in log
    assert_keeps_secrets(aws, log)
    aws.denied_roles = set()
    tidemark.call(*scan, env=aws.env("instance"))
    last = aws.used("s3")[-1]
    assert (last.role, last.caller.role) == (f"{ROLES}/second", f"{ROLES}/first")
    assert (last.caller.external_id, last.caller.caller) == ("a=b", aws.static)


def test_profiles_that_assume_roles(db15, tidemark, aws, bucket, tmp_path):
    settings = tmp_path / "config"
    settings.write_text(
        f"\ufeff[profile pod]\r\nrole_arn = {ROLES}/pod\r\n"
        f"web_identity_token_file = {aws.web_identity_file}\r\n"
        f"[profile chained]\nrole_arn = {ROLES}/chained\nsource_profile = pod\nexternal_id = xy\n"
        f"[profile node]\nrole_arn = {ROLES}/node\ncredential_source = Ec2InstanceMetadata\n"
        f"[profile loop]\nrole_arn = {ROLES}/loop\nsource_profile = loop\n"
        "[profile sso]\nsso_session = work\n"
    )
    env = aws.env("instance") | {"AWS_CONFIG_FILE": str(settings)}

    def scan(profile, status=0):
        uri = bucket_uri + f"&AWS_PROFILE={profile}"
        arguments = command(db15, "t", uri, "initial_scan_only")
        return tidemark.call(*arguments, f"--state={profile}", env=env, status=status).log

    bucket_uri = bucket().keyless_uri
    for profile, source in [("chained", "web_identity"), ("node", "instance")]:
        scan(profile)
        used = aws.used("s3")[-1]
        assert (used.role, used.caller.way) == (f"{ROLES}/{profile}", source)
    assert "is its own source" in scan("loop", 2)
    assert "has sso_session, which Tidemark does not run" in scan("sso", 2)
    assert "no credentials for the AWS profile typo" in scan("typo", 2)


def test_issuers_on_this_machine_are_reached_without_a_proxy(db15, tidemark, aws, bucket):
    output, asked = bucket(), []

    def respond(request):
        asked.append(request.path)
        return Answer(400)

    with Receiver(respond) as proxy:
        for way in ["container", "instance"]:
            env = aws.env(way) | {"http_proxy": proxy.url, "no_proxy": ""}
            tidemark.call(*command(db15, "t", output.keyless_uri, QUICK), env=env, status=2)
            assert aws.issued[-1].way == way
    assert asked
    assert all(output.bucket in path for path in asked)


def test_without_credentials_a_feed_says_where_it_has_looked(db15, tidemark, bucket):
    log = tidemark.call(*command(db15, "t", bucket().keyless_uri, QUICK), status=2).log
    assert "no credentials for AWS, even in instance metadata: AWS_EC2_METADATA_DISABLED" in log
    assert db15.is_untouched()


def test_a_home_that_is_no_directory(db15, tidemark, aws, bucket):
    output = bucket()
    env = aws.env("web_identity") | {"HOME": "/dev/null"}
    env |= {"AWS_CONFIG_FILE": "", "AWS_SHARED_CREDENTIALS_FILE": ""}
    tidemark.call(*command(db15, "t", output.keyless_uri, "initial_scan_only"), env=env)
    assert len(output.values()) == 1


def test_iceberg_outlives_its_credentials(db15, tidemark, aws, minio, s3, readers):
    db15.sql(TABLE)
    aws.lifetime = 3
    warehouse = Bucket(minio)
    warehouse.parameters = {"AWS_ENDPOINT": s3.url}
    lake = Lake(db15, warehouse, tidemark, readers).define()
    lake.feed = tidemark.start("run", db15.uri, lake.statement, env=aws.env("container")).started()
    outlive(lake.feed, aws, "s3")
    lake.do("INSERT INTO t VALUES (2)").assert_equal()
    assert "retrying" not in lake.feed.log


def test_a_catalogs_signatures_outlive_their_credentials(db15, tidemark, aws, catalog, readers):
    db15.sql(TABLE)
    aws.lifetime = 3

    def respond(request):
        try:
            aws.verify(request, "glue")
        except Refused as refused:
            return Answer(refused.status)
        del request.headers["Authorization"]
        return forward_to(catalog.port)(request)

    with Receiver(respond) as front:
        lake = Lake(db15, Rest(catalog, url=front.url), tidemark, readers)
        lake.define(sigv4_service="glue")
        lake.feed = tidemark.start("run", db15.uri, lake.statement, env=aws.env("web_identity"))
        outlive(lake.feed, aws, "glue")
        lake.do("INSERT INTO t VALUES (2)").assert_equal()


def test_msk_sessions_outlive_their_tokens(db15, tidemark, aws):
    db15.sql(TABLE)
    aws.lifetime = 5
    with available(lambda: Kafka(iam=aws.msk_url)) as kafka:
        output = KafkaOutput(kafka, "t")
        login = {
            "sasl_enabled": "true",
            "sasl_mechanism": "AWS_MSK_IAM",
            "sasl_aws_region": aws.region,
            "sasl_aws_iam_role_arn": f"{ROLES}/producer",
            "sasl_aws_iam_session_name": "orders",
        }
        uri = secured(kafka, output, "SASL_SSL", ca_cert=pem(kafka.certificate), **login)
        env = aws.env("instance") | {"AWS_REGION": "us-east-1"}
        plain = uri.replace("tls_enabled=true", "").replace("ca_cert", "kafka.client.id")
        assert "needs TLS" in tidemark.call(*command(db15, "t", plain, QUICK), status=2).log
        feed = tidemark.start(*command(db15, "t", uri, QUICK), env=env).started()
        outlive(feed, aws, "kafka-cluster")
        db15.sql("INSERT INTO t VALUES (2)")
        catch_up(feed, db15, output)
        assert sorted(key for key, _ in output.records()) == [b"[1]", b"[2]"]
    used = {(key.role, key.session_name) for key in aws.used("kafka-cluster")}
    assert used == {(f"{ROLES}/producer", "orders")}
    assert_keeps_secrets(aws, feed.log)


def test_rds_tokens_for_a_source_and_a_mirror(db15, target, tidemark, aws):
    db15.sql(TABLE)
    aws.lifetime = 3
    with RdsFront(aws, db15.server) as rds:
        source, sink = (rds.uri(db.name, "postgres") + "&aws_iam=true" for db in [db15, target])
        mirror = Mirror(db15, target, tidemark)
        statement = f"CREATE CHANGEFEED FOR t INTO '{sink}' WITH resolved='20ms'"
        mirror.feed = tidemark.start("run", source, statement, env=aws.env("container")).started()
        for key in range(2, 5):
            known = len(aws.issued)
            mirror.feed.wait_until(
                lambda known=known: rds.cut() or len(aws.issued) > known, "new credentials"
            )
            mirror.do(f"INSERT INTO t VALUES ({key})")
    assert target.value("SELECT count(*) FROM t") == 4
    assert len({key.id for key in aws.used("rds-db")}) >= 4
    assert "X-Amz" not in mirror.feed.log + (tidemark.state / "feed").read_text()


def test_an_rds_token_goes_only_to_a_server_that_has_proved_its_name(db15, tidemark, aws, tmp_path):
    db15.sql(TABLE)
    stranger, _ = make_certificate(tmp_path)
    with RdsFront(aws, db15.server) as rds:
        source = f"postgres://postgres@127.0.0.1:{rds.port}/{db15.name}?aws_iam=true"
        for uri, message in [
            (source, "sslrootcert=FILE"),
            (f"{source}&sslrootcert={stranger}", "certificate verify failed"),
            (source.replace("postgres@", "postgres:x@"), "and no password"),
            ("host=127.0.0.1 aws_iam=true", "only a URI takes aws_iam"),
        ]:
            log = tidemark.call("tail", uri, "t", env=aws.env("environment"), status=2).log
            assert message in log
        assert not rds.logins
        trusted = f"{source}&sslrootcert={rds.certificate}"
        tidemark.call("tail", trusted, "t", "--with=initial_scan=only", env=aws.env("environment"))


def test_a_server_lends_its_identity_only_where_it_says(db15, own_store, aws, bucket, tmp_path):
    output, seen = bucket(), []
    feeds = tmp_path / "feeds.sql"
    feeds.write_text(f"CREATE EXTERNAL CONNECTION lake AS '{output.keyless_uri}'")
    server = own_store(db15.uri, f"--feeds={feeds}", env=aws.env("web_identity"))
    msk = "tls_enabled=true&sasl_enabled=true&sasl_mechanism=AWS_MSK_IAM"
    with Receiver(lambda request: seen.append(request) or Answer(400)) as other:
        port = other.address.split(":")[1]
        for uri in [
            f"s3://b?AWS_ENDPOINT={other.url}",
            f"s3://b?AWS_ENDPOINT={other.url}&ASSUME_ROLE={ROLES}/any",
            f"iceberg-s3://b?AWS_ENDPOINT={other.url}&ASSUME_ROLE={ROLES}/any",
            f"iceberg-{other.url}?sigv4_service=glue",
            f"iceberg-https://glue.localhost:{port}%2Fa-b-c.amazonaws.com?sigv4_service=glue",
            f"gs://b?AWS_ENDPOINT={other.url}",
            f"kafka://{other.address}?{msk}",
            f"kafka://{other.address}?{msk}&sasl_aws_iam_role_arn={ROLES}/any",
            f"postgres://u@{other.address}/d?aws_iam=true&sslmode=disable",
            f"postgres://u@{other.address}/d?aws%5Fiam=1&mode=log",
        ]:
            for statement in [
                f"CREATE CHANGEFEED FOR t INTO '{uri}'",
                f"CREATE EXTERNAL CONNECTION mine AS '{uri}'",
            ]:
                assert "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" in refusal(server, statement)
            letters = f"CREATE CHANGEFEED FOR t INTO 'null://' WITH dead_letter='{uri}'"
            assert refusal(server, letters)
    assert (seen, aws.issued) == ([], [])
    job = server.value("CREATE CHANGEFEED FOR t INTO 'external://lake' WITH initial_scan_only")
    server.await_job(job, status="succeeded")
    assert len(output.values()) == 1


def test_google_cloud_storage(db15, tidemark, aws, minio, s3, tmp_path):
    """Google's service takes no notice of If-None-Match on a write."""
    db15.sql(TABLE)
    aws.region = "auto"

    def respond(request):
        assert "If-None-Match" not in request.headers
        return s3.respond(request)

    with Receiver(respond) as google:
        output = S3Output(minio, tmp_path / "copy", endpoint=google.url, **keys_of(aws.static))
        uri = output.keyless_uri.replace("s3://", "gs://")
        env = {"AWS_REGION": "eu-west-1"}
        feed = tidemark.start(*command(db15, "t", uri, QUICK), env=env).started()
        catch_up(feed, db15, output)
        assert tidemark.call("verify", *command(db15, "t", uri, QUICK)[1:]).output[:3] == "ok:"
    assert len(output.values()) == 1
    keyless = command(db15, "t", f"gs://b?AUTH=implicit&AWS_ENDPOINT={s3.url}", QUICK)
    log = tidemark.call(*keyless, "--state=other", env=aws.env("environment"), status=2).log
    assert "only with an HMAC key" in log
