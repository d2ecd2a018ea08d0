"""A loopback TCP proxy that holds a server's answers back after a number of bytes."""

import contextlib
import itertools
import math
import socket
import threading
import time

COPY_BOTH = b"W\0\0\0\7\0\0\0"


class Proxy:
    def __init__(self, target_port):
        self.target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._changed = threading.Condition()
        self._budget = math.inf
        self._sockets = []
        self.stalled = False
        self.pause = 0  # Seconds, before each piece of an answer.
        # Gets the number of a replication stream, from 0, before each piece of its messages.
        self.before_streaming = lambda number: None
        self._streams = itertools.count()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def uri(self, db):
        return db.uri.replace(f":{db.server.port}/", f":{self.port}/")

    def allow(self, budget=math.inf):
        with self._changed:
            self._budget, self.stalled = budget, False
            self._changed.notify_all()

    def cut(self):
        """Breaks every open connection, and lifts the limit."""
        with self._changed:
            for end in self._sockets:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self._sockets.clear()
        self.allow()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", self.target_port))
                except ConnectionError:
                    client.close()
                    continue
                with self._changed:
                    self._sockets += [client, server]
                threading.Thread(target=self._connect, args=[client, server], daemon=True).start()

    def _connect(self, client, server):
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=self._pump, args=[server, client, True], daemon=True)
        answers.start()
        self._pump(client, server, False)
        answers.join()
        with self._changed, client, server:
            self._sockets = [end for end in self._sockets if end not in (client, server)]

    def _pump(self, source, sink, limited):
        stream = None
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if stream is not None:
                    self.before_streaming(stream)
                elif limited and COPY_BOTH in data:
                    stream = next(self._streams)
                if limited:
                    self._spend(len(data), source)
                    time.sleep(self.pause)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _spend(self, size, source):
        with self._changed:
            while source in self._sockets and self._budget < size:
                self.stalled = True
                self._changed.wait()
            self._budget -= size
