"""Input past a limit is refused at once, and the largest that is allowed fits in little memory."""

import subprocess

import pytest

from rig import PROGRAM

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
TO_KAFKA = "FOR t INTO 'kafka://127.0.0.1:1' WITH"
MEMORY = 256 * 2**20


def capped(*arguments, cpu_seconds, **how):
    """The kernel ends it past its CPU time, and refuses it memory past 256MB."""
    command = ["prlimit", f"--data={MEMORY}", f"--cpu={cpu_seconds}", PROGRAM, *arguments]
    return subprocess.Popen(command, **how)


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("AS SELECT " + "(" * 30_000 + "k" + ")" * 30_000 + " FROM t", "1000"),
        ("AS SELECT k" + " + k" * 20_000 + " FROM t", "1000"),
        ("AS SELECT " + ", ".join(f"k AS c{n}" for n in range(1665)) + " FROM t", "1664"),
        (f"{TO_KAFKA} extra_headers='" + "[" * 100_000 + "'", "object"),
        (f"{TO_KAFKA} kafka_sink_config='" + '{"Flush":' * 10_000 + "'", "JSON"),
        ("FOR t WITH resolved='" + "9" * 100_000 + "s'", "duration"),
        ("FOR t WITH " + "x" * 100_000, "unknown option"),
        ("FOR " + "t, " * 30_000 + "t", "twice"),
    ],
    ids=["brackets", "operators", "outputs", "headers", "config", "number", "word", "targets"],
)  # fmt: skip
def test_a_statement_past_a_limit_is_refused(db15, tmp_path, rest, words):
    db15.sql(TABLE)
    arguments = ["run", db15.uri, f"CREATE CHANGEFEED {rest}"]
    feed = capped(*arguments, cpu_seconds=5, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    log = feed.communicate()[1]
    assert feed.returncode == 2, log[:1000]
    assert words in log
    assert len(log) < 1000
    assert db15.is_untouched()


@pytest.mark.parametrize("version", [15])
def test_a_transaction_of_a_gigabyte_passes_in_256_megabytes(own_db, tmp_path):
    db = own_db(max_wal_size="4GB")
    db.sql(TABLE)
    rows = "INSERT INTO t SELECT i, repeat('m', 500) FROM generate_series({}, {}) i"
    statement = "CREATE CHANGEFEED FOR t WITH resolved='100ms'"
    feed = capped("run", db.uri, statement, cpu_seconds=200, cwd=tmp_path, stdout=subprocess.PIPE)
    try:
        assert b"resolved" in feed.stdout.readline()
        db.sql(
            f"BEGIN; {rows.format(-2_000_000, -1)}; ROLLBACK",
            rows.format(1, 2_000_000),
            "INSERT INTO t VALUES (0)",
        )
        lines = (line for line in feed.stdout if line.startswith(b'{"after"'))
        for key in [*range(1, 2_000_001), 0]:
            assert next(lines).startswith(b'{"after": {"k": %d,' % key)
    finally:
        feed.kill()
        feed.communicate()
