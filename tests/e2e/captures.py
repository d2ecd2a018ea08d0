"""What the tests of captures and their change logs share."""

from psycopg.rows import dict_row

from rig import wait_until

TABLES = "; ".join(f"CREATE TABLE {name} (k int PRIMARY KEY, v text)" for name in "tuw")


def captures(server):
    with server.connect() as connection:
        return connection.cursor(row_factory=dict_row).execute("SHOW CAPTURES").fetchall()


def in_time(rows):
    """Files keep the order within a table alone."""
    return sorted(rows, key=lambda row: (row.updated, row.topic))


def segments(state, log="changes"):
    return sorted(state.glob(f"log/*/{log}/*.log"))


def insert_noise(db, table, megabytes, first=1):
    """Rows of a kilobyte that compress to a half, a hundred in each transaction."""
    noise = "(SELECT string_agg(md5(i || '/' || n), '') FROM generate_series(1, 32) n)"
    rows = range(first, first + megabytes * 1000)
    insert = f"INSERT INTO {table} SELECT i, {noise} FROM generate_series(%d, %d) i"
    db.sql(*(insert % (start, start + 99) for start in rows[::100]))
    return list(rows)


def write_wal(db, megabytes):
    """Moves the server's log on, with nothing for a feed."""
    message = "SELECT pg_logical_emit_message(true, 'other', repeat('x', 1 << 20))"
    db.sql(*[message] * megabytes)


def slot_lag(db, slot=None):
    return db.value(
        f"""SELECT max(pg_current_wal_lsn() - confirmed_flush_lsn) FROM pg_replication_slots
        WHERE database = current_database() AND slot_name LIKE '{slot or "%"}'"""
    )


def await_slot_past_now(db, slot=None):
    now = db.value("SELECT pg_current_wal_lsn()")
    behind = f"""SELECT FROM pg_replication_slots WHERE database = current_database()
        AND slot_name LIKE '{slot or "%"}' AND confirmed_flush_lsn < '{now}'"""
    wait_until(lambda: not db.sql(behind), "the slot to be confirmed")


def published(db):
    return sorted(name for (name,) in db.sql("SELECT tablename FROM pg_publication_tables"))


def flip_byte(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0xFF]))
