"""The kernel of `roll` within segments, or by shifts that it reads from a tensor."""

import triton
import triton.language as tl

from tilemove.triton_kernels.common.halves import joined, remainder, saturated
from tilemove.triton_kernels.common.lanes import divide, in_range, less
from tilemove.triton_kernels.common.look_up import load_halves
from tilemove.triton_kernels.common.row_tiles import CONFIGS, row_tiling
from tilemove.triton_kernels.common.rows import copy_rows, row_block, tile_rows
from tilemove.triton_kernels.common.runs import copy_run, line_rows, own_lines, run_within
from tilemove.triton_kernels.common.segments import find_segments, next_segment, own_segments
from tilemove.triton_kernels.common.tiles import as_index, div_mod, offset, own_tiles
from tilemove.triton_kernels.common.tuning import autotune, heuristics, unspecialised


@triton.jit
def _shift_of(
    group: tl.tensor, shift: tl.tensor, shifts_ptr: tl.tensor, shifts_stride: tl.tensor, sharing: tl.tensor,
    TILE: tl.constexpr,
) -> tuple:
    """In halves."""
    if shifts_ptr is None:
        shift = tl.cast(shift, tl.int64)
        low, high = shift.to(tl.int32), (shift >> 32).to(tl.int32)
    else:
        if sharing is not None:
            group, _ = divide(group, sharing, TILE)
        low, high = load_halves(shifts_ptr, offset(group, shifts_stride), True, TILE.value.HALVES, TILE)
    return low, high


@triton.jit
def _reduced(low: tl.tensor, high: tl.tensor, size: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """A shift's equal in [0, size) or, if there is a fill, in [-size, size]. Only then can any shift be negated."""
    if TILE.value.FILL is not None:
        shift = joined(low, high) if TILE.value.WIDE else saturated(low, high)
        shift = tl.maximum(tl.minimum(shift, size), 0 - size)
    elif TILE.value.ON_CHIP:
        shift = remainder(low, high, size)
    else:
        _, shift = div_mod(joined(low, high), size)
    shift = as_index(0 - shift if TILE.value.REVERSE else shift, TILE.value.WIDE)
    if TILE.value.FILL is None:
        shift = tl.where(less(shift, 0), shift + size, shift)
    return shift


@triton.jit
def _source(row: tl.tensor, moved: tl.tensor, low: tl.tensor, high: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    source = row - moved
    if TILE.value.FILL is None:
        source = tl.where(less(source, low), source + (high - low), source)
    return source


@autotune(CONFIGS, key=["layout"])
@heuristics(row_tiling)
@unspecialised
def roll_rows(
    x_ptr: tl.tensor, shifts_ptr: tl.tensor, offsets_ptr: tl.tensor, y_ptr: tl.tensor,
    groups: tl.tensor, rows: tl.tensor, segments: tl.tensor, shift: tl.tensor,
    shifts_stride: tl.tensor, sharing: tl.tensor, offsets_stride: tl.tensor,
    x_group_stride: tl.tensor, x_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor,
    width: tl.tensor, outer_size: tl.tensor, x_outer_stride: tl.tensor, y_outer_stride: tl.tensor,
    extent: tl.tensor, blocks: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Roll each group's rows by `shift`, or by its entry of `shifts`: each segment alone, if there are offsets.

    Padding stays where it is. With FILL, rows shifted out become FILL. REVERSE rolls the other way. `shifts` come in
    HALVES, and `sharing` groups take the same one.
    """
    if TILE.value.AS_RUNS:
        first_line, last_line = own_lines(tiles, rows)
        for line in range(first_line, last_line):
            block, group, row, stop = line_rows(line, tiles, blocks, groups, rows)
            x, y, mask, fill = row_block(x_ptr, y_ptr, block, width, outer_size, x_outer_stride, y_outer_stride, TILE)
            shift_low, shift_high = _shift_of(group, shift, shifts_ptr, shifts_stride, sharing, TILE)
            if offsets_ptr is None:
                first_entry, last_entry = 0, 1
            else:
                first_entry, last_entry = own_segments(offsets_ptr, offsets_stride, segments, row, stop, TILE)
            for entry in range(first_entry, last_entry):
                low, high, segment_end, inside = stop * 0, tl.cast(rows, tl.int64), stop, True
                if offsets_ptr is not None:
                    _segment, first, past, inside, segment_end = next_segment(
                        offsets_ptr, offsets_stride, rows, entry, last_entry, row, stop, TILE
                    )
                    low, high = tl.where(inside, first, low), tl.where(inside, past, high)
                moved = tl.where(inside, _reduced(shift_low, shift_high, high - low, TILE), 0)
                for _run in range(2):  # before the wrap, and after it
                    source = _source(row, moved, low, high, TILE)
                    found, end = run_within(source, low, high, row, segment_end)
                    x_at = offset(group, x_group_stride) + offset(source, x_stride)
                    y_at = offset(group, y_group_stride) + offset(row, y_stride)
                    copy_run(x, x_at, x_stride, y, y_at, y_stride, mask, fill, found, end - row, TILE)
                    row = end
    else:
        first_tile, last_tile = own_tiles(tiles, TILE.value.ON_CHIP)
        for tile in range(first_tile, last_tile):
            block, group, row, first, count = tile_rows(tile, tiles, blocks, groups, rows, TILE)
            low, high, inside = first * 0, first * 0 + rows, True
            if offsets_ptr is not None:
                _, lowest = div_mod(first, rows)
                highest = tl.minimum(lowest + count, rows) - 1
                lowest = tl.where(lowest + count > rows, 0, lowest)  # rows of the next group start again
                _segment, start, past, inside = find_segments(
                    offsets_ptr, offsets_stride, segments, rows, row, lowest, highest, TILE
                )
                low, high = tl.where(inside, start, low), tl.where(inside, past, high)
            shift_low, shift_high = _shift_of(group, shift, shifts_ptr, shifts_stride, sharing, TILE)
            moved = tl.where(inside, _reduced(shift_low, shift_high, high - low, TILE), 0)
            source = _source(row, moved, low, high, TILE)
            x_at = offset(group, x_group_stride) + offset(source, x_stride)
            y_at = offset(group, y_group_stride) + offset(row, y_stride)
            copy_rows(
                x_ptr, x_at, in_range(source, low, high), y_ptr, y_at, block, first, count,
                width, outer_size, x_outer_stride, y_outer_stride, extent, TILE,
            )
