"""What the tests of the Iceberg sink share."""

import contextlib
import json
import urllib.error
import urllib.parse
import uuid
from decimal import Decimal

from rig import wait_until
from rig.lake import Table, comparable
from rig.minio import KEY_ID, SECRET_KEY
from sink_outputs import s3_client

QUICK = "min_checkpoint_frequency='100ms'"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
LARGE = "(SELECT string_agg(md5(({0})::text || i), '') FROM generate_series(1, 300) i)"


class Warehouse:
    """Reads metadata as JSON, which is quicker to poll than a reader is."""

    prefix = ""

    def uri(self, **more):
        query = urllib.parse.urlencode(self.parameters | more, quote_via=urllib.parse.quote)
        return f"{self.address}{query and '?'}{query}"

    def resolved(self, shards=1):
        journals = [self.metadata(name, "tidemark") for name in self.names("tidemark")]
        stamps = [
            Decimal(journal["properties"].get("tidemark.resolved", 0))
            for journal in journals
            if journal
        ]
        return min(sorted(stamps)[-shards:]) if len(stamps) >= shards else 0

    def snapshots(self, name):
        return sorted(self.metadata(name)["snapshots"], key=lambda one: one["sequence-number"])

    def fields(self, name):
        """Each of the current schema's names, with its id and its type."""
        metadata = self.metadata(name)
        [schema] = (
            s for s in metadata["schemas"] if s["schema-id"] == metadata["current-schema-id"]
        )
        return {field["name"]: (field["id"], field["type"]) for field in schema["fields"]}


class Directory(Warehouse):
    def __init__(self, root):
        self.root, self.address, self.parameters = root, f"iceberg-file://{root}", {}

    def table(self, name, space="public"):
        return Table.at(self.root / space / name)

    def names(self, space):
        return [path.name for path in self.root.glob(f"{space}/*")]

    def metadata(self, name, space="public"):
        directory = self.root / space / name / "metadata"
        with contextlib.suppress(FileNotFoundError):
            version = (directory / "version-hint.text").read_text()
            return json.loads((directory / f"v{version}.metadata.json").read_text())


class Bucket(Warehouse):
    def __init__(self, minio, endpoint=None):
        self.minio, self.client, self.bucket = minio, s3_client(minio), uuid.uuid4().hex
        self.client.create_bucket(Bucket=self.bucket)
        self.address = f"iceberg-s3://{self.bucket}/lake"
        self.parameters = {"AWS_ENDPOINT": endpoint or minio.url, **KEYS}

    def table(self, name, space="public"):
        return Table.at(f"s3://{self.bucket}/lake/{space}/{name}", self.minio)

    def names(self, space):
        found = self.client.list_objects_v2(
            Bucket=self.bucket, Prefix=f"lake/{space}/", Delimiter="/"
        )
        return [entry["Prefix"].split("/")[2] for entry in found.get("CommonPrefixes", [])]

    def metadata(self, name, space="public"):
        def read(file):
            key = f"lake/{space}/{name}/metadata/{file}"
            return json.load(self.client.get_object(Bucket=self.bucket, Key=key)["Body"])

        with contextlib.suppress(self.client.exceptions.NoSuchKey):
            return read(f"v{read('version-hint.text')}.metadata.json")


class Rest(Warehouse):
    """Namespaces of its own in a catalog. The feed may reach that by another `url`."""

    def __init__(self, catalog, s3_endpoint=None, url=None):
        self.catalog, self.prefix = catalog, f"n{uuid.uuid4().hex[:8]}_"
        self.address = f"iceberg-{url or catalog.url}"
        self.parameters = {"namespace_prefix": self.prefix}
        if s3_endpoint:
            self.parameters |= {"AWS_ENDPOINT": s3_endpoint, **KEYS}

    def table(self, name, space="public"):
        return self.catalog.table(self.prefix + space, name)

    def route(self, name, space="public"):
        return f"/v1/namespaces/{self.prefix}{space}/tables/{urllib.parse.quote(name)}"

    def names(self, space):
        with contextlib.suppress(urllib.error.HTTPError):
            found = self.catalog.call(f"/v1/namespaces/{self.prefix}{space}/tables")
            return [table["name"] for table in found["identifiers"]]
        return []

    def metadata(self, name, space="public"):
        with contextlib.suppress(urllib.error.HTTPError):
            return self.catalog.call(self.route(name, space))["metadata"]

    def update(self, name, *updates):
        self.catalog.call(self.route(name), {"requirements": [], "updates": updates})


class Lake:
    """A feed from a Database or from Shards into a Warehouse."""

    def __init__(self, source, warehouse, tidemark, readers):
        self.source, self.warehouse = source, warehouse
        self.tidemark, self.readers = tidemark, readers
        self.shards = len(getattr(source, "databases", [source]))
        self.sources = source.arguments() if self.shards > 1 else [source.uri]
        self.feed = None

    def define(self, tables="t", options="", **parameters):
        uri = self.warehouse.uri(**parameters)
        options = options if "min_checkpoint" in options else f"{QUICK}{options and ', '}{options}"
        self.statement = f"CREATE CHANGEFEED FOR {tables} INTO '{uri}' WITH {options}"
        return self

    def start(self, *what, **parameters):
        return self.define(*what, **parameters).restart()

    def restart(self, *flags):
        self.feed = self.tidemark.start("run", *self.sources, self.statement, *flags)
        self.feed.wait_until(
            lambda: "started " in self.feed.log or "resuming " in self.feed.log, "it"
        )
        return self

    def refusal(self, *what, **parameters):
        self.define(*what, **parameters)
        return self.tidemark.call("run", *self.sources, self.statement, status=2).log

    def failure(self):
        assert self.feed.wait() not in (0, None)
        return self.feed.log

    def stop(self):
        assert self.feed.stop() == 0
        return self

    def end(self):
        self.stop().tidemark.call("drop", *self.sources)
        return self

    def catch_up(self):
        now = self.source.now()
        wait = self.feed.wait_until if self.feed else wait_until
        wait(lambda: self.warehouse.resolved(self.shards) >= now, "the tables to catch up")
        return self

    def do(self, *statements):
        self.source.sql(*statements)
        return self.catch_up()

    def rows(self, name="t", reader="duckdb", at=None):
        return comparable(self.readers.read(self.warehouse.table(name), reader, at))

    def assert_equal(self, *names, readers=("duckdb", "pyiceberg")):
        for name in names or ["t"]:
            wanted = comparable(self.source.sql(f"SELECT * FROM {name}"))
            for reader in readers:
                assert self.rows(name, reader) == wanted, (name, reader)
        return self

    def verify(self, *flags, status=0):
        return self.tidemark.call(
            "verify", *self.sources, self.statement, *flags, status=status
        ).output


def resolved_at(snapshot):
    return Decimal(snapshot["summary"]["tidemark.resolved"])


def assert_balanced(warehouse, readers, total, names=("checking", "savings"), most=60):
    """The tables' snapshots at each resolved timestamp, or at `most` of those, have the total."""
    snapshots = {
        name: [one for one in warehouse.snapshots(name) if "tidemark.resolved" in one["summary"]]
        for name in names
    }
    stamps = sorted({resolved_at(one) for some in snapshots.values() for one in some})
    complete = [stamp for stamp in stamps if stamp <= warehouse.resolved()]
    for stamp in complete[:: len(complete) // most + 1]:
        found = 0
        for name, some in snapshots.items():
            last = [one for one in some if resolved_at(one) <= stamp][-1]
            rows = readers.read(warehouse.table(name), "duckdb", last["snapshot-id"])
            assert len({row[0] for row in rows}) == len(rows), "a key is there twice"
            found += sum(row[1] for row in rows)
        assert found == total, stamp
    return len(complete)
