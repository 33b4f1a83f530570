import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import fcal
from sciglass_opt import UserError

# huggingface_hub reads its endpoint from the environment on import, so the downloads run in a new process.
DOWNLOAD_SCRIPT = """
import fcal, sciglass_opt
print(len(fcal.open_showers("hf://datasets/lab/fcal/formatted/gun.h5").read()))
try:
    fcal.open_showers("hf://datasets/lab/fcal/other.h5")
except sciglass_opt.UserError as error:
    print(error)
"""


@pytest.fixture
def hub_url(gun_file):
    """The URL of a mock hub on the loopback interface, which serves `gun_file`."""
    content = gun_file.read_bytes()

    class HubHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path == "/datasets/lab/fcal/resolve/main/formatted/gun.h5" else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", '"b"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_open_showers_downloads_from_the_hub_and_reports_a_missing_file(gun_showers, hub_url, tmp_path):
    environment = {"HF_ENDPOINT": hub_url, "HF_HOME": str(tmp_path), "PATH": os.defpath}
    output = subprocess.check_output([sys.executable, "-c", DOWNLOAD_SCRIPT], env=environment, text=True)
    shower_count, error_message = output.splitlines()
    assert int(shower_count) == len(gun_showers)
    assert error_message.startswith("cannot download hf://datasets/lab/fcal/other.h5: ")


def test_open_showers_rejects_a_malformed_hub_url():
    with pytest.raises(UserError, match="must have the form hf://datasets/OWNER/NAME/PATH"):
        fcal.open_showers("hf://gun.h5")
