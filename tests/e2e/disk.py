"""A file system that a test can fill."""

import os
import subprocess
from pathlib import Path

import pytest

from rig import wait_until


class SmallDisk:
    """It is at `directory` for the processes that run under `wrapper`, and at `inside` for us."""

    def __init__(self, directory, size):
        self.directory, self._size = directory, size

    def __enter__(self):
        self.directory.mkdir(parents=True)
        mount = f"mount -t tmpfs -o size={self._size} tmpfs {self.directory} && echo && exec cat"
        self._holder = subprocess.Popen(
            ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._holder.stdout.readline():
            pytest.skip("this user may not make a mount namespace")
        pid = self._holder.pid
        self.wrapper = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]
        self.inside = Path(f"/proc/{pid}/root{self.directory}")
        return self

    def __exit__(self, *error):
        self._holder.kill()
        self._holder.communicate()

    def fill(self):
        """Shrinks it to what it holds."""

        def shrink():
            disk = os.statvfs(self.inside)
            return self._resize((disk.f_blocks - disk.f_bfree + 2) * disk.f_frsize)

        wait_until(shrink, "the disk to shrink")

    def make_room(self):
        assert self._resize(self._size)

    def _resize(self, size):
        options = ["--options-mode=ignore", "-o", f"remount,size={size}"]
        command = [*self.wrapper, "mount", *options, self.directory]
        return subprocess.run(command, capture_output=True).returncode == 0
