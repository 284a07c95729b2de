"""Running sums of repeat counts on the device, one for each block of counts."""

import torch

from tilemove.launch._plan.layout import Layout, unit
from tilemove.launch._runtime.backends import Backend
from tilemove.launch._runtime.launch import Launch
from tilemove.triton_kernels.common.counts import LANES, LARGEST_COUNT, block_sums
from tilemove.triton_kernels.common.tuning import cdiv

# Up to this many tiles, one program that does everything is quicker than a second launch.
SERIAL_TILES = 4


class BlockEnds:
    """Sums that saturate at LARGEST_COUNT. If `strict`, a negative count saturates them too; else it adds 0."""

    def __init__(self, backend: Backend, counts: Layout, block: int, strict: bool = False) -> None:
        def sums(word: int, n: int, stride: int, size: int, running: bool) -> Launch:
            lanes = LANES[backend.target]
            args = {
                "stride": unit(stride), "n": n, "limit": LARGEST_COUNT, "negative": LARGEST_COUNT if strict else 0,
                "tiles": cdiv(n, lanes), "BLOCK": size, "BLOCKS": lanes // size, "RUNNING": running,
            }
            if backend.target == "gpu":
                args["num_warps"] = 16
            return Launch(backend, block_sums, (word, 8), args, serial=running)

        n = counts.shape[0]
        self.blocks = cdiv(n, block)
        at_once = n <= SERIAL_TILES * LANES[backend.target]
        self._sum = sums(counts.dtype.itemsize, n, counts.strides[0], block, running=at_once)
        self._scan = None if at_once else sums(8, self.blocks, 1, 1, running=True)

    def __call__(self, counts: torch.Tensor) -> torch.Tensor:
        ends = counts.new_empty(self.blocks, dtype=torch.int64)
        self._sum(counts, ends)
        if self._scan:
            self._scan(ends, ends)
        return ends
