"""Checks that includes point one way: upwards, in the table of docs/contributing.md."""

import re
import sys

from rig import ROOT

# These three know only each other's interfaces.
STAGES = {
    "source": ["source/source.h"],
    "encode": ["encode/encoder.h", "encode/removal.h"],
    "sink": ["sink/sink.h"],
}


def main() -> int:
    table = (ROOT / "docs/contributing.md").read_text().partition("| Folder in `src/` |")[2]
    order = re.findall(r"^\| `(\w+)` \|", table.partition("\n\n")[0], re.MULTILINE)
    folders = sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())
    if sorted(order) != folders:
        print(f"docs/contributing.md lists {sorted(order)}, and src/ has {folders}")
        return 1
    faults = 0
    for rank, folder in enumerate(order):
        for path in sorted((ROOT / "src" / folder).rglob("*.[ch]*")):
            for header, other in re.findall(r'#include "(([^/"]+)/.*?)"', path.read_text()):
                is_sibling = folder != other and folder in STAGES and other in STAGES
                is_public = header.startswith("tidemark/") and folder == "api"
                if (
                    header in STAGES[other]
                    if is_sibling
                    else other in order[: rank + 1] or is_public
                ):
                    continue
                print(f"{path.relative_to(ROOT)} must not include {header}")
                faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
