"""Readers of Parquet files and Iceberg tables: pyiceberg, DuckDB and pyarrow.

Every reader gives a row as a tuple of the values that psycopg would give. A struct is a dict.
A date or time that Python cannot hold is its count of days or microseconds; with `raw`, all are.
"""

import contextlib
import dataclasses
import math
import os
import pickle
import struct
import subprocess
import threading
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, Self

from rig import CACHE, ROOT, Unavailable
from rig.minio import KEY_ID, SECRET_KEY, Minio

EPOCH = datetime(1970, 1, 1)
MICROSECOND = timedelta(microseconds=1)

Row = tuple[Any, ...]
At = int | str | None  # A snapshot's id, a tag, or the current snapshot.
Reader = Literal["pyiceberg", "duckdb"]


class LakeError(Exception):
    """A library has failed. The message has its trace."""


@dataclasses.dataclass(frozen=True)
class Table:
    """Where a table is: under a name in a REST catalog, or in a directory."""

    catalog: str = ""
    name: tuple[str, ...] = ()
    directory: str = ""
    s3_endpoint: str = ""

    @staticmethod
    def at(directory: str | Path, minio: Minio | None = None) -> "Table":
        """The directory, a path or a URI, has metadata/version-hint.text."""
        return Table(directory=str(directory).rstrip("/"), s3_endpoint=endpoint(minio, directory))


def endpoint(minio: Minio | None, text: object) -> str:
    if minio is None and "s3://" in str(text):
        raise ValueError(f"this needs its MinIO: {text}")
    return minio.url if minio else ""


def s3_properties(url: str) -> dict[str, str]:
    """Both Java and pyiceberg take these."""
    return {
        "s3.endpoint": url,
        "s3.access-key-id": KEY_ID,
        "s3.secret-access-key": SECRET_KEY,
        "s3.path-style-access": "true",
        "s3.region": "us-east-1",
        "client.region": "us-east-1",
    }


def from_count(kind: str, count: int) -> object:
    """A date, time, timestamp or timestamptz; or the count, if Python has no such value."""
    with contextlib.suppress(OverflowError):
        if kind == "date":
            return (EPOCH + timedelta(days=count)).date()
        moment = EPOCH + count * MICROSECOND
        if kind == "time":
            return moment.time() if moment.date() == EPOCH.date() else count
        return moment.replace(tzinfo=UTC) if kind == "timestamptz" else moment
    return count


def from_float32(value: float) -> float:
    """The shortest decimal that is the same float of 32 bits, as PostgreSQL prints it."""
    for digits in range(1, 10):
        short = float(f"{value:.{digits}g}")
        with contextlib.suppress(OverflowError):
            if struct.pack("<f", short) == struct.pack("<f", value):
                return short
    return value


def comparable(rows: Iterable[Sequence[Any]]) -> list[Row]:
    """The rows in a fixed order, with NaN as "NaN" so that it equals itself."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items()}
        return "NaN" if isinstance(value, float) and math.isnan(value) else value

    def order(value: Any) -> Row:
        if isinstance(value, dict):
            value = sorted(value.items())
        if isinstance(value, list | tuple):
            return "list", [order(item) for item in value]
        return ("",) if value is None else (type(value).__name__, value)

    return sorted((tuple(plain(value) for value in row) for row in rows), key=order)


class Helper:
    """A process that starts at the first request, and answers one at a time."""

    def __init__(self, command: Sequence[str | Path]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _exchange(self, request: bytes, receive: Any) -> Any:
        with self._lock:
            if not self._process:
                settings = {"PYTHONPATH": str(ROOT / "tools"), "AWS_EC2_METADATA_DISABLED": "true"}
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, **settings},
                )
            assert self._process.stdin
            try:
                self._process.stdin.write(request)
                self._process.stdin.flush()
                answer = receive(self._process.stdout)
            except BaseException:
                # After a crash or a timeout, the next request gets a new process.
                self.__exit__()
                raise
        if "error" in answer:
            raise LakeError(answer["error"])
        return answer["result"]


class Readers(Helper):
    """Asks tools/lake/reader.py, which runs in the environment that has the libraries."""

    def __init__(self) -> None:
        home = CACHE / "lake-readers"
        if not (home / "complete").exists():
            raise Unavailable("the lake's readers are not installed; ./dev test says why")
        super().__init__([home / "bin/python", ROOT / "tools/lake/reader.py"])

    def _call(self, function: str, *arguments: object) -> Any:
        return self._exchange(pickle.dumps((function, arguments)), pickle.load)

    def read(
        self, table: Table, reader: Reader = "pyiceberg", at: At = None, raw: bool = False
    ) -> list[Row]:
        return list(self._call("read", table, reader, at, raw))

    def time_read(self, table: Table, reader: Reader = "duckdb") -> tuple[float, int]:
        """The seconds that it takes to load the table and read it into Arrow, and its rows."""
        seconds, rows = self._call("time_read", table, reader)
        return seconds, rows

    def sql(
        self, query: str, minio: Minio | None = None, raw: bool = False, **tables: Table
    ) -> list[Row]:
        """Runs DuckDB's SQL, in which each of `tables` is a view."""
        return list(self._call("sql", query, endpoint(minio, query), raw, tables))

    def metadata(self, table: Table) -> dict[str, Any]:
        """The table's metadata as its JSON has it, with `metadata-location` and `schema`."""
        return dict(self._call("metadata", table))

    def snapshots(self, table: Table) -> list[dict[str, Any]]:
        """Oldest first."""
        return sorted(self.metadata(table)["snapshots"], key=itemgetter("sequence-number"))

    def manifests(self, table: Table, at: At = None) -> list[dict[str, Any]]:
        return list(self._call("manifests", table, at))

    def files(self, table: Table, at: At = None) -> list[dict[str, Any]]:
        """The live files. `content` is data, position_deletes or equality_deletes."""
        return list(self._call("files", table, at))

    def parquet(
        self, path: str | Path, minio: Minio | None = None, raw: bool = False
    ) -> dict[str, Any]:
        """A file's `rows`, `names`, `types`, `columns` and more, as reader.py lists them."""
        return dict(self._call("parquet", str(path), endpoint(minio, path), raw))
