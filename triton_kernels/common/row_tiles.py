"""The row mover's configs and heuristics: a tile is ROWS rows by one *block* of BLOCK1 by BLOCK0 columns."""

import math
from typing import Any

from tilemove.triton_kernels.common.blocks import (
    BUFFER_BLOCK,
    INDEX_SPAN,
    ROWS_FOR_A_SPAN,
    Arguments,
    buffer_elements,
    cdiv,
    even_tiles,
    pack_axes,
    power_of_four,
    power_of_two,
    register_elements,
    snug_block,
    tile_shape,
)
from tilemove.triton_kernels.common.constants import Constants
from tilemove.triton_kernels.common.row_shape import SPANNED_WORDS, RowShape
from tilemove.triton_kernels.common.targets import ASCEND, GPU, INTERPRETER, VECTOR_BYTES
from tilemove.triton_kernels.common.tuning import Config

CONFIGS = [
    Config(ASCEND, 16384, ON_CHIP=True),
    Config(ASCEND, 32768),
    Config(GPU, 8192, warps=4),
    Config(GPU, 4096, warps=4),
    Config(GPU, 16384, warps=4),
    Config(GPU, 16384, warps=8),
    Config(INTERPRETER, 1 << 18),
]
# A GPU thread holds the indices of each of its rows.
ROWS_PER_WARP = 32 * 8
# ON_CHIP, the rows of a tile.
GATHERED_ROWS = 2048
# The rows that are loaded with no barrier between them. A tile loads them all even if it has fewer, so a scatter takes
# the second number only where a core has more than GATHERED_ROWS.
PADDED_ROWS, MOST_PADDED_ROWS = 32, 128


def row_tiling(args: Arguments) -> dict[str, Any]:
    """For a kernel that moves one pair of tensors. `blocks` counts a row's blocks, and is None for one."""
    row = args["row_shape"]
    height, *block = _block_shape(args, row, 1, 4)
    return _constants(args, row, height, *block) | _counts(args, height, _blocks(row, block))


def scatter_tiling(args: Arguments) -> dict[str, Any]:
    """Ascend stores a few rows of a loaded tile at a time, so each must start a block of the buffer."""
    if not args["TARGET"].pads_buffer:
        return key_value_tiling(args)
    if args.get("ON_CHIP"):
        return _padded_tiling(args)
    tiling = key_value_tiling({**args, "LEAST_BYTES": BUFFER_BLOCK})
    if "VALUE" in tiling:
        tiling["VALUE"] = Constants(tiling["VALUE"] | {"PAD": None})
    # A masked load takes consecutive rows only.
    return tiling | {"PAD": None, "STEP": tiling["ROWS"] if args["sources_ptr"] is None else 1}


def _padded_tiling(args: Arguments) -> dict[str, Any]:
    """A scatter's tile is loaded as `padded_rows`, and is still stored in runs."""
    shapes = [args[name] for name in ("row_shape", "value_row_shape") if name in args]
    most = MOST_PADDED_ROWS if args["rows"] > GATHERED_ROWS * args["cores"] else PADDED_ROWS
    height, as_runs = min(_padded_height(args, row.pad, most) for row in shapes), {**args, "ON_CHIP": False}
    key, *value = (
        _constants(as_runs, row, height, row.pad, 1) | {"PAD": row.pad, "IS_DENSE": row.is_dense} for row in shapes
    )
    return key | _counts(as_runs, height, 1) | {"STEP": height} | ({"VALUE": Constants(*value)} if value else {})


def _padded_height(args: Arguments, pad: int, most: int = PADDED_ROWS) -> int:
    return min(args["TILE_BYTES"] // 4 // pad, most)


def key_value_tiling(args: Arguments) -> dict[str, Any]:
    """For a kernel that may move values beside keys. Each has blocks of its own, and VALUE has the values' TILE."""
    key, value = args["row_shape"], args.get("value_row_shape")
    if value is None:
        return row_tiling(args)
    # In a large call, enough rows that the narrower pair still has a vector for each thread.
    nbytes, least_rows = min(key.nbytes, value.nbytes), 4
    threads = 32 * args.get("num_warps", 0) if args["size_bucket"] else 0
    while least_rows < 16 and threads * VECTOR_BYTES // nbytes > least_rows:
        least_rows *= 2
    key_height, *key_block = _block_shape(args, key, 2, least_rows)
    value_height, *value_block = _block_shape(args, value, 2, least_rows)
    height = min(key_height, value_height)
    key_blocks, value_blocks = _blocks(key, key_block), _blocks(value, value_block)
    tiling = _constants(args, key, height, *key_block) | _counts(args, height, max(key_blocks, value_blocks))
    if key_blocks != value_blocks and not args.get("ON_CHIP"):
        tiling |= {"key_blocks": key_blocks, "value_blocks": value_blocks}
    return tiling | {"VALUE": Constants(_constants(args, value, height, *value_block))}


def _block_shape(args: Arguments, row: RowShape, pairs: int, least_rows: int) -> tuple[int, ...]:
    """The ROWS, BLOCK0 and BLOCK1 of a tile, where so many `pairs` share TILE_BYTES."""
    if args.get("ON_CHIP"):
        return _gathered_rows(args, row), 1, 1
    target, sizes = args["TARGET"], [1 if row.is_spread else size for size, _, _ in row.axes[:2]]
    transposes = row.is_transposed or row.y_is_transposed
    sizes = [max(sizes[0], args.get("LEAST_BYTES", 0) // row.word), 1 if transposes else (*sizes, 1)[1]]
    if target.compiles and not args["size_bucket"]:
        sizes = [power_of_four(size, args["TILE_BYTES"] // row.word // 4) for size in sizes]
    if transposes:
        return _transposed_block(args, row, pairs, sizes[0])
    if target.pads_buffer:
        contiguous = row.is_contiguous and not (row.is_spread and sizes[0] > 1 and row.words > 1)
        elements = buffer_elements(args, row.word, sizes[0] if sizes[0] > 1 else 1 << 20, contiguous) // pairs
        if row.fill_words > 1:
            elements //= 32  # such a fill needs the offsets in the buffer too
        block = tile_shape(elements // 2, [power_of_two(size, elements // 2) for size in sizes])
        return elements // math.prod(block), *block
    elements = register_elements(args, row.word, row.align * row.word == VECTOR_BYTES) // pairs
    widest = elements // least_rows
    block = tile_shape(widest, [snug_block(sizes[0], 256 // row.word, widest), snug_block(sizes[1], 4, widest)])
    most_rows = args["num_warps"] * ROWS_PER_WARP if target.has_warps else 1 << 14
    if not target.compiles:
        most_rows = min(most_rows, power_of_two(max(args["rows"] * args.get("groups", 1), 2)))
    return min(elements // math.prod(block), most_rows), *block


def _transposed_block(args: Arguments, row: RowShape, pairs: int, width: int) -> tuple[int, ...]:
    """Long enough both ways for whole blocks of the buffer, or whole sectors."""
    side = BUFFER_BLOCK // row.word
    if args["TARGET"].pads_buffer:
        elements = args["TILE_BYTES"] // max(row.word, 2) // 2 // pairs  # the buffer holds it both ways round
        columns = max(power_of_two(width, elements // side), side)
    else:
        elements = register_elements(args, row.word, False) // pairs
        columns = power_of_two(width, max(elements // side, 2))
    return elements // columns, columns, 1


def _gathered_rows(args: Arguments, row: RowShape) -> int:
    """Half as many where finding their sources takes much of the buffer."""
    look_ups = sum(args.get(name) is not None for name in ("offsets_ptr", "pages_ptr", "starts_ptr", "shifts_ptr"))
    crowded = look_ups > 1 or args.get("size2") is not None or ("counts_ptr" in args and row.words > 1)
    return GATHERED_ROWS // (2 if crowded else 1)


def _gathered(args: Arguments, row: RowShape, height: int) -> dict[str, Any]:
    """The constants of `copy_gathered`. TILE_BYTES are those of a span."""
    pairs = 2 if args.get("value_row_shape") else 1
    span = args["TILE_BYTES"] // max(row.word, 2) // (2 if "counts_ptr" in args else pairs)  # repeats need few sources
    elements = height if row.words == 1 else GATHERED_ROWS // pairs
    return {
        "ELEMENTS": elements if row.words <= SPANNED_WORDS or not row.pad else None,
        "SPAN": span, "CLOSE": span // ROWS_FOR_A_SPAN,
        "PAD": row.pad, "HEIGHT": row.pad and _padded_height(args, row.pad), "INDEX_SPAN": INDEX_SPAN,
        "IS_DENSE": row.is_dense, "IS_WORD": row.words == 1,
    }


def _blocks(row: RowShape, block: list[int]) -> int:
    return math.prod(map(cdiv, [size for size, _, _ in row.axes], [*block, *[1] * len(row.axes)]))


def _constants(args: Arguments, row: RowShape, height: int, block0: int, block1: int) -> dict[str, Any]:
    """The innermost size, and all of the outermost axis, are run-time arguments. The rest is compiled in."""
    *inner, _ = row.axes
    first, second, *more = *inner, *[(1, 0, 0)] * (2 - len(inner))
    on_chip = args.get("ON_CHIP", False)
    as_runs = args["TARGET"].box_masks_only and not on_chip
    return {
        "TARGET": args["TARGET"], "ROWS": height, "BLOCK0": block0, "BLOCK1": block1,
        "ROW_DIM": 2 if block1 > 1 else int(block0 > 1), "AXES": len(row.axes),
        "X_STRIDE0": first[1], "Y_STRIDE0": first[2],
        "SIZE1": second[0], "X_STRIDE1": second[1], "Y_STRIDE1": second[2],
        "MORE_AXES": pack_axes([(*axis, 0) for axis in more]), "WIDE": args["WIDE"] or as_runs,
        "ALIGN": row.align, "FILL": row.fill, "FILL_WORDS": row.fill_words,
        "TRANSPOSED": row.is_transposed, "Y_TRANSPOSED": row.y_is_transposed, "AS_RUNS": as_runs, "ON_CHIP": on_chip,
    } | (_gathered(args, row, height) if on_chip else {})


def _counts(args: Arguments, height: int, blocks: int) -> dict[str, Any]:
    groups, rows, spans_groups = args.get("groups", 1), args["rows"], False
    if args.get("ON_CHIP"):
        return {"blocks": None, "tiles": even_tiles(groups * rows, height, args["cores"])}
    if args["TARGET"].box_masks_only:
        row_tiles = groups * rows  # cores take equal numbers of rows, so each counts as a tile
    elif spans_groups := "groups" in args and 2 * rows <= height:
        row_tiles = cdiv(groups, height // rows)
    else:
        row_tiles = groups * cdiv(rows, height)
    return {"SPANS_GROUPS": spans_groups, "blocks": blocks if blocks > 1 else None, "tiles": blocks * row_tiles}
