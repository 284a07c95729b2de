"""The kernels of `roll` within segments, or by shifts that it reads from a tensor.

The shifts come in HALVES, as in `halves.py`. Unless `sharing` is None, so many groups take the same one.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import div_mod, offset
from tilemove.triton_kernels.ascend.checks import check_offsets
from tilemove.triton_kernels.ascend.halves import joined, remainder, saturated
from tilemove.triton_kernels.ascend.lanes import divide, in_range, less
from tilemove.triton_kernels.ascend.look_up import load_halves
from tilemove.triton_kernels.ascend.runs import (
    RUN_CONFIGS,
    copy_run,
    own_stretches,
    row_block,
    run_within,
    stretch_rows,
    suited_rows,
)
from tilemove.triton_kernels.ascend.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.ascend.short_rows import SHORT_CONFIGS, copy_short_rows, own_short_tiles, suited_short_rows
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _shift_of(
    group: tl.tensor, shift: tl.tensor, shifts_ptr: tl.tensor, shifts_stride: tl.tensor, sharing: tl.tensor,
    HALVES: tl.constexpr,
) -> tuple:
    if shifts_ptr is None:
        shift = tl.cast(shift, tl.int64)
        low, high = shift.to(tl.int32), (shift >> 32).to(tl.int32)
    else:
        if sharing is not None:
            group, _ = divide(group, sharing)
        low, high = load_halves(shifts_ptr, group * shifts_stride, True, HALVES, group.numel > 1)
    return low, high


@triton.jit
def _reduced(
    low: tl.tensor, high: tl.tensor, size: tl.tensor, fill: tl.tensor, REVERSE: tl.constexpr, IN_LANES: tl.constexpr,
) -> tl.tensor:
    """Return a shift's equal in [0, size) or, given a `fill`, in [-size, size]. Only then can it be negated."""
    if fill is not None:
        shift = tl.maximum(tl.minimum(saturated(low, high) if IN_LANES else joined(low, high), size), 0 - size)
    elif IN_LANES:
        shift = remainder(low, high, size)
    else:
        _, shift = div_mod(joined(low, high), size)
    shift = 0 - shift if REVERSE else shift
    return tl.where(less(shift, 0), shift + size, shift) if fill is None else shift


@triton.jit
def _source(row: tl.tensor, moved: tl.tensor, low: tl.tensor, high: tl.tensor, fill: tl.tensor) -> tl.tensor:
    return tl.where(less(row - moved, low), row - moved + (high - low), row - moved) if fill is None else row - moved


@autotune(RUN_CONFIGS, **closest_to(suited_rows))
@jit
def roll_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, rows: tl.tensor, shift: tl.tensor, shifts_ptr: tl.tensor,
    shifts_stride: tl.tensor, sharing: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor,
    segments: tl.tensor, fill: tl.tensor,
    x_group_stride: tl.tensor, x_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor,
    x_step: tl.tensor, y_step: tl.tensor, lines: tl.tensor, x_line_stride: tl.tensor, y_line_stride: tl.tensor,
    blocks: tl.tensor,
    REVERSE: tl.constexpr, HALVES: tl.constexpr, MORE: tl.constexpr, RUN: tl.constexpr, LINES: tl.constexpr,
    ROWS: tl.constexpr, DOWN: tl.constexpr = None, errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """Roll each group's rows by `shift`, or by its entry of `shifts`: each segment alone, if there are offsets.

    Padding stays where it is. Given a `fill`, rows shifted out become that word. REVERSE rolls the other way.
    """
    if offsets_ptr is not None:
        check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr)
    first, last, first_stretch, last_stretch = own_stretches(blocks, groups, rows)
    for stretch in range(first_stretch, last_stretch):
        block, group, row, stop = stretch_rows(stretch, first, last, blocks, groups, rows)
        x, y, mask, _ = row_block(
            x_ptr, y_ptr, block, width, x_step, y_step, lines, x_line_stride, y_line_stride, MORE, RUN, LINES
        )
        shift_low, shift_high = _shift_of(group, shift, shifts_ptr, shifts_stride, sharing, HALVES)
        if offsets_ptr is None:
            first_entry, last_entry = 0, 1
        else:
            first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, row, stop)
        for entry in range(first_entry, last_entry):
            low, high, segment_end, inside = stop * 0, tl.cast(rows, tl.int64), stop, True
            if offsets_ptr is not None:
                _segment, start, past, inside, segment_end = next_segment(
                    offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop
                )
                low, high = tl.where(inside, start, low), tl.where(inside, past, high)
            moved = tl.where(inside, _reduced(shift_low, shift_high, high - low, fill, REVERSE, False), 0)
            for _run in range(2):  # before the wrap, and after it
                source = _source(row, moved, low, high, fill)
                found, end = run_within(source, low, high, row, segment_end)
                x_at = offset(group, x_group_stride) + offset(source, x_stride)
                y_at = offset(group, y_group_stride) + offset(row, y_stride)
                copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, ROWS, DOWN)
                row = end


@autotune(SHORT_CONFIGS, **closest_to(suited_short_rows))
@jit
def roll_short_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, rows: tl.tensor, shift: tl.tensor, shifts_ptr: tl.tensor,
    shifts_stride: tl.tensor, sharing: tl.tensor, offsets_ptr: tl.tensor, segments: tl.tensor, fill: tl.tensor,
    x_group_stride: tl.tensor, x_stride: tl.tensor, width: tl.tensor, x_step: tl.tensor, lines: tl.tensor,
    x_line_stride: tl.tensor, extent: tl.tensor,
    REVERSE: tl.constexpr, HALVES: tl.constexpr, LANES: tl.constexpr, SPAN: tl.constexpr, PAD: tl.constexpr,
    ROWS: tl.constexpr, errors_ptr: tl.tensor = None, size_class: tl.tensor = 1,
) -> None:
    """As `roll_rows_kernel`."""
    if offsets_ptr is not None:
        check_offsets(offsets_ptr, None, segments, rows, errors_ptr)
    start, stop, step = own_short_tiles(groups * rows, ROWS)
    for first in range(start, stop, step):
        count = tl.minimum(stop - first, step)
        group, row = divide(first + tl.arange(0, ROWS), rows)
        group, low, high, inside = tl.minimum(group, groups - 1), count * 0, count * 0 + rows, True
        if offsets_ptr is not None:
            _, lowest = div_mod(first, rows)
            highest = tl.minimum(lowest + count, rows) - 1
            lowest = tl.where(lowest + count > rows, 0, lowest)  # the next group's rows start again
            _segment, own_low, own_high, inside = find_segments(offsets_ptr, segments, rows, row, lowest, highest)
            low, high = tl.where(inside, own_low, low), tl.where(inside, own_high, high)
        shift_low, shift_high = _shift_of(group, shift, shifts_ptr, shifts_stride, sharing, HALVES)
        moved = tl.where(inside, _reduced(shift_low, shift_high, high - low, fill, REVERSE, True), 0)
        source = _source(row, moved, low, high, fill)
        at = offset(group, x_group_stride) + offset(source, x_stride)
        copy_short_rows(
            x_ptr, at, in_range(source, low, high), y_ptr, first, count, fill,
            width, x_step, lines, x_line_stride, extent, LANES, SPAN, PAD,
        )
