"""The main job: the engines in examples/, on the device or in this environment's emulator."""

import re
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
{before}
runpy.run_path("examples/{example}.py", run_name="__main__")
"""
# Each launch's kernel is printed, among the example's own lines.
COUNTING = """
from tilemove.launch._runtime import variants
def counting(backend, kernel, *others, build=variants.build):
    relaunch = build(backend, kernel, *others)
    return lambda *values: (print("launched", kernel.__name__), relaunch(*values))
variants.build = counting
"""
in_this_emulator = pytest.mark.parametrize(
    "folder", ["ascend" if ASCEND_TRITON else pytest.param("gpu", marks=pytest.mark.long)]
)


def run(example, folder, before=""):
    pytest.importorskip("transformers")
    script = SCRIPT.format(emulated=HOME.type == "cpu", folder=folder, example=example, before=before)
    return subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True, text=True)


@in_this_emulator
def test_distilgpt2_decodes_from_one_pool_with_a_compiled_write_and_a_hook(folder):
    done = run("paged_decoding", folder)
    assert done.returncode == 0, done.stderr
    compiled, *verdicts = done.stdout.splitlines()[-3:]
    assert verdicts == ["copies no cache: True", "identical to generate: True"]
    assert all(kernel in compiled for kernel in ("gather_kv_cache", "ragged_range", "scatter_rows", "slot_mapping"))


@in_this_emulator
def test_generate_batch_writes_and_reads_its_cache_in_one_launch_each(monkeypatch, folder):
    monkeypatch.setenv("TILEMOVE_AUTOTUNE", "0")  # tuning would launch each config
    done = run("generate_batch", folder, COUNTING)
    assert done.returncode == 0, done.stderr
    *lines, counts, verdict = done.stdout.splitlines()
    writes, reads = map(int, re.findall(r"\d+", counts))
    assert verdict == "identical to the unchanged engine: True" and writes >= reads > 0
    launched = [line for line in lines if line.startswith("launched")]
    assert len(launched) == writes + reads and all(re.search("scatter_rows|copy_short_rows", line) for line in launched)


@pytest.mark.long
@pytest.mark.parametrize(("change", "named"), [
    ("del cache.ATTN_TYPE_TO_ALLOCATOR", "ATTN_TYPE_TO_ALLOCATOR"),
    ("cache.FullAttentionCacheAllocator.update = lambda self, states: None", "update takes other arguments"),
], ids=["name", "signature"])
def test_generate_batch_says_when_transformers_has_moved_its_internals(change, named):
    before = f"from transformers.generation.continuous_batching import cache; {change}"
    done = run("generate_batch", "ascend" if ASCEND_TRITON else "gpu", before)
    assert done.returncode == 1 and "has moved" in done.stderr and named in done.stderr
    assert "Traceback" not in done.stderr
