import hashlib
import http.server
import os
import re
import socket
import threading
import time
import traceback

import pooch
import pytest

from puzzle_helpers import PuzzleError, PuzzleWarning, load_puzzle
from puzzle_helpers.loading import find_puzzle
from puzzle_helpers.puzzle import official


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between retries


@pytest.fixture
def mirror(tmp_path, monkeypatch, empty_cache):
    """A server on loopback whose made-up files stand in for the official ones."""
    served = tmp_path / "served"
    (served / "data").mkdir(parents=True)
    for name in official.HASHES:
        (served / name).write_text(name)
        monkeypatch.setitem(official.HASHES, name, hashlib.sha256(name.encode()).hexdigest())

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if busy := next(served.glob("busy*"), None):
                busy.unlink()
                return self.send_error(503)
            if drop := next(served.glob("drop*"), None):
                drop.unlink()
                if drop.name != "drop at once":
                    self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\nhalf")
                if drop.name == "drop after stalling":
                    self.rfile.read()  # until the client gives up
                return None
            return super().do_GET()

    def handler(*arguments):
        return Handler(*arguments, directory=served)

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("PUZZLE_HELPERS_URL", f"http://127.0.0.1:{server.server_port}")
        yield served
        server.shutdown()


def test_files_are_downloaded_once_and_mended_when_damaged(mirror):
    folder = find_puzzle()
    assert official.is_official(folder) and official.is_official(mirror)
    (mirror / "data/test.jsonl").unlink()
    (folder / "model.pt").write_text("damaged")
    assert not official.is_official(folder)
    assert (find_puzzle() / "model.pt").read_text() == "model.pt"


def test_a_busy_server_is_asked_again(mirror):
    (mirror / "busy once").touch()
    (mirror / "busy twice").touch()
    assert official.is_official(find_puzzle()) and not list(mirror.glob("busy*"))


@pytest.mark.parametrize("when", ["at once", "midway", "after stalling"])
def test_a_dropped_connection_is_tried_again(mirror, monkeypatch, capsys, when):
    monkeypatch.setattr(official, "TIMEOUT", 0.5)
    (mirror / f"drop {when}").touch()
    assert official.is_official(find_puzzle()) and not list(mirror.glob("drop*"))
    assert "downloading the official puzzle" in capsys.readouterr().err


@pytest.mark.filterwarnings("error::puzzle_helpers.PuzzleWarning")
@pytest.mark.parametrize("fault", ["missing", "wrong", "no scheme", "bad port"])
def test_a_mirrors_password_is_never_shown(mirror, monkeypatch, caplog, fault):
    monkeypatch.setattr(pooch.get_logger(), "handlers", [caplog.handler])
    url = os.environ["PUZZLE_HELPERS_URL"].replace("//", "//reader:se@same@")
    urls = {"no scheme": url.removeprefix("http://"), "bad port": f"{url}x"}
    monkeypatch.setenv("PUZZLE_HELPERS_URL", urls.get(fault, url))
    (mirror / "model.pt").unlink()
    if fault == "wrong":
        (mirror / "model.pt").write_text("another model")
    with pytest.raises((PuzzleError, PuzzleWarning), match="127.0.0.1") as caught:
        find_puzzle()
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert not re.search("reader:|same@", shown)


def test_a_missing_certificate_bundle_is_named(mirror, monkeypatch, tmp_path):
    url = os.environ["PUZZLE_HELPERS_URL"].replace("http:", "https:")
    monkeypatch.setenv("PUZZLE_HELPERS_URL", url)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "gone.pem"))
    with pytest.raises(PuzzleError, match="gone.pem; check .*REQUESTS_CA_BUNDLE"):
        find_puzzle()


def test_a_wrong_hash_is_an_error_and_not_a_reason_to_practise(mirror, empty_cache):
    (mirror / "model.pt").write_text("another model")
    with pytest.raises(PuzzleError, match="model.pt has the wrong hash"):
        find_puzzle()
    assert not list(empty_cache.rglob("model.pt"))


def test_out_of_reach_a_load_fails_and_only_the_report_falls_back(mirror):
    (mirror / "model.pt").unlink()
    with pytest.raises(PuzzleError, match='neither cached nor reachable.*404.*"practice"'):
        load_puzzle()
    with pytest.warns(PuzzleWarning, match="404.*takes the practice puzzle"):
        assert find_puzzle() is None


def test_a_server_that_never_answers_falls_back_to_practice(monkeypatch, empty_cache):
    monkeypatch.setattr(official, "TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("PUZZLE_HELPERS_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.warns(PuzzleWarning, match="Timeout"):
            assert find_puzzle() is None
