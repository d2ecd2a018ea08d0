"""A feed looks after its Iceberg tables, and goes on when another engine does."""

import shutil
from pathlib import Path

import pytest

from lakes import LARGE
from rig.lake import comparable

TABLE = """CREATE TABLE t (k int PRIMARY KEY, n int, s text);
    INSERT INTO t SELECT i, 0 FROM generate_series(1, {}) i"""


@pytest.mark.parametrize(
    ("warehouse", "format_version"),
    [("files", 2), ("rest-s3", 2), ("rest", 3)],
    indirect=["warehouse"],
)
def test_the_feed_goes_on_after_another_engine(lake, warehouse, format_version, engine):
    lake.source.sql(TABLE.format(100), f"UPDATE t SET s = {LARGE.format('k')} WHERE k < 10")
    lake.start(format_version=format_version).catch_up()
    table = warehouse.table("t")
    for number, upkeep in enumerate(
        [[engine.rewrite], [engine.rewrite_manifests], [engine.rewrite, engine.expire]]
    ):
        lake.do(f"UPDATE t SET n = n + 1 WHERE k % 3 = {number}").catch_up()
        for step in upkeep:
            step(table)
        lake.do("UPDATE t SET n = n + 1 WHERE k % 7 = 1", f"DELETE FROM t WHERE k = {50 + number}")
        lake.assert_equal()
    engine.delete(table, k=20)
    lake.do("DELETE FROM t WHERE k IN (20, 21)").assert_equal()
    assert comparable(engine.read(table)) == lake.rows()


@pytest.mark.parametrize("fate", ["kept", "lost", "damaged", "older"])
def test_the_index_is_only_a_cache(fate, lake, tmp_path):
    lake.source.sql(TABLE.format(100))
    lake.start().catch_up().stop()
    [index] = lake.tidemark.state.glob("spill/tidemark-cache-*")
    shutil.copytree(index, tmp_path / "older")
    lake.restart().do("UPDATE t SET n = 1 WHERE k % 2 = 0", "DELETE FROM t WHERE k = 1").stop()
    if fate in ("lost", "older"):
        shutil.rmtree(index)
    if fate == "older":
        shutil.copytree(tmp_path / "older", index)
    for path in index.glob("*.sst") if fate == "damaged" else []:
        path.write_bytes(bytes(40) + path.read_bytes()[40:])
    lake.restart().do("UPDATE t SET n = 2 WHERE k % 3 = 0").assert_equal()
    assert ("indexing" in lake.feed.log) == (fate != "kept")
    lake.end()
    assert not index.exists()


def test_small_files_and_deletes_are_compacted(lake, warehouse):
    lake.source.sql(TABLE.format(30_000))
    lake.start().catch_up()
    for number in range(25):
        lake.do(f"UPDATE t SET n = n + 1 WHERE k % 100 = {number}")
    table = warehouse.table("t")
    files = lake.assert_equal().readers.files(table)
    assert len(files) <= 12
    assert sum(file["rows"] for file in files if file["content"] != "data") < 1500
    assert len(lake.readers.manifests(table)) <= 2
    snapshots = warehouse.snapshots("t")
    last = max(n for n, one in enumerate(snapshots) if one["summary"]["operation"] == "replace")
    before, after = (lake.rows(at=one["snapshot-id"]) for one in snapshots[last - 1 : last + 1])
    assert before == after


def test_a_large_table_has_several_files(lake, warehouse):
    lake.source.sql(TABLE.format(60_000), "UPDATE t SET s = md5(k::text)")
    lake.start(file_size="300KB").catch_up().do("DELETE FROM t WHERE k % 50 = 0").assert_equal()
    sizes = [f["bytes"] for f in lake.readers.files(warehouse.table("t")) if f["content"] == "data"]
    assert len(sizes) > 2
    assert max(sizes) < 700_000


@pytest.mark.parametrize("warehouse", ["files", "rest"], indirect=True)
def test_old_snapshots_go_with_only_the_feeds_own_files(lake, warehouse, engine):
    def stored():
        return {path.name for path in directory.rglob("tidemark-*")}

    def used(at=None):
        listed = lake.readers.files(table, at) + lake.readers.manifests(table, at)
        return {Path(file["path"]).name for file in listed}

    lake.source.sql(TABLE.format(10))
    lake.start().catch_up()
    table = warehouse.table("t")
    directory = Path(warehouse.metadata("t")["location"].removeprefix("file:").removeprefix("//"))
    (directory / "data/mine.parquet").write_text("mine")
    engine.append(table, [(1, 9, "foreign")])
    is_tagged = hasattr(warehouse, "update")
    lake.do("UPDATE t SET n = 1")
    tags = {f"audit{n}": one for n, one in enumerate(warehouse.snapshots("t")) if is_tagged}
    for name, snapshot in tags.items():
        tag = {"ref-name": name, "type": "tag", "snapshot-id": snapshot["snapshot-id"]}
        warehouse.update("t", {"action": "set-snapshot-ref", **tag})
    for number in range(8):
        lake.do(f"UPDATE t SET n = n + 1 WHERE k <= {number + 1}")
    others = {path for path in directory.glob("data/*") if not path.name.startswith("tidemark-")}
    assert len(warehouse.snapshots("t")) > 9

    lake.stop().start(expire_after="500ms")
    lake.feed.wait_until(lambda: len(warehouse.snapshots("t")) == 1 + len(tags), "the expiry")
    lists = {Path(one["manifest-list"]).name for one in warehouse.snapshots("t")}
    wanted = lists.union(used(), *map(used, tags))
    lake.feed.wait_until(lambda: stored() <= wanted, "the files to go")
    assert len(others) == 2
    assert all(path.exists() for path in others)
    lake.assert_equal().do("UPDATE t SET n = 0").assert_equal()
    if is_tagged:
        assert lake.rows(at="audit2") == [(k, 1, None) for k in range(1, 11)]


def test_the_journal_does_not_grow(lake, warehouse):
    lake.source.sql(TABLE.format(1))
    lake.start("t", "min_checkpoint_frequency='10ms'").catch_up()
    [name] = warehouse.names("tidemark")

    def commits():
        return int((warehouse.metadata(name, "tidemark") or {}).get("last-sequence-number", 0))

    lake.feed.wait_until(lambda: commits() > 70, "many commits")
    lake.stop()
    assert len(warehouse.metadata(name, "tidemark")["snapshots"]) == 1
    assert len(list((warehouse.root / "tidemark").rglob("*.*"))) < 100


@pytest.mark.parametrize("warehouse", ["files", "rest"], indirect=True)
def test_a_table_is_upgraded_to_deletion_vectors(lake, warehouse, engine):
    lake.source.sql(TABLE.format(10))
    lake.start().catch_up().do("DELETE FROM t WHERE k = 1").stop()
    lake.start(format_version=3).do("DELETE FROM t WHERE k = 2").assert_equal()
    table = warehouse.table("t")
    assert [file["format"] for file in lake.readers.files(table) if file["content"] != "data"] == [
        "puffin"
    ]
    assert comparable(engine.read(table)) == lake.rows()


@pytest.mark.parametrize("warehouse", ["rest"], indirect=True)
def test_a_rollback_or_a_loss_stops_the_feed(lake, warehouse):
    def make_current(snapshot):
        ref = {"ref-name": "main", "type": "branch", "snapshot-id": snapshot["snapshot-id"]}
        warehouse.update("t", {"action": "set-snapshot-ref", **ref})

    lake.source.sql(TABLE.format(3))
    lake.start().catch_up().do("DELETE FROM t WHERE k = 1")
    first, second = warehouse.snapshots("t")
    make_current(first)
    lake.source.sql("DELETE FROM t WHERE k = 2")
    assert (
        f"rolled back\nremedy: make the snapshot {second['snapshot-id']} current" in lake.failure()
    )
    make_current(second)
    lake.restart().catch_up().assert_equal()
    warehouse.catalog.call(warehouse.route("t"), method="DELETE")
    lake.source.sql("DELETE FROM t")
    assert "public.t is gone" in lake.failure()


def test_a_feed_stops_when_another_takes_its_table(lake, warehouse):
    lake.source.sql(TABLE.format(3))
    first = lake.start().catch_up().feed
    lake.define(existing_rows="replace").restart("--state=other")
    lake.feed.wait_until(lambda: len(warehouse.snapshots("t")) == 2, "the second feed's scan")
    lake.source.sql("DELETE FROM t WHERE k = 1")
    assert first.wait() != 0
    assert "has been taken over by the feed" in first.log
    lake.catch_up().assert_equal()
