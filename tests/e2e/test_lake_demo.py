"""The demo of an Iceberg table that follows PostgreSQL."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rig import ROOT

DEMO = [sys.executable, ROOT / "tools/demo_lake.py"]
LINE = r"resolved (.+)  orders=\d+  total=[\d.]+  newest=(\d+)"


@pytest.mark.usefixtures("readers")
def test_the_demo_ends_after_its_snapshots():
    done = subprocess.run([*DEMO, "--snapshots=4"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    times, newest = zip(*re.findall(LINE, done.stdout), strict=True)
    assert len(times) == 4
    assert list(times) == sorted(set(times))
    assert int(newest[-1]) > int(newest[0])
    assert "min_checkpoint_frequency='2s'" in done.stderr


def test_the_demos_query_works_until_ctrl_c(readers):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*DEMO, "--snapshots=100"], process_group=0, **pipes) as demo:
        try:
            output = ""
            while not re.search(LINE, output):
                line = demo.stdout.readline()
                assert line, output
                output += line
            query = re.search('duckdb -c "(.*)"', output)[1]
            assert readers.sql(query)[0][0] >= 2
        finally:
            os.killpg(demo.pid, signal.SIGINT)
        output += demo.stdout.read()
    assert demo.returncode == 0, output
    assert "Traceback" not in output
    assert not Path(re.search("'(.*)/lake/", query)[1]).exists()
