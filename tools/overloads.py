"""Checks that no two files of a unity build have a local function of the same name.

The compiler would take them for overloads, and a call could reach the other file's.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

from rig import ROOT

NAMESPACE = re.compile(r"^namespace (\S+) \{$", re.M)
LOCAL_PART = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.M | re.S)
FUNCTION = re.compile(r"^(?!TEST)\w[^(=\n]*[ *&](\w+)\(", re.M)


def unit_of(path: Path) -> Path:
    """As src/CMakeLists.txt and tests/unit/CMakeLists.txt group the files."""
    top, folder, *_ = path.parts
    return Path(top, folder) if top == "src" and folder != "sql" else path.parent


def main() -> int:
    files = defaultdict(set)
    for path in [*ROOT.glob("src/**/*.cc"), *ROOT.glob("tests/unit/**/*.cc")]:
        short, text = path.relative_to(ROOT), path.read_text()
        for part in LOCAL_PART.finditer(text):
            namespace = tuple(NAMESPACE.findall(text, 0, part.start()))
            for name in FUNCTION.findall(part[0]):
                files[unit_of(short), namespace, name].add(str(short))
    shared = {name: paths for (_, _, name), paths in files.items() if len(paths) > 1}
    for name, paths in shared.items():
        print(f"{' and '.join(sorted(paths))} each have a local {name}; rename one")
    return 1 if shared else 0


if __name__ == "__main__":
    sys.exit(main())
