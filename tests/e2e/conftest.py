import contextlib
import os

import pytest

from browser import open_console
from harness import Database, Tidemark
from lakes import Bucket, Directory, Lake, Rest
from manual import Manual
from proxy import Proxy
from rig import ROOT, Unavailable
from rig.aws import Aws
from rig.connect import Connect
from rig.etcd import Etcd
from rig.iceberg import Catalog, Engine
from rig.kafka import Kafka
from rig.lake import Readers
from rig.minio import Minio
from rig.postgres import Postgres
from rig.registry import Registry
from rig.release import last_release
from rig.store import Store
from shards import Shards

# A worker takes a file at a time. These start first, so that none of them runs alone at the end.
LONGEST_FILES = [
    *["sink_faults", "catch_up", "exactly_once", "nemesis", "budgets", "shards", "schema_changes"],
    *["iceberg_faults", "iceberg", "iceberg_schema", "iceberg_upkeep"],
    *[
        "debezium",
        "random_ddl",
        "mirror_schema",
        "no_waiting",
        "scans_under_load",
        "captures",
        "cursor",
    ],
    *["stock_kafka", "source_safety", "hard_sources", "webhook", "removals", "safe_defaults"],
    *["cluster_faults", "source_faults", "crashes", "stopping", "cluster", "scans", "failover"],
    *["migrations", "limits", "kafka", "store_crashes", "verify", "upgrade_feeds", "jobs"],
    *["upgrade_servers", "targets", "queries", "refusals", "values", "console"],
]


def pytest_collection_modifyitems(items):
    ranks = {f"test_{name}": rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def available(make):
    try:
        return make()
    except Unavailable as reason:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))


@pytest.fixture(scope="session")
def shared_postgres():
    """The shared cluster of a major version, started at its first use."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(version):
            if version not in started:
                started[version] = stack.enter_context(
                    available(lambda: Postgres(version, deadlock_timeout="50ms"))
                )
            return started[version]

        yield get


@pytest.fixture(params=[15, 18], ids=["pg15", "pg18"])
def version(request):
    return request.param


@pytest.fixture
def db(shared_postgres, version):
    """A fresh database, on each major version in turn."""
    with Database(shared_postgres(version)) as database:
        yield database


@pytest.fixture
def db15(shared_postgres):
    """A fresh database, for what does not depend on the version."""
    with Database(shared_postgres(15)) as database:
        yield database


@pytest.fixture
def two_shards(db15, shared_postgres):
    """A fresh database on each major version."""
    with Database(shared_postgres(18)) as second:
        yield Shards([db15, second])


@pytest.fixture
def own_db(version):
    """Makes a database in a cluster that the test may configure, stop and crash."""
    with contextlib.ExitStack() as stack:
        yield lambda **settings: Database(
            stack.enter_context(available(lambda: Postgres(version, **settings)))
        )


@pytest.fixture(scope="session")
def kafka():
    """A topic has several partitions, since most of its tests are about the order among those."""
    with available(lambda: Kafka(settings={"num.partitions": 3})) as broker:
        yield broker


@pytest.fixture(scope="session")
def registry():
    with available(Registry) as server:
        yield server


@pytest.fixture(scope="module")
def connect(kafka):
    with available(lambda: Connect(kafka.address)) as worker:
        yield worker


@pytest.fixture(scope="session")
def minio():
    with available(Minio) as server:
        yield server


@pytest.fixture
def aws():
    """A mock of AWS's sources of credentials. A test may set its `lifetime`."""
    with Aws() as mock:
        yield mock


@pytest.fixture(scope="session")
def catalog():
    """An Iceberg REST catalog whose tables are in local files."""
    with available(Catalog) as server:
        yield server


@pytest.fixture(scope="session")
def s3_catalog(minio):
    with available(lambda: Catalog(minio)) as server:
        yield server


@pytest.fixture
def own_catalog():
    """Starts a catalog that the test may kill."""
    with contextlib.ExitStack() as stack:
        yield lambda *where, **how: stack.enter_context(available(lambda: Catalog(*where, **how)))


@pytest.fixture(scope="session")
def engine():
    """Iceberg's Java library, as a reader and as another writer."""
    with available(Engine) as running:
        yield running


@pytest.fixture(scope="session")
def readers():
    """pyiceberg, DuckDB and pyarrow."""
    with available(Readers) as running:
        yield running


@pytest.fixture
def warehouse(request, tmp_path):
    """Iceberg tables in a directory, unless the test asks for "s3", "rest" or "rest-s3"."""
    kind, get = getattr(request, "param", "files"), request.getfixturevalue
    if kind == "rest-s3":
        return Rest(get("s3_catalog"), get("minio").url)
    if kind == "rest":
        return Rest(get("catalog"))
    return Bucket(get("minio")) if kind == "s3" else Directory(tmp_path / "lake")


@pytest.fixture
def lake(db15, warehouse, tidemark, readers):
    return Lake(db15, warehouse, tidemark, readers)


@pytest.fixture(scope="module")
def etcd():
    with available(Etcd) as server:
        yield server


@pytest.fixture(scope="session")
def released():
    """The last release's program."""
    return available(last_release) / "tidemark"


@pytest.fixture(params=["current", "released"])
def manual(request):
    if request.param == "current":
        return Manual(ROOT, "docs/reference")
    return Manual(available(last_release), "docs")


@pytest.fixture
def target(shared_postgres):
    """A second database, for a SQL sink. It shares its cluster with db15."""
    with Database(shared_postgres(15)) as database:
        yield database


@pytest.fixture
def tidemark(tmp_path):
    with Tidemark(tmp_path) as program:
        yield program


@pytest.fixture
def console(tmp_path):
    with open_console(tmp_path) as browser:
        yield browser


@pytest.fixture
def own_store(tmp_path):
    """Starts a `tidemark serve` with the flags that it is given."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **how: stack.enter_context(Store(tmp_path, *flags, **how))


@pytest.fixture
def store(own_store):
    return own_store()


@pytest.fixture(params=["store", "postgres"])
def serve(request, own_store):
    """Starts a server over each kind of source in turn. Its `db` takes the tables' statements."""
    db = request.getfixturevalue("db15") if request.param == "postgres" else None

    def start(*flags, **how):
        server = own_store(*([db.uri] if db else []), *flags, **how)
        server.db, server.has_slots = db or server, start.has_slots
        return server

    start.has_slots = db is not None

    return start


@pytest.fixture
def proxy(db):
    with Proxy(db.server.port) as running:
        yield running


@pytest.fixture
def target18(shared_postgres):
    """A database to move to."""
    with Database(shared_postgres(18)) as database:
        yield database
