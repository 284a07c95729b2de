"""Small triangles, for a target that moves only boxes in bulk: a group of whole matrices in, and one run out.

All groups are gathered alike, so a program works out its indices once. An element is PARTS words.
"""

from typing import Any

import triton.language as tl

from tilemove.triton_kernels.common.blocks import BUFFER_BLOCK, cdiv, power_of_four, power_of_two
from tilemove.triton_kernels.common.lines import packed_place, packed_source
from tilemove.triton_kernels.common.on_chip import gather, load_span, quotient
from tilemove.triton_kernels.common.sums import narrow, widen
from tilemove.triton_kernels.common.tiles import arange_along, as_index, div_mod, outer_offsets, own_tiles
from tilemove.triton_kernels.common.tuning import heuristics, unspecialised

LONGEST_SIDE = 128
# A byte takes two on chip, where it is gathered as a float16.
SPAN_BYTES = 32768
# A source that holds less than this share of what lies between its matrices is loaded a matrix to a row.
SPARSEST = 4


def tiling(
    cores: int, word: int, parts: int, sums: bool, words: int, places: int, step: int, batch: int, stride: int,
    joined: bool, outer: int,
) -> dict[str, Any] | None:
    """For a `batch` of matrices `stride` apart, or None if the buffer cannot hold one.

    Each gives `words`, from the first `places` elements of its source, which are `step` apart. Unless the results are
    `joined` into one run, a group is a single matrix.
    """
    capacity, shortest = SPAN_BYTES // max(word, 2), BUFFER_BLOCK // word
    wanted = max(words, batch * outer * words // cores) if joined else words
    lanes = min(max(power_of_four(wanted, 4096), 256), 2048 if sums else 4096)
    group, reach = max(lanes // words, 1) if joined else 1, (places - 1) * step + parts
    span = min(4 * lanes if reach <= 4 * lanes else capacity, capacity)
    if stride == parts < step:  # the batch is innermost, so each place gets a row
        form, rows = "places", power_of_two(max(places, 2))
        span = capacity // rows
        if span < shortest:
            return None
        group = min(group, span // parts)
    elif reach > capacity:
        return None
    elif stride <= SPARSEST * reach or group == 1 or 2 * reach > span:
        form, rows = "flat", 1
        group = min(group, (span - reach) // max(stride, 1) + 1)
    else:
        form, rows = "matrices", span // max(power_of_two(reach), shortest)
        span, group = span // rows, min(group, rows)
    pieces, all_groups = cdiv(words, lanes), cdiv(batch, group) * outer
    shares = min(max(cores // pieces, 1), all_groups)
    return {
        "FORM": form, "ROWS": rows, "SPAN": span, "ELEMENTS": lanes, "step": step, "places": places, "group": group,
        "all_groups": all_groups, "shares": shares, "tiles": pieces * shares,
    }


@heuristics()
@unspecialised
def gathered_triangles(
    source_ptr: tl.tensor, target_ptr: tl.tensor, n: tl.tensor, per_side: tl.tensor,
    per_matrix: tl.tensor, line_places: tl.tensor, position_places: tl.tensor,
    places: tl.tensor, step: tl.tensor,
    batch: tl.tensor, source_batch_stride: tl.tensor, target_batch_stride: tl.tensor,
    outer_size: tl.tensor, source_outer_stride: tl.tensor, target_outer_stride: tl.tensor,
    group: tl.tensor, all_groups: tl.tensor, shares: tl.tensor, tiles: tl.tensor, TILE: tl.constexpr,
) -> None:
    """Write the entries of each target, in `triangle`'s MODE. A tile is ELEMENTS words of each of a share of groups.

    A source has `places`, `step` words apart; a matrix's lines and positions are so many `*_places` apart. The
    `per_*` are reciprocals. A group is loaded in the FORM "flat", or with a row for each of its "places" or "matrices".
    """
    MODE: tl.constexpr = TILE.value.MODE
    FLOAT: tl.constexpr = TILE.value.FLOAT
    FORM: tl.constexpr = TILE.value.FORM
    PARTS: tl.constexpr = TILE.value.PARTS
    ROWS: tl.constexpr = TILE.value.ROWS
    ELEMENTS: tl.constexpr = TILE.value.ELEMENTS
    lane, groups = tl.arange(0, ELEMENTS), (batch - 1) // group + 1
    entries = n * (n + 1 - 2 * TILE.value.SKIP) >> 1 if MODE == "pack" or MODE == "pack_sum" else n * n
    # How far apart they lie on chip. One that does not fit int32 is only ever multiplied by 0.
    place_step = tl.cast(TILE.value.SPAN if FORM == "places" else step, tl.int32)
    member_step = tl.cast(TILE.value.SPAN if FORM == "matrices" else source_batch_stride, tl.int32)
    first_tile, last_tile = own_tiles(tiles, True)
    for tile in range(first_tile, last_tile):
        piece, share = div_mod(tl.cast(tile, tl.int64), shares)
        first = piece.to(tl.int32) * ELEMENTS
        word = tl.minimum(first + lane, group * entries * PARTS - 1)
        entry = word >> TILE.value.PART_BITS if PARTS > 1 else word
        member = quotient(entry, per_matrix)
        entry, origin = entry - member * entries, member * member_step
        if PARTS > 1:
            origin += word & PARTS - 1
        if MODE == "pack" or MODE == "pack_sum":
            line, position = packed_place(entry, n, TILE)
            index = origin + line * (line_places * place_step) + position * (position_places * place_step)
        else:
            index, inside = packed_source(entry, n, per_side, TILE)
            index, kept = origin + index * place_step, inside.to(target_ptr.dtype.element_ty)
        low, high = first * 0, tl.cast(TILE.value.SPAN, tl.int32)
        if MODE == "pack_sum":
            mirrored = origin + position * (line_places * place_step) + line * (position_places * place_step)
        elif FORM == "flat":  # a piece of a matrix may need only a part of its source
            high = tl.max(index, 0) + 1
            if MODE != "pack":  # zeros may come from anywhere
                index = high - 1 + (index - (high - 1) & inside)
            low = tl.min(index, 0)
            index -= low

        for number in range(share * all_groups // shares, (share + 1) * all_groups // shares):
            rest, matrix = div_mod(as_index(number, TILE.value.WIDE), groups, outer_size is None)
            _, source_at, target_at = outer_offsets(rest, outer_size, source_outer_stride, target_outer_stride, TILE)
            matrix *= group
            members = tl.minimum(batch - matrix, group).to(tl.int32)
            if FORM == "places":
                rows, row_stride, reach = places, step, members * PARTS
            elif FORM == "matrices":
                rows, row_stride, reach = members, source_batch_stride, (places - 1) * step + PARTS
            else:
                rows, row_stride = 1, 0
                reach = tl.minimum((members - 1) * member_step + (places - 1) * step + PARTS, high) - low
            source = source_ptr + (source_at + matrix * source_batch_stride + low)
            span = load_span(source, row_stride, arange_along(ROWS, 1) < rows, reach, ROWS, TILE.value.SPAN)
            words = gather(span, index, TILE)
            if MODE == "pack_sum":
                own = widen(words, FLOAT)
                total = own + widen(gather(span, mirrored, TILE), FLOAT)
                words = narrow(tl.where(line == position, own, total), FLOAT)
            elif MODE == "unpack" or (MODE == "unpack_symmetric" and TILE.value.SKIP == 1):
                words &= kept
            target = target_ptr + (target_at + matrix * target_batch_stride + first)
            tl.store(target + lane, words, lane < members * entries * PARTS - first)
