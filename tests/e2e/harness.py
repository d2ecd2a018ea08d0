"""Drives the real program, and a database for it."""

import itertools
import json
import re
import signal
import subprocess
import uuid
from decimal import Decimal

from psycopg.pq import ExecStatus

from rig import PROGRAM, environment, wait_until


def parse(text):
    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    return json.loads(text, parse_float=Decimal, parse_constant=refuse)


def resolved_of(value):
    text = value.get("resolved") or value.get("__crdb__", {}).get("resolved")
    return text and Decimal(text)


class Database:
    def __init__(self, server, options=""):
        self.server = server
        self.name = f"db_{uuid.uuid4().hex[:12]}"
        with server.connect() as admin:
            admin.execute(f"CREATE DATABASE {self.name} {options}")
        self.uri = server.uri(self.name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self.server.connect() as admin:
            admin.execute(f"ALTER DATABASE {self.name} ALLOW_CONNECTIONS false")
            # A session that was starting meanwhile shows up late, so each look ends what it finds.
            end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
            wait_until(lambda: not admin.execute(end, [self.name]).fetchall(), "sessions to end")
            admin.execute(f"DROP DATABASE {self.name} WITH (FORCE)")

    def connect(self):
        return self.server.connect(self.name)

    def sql(self, *statements):
        """Runs each statement as its own transaction, and returns the last one's rows."""
        with self.connect() as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.pgresult.status == ExecStatus.TUPLES_OK else None

    def value(self, query):
        return self.sql(query)[0][0]

    def now(self):
        return self.value("SELECT extract(epoch FROM clock_timestamp()) * 1000000000")

    def table(self, name, key):
        """The table as a feed's consumer should hold it."""
        rows = self.sql(f"SELECT {key}, to_jsonb(whole)::text FROM {name} whole")
        return {row[:-1]: parse(row[-1]) for row in rows}

    def add_role(self, attributes, password="secret"):
        """Returns the new role's name, and a URI for it."""
        name = f"role_{uuid.uuid4().hex[:12]}"
        self.sql(f"CREATE ROLE {name} LOGIN PASSWORD '{password}' {attributes}")
        return name, self.server.uri(self.name, f"{name}:{password}")

    def slots(self):
        query = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
        return [row[0] for row in self.sql(query)]

    def publications(self):
        return [row[0] for row in self.sql("SELECT pubname FROM pg_publication")]

    def is_untouched(self):
        return not self.slots() and not self.publications()

    def wait_for_idle_slots(self):
        query = "SELECT FROM pg_replication_slots WHERE active AND database = current_database()"
        wait_until(lambda: not self.sql(query), "the slots to be released")


class Process:
    def __init__(self, command, directory, name, env=None, stdout=None):
        self._stdout, self._stderr = directory / f"{name}.out", directory / f"{name}.err"
        with self._stdout.open("wb") as out, self._stderr.open("wb") as err:
            self.popen = subprocess.Popen(
                command,
                stdout=stdout or out,
                stderr=err,
                cwd=directory,
                env=environment(env),
            )

    @property
    def output(self):
        return self._stdout.read_text()

    @property
    def log(self):
        return self._stderr.read_text()

    def lines(self):
        return [line.decode() for line in self._stdout.read_bytes().split(b"\n")[:-1]]

    def rows(self):
        return [value for value in map(parse, self.lines()) if not resolved_of(value)]

    def wait_until(self, condition, what):
        def holds():
            ended = self.popen.poll() is not None
            value = condition()
            assert value or not ended, f"ended before {what}"
            return value

        return wait_until(holds, what)

    def wait_for_log(self, text):
        self.wait_until(lambda: text in self.log, f"the log to say {text!r}")
        return self

    def started(self):
        self.wait_until(lambda: re.search("(started|resuming) feed", self.log), "the start")
        return self

    def wait_for_rows(self, count):
        self.wait_until(lambda: len(self.rows()) >= count, f"{count} rows")
        return self.rows()

    def catch_up(self, db):
        """Waits for a resolved timestamp that covers every commit so far; returns the rows."""
        now = db.now()

        def is_past():
            return any((resolved_of(parse(line)) or 0) >= now for line in self.lines()[-3:])

        self.wait_until(is_past, "a resolved timestamp")
        return self.rows()

    def wait(self):
        return self.popen.wait(60)

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.wait()

    def kill(self):
        assert self.stop(signal.SIGKILL) == -signal.SIGKILL, "it had already ended"


class Tidemark:
    def __init__(self, directory):
        self.directory = directory
        self.program = PROGRAM
        self.state = directory / "tidemark-data"
        self.files = directory / "files"
        self._processes = []
        self._numbers = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self._processes:
            process.popen.kill()
            process.wait()
            print(f"--- {process.popen.args[1:]}\n{process.log}")

    def start(self, *arguments, **how):
        if arguments[:1] == ("serve",):
            how["env"] = {"TIDEMARK_HTTP": "127.0.0.1:0", **how.get("env", {})}
        name = f"run{next(self._numbers)}"
        process = Process([self.program, *arguments], self.directory, name, **how)
        self._processes.append(process)
        return process

    def call(self, *arguments, status=0, **how):
        process = self.start(*arguments, **how)
        assert process.wait() == status
        return process

    def feed(self, db, targets, options="", *flags):
        """A durable feed to stdout with quick resolved timestamps, once it has started."""
        options = f"updated, resolved='20ms'{options and ', '}{options}"
        statement = f"CREATE CHANGEFEED FOR {targets} WITH {options}"
        return self.start("run", db.uri, statement, *flags).started()

    def scan(self, db, *targets):
        return self.call("tail", db.uri, *targets, "--with", "initial_scan=only").rows()

    def record(self, name="feed"):
        """The saved state, or nothing."""
        path = self.state / name
        return json.loads(path.read_text().split("\n", 1)[1]) if path.exists() else None

    def scan_places(self):
        """How far the saved state has each scan beside the stream."""
        state = self.record()["checkpoint"]["source_state"]
        return [place for name, place in state.items() if name.startswith("0/scan/")]


def afters(rows):
    return [row["after"] for row in rows]


def replay(rows):
    table = {tuple(row["key"]): row["after"] for row in rows}
    return {key: after for key, after in table.items() if after is not None}
