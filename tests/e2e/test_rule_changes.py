"""ALTER CHANGEFEED changes a feed's rules and its query, and consumers catch up."""

import re

import pytest

from jobs import Feed, refusal
from rig import wait_until
from rules import EXCLUDED, HASH_KEY, SHOP, hashed, held, open_shop, query_feed, text_of


@pytest.fixture
def shop(serve):
    return open_shop(serve)


def altered(feed, clauses, *meanwhile):
    feed.settle()
    feed.do("PAUSE")
    for statement in meanwhile:
        feed.server.db.sql(statement)
    feed.alter(clauses)
    return feed.do("RESUME")


def notices(feed):
    return [(topic, what) for topic, what in feed.story() if isinstance(what, str)]


@pytest.mark.sanitized
def test_a_new_filter_deletes_the_rows_that_only_the_old_one_let_through(shop):
    shop.db.sql("INSERT INTO orders VALUES (4, 1, 'cap'), (5, 3, 'SECRET')")
    feed = Feed(shop, "staff, orders (id) WHERE (store = 1)")
    changes = "DELETE FROM orders WHERE id = 1", "UPDATE orders SET store = 3 WHERE id = 2"
    altered(feed, "SET TABLE orders (id, store) WHERE (store = 2)", *changes)
    assert held(feed, "orders") == [{"id": 3, "store": 2}]
    story = feed.story()
    assert sorted(what for _, what in story if isinstance(what, int)) == [1, 2, 4]
    assert (notices(feed), sum(topic == "staff" for topic, _ in story)) == ([], 2)
    assert "orders (id, store) WHERE (store = 2)" in feed.row()["description"]

    shop.db.sql("INSERT INTO orders VALUES (6, 1)", "UPDATE orders SET item = NULL WHERE id = 4")
    assert feed.story() == story, "the old filter no longer counts"
    assert altered(feed, "SET TABLE orders").keys("orders") == [2, 3, 4, 5, 6]


def test_new_masks_hold_for_the_backlog_and_the_rows_are_sent_again(shop):
    shop.db.sql("UPDATE staff SET password = NULL")
    feed = Feed(shop, "staff, orders WHERE (id = 1)")
    changes = (
        "INSERT INTO staff VALUES (3, 'cy', NULL, 'SECRET')",
        "ALTER TABLE staff RENAME password TO pin",
    )
    altered(feed, f"SET exclude_columns='staff.pin', hash_columns='*.email', {HASH_KEY}", *changes)
    assert held(feed, "staff")[0] == {"id": 1, "name": "ann", "email": hashed("ann@a")}
    assert "SECRET" not in text_of(feed.output)
    assert sum(topic == "orders" for topic, _ in feed.story()) == 1

    altered(feed, "SET hash_key='another'", "ALTER TABLE staff RENAME pin TO pw")
    assert held(feed, "staff")[0] == {"id": 1, "name": "ann", "email": hashed("ann@a", "another")}
    assert notices(feed) == [("staff", "truncate")]
    assert "SECRET" not in text_of(feed.output)
    assert held(altered(feed, "UNSET hash_columns, hash_key"), "staff")[0]["email"] == "ann@a"


def test_a_table_that_is_dropped_and_added_keeps_its_rules(shop):
    feed = Feed(shop, "orders WHERE (store = 1), staff (id, name)")
    altered(feed, "DROP staff ADD staff WITH initial_scan")
    altered(feed, "DROP staff ADD people WITH initial_scan", "ALTER TABLE staff RENAME TO people")
    shop.db.sql("INSERT INTO people VALUES (3, 'cy', NULL, 'SECRET')")
    assert held(feed, "people")[2] == {"id": 3, "name": "cy"}
    assert "SECRET" not in text_of(feed.output)


def test_a_list_outlives_its_target_until_it_is_replaced(shop):
    feed = altered(Feed(shop, "orders (id), staff (id, name)"), "DROP staff")
    altered(feed, "ADD staff WITH initial_scan")
    assert held(feed, "staff")[0] == {"id": 1, "name": "ann"}
    altered(feed, "SET TABLE staff (id, email)")
    assert held(feed, "staff")[0] == {"id": 1, "email": "ann@a"}
    assert "SECRET" not in text_of(feed.output)


@pytest.fixture
def pg_shop(db15, own_store):
    db15.sql(SHOP)
    server = own_store(db15.uri)
    server.db = db15
    return server


def test_an_added_tables_rules_are_not_those_of_its_namesake_in_another_schema(pg_shop):
    pg_shop.db.sql(
        "CREATE SCHEMA hr; CREATE TABLE hr.staff (id int PRIMARY KEY, name text)",
        "INSERT INTO hr.staff VALUES (7, 'SECRET')",
    )
    feed = Feed(pg_shop, "hr.staff (id)", "full_table_name")
    altered(feed, "ADD staff (id, name) WITH initial_scan")
    altered(feed, "RESCAN hr.staff")
    feed.settle()
    assert {"id": 1, "name": "ann"} in [value["after"] for value in feed.output.values()]
    assert "SECRET" not in text_of(feed.output)
    assert re.search(r"hr\.staff \(id\), .*public\.staff \(id, name\)", feed.row()["description"])


def test_a_former_partition_keeps_its_list_when_its_table_is_dropped_from_the_feed(pg_shop):
    pg_shop.db.sql(
        "CREATE TABLE log (k int PRIMARY KEY, a text, b text) PARTITION BY RANGE (k)",
        "CREATE TABLE old1 PARTITION OF log FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE old2 PARTITION OF log FOR VALUES FROM (10) TO (20)",
        "INSERT INTO log VALUES (1, 'open', 'SECRET'), (11, 'open', 'SECRET')",
    )
    feed = altered(Feed(pg_shop, "log (k), old*", "on_drop=ignore"), "SET TABLE log (k, a)")
    pg_shop.db.sql("ALTER TABLE log DETACH PARTITION old1")
    wait_until(lambda: held(feed, "old1") == [{"k": 1, "a": "open"}], "the table to join")
    altered(feed, "DROP log")
    pg_shop.db.sql("INSERT INTO old1 VALUES (2, 'open', 'SECRET')")
    assert held(feed, "old1")[1] == {"k": 2, "a": "open"}


def test_a_patterns_filter_is_replaced_and_a_skipped_table_joins(shop):
    feed = altered(Feed(shop, "* WHERE (store = 1)"), "SET TABLE * (id) WHERE (id = 2)")
    wait_until(lambda: held(feed, "staff") == [{"id": 2}], "the table to join")
    assert held(feed, "orders") == [{"id": 2}]
    assert altered(feed, "SET TABLE orders WHERE (id > 1)").keys("orders") == [2, 3]


def test_a_table_that_is_held_back_starts_over_with_a_rule_that_fits(shop):
    feed = Feed(shop, "orders WHERE (store = 1)")
    feed.settle()
    shop.db.sql("ALTER TABLE orders DROP store", "DELETE FROM orders WHERE id = 1")
    feed.wait(running_status="does not fit")
    feed.do("PAUSE").alter("SET TABLE orders WHERE (item <> 'SECRET')")
    assert held(feed.do("RESUME"), "orders") == [{"id": 2, "item": "ink"}]


def test_a_view_after_a_filter_of_events_starts_over_and_the_reverse_sends_nothing(shop):
    feed = Feed(shop, "orders WHERE (store = 1)", "filter=events")
    shop.db.sql("DELETE FROM orders WHERE id = 1")
    assert altered(feed, "UNSET filter").keys("orders") == [2]
    story = feed.story()
    assert altered(feed, "SET filter=events").story() == story


def test_a_query_is_replaced_after_its_column_is_dropped(shop):
    """Case D8."""
    feed = query_feed(shop, "SELECT id, name, email FROM staff WHERE id < 4")
    feed.settle()
    shop.db.sql("ALTER TABLE staff DROP email", "INSERT INTO staff VALUES (3, 'cy'), (4, 'di')")
    assert "ALTER CHANGEFEED id AS SELECT" in feed.wait(status="failed")["error"]
    feed.alter("AS SELECT upper(name) AS name FROM staff WHERE id > 1")
    assert held(feed.do("RESUME"), "staff") == [{"name": name} for name in ["BOB", "CY", "DI"]]
    assert notices(feed) == []
    changes = "UPDATE staff SET name = NULL", "ALTER TABLE staff ADD n int DEFAULT 5"
    assert held(altered(feed, "AS SELECT n FROM staff", *changes), "staff") == [{"n": 5}] * 4


@pytest.mark.parametrize(
    ("clauses", "cause"),
    [
        ("SET TABLE staff (id, nme)", 'did you mean "name"'),
        ("SET TABLE orders (id)", "does not name one of the feed's tables"),
        ("SET TABLE s* (id)", "the feed has no target s*"),
        ("SET exclude_columns='staff.password, *.ssn'", "*.ssn in exclude_columns matches no"),
        ("SET exclude_columns='staff.id'", "is in the table's key"),
        ("ADD orders WHERE (shop = 1)", "does not fit orders"),
        ("AS SELECT id FROM staff", "cannot be given a query"),
        ("RESCAN staff WHERE password::int = 1", "cannot read password"),
    ],
)
def test_a_change_that_cannot_hold_is_refused_and_changes_nothing(shop, clauses, cause):
    feed = Feed(shop, "staff", EXCLUDED)
    story = feed.story()
    before = feed.do("PAUSE").row()["description"]
    assert cause in refusal(shop, f"ALTER CHANGEFEED {feed.id} {clauses}")
    assert (feed.do("RESUME").story(), feed.row()["description"]) == (story, before)


@pytest.mark.sanitized
def test_a_mirrors_tables_follow_each_change_of_the_rules(shop, target):
    job = shop.value(
        f"CREATE CHANGEFEED FOR staff, orders INTO '{target.uri}' WITH resolved='20ms'"
    )

    def rows(table):
        now = shop.db.now()
        query = "SELECT resolved FROM tidemark_mirror"
        wait_until(lambda: (target.value(query) or 0) >= now, "the mirror")
        return sorted(target.table(table, "id").values(), key=lambda row: str(row.get("name", row)))

    def alter(clauses):
        shop.sql(f"PAUSE JOB {job}")
        shop.db.sql("UPDATE staff SET email = email")
        shop.sql(f"ALTER CHANGEFEED {job} {clauses}", f"RESUME JOB {job}")

    assert len(rows("orders")) == 3
    alter(f"SET {EXCLUDED} SET TABLE orders (id, store) WHERE (store = 2)")
    assert rows("orders") == [{"id": 3, "store": 2}]
    assert rows("staff")[0] == {"id": 1, "name": "ann", "email": "ann@a"}
    alter(f"SET hash_columns='staff.id', {HASH_KEY}")
    assert [row["id"] for row in rows("staff")] == [hashed(1), hashed(2)]
    shop.crash_and_restart()
    alter("UNSET hash_columns, hash_key, exclude_columns")
    assert rows("staff")[0] == {"id": 1, "name": "ann", "email": "ann@a", "password": "SECRET"}

    target.sql("INSERT INTO orders VALUES (1, 1), (9, 2)")
    shop.sql(f"ALTER CHANGEFEED {job} RESCAN orders")
    wait_until(lambda: rows("orders") == [{"id": 3, "store": 2}], "the rescan")
