"""Reporting a bad value from a kernel. Its arguments CHECK and `errors_ptr` say how, and with neither it does not.

CHECK is the operator's name, for the message of a device assert, which needs `debug=True`. An NPU has no usable assert,
so there the kernel stores a code at `errors_ptr`.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels import faults
from tilemove.triton_kernels.sizes import cdiv

BAD_OFFSETS, BAD_INDEX, BAD_SOURCE = map(tl.constexpr, (faults.OFFSETS, faults.INDEX, faults.SOURCE))
BAD_PLACE, BAD_BLOCK, BAD_COUNT = map(tl.constexpr, (faults.PLACE, faults.BLOCK, faults.COUNT))
BAD_TOTAL, BAD_SAMPLE, OVERFLOW = map(tl.constexpr, (faults.TOTAL, faults.SAMPLE, faults.OVERFLOW))
REPORTED = tl.constexpr(faults.REPORTED)
# A spare program checks so many offsets at a time. More programs than the second would wait for room on the chip.
CHECKED, MOST_SPARE = tl.constexpr(256), tl.constexpr(1024)
describe = triton.constexpr_function(faults.describe)


@triton.jit
def require(holds: tl.tensor, FAULT: tl.constexpr, errors_ptr: tl.tensor, CHECK: tl.constexpr) -> None:
    if errors_ptr is not None:
        held = holds.to(tl.int32)
        tl.store(errors_ptr + held * 0, REPORTED + FAULT, held == 0)
    elif CHECK is not None:
        tl.device_assert(holds, describe(CHECK, FAULT))


def spare_programs(offsets: int) -> int:
    """Return how many programs a grid needs after its tiles, to check so many offsets. No tile then waits for that."""
    return min(cdiv(offsets, CHECKED.value), MOST_SPARE.value)


@triton.jit
def is_spare(segments: tl.tensor) -> tl.tensor:
    return tl.num_programs(0) - 1 - tl.program_id(0) <= tl.minimum(segments // CHECKED, MOST_SPARE - 1)


@triton.jit
def check_offsets(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, errors_ptr: tl.tensor,
    CHECK: tl.constexpr,
) -> None:
    """In a spare program, require that its share of the offsets rises within [0, length]."""
    if errors_ptr is not None or CHECK is not None:
        first = (tl.num_programs(0) - 1 - tl.program_id(0)).to(tl.int64) * CHECKED
        last, lane = tl.load(offsets_ptr + tl.cast(segments, tl.int64) * stride), tl.arange(0, CHECKED)
        ends_hold = (tl.load(offsets_ptr) >= 0) & (last <= length)
        while first <= segments:
            pointers = offsets_ptr + first * stride + lane.to(tl.int64) * stride
            has_next = lane < tl.minimum(segments - first, CHECKED).to(tl.int32)
            rises = tl.load(pointers, has_next, 0) <= tl.load(pointers + stride, has_next, 0)
            require(rises & ends_hold, BAD_OFFSETS, errors_ptr, CHECK)
            first += MOST_SPARE * CHECKED
