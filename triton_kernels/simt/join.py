"""The kernel of `cat`, `stack` and `split`: strided copies between pieces and their places in a whole."""

import triton
import triton.language as tl

from tilemove.triton_kernels.simt.tiles import CONFIGS, load_tile, offsets, row_offsets, store_tile, suited_tile
from tilemove.triton_kernels.sizes import word_bytes
from tilemove.triton_kernels.tuning import Arguments, autotune, closest_to, jit

# For single bytes, which are bound by instructions: finding a program's piece takes a third of them.
DOUBLE_CONFIGS = [triton.Config({"ROWS": 4096 // n, "COLUMNS": n}) for n in (2048, 1024, 512, 256, 128)]
# A row of up to so many words fills a sector or less, so it is better not cut in two.
NARROW_ROW = 8


def _suited_tile(args: Arguments) -> dict[str, int]:
    """All pieces share one tile. It suits their mean size, and the axes of the largest, or of a transposed one."""
    def precedence(piece: tuple) -> tuple[bool, int]:
        *_, height, width, ((_, down, _), *_), ((_, across, _), *_) = piece
        return 0 < down < across, height * width

    pieces = args["pieces"][:args["count"]]
    height, width = (sum(piece[k] for piece in pieces) // args["count"] for k in (2, 3))
    *_, widest, ((rows, *strides), *_), column_axes = max(pieces, key=precedence)
    if args["size_class"] and width < NARROW_ROW:
        width = max(width, min(widest, 2 * width, NARROW_ROW))
    row_axes = ((min(rows, height), *strides),)
    tile = suited_tile({**args, "height": height, "width": width, "row_axes": row_axes, "column_axes": column_axes})
    has_bytes = args["size_class"] and word_bytes(args["y_ptrs"][0]) == 1 and not args.get("TRANSPOSED")
    return tile | {"ROWS": 2 * tile["ROWS"]} if has_bytes and height >= 16 * tile["ROWS"] else tile


@autotune([*CONFIGS, *DOUBLE_CONFIGS], **closest_to(_suited_tile))
@jit
def join_kernel(
    x_ptrs: tl.tuple, y_ptrs: tl.tuple, pieces: tl.tuple, count: tl.tensor,
    INDEX: tl.constexpr, WORDS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    TRANSPOSED: tl.constexpr = False, size_class: tl.tensor = 1,
) -> None:
    """Copy piece k from `x_ptrs[k]` to `y_ptrs[k]`, as `slice_v3_kernel` would. The programs go to the pieces in turn.

    A piece is `(x_offset, y_offset, height, width, row_axes, column_axes)`. Those after the first `count` are spare.
    TRANSPOSED says that some pieces are contiguous down the rows, and each piece's strides then say if it is one.
    """
    tile, piece = tl.program_id(0).to(INDEX), pieces[0]
    x_ptr, y_ptr = x_ptrs[0], y_ptrs[0]
    for k in tl.static_range(1, len(pieces)):
        tiles = tl.cdiv(piece[2], ROWS) * tl.cdiv(piece[3], COLUMNS // WORDS)
        if (tile >= tiles) & (k < count):
            tile, piece, x_ptr, y_ptr = tile - tiles, pieces[k], x_ptrs[k], y_ptrs[k]
    x_offset, y_offset, height, width, row_axes, column_axes = piece
    across, lane = tl.cdiv(width, COLUMNS // WORDS), tl.arange(0, COLUMNS)[None, :]
    row = tile // across * ROWS + tl.arange(0, ROWS)[:, None]
    column = tile % across * (COLUMNS // WORDS) + lane // WORDS
    x_row, y_row = row_offsets(row, row_axes, WORDS)
    x_column, y_column = offsets(column, column_axes)
    mask, word = (row < height) & (column < width), lane % WORDS
    sources = x_ptr + ((x_offset + x_row + x_column) * WORDS + word)
    if TRANSPOSED and row_axes[0][1] < column_axes[0][1]:
        words = load_tile(sources, mask, None, WORDS, True)
    else:
        words = load_tile(sources, mask, None, WORDS)
    store_tile(y_ptr + ((y_offset + y_row + y_column) * WORDS + word), words, mask, WORDS)
