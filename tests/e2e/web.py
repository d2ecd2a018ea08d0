"""A server's HTTP side, read with Python's client and Prometheus's parser."""

import base64
import http.client
import json
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from rig.store import PASSWORD


def basic(password=PASSWORD, user="tidemark"):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


@dataclass
class Reply:
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def fetch(port, path, method="GET", body=None, headers=None, tls=None):
    if tls:
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=tls)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


def api(server, path, sent=None, method=None, status=200):
    """`sent` is the body's members, or a statement."""
    body = sent and json.dumps(sent if isinstance(sent, dict) else {"statement": sent})
    headers = basic() | ({"Content-Type": "application/json"} if body else {})
    reply = fetch(server.http, f"/api/{path}", method or ("POST" if body else "GET"), body, headers)
    assert reply.status == status, reply.text
    return reply.json


def samples(port):
    families = text_string_to_metric_families(fetch(port, "/metrics").text)
    return [sample for family in families for sample in family.samples]


def metric(port, name, /, **labels):
    """The series with just these labels. The parser ends every counter's name in _total."""
    names = name, f"{name}_total"
    return next((s.value for s in samples(port) if s.name in names and s.labels == labels), None)
