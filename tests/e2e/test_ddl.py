"""PostgreSQL's DDL that a feed takes in its stride, and DDL that stops it with a clear message."""

import pytest

from harness import afters
from outputs import DATA_FILE, FileOutput, catch_up

TABLE = "CREATE TABLE t(k int PRIMARY KEY, n int NOT NULL)"


def test_rows_keep_the_shape_they_were_written_in(db, tidemark):
    db.sql(TABLE)
    output = FileOutput(tidemark.files)
    command = [
        "run",
        db.uri,
        f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, resolved='20ms', "
        "schema_change_policy='nobackfill'",
    ]
    for statements in [
        [],
        [
            "INSERT INTO t VALUES (1, 1)",
            "ALTER TABLE t ADD zone text; INSERT INTO t VALUES (2, 2, 'z')",
            "ALTER TABLE t ALTER n DROP NOT NULL; INSERT INTO t VALUES (3, 3, 'z')",
            "ALTER TABLE t DROP n",
        ],
        [
            "INSERT INTO t VALUES (4, 'z')",
            "ALTER TABLE t RENAME k TO id; INSERT INTO t VALUES (5, 'z')",
            "ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (6, 'z')",
        ],
    ]:
        db.sql("SELECT", *statements)
        feed = tidemark.start(*command).started()
        catch_up(feed, db, output)
        assert feed.stop() == 0

    found = [
        (*DATA_FILE.fullmatch(path.name).group("topic", "schema"), line.split(b', "key"')[0])
        for path in output.data_files()
        for line in output.lines(path)
    ]
    assert found == [
        ("t", "1", b'{"after": {"k": 1, "n": 1}'),
        ("t", "2", b'{"after": {"k": 2, "n": 2, "zone": "z"}'),
        ("t", "2", b'{"after": {"k": 3, "n": 3, "zone": "z"}'),
        ("t", "3", b'{"after": {"k": 4, "zone": "z"}'),
        ("t", "4", b'{"after": {"id": 5, "zone": "z"}'),
        ("t", "4", b'{"after": {"id": 6, "zone": "z"}'),
    ]


@pytest.mark.parametrize(
    ("ddl", "message"),
    [
        ("ALTER PUBLICATION {0} SET (publish = 'insert'); DELETE FROM t", "settings of"),
        (
            "ALTER PUBLICATION {0} SET (publish = 'insert'); DELETE FROM t; "
            "ALTER PUBLICATION {0} SET (publish = 'insert, update, delete, truncate')",
            "settings of",
        ),
        ("DROP PUBLICATION {0}; INSERT INTO t VALUES (2, 2)", "publication"),
    ],
)
def test_what_cannot_be_followed_stops_the_feed(db, tidemark, ddl, message):
    db.sql(TABLE)
    feed = tidemark.feed(db, "t")
    db.sql("INSERT INTO t VALUES (1, 1)")
    feed.catch_up(db)
    db.sql(ddl.format(*db.publications()))
    after = db.now()
    for process in [feed, None]:
        process = process or tidemark.feed(db, "t")
        assert process.wait() == 1
        assert message in process.log
        assert "tidemark drop" in process.log
        assert afters(process.rows()) == ([{"k": 1, "n": 1}] if process is feed else [])
    assert tidemark.record()["checkpoint"]["frontier"]["wall_nanos"] < after
    tidemark.call("drop", db.uri)
    assert db.is_untouched()


def test_a_backlog_is_delivered_up_to_a_drop(db, tidemark):
    db.sql(TABLE)
    tidemark.feed(db, "t", "initial_scan='no'").kill()
    db.sql("INSERT INTO t VALUES (1, 1)", "DROP TABLE t")
    feed = tidemark.feed(db, "t", "initial_scan='no'")
    assert [row.get("drop") or row["key"] for row in feed.catch_up(db)] == [[1], {"table": "t"}]


def test_a_partition_without_identity_stays_unpublished_until_mended(db, tidemark):
    db.sql(f"{TABLE} PARTITION BY RANGE (k)")
    feed = tidemark.feed(db, "t")
    db.sql("CREATE TABLE t_a PARTITION OF t DEFAULT; ALTER TABLE t_a REPLICA IDENTITY NOTHING")
    feed.wait_for_log("ALTER TABLE public.t_a REPLICA IDENTITY DEFAULT")
    feed.wait_until(lambda: not db.sql("TABLE pg_publication_tables"), "it to be unpublished")
    db.sql(
        "INSERT INTO t VALUES (1, 1); UPDATE t SET n = 2",
        "ALTER TABLE t_a REPLICA IDENTITY DEFAULT",
    )
    assert afters(feed.catch_up(db)) == [{"k": 1, "n": 2}]


@pytest.mark.parametrize("then", ["", "INSERT INTO t VALUES (2, 2)"])
@pytest.mark.parametrize("ddl", ["DROP CONSTRAINT t_pkey", "REPLICA IDENTITY NOTHING"])
def test_a_table_that_loses_its_identity_is_unpublished(db, tidemark, ddl, then):
    db.sql(TABLE, "INSERT INTO t VALUES (1, 1)")
    feed = tidemark.start("run", db.uri, "CREATE CHANGEFEED FOR t").started()
    feed.wait_for_rows(1)
    db.sql(f"ALTER TABLE t {ddl}; {then}")
    feed.wait_until(
        lambda: not db.sql("TABLE pg_publication_tables"), "the table to be unpublished"
    )
    assert db.value("UPDATE t SET n = 2 RETURNING n") == 2


def test_a_gap_is_made_up_for_even_if_its_cause_is_undone(db, tidemark):
    db.sql(TABLE, "CREATE PUBLICATION every FOR ALL TABLES")
    feed = tidemark.feed(db, "t", "publication=every")
    feed.catch_up(db)
    entry = db.value("SELECT '0/table/' || 't'::regclass::oid")
    saved = tidemark.record()["checkpoint"]["source_state"][entry]
    db.sql("ALTER TABLE t SET UNLOGGED", "INSERT INTO t VALUES (1, 1)")
    feed.wait_until(
        lambda: tidemark.record()["checkpoint"]["source_state"][entry] != saved,
        "the gap to be saved",
    )
    feed.kill()
    db.sql("ALTER TABLE t SET LOGGED")
    rows = tidemark.feed(db, "t", "publication=every").catch_up(db)
    assert [row.get("truncate") or row["key"] for row in rows] == [{"table": "t"}, [1]]


def test_a_new_owner_of_the_publication_is_no_reason_to_stop(db, tidemark):
    db.sql(TABLE)
    role, _ = db.add_role("")
    feed = tidemark.feed(db, "t")
    db.sql(f"ALTER PUBLICATION {db.publications()[0]} OWNER TO {role}")
    db.sql("INSERT INTO t VALUES (1, 1)")
    assert afters(feed.catch_up(db)) == [{"k": 1, "n": 1}]


def test_an_attached_table_brings_its_rows_and_not_its_history(db, tidemark):
    db.sql(f"{TABLE} PARTITION BY RANGE (k)", "CREATE PUBLICATION every FOR ALL TABLES")
    tidemark.feed(db, "t", "publication=every").kill()
    db.sql(
        "CREATE TABLE staged(k int, n int NOT NULL); INSERT INTO staged VALUES (1, 1)",
        "TRUNCATE staged; INSERT INTO staged VALUES (2, 2)",
        "ALTER TABLE staged ADD PRIMARY KEY (k); ALTER TABLE t ATTACH PARTITION staged DEFAULT",
    )
    assert afters(tidemark.feed(db, "t", "publication=every").catch_up(db)) == [{"k": 2, "n": 2}]


def test_maintenance_is_no_reason_to_stop(db, tidemark):
    db.sql(f"{TABLE} PARTITION BY RANGE (k); CREATE TABLE t_a PARTITION OF t DEFAULT")
    feed = tidemark.feed(db, "t")
    for key, chore in enumerate(
        [
            "VACUUM (FREEZE, FULL)",
            "REINDEX TABLE CONCURRENTLY t",
            "CREATE INDEX ON t (n); CLUSTER t_a USING t_a_pkey",
            "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (k)",
            "ALTER TABLE t_a REPLICA IDENTITY FULL",
        ]
    ):
        db.sql(chore, f"INSERT INTO t VALUES ({key}, 0)")
        assert len(feed.catch_up(db)) == key + 1
