"""An AWS account: its keys, and the checks of what they have signed."""

import base64
import contextlib
import hashlib
import math
import re
import secrets
import time
import urllib.parse
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from rig.aws.signing import TOKEN_SECONDS, Key, authorization, presigned
from rig.aws.web import Request

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<id>[^/]+)/\S+, ?SignedHeaders=(?P<names>\S+), ?Signature=\w+"
)


class Refused(Exception):
    """The codes for a signature are S3's."""

    def __init__(self, code: str, message: str, status: int = 403) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message, self.status = code, message, status


def parse_date(date: str) -> float:
    try:
        return datetime.strptime(f"{date}+0000", "%Y%m%dT%H%M%SZ%z").timestamp()
    except ValueError:
        raise Refused("AccessDenied", "X-Amz-Date is missing or malformed.") from None


def parse_url(url: str) -> tuple[str, list[tuple[str, str]]]:
    place, _, query = url.partition("?")
    return place, sorted(urllib.parse.parse_qsl(query, keep_blank_values=True))


class Account:
    """Each `verify` method returns the key that has signed, or raises Refused; and records that."""

    def __init__(self, lifetime: float, region: str) -> None:
        self.lifetime, self.region = lifetime, region
        self.issued: list[Key] = []  # The temporary keys.
        self.uses: list[tuple[str, Key]] = []  # A service, and the key that it accepted.
        self.refusals: list[tuple[str, str]] = []  # A service, and its error's code.
        self._keys: dict[str, Key] = {}

    def add_key(self, way: str = "static") -> Key:
        """A key that never expires."""
        key = Key(f"AKIA{secrets.token_hex(8).upper()}", way=way)
        self._keys[key.id] = key
        return key

    def issue(self, way: str, **facts: Any) -> Key:
        """A key for `lifetime` seconds, rounded up to a whole second of the clock."""
        token = f"session+/{secrets.token_hex(400)}=="  # As long as a real one.
        facts = {"token": token, "expiry": math.ceil(time.time() + self.lifetime), **facts}
        key = Key(f"ASIA{secrets.token_hex(8).upper()}", way=way, **facts)
        self._keys[key.id] = key
        self.issued.append(key)
        return key

    def revoke(self, key: Key) -> None:
        del self._keys[key.id]

    def used(self, service: str) -> list[Key]:
        """The keys that the service has accepted, in the order of their first use."""
        return list(dict.fromkeys(key for name, key in self.uses if name == service))

    def refused(self, code: str = "") -> int:
        """How many requests were refused, with this code or with any."""
        return sum(code in ("", given) for _, given in self.refusals)

    @contextlib.contextmanager
    def recording_refusals(self, service: str) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            self.refusals.append((service, refusal.code))
            raise

    def verify(self, request: Request, service: str) -> Key:
        """Checks a request's Authorization header. It takes a Receiver's requests too."""
        with self.recording_refusals(service):
            headers = request.headers
            given = AUTHORIZATION.fullmatch(headers.get("Authorization", ""))
            if not given:
                raise Refused("AccessDenied", "The request is not signed.")
            key = self._find(given["id"], headers["X-Amz-Security-Token"])
            if abs(parse_date(headers.get("X-Amz-Date", "")) - time.time()) > 900:
                raise Refused("RequestTimeTooSkewed", "The request's time is too far from now.")
            names = given["names"].split(";")
            needed = [n.lower() for n in headers if re.match("(?i)host$|x-amz-", n)]
            if not set(needed) <= set(names):
                raise Refused("AccessDenied", "The request has headers that are not signed.")
            digest = hashlib.sha256(request.body).hexdigest()
            allowed = [digest, "UNSIGNED-PAYLOAD" if service == "s3" else None]
            if headers["X-Amz-Content-SHA256"] not in allowed:
                raise Refused("XAmzContentSHA256Mismatch", "The body has another hash.", 400)
            wanted = authorization(request, names, key, service, self.region)
            return self._accept(service, key, given[0].replace(" ", "") == wanted.replace(" ", ""))

    def verify_rds(self, token: str, host: str, port: int, user: str) -> Key:
        url = f"https://{host}:{port}/?Action=connect&DBUser={urllib.parse.quote(user, safe='')}"
        with self.recording_refusals("rds-db"):
            return self._verify_url(*parse_url(f"https://{token}"), url, "rds-db")[0]

    def verify_msk(self, token: str) -> tuple[Key, float]:
        """Also returns when the token or its key expires."""
        url = f"https://kafka.{self.region}.amazonaws.com/?Action=kafka-cluster:Connect"
        with self.recording_refusals("kafka-cluster"):
            if not re.fullmatch(r"[\w-]+", token, re.ASCII) or len(token) % 4 == 1:
                raise Refused("InvalidToken", "The token is not base64url without padding.", 400)
            text = base64.urlsafe_b64decode(f"{token}==").decode(errors="replace")
            place, parameters = parse_url(text)
            signed = [pair for pair in parameters if pair[0] != "User-Agent"]
            if signed == parameters:
                raise Refused("InvalidToken", "The token has no User-Agent.", 400)
            return self._verify_url(place, signed, url, "kafka-cluster")

    def _verify_url(
        self, place: str, parameters: list[tuple[str, str]], url: str, service: str
    ) -> tuple[Key, float]:
        given = dict(parameters)
        key_id = given.get("X-Amz-Credential", "").partition("/")[0]
        key = self._find(key_id, given.get("X-Amz-Security-Token"))
        date = given.get("X-Amz-Date", "")
        end = parse_date(date) + TOKEN_SECONDS
        if time.time() >= end:
            raise Refused("RequestExpired", "The signature has expired.")
        wanted = parse_url(presigned(url, key, service, self.region, date))
        return self._accept(service, key, (place, parameters) == wanted), min(end, key.expiry)

    def _find(self, key_id: str, token: str | None) -> Key:
        key = self._keys.get(key_id)
        if not key:
            raise Refused("InvalidAccessKeyId", "The access key id does not exist in our records.")
        if token != key.token:
            raise Refused("InvalidToken", "The provided token is malformed or invalid.", 400)
        if time.time() >= key.expiry:
            raise Refused("ExpiredToken", "The provided token has expired.", 400)
        return key

    def _accept(self, service: str, key: Key, matches: bool) -> Key:
        if not matches:
            message = f"The signature is not that of this key, for {service} in {self.region}."
            raise Refused("SignatureDoesNotMatch", message)
        self.uses.append((service, key))
        return key
