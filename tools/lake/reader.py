"""Answers rig.lake.Readers. Requests and answers are pickles, on standard input and output."""

import contextlib
import functools
import json
import os
import pickle
import re
import sys
import sysconfig
import time
import traceback
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import StaticTable

from rig.lake import At, Reader, Row, Table, from_count, from_float32, s3_properties
from rig.minio import KEY_ID, SECRET_KEY


def values_of(array: Any, raw: bool) -> list[Any]:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        stored = values_of(array.storage, raw)
        if kind.extension_name == "arrow.uuid":
            return each(lambda value: uuid.UUID(bytes=value), stored)
        if kind.extension_name == "arrow.bool8":
            return each(bool, stored)
        if getattr(kind, "type_name", "") == "hugeint":
            return each(lambda value: int.from_bytes(value, "little", signed=True), stored)
        return stored
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = iter(values_of(array.flatten(), raw))
        return each(lambda n: [next(items) for _ in range(n)], array.value_lengths().to_pylist())
    if pa.types.is_struct(kind):
        rows = zip(*(values_of(child, raw) for child in array.flatten()), strict=True)
        return [
            dict(zip(kind.names, row, strict=True)) if valid else None
            for row, valid in zip(rows, array.is_valid().to_pylist(), strict=True)
        ]
    if pa.types.is_float32(kind):
        return each(from_float32, array.to_pylist())
    if pa.types.is_date32(kind):
        name, counts = "date", array.view(pa.int32())
    elif pa.types.is_time(kind):
        name, counts = "time", array.cast(pa.time64("us")).view(pa.int64())
    elif pa.types.is_timestamp(kind):
        name = "timestamptz" if kind.tz else "timestamp"
        counts = array.cast(pa.timestamp("us", kind.tz)).view(pa.int64())
    else:
        return list(array.to_pylist())
    return each(int if raw else functools.partial(from_count, name), counts.to_pylist())


def each(convert: Any, values: list[Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in values]


def rows_of(arrow: Any, raw: bool) -> list[Row]:
    columns = [
        [value for chunk in column.chunks for value in values_of(chunk, raw)]
        for column in arrow.columns
    ]
    return list(zip(*columns, strict=True))


def load(table: Table) -> Any:
    properties = s3_properties(table.s3_endpoint) if table.s3_endpoint else {}
    if table.catalog:
        return RestCatalog("lake", uri=table.catalog, **properties).load_table(table.name)
    return StaticTable.from_metadata(table.directory, properties)


def snapshot_id(table: Table, at: At) -> int | None:
    return int(load(table).refs()[at].snapshot_id) if isinstance(at, str) else at


def quoted(text: str, quote: str = "'") -> str:
    return quote + text.replace(quote, quote * 2) + quote


@functools.cache
def duck_database(s3_endpoint: str) -> Any:
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    db = duckdb.connect(config=settings)
    for name in ("avro", "httpfs", "iceberg"):
        package = Path(sysconfig.get_path("purelib")) / f"duckdb_extension_{name}"
        db.execute(f"LOAD {quoted(str(next(package.rglob('*.duckdb_extension'))))}")
    db.execute("SET GLOBAL arrow_lossless_conversion = true; SET GLOBAL TimeZone = 'UTC'")
    db.execute("SET GLOBAL enable_external_file_cache = false")
    if s3_endpoint:
        db.execute(
            f"CREATE SECRET (TYPE s3, KEY_ID '{KEY_ID}', SECRET '{SECRET_KEY}', "
            f"ENDPOINT '{s3_endpoint.removeprefix('http://')}', REGION 'us-east-1', "
            "URL_STYLE 'path', USE_SSL false)"
        )
    return db


@contextlib.contextmanager
def duck(s3_endpoint: str) -> Iterator[Any]:
    """A connection that remembers no table and no catalog."""
    with duck_database(s3_endpoint).cursor() as db:
        db.execute("SET enable_progress_bar = false")
        attached = "SELECT database_name FROM duckdb_databases() WHERE type = 'iceberg'"
        for (name,) in db.execute(attached).fetchall():
            db.execute("DETACH " + quoted(name, '"'))
        yield db


def duck_query(db: Any, table: Table, snapshot: int | None = None) -> str:
    if not table.catalog:
        when = "" if snapshot is None else f", snapshot_from_id = {snapshot}"
        return f"FROM iceberg_scan({quoted(table.directory)}{when})"
    alias = quoted(table.catalog, '"')
    db.execute(
        f"ATTACH IF NOT EXISTS '' AS {alias} (TYPE iceberg, ENDPOINT {quoted(table.catalog)}, "
        "AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none')"
    )
    name = ".".join(quoted(part, '"') for part in (".".join(table.name[:-1]), table.name[-1]))
    return f"FROM {alias}.{name}" + ("" if snapshot is None else f" AT (VERSION => {snapshot})")


def scan(table: Table, reader: Reader, snapshot: int | None) -> tuple[Any, float]:
    """The rows in Arrow, and the seconds that they took."""
    if reader == "pyiceberg":
        start = time.perf_counter()
        return load(table).scan(snapshot_id=snapshot).to_arrow(), time.perf_counter() - start
    assert reader == "duckdb"
    with duck(table.s3_endpoint) as db:
        start = time.perf_counter()
        arrow = db.execute(duck_query(db, table, snapshot)).to_arrow_table()
        return arrow, time.perf_counter() - start


def read(table: Table, reader: Reader, at: At, raw: bool) -> list[Row]:
    return rows_of(scan(table, reader, snapshot_id(table, at))[0], raw)


def time_read(table: Table, reader: Reader) -> tuple[float, int]:
    arrow, seconds = scan(table, reader, None)
    return seconds, arrow.num_rows


def sql(query: str, s3_endpoint: str, raw: bool, tables: dict[str, Table]) -> list[Row]:
    with duck(max([s3_endpoint, *(table.s3_endpoint for table in tables.values())])) as db:
        for name, table in tables.items():
            db.execute(f"CREATE TEMP VIEW {name} AS {duck_query(db, table)}")
        return rows_of(db.execute(query).to_arrow_table(), raw)


def metadata(table: Table) -> dict[str, Any]:
    loaded = load(table)
    with loaded.io.new_input(loaded.metadata_location).open() as stream:
        found = json.loads(stream.read())
    schema = next(one for one in found["schemas"] if one["schema-id"] == found["current-schema-id"])
    absent: dict[str, Any] = {"snapshots": [], "refs": {}, "properties": {}}
    return {**absent, **found, "schema": schema, "metadata-location": loaded.metadata_location}


def manifests_of(table: Table, at: At) -> tuple[Any, list[Any]]:
    loaded = load(table)
    snapshot = loaded.scan(snapshot_id=snapshot_id(table, at)).snapshot()
    return loaded.io, snapshot.manifests(loaded.io) if snapshot else []


def manifests(table: Table, at: At) -> list[dict[str, Any]]:
    return [
        {
            "path": manifest.manifest_path,
            "content": manifest.content.name.lower(),
            "bytes": manifest.manifest_length,
            "sequence_number": manifest.sequence_number,
            "snapshot_id": manifest.added_snapshot_id,
            "added": manifest.added_files_count,
            "existing": manifest.existing_files_count,
            "deleted": manifest.deleted_files_count,
        }
        for manifest in manifests_of(table, at)[1]
    ]


def files(table: Table, at: At) -> list[dict[str, Any]]:
    io, listed = manifests_of(table, at)
    return [
        {
            "path": entry.data_file.file_path,
            "content": entry.data_file.content.name.lower(),
            "format": entry.data_file.file_format.name.lower(),
            "rows": entry.data_file.record_count,
            "bytes": entry.data_file.file_size_in_bytes,
            "sequence_number": entry.sequence_number,
            "snapshot_id": entry.snapshot_id,
            "null_counts": dict(entry.data_file.null_value_counts or {}),
            "lower_bounds": dict(entry.data_file.lower_bounds or {}),
            "upper_bounds": dict(entry.data_file.upper_bounds or {}),
        }
        for manifest in listed
        for entry in manifest.fetch_manifest_entry(io)
    ]


def describe(column: Any, chunks: list[Any]) -> dict[str, Any]:
    """Statistics are in the physical type, one for each row group."""

    def statistics(found: Any) -> dict[str, Any]:
        low, high = (found.min_raw, found.max_raw) if found.has_min_max else (None, None)
        return {"min": low, "max": high, "nulls": found.null_count}

    return {
        "physical": column.physical_type,
        "logical": str(column.logical_type),
        "compression": chunks[0].compression if chunks else None,
        "statistics": each(statistics, [chunk.statistics for chunk in chunks]),
    }


def parquet(path: str, s3_endpoint: str, raw: bool) -> dict[str, Any]:
    if path.startswith("s3://"):
        system = pyarrow.fs.S3FileSystem(
            access_key=KEY_ID,
            secret_key=SECRET_KEY,
            region="us-east-1",
            endpoint_override=s3_endpoint,
        )
    else:
        system = pyarrow.fs.LocalFileSystem()
    with system.open_input_file(re.sub("^(s3|file):(//)?", "", path)) as source:
        file = pyarrow.parquet.ParquetFile(source, arrow_extensions_enabled=True)
        arrow = file.read()
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    ids = {field.name: (field.metadata or {}).get(b"PARQUET:field_id") for field in arrow.schema}
    return {
        "rows": rows_of(arrow, raw),
        "names": arrow.column_names,
        "types": {field.name: str(field.type) for field in arrow.schema},
        "field_ids": {name: int(number) for name, number in ids.items() if number},
        "required": [field.name for field in arrow.schema if not field.nullable],
        "columns": {
            column.path: describe(column, [group.column(index) for group in groups])
            for index, column in enumerate(file.schema)
        },
        "row_groups": [group.num_rows for group in groups],
        "metadata": {
            name.decode(): value.decode() for name, value in (file.metadata.metadata or {}).items()
        },
    }


def main() -> None:
    # Nothing that a library prints may get among the answers.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        try:
            function, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer = pickle.dumps({"result": globals()[function](*arguments)})
        except Exception:
            answer = pickle.dumps({"error": traceback.format_exc()})
        output.write(answer)
        output.flush()


if __name__ == "__main__":
    main()
