"""An etcd cluster, whose members can be killed and started one by one."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from rig import Unavailable, free_port, make_certificate, wait_until


class Etcd:
    def __init__(self, members: int = 1, tls: bool = False, flags: tuple[str, ...] = ()) -> None:
        if not shutil.which("etcd") or not shutil.which("etcdctl"):
            raise Unavailable("etcd is not installed; ./dev test says why")
        self.directory = Path(tempfile.mkdtemp(prefix="tidemark-etcd-"))
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(members)]
        self.certificate, self._key = make_certificate(self.directory) if tls else (None, None)
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self.login: list[str] = []  # For etcdctl, once authentication is on.
        self._peers = [f"http://127.0.0.1:{free_port()}" for _ in range(members)]
        self._urls = [f"{'https' if tls else 'http'}://{address}" for address in self.addresses]
        self._flags = list(flags)
        if tls:
            self._flags += [f"--cert-file={self.certificate}", f"--key-file={self._key}"]

    def __enter__(self) -> "Etcd":
        self.start(*range(len(self.addresses)))
        return self

    def __exit__(self, *error: object) -> None:
        self.kill(*self.processes)
        shutil.rmtree(self.directory)

    def uri(self, name: str, login: str = "") -> str:
        return f"etcd://{login}{login and '@'}{','.join(self.addresses)}/{name}"

    def start(self, *members: int) -> None:
        """Returns once there is a quorum."""
        cluster = ",".join(f"m{number}={peer}" for number, peer in enumerate(self._peers))
        for member in members:
            url, peer = self._urls[member], self._peers[member]
            command = ["etcd", f"--name=m{member}", f"--initial-cluster={cluster}", *self._flags]
            command += [f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
            command += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
            with (self.directory / f"m{member}.log").open("ab") as log:
                self.processes[member] = subprocess.Popen(
                    command,
                    cwd=self.directory,
                    stderr=log,
                    env={**os.environ, "ETCD_UNSUPPORTED_ARCH": "arm64"},
                )

        def is_healthy() -> bool:
            with contextlib.suppress(subprocess.CalledProcessError):
                self.control("get", "anything", members=members)
                return True
            return False

        wait_until(is_healthy, "etcd to start")

    def kill(self, *members: int) -> None:
        for member in members:
            self.processes[member].kill()
            self.processes[member].wait()

    def control(self, *arguments: str, members: tuple[int, ...] = ()) -> bytes:
        """What etcdctl prints."""
        urls = [self._urls[member] for member in members] or self._urls
        command = ["etcdctl", f"--endpoints={','.join(urls)}", *self.login]
        command += [f"--cacert={self.certificate}"] if self.certificate else []
        environment = {**os.environ, "ETCDCTL_API": "3"}
        return subprocess.run(
            [*command, *arguments], check=True, capture_output=True, env=environment
        ).stdout

    def metric(self, name: str, member: int = 0) -> float:
        with urllib.request.urlopen(f"{self._urls[member]}/metrics", timeout=10) as page:
            lines = page.read().decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))
