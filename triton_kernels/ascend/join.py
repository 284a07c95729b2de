"""The kernel of `cat`, `stack` and `split`: up to eight copies between *pieces* and their places in a whole.

Each piece has arguments of its own, since Triton-Ascend takes no tuple of tensors and cannot choose between pointers.
Pieces with short rows take `short_join.py`'s kernels.
"""

import triton
import triton.language as tl

from tilemove.triton_kernels.ascend.boxes import (
    BLOCK,
    count_outer,
    count_tiles,
    div_mod,
    store_box,
    suited_box,
    suited_row,
    take_index,
    take_more,
    take_tile,
)
from tilemove.triton_kernels.ascend.transpose import EITHER_CONFIGS, load_either, suited_turned, take_even_tile
from tilemove.triton_kernels.sizes import cdiv, word_bytes
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit


def _suited_tile(args: Arguments) -> dict[str, int]:
    """All pieces share one tile, which suits their mean size."""
    sizes = [args["size0"], args["size1"], 1, 1]
    sizes[args["JOINED"]] = cdiv(sizes[args["JOINED"]], args["pieces"])
    typical = {"y_ptr": args["whole_ptr"], "width": sizes[0], "height": sizes[1], "size_class": args["size_class"]}
    if word_bytes(args["whole_ptr"]) == 8:  # each row of the tile is a load of its own, so rows are long
        columns = suited_row(sizes[0] * BLOCK.value, args["size_class"], 32768)
        return {"COLUMNS": columns, "ROWS": 65536 // columns}
    return suited_turned(typical) if any(args["TURNED"]) else suited_box(typical)


@triton.jit
def nth(
    K: tl.constexpr, a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor, e: tl.tensor, f: tl.tensor, g: tl.tensor,
    h: tl.tensor,
) -> tl.tensor:
    return (a if K == 0 else b if K == 1 else c if K == 2 else d) if K < 4 else (
        e if K == 4 else f if K == 5 else g if K == 6 else h
    )


@triton.jit
def first_own(dealt: tl.tensor) -> tl.tensor:
    """Return this core's first tile of a piece. Tiles are dealt in turn, since one piece's may be fuller."""
    own = tl.program_id(0) - div_mod(dealt, tl.num_programs(0))[1]
    return own + tl.where(own < 0, tl.num_programs(0), 0)


@triton.jit
def _copy_piece(
    dealt: tl.tensor, width: tl.tensor, height: tl.tensor, size2: tl.tensor, size3: tl.tensor,
    x_ptr: tl.tensor, x0: tl.tensor, x1: tl.tensor, x2: tl.tensor, x3: tl.tensor, y_ptr: tl.tensor, y1: tl.tensor,
    y2: tl.tensor, y3: tl.tensor,
    MORE: tl.constexpr, TURNED: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr,
) -> tl.tensor:
    """Copy this core's share of a piece, after so many tiles were `dealt`. Return how many that makes."""
    tiles = count_tiles(width, 0, WIDTH) * count_tiles(height, 0, ROWS) * count_outer(size3, MORE) * size2
    for tile in range(first_own(dealt), tiles, tl.num_programs(0)):
        rest, column, _, columns = take_even_tile(tile, width, 0, WIDTH)
        if TURNED:
            rest, row, _, rows = take_even_tile(rest, height, 0, ROWS)
        else:
            rest, row, _, rows = take_tile(rest, height, 0, ROWS)
        rest, x, y = take_index(rest, column * x0 + row * x1, column + row * y1, size2, 0, x2, y2)
        rest, x, y = take_more(rest, x, y, MORE)
        x, y = x + rest * x3, y + rest * y3
        words = load_either(x_ptr + x, x0 if TURNED else None, x1, rows, columns, ROWS, WIDTH)
        store_box(y_ptr + y, y1, rows, columns, words)
    return dealt + tiles


@autotune(EITHER_CONFIGS, **closest_to(_suited_tile))
@jit
def join_kernel(
    whole_ptr: tl.tensor, whole_offset: tl.tensor, whole0: tl.tensor, whole1: tl.tensor, whole2: tl.tensor,
    whole3: tl.tensor, size0: tl.tensor, size1: tl.tensor, size2: tl.tensor, size3: tl.tensor, pieces: tl.tensor,
    a_ptr: tl.tensor, a_length: tl.tensor, a0: tl.tensor, a1: tl.tensor, a2: tl.tensor, a3: tl.tensor,
    b_ptr: tl.tensor, b_length: tl.tensor, b0: tl.tensor, b1: tl.tensor, b2: tl.tensor, b3: tl.tensor,
    c_ptr: tl.tensor, c_length: tl.tensor, c0: tl.tensor, c1: tl.tensor, c2: tl.tensor, c3: tl.tensor,
    d_ptr: tl.tensor, d_length: tl.tensor, d0: tl.tensor, d1: tl.tensor, d2: tl.tensor, d3: tl.tensor,
    e_ptr: tl.tensor, e_length: tl.tensor, e0: tl.tensor, e1: tl.tensor, e2: tl.tensor, e3: tl.tensor,
    f_ptr: tl.tensor, f_length: tl.tensor, f0: tl.tensor, f1: tl.tensor, f2: tl.tensor, f3: tl.tensor,
    g_ptr: tl.tensor, g_length: tl.tensor, g0: tl.tensor, g1: tl.tensor, g2: tl.tensor, g3: tl.tensor,
    h_ptr: tl.tensor, h_length: tl.tensor, h0: tl.tensor, h1: tl.tensor, h2: tl.tensor, h3: tl.tensor,
    JOINED: tl.constexpr, SPLITS: tl.constexpr, MORE: tl.constexpr, TURNED: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, size_class: tl.tensor = 1,
) -> None:
    """Copy the `pieces` a, b, ... into the whole, one after another along axis JOINED; or if it SPLITS, out of it.

    `a0` to `a3` are a's strides, and `a_length` is its size along JOINED. The target is contiguous along axis 0, and so
    is the source, unless it is TURNED and contiguous along axis 1. TURNED and MORE have an entry for each piece, and
    for some spare ones of no length.
    """
    BITS: tl.constexpr = whole_ptr.dtype.element_ty.primitive_bitwidth
    WIDTH: tl.constexpr = COLUMNS * 8 // BITS if BITS < 64 else COLUMNS // BLOCK  # such a word takes a whole block
    at, dealt = tl.cast(whole_offset, tl.int64), tl.zeros((), tl.int64)
    for K in tl.static_range(len(TURNED.value)):
        piece = nth(K, a_ptr, b_ptr, c_ptr, d_ptr, e_ptr, f_ptr, g_ptr, h_ptr)
        length = nth(K, a_length, b_length, c_length, d_length, e_length, f_length, g_length, h_length)
        s0, s1 = nth(K, a0, b0, c0, d0, e0, f0, g0, h0), nth(K, a1, b1, c1, d1, e1, f1, g1, h1)
        s2, s3 = nth(K, a2, b2, c2, d2, e2, f2, g2, h2), nth(K, a3, b3, c3, d3, e3, f3, g3, h3)
        n0, n1 = length if JOINED == 0 else size0, length if JOINED == 1 else size1
        n2, n3 = length if JOINED == 2 else size2, length if JOINED == 3 else size3
        if SPLITS:
            dealt = _copy_piece(
                dealt, n0, n1, n2, n3, whole_ptr + at, whole0, whole1, whole2, whole3, piece, s1, s2, s3,
                MORE.value[K], TURNED.value[K], ROWS, WIDTH,
            )
        else:
            dealt = _copy_piece(
                dealt, n0, n1, n2, n3, piece, s0, s1, s2, s3, whole_ptr + at, whole1, whole2, whole3,
                MORE.value[K], TURNED.value[K], ROWS, WIDTH,
            )
        stride = whole0 if JOINED == 0 else whole1 if JOINED == 1 else whole2 if JOINED == 2 else whole3
        at += tl.cast(length, tl.int64) * stride
