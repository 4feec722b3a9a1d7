import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from feedline.paddle.dataset import _transfer, common, mnist

CONTENT = bytes(range(256)) * 1000
MD5 = hashlib.md5(CONTENT).hexdigest()


class Replies(BaseHTTPRequestHandler):
    """Gives the server's replies in turn: bytes, "stall" or an error code."""

    def do_GET(self):
        reply = self.server.replies.pop(0)
        if reply == "stall":
            self.server.finished.wait(30)
        elif isinstance(reply, int):
            self.send_error(reply)
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(reply)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "DATA_HOME", str(tmp_path))
    monkeypatch.delenv("FEEDLINE_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Replies) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/data.bin"
        server.finished = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_a_file_is_fetched_once_with_a_progress_bar(server, tmp_path, capsys):
    server.replies = [CONTENT]
    paths = {common.download(server.url, "set", MD5) for _ in range(2)}
    assert paths == {str(tmp_path / "set" / "data.bin")}
    assert Path(*paths).read_bytes() == CONTENT
    assert "100%" in capsys.readouterr().err


def test_a_cut_transfer_and_a_damaged_cache_are_fetched_again(server, tmp_path):
    server.replies = [CONTENT[:100], CONTENT]
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "named").write_bytes(b"stale")
    assert Path(common.download(server.url, "set", MD5, "named")).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("replies", "cause"),
    [([CONTENT[::-1]] * 3, "checksum"), ([404], "404"), (["stall"], "timed out")],
)
def test_a_failure_leaves_nothing_behind(server, tmp_path, monkeypatch, replies, cause):
    server.replies = list(replies)
    if replies == ["stall"]:
        monkeypatch.setattr(_transfer, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(RuntimeError, match=rf"{cause}.*\n.*save it as .*data\.bin"):
        common.download(server.url, "set", MD5)
    assert os.listdir(tmp_path / "set") == []


def test_without_a_download_mnist_says_which_files_to_put_where(server, monkeypatch):
    server.replies = [503]
    monkeypatch.setattr(mnist, "TRAIN_IMAGE_URL", server.url)
    with pytest.raises(RuntimeError, match=r"t10k-labels-idx1-ubyte\.gz in a folder DIR/mnist"):
        mnist.train()
