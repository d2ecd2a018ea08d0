"""/metrics, /healthz and /readyz; the alert rules and the dashboard; and logs as JSON."""

import json
import re
import subprocess

import pytest

from jobs import Feed, refusal
from receiver import Answer, Receiver
from rig import CACHE, ROOT, free_port, wait_until
from web import fetch, metric

TABLE = "CREATE TABLE t (k int PRIMARY KEY, s text)"
ALERTS = ROOT / "deploy/alerts.yml"


def promtool(*arguments, **how):
    program = CACHE / "promtool"
    return subprocess.run([program, *arguments], capture_output=True, text=True, **how)


@pytest.mark.sanitized
def test_metrics_count_by_label_and_in_total(serve):
    server = serve()
    server.db.sql(TABLE, "INSERT INTO t VALUES (1), (2), (3)")
    label = 'a "b"\\\n<c>'
    plain, named = Feed(server), Feed(server, options=f"metrics_label='{label}'")
    server.db.sql("INSERT INTO t VALUES (4), (5)")
    plain.settle()
    size = sum(
        len(line) for path in named.settle().data_files() for line in plain.output.lines(path)
    )

    def read(name, **labels):
        return metric(server.http, name, **labels)

    assert read("changefeed_emitted_messages") == 10
    assert read("changefeed_emitted_messages", scope=label) == 5
    assert size <= read("changefeed_emitted_bytes", scope=label) <= size + 5 * len("[1]")
    assert read("changefeed_commit_latency_count", scope="default") == 2, "a scan has no latency"
    assert 1e4 < read("changefeed_commit_latency_sum", scope="default") < 120e9
    assert read("changefeed_running") == read("tidemark_jobs", status="running") == 2
    assert 0 < read("changefeed_max_behind_nanos") < 60e9
    assert abs(read("changefeed_checkpoint_progress") - float(server.db.now())) < 60e9
    assert read("tidemark_blocked_seconds_total", stage="checkpoint") > 0
    assert read("tidemark_monitor_limit_bytes", monitor="memory") == 256 << 20
    if server.has_slots:
        wait_until(lambda: read("tidemark_job_retained_wal_bytes", job_id="2", scope=label), "WAL")

    named.do("PAUSE").alter("SET metrics_label='other'")
    assert read("jobs_changefeed_currently_paused", scope="other") == 1
    assert read("changefeed_running") == 1
    assert "128 bytes" in refusal(server, f"ALTER CHANGEFEED 2 SET metrics_label='{'x' * 129}'")
    named.do("CANCEL")
    assert read("changefeed_emitted_messages") == 10, "a counter has fallen"
    Feed(server, options="on_truncate='fail'").settle()
    server.db.sql("TRUNCATE t")
    server.await_job(3, status="failed")
    assert read("changefeed_failures") == read("tidemark_jobs", status="failed") == 1
    assert fetch(server.http, "/readyz").status == 200


def test_run_has_the_probes_and_counts_retries_and_dead_letters(db15, tidemark, target):
    db15.sql(TABLE, "INSERT INTO t VALUES (1, 'fit'), (2, 'unfit')")
    target.sql("CREATE TABLE t (k int PRIMARY KEY, s text CHECK (s = 'fit'))")
    port = free_port()
    into = f"INTO '{target.uri}' WITH dead_letter='file://{tidemark.files}'"
    feed = tidemark.start(
        "run", db15.uri, f"CREATE CHANGEFEED FOR t {into}", f"--http=127.0.0.1:{port}"
    )
    feed.started().wait_until(lambda: metric(port, "tidemark_dead_letters") == 1, "a dead letter")
    wait_until(lambda: metric(port, "changefeed_emitted_messages") == 1, "its other row")
    job = {"job_id": "0", "scope": "default"}
    wait_until(lambda: metric(port, "tidemark_job_retained_wal_bytes", **job), "its slot")
    db15.sql(f"""SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots
        WHERE database = '{db15.name}'""")
    feed.wait_until(lambda: metric(port, "changefeed_error_retries"), "a retry")
    assert [fetch(port, path).status for path in ["/healthz", "/readyz", "/", "/api/jobs"]] == [
        200,
        200,
        404,
        404,
    ]
    second = [
        "run",
        db15.uri,
        "CREATE CHANGEFEED FOR t",
        "--state=other",
        f"--http=127.0.0.1:{port}",
    ]
    assert "give --http another port" in tidemark.call(*second, status=2).log
    assert feed.stop() == 0


def test_a_sink_that_refuses_each_attempt_has_stalled_until_it_takes_one(store):
    store.sql(TABLE)
    status = [503]
    with Receiver(lambda request: Answer(status[0])) as receiver:
        quick = """webhook_sink_config='{"Retry": {"Max": 1, "Backoff": "10ms"}}'"""
        store.sql(f"CREATE CHANGEFEED FOR t INTO 'webhook-{receiver.url}' WITH {quick}")
        store.sql("INSERT INTO t VALUES (1)")
        wait_until(lambda: metric(store.http, "changefeed_error_retries"), "a retry")
        wait_until(
            lambda: fetch(store.http, "/readyz").text == "job 1 has stalled at its sink\n", "it"
        )
        assert metric(store.http, "changefeed_emitted_messages") == 0
        status[0] = 200
        wait_until(lambda: fetch(store.http, "/readyz").status == 200, "it to move")
        assert metric(store.http, "changefeed_emitted_messages") == 1


def test_rules_and_dashboard_are_valid_and_name_metrics_that_exist(store, tmp_path):
    page = fetch(store.http, "/metrics").text
    complaints = promtool("check", "metrics", input=page).stderr.splitlines()
    assert [line for line in complaints if not re.match("changefeed_", line)] == []
    assert promtool("check", "rules", ALERTS).returncode == 0
    panels = json.loads((ROOT / "deploy/dashboard.json").read_text())["panels"]
    queries = [t["expr"].replace("$__rate_interval", "1m") for p in panels for t in p["targets"]]
    rules = [{"record": f"panel{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "panels").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    assert promtool("check", "rules", tmp_path / "panels").returncode == 0

    names = r"\b(?:tidemark|changefeed|jobs)_\w+"
    offered = set(re.findall(r"# TYPE (\w+)", page))
    used = set(re.findall(names, ALERTS.read_text() + " ".join(queries)))
    assert used - offered == {"changefeed_commit_latency_bucket"}
    assert offered == set(re.findall(names, (ROOT / "docs/reference/monitoring.md").read_text()))
    sections = re.findall(
        r"^## (\w+)$", (ROOT / "docs/reference/runbook.md").read_text(), re.MULTILINE
    )
    assert set(sections) == set(re.findall(r"alert: (\w+)", ALERTS.read_text()))


def test_each_alert_fires_on_its_fault_and_not_before(tmp_path):
    faults = {  # A series that is well for 20 minutes, and then for 20 is not.
        "TidemarkDown": ("up", "1x19 0x20"),
        "TidemarkWithoutEtcd": ('tidemark_ready{instance="b"}', "1x19 0x20"),
        "ChangefeedStalled": ('tidemark_job_stalled{job_id="1"}', "0x19 1x20"),
        "ChangefeedNeedsAttention": ('tidemark_job_health{state="needs_attention"}', "0x19 1x20"),
        "ChangefeedFailed": ('tidemark_jobs{status="failed"}', "0x19 1x20"),
        "ChangefeedBehind": ('changefeed_max_behind_nanos{scope="a"}', "1e9x19 700e9x20"),
        "ChangefeedRetrying": ('changefeed_error_retries{scope="a"}', "0+1x19 20+6x20"),
        "ChangefeedPaused": ('jobs_changefeed_currently_paused{scope="a"}', "0x19 1x20"),
        "ChangefeedRetainsWal": ('tidemark_job_retained_wal_bytes{job_id="1"}', "1e9x19 2e10x20"),
        "TidemarkLogFilling": ('tidemark_capture_held_log_bytes{slot="s"}', "40x19 60x20"),
        "TidemarkCaptureStopped": ('tidemark_capture_running{slot="s"}', "1x19 0x20"),
        "TidemarkSlotBehind": ('tidemark_capture_slot_lag_bytes{slot="s"}', "1e8x19 2e9x20"),
        "ChangefeedDeadLetters": ('tidemark_dead_letters_total{scope="a"}', "5x19 5+1x20"),
        "TidemarkSpilling": ('tidemark_monitor_used_bytes{monitor="disk"}', "10x19 45x20"),
        "TidemarkFeedsDiffer": ("tidemark_feeds_not_as_declared", "0x19 1x20"),
    }
    assert set(faults) == set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    steady = [
        ('tidemark_monitor_limit_bytes{monitor="disk"}', "100x40"),
        ('tidemark_monitor_limit_bytes{monitor="log"}', "100x40"),
        ("tidemark_build_info", "1x19"),
    ]
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    all_fire = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in faults]
    test = {
        "interval": "1m",
        "input_series": [{"series": s, "values": v} for s, v in [*faults.values(), *steady]],
        "promql_expr_test": [
            {"expr": firing, "eval_time": "19m", "exp_samples": []},
            {"expr": firing, "eval_time": "40m", "exp_samples": all_fire},
        ],
    }
    (tmp_path / "test").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    done = promtool("test", "rules", tmp_path / "test")
    assert done.returncode == 0, done.stdout + done.stderr


def test_logs_as_json(db15, tidemark):
    db15.sql('CREATE TABLE "a\n""b" (k int PRIMARY KEY)')
    command = ["run", db15.uri, "CREATE CHANGEFEED FOR SCHEMA public WITH on_truncate='fail'"]
    feed = tidemark.start(*command, env={"TIDEMARK_LOG_FORMAT": "json"}).started()
    db15.sql('TRUNCATE "a\n""b"')
    assert feed.wait() == 1
    entries = [json.loads(line) for line in feed.log.splitlines()]
    assert (entries[0]["level"], entries[-1]["level"]) == ("info", "error")
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", entry["time"]) for entry in entries)
    assert 'a\n"b was truncated' in entries[-1]["message"]
    assert "on_truncate" in entries[-1]["remedy"]
    assert "text" in tidemark.call(*command, "--log-format=xml", status=2).log
