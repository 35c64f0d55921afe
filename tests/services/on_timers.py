"""The cron and systemd files pass their own checkers, and their commands work."""

import os
import re
import subprocess

from real import ROOT, has_local_labels, lay_out_home

PIPELINES = ROOT / "pipelines"


def test_the_crontab(tmp_path):
    scan, output = lay_out_home(tmp_path)
    subprocess.run(["crontab", "-n", PIPELINES / "crontab"], check=True)  # it installs nothing
    line = (PIPELINES / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[5]
    bare = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    bare["XDG_CACHE_HOME"] = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))
    assert subprocess.check_output(["sh", "-c", line], env=bare, cwd=tmp_path) == b""
    assert has_local_labels(output, scan)
    (tmp_path / "ct/scans/b.tif").write_text("corrupt")
    assert b"failed" in subprocess.check_output(["sh", "-c", line], env=bare, cwd=tmp_path)


def test_the_systemd_units(tmp_path):
    scan, output = lay_out_home(tmp_path)
    units = [PIPELINES / "smapdask.service", PIPELINES / "smapdask.timer"]
    home = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    line = ["systemd-analyze", "--user", "verify", *units]
    checked = subprocess.run(line, env=home, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert "smapdask" not in checked.stderr
    start = re.search("ExecStart=(.*)", units[0].read_text())[1]
    subprocess.run(start.replace("%h", str(tmp_path)).split(), check=True)
    assert has_local_labels(output, scan)
