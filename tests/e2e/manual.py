"""Reads a manual's examples and tables, and points its commands at our servers."""

import re
import shlex
import subprocess


class Manual:
    def __init__(self, root, pages):
        self.root, self.pages = root, root / pages

    def text(self, page):
        return (
            self.root / "README.md" if page == "README" else self.pages / f"{page}.md"
        ).read_text()

    def blocks(self, page, language):
        found = re.findall(r"^```(\w*)\n(.*?)^```", self.text(page), re.DOTALL | re.MULTILINE)
        return [text for kind, text in found if kind == language]

    def table(self, page, first_heading):
        """For each row of the tables that start with this heading, each cell's pieces of code."""
        tables = re.findall(
            rf"^\| {re.escape(first_heading)} \|.*\n.*\n((?:\|.*\n)+)",
            self.text(page),
            re.MULTILINE,
        )
        assert tables, f"{page} has no table of {first_heading}"
        return [
            [re.findall("`(.*?)`", cell.replace("\\|", "|")) for cell in re.split(r" \| ", row)]
            for row in "".join(tables).splitlines()
        ]

    def names(self, page, first_heading):
        """The code in the first column of those tables."""
        return [name for row in self.table(page, first_heading) for name in row[0]]


def psql(db, script, **how):
    """What psql prints for the script, which has to succeed."""
    if "DATABASE shop" in script:
        script = script.replace("DATABASE shop", f"DATABASE {db.name}")
    command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", db.uri]
    return subprocess.check_output(command, input=script, text=True, **how)


def arguments(command, uri, tidemark):
    command = re.sub(r"postgres://\S*localhost/shop", uri, command.replace("\\\n", ""))
    program, *rest = shlex.split(command.replace("/tmp/orders", str(tidemark.files)), comments=True)
    assert program == "tidemark"
    return rest
