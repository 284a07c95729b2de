"""Reporting a bad value from a kernel: it stores a code at `errors_ptr`, unless that is None.

Triton-Ascend's own assert needs TRITON_DEVICE_PRINT, which changes every launch.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels import faults
from tilemove.triton_kernels.ascend.boxes import load_run, offset
from tilemove.triton_kernels.ascend.lanes import FAR, below

BAD_OFFSETS, BAD_INDEX, BAD_SOURCE = map(tl.constexpr, (faults.OFFSETS, faults.INDEX, faults.SOURCE))
BAD_PLACE, BAD_BLOCK, BAD_COUNT = map(tl.constexpr, (faults.PLACE, faults.BLOCK, faults.COUNT))
BAD_TOTAL, BAD_SAMPLE, OVERFLOW = map(tl.constexpr, (faults.TOTAL, faults.SAMPLE, faults.OVERFLOW))
REPORTED = tl.constexpr(faults.REPORTED)
# A core reads up to FEW offsets one by one, and more as vectors of CHECKED.
FEW, CHECKED = tl.constexpr(12), tl.constexpr(1024)
FAR_AS_FLOAT = tl.constexpr(0x4E800000)  # the bits of FAR in float32


@triton.jit
def any_of(truths: tl.tensor) -> tl.tensor:
    if truths.numel > 1:
        truths = tl.max(tl.reshape(tl.where(truths, 1, 0), (truths.numel,)), 0) > 0
    return truths


@triton.jit
def report(is_bad: tl.tensor, FAULT: tl.constexpr, errors_ptr: tl.tensor) -> None:
    if errors_ptr is not None:
        if any_of(is_bad):
            tl.store(errors_ptr, REPORTED + FAULT)


@triton.jit
def _any_falls(offsets_ptr: tl.tensor, count: tl.tensor) -> tl.tensor:
    """Return whether any of up to CHECKED offsets is negative, far too large, or above the one after it."""
    low, high = load_run(offsets_ptr, count, CHECKED), load_run(offsets_ptr + 1, count, CHECKED)
    if low.dtype == tl.int64:  # a `high` that int32 cannot hold is the next `low`, or the core's last offset
        bits = low.to(tl.float32).to(tl.int32, bitcast=True)
        outside = bits | FAR_AS_FLOAT - bits
    else:
        outside = low
    # Each of these is negative where something is wrong.
    signs = high.to(tl.int32) - low.to(tl.int32) | outside
    return tl.min(signs & below(tl.arange(0, CHECKED), count), 0) < 0


@triton.jit
def check_offsets(
    offsets_ptr: tl.tensor, stride: tl.tensor, segments: tl.tensor, length: tl.tensor, errors_ptr: tl.tensor,
) -> None:
    """Report offsets that do not rise within [0, length]. The cores share the work."""
    if errors_ptr is not None:
        share = tl.full((), 1, tl.int64)
        if segments > tl.num_programs(0):  # a division is 1% of a small call
            share = (tl.cast(segments, tl.int64) - 1) // tl.num_programs(0) + 1
        first = tl.minimum(tl.program_id(0) * share, segments)
        stop = tl.minimum(first + share, segments)
        last = tl.load(offsets_ptr + offset(first, stride))
        is_bad = last < 0
        if stride is None:
            if (stop - first > FEW) & (length < FAR // 2):
                for start in range(first, stop, CHECKED):
                    is_bad |= _any_falls(offsets_ptr + start, tl.minimum(stop - start, CHECKED).to(tl.int32))
                first, last = stop, tl.load(offsets_ptr + stop)
        for entry in range(first, stop):
            following = tl.load(offsets_ptr + offset(tl.cast(entry, tl.int64) + 1, stride))
            is_bad, last = is_bad | (following < last), following
        report(is_bad | (last < 0) | (last > length), BAD_OFFSETS, errors_ptr)
