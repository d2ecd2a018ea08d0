"""What the tests of column lists, filters and masks share."""

import hashlib
import hmac

from jobs import Feed
from validator import replay

KEY = "a key of the tests"
HASH_KEY = f"hash_key='{KEY}'"
SHOP = """
    CREATE TABLE staff (id int PRIMARY KEY, name text, email text, password text);
    CREATE TABLE orders (id int PRIMARY KEY, store int, item text);
    INSERT INTO staff VALUES (1, 'ann', 'ann@a', 'SECRET'), (2, 'bob', NULL, 'SECRET');
    INSERT INTO orders VALUES (1, 1, 'pen'), (2, 1, 'ink'), (3, 2, 'SECRET')"""
EXCLUDED = "exclude_columns='staff.password'"


def hashed(text, key=KEY):
    return hmac.new(key.encode(), str(text).encode(), hashlib.sha256).hexdigest()


def log_old_rows(server, *tables):
    if server.has_slots:
        server.db.sql(*(f"ALTER TABLE {table} REPLICA IDENTITY FULL" for table in tables))


def open_shop(serve):
    server = serve()
    server.db.sql(SHOP)
    log_old_rows(server, "orders")
    return server


def query_feed(server, query, options=""):
    class QueryFeed(Feed):
        def statement(self, _targets, options):
            into = f"INTO '{self.output.uri}' WITH updated, resolved='20ms', envelope=wrapped"
            return f"CREATE CHANGEFEED {into}{options} AS {query}"

    return QueryFeed(server, options=options)


def held(feed, topic):
    """The rows that a consumer holds, once it has every commit so far."""
    feed.catch_up()
    rows = replay(feed.output.partitions()[0])[topic]
    return [rows[key] for key in sorted(rows)]


def text_of(output):
    return "".join(path.read_text() for path in output.paths())


def swap(table, one, other):
    renames = [(one, "swapped"), (other, one), ("swapped", other)]
    return [f"ALTER TABLE {table} RENAME {old} TO {new}" for old, new in renames]
