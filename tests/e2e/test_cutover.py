"""schema=full, and the cutover that ends a migration."""

import signal
import subprocess
import sys
import threading

import pytest

from jobs import refusal
from mirrors import Mirror, assert_same_database
from rig import wait_until

SHOP = """
    CREATE SCHEMA "Sales"; CREATE EXTENSION citext; CREATE EXTENSION btree_gist;
    CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TYPE stage AS ENUM ('new', 'it''s'); CREATE TYPE span AS RANGE (subtype = float8);
    CREATE DOMAIN price AS numeric(8, 2) NOT NULL DEFAULT 1 CHECK (VALUE > 0);
    CREATE TYPE place AS (city text COLLATE "C", rent price);
    CREATE FUNCTION twice(int) RETURNS int IMMUTABLE SECURITY DEFINER RETURN $1 * 2;
    CREATE SEQUENCE ticket AS int START 5 INCREMENT 5 CYCLE;
    CREATE TABLE customers (id int GENERATED ALWAYS AS IDENTITY (START 100) PRIMARY KEY,
      mail citext UNIQUE, name text COLLATE loose, home place,
      twin int GENERATED ALWAYS AS (twice(id)) STORED, ticket int DEFAULT nextval('ticket'))
      WITH (fillfactor = 80);
    ALTER TABLE customers ALTER name SET STORAGE MAIN, ALTER name SET STATISTICS 5;
    CREATE TABLE "Sales"."Orders" (id bigserial, day date, customer int REFERENCES customers,
      stage stage NOT NULL DEFAULT 'new', total price, CONSTRAINT own_name PRIMARY KEY (id, day),
      UNIQUE (customer, day), CHECK (total < 999)) PARTITION BY RANGE (day);
    CREATE TABLE old PARTITION OF "Sales"."Orders" FOR VALUES FROM (MINVALUE) TO ('2026-01-01');
    CREATE TABLE new PARTITION OF "Sales"."Orders" DEFAULT PARTITION BY RANGE (day);
    CREATE INDEX by_stage ON "Sales"."Orders" (stage) WHERE total > 1;
    ALTER INDEX old_stage_idx RENAME TO renamed;
    CREATE TABLE rooms (id int NOT NULL, used span, EXCLUDE USING gist (id WITH =, used WITH &&));
    CREATE UNIQUE INDEX rooms_id ON rooms (id);
    ALTER TABLE rooms REPLICA IDENTITY USING INDEX rooms_id;
    CREATE TABLE notes (body text); ALTER TABLE notes REPLICA IDENTITY FULL;
    CREATE VIEW names WITH (security_barrier) AS SELECT id, mail FROM customers;
    CREATE MATERIALIZED VIEW counted AS SELECT count(*) AS n FROM names;
    CREATE UNIQUE INDEX ON counted (n); CREATE STATISTICS both_of ON id, ticket FROM customers;
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
      AS 'BEGIN INSERT INTO notes VALUES (NEW.mail); RETURN NULL; END';
    CREATE TRIGGER note AFTER INSERT ON customers FOR EACH ROW EXECUTE FUNCTION note();
    ALTER TABLE customers ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON customers FOR SELECT TO pg_monitor USING (mail = current_user::citext);
    GRANT SELECT, UPDATE (name) ON customers TO pg_monitor; GRANT USAGE ON SCHEMA "Sales" TO PUBLIC;
    ALTER TABLE customers OWNER TO pg_read_all_stats; GRANT CREATE ON SCHEMA public TO pg_monitor;
    COMMENT ON TABLE customers IS 'it''s'; COMMENT ON COLUMN customers.mail IS 'unique';
    INSERT INTO customers (mail, home) SELECT i || '@shop', ROW('Oslo', 2)::place
      FROM generate_series(1, 5000) i;
    INSERT INTO "Sales"."Orders" (day, customer) SELECT '2025-01-01', id FROM customers;
    INSERT INTO rooms VALUES (1, '[1,2)'); REFRESH MATERIALIZED VIEW counted"""
TABLE = "CREATE TABLE t (k serial PRIMARY KEY, n int); INSERT INTO t VALUES (DEFAULT, 1)"


def move(source, target, tidemark, tables=None):
    mirror = Mirror(source, target, tidemark, "?schema=full")
    return mirror.start(tables or f"DATABASE {source.name}").catch_up()


@pytest.mark.sanitized
def test_a_whole_database_moves(db, target18, tidemark):
    db.sql(SHOP, "CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int)")
    mirror = move(db, target18, tidemark)
    db.sql("INSERT INTO customers (mail) VALUES ('new')", "REFRESH MATERIALIZED VIEW counted")
    assert "not copied: function public.total(integer)" in mirror.cut_over()
    assert db.is_untouched()
    assert not target18.sql("SELECT FROM pg_class WHERE relname ~ 'tidemark'")
    db.sql("DROP AGGREGATE total(int)")
    assert_same_database(db, target18)
    assert "already finished" in tidemark.call(*mirror.command(f"DATABASE {db.name}")).log


@pytest.mark.parametrize("trouble", ["kill", "refusal"])
def test_a_load_that_is_cut_short_doubles_nothing(db15, target, tidemark, trouble):
    db15.sql(TABLE, "INSERT INTO t (n) SELECT generate_series(1, 300000)")
    mirror = Mirror(db15, target, tidemark, "?schema=full")
    if trouble == "refusal":
        db15.sql("CREATE DOMAIN d AS int; ALTER TABLE t ADD v d DEFAULT 1")
        db15.sql("ALTER DOMAIN d ADD CONSTRAINT c CHECK (VALUE > 1) NOT VALID")
        target.sql("CREATE DOMAIN d AS int CONSTRAINT c CHECK (VALUE > 1)")
    else:
        mirror.start("t", "resolved='20ms', min_checkpoint_frequency='20ms'")
        mirror.feed.wait_until(lambda: target.sql("SELECT FROM t LIMIT 1"), "some rows")
        mirror.feed.stop(signal.SIGKILL)
    db15.sql("DELETE FROM t WHERE k % 1000 = 0")
    mirror.start("t").catch_up().cut_over()
    assert_same_database(db15, target)


def test_a_cutover_is_refused_while_writes_go_on(db15, target, tidemark):
    db15.sql(TABLE)
    mirror = move(db15, target, tidemark)
    with db15.connect() as writer, writer.transaction():
        writer.execute("UPDATE t SET n = 2")
        assert "has an open write" in mirror.cut_over(status=1)
    is_done = threading.Event()

    def write():
        while not is_done.wait(0.05):
            db15.sql("UPDATE t SET n = n")

    thread = threading.Thread(target=write)
    thread.start()
    try:
        assert "still written to" in mirror.cut_over(status=1)
    finally:
        is_done.set()
        thread.join()
    mirror.do("INSERT INTO t DEFAULT VALUES").cut_over()
    assert_same_database(db15, target)


@pytest.mark.parametrize(
    ("at_source", "in_target", "finding"),
    [
        ("SELECT", "UPDATE t SET n = 5", "differs from the table in the column n"),
        ("SELECT", "INSERT INTO bag VALUES (1)", "the mirror's 1 rows are not the table's 0"),
        ("SELECT", "ALTER TABLE t ALTER n TYPE bigint", "column n of public.t has another type"),
        ("CREATE TABLE loose (n int)", "SELECT", "public.loose has no primary key"),
        ("GRANT SELECT ON t TO {role}", "SELECT", "does not exist"),
    ],
)
def test_a_difference_keeps_the_feed_running(
    db15, target18, tidemark, at_source, in_target, finding
):
    db15.sql(TABLE, "CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL")
    db15.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY", at_source.format(role=db15.add_role("")[0]))
    mirror = move(db15, target18, tidemark)
    target18.sql(in_target)
    assert finding in mirror.cut_over(status=1)
    assert not target18.value("SELECT relrowsecurity FROM pg_class WHERE relname = 't'")
    mirror.do("INSERT INTO t VALUES (9, 9)")
    assert target18.sql("SELECT FROM t WHERE k = 9")


def test_some_tables_bring_what_they_need_and_the_rest_is_named(db15, target18, tidemark):
    db15.sql(SHOP)
    output = move(db15, target18, tidemark, '"Sales"."Orders"').cut_over()
    for name in [
        "table public.customers",
        "view public.names",
        'constraint "Orders_customer_fkey"',
    ]:
        assert f"not copied: {name}" in output
    assert target18.sql("SELECT FROM pg_indexes WHERE indexname = 'renamed'")
    assert not target18.sql("SELECT FROM pg_proc WHERE proname = 'note'")


def test_a_sequence_that_was_set_back_is_set_exactly(db15, target, tidemark):
    db15.sql("CREATE TABLE t (k serial PRIMARY KEY); SELECT setval('t_k_seq', 100)")
    mirror = Mirror(db15, target, tidemark, "?schema=full").start("*").catch_up()
    wait_until(
        lambda: target.sql("SELECT last_value FROM pg_sequences") == [(100,)], "the sequence"
    )
    mirror.do("SELECT setval('t_k_seq', 5)").cut_over()
    assert target.value("SELECT nextval('t_k_seq')") == 6


def test_a_sequence_of_the_targets_own_is_not_set_back(db15, target, tidemark):
    db15.sql(TABLE, "CREATE SEQUENCE other; SELECT nextval('other')")
    target.sql("CREATE SEQUENCE other; SELECT setval('other', 99)")
    Mirror(db15, target, tidemark).start("t").cut_over()
    assert target.value("SELECT nextval('other')") == 100


def test_an_identitys_sequence_is_set_whatever_its_name(db15, target, tidemark):
    for db in db15, target:
        db.sql("CREATE TABLE t (k int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY)")
    db15.sql("ALTER SEQUENCE t_k_seq RENAME TO other; INSERT INTO t DEFAULT VALUES")
    move(db15, target, tidemark).cut_over()
    assert_same_database(db15, target)


def test_verify_reports_drift(db15, target, tidemark):
    db15.sql(TABLE, "CREATE INDEX i ON t (n)")
    mirror = move(db15, target, tidemark, "t")
    command = ["verify", *mirror.command("t")[1:]]
    assert tidemark.call(*command).lines()[-1].startswith("ok: ")
    assert mirror.feed.stop() == 0
    target.sql("DROP INDEX i; ALTER TABLE t ALTER k SET DEFAULT 1")
    output = tidemark.call(*command, "--wait=0", status=1).output
    assert "index public.i is missing" in output
    assert "default of k of public.t differs" in output


@pytest.mark.sanitized
def test_a_servers_job_is_cut_over(db15, target, own_store):
    db15.sql(TABLE)
    server = own_store(db15.uri)
    other = server.value("CREATE CHANGEFEED FOR t INTO 'null://'")
    assert "this feed is none" in refusal(server, f"CUTOVER JOB {other}")
    job = server.value(f"CREATE CHANGEFEED FOR t INTO '{target.uri}?schema=full'")
    server.sql(f"PAUSE JOB {job}")
    assert "needs it running" in refusal(server, f"CUTOVER JOB {job}")
    server.sql(f"RESUME JOB {job}", f"CUTOVER JOB {job}")
    assert server.job(job)["status"] == "succeeded"
    assert_same_database(db15, target)


def test_a_cutover_needs_a_running_mirror(db15, target, tidemark):
    db15.sql(TABLE)
    assert "there is no feed" in tidemark.call("cutover", db15.uri, status=2).log
    move(db15, target, tidemark).feed.stop(signal.SIGKILL)
    assert "no mirror is running" in tidemark.call("cutover", db15.uri, status=2).log
    assert "source" in tidemark.call("cutover", target.uri, status=2).log


APPLICATIONS = ["admin", "auth", "contenttypes", "flatpages", "redirects", "sessions", "sites"]


def django(db, code):
    """Runs `code` in a Django project with all of Django's own applications that have tables."""
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": db.name, "USER": "postgres"}
    database |= {"HOST": "127.0.0.1", "PORT": db.server.port}
    start = f"""
import django
from django.conf import settings
settings.configure(DATABASES={{"default": {database}}}, SECRET_KEY="k", SITE_ID=1, USE_TZ=True,
    INSTALLED_APPS={[f"django.contrib.{name}" for name in APPLICATIONS]})
django.setup()
from django.core.management import call_command
from django.contrib.auth import authenticate
from django.contrib.auth.models import Group, User
"""
    command = [sys.executable, "-c", start + code]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def test_djangos_migrations_run_under_a_live_mirror(db15, target18, tidemark):
    django(db15, "call_command('migrate', 'auth', '0001')")
    db15.sql(
        "INSERT INTO auth_user (password, last_login, is_superuser, username, first_name, "
        "last_name, email, is_staff, is_active, date_joined) "
        "VALUES ('', now(), false, 'early', '', '', '', false, true, now())"
    )
    mirror = move(db15, target18, tidemark)
    django(
        db15,
        "call_command('migrate'); call_command('migrate', 'contenttypes', '0001');"
        "call_command('migrate');"
        "User.objects.create_user('ann', password='p').groups.add(Group.objects.create(name='g'))",
    )
    wait_until(lambda: target18.value("SELECT to_regclass('django_site')"), "the last table")
    mirror.cut_over()
    assert_same_database(db15, target18)
    use = """
call_command("migrate", check_unapplied=True)
User.objects.create_user("bob").groups.add(authenticate(username="ann", password="p").groups.get())
print(User.objects.count(), Group.objects.get().user_set.count())"""
    assert django(target18, use).split()[-2:] == [b"3", b"2"]
