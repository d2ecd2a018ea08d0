"""AWS's sources of credentials, on loopback: STS, a container's endpoint and instance metadata."""

import contextlib
import json
import re
import secrets
import tempfile
import time
import urllib.parse
import uuid
from pathlib import Path
from typing import Self

from rig.aws.account import Account, Refused
from rig.aws.signing import Key
from rig.aws.web import Answer, Request, serving

WAYS = ["environment", "profile", "web_identity", "container", "instance"]
ROLES = "arn:aws:iam::123456789012:role"
INSTANCE_ROLES = "/latest/meta-data/iam/security-credentials/"

# The statuses and codes with which STS refuses a signature, by S3's codes.
STS_ERRORS = {
    "ExpiredToken": (403, "ExpiredToken"),
    "InvalidAccessKeyId": (403, "InvalidClientTokenId"),
    "InvalidToken": (403, "InvalidClientTokenId"),
    "RequestTimeTooSkewed": (403, "SignatureDoesNotMatch"),
    "XAmzContentSHA256Mismatch": (403, "SignatureDoesNotMatch"),
}


def replace(path: Path, text: str) -> None:
    """A reader sees the old text or the new, as with a volume of Kubernetes."""
    path.with_suffix(".next").write_text(text)
    path.with_suffix(".next").replace(path)


def iso(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def as_json(key: Key, **more: str) -> Answer:
    fields = {"AccessKeyId": key.id, "SecretAccessKey": key.secret, "Token": key.token}
    return Answer(body=json.dumps({**more, **fields, "Expiration": iso(key.expiry)}).encode())


def as_xml(status: int, root: str, content: str) -> Answer:
    text = f'<{root} xmlns="https://sts.amazonaws.com/doc/2011-06-15/">\n{content}\n</{root}>\n'
    return Answer(status, text.encode(), {"Content-Type": "text/xml"})


def sts_error(status: int, code: str, message: str) -> Answer:
    side = "Sender" if status < 500 else "Receiver"
    error = f"<Error><Type>{side}</Type><Code>{code}</Code><Message>{message}</Message></Error>"
    return as_xml(status, "ErrorResponse", f"{error}<RequestId>{uuid.uuid4()}</RequestId>")


class Aws(Account):
    """Each request for credentials gets a new key. Its `way` is one of WAYS, or "assume_role"."""

    def __init__(self, lifetime: float = 3600, region: str = "eu-west-1") -> None:
        super().__init__(lifetime, region)
        self.static = self.add_key("environment")
        self.failing = False  # While it is set, each source of credentials answers 503.
        self.failures = 0  # How many such answers there were.
        self.denied_roles: set[str] = set()
        self._sessions: dict[str, float] = {}  # When each token of the instance metadata ends.

    def __enter__(self) -> Self:
        self._stack = contextlib.ExitStack()
        home = Path(self._stack.enter_context(tempfile.TemporaryDirectory("", "tidemark-aws-")))
        self.profile_file = home / "credentials"
        self.web_identity_file, self.container_file = home / "web-identity", home / "container"
        self.rotate_profile()
        self.rotate_tokens()
        self.url = self._stack.enter_context(serving(self._respond))
        self.msk_url = f"{self.url}/msk"
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def env(self, way: str) -> dict[str, str]:
        """The variables that give a process its credentials in this way and no other."""
        ways = {
            "environment": {
                "AWS_ACCESS_KEY_ID": self.static.id,
                "AWS_SECRET_ACCESS_KEY": self.static.secret,
            },
            "profile": {"AWS_SHARED_CREDENTIALS_FILE": str(self.profile_file)},
            "web_identity": {
                "AWS_ROLE_ARN": f"{ROLES}/web_identity",
                "AWS_WEB_IDENTITY_TOKEN_FILE": str(self.web_identity_file),
            },
            "container": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}/v1/credentials",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(self.container_file),
            },
            "instance": {
                "AWS_EC2_METADATA_DISABLED": "false",
                "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            },
        }
        return {"AWS_REGION": self.region, "AWS_ENDPOINT_URL_STS": self.url, **ways[way]}

    def rotate_tokens(self) -> None:
        """Replaces the tokens of the web identity and the container. The old ones are refused."""
        for path in [self.web_identity_file, self.container_file]:
            replace(path, f"identity.{secrets.token_urlsafe(600)}")

    def rotate_profile(self) -> Key:
        """Gives the default profile a new key. The old one works until it is revoked."""
        self.profile = key = self.add_key("profile")
        lines = f"aws_access_key_id = {key.id}\naws_secret_access_key = {key.secret}\n"
        replace(self.profile_file, f"[default]\n{lines}")
        return key

    def _respond(self, request: Request) -> Answer:
        route = request.method, request.path
        try:
            if route == ("POST", "/msk"):
                _, end = self.verify_msk(request.body.decode())
                return Answer(body=b"%d" % (end * 1000))
            if self.failing:
                self.failures += 1
                is_sts = request.method == "POST"
                return sts_error(503, "ServiceUnavailable", "Try again.") if is_sts else Answer(503)
            if route == ("POST", "/"):
                return self._sts(request)
            if route == ("GET", "/v1/credentials"):
                with self.recording_refusals("container"):
                    return self._container(request)
            with self.recording_refusals("instance"):
                return self._instance(request)
        except Refused as refusal:
            return Answer(refusal.status, str(refusal).encode())

    def _sts(self, request: Request) -> Answer:
        is_form = request.headers.get_content_type() == "application/x-www-form-urlencoded"
        form = dict(urllib.parse.parse_qsl(request.body.decode())) if is_form else {}
        action = form.get("Action")
        try:
            caller = self.verify(request, "sts") if action == "AssumeRole" else None
            with self.recording_refusals("sts"):
                key = self._assume(form, caller)
        except Refused as refusal:
            status, code = STS_ERRORS.get(refusal.code, (refusal.status, refusal.code))
            return sts_error(status, code, refusal.message)
        user = key.role.replace(":iam:", ":sts:").replace(":role/", ":assumed-role/")
        content = f"""<{action}Result>
            <AssumedRoleUser>
              <AssumedRoleId>AROAEXAMPLE:{key.session_name}</AssumedRoleId>
              <Arn>{user}/{key.session_name}</Arn>
            </AssumedRoleUser>
            <Credentials>
              <AccessKeyId>{key.id}</AccessKeyId>
              <SecretAccessKey>{key.secret}</SecretAccessKey>
              <SessionToken>{key.token}</SessionToken>
              <Expiration>{iso(key.expiry)}</Expiration>
            </Credentials>
          </{action}Result>
          <ResponseMetadata><RequestId>{uuid.uuid4()}</RequestId></ResponseMetadata>"""
        return as_xml(200, f"{action}Response", content)

    def _assume(self, form: dict[str, str], caller: Key | None) -> Key:
        for name, pattern in [
            ("Action", "AssumeRole(WithWebIdentity)?"),
            ("Version", "2011-06-15"),
            ("RoleArn", r"arn:aws[\w-]*:iam::\d{12}:role/[\w+=,.@/-]+"),
            ("RoleSessionName", r"[\w+=,.@-]{2,64}"),
            ("ExternalId", r"([\w+=,.@:/-]{2,1224})?"),
        ]:
            if not re.fullmatch(pattern, form.get(name, ""), re.ASCII):
                raise Refused("ValidationError", f"{name} must match {pattern}", 400)
        if not caller and form.get("WebIdentityToken") != self.web_identity_file.read_text():
            raise Refused("InvalidIdentityToken", "The web identity token is not valid.", 400)
        if form["RoleArn"] in self.denied_roles:
            raise Refused("AccessDenied", f"Not authorized to perform sts:{form['Action']}")
        return self.issue(
            "assume_role" if caller else "web_identity",
            role=form["RoleArn"],
            session_name=form["RoleSessionName"],
            external_id=form.get("ExternalId", ""),
            caller=caller,
        )

    def _container(self, request: Request) -> Answer:
        if request.headers["Authorization"] != self.container_file.read_text():
            raise Refused("Unauthorized", "The authorization token is not valid.", 401)
        key = self.issue("container", role=f"{ROLES}/container")
        return as_json(key, RoleArn=key.role)

    def _instance(self, request: Request) -> Answer:
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            name = "X-aws-ec2-metadata-token-ttl-seconds"
            seconds = request.headers.get(name, "")
            if not seconds.isdigit() or not 1 <= int(seconds) <= 21600:
                raise Refused("BadRequest", f"{name} must be from 1 to 21600.", 400)
            token = f"{secrets.token_urlsafe(40)}=="
            self._sessions[token] = time.time() + int(seconds)
            return Answer(body=token.encode(), headers={name: seconds})
        if self._sessions.get(request.headers["X-aws-ec2-metadata-token"], 0) <= time.time():
            raise Refused("Unauthorized", "Only version 2 is served, with a live token.", 401)
        if (request.method, request.path) == ("GET", f"{INSTANCE_ROLES}instance"):
            key = self.issue("instance", role=f"{ROLES}/instance")
            return as_json(key, Code="Success", LastUpdated=iso(time.time()), Type="AWS-HMAC")
        pages = {INSTANCE_ROLES: "instance", "/latest/meta-data/placement/region": self.region}
        if request.method != "GET" or request.path not in pages:
            raise Refused("NotFound", "There is no such page.", 404)
        return Answer(body=pages[request.path].encode())
