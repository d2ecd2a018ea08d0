"""Signature Version 4, as botocore computes it. Nothing here sends a request."""

import secrets
import urllib.parse
from dataclasses import dataclass, field

from botocore.auth import S3SigV4Auth, SigV4Auth, SigV4QueryAuth  # type: ignore[import]
from botocore.awsrequest import AWSRequest  # type: ignore[import]
from botocore.credentials import Credentials  # type: ignore[import]

from rig.aws.web import Request

TOKEN_SECONDS = 900  # Of a token for RDS or MSK.


@dataclass(frozen=True)
class Key:
    """Its secret has characters that a URL must escape."""

    id: str
    secret: str = field(default_factory=lambda: f"s3cret+/{secrets.token_hex(16)}", repr=False)
    token: str | None = field(default=None, repr=False)
    expiry: float = float("inf")
    way: str = "static"
    role: str = ""
    session_name: str = ""
    external_id: str = ""
    caller: "Key | None" = None  # What signed the AssumeRole.


def credentials(key: Key) -> object:
    return Credentials(key.id, key.secret, key.token)


def authorization(request: Request, names: list[str], key: Key, service: str, region: str) -> str:
    """The Authorization header for a request that signs the headers `names`, in lower case."""
    path, _, query = request.path.partition("?")
    if service == "s3":
        path = urllib.parse.quote(urllib.parse.unquote_to_bytes(path))
    headers = {name: request.headers.get(name, "") for name in names}
    parameters = urllib.parse.parse_qsl(query, keep_blank_values=True)
    copy = AWSRequest(request.method, f"http://127.0.0.1{path}", headers, request.body, parameters)
    copy.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(credentials(key), service, region)
    signer.headers_to_sign = lambda _: copy.headers  # AWS takes some that botocore leaves out.
    signature = signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)
    scope = f"Credential={signer.scope(copy)}, SignedHeaders={';'.join(sorted(names))}"
    return f"AWS4-HMAC-SHA256 {scope}, Signature={signature}"


def presigned(url: str, key: Key, service: str, region: str, date: str) -> str:
    """The URL, signed for a GET. These are the steps of `add_auth`, which takes no date."""
    request = AWSRequest("GET", url)
    request.context["timestamp"] = date
    signer = SigV4QueryAuth(credentials(key), service, region, TOKEN_SECONDS)
    signer._modify_request_before_signing(request)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return f"{request.url}&X-Amz-Signature={signer.signature(text, request)}"
