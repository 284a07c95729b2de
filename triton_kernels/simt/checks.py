"""Reporting a bad value from a kernel. Its arguments CHECK and `errors_ptr` say how, and with neither it does not.

CHECK is the operator's name, for the message of a device assert, which needs `debug=True`. An NPU has no usable assert,
so there the kernel stores a code at `errors_ptr`.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels import faults

BAD_OFFSETS, BAD_INDEX, BAD_SOURCE = map(tl.constexpr, (faults.OFFSETS, faults.INDEX, faults.SOURCE))
BAD_PLACE, BAD_BLOCK, BAD_COUNT = map(tl.constexpr, (faults.PLACE, faults.BLOCK, faults.COUNT))
BAD_TOTAL, BAD_SAMPLE, OVERFLOW = map(tl.constexpr, (faults.TOTAL, faults.SAMPLE, faults.OVERFLOW))
REPORTED = tl.constexpr(faults.REPORTED)
describe = triton.constexpr_function(faults.describe)


@triton.jit
def require(holds: tl.tensor, FAULT: tl.constexpr, errors_ptr: tl.tensor, CHECK: tl.constexpr) -> None:
    if errors_ptr is not None:
        held = holds.to(tl.int32)
        tl.store(errors_ptr + held * 0, REPORTED + FAULT, held == 0)
    elif CHECK is not None:
        tl.device_assert(holds, describe(CHECK, FAULT))


@triton.jit
def check_offsets(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, errors_ptr: tl.tensor,
    CHECK: tl.constexpr, ROWS: tl.constexpr,
) -> None:
    """Require that the offsets rise within [0, length]. Each program takes about as many as its tile has ROWS."""
    CHECKED: tl.constexpr = 128 if ROWS < 128 else ROWS
    if errors_ptr is not None or CHECK is not None:
        step = tl.num_programs(0).to(tl.int64) * CHECKED
        for first in range(tl.program_id(0).to(tl.int64) * CHECKED, segments + 1, step):
            entry = first + tl.arange(0, CHECKED).to(tl.int64)
            low = tl.load(offsets_ptr + entry * stride, entry <= segments, 0)
            high = tl.load(offsets_ptr + (entry + 1) * stride, entry < segments, low)
            require((low >= 0) & (low <= high) & (high <= length), BAD_OFFSETS, errors_ptr, CHECK)
