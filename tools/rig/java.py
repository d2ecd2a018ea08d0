"""A server that runs on the Java virtual machine."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from rig import CACHE, Unavailable, wait_until

QUICK_START = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def fetched(name: str) -> Path:
    """The directory into which ./dev has put what tools/NAME/pom.xml names."""
    if not (CACHE / name / "complete").exists() or not shutil.which("java"):
        raise Unavailable(f"the jars of {name} are not installed; ./dev test says why")
    return CACHE / name


def wait_for_log(process: subprocess.Popen[bytes], log: Path, text: str) -> None:
    def has_said() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"the server failed: {log.read_text()[-3000:]}")
        return text in log.read_text()

    wait_until(has_said, f"{log} to say {text}", 180)


@contextlib.contextmanager
def serving(arguments: Sequence[str | Path], log: Path, ready: str) -> Iterator[None]:
    """Runs a server in its log's directory, and yields once it has logged `ready`."""
    with log.open("wb") as output:
        command = [*QUICK_START, *arguments]
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=log.parent)
    try:
        wait_for_log(process, log, ready)
        yield
    finally:
        process.kill()
        process.wait()
