"""The kernel that tries, on a real device, what the forms that gather rely on and no emulator can vouch for."""

import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import own_share
from tilemove.triton_kernels.ascend.lanes import clamp, divide, gather, together
from tilemove.triton_kernels.tuning import jit


@jit
def trial_kernel(x_ptr: tl.tensor, y_ptr: tl.tensor, blocks: tl.tensor, LANES: tl.constexpr) -> None:
    """Reverse each block of LANES words, by way of `together`, `divide` and `gather`."""
    lane, half = tl.arange(0, LANES), tl.arange(0, LANES // 2)
    first, stop = own_share(blocks)
    for block in range(first, stop):
        x = x_ptr + block * LANES
        words = together(tl.load(x + half), tl.load(x + LANES // 2 + half))
        divisor = tl.cast(block, tl.int32) * 37 + 3
        same_lane, _ = divide(lane * divisor + (divisor - 1) * (lane & 1), divisor)
        tl.store(y_ptr + block * LANES + lane, gather(words, clamp(LANES - 1 - same_lane, LANES - 1)))
