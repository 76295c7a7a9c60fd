"""Importing torch takes longer than a small comparison on a server does."""

import subprocess
import sys

SCRIPT = """
import sys, position_bias
options = dict(url=sys.argv[1], items=3, limit=2)
position_bias.probe("m", **options)
position_bias.compare("m", **options)
print("torch" in sys.modules)
"""


def test_probe_and_compare_on_a_server_import_no_torch(mock):
    url, seen = mock(lambda *_: (200, {"choices": [{"text": "yes", "finish_reason": "stop"}]}))
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, url], text=True)
    assert seen and output.splitlines()[-1] == "False"
