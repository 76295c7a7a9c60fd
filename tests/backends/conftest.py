"""A model on disk, and servers of our own on loopback."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx2
import pytest

from posbias.models import http_client
from posbias.models.tiny import tiny_model, tiny_tokenizer


@pytest.fixture
def saved(tmp_path):
    def save(family="llama", **generation):
        folder = tmp_path / family
        model = tiny_model(family, head_dim=32, max_position_embeddings=1024)
        model.generation_config.update(**generation)
        model.save_pretrained(folder)
        tiny_tokenizer().save_pretrained(folder)
        return str(folder)

    return save


@pytest.fixture
def serving(tmp_path):
    """Start a command that takes --host and --port; give its address once it answers."""

    def stop(server):
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()

    def start(*command, **environment):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        log = stack.enter_context((tmp_path / "server.log").open("w"))
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            env=os.environ | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        stack.callback(stop, server)
        deadline = time.monotonic() + 600
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.RequestError):
                if httpx2.get(f"http://127.0.0.1:{port}/health").is_success:
                    return f"http://127.0.0.1:{port}/v1"
            time.sleep(0.3)
        pytest.fail((tmp_path / "server.log").read_text()[-5000:])

    with ExitStack() as stack:
        yield start


@pytest.fixture
def mock(monkeypatch):
    """`mock(reply)` gives an address and the requests so far. `reply` sees the request's number."""
    monkeypatch.setattr(http_client, "FIRST_PAUSE", 0.001)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-123")
    servers = []

    def start(reply):
        seen = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                seen.append((self.headers["Authorization"], body))
                status, content, *headers = reply(len(seen), body)
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(json.dumps(content).encode())

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}/v1", seen

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def pauses(mock, monkeypatch):
    """The client's pauses in seconds. They take no time, but its clock follows them."""
    taken = []

    class Hurried(threading.Event):
        def wait(self, seconds):
            taken.append(seconds)
            return self.is_set()

    monkeypatch.setattr(http_client, "FIRST_PAUSE", 1.0)
    monkeypatch.setattr(http_client, "Event", Hurried)
    clock = SimpleNamespace(monotonic=lambda: sum(taken), time=time.time)
    monkeypatch.setattr(http_client, "time", clock)
    return taken
