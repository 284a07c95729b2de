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
CHECKED = tl.constexpr(1024)  # the offsets that one spare program checks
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
    return cdiv(offsets, CHECKED.value)


@triton.jit
def is_spare(segments: tl.tensor) -> tl.tensor:
    return tl.num_programs(0) - 1 - tl.program_id(0) <= segments // CHECKED


@triton.jit
def check_offsets(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, errors_ptr: tl.tensor,
    CHECK: tl.constexpr, INDEX: tl.constexpr,
) -> None:
    """In a spare program, require that its share of the offsets rises within [0, length]."""
    if errors_ptr is not None or CHECK is not None:
        segment = (tl.num_programs(0) - 1 - tl.program_id(0)).to(INDEX) * CHECKED + tl.arange(0, CHECKED)
        pointers, exists = offsets_ptr + segment * stride, segment < segments
        rises = tl.load(pointers, exists, 0) <= tl.load(pointers + stride, exists, 0)
        lowest, highest = tl.load(offsets_ptr), tl.load(offsets_ptr + tl.cast(segments, INDEX) * stride)
        require(rises & (lowest >= 0) & (highest <= length), BAD_OFFSETS, errors_ptr, CHECK)
