"""The nemesis's faults that aim at a shared capture and its change log."""

import contextlib
import itertools
import os
import signal

import psycopg

from captures import captures, in_time, insert_noise, segments
from outputs import FileOutput
from rig import wait_until
from rig.postgres import Postgres
from validator import first_deliveries

STANDBY = {"hot_standby_feedback": "on", "wal_receiver_status_interval": "1s"}


class CaptureFaults:
    """Visitors are feeds of the bank that come and go. Each must agree with one that stays."""

    def __init__(self, nemesis):
        self.nemesis, self.dice = nemesis, nemesis.dice
        self.server, self.db = nemesis.server, nemesis.db
        self.state = nemesis.disk.inside / "state"
        self.visitors, self.outputs, self.names = [], [], itertools.count()
        self.db.sql("CREATE SCHEMA other; CREATE TABLE other.noise (k int PRIMARY KEY, v text)")
        self.server.sql("CREATE CHANGEFEED FOR other.noise INTO 'null://' WITH resolved='200ms'")
        self.noise = 0

    def quick_faults(self):
        return [self.tear_segment, self.remove_segment, self.crash_unconfirmed, self.come_or_go]

    def slow_faults(self):
        return [self.fill_log, *([self.fail_over] if self.db.server.version >= 17 else [])]

    def _damage(self, choose, change):
        self.server.stop(signal.SIGKILL)
        if paths := segments(self.state, self.dice.choice(["changes", "changes", "values"])):
            change(choose(paths))
        self.server.start()

    def tear_segment(self):
        def tear(path):
            os.truncate(path, self.dice.randrange(path.stat().st_size + 1))

        self._damage(max, tear)

    def remove_segment(self):
        self._damage(self.dice.choice, os.unlink)

    def crash_unconfirmed(self):
        """The log syncs on, while the server takes no confirmation."""
        readers = "SELECT active_pid FROM pg_replication_slots WHERE active AND plugin <> ''"
        pids = [pid for (pid,) in self.db.sql(readers)]
        self._signal(pids, signal.SIGSTOP)
        self.nemesis.linger(1)
        self.server.stop(signal.SIGKILL)
        self._signal(pids, signal.SIGTERM)
        self._signal(pids, signal.SIGCONT)
        self.server.start()

    @staticmethod
    def _signal(pids, number):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _await_present(self, job):
        now = self.db.now()

        def is_there():
            row = self.server.job(job)
            assert row["status"] != "failed", row["error"]
            return (row["high_water_timestamp"] or 0) >= now

        wait_until(is_there, f"job {job} to catch up", 120)

    def _come(self, may_replay):
        """A refusal is tried again: the last fault may linger, or have cost the log its history."""

        def create():
            name = f"visit{next(self.names)}"
            cursor = ", cursor='-2s'" if may_replay and self.dice.randrange(2) else ""
            into = f"INTO 'nodelocal://1/{name}' WITH updated, resolved='200ms'{cursor}"
            with contextlib.suppress(psycopg.DatabaseError):
                job = self.server.value(f"CREATE CHANGEFEED FOR checking, savings {into}")
                self.outputs.append(FileOutput(self.state / "files" / name))
                return job

        self.visitors.append(wait_until(create, "a new feed"))
        # Until then, a replay depends on segments that the next fault may remove.
        self._await_present(self.visitors[-1])
        return self.visitors[-1]

    def _go(self):
        job = self.visitors.pop(0)
        assert self.server.job(job)["status"] != "failed", self.server.job(job)["error"]
        self.server.sql(f"CANCEL JOB {job}")

    def come_or_go(self):
        self._go() if len(self.visitors) > self.dice.randrange(3) else self._come(True)

    def fill_log(self):
        job = self._come(False)
        slot = self.server.job(job)["slot_name"]
        self.server.sql(f"PAUSE JOB {job}")

        def is_moved():
            self.noise += len(insert_noise(self.db, "other.noise", 2, self.noise + 1))
            return self.server.job(job)["slot_name"] != slot

        wait_until(is_moved, "the job to be moved", 120)
        self.dice.choice([self.nemesis.kill, self.nemesis.cut])()
        self.server.sql(f"RESUME JOB {job}")
        self._await_present(job)

    def fail_over(self):
        db, primary = self.db, self.db.server
        standby = Postgres(primary.version, copy_of=primary, **{**primary.settings, **STANDBY})
        standby.settings["port"], standby.wrapper = standby.port, primary.wrapper
        self.nemesis.enter_context(standby)
        db.sql("ALTER SYSTEM SET synchronized_standby_slots = standby", "SELECT pg_reload_conf()")
        synced = "SELECT count(*) FROM pg_replication_slots WHERE NOT temporary"

        def is_ready():
            db.sql("SELECT pg_log_standby_snapshot()")
            return copy.execute(synced).fetchone()[0] == len(captures(self.server))

        with standby.connect() as copy:
            copy.execute("ALTER SYSTEM SET sync_replication_slots = on")
            copy.execute("SELECT pg_reload_conf()")
            wait_until(is_ready, "the standby to keep the slots", 120)
        # Two rounds, so that each feed has saved that the standby holds the stream back.
        for job in [*self.nemesis.jobs, *self.visitors] * 2:
            self._await_present(job)
        primary.stop("immediate")
        standby.promote()
        db.server, db.uri = standby, standby.uri(db.name)
        self.nemesis.proxies[0].target_port = standby.port

    def check(self):
        def changes(output):
            return in_time(
                row for row in first_deliveries(output.partitions()[0]) if hasattr(row, "key")
            )

        for job in self.visitors:
            self._await_present(job)
        stayed = [
            row for row in changes(self.nemesis.files) if row.topic in self.nemesis.bank_tables
        ]
        for output in self.outputs:
            rows, end = changes(output), output.resolved()
            known = {row.updated for row in stayed}
            # A visitor's scan has rows of its own, and stands for the changes just after its start.
            own = [row for row in rows if row.updated in known and row.updated > rows[0].updated]
            start = own[0].updated if own else end
            between = [row for row in stayed if start <= row.updated <= end]
            assert [row for row in own if row.updated <= end] == (between if own else [])
