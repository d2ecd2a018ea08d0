"""A PostgreSQL that signs clients in as RDS does: with a password in clear, inside TLS."""

import asyncio
import contextlib
import ssl
import struct
import tempfile
import threading
import urllib.parse
from asyncio import StreamReader, StreamWriter
from pathlib import Path
from typing import Self

from rig import make_certificate, wait_until
from rig.aws.account import Account, Refused
from rig.postgres import Postgres

CANCEL, SSL, GSS = (struct.pack("!HH", 1234, code) for code in [5678, 5679, 5680])
SOURCE = "127.0.0.2"  # The real server trusts every role that comes from this address.


def message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def fatal(state: str, text: str) -> bytes:
    return message(b"E", f"SFATAL\0VFATAL\0C{state}\0M{text}\0\0".encode())


async def read_body(reader: StreamReader) -> bytes:
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)) - 4)


async def pump(reader: StreamReader, writer: StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


class RdsFront:
    """Every role of `server` may sign in with an IAM token, or with `password` if there is one."""

    def __init__(self, account: Account, server: Postgres, password: str | None = None) -> None:
        self._account, self._server = account, server
        self.password = password
        self.logins: list[tuple[str, str]] = []  # A role, and the password that it got in with.
        self._sessions: dict[StreamWriter, asyncio.Task[None]] = {}

    def __enter__(self) -> Self:
        self._gain_trust()
        self._directory = tempfile.TemporaryDirectory(prefix="tidemark-rds-")
        self.certificate, key = make_certificate(Path(self._directory.name))
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate, key)
        self._loop = asyncio.new_event_loop()
        listening = asyncio.start_server(self._accept, "127.0.0.1", 0)
        self._listener = self._loop.run_until_complete(listening)
        self.port: int = self._listener.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.call_soon_threadsafe(self._listener.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._directory.cleanup()

    def uri(self, database: str = "postgres", user: str = "postgres") -> str:
        query = urllib.parse.urlencode({"sslmode": "verify-full", "sslrootcert": self.certificate})
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}?{query}"

    def cut(self) -> None:
        """Breaks every open connection."""
        asyncio.run_coroutine_threadsafe(self._cut(), self._loop).result()

    async def _cut(self) -> None:
        for client, session in self._sessions.items():
            client.transport.abort()
            session.cancel()
        await asyncio.gather(*self._sessions.values(), return_exceptions=True)

    def _gain_trust(self) -> None:
        access, rule = self._server.data / "pg_hba.conf", f"host all,replication all {SOURCE}/32"
        if rule in access.read_text():
            return
        access.write_text(f"{access.read_text()}{rule} trust\n")
        with self._server.connect() as admin:
            query = "SELECT pg_conf_load_time()"
            before = admin.execute(query).fetchone()
            admin.execute("SELECT pg_reload_conf()")
            wait_until(lambda: admin.execute(query).fetchone() != before, "the reload")

    def _accept(self, reader: StreamReader, client: StreamWriter) -> None:
        self._sessions[client] = session = asyncio.create_task(self._serve(reader, client))
        session.add_done_callback(lambda _: self._sessions.pop(client))

    async def _serve(self, reader: StreamReader, client: StreamWriter) -> None:
        with contextlib.closing(client), contextlib.suppress(OSError, EOFError):
            while (startup := await read_body(reader)) in (SSL, GSS):
                client.write(b"S" if startup == SSL else b"N")
                if startup == SSL:
                    await client.start_tls(self._tls)
            if not startup.startswith(CANCEL) and not await self._sign_in(startup, reader, client):
                return
            answers, server = await asyncio.open_connection(
                "127.0.0.1", self._server.port, local_addr=(SOURCE, 0)
            )
            with contextlib.closing(server):
                server.write(message(b"", startup))
                await asyncio.gather(pump(reader, server), pump(answers, client))

    async def _sign_in(self, startup: bytes, reader: StreamReader, client: StreamWriter) -> bool:
        words = startup[4:].decode().split("\0")
        user = dict(zip(words[::2], words[1::2], strict=False))["user"]
        if not client.get_extra_info("ssl_object"):
            client.write(fatal("28000", f'no pg_hba.conf entry for user "{user}", no encryption'))
            return False
        client.write(message(b"R", struct.pack("!I", 3)))  # Asks for the password in clear.
        if await reader.readexactly(1) != b"p":
            return False
        password = (await read_body(reader))[:-1].decode()
        try:
            if password != self.password:
                self._account.verify_rds(password, "127.0.0.1", self.port, user)
        except Refused:
            method = "PAM" if "X-Amz-" in password else "password"
            client.write(fatal("28P01", f'{method} authentication failed for user "{user}"'))
            return False
        self.logins.append((user, password))
        return True
