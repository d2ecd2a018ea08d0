"""Checks that each folder of src/ knows only what docs/internals/contributing.md allows it to."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from rig import ROOT

# These three know only each other's interfaces.
STAGES = {
    "source": ["source/source.h"],
    "encode": [
        "encode/encoder.h",
        "encode/removal.h",
        "encode/avro/reader.h",
        "encode/avro/registry.h",
    ],
    "sink": ["sink/sink.h"],
}
# All that the folders above sink/ may see of it.
SINK_INTERFACE = [
    "sink.h",
    "registry.h",
    "kind.h",
    "forms.h",
    "readback.h",
    "checkpoint_splitter.h",
]
# Each stage sees its own part of the options, and never the whole.
SPEC_HEADERS = {
    "rules": ["rule_options.h", "targets.h", "feed_query.h"],
    "source": ["source_options.h", "targets.h", "traits.h"],
    "encode": ["encoder_options.h", "debezium_options.h"],
    "sink": ["sink_options.h", "encoder_options.h", "traits.h"],
    "feed": ["feed_options.h", "encoder_options.h"],
}

SINK_KIND = (  # Connect's types and classes have Java names.
    r"(?i:(?<!org\.apache\.)kafka|webhook|nodelocal|mirror|iceberg)|(?<![a-z0-9])s3|S3"
    r"|(?:Stdout|Null|File|Storage|Log)Sink"
)
SINK_SCHEME = r"(?:\.|->)scheme\b|traits(?:\(\))?\.name [!=]= \"|\"(?:file|null|sql)://\""
ENVELOPE_OR_FORMAT = r"(?i:envelope|debezium|enriched|avro|csv|parquet)|\bFormat\b"
REPLICATION_SLOT = r"(?i:slot|publication)"

TOKEN = re.compile(
    r"""R"(\w*)\(.*?\)\1"|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\]|\\.)'|//[^\n]*""", re.DOTALL
)


def without_prose(text: str) -> str:
    """Removes the comments, and the strings with a space: a message may name anything."""
    return TOKEN.sub(
        lambda found: "" if found[0].startswith("//") or " " in found[0] else found[0], text
    )


def may_include(folder: str, header: str, order: list[str]) -> bool:
    other, _, name = header.partition("/")
    if other == folder or (other == "tidemark" and folder == "api"):
        return True
    if folder in STAGES and other in STAGES:
        return header in STAGES[other]
    if other == "sink" and name not in SINK_INTERFACE:
        return False
    if other == "spec" and name not in SPEC_HEADERS.get(folder, [name]):
        return False
    return other in order[: order.index(folder)]


def faults_in(folder: str, text: str, order: list[str]) -> Iterator[str]:
    for header in re.findall(r'#include "(.*?/.*?)"', text):
        if not may_include(folder, header, order):
            yield f"must not include {header}"
    rules = {
        # In aws, the word is the name of one of its services.
        "a kind of sink": (folder not in ("aws", "sink", "spec"), SINK_KIND),
        "a sink's scheme": (order.index(folder) > order.index("sink"), SINK_SCHEME),
        "an envelope or a format": (folder == "source", ENVELOPE_OR_FORMAT),
        "what only a source knows": (folder == "job", REPLICATION_SLOT),
    }
    code = without_prose(text)
    for what, (applies, pattern) in rules.items():
        if applies and (found := re.search(rf"\w*(?:{pattern})\w*", code)):
            yield f"must not name {what}: {found[0]}"


def folder_order() -> list[str]:
    table = (
        (ROOT / "docs/internals/contributing.md").read_text().partition("| Folder in `src/` |")[2]
    )
    return re.findall(r"^\| `(\w+)` \|", table.partition("\n\n")[0], re.MULTILINE)


def sources_in(folder: str) -> list[Path]:
    return sorted(
        path for path in (ROOT / "src" / folder).rglob("*") if path.suffix in (".h", ".cc")
    )


def main() -> int:
    order = folder_order()
    folders = sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())
    if sorted(order) != folders:
        print(f"docs/internals/contributing.md lists {sorted(order)}, and src/ has {folders}")
        return 1
    faults = [
        f"{path.relative_to(ROOT)} {fault}"
        for folder in order
        for path in sources_in(folder)
        for fault in faults_in(folder, path.read_text(), order)
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
