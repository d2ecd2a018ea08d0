"""tidemark guard keeps a table writable when a migration takes its key away."""

import psycopg
import pytest

from outputs import to_event
from validator import replay

TABLE = "CREATE TABLE t (k int PRIMARY KEY, id int NOT NULL, n int); INSERT INTO t VALUES (1, 7, 0)"
PARTED = """CREATE TABLE t (k int PRIMARY KEY, id int NOT NULL, n int) PARTITION BY RANGE (k);
    CREATE TABLE t_0 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 7, 0)"""
BY_INDEX = (
    f"{TABLE}; CREATE UNIQUE INDEX by_k ON t (k); ALTER TABLE t REPLICA IDENTITY USING INDEX by_k"
)
REKEY = "ALTER TABLE t DROP CONSTRAINT t_pkey", "ALTER TABLE t ADD PRIMARY KEY (k)"


def published(db):
    return sorted(
        name for (name,) in db.sql("SELECT prrelid::regclass::text FROM pg_publication_rel")
    )


@pytest.mark.parametrize(
    ("schema", "harm", "mend"),
    [
        (TABLE, *REKEY),
        (PARTED, *REKEY),
        (
            PARTED,
            "ALTER TABLE t_0 REPLICA IDENTITY NOTHING",
            "ALTER TABLE t_0 REPLICA IDENTITY FULL",
        ),
        (BY_INDEX, "DROP INDEX by_k", "ALTER TABLE t REPLICA IDENTITY DEFAULT"),
        (
            f"{TABLE}; ALTER TABLE t REPLICA IDENTITY FULL",
            "ALTER TABLE t ADD v int GENERATED ALWAYS AS (n) VIRTUAL",
            "ALTER TABLE t DROP v",
        ),
    ],
    ids=["key", "partitioned", "partition", "index", "virtual"],
)
def test_an_owners_migration_works_while_the_feed_is_down(
    db, version, tidemark, schema, harm, mend
):
    if "VIRTUAL" in harm and version < 18:
        pytest.skip("virtual columns are new in 18")
    owner, uri = db.add_role("")
    db.sql(f"GRANT CREATE ON SCHEMA public TO {owner}")
    with psycopg.connect(uri, autocommit=True) as application:
        application.execute(f"{schema}; CREATE TABLE u (k int PRIMARY KEY)")
        feed = tidemark.feed(db, "t, u")
        rows = feed.catch_up(db)
        feed.stop()
        migration = f"{harm}; UPDATE t SET n = 1; {mend}"
        with pytest.raises(psycopg.Error, match="cannot update table"):
            application.execute(migration)
        tidemark.call("guard", db.uri)
        application.execute(migration)
    assert published(db) == ["u"]
    rows += tidemark.feed(db, "t, u").catch_up(db)
    assert replay(to_event("t", row) for row in rows)["t"] == {(1,): {"k": 1, "id": 7, "n": 1}}


def test_it_leaves_alone_what_is_safe_or_not_tidemarks(db, tidemark):
    db.sql(TABLE, "CREATE TABLE u (k int PRIMARY KEY); CREATE PUBLICATION mine FOR TABLE u")
    tidemark.call("guard", db.uri)
    tidemark.feed(db, "t").catch_up(db)
    db.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)")
    db.sql("ALTER TABLE u DROP CONSTRAINT u_pkey")
    assert published(db) == ["t", "u"]


def test_its_own_failure_is_only_a_warning(db, tidemark):
    db.sql(TABLE)
    tidemark.call("guard", db.uri)
    tidemark.feed(db, "t").stop()
    role, _ = db.add_role("")
    db.sql(f"ALTER FUNCTION tidemark_guard.unpublish OWNER TO {role}")
    warnings = []
    with db.connect() as application:
        application.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        application.execute(REKEY[0])
        application.execute("REVOKE SELECT ON pg_locks FROM PUBLIC")
        application.execute(REKEY[1])
    assert "cannot unpublish public.t" in warnings[0]
    assert "has failed" in warnings[-1]


def test_check_suggests_it_and_removal_leaves_nothing(db, tidemark):
    db.sql(TABLE)
    _, uri = db.add_role("REPLICATION")
    assert "superuser" in tidemark.call("guard", uri, status=2).log
    assert "tidemark guard" in tidemark.call("check", db.uri, "t").log
    for _ in range(2):
        tidemark.call("guard", db.uri)
    assert "tidemark guard" not in tidemark.call("check", db.uri, "t").log
    assert "removed" in tidemark.call("guard", db.uri, "--remove").log
    assert "no guard" in tidemark.call("guard", db.uri, "--remove").log
    assert not db.sql(
        "SELECT FROM pg_event_trigger UNION ALL SELECT FROM pg_namespace WHERE nspname ~ 'tidemark'"
    )
