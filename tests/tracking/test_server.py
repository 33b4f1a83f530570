import shutil
import subprocess
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import psutil
import pytest

import sciglass_opt

pytestmark = pytest.mark.xdist_group("tracking")


def fetch_error_status(url):
    with pytest.raises(urllib.error.HTTPError) as error_info:
        urllib.request.urlopen(url)
    error_info.value.close()
    return error_info.value.code


def test_ui_serves_only_secret_path_on_loopback_until_terminated(
    cli,
    campaign_file,
    directory,
    empty_store,
    fetch_run_statuses,
    get_listening_addresses,
    filter_running_processes,
    wait_until,
):
    sciglass_opt.run(campaign_file, directory, ["budget.trials=2"])
    shutil.copytree(empty_store.directory, directory / empty_store.directory.name)
    with cli.start_process("ui", directory, stdout=subprocess.PIPE, text=True) as ui_process:
        try:
            address = ui_process.stdout.readline().strip()
            url = urlsplit(address)
            server_processes = psutil.Process(ui_process.pid).children(recursive=True)
            assert get_listening_addresses(server_processes) == {("127.0.0.1", url.port)}
            assert fetch_run_statuses(address).keys() == {directory.name, "reference", "trial 1"}

            secret = url.path.strip("/")
            assert len(secret) == 32
            assert not any(secret in " ".join(process.cmdline()) for process in server_processes)
            for path in ("", "health", f"{secret[:-1]}/", "api/2.0/mlflow/experiments/get?experiment_id=0"):
                assert fetch_error_status(f"http://{url.netloc}/{path}") == 403

            second_ui = cli("ui", directory, "--port", url.port, exit_code=2)
            assert f"cannot listen on port {url.port}" in second_ui.stderr
        finally:
            ui_process.terminate()
    wait_until(lambda: not filter_running_processes(server_processes), timeout_s=10)
