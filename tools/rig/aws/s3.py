"""An S3 that takes an account's keys, and keeps its objects in MinIO."""

import contextlib
import http.client
from typing import Self

from rig.aws.account import Account, Refused
from rig.aws.signing import Key, authorization
from rig.aws.web import Answer, Request, serving
from rig.minio import KEY_ID, SECRET_KEY, Minio


class S3Front:
    def __init__(self, account: Account, minio: Minio) -> None:
        self._account, self._minio = account, minio

    def __enter__(self) -> Self:
        self._stack = contextlib.ExitStack()
        self.url = self._stack.enter_context(serving(self.respond))
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def respond(self, request: Request) -> Answer:
        try:
            self._account.verify(request, "s3")
        except Refused as refusal:
            error = (
                f"<Error><Code>{refusal.code}</Code><Message>{refusal.message}</Message></Error>"
            )
            body = f'<?xml version="1.0" encoding="UTF-8"?>\n{error}'.encode()
            return Answer(refusal.status, body, {"Content-Type": "application/xml"})
        return self._forward(request)

    def _forward(self, request: Request) -> Answer:
        dropped = ["authorization", "expect", "x-amz-security-token"]
        headers = {n.lower(): v for n, v in request.headers.items() if n.lower() not in dropped}
        names = [name for name in headers if name == "host" or name.startswith("x-amz-")]
        key = Key(KEY_ID, SECRET_KEY)
        headers["authorization"] = authorization(request, names, key, "s3", "us-east-1")
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._minio.port)) as minio:
            minio.request(request.method, request.path, request.body, headers)
            response = minio.getresponse()
            hops = ["Connection", "Transfer-Encoding"]
            kept = {name: value for name, value in response.getheaders() if name not in hops}
            return Answer(response.status, response.read(), kept)
