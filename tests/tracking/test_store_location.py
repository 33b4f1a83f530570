import re
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import sciglass_opt


@pytest.mark.slow
def test_ui_on_network_storage_uses_local_database_and_saves_user_edits(
    tracked_campaign_file, monkeypatch, read_mlflow_runs, call_ui_api, fetch_run_statuses, wait_until
):
    mounts = [*psutil.disk_partitions(all=True), SimpleNamespace(mountpoint=str(Path.cwd()), fstype="nfs4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **_options: mounts)
    sciglass_opt.run(tracked_campaign_file, "a", ["budget.trials=2"])
    assert not list(Path("a").rglob("*.db"))

    with sciglass_opt.ui("a") as address:
        sciglass_opt.run(tracked_campaign_file, "a", ["budget.trials=4"])
        wait_until(lambda: list(fetch_run_statuses(address).values()) == ["FINISHED"] * 5)
        server_processes = psutil.Process().children(recursive=True)
        open_paths = {Path(file.path) for process in server_processes for file in process.open_files()}
        [database_path] = [path for path in open_paths if path.suffix == ".db"]
        assert not database_path.is_relative_to(Path.cwd())

        run_id = re.search(r"/runs/(\w+)", address)[1]
        call_ui_api(address, "runs/set-tag", {"run_id": run_id, "key": "review", "value": "my review"})
        # The tag is saved while the server runs, so it would survive SIGKILL.
        saved_path = Path("a/mlflow-store/mlflow.db")
        wait_until(lambda: saved_path.exists() and b"my review" in saved_path.read_bytes())
    parent, children, _ = read_mlflow_runs("a")
    assert parent.data.tags["review"] == "my review"
    assert len(children) == 4
