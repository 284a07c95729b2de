"""Every pair of source and target offsets within a 16-byte vector, on the configs that realign."""

import functools

import pytest
import torch

from tests.operators import test_triangle
from tests.support import check_move, runnable
from tilemove import launch
from tilemove.triton_kernels import triangle
from tilemove.triton_kernels.common import strided_copy

each_width = pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64], ids=str)


def realigning(module):
    tilings = [tiling for tiling in runnable(module.TILINGS) if tiling.realign or tiling.target == "ascend"]
    return pytest.mark.parametrize("tiling", tilings[-1:], indirect=True, ids=lambda tiling: tiling.label)


@realigning(strided_copy)
@each_width
@pytest.mark.parametrize("run_bytes", [256, 1040])
def test_rolls(tiling, dtype, run_bytes):
    """One axis steps through the source's offsets and the other through the target's."""
    phases = 16 // dtype.itemsize
    for k in range(3):
        n, shift = run_bytes // dtype.itemsize - k, 0 if run_bytes == 256 else (2 * k + 1) * (-1) ** k
        pitch = n // 16 * 16 + 32
        x, y = ([phases * pitch + 17, pitch, 1], k), ([phases * pitch + 32, pitch + 1, 1], 3 * k)
        ours, oracle = (functools.partial(roll, shifts=shift, dims=2) for roll in (launch.roll, torch.roll))
        check_move(ours, oracle, (phases, phases, n), dtype, x, y)


@realigning(triangle)
@each_width
@pytest.mark.parametrize(("mode", "uplo", "diagonal"), [("pack", "U", True), ("unpack", "L", False)])
def test_triangles(tiling, dtype, mode, uplo, diagonal):
    form = {"uplo": uplo, "order": "row", "diagonal": diagonal}
    test_triangle.check(mode, (), 768 // dtype.itemsize + 1, form, dtype, "offset", "offset")
