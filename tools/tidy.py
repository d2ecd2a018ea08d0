"""Runs clang-tidy on every compiled file, and skips those that passed with the same input.

Usage: tidy.py BUILD_DIRECTORY CACHE_DIRECTORY
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import ROOT

TIDY = "clang-tidy-22"  # It skips system headers, so it takes a quarter of the time of 19.


def flags_of(entry: dict[str, str]) -> list[str]:
    """The compiler and its flags, less the precompiled header, which clang cannot read."""
    words = shlex.split(re.sub(r"-include \S+cmake_pch\S+", "", entry["command"]))
    return words[: words.index("-o")]


def fingerprint(file: str, flags: list[str], settings: bytes) -> str:
    """Covers the flags, the file and all that it includes, wherever the checkout is."""
    included = subprocess.check_output([*flags, "-M", file], text=True)
    digest = hashlib.sha256(settings + shlex.join(flags).replace(str(ROOT), "").encode())
    for path in shlex.split(included.replace("\\\n", " "))[1:]:
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()


def main() -> int:
    build, cache = Path(sys.argv[1]), Path(sys.argv[2])
    cache.mkdir(parents=True, exist_ok=True)
    settings = subprocess.check_output([TIDY, "--version"])
    for path in [ROOT / ".clang-tidy", ROOT / "tests/.clang-tidy"]:
        settings += path.read_bytes()

    def check(entry: dict[str, str]) -> bool:
        file, flags = entry["file"], flags_of(entry)
        passed = cache / fingerprint(file, flags, settings)
        if not passed.exists():
            command = [TIDY, "--quiet", file, "--", *flags[1:], "-w"]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode == 0:
                passed.touch()
            else:
                print(done.stdout or done.stderr, flush=True)
        return passed.exists()

    entries = json.loads((build / "compile_commands.json").read_text())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, [e for e in entries if "cmake_pch" not in e["file"]]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
