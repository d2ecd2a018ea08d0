"""A loopback TCP proxy that delays data as a long network does, and counts round trips."""

import asyncio
import contextlib
import socket
import threading
from dataclasses import dataclass
from typing import Self

PIECES_IN_FLIGHT_MAX = 1024


@dataclass(eq=False)
class Link:
    """One connection."""

    is_answered: bool = True


class Delay:
    """Adds `seconds` each way, and one round trip for each connection's handshake.

    `turns` counts the times that a client speaks first or after an answer, over all connections.
    A pipeline is one turn, unless an answer reaches the client before it has sent the rest.
    """

    def __init__(self, target_port: int, seconds: float = 0.02) -> None:
        self.target_port = target_port
        self.seconds = seconds
        self.turns = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def reroute(self, uri: str) -> str:
        """The server's URI, by way of this proxy."""
        return uri.replace(f"127.0.0.1:{self.target_port}", f"127.0.0.1:{self.port}")

    def on_request(self, link: Link, data: bytes) -> None:
        """Data has left the client."""
        self.turns += link.is_answered
        link.is_answered = False

    def on_answer(self, link: Link, data: bytes) -> None:
        """Data is about to reach the client."""
        link.is_answered = True

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._connect, sock=self._listener)
        await self._stop.wait()
        server.close()

    async def _connect(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(client):
            await asyncio.sleep(2 * self.seconds)
            answers, server = await asyncio.open_connection("127.0.0.1", self.target_port)
            with contextlib.closing(server):
                link = Link()
                await asyncio.gather(
                    self._carry(link, requests, server, from_client=True),
                    self._carry(link, answers, client, from_client=False),
                )

    async def _carry(
        self,
        link: Link,
        source: asyncio.StreamReader,
        sink: asyncio.StreamWriter,
        from_client: bool,
    ) -> None:
        """Goes on reading while earlier data waits, so that the delays overlap."""
        sink.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(PIECES_IN_FLIGHT_MAX)

        async def receive() -> None:
            with contextlib.suppress(OSError):
                while data := await source.read(65536):
                    if from_client:
                        self.on_request(link, data)
                    await in_flight.put((self._loop.time() + self.seconds, data))
            await in_flight.put((self._loop.time() + self.seconds, b""))

        receiving = asyncio.create_task(receive())
        with contextlib.suppress(OSError), contextlib.closing(sink):
            while True:
                due, data = await in_flight.get()
                if (early := due - self._loop.time()) > 0:
                    await asyncio.sleep(early)
                if not data:
                    break
                if not from_client:
                    self.on_answer(link, data)
                sink.write(data)
                await sink.drain()
        receiving.cancel()
