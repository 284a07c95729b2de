"""The check can fail: on what the 950's compiler gets wrong, and on kernels that are wrong."""

import pytest
import torch
import triton
import triton.language as tl

from tests.ascend950 import compiler, cpu, standin
from tests.support import POISON, Fenced, check_move
from tilemove.launch._runtime import backends

pytestmark = [pytest.mark.usefixtures("simt"), pytest.mark.timeout(300, method="thread")]
HEIGHT, WIDTH, SHIFT = 8, 200, 3


@triton.jit
def roll_with_a_fill(x_ptr, y_ptr, height, width, shift, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Shift each row left, as `roll` once did. The pass takes the 1 in the mask for the width of the tile."""
    row, column = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    wraps = (column < width - shift).to(tl.int32) | (row < 0).to(tl.int32) << 1
    inside, at = (row < height) & (column < width), row * width + column
    is_kept = wraps == 1
    tl.store(y_ptr + at, 0, inside & ~is_kept)
    tl.store(y_ptr + at, tl.load(x_ptr + at + shift, inside & is_kept), inside & is_kept)


@triton.jit
def divide(x_ptr, y_ptr, divisor, LANES: tl.constexpr):
    lane = tl.arange(0, LANES)
    tl.store(y_ptr + lane, tl.load(x_ptr + lane) // divisor)


@triton.jit
def copy(x_ptr, y_ptr, start, LANES: tl.constexpr, ALIGNMENT: tl.constexpr):
    lane = tl.arange(0, LANES)
    tl.store(y_ptr + lane, tl.load(x_ptr + tl.multiple_of(start + lane, ALIGNMENT)))


def options(**changed):
    return {**backends.for_device(standin.NPU).options, "num_warps": 4, **changed}


def check_roll(results, **changed):
    def ours(x, out):
        roll_with_a_fill[(1,)](x, out, HEIGHT, WIDTH, SHIFT, HEIGHT, 256, **options(**changed))
        results.append(out)
        return out

    check_move(ours, lambda x: torch.nn.functional.pad(x[:, SHIFT:], (0, SHIFT)), (HEIGHT, WIDTH), torch.int16)


def test_our_options_cure_the_miscompiled_roll():
    check_roll([])


def test_the_compilers_own_passes_miscompile_it():
    results = []
    with pytest.raises(AssertionError):
        check_roll(results, simt_optimization_mode=0)
    assert (results[0][:, 1:-SHIFT].contiguous().view(torch.uint8) == POISON).all()  # one column was moved


def test_the_division_of_int32_is_right_only_from_0_to_2_to_the_30():
    """This is why the launchers take 64 bits so early, and why `roll` widens the shifts that it loads."""
    x = torch.tensor([0, 8, 9, 12345, 2**30 - 1, 2**31 - 1, -1, -100])

    def is_right(dtype):
        y = torch.zeros(len(x), dtype=dtype)
        divide[(1,)](x.to(dtype), y, 9, len(x), **options())
        return (y == x.div(9, rounding_mode="trunc")).tolist()

    assert is_right(torch.int32) == [True] * 5 + [False] * 3
    assert is_right(torch.int64) == [True] * 8


@pytest.mark.parametrize(("start", "length", "alignment", "message"), [
    (-3, 512, 1, "out-of-bounds load of 4 bytes in global memory, by thread 0 of program 0"),
    (9, 512, 1, "out-of-bounds load"), (3, 511, 1, "out-of-bounds store"), (3, 512, 16, "misaligned load"),
])
def test_a_bad_access_is_found_and_not_made(start, length, alignment, message):
    x, y = Fenced((520,), torch.int32, random=True), Fenced((length,), torch.int32)
    with pytest.raises(cpu.MemoryFault, match=f"copy: {message}"):
        copy[(1,)](x.tensor, y.tensor, start, 512, alignment, **options())
    assert y.fence_intact()


def test_code_that_the_compiler_refuses_is_an_error():
    with pytest.raises(compiler.Rejected, match=r"tt\.nothing"):
        compiler.planned("module { tt.nothing }", 4, 0, False)


def test_a_missing_compiler_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setattr(compiler, "FOLDER", tmp_path)
    with pytest.raises(FileNotFoundError, match=r"ascendnpu-ir==1\.2\.0"):
        compiler.require_tools()
