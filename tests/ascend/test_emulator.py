"""Deliberately wrong kernels, which Triton's interpreter would pass, to show that the checks can fail."""

import pytest
import torch
import triton
import triton.language as tl

from tests.ascend import emulator, hivm


@triton.jit
def right(x, y, n, s):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + i, tl.load(x + i, i < n), i < n)


@triton.jit
def swapped_mask(x, y, n, s):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + i, tl.load(x + i, i < n), n > i)


@triton.jit
def masked_gather(x, y, n, s):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + i, tl.load(x + tl.load(x + i, i < n, -1), i < n), i < n)


@triton.jit
def masked_scalar(x, y, n, s):
    tl.store(y + tl.program_id(0), tl.load(x + s, s < n, 0))


@triton.jit
def empty_range(x, y, n, s):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + i, i, (i >= s) & (i < n))


@triton.jit
def shared_tile(x, y, n, s):
    i = tl.arange(0, 16)
    tl.store(y + i, tl.load(x + i), i % 3 == tl.program_id(0))


@triton.jit
def modulo_roll(x, y, n, s):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + i, tl.load(x + (i + s) % n, i < n), i < n)


@triton.jit
def halve(x, y, n, s):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(y + i, tl.load(x + i, i < n) // s, i < n)


@triton.jit
def oversized(x, y, n, s):
    i = tl.program_id(0) * 65536 + tl.arange(0, 65536)
    tl.store(y + i, tl.load(x + i, i < n), i < n)


@triton.jit
def filled(x, y, n, s):
    for start in range(0, n, 16):
        i = start + tl.arange(0, 16)
        tl.store(y + i, tl.load(x + i, i < n), i < n)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(emulator, "observers", [])

    def launch(kernel, programs=3, dtype=torch.int32):
        x = torch.arange(37, dtype=dtype)
        with emulator.recording() as runs:
            kernel[(programs,)](x, torch.zeros_like(x), 37, 40)
        return runs[0]

    return launch


def test_a_right_kernel_is_counted(run):
    result = run(right)
    assert result.launched.args["y"].tolist() == list(range(37))
    assert list(result.traffic["x"].copies) == [3, 0, 0] and result.core_bytes == [128, 128, 40]
    assert result.work[0][:6] == (1, 128, 1, 128, 0, 0)  # 64 bytes cost a whole burst
    assert not hivm.element_loops(hivm.of(result)) and not hivm.double_buffered(hivm.of(result))


@pytest.mark.parametrize(("kernel", "message"), [
    (swapped_mask, "out-of-bounds"), (masked_gather, "out-of-bounds read"), (masked_scalar, "out-of-bounds read"),
    (empty_range, "negative copy length"), (shared_tile, "race"),
])
def test_memory_faults(run, kernel, message):
    with pytest.raises(emulator.MemoryFault, match=message):
        run(kernel)


def test_too_many_programs(run):
    with pytest.raises(RuntimeError, match="65536"):
        run(right, 65536)


def test_slow_and_inexact_kernels(run):
    assert run(modulo_roll).traffic["x"].copies[2] >= 37
    assert hivm.element_loops(hivm.of(run(halve, dtype=torch.int64)))
    assert all(hivm.divides_in_floating_point(hivm.of(run(halve), version)) for version in hivm.VERSIONS)
    with pytest.raises(hivm.Rejected, match="ub overflow"):
        hivm.of(run(oversized))


@pytest.mark.parametrize("version", ["1.1.0", "1.2.0"])
def test_a_plain_masked_load_waits_for_every_store_on_cann_9(run, version):
    result = run(filled, programs=1)
    (fill,) = hivm.fills(hivm.of(result, version))
    assert hivm.waits_for_stores(fill)
    with pytest.raises(AssertionError, match="filled"):
        hivm.check(result)


@triton.jit
def wild_gather(x, y, n, s):
    i = tl.arange(0, 16)
    tl.store(y + i, tl.gather(tl.load(x + i), i + 1, 0))


def test_a_gathers_indices_are_checked(run):
    with pytest.raises(emulator.MemoryFault, match="out-of-bounds gather: element 16 of 16"):
        run(wild_gather, 1, torch.float32)
