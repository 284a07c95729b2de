"""The yardstick for host time: a copy, launched as Triton's first tutorial launches its kernel."""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def _copy(x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, tl.load(x_ptr + at, at < n), at < n)


def copy(x: torch.Tensor) -> torch.Tensor:
    y, n = torch.empty_like(x), x.numel()
    _copy[(triton.cdiv(n, BLOCK),)](x, y, n, BLOCK=BLOCK)
    return y
