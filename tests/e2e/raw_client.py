"""A client that speaks PostgreSQL's protocol message by message, rightly or wrongly."""

import base64
import hashlib
import hmac
import select
import socket
import struct

from rig import wait_until
from rig.store import PASSWORD

PROTOCOL = 3 << 16
CANCEL_REQUEST, TLS_REQUEST, GSS_REQUEST = 80877102, 80877103, 80877104


def strings(*texts):
    return b"".join(text.encode() + b"\0" for text in texts)


def message(kind, body=b""):
    """The first message of a connection has an empty `kind`."""
    return kind.encode() + struct.pack("!I", len(body) + 4) + body


def opening(protocol=PROTOCOL, **parameters):
    pairs = [text for pair in {"user": "tidemark", **parameters}.items() for text in pair]
    return message("", struct.pack("!I", protocol) + strings(*pairs, ""))


def request(code, body=b""):
    return message("", struct.pack("!I", code) + body)


def query(text):
    return message("Q", strings(text))


def parse(text, name="", oids=()):
    return message("P", strings(name, text) + struct.pack(f"!H{len(oids)}I", len(oids), *oids))


def bind(*values, statement="", portal="", form=0):
    body = strings(portal, statement) + struct.pack("!3H", 1, form, len(values))
    body += b"".join(struct.pack("!I", len(value)) + value for value in values)
    return message("B", body + struct.pack("!2H", 1, form))


def describe(kind, name=""):
    return message("D", strings(kind + name))


def execute(portal="", rows=0):
    return message("E", strings(portal) + struct.pack("!I", rows))


def close(kind, name=""):
    return message("C", strings(kind + name))


SYNC, FLUSH = message("S"), message("H")


class Answer(list):
    """Messages from the server, as pairs of a kind and a body."""

    @property
    def kinds(self):
        return "".join(kind for kind, _ in self)

    def bodies(self, wanted):
        return [body for kind, body in self if kind == wanted]

    @property
    def error(self):
        """The fields of its one error."""
        (body,) = self.bodies("E")
        return {field[0]: field[1:] for field in body.decode().split("\0") if field}

    @property
    def code(self):
        return self.error["C"]

    @property
    def values(self):
        """Of rows with one column."""
        return [body[6:].decode() for body in self.bodies("D")]

    @property
    def settings(self):
        return dict(body.decode().split("\0")[:2] for body in self.bodies("S"))


class RawClient:
    def __init__(self, store):
        self._store = store
        self.socket = socket.create_connection(("127.0.0.1", store.port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def close(self):
        self._input.close()
        self.socket.close()

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def read(self, until="Z"):
        """Up to a message of one of those kinds, or to the end of the connection."""
        answer = Answer()
        while len(header := self._input.read(5)) == 5:
            answer.append((chr(header[0]), self._input.read(int.from_bytes(header[1:]) - 4)))
            if answer[-1][0] in until:
                break
        return answer

    def ask(self, *messages, until="Z"):
        self.send(*messages)
        return self.read(until)

    def sql(self, text):
        return self.ask(query(text))

    def last_words(self, *messages):
        """Sends nothing after these, and reads all that the server says."""
        self.send(*messages)
        self.socket.shutdown(socket.SHUT_WR)
        return self.read(until="")

    def log_in(self, protocol=PROTOCOL, **parameters):
        """Returns the server's messages, other than those of SCRAM."""
        before = self.ask(opening(protocol, **parameters), until="RE")[:-1]
        first = b"n=,r=nonce"
        offer = strings("SCRAM-SHA-256") + struct.pack("!I", len(first) + 3) + b"n,," + first
        challenge = self.ask(message("p", offer), until="RE")[-1][1][4:]
        nonce, salt, rounds = (field[2:] for field in challenge.split(b","))
        salted = hashlib.pbkdf2_hmac(
            "sha256", PASSWORD.encode(), base64.b64decode(salt), int(rounds)
        )
        key = hmac.digest(salted, b"Client Key", "sha256")
        final = b"c=biws,r=" + nonce
        transcript = b",".join([first, challenge, final])
        signature = hmac.digest(hashlib.sha256(key).digest(), transcript, "sha256")
        proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))
        after = self.ask(message("p", final + b",p=" + proof))
        self.key = b"".join(after.bodies("K"))
        return Answer(before + [each for each in after if each[0] != "R"])

    def cancel(self, key=None):
        """Returns once the server has acted on it."""
        with RawClient(self._store) as other:
            assert other.last_words(request(CANCEL_REQUEST, key or self.key)) == []

    def has_answer(self):
        return bool(select.select([self.socket], [], [], 0)[0])

    def cancel_until_answered(self):
        """A cancel that comes before its statement starts has no effect."""
        wait_until(lambda: self.has_answer() or self.cancel(), "the cancel")


def logged_in(store, **parameters):
    client = RawClient(store)
    greeting = client.log_in(**parameters)
    assert greeting.kinds.endswith("KZ"), greeting
    return client
