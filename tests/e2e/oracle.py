"""Runs the same SQL on the store and on PostgreSQL, and compares the bytes that come back."""

from typing import NamedTuple

from psycopg.pq import DiagnosticField, ExecStatus

TEXT, BINARY = 0, 1


class Answer(NamedTuple):
    error: str | None = None  # The class of the SQLSTATE.
    tag: str | None = None
    columns: tuple = ()  # Names and types.
    rows: tuple = ()


def ask(connection, query, *parameters, form=TEXT):
    """Each parameter is a type's OID, a form and bytes. `form` is that of the results."""
    types, forms, values = zip(*parameters, strict=True) if parameters else ((), (), ())
    result = connection.pgconn.exec_params(query.encode(), values, types, forms, form)
    if result.status == ExecStatus.FATAL_ERROR:
        state = result.error_field(DiagnosticField.SQLSTATE)
        assert state, f"the connection was lost in {query[:300]}"
        return Answer(error=state.decode()[:2])
    places = range(result.nfields)
    return Answer(
        tag=result.command_status.decode(),
        columns=tuple((result.fname(at), result.ftype(at)) for at in places),
        rows=tuple(
            tuple(result.get_value(row, at) for at in places) for row in range(result.ntuples)
        ),
    )


def quote(text):
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


class Oracle:
    """It gathers the differences, and fails with all of them when it is left."""

    def __init__(self, store, db):
        self.store, self.postgres = store.connect(), db.connect()
        self.postgres.execute("SET TimeZone = 'UTC'")
        self.differences = []
        self.successes = 0

    def __enter__(self):
        return self

    def __exit__(self, kind, *error):
        self.store.close()
        self.postgres.close()
        if kind is None:
            assert not self.differences, "\n".join(self.differences[:100])
            assert self.successes, "everything failed on both sides"

    def setup(self, *statements):
        for statement in statements:
            self.store.execute(statement.encode())
            self.postgres.execute(statement.encode())

    def check(self, query, *parameters, form=TEXT, ordered=True):
        """Returns PostgreSQL's answer."""
        got, wanted = (
            ask(side, query, *parameters, form=form) for side in (self.store, self.postgres)
        )
        if not ordered:
            got, wanted = (
                one._replace(rows=tuple(sorted(one.rows, key=repr))) for one in (got, wanted)
            )
        self.successes += wanted.error is None
        # SQL leaves open whether the operands of IN after a match are computed.
        if wanted.error is None and got.error in ("0A", "22") and " IN ((" in query:
            return wanted
        for field, ours, theirs in zip(Answer._fields, got, wanted, strict=True):
            if ours != theirs:
                self.differences.append(
                    f"{query} {parameters or ''}\n    {field}: {ours!s:.300}, not {theirs!s:.300}"
                )
                break
        return wanted
