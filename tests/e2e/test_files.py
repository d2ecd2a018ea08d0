import datetime
import re
from decimal import Decimal

import pytest

from harness import parse
from outputs import DATA_FILE, FileOutput, catch_up
from validator import validate

TABLE = """CREATE TABLE t(k int PRIMARY KEY, s text);
    INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 20000) i"""


def stamp_of(timestamp):
    nanos, logical = f"{timestamp:f}".split(".")
    time = datetime.datetime.fromtimestamp(int(nanos[:-9]), datetime.UTC)
    return f"{time:%Y%m%d%H%M%S}{nanos[-9:]}{logical}"


@pytest.mark.parametrize(
    ("parameter", "directory"),
    [("daily", r"\d{4}-\d\d-\d\d"), ("hourly", r"\d{4}-\d\d-\d\d/\d\d"), ("flat", r"\.")],
)
def test_names_stamps_and_markers(db15, tidemark, parameter, directory):
    db15.sql(TABLE)
    output = FileOutput(tidemark.files, f"?partition_format={parameter}&file_size=64KB")
    statement = f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH updated, resolved='20ms'"
    feed = tidemark.start("run", db15.uri, statement)
    catch_up(feed, db15, output)
    db15.sql("DELETE FROM t WHERE k < 100")
    catch_up(feed, db15, output)
    assert feed.stop() == 0

    validate(output.partitions(), {"t": db15.table("t", "k")}, lambda row: 0, 0)
    sequence = []
    for path in output.paths():
        where = str(path.parent.relative_to(tidemark.files))
        assert re.fullmatch(directory, where)
        assert path.name.startswith(re.sub(r"\D", "", where))
        if path.suffix == ".RESOLVED":
            text = re.fullmatch(r'\{"resolved":"(\d+\.\d{10})"\}', path.read_text())[1]
            assert path.stem == stamp_of(Decimal(text))
            continue
        name = DATA_FILE.fullmatch(path.name)
        sequence.append(int(name["seq"], 16))
        assert path.stat().st_size < 65 * 1024
        for line in output.lines(path):
            assert name["stamp"] <= stamp_of(Decimal(parse(line)["updated"]))
    assert sequence == list(range(len(sequence)))
    assert len(sequence) > 30


@pytest.mark.parametrize(("codec", "suffix"), [("gzip", ".gz"), ("zstd", ".zst")])
def test_compression(db15, tidemark, codec, suffix):
    db15.sql(TABLE)
    output = FileOutput(tidemark.files)
    options = f"initial_scan='only', updated, resolved, compression={codec}"
    tidemark.call("run", db15.uri, f"CREATE CHANGEFEED FOR t INTO '{output.uri}' WITH {options}")
    validate(output.partitions(), {"t": db15.table("t", "k")}, lambda row: 0, 0)
    assert {path.suffix for path in output.data_files()} == {suffix}
    assert sum(path.stat().st_size for path in output.data_files()) < 1_000_000


def test_a_tables_name_stays_inside_the_directory(db15, tidemark):
    names = ["../../up", "é" * 31, "é" * 30 + "è"]
    for name in names:
        db15.sql(f'CREATE TABLE "{name}"(k int PRIMARY KEY); INSERT INTO "{name}" VALUES (1)')
    targets = ", ".join(f'"{name}"' for name in names)
    sink = f"nodelocal://1{tidemark.files}?topic_prefix=p_"
    tidemark.call(
        "run", db15.uri, f"CREATE CHANGEFEED FOR {targets} INTO '{sink}' WITH initial_scan_only"
    )
    topics = {
        DATA_FILE.fullmatch(path.name)["topic"] for path in FileOutput(tidemark.files).paths()
    }
    assert len(topics) == 3
    assert "p_.._u002f_.._u002f_up" in topics


def test_a_prefix_that_is_no_text_is_refused(db15, tidemark):
    statement = f"CREATE CHANGEFEED FOR t INTO 'nodelocal://1{tidemark.files}?topic_prefix=%e9'"
    assert "not valid UTF-8" in tidemark.call("run", db15.uri, statement, status=2).log
