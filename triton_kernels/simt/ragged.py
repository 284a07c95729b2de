"""The kernels of `ragged_range` and `slot_mapping`."""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.checks import (
    BAD_BLOCK,
    BAD_INDEX,
    BAD_PLACE,
    OVERFLOW,
    check_offsets,
    is_spare,
    require,
)
from tilemove.triton_kernels.simt.rows import load_index
from tilemove.triton_kernels.simt.segments import find_segments
from tilemove.triton_kernels.simt.slots import fits, slot_in, split_position
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

# Each warp searches for its tile's segments, which is much of the work. So the largest tile has few warps.
CONFIGS = [triton.Config({"ROWS": rows}, num_warps=warps) for rows, warps in ((1024, 2), (512, 4), (256, 1), (128, 4))]


def _suited_tile(args: Arguments) -> dict[str, int]:
    return {"ROWS": 1024 if args["size_class"] else 128}


@autotune(CONFIGS, **closest_to(_suited_tile))
@jit
def ragged_range_kernel(
    out_ptr: tl.tensor, out_stride: tl.tensor, offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor,
    rows: tl.tensor, starts_ptr: tl.tensor, starts_stride: tl.tensor,
    INDEX: tl.constexpr, ROWS: tl.constexpr, errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None,
    size_class: tl.tensor = 1,
) -> None:
    """out[t] = starts[s] + t - offsets[s] for token t of segment s, and 0 for padding."""
    if is_spare(segments):
        check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr, CHECK, INDEX)
        return
    first = tl.program_id(0).to(INDEX) * ROWS
    row = first + tl.arange(0, ROWS)
    segment, origin, _, inside = find_segments(
        offsets_ptr, offsets_stride, segments, rows, row, first, tl.minimum(first + ROWS, rows) - 1
    )
    start = tl.zeros((), tl.int64)
    if starts_ptr is not None:
        start = tl.load(starts_ptr + segment * starts_stride, inside, 0).to(tl.int64)
    position = tl.where(inside, start + (row - origin), 0)
    tl.store(out_ptr + row * out_stride, position, row < rows)
    if out_ptr.dtype.element_ty == tl.int32:
        if starts_ptr is not None or INDEX == tl.int64:
            require(fits(position, out_ptr), OVERFLOW, errors_ptr, CHECK)
    elif starts_ptr is not None and starts_ptr.dtype.element_ty == tl.int64:
        require((position >= 0) | (start < 0), OVERFLOW, errors_ptr, CHECK)


@autotune(CONFIGS, **closest_to(_suited_tile))
@jit
def slot_mapping_kernel(
    out_ptr: tl.tensor, out_stride: tl.tensor, positions_ptr: tl.tensor, positions_stride: tl.tensor,
    offsets_ptr: tl.tensor, offsets_stride: tl.tensor, segments: tl.tensor, rows: tl.tensor,
    table_ptr: tl.tensor, table_row_stride: tl.tensor, table_stride: tl.tensor, height: tl.tensor, width: tl.tensor,
    index_ptr: tl.tensor, index_stride: tl.tensor, rank: tl.tensor,
    PAGE_SIZE: tl.constexpr, RANKS: tl.constexpr, INTERLEAVE: tl.constexpr, INDEX: tl.constexpr, ROWS: tl.constexpr,
    errors_ptr: tl.tensor = None, CHECK: tl.constexpr = None, size_class: tl.tensor = 1,
) -> None:
    """The slot of each position, in the table row of its segment or in the one that `index` names; -1 for none.

    Context parallelism deals INTERLEAVE positions at a time to each of RANKS ranks, and only this `rank`'s get a slot.
    """
    if is_spare(segments):
        check_offsets(offsets_ptr, offsets_stride, segments, rows, errors_ptr, CHECK, INDEX)
        return
    first = tl.program_id(0).to(INDEX) * ROWS
    row = first + tl.arange(0, ROWS)
    position = tl.load(positions_ptr + row * positions_stride, row < rows, 0).to(tl.int64)
    request, _, _, inside = find_segments(
        offsets_ptr, offsets_stride, segments, rows, row, first, tl.minimum(first + ROWS, rows) - 1
    )
    if index_ptr is not None:
        request = load_index(index_ptr, request * index_stride, inside, INDEX)
        require(request < height, BAD_INDEX, errors_ptr, CHECK)
    wanted = inside & (request >= 0) & (request < height)
    if RANKS > 1:
        turn = position // INTERLEAVE
        wanted &= (turn % RANKS == rank) | (position < 0)
        position = tl.where(position < 0, position, turn // RANKS * INTERLEAVE + position % INTERLEAVE)
    entry, within, in_table = split_position(position, PAGE_SIZE, INDEX)
    in_table &= wanted & (entry < width)
    require(in_table | ~wanted, BAD_PLACE, errors_ptr, CHECK)
    block = tl.load(table_ptr + (request * table_row_stride + entry * table_stride), in_table, -1)
    slot, is_exact = slot_in(block, within, out_ptr, PAGE_SIZE)
    found = (block >= 0) & is_exact
    tl.store(out_ptr + row * out_stride, tl.where(found, slot, -1), row < rows)
    require(found | ~in_table, BAD_BLOCK, errors_ptr, CHECK)
