"""Running sums of repeat counts on the device, one for each block of counts."""

from collections.abc import Callable

import torch

from tilemove.launch._plan.layout import Layout, stride_argument
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.triton_kernels.common.blocks import cdiv

# Counts saturate here. No output is this long, and a tile of them still sums within int64.
LARGEST_COUNT = 1 << 48
# Up to this many tiles, one program that does everything is quicker than a second launch.
SERIAL_TILES = 4


class BlockEnds:
    """Sums that saturate at LARGEST_COUNT. If `strict`, a negative count saturates them too; else it adds 0."""

    def __init__(self, backend: Backend, counts: Layout, block: int, strict: bool = False) -> None:
        from tilemove.triton_kernels.common.counts import TILE_COUNTS, block_sums

        lanes = TILE_COUNTS[backend.target]

        def sums(word: int, n: int, stride: int, size: int, running: bool) -> Callable[..., None]:
            args = {
                "stride": stride_argument(stride), "n": n, "limit": LARGEST_COUNT,
                "negative": LARGEST_COUNT if strict else 0,
                "tiles": cdiv(n, lanes), "COUNTS": size, "RUNNING": running, "BLOCK": lanes,
            }
            return Launch(backend, block_sums, (word, 8), args, serial=running).caller()

        n = counts.shape[0]
        self.blocks = cdiv(n, block)
        at_once = n <= SERIAL_TILES * lanes
        self._sum = sums(counts.dtype.itemsize, n, counts.strides[0], block, running=at_once)
        self._scan = None if at_once else sums(8, self.blocks, 1, 1, running=True)

    def __call__(self, counts: torch.Tensor) -> torch.Tensor:
        ends = counts.new_empty(self.blocks, dtype=torch.int64)
        self._sum(counts, ends)
        if self._scan:
            self._scan(ends, ends)
        return ends


def source_rows(counts: torch.Tensor, rows: int) -> torch.Tensor:
    """In torch: each index as often as its count says, with negative counts as 0, cut short at `rows`."""
    counts = counts.long().clamp(0, rows)
    if counts.sum() > rows:
        counts = counts.cumsum(0).clamp_(max=rows).diff(prepend=counts.new_zeros(1))
    return torch.repeat_interleave(counts)
