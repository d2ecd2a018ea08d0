"""Random DDL among writes and kill -9. A replay must equal the tables, and so must a mirror."""

import os
import random

import pytest

from jobs import Feed
from migrations import NAMES, Migrator, in_order, rows_of
from rig import wait_until
from validator import first_deliveries, replay

SEEDS = range(1, int(os.environ.get("TIDEMARK_SEEDS", "3")))


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.sanitized), *SEEDS])
def test_a_replay_and_a_mirror_equal_the_tables(serve, target, seed):
    dice = random.Random(seed)
    server = serve()
    db = server.db
    migrator = Migrator(dice, server.has_slots)
    db.sql(migrator.step())
    # Without the option, a consumer's older rows would keep a renamed column's old name.
    targets = dice.choice(["t*", "SCHEMA public"])
    files = Feed(server, targets, "schema_change_events='column_changes'")
    files.compares_repeats = False  # A large value that is fetched may be newer in a repeat.
    mirror = server.value(
        f"CREATE CHANGEFEED FOR {targets} INTO '{target.uri}' WITH resolved='20ms'"
    )

    def check():
        files.catch_up()
        now = db.now()

        def is_mirrored():
            assert server.job(mirror)["status"] == "running", server.job(mirror)["error"]
            return (target.value("SELECT resolved FROM tidemark_mirror") or 0) >= now

        wait_until(is_mirrored, "the mirror")
        (events,) = files.output.partitions()
        # One consumer lets the last message win, and the other skips repeats.
        copies = [replay(events), replay(first_deliveries(events, compares_repeats=False))]
        for name in NAMES:
            rows = rows_of(db, name) if name in migrator.tables else []
            for copy in copies:
                assert in_order(copy[name].values()) == rows, name
            if name in migrator.tables:
                assert rows_of(target, name) == rows, name

    for _ in range(4):
        is_behind = dice.random() < 0.4
        if is_behind:
            server.sql(f"PAUSE JOB {files.id}", f"PAUSE JOB {mirror}")
        for _ in range(40):
            db.sql(migrator.step() or "SELECT 1")
            if dice.random() < 0.06:
                server.crash_and_restart()
        if is_behind:
            server.sql(f"RESUME JOB {files.id}", f"RESUME JOB {mirror}")
        check()
