"""The kernel of `roll` within segments, or by shifts that it reads from a tensor."""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.checks import check_offsets, is_spare
from tilemove.triton_kernels.simt.rows import CONFIGS, copy_rows, suited_tile
from tilemove.triton_kernels.simt.segments import find_segments
from tilemove.triton_kernels.simt.tiles import own_tile
from tilemove.triton_kernels.tuning import autotune, closest_to, jit


@triton.jit
def _reduced(shift: tl.tensor, size: tl.tensor, WRAPS: tl.constexpr, REVERSE: tl.constexpr) -> tl.tensor:
    """Return a shift's equal in [0, size) if the roll WRAPS, or else in [-size, size]. Only then can it be negated."""
    shift = (shift % size if WRAPS else tl.maximum(tl.minimum(shift, size), -size)).to(size.dtype)
    shift = -shift if REVERSE else shift
    return tl.where(shift < 0, shift + size, shift) if WRAPS else shift


@triton.jit
def _shift_of(
    group: tl.tensor, groups: tl.tensor, shift: tl.tensor, shifts_ptr: tl.tensor, stride: tl.tensor, sharing: tl.tensor,
) -> tl.tensor:
    if shifts_ptr is not None:
        entry = group if sharing is None else group // sharing
        # The Ascend 950 gets the remainder of a negative or large int32 wrong.
        shift = tl.load(shifts_ptr + entry * stride, group < groups, 0).to(tl.int64)
    return shift


@autotune(CONFIGS, **closest_to(suited_tile))
@jit
def roll_rows_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, groups: tl.tensor, rows: tl.tensor, shift: tl.tensor, shifts_ptr: tl.tensor,
    shifts_stride: tl.tensor, sharing: tl.tensor,
    offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor, fill: tl.tensor,
    x_group_stride: tl.tensor, x_stride: tl.tensor, y_group_stride: tl.tensor, y_stride: tl.tensor, width: tl.tensor,
    column_axes: tl.tuple,
    REVERSE: tl.constexpr, INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DOWN: tl.constexpr = None, LEAST_ROWS: tl.constexpr = 0,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """Roll each group's rows by `shift`, or by its entry of `shifts`: each segment alone, if there are offsets.

    Padding stays where it is. Given a `fill`, rows shifted out become that word. REVERSE rolls the other way. Unless
    `sharing` is None, so many groups take the same shift. With no offsets, LEAST_ROWS may promise that a
    group has so many rows or more.
    """
    if offsets_ptr is not None:
        if is_spare(segments):
            check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr, CHECK, INDEX)
            return
    first, column, word = own_tile(width, INDEX, WORDS, ROWS, COLUMNS)
    place, low, high = first + tl.arange(0, ROWS), first * 0, first * 0 + rows
    if ROWS <= LEAST_ROWS:  # the tile meets two groups at most, so only scalars are divided
        own = first // rows
        own_shift = _shift_of(own, groups, shift, shifts_ptr, shifts_stride, sharing)
        next_shift = _shift_of(own + 1, groups, shift, shifts_ptr, shifts_stride, sharing)
        is_next = place - own * rows >= rows
        group = own + is_next.to(INDEX)
        row = place - group * rows
        source = row - tl.where(
            is_next, _reduced(next_shift, high, fill is None, REVERSE), _reduced(own_shift, high, fill is None, REVERSE)
        )
    else:
        group, row = place // rows, place % rows
        shifts = _shift_of(group, groups, shift, shifts_ptr, shifts_stride, sharing)
        if offsets_ptr is not None:
            lowest, highest = first % rows, tl.minimum(first % rows + ROWS, rows) - 1
            lowest = tl.where((lowest + ROWS > rows) & (groups > 1), 0, lowest)  # the next group's rows start again
            _, start, past, inside = find_segments(offsets_ptr, offsets_stride, segments, rows, row, lowest, highest)
            low, high, shifts = tl.where(inside, start, low), tl.where(inside, past, high), tl.where(inside, shifts, 0)
        source = row - _reduced(shifts, high - low, fill is None, REVERSE)
    if fill is None:
        source = tl.where(source < low, source + (high - low), source)
    copy_rows(
        x_ptr, group * x_group_stride + source * x_stride, (source >= low) & (source < high),
        y_ptr, group * y_group_stride + row * y_stride, group < groups, column, word, width, column_axes, fill,
        WORDS, DOWN,
    )
