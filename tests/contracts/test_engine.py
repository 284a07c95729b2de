"""The main job: examples/paged_decoding.py, on the device or in this environment's emulator."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ASCEND_TRITON, HOME

SCRIPT = """
import runpy
if {emulated}:
    from tests.{folder} import emulator
    emulator.install()
runpy.run_path("examples/paged_decoding.py", run_name="__main__")
"""


@pytest.mark.parametrize("folder", ["ascend" if ASCEND_TRITON else pytest.param("gpu", marks=pytest.mark.long)])
def test_distilgpt2_decodes_from_one_pool_with_a_compiled_write_and_a_hook(folder):
    pytest.importorskip("transformers")
    script = SCRIPT.format(emulated=HOME.type == "cpu", folder=folder)
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    compiled, *verdicts = done.stdout.splitlines()[-3:]
    assert verdicts == ["copies no cache: True", "identical to generate: True"]
    assert all(kernel in compiled for kernel in ("gather_kv_cache", "ragged_range", "scatter_rows", "slot_mapping"))
