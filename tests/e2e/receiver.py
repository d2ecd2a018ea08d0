"""A loopback HTTP server: a webhook's receiver, or a proxy that injects faults."""

import base64
import contextlib
import http.client
import random
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def pem(path):
    """As a URI's parameter wants it."""
    return base64.b64encode(path.read_bytes()).decode()


@dataclass
class Request:
    method: str
    path: str
    headers: object
    body: bytes
    port: int  # The client's, which tells its connections apart.


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


DROP = object()  # Closes the connection, with no answer.
HANG = object()  # Says nothing until the client has left.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            if isinstance(self.connection, ssl.SSLSocket):
                self.connection.do_handshake()
            super().handle()

    def answer(self):
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        answer = DROP
        if len(body) == size:
            request = Request(self.command, self.path, self.headers, body, self.client_address[1])
            answer = self.server.respond(request)
        if answer is HANG:
            self.rfile.read(1)
        if answer is HANG or answer is DROP:
            self.close_connection = True
            return
        self.send_response_only(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(answer.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer


class Receiver(ThreadingHTTPServer):
    """`respond` turns a Request into an Answer. `tls` is a certificate and its key."""

    request_queue_size = 64

    def __init__(self, respond, tls=None, wants_certificate=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond = respond
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            context.load_verify_locations(tls[0])
            context.verify_mode = ssl.CERT_REQUIRED if wants_certificate else ssl.CERT_NONE
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def forward_to(port):
    def respond(request):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
            headers = {name: text for name, text in request.headers.items() if name != "Expect"}
            server.request(request.method, request.path, request.body, headers)
            response = server.getresponse()
            kept = {n: v for n, v in response.getheaders() if n.lower().startswith(("etag", "x-"))}
            return Answer(response.status, response.read(), kept)

    return respond


class Faults:
    """Fails one request in `rarity`, in each way in turn. Some fail after they took effect."""

    def __init__(self, respond, rarity, hangs=False):
        self._respond, self._rarity = respond, rarity
        self._dice = random.Random(1)
        self._kinds = [(False, Answer(503)), (True, DROP), (False, Answer(429)), (False, DROP)]
        self._kinds += [(True, Answer(500)), *([(True, HANG), (False, HANG)] if hangs else [])]
        self.count = 0

    def has_done_all(self):
        return self.count >= len(self._kinds)

    def __call__(self, request):
        if self._dice.randrange(self._rarity):
            return self._respond(request)
        takes_effect, answer = self._kinds[self.count % len(self._kinds)]
        self.count += 1
        if takes_effect:
            self._respond(request)
        return answer
