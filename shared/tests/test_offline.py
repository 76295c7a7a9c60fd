"""A model that has safetensors only as the Hub's conversion, fetched once and then used offline."""

import hashlib
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

import pytest
from huggingface_hub import scan_cache_dir

from posbias.models.tiny import tiny_model, tiny_tokenizer

MAIN, CONVERSION = "a" * 40, "b" * 40
WHEN = "2024-01-01T00:00:00.000Z"
OFFER = {"title": "", "status": "open", "num": 5, "author": {"name": "SFconvertbot"}}
OFFER |= {"repo": {"name": "old/model", "type": "model"}, "isPullRequest": True, "createdAt": WHEN}
SCALE = "description: One sweep.\nposbias: {sweeps: {old: {model: old/model, items: 3, limit: 1}}}"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        commit, body = self.find(urlsplit(self.path).path)
        self.send_response(404 if body is None else 200)
        self.send_header("X-Repo-Commit", commit)
        if body is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body or b"")

    do_HEAD = do_GET

    def find(self, path):
        if path.endswith("/discussions"):
            return MAIN, json.dumps({"discussions": [OFFER], "count": 1, "start": 0}).encode()
        if "/commits/" in path:
            commit = {"authors": [], "date": WHEN, "title": "", "message": ""}
            return MAIN, json.dumps([commit | {"id": id} for id in (CONVERSION, MAIN)]).encode()
        commit = CONVERSION if CONVERSION in path else MAIN
        file = self.server.folder / path.rpartition("/")[2]
        is_there = file.is_file() and (commit == CONVERSION or file.suffix != ".safetensors")
        return commit, file.read_bytes() if is_there else None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder = tmp_path / "served"
        tiny_model("llama").save_pretrained(server.folder)
        tiny_tokenizer().save_pretrained(server.folder)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_converted_weights_are_downloaded_by_plan_and_found_offline(hub, tmp_path):
    def posbias(*words, offline):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment |= {"HF_HOME": str(tmp_path / "home"), "HF_ENDPOINT": hub}
        environment |= {"HF_HUB_OFFLINE": str(int(offline)), "no_proxy": "127.0.0.1"}
        command = [sys.executable, "-c", "from posbias.cli.main import main; main()", *words]
        command += ["--scale", "own.yaml"]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    (tmp_path / "own.yaml").write_text(SCALE)
    code, output = posbias("plan", "--download", offline=False)
    assert code == 0, output
    code, output = posbias("reproduce", offline=True)
    assert code == 0, output
    assert not scan_cache_dir(tmp_path / "home" / "hub").warnings

    next(tmp_path.glob(f"home/hub/*/snapshots/{CONVERSION}/model.safetensors")).unlink()
    code, output = posbias("plan", "--results", "other", offline=True)
    assert code == 1 and "plan --download" in output, output
