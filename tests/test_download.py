import hashlib
import http.server
import socket
import threading

import pytest

from puzzle_helpers import PuzzleError, PuzzleWarning
from puzzle_helpers.loading import find_puzzle
from puzzle_helpers.puzzle import official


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


def test_a_wrong_hash_is_an_error_and_not_a_reason_to_practise(mirror, empty_cache):
    (mirror / "model.pt").write_text("another model")
    with pytest.raises(PuzzleError, match="model.pt: wrong hash"):
        find_puzzle()
    assert not list(empty_cache.rglob("model.pt"))


def test_a_missing_file_falls_back_to_practice(mirror):
    (mirror / "model.pt").unlink()
    with pytest.warns(PuzzleWarning, match="HTTP 404.*practice.*PUZZLE=FOLDER"):
        assert find_puzzle() is None


def test_a_server_that_never_answers_falls_back_to_practice(monkeypatch, empty_cache):
    monkeypatch.setattr(official, "PATIENCE", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("PUZZLE_HELPERS_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.warns(PuzzleWarning, match="no answer within"):
            assert find_puzzle() is None
