"""Runs a guide's commands in one shell, as its reader would.

A `text` block after a command has lines that the command must print, in which `...` is any text
and a timestamp any other. Such a command only reads, and is repeated until it prints them.
"""

import contextlib
import os
import re
import signal
import subprocess

from rig import PROGRAM, ROOT, environment, wait_until

RESTART = "sudo systemctl restart postgresql\n"


def prints(output, expected):
    """Whether each expected line is there. Partitions and messages may come in between."""
    for line in expected.splitlines():
        pattern = re.escape(line).replace(re.escape("..."), ".*")
        pattern = re.sub(r"\d{19}\\\.\d{10}", r"[\\d.]+", pattern)
        if not re.search(f"^{pattern}$", output, re.MULTILINE):
            return False
    return True


class Reader(contextlib.ExitStack):
    """`addresses` has the real address for each one that the guide has."""

    def __init__(self, directory, postgres, addresses, variables):
        super().__init__()
        self.directory, self.postgres, self.addresses = directory, postgres, addresses
        (directory / "empty").mkdir()
        self.log = directory / "log"
        path = [PROGRAM.parent, postgres.binaries, variables.get("PATH", ""), os.environ["PATH"]]
        variables = {
            **variables,
            "PATH": ":".join(map(str, filter(None, path))),
            "PGHOST": "localhost",
            "PGPORT": str(postgres.port),
            "PGUSER": "postgres",
        }
        self.shell = subprocess.Popen(
            ["bash", "-E", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.enter_context(self.log.open("w")),
            cwd=directory / "empty",
            env=environment(variables),
            text=True,
            start_new_session=True,
        )
        self.enter_context(self.shell)
        self.callback(lambda: print(self.log.read_text()))
        self.callback(os.killpg, self.shell.pid, signal.SIGKILL)

    def type(self, commands):
        """Returns whether every command has succeeded, and what they have printed."""
        script, output = self.directory / "commands", self.directory / "output"
        script.write_text(commands)
        self.shell.stdin.write(
            f"failed=0; trap failed=1 ERR; . {script} </dev/null >{output}; echo $failed\n"
        )
        self.shell.stdin.flush()
        return self.shell.stdout.readline() == "0\n", output.read_text()

    def starts(self):
        return len(re.findall("(?m)Z (started feed|resuming feed|ready;)", self.log.read_text()))

    def run(self, commands):
        starts = self.starts()
        has_succeeded, output = self.type(commands.removesuffix(RESTART))
        assert has_succeeded, commands + output
        if commands.endswith(RESTART):
            self.postgres.stop()
            self.postgres.start()
        if commands.endswith("&\n"):
            wait_until(lambda: self.starts() > starts, "the start")

    def repeat(self, commands, expected):
        outputs = []

        def has_printed():
            has_succeeded, output = self.type(commands)
            outputs.append(output)
            return has_succeeded and prints(output, expected)

        try:
            wait_until(has_printed, expected)
        finally:
            print(commands, *outputs[-1:])

    def follow(self, name):
        text = (ROOT / f"docs/guides/{name}.md").read_text()
        for address, real in self.addresses.items():
            text = text.replace(address, real)
        blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        for (kind, commands), (following, expected) in zip(
            blocks, [*blocks[1:], ("", "")], strict=True
        ):
            if kind == "sh" and following == "text":
                self.repeat(commands, expected)
            elif kind == "sh":
                self.run(commands)
        assert self.type("jobs -r") == (True, ""), "the guide has left something running"
