"""COPY takes files as people save them, or says what to change."""

from datetime import date
from decimal import Decimal

import psycopg
import pytest

from oracle import Oracle
from samples import table_of_samples

HEADER = "id,name,unit_price,sold\n"
LINES = '1,Åse,12.50,2026-01-02\n2,"a ""b"", c",,\n'
ROWS = [(1, "Åse", Decimal("12.50"), date(2026, 1, 2)), (2, 'a "b", c', None, None)]
CSV = "WITH (FORMAT csv, HEADER)"


class Loader:
    def __init__(self, connection):
        self.connection = connection
        self.notices = []
        connection.add_notice_handler(lambda notice: self.notices.append(notice.message_primary))
        connection.execute("""
            CREATE TABLE t (id int PRIMARY KEY, name text, unit_price numeric(6,2), sold date);
            CREATE TABLE words (code text PRIMARY KEY, name text)""")

    def __call__(self, data, how=CSV, table="t"):
        """Sends a byte at a time, so that every state of the reader meets a message's end."""
        self.notices.clear()
        self.connection.execute("TRUNCATE t, words")
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN {how}") as copy:
            for byte in data.encode() if isinstance(data, str) else data:
                copy.write(bytes([byte]))
        return self.connection.execute(f"TABLE {table.split()[0]}").fetchall()


@pytest.fixture
def load(store):
    with store.connect() as connection:
        yield Loader(connection)


def test_ways_to_save_the_same_rows(load):
    text = HEADER + LINES
    for data, how in [
        (text, CSV),
        (text.rstrip(), "CSV HEADER"),
        (LINES + "\\.\n", "CSV"),
        ("\ufeff" + text.replace("\n", "\r\n"), "(FORMAT csv, HEADER match)"),
        (text.replace("\n", "\r"), CSV),
        ("\n" + text.replace("\n", ",,\n,,,\n\n"), CSV),
        ("ID,Name,Unit Price,Sold\n" + LINES, CSV),
        ("Nr,Navn,Pris,Solgt\n" + LINES, CSV),
        ('name,id,sold,unit_price\nÅse,1,2026/1/2,12.5\n"a ""b"", c",2,,\n', CSV),
        ('id, name, unit_price, sold\n1, Åse, 12.50, 2026-01-02\n2, "a ""b"", c", , \n', CSV),
        ('"1","Åse","12.50","2026-01-02"\n"2","a ""b"", c","",""\n', "CSV"),
        ('1;Åse;12.50;2026-01-02\n2;a "b", c;NA;NA\n', "CSV DELIMITER ';' NULL 'NA'"),
        (LINES.replace('""', '\\"'), "CSV ESCAPE '\\'"),
        ('1\t\\303\\x85se\t12.50\t2026-01-02\n2\ta "b", c\t\\N\t\\N\n', ""),
        (text.encode("cp1252"), "CSV HEADER ENCODING 'WIN1252'"),
        (text.encode("utf-16"), "CSV HEADER ENCODING 'UTF-16'"),
    ]:
        assert load(data, how) == ROWS, data


def test_text_is_kept_as_it_is(load):
    data = 'code,name\na, b \nc,""\nd,\ne,"two\r\nlines"\n'
    assert load(data, table="words") == [
        ("a", " b "),
        ("c", ""),
        ("d", None),
        ("e", "two\r\nlines"),
    ]
    assert not load.notices


def test_what_may_be_a_misreading_gets_a_notice(load):
    assert load("code,name\na,b\n", "CSV", "words") == [("a", "b"), ("code", "name")]
    assert load.notices == [
        "line 1 looks like a header, and was loaded as a row; the option HEADER skips one"
    ]
    assert load('"code","name"\n"a",""\n"b",""\n', table="words") == [("a", ""), ("b", "")]
    assert load.notices == ['line 2: "" is an empty string; for a null, leave out the quotes']


def test_a_refusal_names_the_line_and_the_remedy(load):
    for data, table, words in [
        ("Report,\ncode,name\na,b\n", "words", "line 2.*remove the lines above it"),
        ("Report\n" + HEADER + LINES, "t", "line 1.*such as a title"),
        ("id;name;unit_price;sold\n", "t", "DELIMITER ';'"),
        ("id\tname\tunit_price\tsold\n", "t", r"DELIMITER E'\\t'"),
        ("id,name,colour,unit_price,sold\n", "t", 'remove the column "colour"'),
        ("Name,ID\n", "t", r'the file has: \("name", "id"\)'),
        ("name,nr,price,date\n", "t", '"name" where the column "id" belongs'),
        (HEADER + "1,a,1,01/02/2026\n", "t", "line 2: column sold.*01/02/2026.*year first"),
        (HEADER + '1,a,"1,234",\n', "t", "line 2: column unit_price.*no separators"),
        (HEADER + "1,a,N/A,\n", "t", "N/A.*the option NULL"),
        (HEADER + LINES + "Total,,12.50,\n", "t", "line 4.*no row, remove it"),
        (HEADER + "1,a,b,1,2026-01-02\n", "t", "5 fields, for 4 columns.*quote each"),
        (HEADER + '1,"a\nb",,\n1,c,,\n', "t", "line 4.*duplicate key"),
        (HEADER + LINES + '3,"a,,\n4,b,,\n', "t", "line 4.*not closed"),
        (HEADER + "1,a\0,,\n", "t", "line 2.*zero byte"),
        ((HEADER + LINES).encode("cp1252"), "t", "line 2.*WIN1252"),
        (HEADER.encode("utf-16"), "t", "UTF-16"),
    ]:
        with pytest.raises(psycopg.Error, match=f"(?s){words}"):
            load(data, table=table)
        assert not load.connection.execute(f"TABLE {table}").fetchall()
    with pytest.raises(psycopg.Error, match="add the option HEADER"):
        load(HEADER + LINES, "CSV")


def test_listed_columns_leave_the_rest_to_their_defaults(load):
    load.connection.execute("ALTER TABLE words ADD n int DEFAULT 7")
    assert load("b,a\n", "CSV", "words (name, code)") == [("a", "b", 7)]


@pytest.mark.parametrize("how", ["", "CSV HEADER", "CSV DELIMITER ' ' QUOTE '''' NULL 'NULL'"])
def test_it_writes_and_reads_what_postgresql_writes(store, db15, how):
    def copy_out(connection):
        with connection.cursor().copy(f"COPY (TABLE t ORDER BY id) TO STDOUT {how}") as copy:
            return b"".join(copy)

    create, insert = table_of_samples()
    with Oracle(store, db15) as oracle:
        oracle.setup(create)
        oracle.postgres.execute(insert)
        data = copy_out(oracle.postgres)
        with oracle.store.cursor().copy(f"COPY t FROM STDIN {how}") as copy:
            copy.write(data)
        assert oracle.check("TABLE t ORDER BY id").rows
        assert copy_out(oracle.store) == data
