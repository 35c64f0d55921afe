"""A Prefect server on loopback fires the deployment's schedule."""

import os
import sys

import httpx
from real import BIN, ROOT, free_port, has_local_labels, is_listening, lay_out_home, running, until


def test_the_schedule_fires(tmp_path):
    scan, output = lay_out_home(tmp_path)
    (tmp_path / "ct/scans/b.tif").write_text("corrupt")
    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    environment = {key: value for key, value in os.environ.items() if "PREFECT" not in key} | {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_API_URL": api,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_SERVER_UI_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }

    def runs(state):
        wanted = {"flow_runs": {"state": {"type": {"any_": [state]}}}}
        return httpx.post(
            f"{api}/flow_runs/filter", json=wanted, trust_env=False, timeout=60
        ).json()

    here = {"env": environment, "cwd": tmp_path}
    with running(BIN / "prefect", "server", "start", "--host", "127.0.0.1", "--port", port, **here):
        until(lambda: is_listening(port))
        flow = ROOT / "pipelines/prefect_flow.py", "ct/basic.yaml", "--cron", "* * * * *"
        with running(sys.executable, *flow, **here):
            failed = until(lambda: runs("FAILED"), 300)[0]
            assert failed["auto_scheduled"]
            assert "b.tif" in failed["state"]["message"]
            assert has_local_labels(output, scan)
            (tmp_path / "ct/scans/b.tif").unlink()
            assert until(lambda: runs("COMPLETED"), 300)[0]["auto_scheduled"]
