"""Runs clang-tidy on every compiled file, and skips those that passed with the same input.

Usage: tidy.py CACHE_DIRECTORY UNITY_BUILD_DIRECTORY PLAIN_BUILD_DIRECTORY

The checks run on the units of the unity build, which takes a fifth of the time. Then each file of
a unit is read by itself, which finds an include that only a neighbour supplies.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rig import ROOT

TIDY = "clang-tidy-22"  # It skips system headers, so it takes a quarter of the time of 19.
CLANG = "clang++-22"
# These look only at the file that is compiled, or take a unit's own includes for a mistake.
FILE_CHECKS = [
    "bugprone-suspicious-include",
    "misc-unused-using-decls",
    "readability-redundant-preprocessor",
]
# A file that is read by itself gets those of these precompiled that it includes anyway.
HEAVY_HEADERS = [
    "tl/expected.hpp",
    "functional",
    "chrono",
    "stop_token",
    "fmt/core.h",
    "absl/container/flat_hash_map.h",
    "nlohmann/json.hpp",
    "gmock/gmock.h",
]


@cache
def digest_of(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes().replace(bytes(ROOT), b"")).digest()


@dataclass
class Run:
    """One run of clang-tidy."""

    path: str
    flags: list[str]
    included: list[str]  # The file itself, and all that it includes.
    is_part: bool  # Whether its unit has had the other checks.

    @staticmethod
    def of(entry: dict[str, str], is_part: bool) -> "Run":
        compiler, *words = shlex.split(entry["command"])
        flags = words[: words.index("-o")]
        rule = subprocess.check_output([compiler, *flags, "-M", entry["file"]], text=True)
        return Run(entry["file"], flags, shlex.split(rule.replace("\\\n", " "))[1:], is_part)

    def options(self) -> list[str]:
        if self.is_part:
            return [f"--checks=-*,{','.join(FILE_CHECKS)}"]
        # A unit lies in the build directory, away from the settings for its files.
        is_test = "/tests/" in self.path.removeprefix(str(ROOT))
        settings = [f"--config={(ROOT / 'tests/.clang-tidy').read_text()}"] if is_test else []
        is_unit = "/Unity/" in self.path
        return settings + ([f"--checks=-{',-'.join(FILE_CHECKS)}"] if is_unit else [])

    def fingerprint(self, settings: bytes) -> str:
        """It is the same wherever the checkout is."""
        words = shlex.join(self.options() + self.flags).replace(str(ROOT), "").encode()
        return hashlib.sha256(
            b"".join([settings, words, *map(digest_of, self.included)])
        ).hexdigest()

    def preamble(self) -> tuple[str, ...]:
        """The arguments for clang that precompile its heavy headers."""
        names = {re.sub(r".*/include/(c\+\+/\d+/)?", "", path) for path in self.included}
        return (
            *(flag for flag in self.flags if flag.startswith(("-O", "-std", "-pthread", "-fPIC"))),
            *(f"--include={header}" for header in HEAVY_HEADERS if header in names),
        )


def entries_of(build: str) -> dict[str, dict[str, str]]:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    return {entry["file"]: entry for entry in entries if "cmake_pch" not in entry["file"]}


def main() -> int:
    passed, units, files = Path(sys.argv[1]), entries_of(sys.argv[2]), entries_of(sys.argv[3])
    passed.mkdir(parents=True, exist_ok=True)
    settings = subprocess.check_output([TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()

    def precompile(preamble: tuple[str, ...]) -> str:
        """Without the bodies of the libraries' functions, there is little to instantiate."""
        output = f"{scratch}/{abs(hash(preamble))}.pch"
        command = [CLANG, *preamble, "-w", "-Xclang", "-skip-function-bodies", "-o", output]
        subprocess.run([*command, "-xc++-header", os.devnull], check=True)
        return output

    def check(run: Run) -> bool:
        header = headers.get(run.preamble()) if run.is_part else None
        command = [TIDY, "--quiet", *run.options(), run.path, "--", *run.flags, "-w"]
        command += ["-include-pch", header] if header else []
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            (passed / run.fingerprint(settings)).touch()
        else:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool, tempfile.TemporaryDirectory() as scratch:
        entries = units | files
        runs = pool.map(lambda path: Run.of(entries[path], path not in units), entries)
        due = [run for run in runs if not (passed / run.fingerprint(settings)).exists()]
        users = Counter(run.preamble() for run in due if run.is_part)
        shared = [preamble for preamble, count in users.items() if count > 1]
        headers = dict(zip(shared, pool.map(precompile, shared), strict=True))
        results = list(pool.map(check, due))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
