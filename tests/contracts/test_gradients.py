"""Every operator's gradient is the exact one, rounded once."""

import pytest
import torch

from tests.samples import each_call
from tests.support import ASCEND_TRITON, EXTRA, check_gradient, each_target


@each_target
@each_call
@pytest.mark.parametrize("dtype", [
    *(pytest.param(dtype, marks=[EXTRA] * ASCEND_TRITON) for dtype in (torch.float16, torch.float32)),
    torch.bfloat16, torch.complex64,
], ids=str)
def test_every_operator(tiling, ours, oracle, dtype):
    check_gradient(ours, oracle, (6, 6), dtype)
