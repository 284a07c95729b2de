"""Packing and unpacking triangles with sides of up to 128: a group of whole matrices in, and one run out.

All groups are gathered alike, so a core works out its indices once. An element is PARTS words. The launcher chooses the
tile, which must fit the buffer.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import count_outer, count_tiles, div_mod, own_share
from tilemove.triton_kernels.ascend.lanes import below, bit_length, divide_by, gather, load_spans, quotient
from tilemove.triton_kernels.ascend.lines import packed_origin, take_matrices
from tilemove.triton_kernels.ascend.sums import narrow, widen
from tilemove.triton_kernels.tuning import jit


@triton.jit
def _packed_place(entry: tl.tensor, n: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr) -> tuple:
    """Return the line and position of each packed entry."""
    if not GROWING:  # they grow from the end
        entry = (n * (n + (1 - 2 * SKIP)) >> 1) - 1 - entry
    # The entry lies on the k-th shortest line if 2k + 1 is the greatest odd root of this.
    square, root, levels = 8 * entry + 1, entry * 0 + 1, bit_length(n - 1)
    for done in range(levels):
        bit = 1 << levels - done
        probe = root + bit
        root = probe - (below(square, probe * probe) & bit)
    shorter, along = root >> 1, square - root * root >> 3
    if GROWING:
        line, position = shorter + SKIP, along
    else:
        line, position = n - (1 + SKIP) - shorter, n - 1 - along
    return line, position


@triton.jit
def _packed_source(
    entry: tl.tensor, n: tl.tensor, per_side: tl.tensor, GROWING: tl.constexpr, SKIP: tl.constexpr,
    SYMMETRIC: tl.constexpr, TRANSPOSED: tl.constexpr,
) -> tuple:
    """For each entry of a dense matrix, return the packed entry that it gets, and all bits set if there is one."""
    line = quotient(entry, per_side)
    position = entry - line * n
    if TRANSPOSED:
        line, position = position, line
    if SYMMETRIC:
        near, far = tl.minimum(line, position), tl.maximum(line, position)
        line, position = far if GROWING else near, near if GROWING else far
    inside = below(SKIP - 1, line - position if GROWING else position - line)
    return (packed_origin(line, n, GROWING, SKIP) + position) & inside, inside


@jit
def small_triangles_kernel(
    x_ptr: tl.tensor, y_ptr: tl.tensor, n: tl.tensor, per_side: tl.tensor, entries: tl.tensor, per_matrix: tl.tensor,
    line_places: tl.tensor, position_places: tl.tensor, places: tl.tensor, step: tl.tensor,
    batch: tl.tensor, x_batch_stride: tl.tensor, y_batch_stride: tl.tensor, outer_size: tl.tensor,
    x_outer_stride: tl.tensor, y_outer_stride: tl.tensor, group: tl.tensor, shares: tl.tensor,
    PACKS: tl.constexpr, GROWING: tl.constexpr, SKIP: tl.constexpr, SYMMETRIC: tl.constexpr, TRANSPOSED: tl.constexpr,
    FLOAT: tl.constexpr, PARTS: tl.constexpr, MORE: tl.constexpr, FORM: tl.constexpr, LINES: tl.constexpr,
    SPAN: tl.constexpr, LANES: tl.constexpr,
) -> None:
    """Write the `entries` of each matrix of y, as `strttp_kernel` does if it PACKS, and otherwise as `stpttr_kernel`.

    A tile is LANES words of each of a share of the groups. A source has `places`, `step` words apart; a matrix's lines
    and positions are so many `*_places` apart. The `per_*` are reciprocals. A group is loaded in the FORM "flat", or
    with one of LINES for each of its "places" or "matrices".
    """
    lane, groups = tl.arange(0, LANES), count_tiles(batch, 0, group)
    all_groups = groups * count_outer(outer_size, MORE)
    # How far apart they lie on chip. One that does not fit int32 is only ever multiplied by 0.
    place_step = tl.cast(SPAN if FORM == "places" else step, tl.int32)
    member_step = tl.cast(SPAN if FORM == "matrices" else x_batch_stride, tl.int32)
    first_tile, last_tile = own_share(count_tiles(entries * PARTS, 0, LANES) * shares)
    for tile in range(first_tile, last_tile):
        piece, share = div_mod(tile, shares)
        first = piece.to(tl.int32) * LANES
        entry, part = divide_by(tl.minimum(first + lane, group * entries * PARTS - 1), PARTS)
        member = quotient(entry, per_matrix)
        entry, origin = entry - member * entries, member * member_step + part
        if PACKS:
            line, position = _packed_place(entry, n, GROWING, SKIP)
            index = origin + line * (line_places * place_step) + position * (position_places * place_step)
        else:
            index, inside = _packed_source(entry, n, per_side, GROWING, SKIP, SYMMETRIC, TRANSPOSED)
            index, kept = origin + index * place_step, inside.to(y_ptr.dtype.element_ty)
        low, high = first * 0, tl.cast(SPAN, tl.int32)
        if FLOAT is not None:
            mirrored = origin + position * (line_places * place_step) + line * (position_places * place_step)
        elif FORM == "flat":  # a piece of a matrix may need only a part of its source
            high = tl.max(index, 0) + 1
            if not PACKS:  # zeros may come from anywhere
                index = high - 1 + (index - (high - 1) & inside)
            low = tl.min(index, 0)
            index -= low

        for number in range(share * all_groups // shares, (share + 1) * all_groups // shares):
            x, y, members = take_matrices(
                number, batch, x_batch_stride, y_batch_stride, outer_size, x_outer_stride, y_outer_stride, MORE, group
            )
            if FORM == "places":
                lines, stride, reach = places, step, members * PARTS
            elif FORM == "matrices":
                lines, stride, reach = members, x_batch_stride, (places - 1) * step + PARTS
            else:
                lines, stride = 1, 0
                reach = tl.minimum((members - 1) * member_step + (places - 1) * step + PARTS, high) - low
            spans = load_spans(x_ptr + (x + low), stride, lines, reach, LINES, SPAN)
            words = gather(spans, index)
            if FLOAT is not None:
                own = widen(words, FLOAT)
                words = narrow(tl.where(line == position, own, own + widen(gather(spans, mirrored), FLOAT)), FLOAT)
            elif (not PACKS) & ((not SYMMETRIC) | (SKIP == 1)):
                words &= kept
            tl.store(y_ptr + (y + first) + lane, words, lane < members * entries * PARTS - first)
