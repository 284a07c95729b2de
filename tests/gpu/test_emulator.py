"""The emulator passes a plain copy with the counts that arithmetic gives, and refuses wrong kernels."""

import dataclasses

import pytest
import torch
import triton
import triton.language as tl

from tests.gpu.emulator import Fault

pytestmark = [pytest.mark.usefixtures("launches"), pytest.mark.filterwarnings("ignore:.*fp_fusion")]


@triton.jit(do_not_specialize=["start"])
def copy(x_ptr, y_ptr, start, n, FLAW: tl.constexpr):
    at = tl.program_id(0) * (512 if FLAW == "overlap" else 1024) + tl.arange(0, 1024)
    source = at + tl.multiple_of(start + tl.num_programs(0) - 2, 4)
    mask = None if FLAW == "unmasked" else at < n
    if FLAW == "mask":
        mask = tl.max_constancy(mask, 4)
    words = tl.load(x_ptr + source, mask)
    tl.store(y_ptr + at, tl.exp(words) if FLAW == "exp" else words, mask)


@triton.jit
def transpose(x_ptr, y_ptr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    tl.store(y_ptr + at, tl.trans(tl.load(x_ptr + at)))


@triton.jit
def chase(x_ptr, y_ptr):
    at = tl.arange(0, 128)
    tl.store(y_ptr + at, tl.load(x_ptr + tl.load(x_ptr + tl.load(x_ptr + at))))


@triton.jit(do_not_specialize=["n"])
def copy_in_turns(x_ptr, y_ptr, n):
    for first in range(0, n, 128):
        at = first + tl.arange(0, 128)
        tl.store(y_ptr + at, tl.load(x_ptr + at))


def test_a_copy_and_its_counts(launches):
    x, y = torch.randn(2052), torch.zeros(2048)
    copy[2,](x, y, 4, 2048, "")
    counts = launches[-1]
    assert torch.equal(y, x[4:])
    assert (counts.store_sectors, counts.shared_cycles, counts.depth, counts.total_depth) == (256, 0, 1, 2)
    assert (counts.load_sectors, counts.program_load_sectors) == (16 * 17, 2 * 129)  # each straddles a sector
    assert counts.store_lines == 64


@triton.jit
def narrow(x_ptr, y_ptr):
    at = ((tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)) * 256
    at += tl.arange(0, 256)
    tl.store(y_ptr + at, tl.load(x_ptr + at, eviction_policy="evict_last").to(tl.bfloat16))


def test_what_inductor_needs_a_grid_of_three_axes_cache_hints_and_bfloat16():
    x, y = torch.randn(24 * 256), torch.zeros(24 * 256, dtype=torch.bfloat16)
    x[:2] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8])  # ties
    narrow[2, 3, 4](x, y)
    assert torch.equal(y, x.bfloat16())


def test_dependent_loads(launches):
    x, y = torch.randperm(128), torch.zeros(128, dtype=torch.int64)
    chase[1,](x, y)
    assert torch.equal(y, x[x[x]]) and launches[-1].depth == 3
    copy_in_turns[1,](torch.zeros(640), torch.zeros(640), 640)
    assert launches[-1].depth == 5


@pytest.mark.parametrize(("flaw", "start", "n", "message"), [
    ("", 1, 2048, "misaligned"),  # a false multiple_of
    ("unmasked", 0, 2000, "out of bounds"),
    ("mask", 0, 2001, "out of bounds"),  # a false max_constancy
    ("overlap", 0, 2048, "written by another program"),
])
def test_wrong_kernels(flaw, start, n, message):
    with pytest.raises(Fault, match=message):
        copy[2,](torch.zeros(start + n), torch.zeros(n), start, n, flaw)


def test_an_unknown_instruction():
    with pytest.raises(NotImplementedError, match="unknown PTX instruction"):
        copy[1,](torch.zeros(16), torch.zeros(16), 0, 16, "exp")


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64])
def test_shared_memory_needs_its_barriers(dtype, launches, monkeypatch):
    x, y = torch.randint(100, (2, 64, 64), dtype=dtype)
    launcher = transpose[1,](x, y).run
    assert torch.equal(y, x.T) and launches[-1].shared_cycles >= 2 * x.nbytes // 128
    code = [instruction for instruction in launcher.kernel.code if instruction.opcode != "bar.sync"]
    monkeypatch.setattr(launcher, "kernel", dataclasses.replace(launcher.kernel, code=code))
    with pytest.raises(Fault, match="no barrier"):
        transpose[1,](x, y)


@triton.jit
def reverse_in_place(x_ptr, BARRIER: tl.constexpr):
    at = tl.arange(0, 128)
    words = tl.load(x_ptr + 127 - at)
    if BARRIER:
        tl.debug_barrier()
    tl.store(x_ptr + at, words)


def test_global_memory_needs_a_barrier_too():
    x = torch.arange(128)
    reverse_in_place[1,](x, True)
    assert torch.equal(x, torch.arange(128).flip(0))
    with pytest.raises(Fault, match="writes a byte read by another thread"):
        reverse_in_place[1,](x, False)


@triton.jit
def divide(x_ptr):
    at = tl.arange(0, 128)
    tl.store(x_ptr + at, 7 // tl.load(x_ptr + at))


def test_division_by_zero():
    with pytest.raises(Fault, match="division by zero"):
        divide[1,](torch.arange(128, dtype=torch.int32))
