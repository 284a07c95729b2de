"""Running sums of repeat counts on the device, one for each block of counts."""

from collections.abc import Sequence

import torch

from tilemove.launch._plan.layout import Layout
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.launch._tiling import planners
from tilemove.triton_kernels.sizes import cdiv

# The kernels' sums saturate here.
LARGEST_COUNT = 1 << 48
# Up to this many tiles, one program that does everything is quicker than a second launch.
SERIAL_TILES = 4


def ends_shape(counts: Layout, block: int) -> Sequence[int]:
    return *counts.shape[:-1], cdiv(counts.shape[-1], block)


def sum_blocks(backend: Backend, ends: Layout, counts: Layout, block: int, strict: bool = False) -> list[Launch]:
    """Write the int64 `ends`, which saturate at LARGEST_COUNT. If `strict`, so does a negative count; else it adds 0.

    Counts `[B, N]` give each sample its own.
    """
    block_sums = planners(backend).block_sums
    at_once = block_sums(backend, ends, counts, block, running=True, strict=strict)
    if counts.shape[-1] <= SERIAL_TILES * at_once.args["SPAN"]:
        return [at_once]
    running = block_sums(backend, ends, ends, 1, running=True, strict=strict)
    running.args["errors_ptr"] = None  # its counts are the first launch's sums
    return [block_sums(backend, ends, counts, block, running=False, strict=strict), running]


def block_ends(backend: Backend, counts: Layout, block: int) -> tuple[Layout | None, list[Launch]]:
    """Return a kernel's `ends_ptr` for blocks of so many counts, and the launches that write there."""
    if counts.shape[-1] <= block:  # the kernel sums a single block itself
        return None, []
    ends = Layout.fresh("ends", ends_shape(counts, block), torch.int64, counts.device)
    return ends, sum_blocks(backend, ends, counts, block)


def after_block_sums(backend: Backend, counts: Layout, launch: Launch) -> list[Launch]:
    """Give `launch` the `ends_ptr` that goes with its COUNTS, and return it after those that write there."""
    launch.args["ends_ptr"], summing = block_ends(backend, counts, launch.args["COUNTS"])
    return [*summing, launch]


def with_batch(counts: Layout, *data: Layout) -> list[Layout]:
    """Return each layout with a batch axis, which has length 1 unless `counts` has one."""
    if len(counts.shape) == 2:
        return [counts, *data]
    return [layout._replace(shape=(1, *layout.shape), strides=(0, *layout.strides)) for layout in (counts, *data)]


def partial_sums(out: Layout, word: int, width: int, chunks: int) -> tuple[Layout, Layout]:
    """Return scratch for the parts of the segments that cross `chunks` in all, and for the notes on those."""
    partial = Layout.fresh("partial", [2 * chunks, width], torch.int64 if word == 8 else torch.int32, out.device)
    return partial, Layout.fresh("notes", [2 * chunks], torch.int64, out.device)
