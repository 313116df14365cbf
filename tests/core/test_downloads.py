"""Downloads, from a server of the test's own."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mdflow.core.catalogue.downloads import Download
from mdflow.core.errors import InputError

WEIGHTS = bytes(range(256)) * 40
REPLIES = {
    "whole": WEIGHTS,
    "cut": WEIGHTS[:5000],
    "altered": WEIGHTS[::-1],
    "longer": WEIGHTS + b"more",
}


class Maker(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if (reply := REPLIES.get(self.path.split("/")[1])) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(max(len(reply), len(WEIGHTS))))
        self.end_headers()
        return self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("MDFLOW_MODELS_DIR", str(tmp_path / "models"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Maker) as maker:
        maker.requests = 0
        threading.Thread(target=maker.serve_forever, args=(0.01,)).start()
        yield maker
        maker.shutdown()


def download(server, kind):
    url = f"http://127.0.0.1:{server.server_port}/{kind}/weights.bin"
    return Download(url, len(WEIGHTS), hashlib.sha256(WEIGHTS).hexdigest())


def test_a_file_is_fetched_once_and_checked_each_time(server, tmp_path):
    path = download(server, "whole").fetch()
    assert (path, path.read_bytes()) == (tmp_path / "models" / "weights.bin", WEIGHTS)
    assert download(server, "whole").fetch() == path and server.requests == 1
    path.write_bytes(WEIGHTS[::-1])
    with pytest.raises(InputError, match=r"weights\.bin: .*SHA-256 differs\. Delete it"):
        download(server, "whole").fetch()
    assert path.read_bytes() == WEIGHTS[::-1]


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("cut", "cut off after 5,000 of 10,240 bytes"),
        ("altered", "wrong SHA-256"),
        ("longer", "wrong SHA-256"),
        ("absent", "cannot download .*404"),
    ],
)
def test_a_bad_download_is_not_kept_and_the_next_may_succeed(server, tmp_path, kind, words):
    with pytest.raises(InputError, match=f"{words}.*MDFLOW_MODELS_DIR"):
        download(server, kind).fetch()
    assert not list(tmp_path.rglob("*.bin"))
    assert download(server, "whole").fetch().read_bytes() == WEIGHTS
