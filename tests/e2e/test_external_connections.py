"""CREATE EXTERNAL CONNECTION, and feeds into external://name."""

import psycopg
import pytest

from jobs import refusal
from outputs import FileOutput
from receiver import Receiver
from rig import free_port, wait_until
from rig.store import Store
from sink_outputs import AvroKafkaOutput
from test_cluster import KEY, worker  # noqa: F401
from test_secret_files import TABLE, Hook

INTO_HOOK = "CREATE CHANGEFEED FOR t INTO 'external://hook' WITH resolved='50ms'"


def hook_at(receiver, password):
    return f"EXTERNAL CONNECTION hook AS 'webhook-http://feed:{password}@{receiver.address}/'"


def notices_of(server, statement):
    notices = []
    with server.connect() as connection:
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        connection.execute(statement)
    return notices


@pytest.mark.sanitized
def test_a_job_follows_its_connection(serve):
    server, hook = serve(), Hook("s3cret-1", "s3cret-2", "s3cret-3")
    server.db.sql(TABLE)

    def arrives(key, password):
        wait_until(lambda: hook.last == password, "the password")
        server.db.sql(f"INSERT INTO t VALUES ({key})")
        wait_until(lambda: key in hook.keys, "the row")

    with Receiver(hook) as receiver:
        server.sql(f"CREATE {hook_at(receiver, 's3cret-1')}")
        job = server.value(INTO_HOOK)
        arrives(2, "s3cret-1")
        server.sql(f"ALTER {hook_at(receiver, 's3cret-2')}")
        arrives(3, "s3cret-2")
        server.crash_and_restart()
        arrives(4, "s3cret-2")
        assert server.job(job)["sink_uri"] == "external://hook"
        shown = server.sql("SHOW EXTERNAL CONNECTIONS")
        assert shown == [("hook", f"webhook-http://redacted@{receiver.address}/", "STORAGE", False)]
        shown += server.sql("SHOW CREATE EXTERNAL CONNECTION hook") + server.sql("SHOW JOBS")
        assert "s3cret" not in str(shown) + server.log + (server.state / f"jobs/{job}").read_text()
        assert (server.state / "jobs/connections").stat().st_mode & 0o077 == 0

        assert f"job {job} uses it" in notices_of(server, "DROP EXTERNAL CONNECTION hook")[0]
        arrives(5, "s3cret-2")
        server.crash_and_restart()
        server.await_job(job, status="failed", error="no external connection hook")
        server.sql("CREATE EXTERNAL CONNECTION hook AS 'null://'", f"RESUME JOB {job}")
        server.await_job(job, status="failed")
        server.sql(f"ALTER {hook_at(receiver, 's3cret-3')}", f"RESUME JOB {job}")
        arrives(6, "s3cret-3")
        server.sql(f"CANCEL JOB {job}", "DROP EXTERNAL CONNECTION hook")
        server.crash_and_restart()
    assert server.job(job)["status"] == "canceled"
    assert hook.keys == {1, 2, 3, 4, 5, 6}


def test_a_job_does_not_follow_its_connection_to_another_place(store):
    store.sql(TABLE, "CREATE EXTERNAL CONNECTION place AS 'nodelocal://1/here/'")
    job = store.value(
        """CREATE CHANGEFEED FOR t INTO "external://place/a b" WITH resolved='20ms'"""
    )
    wait_until(FileOutput(store.files / "here/a b").values, "the row")
    store.sql("ALTER EXTERNAL CONNECTION place AS 'nodelocal://1/there'")
    store.await_job(job, status="failed", error="its sink is")
    store.sql(f"ALTER CHANGEFEED {job} SET sink='external://place'", f"RESUME JOB {job}")
    store.sql("INSERT INTO t VALUES (2)")
    wait_until(FileOutput(store.files / "there").values, "the row")


def test_a_registry_and_dead_letters(store, kafka, registry):
    output = AvroKafkaOutput(kafka, registry, "t")
    store.sql(
        TABLE,
        f"""CREATE EXTERNAL CONNECTION 'my-kafka' AS "{output.uri}" """,
        f"CREATE EXTERNAL CONNECTION schemas AS '{registry.url}'",
        "CREATE EXTERNAL CONNECTION IF NOT EXISTS letters AS 'nodelocal://1/letters'",
        "CREATE EXTERNAL CONNECTION IF NOT EXISTS letters AS 'null://'",
    )
    job = store.value(
        f"CREATE CHANGEFEED FOR t INTO 'external://my-kafka' WITH {output.options}, "
        "confluent_schema_registry='external://schemas', dead_letter='external://letters', "
        "initial_scan_only"
    )
    assert store.sql(f"SELECT status FROM [SHOW JOB WHEN COMPLETE {job}]") == [("succeeded",)]
    assert [output.decode(key) for key, _ in output.records()] == [{"k": 1}]


def test_mistakes_are_refused(store, tidemark, db15):
    store.sql(
        TABLE,
        "CREATE EXTERNAL CONNECTION files AS 'nodelocal://1/a'",
        "CREATE EXTERNAL CONNECTION nothing AS 'null://'",
        "DROP EXTERNAL CONNECTION IF EXISTS other",
    )
    with pytest.raises(psycopg.errors.DuplicateObject):
        store.sql("CREATE EXTERNAL CONNECTION files AS 'null://'")
    create, into = "CREATE EXTERNAL CONNECTION", "CREATE CHANGEFEED FOR t INTO"
    for statement, message in [
        (f"{create} a AS 'kafak://h?sasl_password=hunter2'", "did you mean kafka://"),
        (f"{create} a AS 'webhook-http://u:hunter2@127.0.0.1:{free_port()}'", "cannot reach"),
        (f"{create} a AS 'file:///etc'", "stay below"),
        (f"{create} a AS 'external://files'", "sink or a schema registry itself"),
        (f"{create} 'a b' AS 'null://'", "letters, digits"),
        (f"{create} a-b AS 'kafka://h?sasl_password=hunter2'", "in quotes"),
        ("DROP EXTERNAL CONNECTION other", "no external connection other"),
        ("ALTER EXTERNAL CONNECTION other AS 'null://'", "no external connection other"),
        ("SHOW EXTERNAL CONNECTION other", "no external connection other"),
        (f"{into} 'external://other'", "no external connection other"),
        (f"{into} 'external://files/%2E%2E/b'", "none with .."),
        (f"{into} 'external://nothing/b'", "only a connection to files"),
        (f"{into} 'external://files?file_size=1MB'", "takes no parameters"),
        (f'{into} "kafka://h?sasl_password=hunter2" WITH typo', "typo"),
    ]:
        said = refusal(store, statement)
        assert message in said
        assert "hunter2" not in said
    assert [row[0] for row in store.sql("SHOW EXTERNAL CONNECTIONS")] == ["files", "nothing"]
    log = tidemark.call("run", db15.uri, f"{into} 'external://files'", status=2).log
    assert "only a server's feed" in log


def test_a_newer_format_is_refused(store):
    store.sql("CREATE EXTERNAL CONNECTION a AS 'null://'")
    path = store.state / "jobs/connections"
    path.write_text(path.read_text().replace("connections 1", "connections 2"))
    assert "newer Tidemark" in refusal(store, "CREATE EXTERNAL CONNECTION b AS 'null://'")


def test_declared_connections(db15, own_store, tmp_path):
    db15.sql(TABLE)
    feeds, hook = tmp_path / "feeds.sql", Hook("s3cret")
    with Receiver(hook) as receiver:
        feeds.write_text(f"CREATE {hook_at(receiver, '${PASSWORD}')};\n{INTO_HOOK};")
        server = own_store(db15.uri, f"--feeds={feeds}", env={"PASSWORD": "s3cret"})
        wait_until(lambda: "1 of 1 feeds" in server.log and hook.keys, "the row")
        for statement in ["DROP EXTERNAL CONNECTION hook", f"ALTER {hook_at(receiver, 'x')}"]:
            assert "--feeds declares" in refusal(server, statement)
        server.sql(f"CREATE EXTERNAL CONNECTION mine AS 'webhook-{receiver.url}'", "PAUSE JOB 1")
        said = refusal(server, "ALTER CHANGEFEED 1 SET sink='external://mine'")
        assert "declares no external connection mine" in said
    feeds.write_text(INTO_HOOK)
    with pytest.raises(RuntimeError, match="line 1: the file of --feeds declares no"):
        Store(tmp_path, db15.uri, f"--feeds={feeds}").start()


def test_a_cluster_shares_and_seals_its_connections(worker, db15):  # noqa: F811
    hook, plain = Hook("s3cret-1", "s3cret-2"), worker()
    with Receiver(hook) as receiver:
        assert "no key to encrypt it" in refusal(plain, f"CREATE {hook_at(receiver, 's3cret-1')}")
        plain.sql("CREATE EXTERNAL CONNECTION nothing AS 'null://'")
        assert plain.stop() == 0
        plain.env["TIDEMARK_CLUSTER_KEY"] = KEY
        plain.start()
        other = worker(env={"TIDEMARK_CLUSTER_KEY": KEY})
        plain.sql(f"CREATE {hook_at(receiver, 's3cret-1')}")
        assert [row[0] for row in other.sql("SHOW EXTERNAL CONNECTIONS")] == ["hook", "nothing"]
        other.sql(INTO_HOOK, INTO_HOOK)
        other.sql(f"ALTER {hook_at(receiver, 's3cret-2')}")
        wait_until(lambda: (plain.log + other.log).count("has changed") == 2, "both jobs")
        hook.passwords = {"s3cret-2"}
        db15.sql("INSERT INTO t VALUES (7)")
        wait_until(lambda: 7 in hook.keys, "the row")
        other.sql("CANCEL ALL CHANGEFEED JOBS")
