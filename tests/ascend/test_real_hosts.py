"""What a host with CANN does differently from the emulator, as far as that can run without CANN."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

from tests.ascend import emulator, hivm
from tests.commands import python
from tests.oracles import advance_step as decoding
from tilemove import launch
from tilemove.launch._runtime import backends, winners
from tilemove.triton_kernels.tuning import time_briefly

PROFILED = """
import torch
from tests.ascend import profiler
from tilemove import launch
profiler.install()
x = torch.arange(35.0).view(5, 7)
for _ in range(2):
    assert torch.equal(launch.slice_v3(x, (1, 2), (3, 4)), x[1:4, 2:6])
"""


def test_the_profiler_gets_the_shapes_of_a_first_call_and_of_a_relaunch():
    """Its launcher asks each pointer for `size()`, and crashes on what `triton.reinterpret` gives."""
    command = [sys.executable, "-c", PROFILED]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout.splitlines()[-2:]) == (0, ["profiled: 5x7 3x4"] * 2), done.stderr


@pytest.mark.parametrize(("drafts", "options", "stepped"), [
    (0, {"cann_cores": 3}, None),
    *((0, {}, name) for name in (*decoding.STATE, "sampled_token_ids")),
    *((2, {}, name) for name in (*decoding.STATE, "sampled_token_ids", "spec_token", "accepted_num")),
])
def test_every_compiler_takes_one_strided_vector_among_contiguous_ones(drafts, options, stepped):
    fences = {}
    for name, values in decoding.values(9, None if drafts else 7, drafts=drafts).items():
        fences |= decoding.fenced({name: values}, layout="stepped" if name == stepped else "contiguous")
    with emulator.recording() as runs:
        decoding.check_step(fences, check=False, **options)
    (run,) = runs
    assert all(hivm.double_buffered(hivm.of(run, version)) for version in hivm.VERSIONS)


def test_a_missing_compiler_is_an_error():
    with pytest.raises(FileNotFoundError, match=r"ascendnpu-ir==0\.9"):
        hivm.planned("", "0.9")


@pytest.fixture
def failing_timer(monkeypatch, tmp_path):
    monkeypatch.delenv("TILEMOVE_AUTOTUNE")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(winners, "_known", {})

    def fail_with(error):
        def timer(call, **options):
            call()  # Triton's allocates its buffer after one run
            raise error

        monkeypatch.setattr(triton.runtime.driver.active, "get_benchmarker", lambda: timer)

    with backends.forced(backends.for_device(None)):
        yield fail_with


@pytest.mark.parametrize("kind", [RuntimeError, torch.OutOfMemoryError])
def test_an_npu_too_full_to_time_on_advances_once_on_the_default(failing_timer, kind):
    failing_timer(kind("NPU out of memory. Tried to allocate 192.00 MiB"))
    decoding.check_step(decoding.fenced(decoding.values(70)), check=False)
    assert not winners._known


def test_other_failures_of_the_timer_are_raised(failing_timer):
    failing_timer(RuntimeError("the device is lost"))
    with pytest.raises(RuntimeError, match="the device is lost"):
        decoding.step(decoding.fenced(decoding.values(70)), check=False)


@pytest.mark.parametrize(("status", "failures", "attempts"), [(-11, 2, 3), (-11, 9, 3), (1, 9, 1)])
def test_only_a_compiler_that_crashed_is_run_again(monkeypatch, tmp_path, status, failures, attempts):
    run, started = subprocess.run, []

    def unreliable(command, *args, **options):
        if str(command[0]).endswith("triton-adapter-opt"):
            started.append(command)
            if len(started) <= failures:
                raise subprocess.CalledProcessError(status, command, stderr=b"")
        return run(command, *args, **options)

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(subprocess, "run", unreliable)
    x, window = torch.ones(1, 1, 1, 1), 900 + failures + status  # a window of its own, so that nothing has compiled it
    with pytest.raises(Exception, match="ConvertTritonIRToLinalgIR") if failures > 2 else contextlib.nullcontext():
        assert launch.window_partition(x, (1, window)).flatten().tolist() == [1] + [0] * (window - 1)
    assert len(started) == attempts


@triton.jit
def widened(x, y, UNSIGNED: tl.constexpr):
    low = tl.load(x + tl.arange(0, 16))
    if UNSIGNED:
        low = low.to(tl.uint32, bitcast=True)
    tl.store(y + tl.arange(0, 16), low.to(tl.int64) + (low > 3).to(tl.int64))


@pytest.mark.parametrize("unsigned", [True, False])
def test_an_operation_that_the_compilers_change_fails_any_test(unsigned):
    with pytest.raises(AssertionError, match="widened with its sign") if unsigned else contextlib.nullcontext():
        widened[(1,)](torch.zeros(16, dtype=torch.int32), torch.zeros(16, dtype=torch.int64), unsigned)


def test_a_cache_that_has_lost_a_binary_compiles_again(tmp_path):
    script = (
        "import torch; from tests.ascend import emulator; from tilemove import launch; emulator.install();"
        "print(launch.roll(torch.arange(3), 1).tolist())"
    )
    assert python(script, TRITON_CACHE_DIR=str(tmp_path)).stdout == "[2, 0, 1]\n"
    (binary,) = tmp_path.rglob("*.npubin")
    binary.unlink()
    done = python(script, TRITON_CACHE_DIR=str(tmp_path))
    assert done.stdout == "[2, 0, 1]\n", done.stderr


def test_times_are_milliseconds_whatever_the_bench_method(monkeypatch):
    def timer(call, **options):
        return [1000.0 if os.environ.get("TRITON_BENCH_METHOD") == "npu" else 1.0]

    monkeypatch.setenv("TRITON_BENCH_METHOD", "npu")
    monkeypatch.setattr(triton.runtime.driver.active, "get_benchmarker", lambda: timer)
    assert time_briefly(print, [0.5]) == [1.0] and os.environ["TRITON_BENCH_METHOD"] == "npu"


def test_a_kernel_on_which_the_compiler_always_reads_freed_memory():
    key, caches = torch.randn(8, 4, 100), torch.zeros(2, 2, 4, 16, 100).transpose(2, 3)
    launch.scatter_kv_cache(key, -key, *caches, torch.arange(8).int())
    assert torch.equal(caches[:, 0, :8], torch.stack([key, -key]))
