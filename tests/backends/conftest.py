"""A model on disk, and servers of our own on loopback."""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import httpx2
import pytest

from posbias.backends.tiny import tiny_model, tiny_tokenizer


@pytest.fixture
def saved(tmp_path):
    def save(family="llama"):
        folder = tmp_path / family
        tiny_model(family, head_dim=32, max_position_embeddings=1024).save_pretrained(folder)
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
