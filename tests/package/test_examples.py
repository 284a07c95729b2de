import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.long
EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=600,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(("name", "lines"), [
    ("swin.py", [f"identical output and gradients {way}: True" for way in ("under enable()", "with fused windows")]),
    ("recommender.py", ["identical interactions: True", "same gradients: True"]),
    ("length_regulator.py", ["identical output: True", "same gradients: True"]),
], ids=["swin", "recommender", "length_regulator"])
def test_example(name, lines):
    assert output_of(EXAMPLES / name)[-len(lines):] == lines


def test_packed_all_reduce():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    lines = output_of(*torchrun, EXAMPLES / "packed_all_reduce.py")
    assert lines[-2:] == ["sent 50.4% of the bytes", "identical to a full all-reduce: True"]
