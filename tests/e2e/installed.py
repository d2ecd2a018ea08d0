"""The installed .deb and library, away from the checkout. `./dev test-package` runs these."""

import configparser
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from outputs import KafkaOutput, catch_up
from receiver import pem
from rig import PROGRAM, ROOT, free_port, wait_until
from test_guides import test_the_guide_runs  # noqa: F401
from test_kafka import LOGIN, secured
from web import basic, fetch


def run(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_demo_runs(tidemark):
    assert Path("/usr/bin/tidemark") == PROGRAM
    demo = tidemark.start("demo", "--duration=1m")
    demo.wait_for_rows(4)
    assert demo.stop() == 0


def test_a_feed_runs_from_postgres_to_kafka_4_with_scram(db15, kafka, tidemark):
    db15.sql("CREATE TABLE t (k int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    output = KafkaOutput(kafka, "t")
    login = {**LOGIN, "sasl_mechanism": "SCRAM-SHA-512"}
    uri = secured(kafka, output, "SASL_SSL", ca_cert=pem(kafka.certificate), **login)
    feed = tidemark.start(
        "run", db15.uri, f"CREATE CHANGEFEED FOR t INTO '{uri}' WITH resolved"
    ).started()
    db15.sql("INSERT INTO t VALUES (2)")
    catch_up(feed, db15, output)
    assert sorted(key for key, _ in output.records()) == [b"[1]", b"[2]"]


def test_a_feed_writes_iceberg_with_the_packages_own_libraries(lake):
    lake.source.sql("CREATE TABLE t (k int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    lake.start().catch_up().assert_equal()
    maps = Path(f"/proc/{lake.feed.popen.pid}/maps").read_text()
    assert all(
        path.startswith("/usr/lib/") for path in re.findall(r"\S*(?:arrow|parquet)\S*", maps)
    )


def test_the_services_command_takes_all_from_its_environment(db15, tidemark, tmp_path):
    unit = configparser.ConfigParser()
    unit.read("/lib/systemd/system/tidemark.service")
    program, *arguments = shlex.split(unit["Service"]["ExecStart"])
    assert Path(program) == PROGRAM
    assert Path(unit["Service"]["EnvironmentFile"][1:]).stat().st_mode & 0o077 == 0
    db15.sql("CREATE TABLE t (k int PRIMARY KEY)")
    (tmp_path / "feeds.sql").write_text("CREATE CHANGEFEED FOR t INTO 'null://'")
    port = free_port()
    values = {
        "SOURCE": db15.uri,
        "FEEDS": "feeds.sql",
        "LISTEN": "127.0.0.1:0",
        "HTTP": f"127.0.0.1:{port}",
        "LOG_FORMAT": "json",
    }
    assert list(values) == re.findall(
        r"#TIDEMARK_(\w+)=", (ROOT / "deploy/tidemark.env").read_text()
    )
    tidemark.start(
        *arguments, env={f"TIDEMARK_{name}": value for name, value in values.items()}
    ).wait_for_log("1 of 1 feeds")
    password = (tidemark.state / "password").read_text().strip()
    assert (
        "Dygraph"
        in wait_until(lambda: fetch(port, "/dygraph.min.js", headers=basic(password)), "it").text
    )
    assert len(db15.slots()) == 1


def test_the_man_page_and_the_completions_have_the_flags():
    files = run("dpkg", "-L", "tidemark").splitlines()
    assert "/usr/share/man/man1/tidemark.1.gz" in files
    page = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou"],
        input=run(PROGRAM, "generate", "man"),
        capture_output=True,
        text=True,
    )
    assert page.stderr == ""
    for words in ["tidemark serve [SOURCE]", "--feeds VALUE", "TIDEMARK_MAX_DISK", "metrics_label"]:
        assert words in page.stdout
    script = "source /usr/share/bash-completion/completions/tidemark; "
    script += "COMP_WORDS=(tidemark $1); COMP_CWORD=$2; _tidemark; echo ${COMPREPLY[*]}"
    assert run("bash", "-c", script, "-", "se", "1") == "serve\n"
    assert run("bash", "-c", script, "-", "serve --f", "2") == "--feeds --files-dir\n"


@pytest.mark.timeout(1800)
@pytest.mark.parametrize(
    ("way", "manual"),
    [("FetchContent", "current"), ("find_package", "current"), ("find_package", "released")],
    indirect=["manual"],
)
def test_the_example_builds_as_the_manual_says(way, manual, tmp_path):
    snippet = next(text for text in manual.blocks("cpp", "cmake") if way in text)
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    snippet = snippet.replace("/path/to/tidemark", str(ROOT)).replace(
        "GIT_TAG main", f"GIT_TAG {commit}"
    )
    opening = (
        "cmake_minimum_required(VERSION 3.25)\nproject(shop CXX)\nadd_executable(shop embed.cc)\n"
    )
    (tmp_path / "CMakeLists.txt").write_text(opening + snippet)
    (tmp_path / "embed.cc").write_text((manual.root / "examples/embed.cc").read_text())
    if way == "find_package":
        run(
            "cmake",
            "--install",
            ROOT / "build/release",
            "--component=library",
            f"--prefix={tmp_path}/usr",
        )
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={tmp_path}/usr", cwd=tmp_path)
    run("cmake", "--build", "build", f"-j{os.cpu_count()}", cwd=tmp_path)
    assert "rope" in run(tmp_path / "build/shop", tmp_path / "data", cwd=tmp_path)
