"""The kernel of `roll` within segments, or by shifts that it reads from a tensor."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.row_tiles import CONFIGS, row_tiling
from tilemove.triton_kernels.common.rows import copy_rows, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, own_lines, run_within
from tilemove.triton_kernels.common.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.common.tiles import offset
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


@triton.jit
def _shift_of(group: tl.tensor, shift: tl.tensor, shifts_ptr: tl.tensor, shifts_stride: tl.tensor) -> tl.tensor:
    if shifts_ptr is not None:
        shift = tl.load(shifts_ptr + offset(group, shifts_stride))
    return tl.cast(shift, tl.int64)


@triton.jit
def _reduced(shift: tl.tensor, size: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """The same shift in [0, size) or, if there is a fill, in [-size, size]. Only then can any shift be negated."""
    if TILE.value.FILL is None:
        shift -= shift // size * size
    else:
        shift = tl.maximum(tl.minimum(shift, size), 0 - size)
    if TILE.value.REVERSE:
        shift = 0 - shift
    if TILE.value.FILL is None:
        shift = tl.where(shift < 0, shift + size, shift)
    return shift


@triton.jit
def _source(row: tl.tensor, moved: tl.tensor, low: tl.tensor, high: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    source = row - moved
    if TILE.value.FILL is None:
        source = tl.where(source < low, source + (high - low), source)
    return source


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def roll_rows(
    x_ptr: tl.tensor, shifts_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor,
    groups: tl.tensor, rows: tl.tensor, segments: tl.tensor, shift: tl.tensor,
    shifts_stride: tl.tensor, offsets_stride: tl.tensor,
    x_group_stride: tl.tensor, x_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Roll each group's rows by `shift`, or by its entry of `shifts`: each segment alone, if there are offsets.

    Padding stays where it is. With FILL, rows shifted out become FILL. REVERSE rolls the other way.
    """
    if TILE.value.TARGET.box_masks_only:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, group, row, stop = line_rows(line, tiles, blocks, groups, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            amount = _shift_of(group, shift, shifts_ptr, shifts_stride)
            if offsets_ptr is None:
                first_entry, last_entry = 0, 1
            else:
                first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, rows, row, stop)
            for entry in range(first_entry, last_entry):
                low, high, segment_end, moved = stop * 0, tl.cast(rows, tl.int64), stop, amount
                if offsets_ptr is not None:
                    _segment, first, past, inside, segment_end = next_segment(
                        offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop
                    )
                    low, high = tl.where(inside, first, low), tl.where(inside, past, high)
                    moved = tl.where(inside, amount, 0)
                moved = _reduced(moved, high - low, TILE)
                for _run in range(2):  # before the wrap, and after it
                    source = _source(row, moved, low, high, TILE)
                    found, end = run_within(source, low, high, row, segment_end)
                    x_at = offset(group, x_group_stride) + offset(source, x_stride)
                    y_at = offset(group, y_group_stride) + offset(row, y_stride)
                    copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, TILE)
                    row = end
    else:
        block, group, row, present = tile_rows(blocks, groups, rows, TILE)
        low, high = tl.zeros((), tl.int64), tl.cast(rows, tl.int64)
        moved = _shift_of(group, shift, shifts_ptr, shifts_stride)
        if offsets_ptr is not None:
            _segment, first, past, inside = find_segments(offsets_ptr, offsets_stride, segments, rows, row)
            low, high, moved = tl.where(inside, first, low), tl.where(inside, past, high), tl.where(inside, moved, 0)
        source = _source(row, _reduced(moved, high - low, TILE), low, high, TILE)
        x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
        x_at = offset(group, x_group_stride) + offset(source, x_stride)
        y_at = offset(group, y_group_stride) + offset(row, y_stride)
        copy_rows(x, x_at, y, y_at, mask, fill, (source >= low) & (source < high), present, TILE)
