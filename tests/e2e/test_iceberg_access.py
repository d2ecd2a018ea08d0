"""Signing in to a REST catalog, and what a server lets its clients' feeds reach."""

import json
import time
import urllib.parse

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from jobs import refusal
from lakes import Directory, Lake, Rest
from receiver import Answer, Receiver, forward_to
from rig.lake import s3_properties
from sink_outputs import s3_client

TABLE = "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1)"
PREFIX = "arn%3Aaws%3As3tables%3Abucket%2Fb"


def as_json(value, status=200):
    return Answer(status, json.dumps(value).encode())


class Front:
    """A catalog with a prefix and no transactions, for the requests that it `admits`."""

    def __init__(self, catalog, admits):
        self.forward, self.admits, self.warehouses = forward_to(catalog.port), admits, []

    def __call__(self, request):
        if not self.admits(request):
            return as_json({"error": {"message": f"bad {request.headers['Authorization']}"}}, 401)
        if request.path.startswith("/v1/config"):
            self.warehouses += urllib.parse.parse_qs(request.path.partition("?")[2]).get(
                "warehouse", []
            )
            return as_json({"defaults": {}, "overrides": {"prefix": PREFIX}})
        assert request.path.startswith(f"/v1/{PREFIX}/namespaces")
        request.path = request.path.replace(f"/{PREFIX}", "")
        del request.headers["Authorization"]
        return self.forward(request)


@pytest.fixture
def behind(db15, catalog, tidemark, readers):
    db15.sql(TABLE)
    return lambda front: Lake(db15, Rest(catalog, url=front.url), tidemark, readers)


def test_a_token(behind, catalog):
    respond = Front(catalog, lambda request: request.headers["Authorization"] == "Bearer s3cret")
    with Receiver(respond) as front:
        lake = behind(front)
        log = lake.refusal(token="wr0ng")
        assert "answers 401\nremedy: check token" in log
        assert "wr0ng" not in log
        lake.start(token="s3cret", warehouse="a b&c").catch_up().assert_equal()
    assert respond.warehouses == ["a b&c"]
    assert len(lake.warehouse.metadata("t")["refs"]) == 2, "a tag stands in for a transaction"
    assert "s3cret" not in lake.feed.log + (lake.tidemark.state / "feed").read_text()


def test_oauth_tokens_are_renewed(behind, catalog):
    issued = []
    guarded = Front(
        catalog, lambda request: request.headers["Authorization"] == f"Bearer {issued[-1]}"
    )

    def respond(request):
        if request.path != "/v1/oauth/tokens":
            return guarded(request)
        form = dict(urllib.parse.parse_qsl(request.body.decode()))
        wanted = {"client_id": "me", "client_secret": "a+b=&", "scope": "catalog"}
        if form != wanted | {"grant_type": "client_credentials"}:
            return as_json({"error": "invalid_client"}, 401)
        issued.append(f"token{len(issued)}")
        return as_json({"access_token": issued[-1], "expires_in": 3600})

    with Receiver(respond) as front:
        lake = behind(front)
        assert "check token_url, client_id" in lake.refusal(client_id="me", client_secret="no")
        lake.start(client_id="me", client_secret="a+b=&").catch_up()
        issued.append("revoked")
        lake.do("INSERT INTO t VALUES (2)").assert_equal()
    assert len(issued) == 3
    assert "retrying" not in lake.feed.log


def test_sigv4(behind, catalog):
    signer = SigV4Auth(Credentials("id", "s3cret", "session"), "s3tables", "eu-west-1")

    def is_signed(request):
        given = request.headers["Authorization"]
        names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        headers = {name: request.headers[name] for name in names}
        copy = AWSRequest(request.method, front.url + request.path, headers, request.body)
        copy.context["timestamp"] = request.headers["x-amz-date"]
        text = signer.string_to_sign(copy, signer.canonical_request(copy))
        return "x-amz-security-token" in names and given.endswith(signer.signature(text, copy))

    keys = {
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "s3cret",
        "AWS_SESSION_TOKEN": "session",
    }
    with Receiver(Front(catalog, is_signed)) as front:
        lake = behind(front)
        assert "answers 401" in lake.refusal(sigv4_service="s3tables", **keys)
        lake.start(sigv4_service="s3tables", AWS_REGION="eu-west-1", warehouse="arn:a/b", **keys)
        lake.catch_up().assert_equal()


def test_vended_credentials_are_renewed(db15, s3_catalog, minio, tidemark, readers):
    """The bucket takes only the session that the catalog has vended last, or the one before."""
    to_catalog, to_bucket, sessions = forward_to(s3_catalog.port), forward_to(minio.port), []

    def vend(request):
        answer = to_catalog(request)
        if "/tables/" not in request.path or request.method != "GET" or answer.status != 200:
            return answer
        assert request.headers["X-Iceberg-Access-Delegation"] == "vended-credentials"
        if not sessions or sessions[-1][0] < time.time() + 1:
            role = s3_client(minio, "sts").assume_role(
                RoleArn="arn:x:ignored:role:x", RoleSessionName="feed"
            )
            sessions.append((time.time() + 2, role["Credentials"]))
        end, session = sessions[-1]
        keys = {
            "s3.access-key-id": session["AccessKeyId"],
            "s3.secret-access-key": session["SecretAccessKey"],
            "s3.session-token": session["SessionToken"],
            "s3.session-token-expires-at-ms": str(int(end * 1000)),
        }
        elsewhere = {"prefix": "s3://another", "config": s3_properties("http://127.0.0.1:1")}
        body = json.loads(answer.body) | {"config": {"s3.endpoint": bucket.url}}
        body["storage-credentials"] = [{"prefix": s3_catalog.warehouse, "config": keys}, elsewhere]
        return as_json(body)

    def guard(request):
        is_fresh = any(
            request.headers["x-amz-security-token"] == s["SessionToken"] for _, s in sessions[-2:]
        )
        return to_bucket(request) if is_fresh else Answer(403)

    db15.sql(TABLE)
    with Receiver(guard) as bucket, Receiver(vend) as front:
        lake = Lake(db15, Rest(s3_catalog, url=front.url), tidemark, readers).start().catch_up()
        count = len(sessions)
        lake.feed.wait_until(lambda: len(sessions) > count + 2, "the sessions to expire")
        lake.do("INSERT INTO t VALUES (2)").assert_equal()


def test_a_server_keeps_its_files_and_its_credentials(own_store, catalog, tmp_path):
    store = own_store(env={"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "s3cret"})
    store.sql(TABLE)
    seen = []
    with Receiver(lambda request: seen.append(request) or Answer(404)) as other:
        for uri, message in [
            (Directory(tmp_path / "outside").uri(), "stay below"),
            (Rest(catalog).uri(), "stay below"),
            (Rest(catalog).uri(**{"\nfiles_dir": "/"}), "stay below"),
            (f"iceberg-s3://bucket/x?AWS_ENDPOINT={other.url}", "go only to the endpoint"),
            (f"iceberg-{other.url}?sigv4_service=glue", "sign only for Amazon's own catalogs"),
        ]:
            assert message in refusal(store, f"CREATE CHANGEFEED FOR t INTO '{uri}'")
    assert not seen
    assert not (tmp_path / "outside").exists()
