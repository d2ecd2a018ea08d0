"""Apache Iceberg's Java library: its REST catalog, and an engine that reads and changes tables."""

import contextlib
import json
import math
import tempfile
import urllib.request
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from rig import ROOT, free_port
from rig.java import QUICK_START, fetched, serving
from rig.lake import (
    EPOCH,
    MICROSECOND,
    At,
    Helper,
    Row,
    Table,
    from_count,
    from_float32,
    s3_properties,
)
from rig.minio import Minio


def program(name: str) -> list[str]:
    settings = ["-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-Daws.disableEc2Metadata=true"]
    return [*settings, "-cp", f"{fetched('iceberg')}/*", str(ROOT / f"tools/iceberg/{name}.java")]


def file_properties(s3_endpoint: str) -> dict[str, str]:
    if not s3_endpoint:
        return {"io-impl": "org.apache.iceberg.hadoop.HadoopFileIO"}
    client = {"io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "http-client.type": "urlconnection"}
    return client | s3_properties(s3_endpoint)


class Catalog:
    """Its tables are in a directory of its own, or in a new bucket of `minio`.

    Without `atomic` it is Apache's as it comes, which commits a transaction table by table.
    """

    def __init__(self, minio: Minio | None = None, atomic: bool = True) -> None:
        self._program = program("Serve")
        self._mode = "atomic" if atomic else "stock"
        self._s3_endpoint = minio.url if minio else ""
        self._running = contextlib.ExitStack()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> "Catalog":
        self._directory = tempfile.TemporaryDirectory(prefix="tidemark-catalog-")
        self.log = Path(self._directory.name) / "log"
        root = f"s3://{uuid.uuid4().hex}" if self._s3_endpoint else f"file://{self.log.parent}"
        self.warehouse = f"{root}/warehouse"
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
        self._directory.cleanup()

    def start(self) -> None:
        """After `kill`, it has the same port and tables."""
        properties = {
            "uri": "jdbc:sqlite:catalog.db?synchronous=OFF",
            "jdbc.schema-version": "V1",
            "warehouse": self.warehouse,
            **file_properties(self._s3_endpoint),
        }
        arguments = [
            f"-Djava.io.tmpdir={self.log.parent}",  # SQLite unpacks its library there.
            *[*self._program, str(self.port), self._mode],
            *(f"{name}={value}" for name, value in properties.items()),
        ]
        self._running.enter_context(serving(arguments, self.log, "The catalog is ready"))

    def kill(self) -> None:
        self._running.close()

    def table(self, *name: str) -> Table:
        """Takes the namespace, then the table's name."""
        return Table(catalog=self.url, name=name, s3_endpoint=self._s3_endpoint)

    def call(self, route: str, to_post: object = None, method: str | None = None) -> Any:
        data = None if to_post is None else json.dumps(to_post).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + route, data, headers, method=method)
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.loads(response.read() or "null")


def decode(kind: Any, value: Any, raw: bool) -> Any:
    """Takes a type as Iceberg's JSON has it, and a value as Engine.java writes it."""
    if value is None:
        return None
    if isinstance(kind, dict):
        if kind["type"] == "list":
            return [decode(kind["element"], item, raw) for item in value]
        pairs = zip(kind["fields"], value, strict=True)
        return {field["name"]: decode(field["type"], item, raw) for field, item in pairs}
    if kind in ("date", "time", "timestamp", "timestamptz"):
        return value if raw else from_count(kind, value)
    if kind in ("float", "double"):
        return from_float32(float(value)) if kind == "float" else float(value)
    if kind.startswith("decimal"):
        return Decimal(value)
    if kind.startswith(("binary", "fixed")):
        return bytes.fromhex(value)
    return uuid.UUID(value) if kind == "uuid" else value


def encode(value: Any) -> Any:
    match value:
        case dict():
            return encode(list(value.values()))
        case list() | tuple():
            return [encode(item) for item in value]
        case datetime():
            return (value - EPOCH.replace(tzinfo=UTC if value.tzinfo else None)) // MICROSECOND
        case date():
            return (value - EPOCH.date()).days
        case time():
            return encode(datetime.combine(EPOCH, value))
        case bytes():
            return value.hex()
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case float() | Decimal() | uuid.UUID():
            return str(value)
    return value


def rows_of(answer: Any, raw: bool = False) -> list[Row]:
    return [tuple(decode(answer["schema"], row, raw).values()) for row in answer["rows"]]


class Engine(Helper):
    """Does to a table what Spark would. Its rows are in the form that rig.lake describes."""

    def __init__(self) -> None:
        super().__init__([*QUICK_START, *program("Engine")])

    def _call(self, action: str, table: Table, **more: object) -> Any:
        properties = file_properties(table.s3_endpoint)
        if table.catalog:
            properties["uri"] = table.catalog
        place = {"properties": properties, "name": table.name, "directory": table.directory}
        request = json.dumps({"do": action, **place, **more}) + "\n"
        return self._exchange(request.encode(), lambda output: json.loads(output.readline()))

    def read(self, table: Table, at: At = None, raw: bool = False) -> list[Row]:
        return rows_of(self._call("read", table, at=at), raw)

    def rewrite(self, table: Table, files: int = 1) -> None:
        """Replaces every data and delete file with the live rows, in reverse order."""
        self._call("rewrite", table, files=files)

    def rewrite_manifests(self, table: Table) -> None:
        self._call("rewrite_manifests", table)

    def expire(self, table: Table) -> None:
        """Removes the snapshots that are neither current nor tagged, and their files."""
        self._call("expire", table)

    def append(self, table: Table, rows: Iterable[Sequence[Any]]) -> None:
        self._call("append", table, rows=[encode(row) for row in rows])

    def delete(self, table: Table, /, **where: object) -> Row:
        """Removes one row that has these values, by its position, and returns it."""
        values = {name: encode(value) for name, value in where.items()}
        return rows_of(self._call("delete", table, where=values))[0]
