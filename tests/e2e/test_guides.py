"""Each guide runs from top to bottom, and prints what it says."""

import subprocess

import pytest

from conftest import available
from connectors import json_converters
from guide import Reader
from rig import CACHE, ROOT, free_port, wait_until
from rig.postgres import Postgres

GUIDES = ["debezium", "kafka", "lake", "migration", "production"]


def start_debezium(postgres, connect):
    """What that guide's reader has to begin with."""
    with postgres.connect() as admin:
        admin.execute("CREATE DATABASE shop")
    config = {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "database.hostname": "127.0.0.1",
        "database.port": str(postgres.port),
        "database.user": "postgres",
        "database.dbname": "shop",
        "topic.prefix": "shop",
        "table.include.list": "public.orders",
        **json_converters(schemas=False),
    }
    with postgres.connect("shop") as shop:
        shop.execute("CREATE TABLE orders (id int PRIMARY KEY, item text)")
        shop.execute("INSERT INTO orders VALUES (7, 'rope')")
        connect.start("shop", config)
        streams = "SELECT FROM pg_stat_replication WHERE state = 'streaming'"
        wait_until(lambda: shop.execute(streams).rowcount, "Debezium to stream")


def duckdb_variables(home):
    """Gives DuckDB its extensions, so that INSTALL has nothing to fetch."""
    readers = CACHE / "lake-readers"
    ask = "SELECT library_version || '/' || platform FROM pragma_version(), pragma_platform()"
    build = subprocess.check_output([readers / "bin/duckdb", "-csv", "-noheader", "-c", ask])
    extensions = home / ".duckdb/extensions" / build.decode().strip()
    extensions.mkdir(parents=True)
    for path in readers.rglob("*.duckdb_extension"):
        (extensions / path.name).symlink_to(path)
    return {"HOME": str(home), "PATH": str(readers / "bin")}


@pytest.mark.parametrize("name", GUIDES)
def test_the_guide_runs(name, request, tmp_path):
    sql, http = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    addresses = {"127.0.0.1:26257": sql, "127.0.0.1:8080": http}
    variables = {"TIDEMARK_LISTEN": sql, "TIDEMARK_HTTP": http} if name == "production" else {}
    if name in ("debezium", "kafka", "production"):
        addresses["localhost:9092"] = request.getfixturevalue("kafka").address
    if name == "lake":
        request.getfixturevalue("readers")
        variables |= duckdb_variables(tmp_path)
    wal_level = "replica" if name == "kafka" else "logical"
    with available(lambda: Postgres(wal_level=wal_level)) as postgres:
        with postgres.connect("template1") as template:
            template.execute("REVOKE ALL ON SCHEMA public FROM PUBLIC")
        if name == "debezium":
            connect = request.getfixturevalue("connect")
            addresses["localhost:8083"] = connect.url
            start_debezium(postgres, connect)
        with Reader(tmp_path, postgres, addresses, variables) as reader:
            reader.follow(name)


def test_the_guides_are_read_in_20_minutes():
    pages = sorted(ROOT.glob("docs/guides/*.md"))
    assert [page.stem for page in pages] == GUIDES
    assert sum(len(page.read_text().split()) for page in pages) <= 20 * 180
