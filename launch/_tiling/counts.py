"""Running sums of repeat counts on the device, one for each block of counts."""

from collections.abc import Sequence

from tilemove.launch._plan.layout import Layout
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.triton_kernels.common.blocks import cdiv

# Counts saturate here. No output is this long, and a tile of them still sums within int64.
LARGEST_COUNT = 1 << 48
# Up to this many tiles, one program that does everything is quicker than a second launch.
SERIAL_TILES = 4
# Ascend takes the running sums of a tile one by one, wanted or not.
MOST_SUMS = 256


def ends_shape(counts: Layout, block: int) -> Sequence[int]:
    return *counts.shape[:-1], cdiv(counts.shape[-1], block)


def sum_blocks(backend: Backend, ends: Layout, counts: Layout, block: int, strict: bool = False) -> list[Launch]:
    """Write the int64 `ends`, which saturate at LARGEST_COUNT. If `strict`, so does a negative count; else it adds 0.

    Counts `[B, N]` give each sample its own.
    """
    from tilemove.triton_kernels.common.counts import TILE_COUNTS, block_sums

    def tile_of(source: Layout, size: int) -> int:
        tile = TILE_COUNTS[backend.target]
        if backend.target.pads_buffer:  # a strided count takes a whole block of the buffer
            return max(min(tile if source.step is None else tile // 4, MOST_SUMS * size), size)
        return tile

    def sums(source: Layout, size: int, running: bool) -> Launch:
        (*batch, n), tile = source.shape, tile_of(source, size)
        in_halves = backend.target.box_masks_only and source.step is None
        return Launch(
            block_sums, counts_ptr=source.as_words(4) if in_halves else source, sums_ptr=ends, stride=source.step, n=n,
            limit=LARGEST_COUNT, negative=LARGEST_COUNT if strict else 0,
            batch_stride=source.strides[0] if batch else None, sample_tiles=cdiv(n, tile),
            tiles=(batch[0] if batch else 1) * (1 if running else cdiv(n, tile)),
            COUNTS=size, RUNNING=running, BLOCK=tile, HALVES=source.halves if in_halves else 0,
        )

    if counts.shape[-1] <= SERIAL_TILES * tile_of(counts, block):
        return [sums(counts, block, running=True)]
    return [sums(counts, block, running=False), sums(ends, 1, running=True)]


def split_batch(counts: Layout, *data: Layout) -> tuple[int | None, list[Layout], list[int]]:
    """The batch's size, or None for no batch; and each tensor's layout within a sample, and stride between them."""
    if len(counts.shape) == 1:
        return None, [counts, *data], [0] * (1 + len(data))
    samples = [layout._replace(shape=layout.shape[1:], strides=layout.strides[1:]) for layout in (counts, *data)]
    return counts.shape[0], samples, [layout.strides[0] for layout in (counts, *data)]
