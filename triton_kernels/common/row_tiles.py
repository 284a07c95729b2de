"""What the row mover compiles in: the shape of a row, and the tile that a config makes of it. It needs no Triton."""

import math
from dataclasses import dataclass
from typing import Any

from tilemove.triton_kernels.common.blocks import (
    Arguments,
    buffer_lanes,
    cdiv,
    pack_axes,
    power_of_two,
    register_lanes,
    snug_block,
    tile_shape,
)
from tilemove.triton_kernels.common.constants import Constant
from tilemove.triton_kernels.common.targets import VECTOR_BYTES

# A GPU thread holds the 64-bit indices of each of its rows.
ROWS_PER_WARP = 32 * 8


@dataclass(frozen=True, repr=False)
class Row(Constant):
    """One row of a move from x to y, counted in words."""

    # (size, x stride, y stride), innermost first. The outermost's strides may grow with the number of rows, so the
    # kernel takes them as arguments; here they are 1 or, for any other value, 0.
    axes: tuple[tuple[int, int, int], ...]
    word: int
    align: int  # divides every run's start and length
    x_sign: str
    y_sign: str
    fill: int | None  # the bits of `fill_words` words, for a row with no source; None leaves such a row alone
    fill_words: int
    is_spread: bool  # rows lie closer together than a row's own words do, so a tile takes one word of each
    is_contiguous: bool  # along a tile's innermost axis, on both sides

    @property
    def nbytes(self) -> int:
        return self.word * math.prod(size for size, _, _ in self.axes)


@dataclass(frozen=True, repr=False)
class Tile(Constant):
    """`rows` by `block1` by `block0` words. A row is cut into `parts`, and the widest of a launch into `most_parts`."""

    rows: int
    block0: int
    block1: int
    parts: int
    most_parts: int
    spans_groups: bool
    axes: int
    size0: int
    x_stride0: int
    y_stride0: int
    size1: int
    x_stride1: int
    y_stride1: int
    more_axes: int
    outer_size: int
    align: int
    x_sign: str
    y_sign: str
    fill: int | None
    fill_words: int

    @property
    def row_dim(self) -> int:
        return 2 if self.block1 > 1 else int(self.block0 > 1)


def _blocks(args: Arguments, row: Row, sharing: int, least_rows: int) -> tuple[int, ...]:
    """The rows, and the blocks of axes 0 and 1, of a tile that takes a `sharing`th of TILE_BYTES."""
    target, sizes = args["TARGET"], [1 if row.is_spread else size for size, _, _ in row.axes[:2]]
    sizes += [1] * (2 - len(sizes))
    if target.pads_buffer:
        lanes = buffer_lanes(args, row.word, sizes[0] if sizes[0] > 1 else 1 << 20, row.is_contiguous) // sharing
        if row.x_sign or row.y_sign or row.fill_words > 1:
            lanes //= 32  # these need the offsets in the buffer too
        blocks = tile_shape(lanes // 2, [power_of_two(size) for size in sizes])
        return lanes // math.prod(blocks), *blocks
    lanes = register_lanes(args, row.word, row.align * row.word == VECTOR_BYTES) // sharing
    blocks = tile_shape(lanes // least_rows, [snug_block(sizes[0], 256 // row.word), snug_block(sizes[1], 4)])
    most_rows = args["num_warps"] * ROWS_PER_WARP if target.has_warps else 1 << 14
    if not target.compiles:
        most_rows = min(most_rows, power_of_two(max(args["places"] * args.get("groups", 1), 2)))
    return min(lanes // math.prod(blocks), most_rows), *blocks


def choose_tiles(args: Arguments, *rows: Row | None) -> list[Any]:
    """A tile for each pair of tensors in a launch, or None where there is no pair. They share their rows."""
    given = [row for row in rows if row]
    # Enough rows that the narrowest pair still has a vector for each thread.
    threads = 32 * args.get("num_warps", 0)
    least_rows = min(max(power_of_two(threads * VECTOR_BYTES // min(row.nbytes for row in given)), 4), 16)
    shapes = {row: _blocks(args, row, len(given), least_rows if len(given) > 1 else 4) for row in given}
    height = min(shape[0] for shape in shapes.values())
    spans_groups = "groups" in args and 2 * args["places"] <= height and not args["TARGET"].box_masks_only
    parts = {
        row: math.prod(map(cdiv, [size for size, _, _ in row.axes], [*shape[1:], *[1] * len(row.axes)]))
        for row, shape in shapes.items()
    }
    return [row and _tile(row, height, *shapes[row][1:], parts[row], max(parts.values()), spans_groups) for row in rows]


def _tile(row: Row, *shape: Any) -> Tile:
    first, second, *outer = *row.axes, *[(1, 0, 0)] * (3 - len(row.axes))
    axes = len(row.axes), *first, *second, pack_axes([(*axis, 0) for axis in outer[:-1]]), outer[-1][0]
    fields: list[Any] = [*shape, *axes, row.align, row.x_sign, row.y_sign, row.fill, row.fill_words]
    return Tile(*fields)


def count_tiles(args: Arguments) -> int:
    """Where programs take runs of rows, each part of a row counts as a tile."""
    tile, groups, places = args["TILE"], args.get("groups", 1), args["places"]
    if args["TARGET"].box_masks_only:
        return tile.most_parts * groups * places
    row_tiles = cdiv(groups, tile.rows // places) if tile.spans_groups else groups * cdiv(places, tile.rows)
    return tile.most_parts * row_tiles
